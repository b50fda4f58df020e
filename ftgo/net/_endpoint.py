"""What every kind of socket shares: waiting to retry a call, and closing safely."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex
from ftgo._core.poller import Readiness, unwatch, watch_descriptor

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

NO_LIMITS = Limits(None, None)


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
        self._reading, self._writing = Mutex(), Mutex()
        self._closed = False
        # What is left to do, in turn: unwatch the socket, and see each mutex free. pop() picks who does each.
        self._open = {"watched": True, self._reading: True, self._writing: True, "descriptor": True}
        try:
            sock.setblocking(False)
            self._readable, self._writable = watch_descriptor(sock.fileno())
        except BaseException:
            sock.close()
            raise

    def close(self) -> None:
        """Closes it, and ends the calls that wait on it with OSError. Closing again does nothing."""
        if self._open.pop("watched", False):
            unwatch(self.socket.fileno())
            self._closed = True
            self._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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


def closed_error() -> OSError:
    return OSError(errno.EBADF, "the socket has been closed")


def retry[T](side: Readiness, limits: Limits, call: Callable[..., T], *arguments: Any) -> T:
    """Makes a call, waiting for the socket each time that it would block."""
    while True:
        try:
            return call(*arguments)
        except BlockingIOError:
            pass
        side.wait(limits.left(), limits.ctx)
