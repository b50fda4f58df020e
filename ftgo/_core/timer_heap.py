"""Each P's alarms, in a pairing heap.

Most alarms are timeouts that never ring. In a pairing heap, adding one and removing it again are constant-time
pointer changes, so a stopped alarm leaves at once; an array heap would pay a logarithm, or need purging.

`child` is an alarm's first child and `next` its next sibling. `previous` is the sibling before it, or else its
parent; the root's is the root.
"""

from __future__ import annotations

from typing import Any, Final, cast, final

from ftgo._core.markers import NEVER
from ftgo._core.nodes import Alarm, Node
from ftgo._core.processors import watch_for
from ftgo._core.state import Machine, Processor, sched
from ftgo._core.waitable import Waitable
from ftgo._core.words import LoneWord, acquire, load, publish, release, store

# The lock is let go after this many alarms, so that their goroutines start to run while the rest ring.
ALARMS_PER_TURN: Final[int] = 64


@final
class TimerHeap(Waitable):
    root: Alarm | None
    # When the root is due. Written under the lock.
    earliest: LoneWord

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.root = None
        self.earliest = LoneWord()
        store(self.earliest, NEVER)

    def _enqueue(self, node: Node) -> None:
        self.set_root(meld(self.root, cast(Alarm, node)))

    def _dequeue(self, node: Node) -> None:
        alarm = cast(Alarm, node)
        children = meld_siblings(alarm.child)
        if alarm is self.root:
            self.set_root(children)
        else:
            before, after = cast(Alarm, alarm.previous), alarm.next
            if before.child is alarm:
                before.child = cast("Alarm | None", after)
            else:
                before.next = after
            if after is not None:
                after.previous = before
            self.set_root(meld(self.root, children))
        alarm.next = alarm.previous = alarm.child = None

    def set_root(self, root: Alarm | None) -> None:
        self.root = root
        when = NEVER
        if root is not None:
            root.previous, root.next, when = root, None, root.when
        if when < load(self.earliest):
            store(self.earliest, when)
        elif when > load(self.earliest):
            publish(self.earliest, when)

    def ring(self, m: Machine, now: int) -> None:
        """Rings every alarm that is due."""
        while load(self.earliest) <= now:
            self.ring_some(m, now, ALARMS_PER_TURN)

    def ring_some(self, m: Machine, now: int, most: int) -> None:
        timer: Any = None
        acquire(self)
        for _ in range(most):
            alarm = self.root
            if alarm is None or alarm.when > now:
                break
            if alarm.owner is None:
                self._dequeue(alarm)
                timer = alarm.value
                break
            if self._claim_first(alarm):
                self._hand_over(alarm, None)
        self._unlock()
        if timer is not None:
            cast(Waitable, timer)._ring(m)


def meld(first: Alarm | None, second: Alarm | None) -> Alarm | None:
    if first is None or second is None:
        return second if first is None else first
    if second.when < first.when or (second.when == first.when and ranks_before(second, first)):
        first, second = second, first
    second.previous, second.next = first, first.child
    if first.child is not None:
        first.child.previous = second
    first.child = second
    return first


def ranks_before(first: Alarm, second: Alarm) -> bool:
    return first.rank is not None and second.rank is not None and first.rank < second.rank


def meld_siblings(first: Alarm | None) -> Alarm | None:
    """Melds them in pairs from the left, then the pairs from the right."""
    pairs: Alarm | None = None
    while first is not None:
        second = cast("Alarm | None", first.next)
        rest = None if second is None else second.next
        pair = meld(first, second)
        assert pair is not None
        pair.next, pairs, first = pairs, pair, cast("Alarm | None", rest)
    root: Alarm | None = None
    while pairs is not None:
        pair, pairs = pairs, cast("Alarm | None", pairs.next)
        root = meld(root, pair)
    return root


def set_alarm(m: Machine, alarm: Alarm, about_to_wait: bool) -> None:
    """Puts an alarm in the heap of the thread's P, or last P. The runtime has started."""
    own = m.processor
    p: Processor = sched.processors[0] if own is None else own
    when = alarm.when
    alarm.source = p.timers
    acquire(p.timers)
    p.timers._enqueue(alarm)
    release(p.timers)
    if about_to_wait:
        # This M is likely to go idle and watch the alarm itself, which saves waking another.
        p.new_alarm = True
    else:
        watch_for(when)
