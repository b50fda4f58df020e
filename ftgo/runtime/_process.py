"""The runtime's part in the life of the process."""

import atexit
import sys
import threading
import time
from contextlib import suppress

from ftgo._core.control import ask_machines_to_stop
from ftgo._core.failures import unseen_failures
from ftgo._core.hooks import hooks
from ftgo._tracer.twins import explain_bound_wait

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


def on_start() -> None:
    atexit.register(Shutdown())


def install() -> None:
    hooks.on_start = on_start
    hooks.explain_bound_wait = explain_bound_wait
    hooks.explain_tie = lambda veto, ties: f"the wait is inside a with block of {veto}"
    hooks.is_neutral = lambda manager: type(manager).__module__.startswith(("ftgo", "_io", "contextlib"))
    hooks.thread_added = lambda threads: None
    hooks.out_of_threads = lambda threads, refused: None
