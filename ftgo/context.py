"""Contexts, which tell work to stop. They end ftgo's waits that are given them, and interrupt nothing else."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from ftgo._core.contexts import (
    CancelContext,
    Context,
    background,
    call_when_done,
    stop_call,
    with_cancel,
    with_deadline,
    with_timeout,
    with_value,
    without_cancel,
)
from ftgo._core.errors import Canceled, ContextError, DeadlineExceeded
from ftgo._core.native import drop_on_thread, thread_handles

__all__ = [
    "CancelContext",
    "Canceled",
    "Context",
    "ContextError",
    "DeadlineExceeded",
    "after_func",
    "background",
    "todo",
    "with_cancel",
    "with_deadline",
    "with_signals",
    "with_timeout",
    "with_value",
    "without_cancel",
]


def todo() -> Context:
    """`background()`, for a place that should be given a real context later."""
    return background()


def after_func(ctx: Context, fn: Callable[[], object]) -> Callable[[], bool]:
    """Starts `fn` in a goroutine once `ctx` is done. Returns `stop`, which returns whether it prevented that."""
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be a Context, not {type(ctx).__name__}")
    return partial(stop_call, call_when_done(ctx, fn))


def with_signals(parent: Context, *signals: int) -> CancelContext:
    """A context that the first of `signals` cancels: by default, SIGINT and SIGTERM. For the main thread.

    Once it is done, the old handlers are back, so a second Ctrl-C interrupts as usual.
    """
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("with_signals() must be called in the main thread, where Python handles signals")
    return SignalContext(parent, signals or (signal.SIGINT, signal.SIGTERM))


class SignalContext(CancelContext):
    def __init__(self, parent: Context, signals: tuple[int, ...]) -> None:
        super().__init__(parent)
        self._old_handlers: dict[int, Any] = {}
        try:
            for number in dict.fromkeys(signals):
                old = signal.getsignal(number)
                self._old_handlers[number] = signal.SIG_DFL if old is None else old
                signal.signal(number, self._handle)
        except BaseException:
            self.cancel()
            raise
        # Only the main thread can set handlers. If another ends the context, it gets the main thread to.
        after_func(self, partial(drop_on_thread, thread_handles()[1], partial(Restorer, self)))

    def cancel(self, cause: BaseException | None = None) -> None:
        super().cancel(cause)
        self._restore()

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self.cancel()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        was_done = self.done()
        self._restore()
        super().cancel(
            Canceled(f"received {signal.Signals(number).name if number < signal.SIGRTMIN else number}")
        )
        if not was_done:
            return
        # The signal came before the old handler was back, or through a later handler that kept this one.
        if callable(old := self._old_handlers[number]):
            old(number, frame)
        elif old == signal.SIG_DFL:
            signal.signal(number, old)
            signal.raise_signal(number)

    def _restore(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, old in self._old_handlers.items():
                if signal.getsignal(number) == self._handle:
                    while isinstance(outer := getattr(old, "__self__", None), SignalContext) and outer.done():
                        old = outer._old_handlers[number]
                    signal.signal(number, old)


class Restorer:
    def __init__(self, context: SignalContext) -> None:
        self.context = context

    def __del__(self) -> None:
        self.context._restore()
