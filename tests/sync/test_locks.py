"""What all exclusive locks share, and what is special to Mutex and ReentrantMutex."""

import copy
import pickle
import random

import pytest

from ftgo import Chan, go, runtime
from ftgo.sync import Cond, Mutex, ReentrantMutex, RWMutex, Semaphore, WaitGroup
from tests.support import NEVER, PATIENCE, in_thread, parked, pause, results
from tests.sync.support import attempt, contend, hold, is_free, raised, scaled


def test_states(lock, place):
    def take_and_release():
        assert not lock.locked()
        assert lock.try_lock()
        assert lock.locked()
        assert not is_free(lock)
        lock.unlock()
        with pytest.raises(KeyError), lock:
            assert not is_free(lock)
            raise KeyError
        hold(lock, timeout=0)

    place.run(take_and_release)
    assert not lock.locked()


def test_unlocking_a_free_lock_raises_and_leaves_it_usable(lock):
    for _ in range(2):
        with pytest.raises(RuntimeError):
            lock.unlock()
        assert is_free(lock)


def test_waits_for_the_holder(lock, place):
    gate = Chan()

    def holder():
        with lock:
            gate.recv_ok()

    parked(holder)
    place.run_released_by(lambda: hold(lock), gate.close)


def test_only_a_reentrant_lock_has_an_owner(lock):
    lock.lock()
    if isinstance(lock, ReentrantMutex):
        assert isinstance(go(raised, lock.unlock).result(), RuntimeError)
        lock.unlock()
    else:
        assert not lock.try_lock()
        go(lock.unlock).result()
    assert is_free(lock)


def test_one_holder_at_a_time_while_waiters_give_up(lock):
    total = 0

    def work(number):
        nonlocal total
        chance, entered = random.Random(number), 0
        for _ in range(scaled(600)):
            if lock.try_lock() if chance.random() < 0.2 else attempt(lock.lock, chance):
                seen = total
                if chance.random() < 0.2:
                    runtime.gosched()
                total, entered = seen + 1, entered + 1
                lock.unlock()
        return entered

    assert sum(contend(work)) == total > 0
    assert is_free(lock)


def test_locks_cannot_be_copied(lock):
    for thing in (lock, RWMutex().reader, Semaphore(1), Cond(), WaitGroup()):
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
            with pytest.raises(TypeError):
                duplicate(thing)


@pytest.mark.parametrize("make", [Mutex, RWMutex, ReentrantMutex])
def test_waiter_is_not_starved_by_a_holder_that_locks_again_at_once(make):
    lock, stop = make(), []

    def hog():
        while not stop:
            with lock:
                pause()

    hogging = go(hog)
    try:
        for _ in range(10):
            pause()
            go(hold, lock, timeout=PATIENCE).result()
    finally:
        stop.append(True)
    hogging.result()


def test_starving_mutex_is_handed_to_waiters_in_order():
    mutex, order, gate = Mutex(starvation_after=0), [], Chan()

    def take_turn(number):
        with mutex:
            gate.recv_ok()
            order.append(number)

    mutex.lock()
    waiters = [parked(take_turn, number) for number in range(5)]
    mutex.unlock()
    gate.close()
    results(waiters)
    assert order == [0, 1, 2, 3, 4]
    assert is_free(mutex)


@pytest.mark.parametrize(("value", "error"), [(float("nan"), ValueError), ("1", TypeError)])
def test_bad_starvation_threshold(value, error):
    with pytest.raises(error, match="starvation_after"):
        Mutex(starvation_after=value)


def test_reentrant_lock_counts_its_owner_across_waits(place):
    lock = ReentrantMutex()

    def nest():
        with lock:
            pause()
            with lock:
                assert lock.try_lock()
                pause()
                lock.unlock()
            assert not is_free(lock)

    place.run(nest)
    assert is_free(lock)


def test_reentrant_lock_tells_threads_apart():
    with (lock := ReentrantMutex()):
        assert not in_thread(lock.try_lock).result()
    assert in_thread(lock.try_lock).result()
    # The second thread is likely to be given the identifier of the first.
    assert not in_thread(lock.try_lock).result()


def test_token_owns_a_reentrant_lock_in_place_of_the_caller(bubble):
    lock, token = ReentrantMutex(), object()
    lock.lock(token=token)
    assert go(lock.try_lock, token=token).result()
    for other in ({}, {"token": object()}):
        assert not lock.try_lock(**other)
        assert isinstance(raised(lock.lock, timeout=NEVER, **other), TimeoutError)
        assert isinstance(raised(lock.unlock, **other), RuntimeError)
    go(lock.unlock, token=token).result()
    assert lock.locked()
    lock.unlock(token=token)
    assert is_free(lock)
