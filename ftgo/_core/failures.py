"""The report of a goroutine's exception when nobody can ask for it any more."""

import sys
import threading
from types import CodeType, TracebackType
from weakref import WeakSet

from ftgo._core.errors import Canceled, ChanFailed
from ftgo._core.native import disown
from ftgo._core.places import describe_place


class Failure:
    """The exception of a goroutine. Its handle has the only reference, so it dies when nobody can ask."""

    def __init__(self, error: BaseException, number: int, code: CodeType | None, offset: int) -> None:
        self.error = error
        self.traceback: TracebackType | None = error.__traceback__
        self.number, self.code, self.offset = number, code, offset
        # Empty once the error has been seen or reported. Only one thread can pop it.
        self.unseen = [True]
        disown(self)
        with registry_lock:
            registry.add(self)

    def see(self) -> BaseException:
        """The error, for the caller to raise, without the frames that earlier callers added."""
        self.unseen.clear()
        return self.error.with_traceback(self.traceback)

    def report(self) -> None:
        try:
            self.unseen.pop()
        except IndexError:
            return
        error = self.see()
        if isinstance(error.__cause__ if isinstance(error, ChanFailed) else error, Canceled):
            return
        error.add_note(f"The goroutine was started by go() at {describe_place(self.code, self.offset)}")
        # Hooks expect a thread, and print its name.
        stand_in = threading.Thread(name=f"goroutine {self.number}")
        try:
            threading.excepthook(threading.ExceptHookArgs((type(error), error, self.traceback, stand_in)))
        except Exception as hook_error:
            sys.excepthook(type(hook_error), hook_error.with_traceback(None), None)
            sys.excepthook(type(error), error, self.traceback)

    __del__ = report


registry: WeakSet[Failure] = WeakSet()
registry_lock = threading.RLock()


def unseen_failures() -> list[Failure]:
    with registry_lock:
        return sorted((failure for failure in registry if failure.unseen), key=lambda failure: failure.number)


def forget_failures() -> None:
    """For a forked child: they are the parent's to report."""
    registry_lock._at_fork_reinit()  # type: ignore[attr-defined]
    for failure in unseen_failures():
        failure.unseen.clear()
