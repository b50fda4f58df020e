"""The runtime's part in the life of the process."""

import atexit
import os
import sys
import threading
import time
import warnings
from contextlib import suppress

from ftgo._core.control import ask_machines_to_stop, reset_after_fork
from ftgo._core.failures import forget_failures, unseen_failures
from ftgo._core.hooks import hooks
from ftgo._tracer.twins import explain_bound_wait
from ftgo.runtime import _alerts, _ties

# How long the exit waits for goroutines that are computing inside C.
STOP_SECONDS = 0.25


class Shutdown:
    """Stops the goroutines at exit: a daemon thread that is printing when the interpreter ends can abort it.

    Other exit handlers may still need goroutines, so the work is done by the finalizer. atexit drops its
    handlers once it has called them all.
    """

    called = False

    def __call__(self) -> None:
        self.called = True

    def __del__(self) -> None:
        # One that was registered during the exit is dropped without a call. So is one that a fork copied.
        if self.called or not threading.main_thread().is_alive():
            report_failures()
            stop_goroutines()
            keep_thread_entries()


def report_failures() -> None:
    for failure in unseen_failures():
        failure.report()


def stop_goroutines() -> None:
    deadline = time.monotonic() + STOP_SECONDS
    # A goroutine that sleeps in the OS may be queued for a stream, or writing to it. Flushing waits behind it.
    quiet_looks = 0
    while quiet_looks < 2 and time.monotonic() < deadline:
        quiet_looks = quiet_looks + 1 if ask_machines_to_stop() else 0
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        if not quiet_looks:
            time.sleep(0.0002)


def keep_thread_entries() -> None:
    """Each M's entry in `threading` has a finalizer that takes a lock, whose holder may now be stopped for good."""
    threading._DeleteDummyThreadOnDel.__del__ = lambda self: None  # type: ignore[attr-defined]


def before_start() -> None:
    # A free-threaded build gives its own warning if the GIL comes back.
    if "t" not in sys.abiflags:
        warnings.warn(
            "this Python has the GIL, so ftgo will use one core; a free-threaded build (python3.14t) uses them all",
            RuntimeWarning,
            stacklevel=1,
        )
    atexit.register(Shutdown())
    _ties.watch()


def after_fork() -> None:
    reset_after_fork()
    forget_failures()


def install() -> None:
    """Connects the core to the layers above it."""
    hooks.before_start = before_start
    hooks.explain_bound_wait = explain_bound_wait
    hooks.explain_tie = _ties.explain_tie
    hooks.spoils_thread = _ties.spoils_thread
    hooks.is_neutral = _ties.is_neutral
    hooks.warn_of_crowd = _alerts.warn_of_crowd
    hooks.warn_of_cap = _alerts.warn_of_cap
    hooks.handles_signals = _alerts.handles_signals
    hooks.might_be_woken = _alerts.might_be_woken
    hooks.describe_deadlock = _alerts.describe_deadlock
    os.register_at_fork(after_in_child=after_fork)
