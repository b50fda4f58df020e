"""Contexts: a tree of cancellations, with values along the way.

A context that can be cancelled is listed in its nearest ancestor that can, until either is done. Any other shares
the `signal` of its parent. Cancelling takes one lock at a time, and never recurses.
"""

from __future__ import annotations

from sys import modules
from time import time
from typing import TYPE_CHECKING, Any, Final, Self, cast

from ftgo._core.arguments import later, nanoseconds
from ftgo._core.declare import waits
from ftgo._core.errors import Canceled, ContextError, DeadlineExceeded
from ftgo._core.goroutine import check_startable, prepare_call, spawn_call
from ftgo._core.hooks import hooks
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import immortal
from ftgo._core.nodes import Alarm
from ftgo._core.scopes import Scope, caller_time, new_timeline, set_alarm_on, share_a_clock, time_on
from ftgo._core.state import Machine, sched, this_machine
from ftgo._core.waitable import Cancellation, Operation, Waitable
from ftgo._core.waiting import free_nodes, wait_on
from ftgo._core.words import acquire, release

if TYPE_CHECKING:
    from collections.abc import Callable
    from datetime import datetime

    from ftgo._core.arguments import Duration

__all__ = [
    "CancelContext",
    "Context",
    "background",
    "call_when_done",
    "stop_call",
    "with_cancel",
    "with_deadline",
    "with_timeout",
    "with_value",
    "without_cancel",
]

AWAIT_CONTEXT: Final[Operation] = immortal(Operation("context wait"))


