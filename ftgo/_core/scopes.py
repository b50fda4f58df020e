"""Which test block a goroutine was started in, and the fake clock of a bubble.

A bubble counts its members that are not waiting. A member takes itself off the count as it goes to sleep, and
whoever claims its wait puts it back, before it can run. The last member to stop keeps its count while it rings the
next alarm, and goes on ringing until another is awake. So the count is 0 only while all of them wait, and one
alarm's effects have died down before the next one rings.
"""

from __future__ import annotations

from typing import Any, Final, cast, final

from ftgo._core.hooks import hooks
from ftgo._core.markers import NEVER
from ftgo._core.native import clock, immortal
from ftgo._core.nodes import Alarm, G, Waiter
from ftgo._core.probes import probes
from ftgo._core.state import Machine, this_machine
from ftgo._core.timer_heap import TimerHeap, set_alarm
from ftgo._core.waitable import CLAIMED, COUNTED, IDLE_COUNTS, NETWORK, Cancellation, Waitable
from ftgo._core.words import Word, acquire, add, compare_and_swap, fetch_or, load, release, store

__all__ = ["Scope", "open_scope"]

# By G, or by Machine for a plain thread.
SCOPES: Final[dict[object, Any]] = immortal({})
# A flag in a bubble's count. While the last member looks for an alarm, a thread outside may wake another, which sets
# one and stops again; the count alone would not show that.
OTHER_STOPPED: Final[int] = 1 << 62


@final
class Bubble(Cancellation):
    """The goroutine or thread that opened it watches it like a context, to hear of a deadlock."""

    awake: Word
    scope: Scope
    # Written only by the last member awake.
    now: int
    timers: TimerHeap
    # The queue of wait_idle().
    idlers: Waitable

    def __init__(self, scope: Scope) -> None:
        Cancellation.__init__(self)
        self.shared = None
        self.awake, self.scope, self.now = Word(), scope, 0
        self.timers, self.idlers = TimerHeap(), Waitable()
        store(self.awake, 1)

    def _error(self) -> Any:
        return hooks.describe_stuck_bubble(self.scope)

    def stop_counting(self, m: Machine) -> None:
        while True:
            awake = load(self.awake)
            if awake & ~OTHER_STOPPED > 1:
                if compare_and_swap(self.awake, awake, (awake - 1) | OTHER_STOPPED):
                    return
            elif awake & OTHER_STOPPED:
                compare_and_swap(self.awake, awake, 1)
            elif not self.step(m) and compare_and_swap(self.awake, 1, 0):
                return

    def step(self, m: Machine) -> bool:
        """Does the next thing that may wake a member. Returns False if there is none."""
        due = load(self.timers.earliest)
        if due > self.now and self.serve_one(self.idlers):
            return True
        if due == NEVER:
            return self.serve_one(self)
        self.now = max(self.now, due)
        self.timers.ring_some(m, self.now, 1)
        return True

    def serve_one(self, source: Waitable) -> bool:
        """Wakes the first that waits on `source`, unless the count has changed. Returns whether to look again."""
        acquire(source)
        again: bool = load(self.awake) != 1 or source._serve_receiver(None)
        source._unlock()
        return again


@final
class Scope:
    """What a goroutine, timer or context inherits from the one that made it."""

    bubble: Bubble | None
    # For each enclosing block, the handles of its live goroutines, by G.
    crews: tuple[Any, ...]
    # Its place in the tree of who made what. That is the same in every run, so it orders simultaneous alarms.
    rank: tuple[Any, ...]
    children: int
    # Its latest wait.
    waiter: Waiter | None
    # For a block: whose it is, and the scope to go back to.
    key: object
    outer: Scope | None

    def goroutines(self) -> list[Any]:
        """Those started in the innermost block that have not ended."""
        return list(self.crews[-1].copy().values())

    def close(self) -> None:
        if self.outer is None:
            SCOPES.pop(self.key, None)
        else:
            SCOPES[self.key] = self.outer


