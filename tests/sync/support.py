"""Contexts, locks and crowds of contenders for the tests of what stands on the parking lot."""

import contextlib
from functools import partial

from hypothesis import HealthCheck, settings

from ftgo import go
from ftgo._core import PURE
from ftgo.context import ContextError, background, with_cancel, with_timeout
from ftgo.sync import FileLock, Mutex, ReentrantMutex, RWMutex, SpinLock
from tests.support import PATIENCE, bound, in_thread

# Each takes a path, which only one of them needs.
LOCKS = {
    "Mutex": lambda path: Mutex(),
    "starving Mutex": lambda path: Mutex(starvation_after=0),
    "RWMutex": lambda path: RWMutex(),
    "ReentrantMutex": lambda path: ReentrantMutex(),
    "SpinLock": lambda path: SpinLock(),
    "FileLock": FileLock,
}
# They run out at about the time that a hand-over takes.
SHORT_TIMEOUTS = [0, 1e-6, 1e-5, 1e-4, 1e-3]


def scaled(count):
    """Fewer on the interpreted core."""
    return max(1, count // 20) if PURE else count


MODEL_SETTINGS = settings(
    max_examples=20 if PURE else 60,
    stateful_step_count=30,
    deadline=None,
    database=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.too_slow],
)


def cancellable():
    return with_cancel(background())


def cancelled(cause=None):
    ctx = cancellable()
    ctx.cancel(cause)
    return ctx


def raised(fn, *args, **kwargs):
    """The exception that the call must raise."""
    try:
        value = fn(*args, **kwargs)
    except Exception as error:
        return error
    raise AssertionError(f"it returned {value!r}")


def hold(lock, **options):
    """Take and release."""
    lock.lock(**options)
    lock.unlock()


def is_free(lock):
    """Whether somebody else could take it now."""

    def probe():
        return lock.try_lock() and lock.unlock() is None

    return go(probe).result()


def contend(work, goroutines=6):
    """Run `work(number)` at once in light goroutines, a bound one and a thread, and list the results."""
    starters = [go] * goroutines + [partial(go, bound), in_thread]
    running = [start(work, number) for number, start in enumerate(starters)]
    return [handle.result(timeout=2 * PATIENCE) for handle in running]


def attempt(wait, chance):
    """Call `wait` with no limit, a short timeout or a context about to end. Return whether it got through."""
    with contextlib.suppress(TimeoutError, ContextError):
        match chance.randrange(4):
            case 0:
                wait()
            case 1:
                wait(timeout=chance.choice(SHORT_TIMEOUTS))
            case 2:
                with with_timeout(background(), chance.choice(SHORT_TIMEOUTS)) as ctx:
                    wait(ctx=ctx)
            case 3:
                ctx = cancellable()
                go(ctx.cancel)
                wait(ctx=ctx)
        return True
    return False