class Context(Cancellation):
    """Says when work should stop, and carries values. It starts from `background()`."""

    __weakref__: object
    parent: Context | None
    # BLOCKED unless it holds a value.
    key: Any
    item: Any
    due: int
    timeline: Scope | None

    def __init__(self) -> None:
        raise TypeError("a Context comes from ftgo.context.background(), or with_cancel() and the like")

    def done(self) -> bool:
        signal = self._signal()
        return signal is not None and signal._is_done()

    def err(self) -> ContextError | None:
        """None until it is done; then a new Canceled or DeadlineExceeded, with `cause()` as its `__cause__`."""
        signal = self._signal()
        return signal._error() if signal is not None and signal._is_done() else None

    def cause(self) -> BaseException | None:
        """None until it is done; then what was given to `cancel`, or else a Canceled or DeadlineExceeded."""
        signal = self._signal()
        return cast(CancelContext, signal)._cause() if signal is not None and signal._is_done() else None

    def check(self) -> None:
        """Raises `err()` if it is done."""
        signal = self._signal()
        if signal is not None and signal._is_done():
            raise signal._error()

    @waits
    def wait(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it is done, and does not raise its error."""
        return wait_on(self._source(), AWAIT_CONTEXT, None, timeout, ctx)  # type: ignore[no-any-return]

    @property
    def deadline(self) -> float | None:
        """The `time.now()` at which it will be done by itself, if any."""
        return None if self.due == NEVER else self.due / 1e9

    def value(self, key: object, default: Any = None) -> Any:
        """What the nearest `with_value` gave for an equal key."""
        context: Context | None = self
        while context is not None:
            if context.key is key or (context.key is not BLOCKED and context.key == key):
                return context.item
            context = context.parent
        return default

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{', done' if self.done() else ''} at {id(self):#x}>"

    def _derive(self, parent: Context | None, due: int) -> None:
        self.receivers = self.to_wake = self.shared = self.item = None
        self.outcome = self.key = BLOCKED
        self.parent, self.due, self.timeline = parent, due, None if parent is None else parent.timeline


class CancelContext(Context):
    """A context with `cancel`, which `with` calls on the way out. Its `outcome` is the class of its error."""

    # Guarded by the lock. `reason` is made on demand, if `cancel` was given no cause.
    reason: BaseException | None
    first_child: CancelContext | None
    alarm: Alarm | None
    # For after_func: the call to start when it is done.
    deferred_call: Any
    # Guarded by the lock of `shared`, which here is the ancestor that lists it, until that is done.
    next_child: CancelContext | None
    previous_child: CancelContext | None

    def __init__(self, parent: Context) -> None:
        self._attach(as_context(parent), NEVER, None)

    def cancel(self, cause: BaseException | None = None) -> None:
        """Ends it and all that derive from it, unless it is done already."""
        if cause is not None and not isinstance(cause, BaseException):
            raise TypeError(f"cause must be an exception or None, not {type(cause).__name__}")
        self._cancel(Canceled, cause)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self._cancel(Canceled, None)

    def _attach(self, parent: Context, due: int, call: Any) -> None:
        self._derive(parent, parent.due)
        if due != NEVER:
            timeline = new_timeline()
            # A deadline on another clock cannot be compared. It still ends this context through its ancestor.
            if due < parent.due or not share_a_clock(timeline, parent.timeline):
                self.due, self.timeline = due, timeline
        self.reason = self.first_child = self.alarm = self.next_child = self.previous_child = None
        self.deferred_call = call
        ancestor = cast("CancelContext | None", parent._signal())
        if ancestor is not None:
            ancestor._is_done()  # In case its alarm is late.
            acquire(ancestor)
            inherited = ancestor.outcome
            if inherited is BLOCKED:
                self.shared, self.next_child = ancestor, ancestor.first_child
                if ancestor.first_child is not None:
                    ancestor.first_child.previous_child = self
                ancestor.first_child = self
            release(ancestor)
            if inherited is not BLOCKED:
                self._end(inherited, ancestor._cause(), None)
                return
        if self.due != parent.due:
            if not sched.started:
                hooks.start()
            m = this_machine()
            acquire(self)
            if self.outcome is BLOCKED:
                self.alarm = alarm = cast(Alarm, m.free_alarms.take())
                alarm.when, alarm.value = due, self
                set_alarm_on(self.timeline, m, alarm, False)
            release(self)

    def _signal(self) -> Cancellation | None:
        return self

    def _is_done(self) -> bool:
        if self.outcome is BLOCKED and self.due != NEVER and self.due <= time_on(self.timeline):
            self._expire()
        return self.outcome is not BLOCKED

    def _expire(self) -> None:
        """Ends the ancestor whose deadline this is, so that both give the same cause."""
        owner = self
        while owner.parent is not None and owner.parent.due == self.due:
            owner = cast(CancelContext, owner.parent._signal())
        owner._cancel(DeadlineExceeded, None)
        self._cancel(owner.outcome, owner._cause())

    def _cause(self) -> BaseException:
        if self.reason is None:
            default = self._new_error()
            acquire(self)
            if self.reason is None:
                self.reason = default
            release(self)
        return self.reason

    def _new_error(self) -> Any:
        return self.outcome("context canceled" if self.outcome is Canceled else "context deadline exceeded")

    def _error(self) -> Any:
        error = self._new_error()
        error.__cause__ = self._cause()
        return error

    def _ring(self, m: Machine) -> None:
        self._cancel(DeadlineExceeded, None)

    def _cancel(self, kind: Any, cause: BaseException | None) -> bool:
        descendants: list[CancelContext] = []
        if not self._end(kind, cause, descendants):
            return False
        self._detach()
        if descendants:
            cause = self._cause()
        while descendants:
            child: CancelContext = descendants.pop()
            child._end(kind, cause, descendants)
        return True

    def _end(self, kind: Any, cause: BaseException | None, children: list[CancelContext] | None) -> bool:
        """Ends this one alone, and adds its children to a list. Returns False if it was done already."""
        m = this_machine()
        acquire(self)
        if self.outcome is not BLOCKED:
            release(self)
            return False
        self.reason = cause
        self._set(kind)
        alarm, call, child = self.alarm, self.deferred_call, self.first_child
        self.alarm = self.deferred_call = self.first_child = None
        while child is not None and children is not None:
            children.append(child)
            following = child.next_child
            child.next_child = child.previous_child = None
            child = following
        self._unlock()
        if alarm is not None:
            cast(Waitable, alarm.source)._withdraw(alarm)
            free_nodes(m, alarm)
        if call is not None:
            spawn_call(m, call)
        return True

    def _detach(self) -> None:
        ancestor = cast("CancelContext | None", self.shared)
        if ancestor is None:
            return
        acquire(ancestor)
        if ancestor.outcome is BLOCKED:
            after, before = self.next_child, self.previous_child
            if before is None:
                ancestor.first_child = after
            else:
                before.next_child = after
            if after is not None:
                after.previous_child = before
            self.next_child = self.previous_child = None
        release(ancestor)


def as_context(parent: object) -> Context:
    if not isinstance(parent, Context):
        raise TypeError(f"parent must be a Context, not {type(parent).__name__}; start from background()")
    return parent


def new_context(parent: Context | None, due: int) -> Context:
    context: Context = Context.__new__(Context)
    context._derive(parent, due)
    return context


def new_cancel_context(parent: object, due: int, call: Any) -> CancelContext:
    context: CancelContext = CancelContext.__new__(CancelContext)
    context._attach(as_context(parent), due, call)
    return context


BACKGROUND: Final[Context] = immortal(new_context(None, NEVER))


def background() -> Context:
    """The context that is never done, and has no values."""
    return BACKGROUND


def with_cancel(parent: Context) -> CancelContext:
    """A context that is done when it is cancelled, or when `parent` is."""
    return new_cancel_context(parent, NEVER, None)


def with_timeout(parent: Context, duration: Duration) -> CancelContext:
    """Like `with_cancel`, and also done after `duration`."""
    return new_cancel_context(parent, later(caller_time(), nanoseconds(duration, "duration")), None)


def with_deadline(parent: Context, when: float | datetime) -> CancelContext:
    """Like `with_cancel`, and also done at `when`: a `time.now()` value or an aware datetime."""
    moment: Any = when
    if "datetime" in modules and isinstance(moment, modules["datetime"].datetime):
        if moment.utcoffset() is None:
            raise ValueError("when must be an aware datetime, such as datetime.now(UTC), not a naive one")
        return new_cancel_context(
            parent, later(caller_time(), nanoseconds(moment.timestamp() - time(), "when")), None
        )
    if isinstance(moment, bool) or not isinstance(moment, (int, float)):
        raise TypeError(f"when must be a time.now() value or an aware datetime, not {type(when).__name__}")
    return new_cancel_context(parent, nanoseconds(moment, "when"), None)


def with_value(parent: Context, key: object, value: object) -> Context:
    """`parent`, with one more value."""
    origin = as_context(parent)
    context = new_context(origin, origin.due)
    context.shared, context.key, context.item = origin._signal(), key, value
    return context


def without_cancel(parent: Context) -> Context:
    """A context with the values of `parent`, that is never done."""
    return new_context(as_context(parent), NEVER)


def call_when_done(ctx: Context, fn: Callable[[], object]) -> CancelContext:
    """A child of `ctx` that starts `fn` when it is done, unless `stop_call` comes first."""
    check_startable(fn)
    if not sched.started:
        hooks.start()
    return new_cancel_context(ctx, NEVER, prepare_call(fn, (), None))


def stop_call(context: CancelContext) -> bool:
    """Returns whether that kept the function from starting."""
    child: CancelContext = context
    child._is_done()
    acquire(child)
    call, child.deferred_call = child.deferred_call, None
    release(child)
    child._cancel(Canceled, None)
    return call is not None


for hot_function in (background, with_cancel, with_timeout, with_value):
    immortal(hot_function)
