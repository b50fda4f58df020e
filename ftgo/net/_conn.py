"""A stream connection."""

from __future__ import annotations

import errno
import socket
from collections.abc import Buffer
from typing import TYPE_CHECKING, Any

from ftgo._core.arguments import whole_number
from ftgo._core.errors import ContextError
from ftgo._core.limits import Limits
from ftgo.net._addresses import public
from ftgo.net._endpoint import NO_LIMITS, Endpoint, retry

if TYPE_CHECKING:
    import ssl

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# A read allocates all that it asks for before it knows how much there is.
LARGEST_READ = 1 << 18
LINE_READ = 1 << 14


class Conn(Endpoint):
    """A connection, from `dial` or a `Listener`. One goroutine may read while another writes.

    A read that times out or is cancelled loses no bytes.
    """

    __slots__ = ("_drained", "_is_tcp", "_unread", "peer")

    def __init__(self, sock: socket.socket, peer: Any) -> None:
        super().__init__(sock)
        self.peer = public(peer)
        self._is_tcp = isinstance(peer, tuple)
        # Guarded by the reading mutex: bytes read ahead, and whether the last read emptied the socket.
        self._unread: bytearray | None = None
        self._drained = False
        if self._is_tcp:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    @property
    def tls(self) -> ssl.SSLObject | None:
        """The TLS session, for `getpeercert()` and the like, or None."""
        return None

    def recv(self, n: int, *, timeout: Duration | None = None, ctx: Context | None = None) -> bytes:
        """Waits for up to `n` bytes. Returns b"" at the end of the stream."""
        if type(n) is not int or not 0 < n <= LARGEST_READ:
            n = min(whole_number(n, "n", 0), LARGEST_READ)
        limits = self._begin(self._reading, timeout, ctx)
        try:
            return self._take(n) if self._unread or not n else self._read(n, limits)
        finally:
            self._end(self._reading)

    def recv_into(
        self, buffer: Buffer, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> int:
        """Like `recv`, into a writable buffer. Returns how many bytes."""
        with memoryview(buffer) as whole, whole.cast("B") as view:
            if view.readonly:
                raise TypeError(f"buffer must be writable, which a {type(buffer).__name__} is not")
            data = self.recv(len(view), timeout=timeout, ctx=ctx)
            view[: len(data)] = data
        return len(data)

    def recv_exactly(self, n: int, *, timeout: Duration | None = None, ctx: Context | None = None) -> bytes:
        """Waits for `n` bytes. Raises ConnectionError if the stream ends first; `recv` then gives what came."""
        n = whole_number(n, "n", 0)
        limits = self._begin(self._reading, timeout, ctx)
        try:
            while (held := len(self._unread or b"")) < n:
                if not self._read_ahead(min(max(n - held, LINE_READ), LARGEST_READ), limits):
                    raise ConnectionError(f"the stream ended after {held} of {n} bytes")
            return self._take(n)
        finally:
            self._end(self._reading)

    def readline(
        self, limit: int = 65536, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> bytes:
        """Waits for a line, and returns it with its newline; at the end of the stream, what is left.

        Raises OSError, and keeps the bytes, if that would be more than `limit`.
        """
        limit = whole_number(limit, "limit", 1)
        limits = self._begin(self._reading, timeout, ctx)
        try:
            searched = 0
            while not (end := (unread := self._unread or b"").find(b"\n", searched, limit) + 1):
                searched = len(unread)
                if searched > limit:
                    raise OSError(errno.EMSGSIZE, f"the line is longer than the limit of {limit} bytes")
                if not self._read_ahead(LINE_READ, limits):
                    return self._take(searched)
            return self._take(end)
        finally:
            self._end(self._reading)

    def sendall(self, data: Buffer, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until all of `data` is sent, with no other call's bytes in between.

        If it is cut short, its error's `.sent` says how many bytes went.
        """
        rest = data if type(data) is bytes else memoryview(data).cast("B")
        sent = 0
        try:
            limits = self._begin(self._writing, timeout, ctx)
            try:
                while (count := self._write(rest, limits)) < len(rest):
                    sent += count
                    with rest if isinstance(rest, memoryview) else memoryview(rest) as spent:
                        rest = spent[count:]
                sent += count
                self._flush(limits)
            finally:
                self._end(self._writing)
        except (OSError, ContextError) as error:
            error.sent = sent  # type: ignore[union-attr]
            raise
        finally:
            # A traceback, or a change of thread, would keep a view alive, and a bytearray from being resized.
            if isinstance(rest, memoryview):
                rest.release()

    def close_write(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Ends the stream towards the peer, after any `sendall` that is under way. Reading goes on."""
        limits = self._begin(self._writing, timeout, ctx)
        try:
            self._shut_down(limits)
        finally:
            self._end(self._writing)

    def __repr__(self) -> str:
        return f"<Conn to {self.peer!r}{', closed' if self._closed else ''}>"

    def _take(self, n: int) -> bytes:
        if not self._unread:
            return b""
        data = bytes(self._unread[:n])
        del self._unread[:n]
        return data

    def _read_ahead(self, n: int, limits: Limits) -> bool:
        data = self._read(n, limits)
        if self._unread is None:
            self._unread = bytearray()
        self._unread += data
        return bool(data)

    # TLS replaces these four.

    def _read(self, n: int, limits: Limits) -> bytes:
        # After a short read from TCP, the next one would only fail, and cost a system call and an exception.
        if self._drained:
            self._drained = False
            try:
                self._readable.wait_for_more(None if limits is NO_LIMITS else limits.left(), limits.ctx)
            except TimeoutError:
                # The poller may be behind, so the socket has the last word, unless a signal handler raised this.
                if (left := limits.left()) is None or left > 0:
                    raise
        try:
            data = self.socket.recv(n)
        except BlockingIOError:
            data = None
        if data is None:
            self._readable.wait(limits.left(), limits.ctx)
            data = retry(self._readable, limits, self.socket.recv, n)
        self._drained = self._is_tcp and 0 < len(data) < n
        return data

    def _write(self, data: bytes | memoryview, limits: Limits) -> int:
        try:
            return self.socket.send(data, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            pass
        return retry(self._writable, limits, self.socket.send, data, socket.MSG_NOSIGNAL)

    def _flush(self, limits: Limits) -> None:
        pass

    def _shut_down(self, limits: Limits) -> None:
        self.socket.shutdown(socket.SHUT_WR)
