"""sleep, timers and tickers.

A timer has an alarm in a heap only while somebody waits for it, or while it has a function to start. Otherwise
it just compares its time with the clock when it is asked. So one that nobody refers to is freed like any
object, an unread ticker wakes nobody, and there is no buffered tick for `stop` or `reset` to leave stale.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, Self, cast, final

from ftgo._core.arguments import later, nanoseconds
from ftgo._core.channel import ITERATE, Items
from ftgo._core.declare import waits
from ftgo._core.goroutine import check_startable, prepare_call, spawn_call
from ftgo._core.hooks import hooks
from ftgo._core.markers import BLOCKED, CLOSED, NEVER
from ftgo._core.native import immortal
from ftgo._core.nodes import Alarm, Node
from ftgo._core.scopes import Scope, caller_time, new_timeline, set_alarm_on, time_on
from ftgo._core.state import Machine, sched, this_machine
from ftgo._core.waitable import Operation, Waitable, append_node, remove_node
from ftgo._core.waiting import SLEEPING, add_alarm, add_signal, free_nodes, live_signal, new_waiter, wait_on
from ftgo._core.words import acquire

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["BaseTimer", "Ticker", "Timer", "after", "after_func", "now", "sleep"]

AWAIT_TIMER: Final[Operation] = immortal(Operation("timer"))


def now() -> float:
    """Seconds on the monotonic clock that timers use."""
    return caller_time() / 1e9


@waits
def sleep(duration: Duration, *, ctx: Context | None = None) -> None:
    """Waits for at least `duration`, unless `ctx` is done first and raises its error."""
    delay = nanoseconds(duration, "duration")
    signal = live_signal(ctx)
    m = this_machine()
    waiter = new_waiter(m, SLEEPING)
    if signal is not None:
        add_signal(m, waiter, signal)
    if delay != NEVER:
        add_alarm(m, waiter, delay, SLEEPING)
    return waiter  # type: ignore[return-value]


class BaseTimer(Waitable):
    """What timers and tickers share."""

    __weakref__: object
    # For after_func: the call to start.
    deferred_call: Any
    timeline: Scope | None
    # Guarded by the lock. `period` is 0 for a timer.
    active: bool
    when: int
    period: int
    alarm: Alarm | None

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.deferred_call = self.alarm = None
        self.timeline = new_timeline()
        self.active = False
        self.when = self.period = 0

    @waits
    def recv(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> float:
        """Waits until it fires, and returns the `now()` at which it was due. A stopped one does not fire."""
        return wait_on(self, AWAIT_TIMER, None, timeout, ctx)  # type: ignore[no-any-return]

    def stop(self) -> bool:
        """Returns whether that kept it from firing. A timer counts as fired only once it has been received."""
        return self._change(False, 0, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._change(False, 0, 0)

    def _change(self, active: bool, delay: int, period: int) -> bool:
        if not sched.started:
            hooks.start()
        m = this_machine()
        acquire(self)
        was_active, self.active = self.active, active
        if active:
            self.when, self.period = later(time_on(self.timeline), delay), period
        else:
            self._end_loops()
        self._update_alarm(m)
        self._unlock()
        return was_active

    def _end_loops(self) -> None:
        """Ends the `for` loops that wait on it. Other waiters stay, in case it is reset."""
        current: Node
        node: Node | None = self.receivers
        last = None if node is None else node.previous
        while node is not None:
            current, node = node, None if node is last else node.next
            if current.operation is ITERATE and self._claim_first(current):
                self._hand_over(current, CLOSED)

    def _update_alarm(self, m: Machine) -> None:
        wanted = (
            self.active
            and self.when != NEVER
            and (self.receivers is not None or self.deferred_call is not None)
        )
        alarm = self.alarm
        if alarm is not None:
            self.alarm = None
            cast(Waitable, alarm.source)._withdraw(alarm)
            free_nodes(m, alarm)
        if wanted:
            self.alarm = alarm = cast(Alarm, m.free_alarms.take())
            alarm.when, alarm.value = self.when, self
            set_alarm_on(self.timeline, m, alarm, False)

    def _is_due(self) -> bool:
        return self.active and self.when <= time_on(self.timeline)

    def _fire(self) -> object:
        due = self.when
        if self.period == 0:
            self.active = False
        elif self.period != NEVER:
            # Ticks that nobody was there for are dropped.
            self.when += self.period * (1 + (time_on(self.timeline) - due) // self.period)
        return due / 1e9

    def _may_be_ready(self, operation: Operation) -> bool:
        return self.deferred_call is None and self.receivers is None and self._is_due()

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if self._may_be_ready(operation):
            return self._fire()
        return CLOSED if operation is ITERATE and not self.active else BLOCKED

    def _undo(self, operation: Operation, value: Any) -> None:
        if value is not CLOSED and self.period == 0 and not self.active:
            self.active = True
            self._update_alarm(this_machine())

    def _enqueue(self, node: Node) -> None:
        self.receivers = append_node(self.receivers, node)
        if self.alarm is None or self.alarm.previous is None:
            self._update_alarm(this_machine())

    def _dequeue(self, node: Node) -> None:
        self.receivers = remove_node(self.receivers, node)
        if self.receivers is None and self.deferred_call is None:
            self._update_alarm(this_machine())

    def _ring(self, m: Machine) -> None:
        acquire(self)
        call = self.deferred_call if self._is_due() else None
        if call is not None:
            self._fire()
        while self._is_due() and (node := self.receivers) is not None:
            if self._claim_first(node):
                self._hand_over(node, self._fire())
        self._update_alarm(m)
        self._unlock()
        if call is not None:
            spawn_call(m, call)


@final
class Timer(BaseTimer):
    """Fires once, `duration` from now."""

    def __init__(self, duration: Duration) -> None:
        BaseTimer.__init__(self)
        self._change(True, nanoseconds(duration, "duration"), 0)

    def reset(self, duration: Duration) -> bool:
        """Makes it fire `duration` from now instead, and returns what `stop` would have."""
        return self._change(True, nanoseconds(duration, "duration"), 0)


@final
class Ticker(BaseTimer):
    """Fires every `period`. A slow receiver gets one late tick, and the rest are dropped."""

    def __init__(self, period: Duration) -> None:
        BaseTimer.__init__(self)
        self._restart(period, "period")

    def reset(self, duration: Duration) -> bool:
        """Starts again with a new period, and returns whether it was running."""
        return self._restart(duration, "duration")

    def __iter__(self) -> Iterator[float]:
        return Items(self)

    def _restart(self, duration: object, name: str) -> bool:
        period = nanoseconds(duration, name)
        if period == 0:
            raise ValueError(f"a Ticker's {name} must be more than 0, not {duration}")
        return self._change(True, period, period)


def after(duration: Duration) -> Timer:
    """A timer that fires `duration` from now."""
    return Timer(duration)


def after_func[**P](
    duration: Duration, fn: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
) -> Timer:
    """Starts `fn(*args, **kwargs)` in a goroutine after `duration`, unless the timer is stopped first."""
    delay = nanoseconds(duration, "duration")
    check_startable(fn)
    timer: Timer = Timer.__new__(Timer)
    BaseTimer.__init__(timer)
    timer.deferred_call = prepare_call(fn, args, kwargs)
    timer._change(True, delay, 0)
    return timer
