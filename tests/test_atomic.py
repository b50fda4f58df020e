import weakref
from itertools import chain

import pytest

from ftgo.atomic import Bool, Int32, Int64, Uint32, Uint64, Uintptr, Value
from tests.support import Thing, assert_freed
from tests.sync.support import contend, raised, scaled

RANGES = {
    Int32: (-(2**31), 2**31 - 1),
    Int64: (-(2**63), 2**63 - 1),
    Uint32: (0, 2**32 - 1),
    Uint64: (0, 2**64 - 1),
    Uintptr: (0, 2**64 - 1),
}
every_integer = pytest.mark.parametrize("kind", RANGES)


@pytest.mark.parametrize(
    ("kind", "zero", "first", "second"),
    [
        *[(kind, 0, *ends) for kind, ends in RANGES.items()],
        (Bool, False, True, False),
        (Value, None, Thing(), "another type"),
        (Value, None, Thing(), None),
    ],
)
def test_load_store_swap_and_compare(kind, zero, first, second):
    assert kind().load() is zero
    cell = kind(first)
    assert (cell.swap(second), cell.load()) == (first, second)
    assert (cell.compare_and_swap(first, first), cell.load()) == (False, second)
    assert (cell.compare_and_swap(second, first), cell.load()) == (True, first)
    cell.store(second)
    assert (cell.load(), type(cell.load())) == (second, type(second))


@every_integer
def test_add_wraps_and_returns_the_new_value(kind):
    low, high = RANGES[kind]
    cell = kind(high)
    assert [cell.add(1), cell.add(-1), cell.add(-5), cell.load()] == [low, high, high - 5, high - 5]
    assert cell.add(6) == low
    assert cell.compare_and_swap(low, 0)


@every_integer
def test_masks_return_the_old_value(kind):
    low, high = RANGES[kind]
    top_bit = low or (high + 1) // 2
    cell = kind(0b1100)
    assert [cell.and_(0b0110), cell.or_(0b0001), cell.or_(top_bit)] == [0b1100, 0b0100, 0b0101]
    assert [cell.and_(top_bit), cell.load()] == [top_bit | 0b0101, top_bit]


@every_integer
def test_bad_value_changes_nothing(kind):
    (low, high), cell = RANGES[kind], kind(7)
    for store in (kind, cell.store, cell.swap, lambda value: cell.compare_and_swap(7, value)):
        for value, error in [(low - 1, OverflowError), (high + 1, OverflowError), (1.0, TypeError)]:
            assert isinstance(raised(store, value), error)
    assert isinstance(raised(cell.add, "1"), TypeError)
    assert cell.load() == 7


@every_integer
def test_no_update_is_lost(kind):
    added, swapped, bits, each = kind(), kind(), kind(), scaled(4000)

    def work(number):
        bit = 1 << number
        for _ in range(each):
            added.add(1)
            while not swapped.compare_and_swap(old := swapped.load(), old + 1):
                pass
            assert not bits.or_(bit) & bit
            assert bits.and_(0xFFFF ^ bit) & bit

    total = each * len(contend(work))
    assert (added.load(), swapped.load(), bits.load()) == (total, total, 0)


@pytest.mark.parametrize("kind", [Int64, Value])
def test_swap_hands_on_each_value_once(kind):
    cell, each = kind(-1), scaled(4000)
    taken = contend(lambda number: [cell.swap(number * each + step) for step in range(each)])
    assert sorted([cell.load(), *chain(*taken)]) == list(range(-1, each * len(taken)))


def test_value_is_never_freed_under_a_reader():
    cell, each = Value([0]), scaled(4000)

    def work(_):
        for _ in range(each):
            while not cell.compare_and_swap(old := cell.load(), [old[0] + 1]):
                pass

    assert each * len(contend(work)) == cell.load()[0]


def test_stores_and_loads_have_one_order():
    """Each side raises its own flag and then reads the other's, so they cannot both read 0."""
    flags = [(Int32(), Int32()) for _ in range(scaled(20_000))]

    def work(side):
        return [pair[side].store(1) or pair[1 - side].load() for pair in flags]

    assert (0, 0) not in zip(*contend(work, goroutines=0), strict=True)


def test_value_compares_by_identity():
    cell = Value[list](held := [1])
    assert [cell.compare_and_swap([1], None), cell.compare_and_swap(held, None)] == [False, True]


@pytest.mark.parametrize("cycle", [False, True])
def test_value_frees_what_it_held(cycle):
    cell = Value(Thing())
    reference = weakref.ref(cell.load())
    if cycle:
        cell.load().cell = cell
        del cell
    else:
        cell.store(None)
    assert_freed(reference)
