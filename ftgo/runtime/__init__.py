"""Looking at and tuning the scheduler."""

from typing import TYPE_CHECKING, NoReturn

from ftgo._core.arguments import whole_number
from ftgo._core.census import counters, current, num_goroutine
from ftgo._core.control import processor_count, thread_limit
from ftgo._core.cpus import usable_cores
from ftgo._core.errors import GoroutineExit
from ftgo._core.scheduler import gosched
from ftgo._tracer.twins import Tracer
from ftgo.runtime import _process
from ftgo.runtime._dump import dump, dump_on_signal
from ftgo.runtime._ties import lock_os_thread, thread_neutral
from ftgo.runtime._trace import trace

if TYPE_CHECKING:
    from ftgo.runtime._stats import Stats

__all__ = [
    "current",
    "dump",
    "dump_on_signal",
    "goexit",
    "gomaxprocs",
    "gosched",
    "lock_os_thread",
    "max_threads",
    "num_cpu",
    "num_goroutine",
    "stats",
    "thread_neutral",
    "trace",
]

# Each P has a ring of its own, and thieves visit every P.
MAX_PROCS = 4096

_process.install()


def gomaxprocs(n: int | None = None) -> int:
    """Returns the number of Ps: how many goroutines run at once. With `n`, changes it and returns the old one."""
    if n is not None and whole_number(n, "n", 1) > MAX_PROCS:
        raise ValueError(f"n must be at most {MAX_PROCS}, not {n}")
    return processor_count(0 if n is None else int(n))


def max_threads(n: int | None = None) -> int:
    """Returns the cap on the runtime's threads. With `n`, changes it and returns the old one."""
    return thread_limit(0 if n is None else whole_number(n, "n", 1))


def num_cpu() -> int:
    """The cores that the process's affinity allows."""
    return usable_cores()


def goexit() -> NoReturn:
    """Ends the calling goroutine with the result None, running its `finally` blocks."""
    if current() is None:
        raise RuntimeError(
            "goexit() was called outside a goroutine; use return or sys.exit() to end a thread"
        )
    raise GoroutineExit


def stats() -> "Stats":
    """A snapshot of the scheduler's counters. They are read one by one, while goroutines run."""
    from ftgo.runtime._stats import Stats  # dataclasses takes longer to import than all of ftgo.

    gomaxprocs()  # Settles the default.
    return Stats(**counters(), twins=Tracer.twins)
