"""Deadlocks, and warnings about threads."""

import gc
import signal
import sys
import warnings
from collections import Counter

from ftgo._core.errors import Deadlock
from ftgo._core.failures import unseen_failures
from ftgo._tracer.twins import REWRITING_OFF
from ftgo.runtime._dump import dump, place_of, print_dump, take_rows


def handles_signals() -> bool:
    """Whether a handler might wake a wait. Ctrl-C's default one can only end it."""
    handlers = map(signal.getsignal, signal.valid_signals())
    return any(callable(each) and each not in (signal.default_int_handler, print_dump) for each in handlers)


def might_be_woken(known_threads: set[int]) -> bool:
    """The costly part of the search for something that could end a wait, for when all else is asleep."""
    # This sees the threads of C libraries too, while they are inside a Python callback.
    if handles_signals() or not sys._current_exceptions().keys() <= known_threads:
        return True
    if gc.isenabled():
        gc.collect()  # A finalizer may be about to send or close. If one does, the caller sees it.
    return False


def describe_deadlock(who_waits: str | None = None) -> Deadlock:
    import traceback  # Slow to import, and seldom needed.

    parts = ["all goroutines are asleep - deadlock!", who_waits or dump()]
    for failure in unseen_failures():
        text = "".join(traceback.format_exception(failure.error)).rstrip()
        parts.append(f"goroutine {failure.number} failed, and nobody has asked for its result:\n{text}")
    return Deadlock("\n\n".join(parts))


def warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except Exception as error:  # Warnings may be errors, and nobody can catch this one.
        sys.excepthook(type(error), error, None)


def warn_of_crowd(reason: str, count: int) -> None:
    if reason != REWRITING_OFF:
        places = Counter(place_of(row) for row in take_rows() if row.bound_because == reason)
        warn(
            f"{count} waiting goroutines each hold a thread, because {reason}. "
            + "".join(f"Most wait at {place}. " for place, _ in places.most_common(1))
            + "See ftgo.runtime.dump(), and thread_neutral() if they do not depend on their threads."
        )


def warn_of_cap(threads: int, refused: bool) -> None:
    holders = Counter(f"[{row.state}] at {place_of(row)}" for row in take_rows() if row.number and row.ident)
    cause = "the operating system refused another, below max_threads" if refused else "that is max_threads"
    warn(
        f"goroutines are queuing for a thread: ftgo has {threads}, and {cause}. They are held by: "
        + "; ".join(f"{count} {holder}" for holder, count in holders.most_common(3))
    )
