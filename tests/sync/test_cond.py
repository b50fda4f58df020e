import pytest

from ftgo import go
from ftgo.context import Canceled, DeadlineExceeded, background, with_timeout
from ftgo.sync import Cond, Mutex, ReentrantMutex, RWMutex
from ftgo.time import now, sleep
from tests.support import BRIEF, NEVER, parked, results, settle
from tests.sync.support import cancellable, cancelled, contend, hold, is_free, raised, scaled


def wait(cond, **options):
    with cond:
        cond.wait(**options)


def test_wait_lets_go_of_the_locker(lock):
    cond = Cond(lock)
    assert cond.locker is lock
    waiter = parked(wait, cond)
    with cond:
        cond.signal()
    waiter.result()
    assert is_free(lock)


def test_locker_may_be_the_read_side():
    rw = RWMutex()
    waiter = parked(wait, cond := Cond(rw.reader))
    hold(rw, timeout=0)
    cond.signal()
    waiter.result()


def test_signal_wakes_the_longest_waiter_and_no_later_one():
    cond = Cond()
    waiters = [parked(wait, cond) for _ in range(3)]
    for _ in range(5):
        cond.signal()
        waiters.append(parked(wait, cond))
        waiters.pop(0).result()
        assert not any(waiter.done() for waiter in waiters)
    cond.broadcast()
    results(waiters)


def test_signals_are_not_remembered(bubble):
    cond = Cond()
    cond.signal()
    cond.broadcast()
    assert isinstance(raised(wait, cond, timeout=NEVER), TimeoutError)


def test_wait_holds_the_lock_again_however_it_ends(place):
    cond = Cond()

    def give_up():
        with cond:
            for options, error in [
                ({"timeout": 0}, TimeoutError),
                ({"timeout": BRIEF}, TimeoutError),
                ({"ctx": cancelled()}, Canceled),
                ({"ctx": with_timeout(background(), BRIEF)}, DeadlineExceeded),
            ]:
                assert isinstance(raised(cond.wait, **options), error)
                assert cond.locker.locked()

    place.run(give_up)


def test_cancelled_wait_waits_for_the_lock():
    cond, ctx = Cond(), cancellable()
    waiter = parked(raised, wait, cond, ctx=ctx)
    with cond:
        ctx.cancel()
        settle()
        assert not waiter.done()
    assert isinstance(waiter.result(), Canceled)


@pytest.mark.parametrize("make", [Mutex, ReentrantMutex])
def test_wait_without_the_lock_raises_and_takes_no_signal(make):
    cond = Cond(make())
    assert isinstance(raised(cond.wait), RuntimeError)
    waiter = parked(wait, cond)
    cond.signal()
    waiter.result()


def test_wait_for_returns_what_the_predicate_did():
    with (cond := Cond()):
        assert cond.wait_for(lambda: "ready", timeout=0) == "ready"


def test_wait_for_has_one_timeout_for_all_its_waits(bubble):
    def wake_in_vain():
        for _ in range(5):
            sleep(10)
            cond.broadcast()

    with (cond := Cond()):
        go(wake_in_vain)
        assert isinstance(raised(cond.wait_for, bool, timeout=60), TimeoutError)
    assert now() == 60


def test_no_wake_up_is_lost_in_a_relay():
    cond, turn, laps = Cond(), 0, scaled(200)

    def work(number):
        nonlocal turn

        def is_my_turn():
            return turn % 8 == number

        for _ in range(laps):
            with cond:
                cond.wait_for(is_my_turn)
                turn += 1
                cond.broadcast()

    contend(work, goroutines=6)
    assert turn == 8 * laps
