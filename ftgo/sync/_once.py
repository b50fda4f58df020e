"""Doing a thing once, or once at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ftgo._core.errors import GoroutineExit
from ftgo._core.goroutine import Goroutine, go, require_plain_function
from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context


class Once(Shared):
    """Runs one function once."""

    def __init__(self) -> None:
        self._mutex = Mutex()
        self._outcome: tuple[Any, BaseException | None, TracebackType | None] | None = None

    def do[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls `fn` if no call came before. Every caller waits for that call, and gets its value or exception."""
        if self._outcome is None:
            if not callable(fn):
                raise TypeError(f"fn must be callable, not {type(fn).__name__}")
            with self._mutex:
                if self._outcome is None:
                    try:
                        self._outcome = fn(*args, **kwargs), None, None
                    except BaseException as error:
                        self._outcome = None, for_others(error), error.__traceback__
                        raise
        value, failure, traceback = self._outcome
        if failure is not None:
            raise failure.with_traceback(traceback)
        return value


def for_others(error: BaseException) -> BaseException:
    """Ctrl-C and goexit() are meant for the one that was running the function."""
    if not isinstance(error, KeyboardInterrupt | GoroutineExit):
        return error
    stand_in = RuntimeError(f"the function given to Once.do was cut short by {type(error).__name__}")
    stand_in.__cause__ = error
    return stand_in


class Flight:
    goroutine: Goroutine[Any]
    callers = 1


class SingleFlight(Shared):
    """Lets callers that want the same thing at the same time share one call."""

    def __init__(self) -> None:
        self._mutex = Mutex()
        self._flights: dict[Hashable, Flight] = {}

    def do[R](
        self,
        key: Hashable,
        fn: Callable[[], R],
        *,
        timeout: Duration | None = None,
        ctx: Context | None = None,
    ) -> tuple[R, bool]:
        """Waits for the call that is under way for `key`, or starts `fn` in a goroutine as that call.

        Returns its value, and whether other callers joined it. `timeout` and `ctx` end only this caller's wait.
        """
        limits = Limits(timeout, ctx)
        require_plain_function(fn)
        with self._mutex:
            flight = self._flights.get(key)
            if flight is None:
                flight = Flight()
                flight.goroutine = go(self._fly, key, flight, fn)
                self._flights[key] = flight
            else:
                flight.callers += 1
        return flight.goroutine.result(timeout=limits.left(), ctx=ctx), flight.callers > 1

    def forget(self, key: Hashable) -> None:
        """Makes the next `do` for `key` start a new call, even while the present one goes on."""
        with self._mutex:
            self._flights.pop(key, None)

    def _fly[R](self, key: Hashable, flight: Flight, fn: Callable[[], R]) -> R:
        try:
            return fn()
        finally:
            with self._mutex:
                if self._flights.get(key) is flight:
                    del self._flights[key]
            del (
                flight
            )  # A traceback keeps this frame, and a failure is reported only once its handle has gone.
