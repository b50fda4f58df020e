import random

import pytest

from ftgo import runtime
from ftgo.atomic import Int32
from ftgo.sync import Semaphore
from tests.support import parked
from tests.sync.support import attempt, contend, raised, scaled


def test_with_takes_one_permit(place):
    permits = Semaphore(2)

    def use():
        with pytest.raises(KeyError), permits:
            assert [permits.try_acquire(), permits.try_acquire()] == [True, False]
            raise KeyError

    place.run(use)
    assert [permits.try_acquire(), permits.try_acquire()] == [True, False]


@pytest.mark.parametrize("method", ["acquire", "try_acquire", "release"])
@pytest.mark.parametrize(
    ("weight", "error"), [(-1, ValueError), (4, ValueError), (2**70, ValueError), (1.0, TypeError)]
)
def test_bad_weight_changes_nothing(method, weight, error):
    permits = Semaphore(3)
    permits.acquire()
    with pytest.raises(error, match="weight"):
        getattr(permits, method)(weight)
    assert [permits.try_acquire(2), permits.try_acquire()] == [True, False]


@pytest.mark.parametrize(("size", "error"), [(-1, ValueError), ("1", TypeError), (1.5, TypeError)])
def test_bad_size(size, error):
    with pytest.raises(error, match="size"):
        Semaphore(size)


def test_weight_of_zero_needs_no_permit():
    permits = Semaphore(0)
    permits.acquire(0, timeout=0)
    permits.release(0)
    assert isinstance(raised(permits.acquire), ValueError)


def test_sizes_beyond_32_bits():
    permits = Semaphore(2**40)
    permits.acquire(2**40 - 1)
    waiter = parked(permits.acquire, 2**39)
    permits.release(2**39 - 1)
    waiter.result()
    assert not permits.try_acquire()


def test_never_admits_more_than_its_size_while_waiters_give_up():
    permits, inside = Semaphore(5), Int32()

    def work(number):
        chance = random.Random(number)
        for _ in range(scaled(1500)):
            weight = chance.randint(1, 5)
            if attempt(lambda weight=weight, **options: permits.acquire(weight, **options), chance):
                total = inside.add(weight)
                runtime.gosched()
                inside.add(-weight)
                permits.release(weight)
                assert total <= 5

    contend(work)
    assert permits.try_acquire(5)
