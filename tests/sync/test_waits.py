"""The rules that every wait keeps: `timeout=`, `ctx=`, any place, and no thread."""

from datetime import timedelta

import pytest

from ftgo import go, runtime
from ftgo.atomic import Int64
from ftgo.context import Canceled, DeadlineExceeded, background, with_timeout, with_value
from ftgo.time import now
from tests.support import BRIEF, NEVER, in_thread, parked, results, until
from tests.sync.support import cancellable, cancelled, raised, scaled
from tests.sync.waits import CORE_WAITS, SYNC_WAITS, WAITS_WITHOUT_OPTIONS

WAITS = SYNC_WAITS | CORE_WAITS
every_wait = pytest.mark.parametrize("name", WAITS)


@pytest.fixture
def blocked(name, tmp_path):
    return (WAITS | WAITS_WITHOUT_OPTIONS)[name](tmp_path / "lock")


@every_wait
def test_gives_up_without_effect(name, blocked, place):
    wait, release = blocked
    run = place.run
    if name == "ReentrantMutex":  # It would let in the main thread, which holds it.
        run = lambda fn: place.run(lambda: in_thread(fn).result())  # noqa: E731
    for timeout in (0, -1, timedelta(seconds=BRIEF)):
        with pytest.raises(TimeoutError):
            run(lambda timeout=timeout: wait(timeout=timeout, ctx=cancellable()))
    with pytest.raises(DeadlineExceeded):
        run(lambda: wait(timeout=NEVER, ctx=with_timeout(background(), BRIEF)))
    release()
    run(wait)


@every_wait
def test_gives_up_at_the_earlier_of_timeout_and_deadline(bubble, blocked):
    wait, release = blocked
    for timeout, deadline, error in [(1, 2, TimeoutError), (2, 1, DeadlineExceeded)]:
        start = now()
        with with_timeout(background(), deadline) as ctx, pytest.raises(error):
            go(wait, timeout=timeout, ctx=ctx).result()
        assert now() - start == 1
    release()
    go(wait).result()


@every_wait
def test_cancellation_ends_only_that_wait(blocked):
    (wait, release), ctx, cause = blocked, cancellable(), OSError()
    leaving = parked(raised, wait, ctx=with_value(ctx, "key", 1))
    staying = parked(wait, ctx=background(), timeout=NEVER)
    ctx.cancel(cause)
    error = leaving.result()
    assert (type(error), error.__cause__) == (Canceled, cause)
    assert not staying.done()
    release()
    staying.result()


@every_wait
def test_done_context_raises_even_when_ready(blocked):
    wait, release = blocked
    release()
    for options in ({}, {"timeout": 0}):
        with pytest.raises(Canceled):
            wait(ctx=cancelled(), **options)
    go(wait).result()


@every_wait
def test_bad_options_are_named_whether_ready_or_not(blocked):
    wait, release = blocked
    for step in (release, wait):
        for option, value, error in [
            ("timeout", float("nan"), ValueError),
            ("timeout", "1", TypeError),
            ("ctx", 1, TypeError),
        ]:
            with pytest.raises(error, match=option):
                wait(**{option: value})
        step()


@pytest.mark.light
@pytest.mark.heavy
@pytest.mark.parametrize("name", SYNC_WAITS | WAITS_WITHOUT_OPTIONS)
def test_a_hundred_thousand_waiters_hold_no_threads(name, blocked):
    (wait, release), count, started = blocked, scaled(100_000), Int64()

    def waiter():
        started.add(1)
        wait()

    before = runtime.stats()
    waiters = [go(waiter) for _ in range(count)]
    until(lambda: started.load() == count)
    # A SpinLock's waiters keep waking, so they may never all wait at once.
    until(lambda: runtime.stats().waiting >= (count // 20 if name == "SpinLock" else count))
    after = runtime.stats()
    early = sum(waiter.done() for waiter in waiters)
    release()
    results(waiters)
    assert not early
    assert after.threads - before.threads < 100
