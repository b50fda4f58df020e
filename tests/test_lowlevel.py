import pytest

from ftgo import go, runtime
from ftgo.atomic import Int32, Int64, Uint32, Uint64, Value
from ftgo.lowlevel import park, unpark, unpark_all
from tests.support import BRIEF, parked, results, settle, until
from tests.sync.support import contend, raised, scaled


@pytest.mark.parametrize(
    ("kind", "value"), [(Int32, -1), (Uint32, 2**32 - 1), (Int64, -(2**63)), (Uint64, 2**64 - 1)]
)
def test_parks_only_on_the_expected_value(place, kind, value):
    word = kind(value)
    assert place.run(lambda: park(word, 0)) is False
    assert place.run_released_by(lambda: park(word, value), lambda: until(lambda: unpark(word))) is True


def test_unpark_wakes_the_longest_waiters_and_counts_them():
    word = Int32()
    waiters = [parked(park, word, 0) for _ in range(6)]
    for wake, count in [
        (lambda: unpark(word, 0), 0),
        (lambda: unpark(word), 1),
        (lambda: unpark(word, 2), 2),
    ]:
        assert wake() == count
        settle()
        assert [waiter.done() for waiter in waiters] == [index < count for index in range(len(waiters))]
        del waiters[:count]
    assert [unpark_all(word), unpark_all(word), unpark(word)] == [3, 0, 0]
    assert results(waiters) == [True] * 3


def test_unpark_is_not_remembered_and_a_waiter_that_left_is_not_counted():
    word = Int32()
    unpark(word)
    assert isinstance(raised(park, word, 0, timeout=BRIEF), TimeoutError)
    assert unpark(word) == 0


@pytest.mark.light
def test_words_that_share_a_bucket_keep_their_own_waiters():
    words = [Int32() for _ in range(1500)]
    waiters = [go(park, word, 0) for word in words]
    settle()
    for word, waiter in zip(reversed(words), reversed(waiters), strict=True):
        assert (unpark_all(word), waiter.result()) == (1, True)


def test_bad_arguments():
    for call in (lambda: park(0, 0), lambda: park(Value(), 0), lambda: park(Int32(), "0"), lambda: unpark(0)):
        assert isinstance(raised(call), TypeError)
    with pytest.raises(ValueError, match="count"):
        unpark(Int32(), -1)


def test_is_enough_to_write_a_lock():
    word, total, each = Int32(), 0, scaled(1000)

    def work(_):
        nonlocal total
        for _ in range(each):
            while word.swap(1):
                park(word, 1)
            seen = total
            runtime.gosched()
            total = seen + 1
            word.store(0)
            unpark(word)

    assert each * len(contend(work)) == total
