"""Tells when nothing can ever wake the main thread.

The main thread looks for itself, from inside its wait. Nothing stops for the look, so it is made twice: if no
thread has woken in between, then all that it saw was true at one instant. The monitor prompts a look whenever the
runtime goes idle. Plain threads end without a word, so while there are any, the main thread also polls.
"""

from __future__ import annotations

from _thread import _count
from typing import Final, final

from ftgo._core.hooks import hooks
from ftgo._core.markers import NEVER
from ftgo._core.nodes import Alarm, Waiter
from ftgo._core.processors import earliest_alarm, has_unwatched_work
from ftgo._core.state import OUTSIDE, Machine, sched
from ftgo._core.waitable import CLAIMED
from ftgo._core.words import load

# The pause between looks starts at the first, and doubles up to the second.
FIRST_LOOK: Final[int] = 10_000_000
RAREST_LOOK: Final[int] = 2_000_000_000


def own_deadline(waiter: Waiter) -> int:
    """When a wait ends that its thread is timing for itself, or NEVER."""
    if type(waiter.sibling) is not Alarm or waiter.sibling.source is not None:
        return NEVER
    alarm: Alarm = waiter.sibling
    return alarm.when


def count_wake_ups() -> int:
    """-1 if any goroutine or known thread can still act. Otherwise, a number that grows whenever one does."""
    total: int = sched.activations
    if sched.started and (load(sched.idle_count) != sched.procs or has_unwatched_work(0)):
        return -1
    if earliest_alarm() != NEVER or load(sched.socket_waiters):
        return -1
    m: Machine
    for m in sched.machines:
        if m.interpreter_state and m is not sched.monitor:
            total += m.wake_ups
            waiter = m.waiter
            if waiter is None:
                if not m.worker or m.goroutine is not None or m.doing_chores or load(m) != OUTSIDE:
                    return -1
            elif load(waiter) & CLAIMED or own_deadline(waiter) != NEVER or m.doing_chores:
                return -1
    return total


def known_threads() -> set[int]:
    idents = set()
    m: Machine
    for m in sched.machines:
        if m.interpreter_state:
            idents.add(m.ident)
    return idents


@final
class DeadlockWatch:
    """The looks of one wait."""

    pause: int
    last_count: int

    def __init__(self) -> None:
        self.pause = FIRST_LOOK
        self.last_count = -1

    def look(self, now: int) -> int:
        """Raises Deadlock, or returns when to look again."""
        if sched.exiting:
            raise hooks.describe_deadlock()
        earlier, self.last_count = self.last_count, count_wake_ups()
        known = known_threads()
        if self.last_count >= 0 and _count() < len(known):
            if earlier != self.last_count:
                return now + FIRST_LOOK
            if not hooks.might_be_woken(known) and count_wake_ups() == earlier:
                raise hooks.describe_deadlock()
            if count_wake_ups() != earlier:
                return now + FIRST_LOOK
        if _count() <= sched.threads + (1 if sched.started else 0) and self.last_count < 0:
            return NEVER
        self.pause = min(2 * self.pause, RAREST_LOOK)
        return NEVER if hooks.handles_signals() else now + self.pause
