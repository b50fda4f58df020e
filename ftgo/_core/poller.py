"""The poller: one edge-triggered epoll for every socket.

An M asks it whenever its own queues are empty, so a ready socket costs no thread switch. While a P is idle, one
resting M (`sched.listener`) sleeps on it. While none is, the monitor asks at each tick.

An edge is only a hint to try the call again. An event for a descriptor that has since been closed and reused is
therefore harmless.
"""

from __future__ import annotations

import select as os_select
from errno import EBADF
from os import EFD_CLOEXEC, EFD_NONBLOCK, close, dup2, eventfd
from typing import TYPE_CHECKING, Any, Final, final

from ftgo._core.declare import waits
from ftgo._core.hooks import hooks
from ftgo._core.locks import Guard, Mutex
from ftgo._core.markers import BLOCKED, CLOSED
from ftgo._core.native import immortal
from ftgo._core.nodes import Node
from ftgo._core.processors import watch_sockets
from ftgo._core.state import hints, sched, this_machine
from ftgo._core.waitable import NETWORK, Operation, Waitable, append_node, remove_node
from ftgo._core.waiting import wait_on
from ftgo._core.words import acquire, add, release, reset_lock

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["Readiness", "unwatch", "vacate", "watch_descriptor"]

# The events of <sys/epoll.h>. Those that end or interrupt a stream are PRI, ERR, HUP and RDHUP.
READABLE: Final[int] = 0x1
WRITABLE: Final[int] = 0x4
UNUSUAL: Final[int] = 0x2 | 0x8 | 0x10 | 0x2000
# Half a ring, so that one answer never overflows it.
MOST_EVENTS: Final[int] = 128

# The two sides of each watched descriptor. One that was never closed stays until its number is reused.
WATCHED: Final[dict[int, Any]] = immortal({})


@final
class AwaitEdge(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        if value is CLOSED:
            raise OSError(EBADF, "the socket has been closed")


AWAIT_EDGE: Final[Operation] = immortal(AwaitEdge(NETWORK))
AWAIT_MORE: Final[Operation] = immortal(AwaitEdge(NETWORK))


@final
class Readiness(Guard):
    """One direction of a descriptor."""

    # Guarded by the lock: an edge that nobody has taken; whether any was unusual; whether it is unwatched.
    has_edge: bool
    was_unusual: bool
    is_closed: bool
    # Held for the whole of a call in this direction. It is kept here so that a forked child can find and free it.
    turn: Mutex

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.has_edge = self.was_unusual = self.is_closed = False
        self.turn = Mutex()

    @property
    def mutex(self) -> Mutex:
        return self.turn

    @waits
    def wait(self, timeout: Duration | None, ctx: Context | None, /) -> None:
        """Waits for an edge, after a call has said that it would block."""
        return self._wait(AWAIT_EDGE, timeout, ctx)  # type: ignore[no-any-return]

    @waits
    def wait_for_more(self, timeout: Duration | None, ctx: Context | None, /) -> None:
        """The same, after a short read. That shows there is no more data, but not that there is no end to read."""
        return self._wait(AWAIT_MORE, timeout, ctx)  # type: ignore[no-any-return]

    def _wait(self, operation: Operation, timeout: object, ctx: object) -> Any:
        if not sched.started:
            hooks.start()
        outcome = wait_on(self, operation, None, timeout, ctx)
        # A goroutine's M will itself ask the poller, or hand on its P, before it sleeps.
        if this_machine().goroutine is None:
            watch_sockets()
        return outcome

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if self.is_closed:
            return CLOSED
        ready: bool = self.has_edge or (self.was_unusual and operation is AWAIT_MORE)
        self.has_edge = False
        return None if ready else BLOCKED

    def _undo(self, operation: Operation, value: Any) -> None:
        self.has_edge = True

    def _enqueue(self, node: Node) -> None:
        add(sched.socket_waiters, 1)
        self.receivers = append_node(self.receivers, node)

    def _dequeue(self, node: Node) -> None:
        add(sched.socket_waiters, -1)
        self.receivers = remove_node(self.receivers, node)

    def _signal(self, unusual: bool) -> None:
        acquire(self)
        self.was_unusual |= unusual
        self.has_edge = not self._serve_receiver(None)
        self._unlock()

    def _close(self) -> None:
        acquire(self)
        self.is_closed = True
        while self._serve_receiver(CLOSED):
            pass
        self._unlock()


def open_poller() -> None:
    epoll, bell = os_select.epoll(), eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
    number: int = epoll.fileno()
    acquire(sched)
    first: bool = sched.epoll is None
    if first:
        sched.epoll_number, sched.bell = number, bell
        sched.epoll = epoll
    release(sched)
    if not first:
        close(bell)


def register(descriptor: int) -> None:
    if sched.epoll is None:
        open_poller()
    sched.epoll.register(descriptor, READABLE | WRITABLE | UNUSUAL | os_select.EPOLLET)


def watch_descriptor(descriptor: int) -> tuple[Readiness, Readiness]:
    """Starts to watch a descriptor, and returns its reading and writing sides."""
    sides = WATCHED[descriptor] = Readiness(), Readiness()
    register(descriptor)
    return sides


def unwatch(descriptor: int, sides: tuple[Readiness, Readiness]) -> None:
    """Ends the waits on a descriptor that is about to be closed. It is -1 if it has been already."""
    side: Readiness
    for side in sides:
        side._close()
    if WATCHED.pop(descriptor, None) is not None:
        try:
            sched.epoll.unregister(descriptor)  # Closing does not, while a child process has a copy.
        except OSError:
            pass


def vacate(descriptor: int) -> None:
    """Closes an unwatched socket but keeps its number, on which socket calls then fail with ENOTSOCK."""
    dup2(sched.bell, descriptor, False)


def ask_poller() -> bool:
    """Wakes the goroutines whose sockets are ready. Returns whether there was any event."""
    if not hints.polled:
        hints.polled = True
    events = sched.epoll.poll(0, MOST_EVENTS)
    if not events:
        return False
    # A waiter is neither counted nor runnable for a moment. With the monitor here, that could pass for a deadlock.
    add(sched.socket_waiters, 1)
    try:
        deliver_events(events)
    finally:
        add(sched.socket_waiters, -1)
    return True


def deliver_events(events: list[tuple[int, int]]) -> None:
    side: Readiness
    for descriptor, bits in events:
        mask: int = bits
        sides = WATCHED.get(descriptor)
        if sides is not None:
            if mask & (READABLE | UNUSUAL):
                side = sides[0]
                side._signal((mask & UNUSUAL) != 0)
            if mask & (WRITABLE | UNUSUAL):
                side = sides[1]
                side._signal(False)


def reopen_poller() -> None:
    """Gives a forked child a poller of its own. With its parent's, each would take the other's events."""
    if sched.epoll is None:
        return
    sched.epoll.close()
    close(sched.bell)
    sched.epoll = None
    open_poller()
    side: Readiness
    for descriptor in list(WATCHED):
        for side in WATCHED[descriptor]:
            while (node := side.receivers) is not None:
                side.receivers = remove_node(node, node)
            reset_lock(side)
            reset_lock(side.turn)
            side.has_edge = True
            side.turn.held = side.turn.prompted = False
        try:
            register(descriptor)
        except OSError:
            del WATCHED[descriptor]