def child_scope(parent: Scope | None) -> Scope:
    child: Scope = Scope.__new__(Scope)
    child.bubble = child.waiter = child.outer = child.key = None
    child.crews = child.rank = ()
    child.children = 0
    if parent is not None:
        parent.children += 1
        child.bubble, child.crews = parent.bubble, parent.crews
        if parent.bubble is not None:
            child.rank = (*parent.rank, parent.children)
    return child


def open_scope(is_bubble: bool) -> Scope:
    """Begins a block for the calling goroutine or thread."""
    m = this_machine()
    outer = scope_of(m)
    scope = child_scope(outer)
    scope.key, scope.outer = m if m.goroutine is None else m.goroutine, outer
    scope.crews += ({},)
    if is_bubble:
        if scope.bubble is not None:
            raise RuntimeError("a bubble cannot be opened inside another")
        scope.bubble = Bubble(scope)
    probes.scopes = True
    SCOPES[scope.key] = scope
    return scope


def scope_of(m: Machine) -> Scope | None:
    if not probes.scopes:
        return None
    return SCOPES.get(m if m.goroutine is None else m.goroutine)


def bubble_of(m: Machine) -> Bubble | None:
    scope = scope_of(m)
    return None if scope is None else scope.bubble


def scope_for_child(m: Machine) -> Scope | None:
    scope = scope_of(m)
    return None if scope is None else child_scope(scope)


# Goroutines.


def join_scope(g: G, parent: Scope) -> None:
    SCOPES[g] = child_scope(parent)
    for crew in parent.crews:
        crew[g] = g.handle
    count_as_awake(g, 1)


def count_as_awake(g: G, change: int) -> None:
    scope: Scope | None = SCOPES.get(g) if probes.scopes else None
    if scope is not None and scope.bubble is not None:
        add(scope.bubble.awake, change)


def leave_scope(m: Machine, g: G) -> None:
    scope: Scope | None = SCOPES.pop(g, None)
    if scope is not None:
        for crew in scope.crews:
            crew.pop(g, None)
        if scope.bubble is not None:
            scope.bubble.stop_counting(m)


def idling_bubble(m: Machine, waiter: Waiter) -> Bubble | None:
    """The bubble in which this wait counts as idle. One for the network or for real time does not."""
    scope = scope_of(m)
    # A finalizer or signal handler may wait in the middle of a wait.
    if scope is None or scope.bubble is None or scope.waiter in IDLE_COUNTS:
        return None
    assert waiter.operation is not None
    if waiter.operation.reason == NETWORK:
        return None
    if type(waiter.sibling) is Alarm and waiter.sibling.source is not scope.bubble.timers:
        return None
    scope.waiter = waiter
    return scope.bubble


def count_as_idle(waiter: Waiter, bubble: Bubble) -> bool:
    """Makes whoever claims the wait add to the count. Returns False if it has been claimed already."""
    IDLE_COUNTS[waiter] = bubble.awake
    if fetch_or(waiter, COUNTED) & CLAIMED:
        del IDLE_COUNTS[waiter]
        return False
    return True


# Time. A timeline is a scope in a bubble, or None for real time.


def new_timeline() -> Scope | None:
    """The timeline for a timer that the caller makes."""
    if not probes.scopes:
        return None
    scope = scope_for_child(this_machine())
    return None if scope is None or scope.bubble is None else scope


def time_on(timeline: Scope | None) -> int:
    return clock() if timeline is None else cast(Bubble, timeline.bubble).now


def caller_time() -> int:
    bubble: Bubble | None = bubble_of(this_machine()) if probes.scopes else None
    return clock() if bubble is None else bubble.now


def share_a_clock(first: Scope | None, second: Scope | None) -> bool:
    return first is second or (first is not None and second is not None and first.bubble is second.bubble)


def set_alarm_on(timeline: Scope | None, m: Machine, alarm: Alarm, about_to_wait: bool) -> None:
    if timeline is None:
        set_alarm(m, alarm, about_to_wait)
        return
    heap = cast(Bubble, timeline.bubble).timers
    alarm.source, alarm.rank = heap, timeline.rank
    acquire(heap)
    heap._enqueue(alarm)
    release(heap)
