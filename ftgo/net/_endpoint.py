"""What every kind of socket shares: waiting to retry a call, and closing safely."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex
from ftgo._core.poller import Readiness, unwatch, vacate, watch_descriptor
from ftgo.net._addresses import public
from ftgo.time import sleep

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

NO_LIMITS = Limits(None, None)
# A Unix socket whose queue is full gives no event to an unconnected one when there is room.
FULL_QUEUE_PAUSE = 0.005


class Endpoint(Shared):
    """A socket with one reader and one writer at a time. Each holds its mutex for the whole of its call.

    The descriptor is closed only once both mutexes have been seen free after `close`, by whoever sees the second.
    So no call can reach another socket that has been given its number, and `close` itself never waits.
    """

    __slots__ = (
        "__weakref__",
        "_closed",
        "_open",
        "_readable",
        "_reading",
        "_writable",
        "_writing",
        "socket",
    )

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        try:
            sock.setblocking(False)
            self._readable, self._writable = watch_descriptor(sock.fileno())
        except BaseException:
            sock.close()
            raise
        self._reading, self._writing = self._readable.mutex, self._writable.mutex
        self._closed = False
        # What is left to do before the descriptor goes: finish `close`, and see each mutex free. pop() picks who
        # does each.
        self._open = dict.fromkeys(("open", "watched", self._reading, self._writing, "descriptor"), True)

    def close(self) -> None:
        """Closes it, and ends the calls that wait on it with OSError. Closing again does nothing."""
        if self._open.pop("open", False):
            # Before any waiter wakes, or a queued write could follow one that the close has cut short.
            self._closed = True
            self._retire()
            del self._open["watched"]
            self._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _retire(self) -> None:
        unwatch(self.socket.fileno(), (self._readable, self._writable))

    def _let_go(self) -> None:
        for mutex in (self._reading, self._writing):
            if mutex.try_lock():
                self._open.pop(mutex, None)
                mutex.unlock()
        if len(self._open) == 1 and self._open.pop("descriptor", False):
            self.socket.close()

    def _begin(self, mutex: Mutex, timeout: Duration | None, ctx: Context | None) -> Limits:
        """Takes a mutex. The caller must then call `_end`."""
        if timeout is None and ctx is None:
            limits = NO_LIMITS
            mutex.lock()
        else:
            limits = Limits(timeout, ctx)
            mutex.lock(timeout=timeout, ctx=ctx)
        if self._closed:
            self._end(mutex)
            raise closed_error()
        return limits

    def _end(self, mutex: Mutex) -> None:
        mutex.unlock()
        if self._closed:
            self._let_go()

    def _pause(self, interval: float, limits: Limits) -> None:
        """Waits to retry a call for which no event will come."""
        left = limits.left()
        if left is not None and left <= 0:
            raise TimeoutError("timed out")
        sleep(interval if left is None else min(interval, left), ctx=limits.ctx)
        if self._closed:
            raise closed_error()


class BoundEndpoint(Endpoint):
    """One with an address, which is free once `close` returns, even if the calls that it ended have yet to run."""

    __slots__ = ("_owned_path", "address")

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self.address = public(sock.getsockname())
        # By process, so that a forked child leaves the file alone.
        self._owned_path = (
            {os.getpid(): os.path.abspath(self.address)} if isinstance(self.address, str) else {}
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.address!r}{', closed' if self._closed else ''}>"

    def _retire(self) -> None:
        if path := self._owned_path.get(os.getpid()):
            with suppress(OSError):
                os.unlink(path)
        super()._retire()
        with suppress(OSError):
            vacate(self.socket.fileno())


def closed_error() -> OSError:
    return OSError(errno.EBADF, "the socket has been closed")


def attempt[T](call: Callable[..., T], *arguments: Any) -> T | None:
    """Makes a call, or returns None if it would block."""
    try:
        return call(*arguments)
    except BlockingIOError:
        return None
    except OSError as error:
        if error.errno == errno.ENOTSOCK:  # It has been vacated.
            raise closed_error() from None
        raise


def retry[T](side: Readiness, limits: Limits, call: Callable[..., T], *arguments: Any) -> T:
    """Makes a call, waiting for the socket each time that it would block."""
    while (result := attempt(call, *arguments)) is None:
        side.wait(limits.left(), limits.ctx)
    return result
