"""Sources that can be waited on, and the claim that decides how each wait ends.

A wait has a node in the queue of everything that could end it: channels, a timer heap, a context. Whoever wants
to end it finds a node under its source's lock and sets CLAIMED in the waiter's word. Only one can be first. The
winner completes the transfer and then wakes the waiter, which has nothing to retry; a loser drops the node and
has changed nothing. The waiter takes each source's lock to remove its other nodes before it goes on, so nobody
can claim it late.

The word of a waiter:

    CLAIMED  somebody has won, and may still be writing the result
    DONE     the result is there
    PARKED   the goroutine has left its thread; the waker must queue it
    BOUND    a thread is asleep in the wait; the waker must rouse it
    POSTED   an event loop awaits it; the waker must post to its mailbox
    COUNTED  a bubble counts it as idle; the claimer must undo that

With none of PARKED, BOUND and POSTED, the waiter is still running and will see DONE for itself.
"""

from __future__ import annotations

from typing import Any, Final, NoReturn, cast

from ftgo._core.declare import everlasting
from ftgo._core.errors import refuse_copy
from ftgo._core.mailbox import post
from ftgo._core.markers import BLOCKED
from ftgo._core.native import immortal
from ftgo._core.nodes import G, Node, Waiter
from ftgo._core.processors import make_runnable, rouse
from ftgo._core.state import Machine
from ftgo._core.words import Lock, Word, acquire, add, fetch_or, release, swap

CLAIMED: Final[int] = 1
DONE: Final[int] = 2
PARKED: Final[int] = 4
BOUND: Final[int] = 8
POSTED: Final[int] = 16
COUNTED: Final[int] = 32

# For each waiter that is COUNTED and not CLAIMED, its bubble's count of those awake.
IDLE_COUNTS: Final[dict[object, Any]] = immortal({})


# The reason of a wait for a descriptor.
NETWORK: Final[str] = "network"


@everlasting
class Operation:
    """What a wait is for. This one gives back the source's value as it is."""

    reason: str
    sending: bool

    def __init__(self, reason: str, sending: bool = False) -> None:
        self.reason = reason
        self.sending = sending

    def conclude(self, source: Waitable | None, value: Any) -> Any:
        """Turns what the source gave into the call's result or exception, on the waiting goroutine."""
        return value


class Waitable(Lock):
    # Guarded by the lock: the first node of a circular queue, and the winners to wake once the lock is free.
    receivers: Node | None
    to_wake: Node | None

    def __init__(self) -> None:
        self.receivers = None
        self.to_wake = None

    def __reduce__(self) -> NoReturn:
        refuse_copy(self)

    def _may_be_ready(self, operation: Operation) -> bool:
        """A hint that needs no lock. Under the lock, it is true whenever an attempt would succeed."""
        return False

    def _attempt(self, operation: Operation, value: Any) -> Any:
        """Performs the operation under the lock, or returns BLOCKED."""
        return BLOCKED

    def _undo(self, operation: Operation, value: Any) -> None:
        """Takes back, under the lock, what was handed to a wait that a signal handler's exception has ended."""

    def _advance(self) -> None:
        """Serves, under the lock, any waiters that can now go on. Called whenever one has left, or may have."""

    def _ring(self, m: Machine) -> None:
        """Called, with no lock held, when an alarm of its own has come due. It may have changed since."""

    def _default_context(self) -> Cancellation | None:
        return None

    def _source(self) -> Waitable | None:
        """What a select waits on, given this as a case."""
        return self

    def _selected(self, value: Any, index: object) -> tuple[Any, Any, bool]:
        """What select returns when this source has given `value`."""
        return index, value, True

    def _enqueue(self, node: Node) -> None:
        self.receivers = append_node(self.receivers, node)

    def _dequeue(self, node: Node) -> None:
        self.receivers = remove_node(self.receivers, node)

    def _claim_first(self, first: Node) -> bool:
        """Takes a node off its queue, and tries to win its wait."""
        self._dequeue(first)
        return claim(first)

    def _hand_over(self, node: Node, value: Any) -> None:
        """Completes a wait that the caller has claimed."""
        node.value = value
        node.next, self.to_wake = self.to_wake, node

    def _serve_receiver(self, value: Any) -> bool:
        """Hands `value` to the receiver that has waited longest, if there is one."""
        while (node := self.receivers) is not None:
            if self._claim_first(node):
                self._hand_over(node, value)
                return True
        return False

    def _unlock(self) -> None:
        latest = self.to_wake
        if latest is None:
            release(self)
            return
        self.to_wake = None
        release(self)
        wake_all(latest)

    def _withdraw(self, node: Node | None) -> None:
        acquire(self)
        if node is not None and node.previous is not None:
            self._dequeue(node)
        self._advance()
        self._unlock()


class Event(Waitable):
    """A source that becomes ready once, for everyone."""

    # BLOCKED until then. Written under the lock, once.
    outcome: Any

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.outcome = BLOCKED

    def _may_be_ready(self, operation: Operation) -> bool:
        return self.outcome is not BLOCKED

    def _attempt(self, operation: Operation, value: Any) -> Any:
        return BLOCKED if self.outcome is BLOCKED else None

    def _set(self, outcome: Any) -> None:
        """Needs the lock."""
        self.outcome = outcome
        while self._serve_receiver(None):
            pass


class Cancellation(Event):
    """What a wait needs of a context."""

    # The context whose end is this one's too, if it cannot be cancelled itself.
    shared: Cancellation | None

    def _signal(self) -> Cancellation | None:
        """The context that really ends, if any can."""
        return self.shared

    def _is_done(self) -> bool:
        return False

    def _error(self) -> Any:
        """A new exception, for a signal that is done."""

    def _source(self) -> Waitable | None:
        signal = self._signal()
        if signal is None:
            return self
        signal._is_done()  # In case its alarm is late.
        return signal

    def _selected(self, value: Any, index: object) -> tuple[Any, Any, bool]:
        return index, self._error(), True


def append_node(first: Node | None, node: Node) -> Node:
    """Adds to the end of a circular queue, and returns its first node."""
    if first is None:
        node.next = node.previous = node
        return node
    last = first.previous
    assert last is not None
    node.next, node.previous = first, last
    last.next = first.previous = node
    return first


def remove_node(first: Node | None, node: Node) -> Node | None:
    """Removes from a circular queue, and returns its first node."""
    after, before = node.next, node.previous
    assert after is not None and before is not None
    before.next, after.previous = after, before
    node.next = node.previous = None
    if after is node:
        return None
    return after if first is node else first


def claim(node: Node) -> bool:
    waiter = node.owner
    assert waiter is not None
    state = fetch_or(waiter, CLAIMED)
    if state & CLAIMED:
        return False
    if state & COUNTED and (awake := IDLE_COUNTS.pop(waiter, None)) is not None:
        add(cast(Word, awake), 1)
    waiter.winner = node
    return True


def wake(waiter: Waiter) -> None:
    """Ends a wait that the caller has claimed."""
    state = swap(waiter, CLAIMED | DONE)
    if state & PARKED:
        make_runnable(cast(G, waiter))
    elif state & BOUND:
        # The thread may have seen DONE and reused the waiter by now. A needless grant does no harm.
        rouse(waiter.machine)
    elif state & POSTED:
        post(waiter)


def wake_all(latest: Node | None) -> None:
    """Wakes the owners of a chain of nodes, in the order in which they joined it."""
    earliest: Node | None = None
    while latest is not None:
        node, latest = latest, latest.next
        node.next, earliest = earliest, node
    while earliest is not None:
        node, earliest = earliest, earliest.next
        wake(cast(Waiter, node.owner))
