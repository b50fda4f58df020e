"""Accepting connections."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ftgo._core.channel import LOOP_END, Steps
from ftgo._core.limits import Limits
from ftgo.net._addresses import Address, bind, public
from ftgo.net._conn import Conn
from ftgo.net._endpoint import Endpoint, closed_error, retry
from ftgo.time import sleep

if TYPE_CHECKING:
    import ssl

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# The kernel lowers this to its own limit.
BACKLOG = 65535
# The process or the system has run out of something. The connection stays queued, and no event says when to retry.
SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.ENOSPC})
SHORTAGE_PAUSE = 0.05
# Linux reports these of the new connection, not of the listener.
CONNECTION_ERRORS = frozenset(
    {errno.ECONNABORTED, errno.ECONNRESET, errno.EPROTO, errno.ENOPROTOOPT, errno.EPERM}
    | {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENONET}
)


def listen(address: Address, *, tls: ssl.SSLContext | None = None) -> Listener:
    """Listens on `address`. Port 0 picks a free one, and an empty host means every address."""
    make_conn: Any = Conn
    if tls is not None:
        from ftgo.net._tls import TlsConn, check_context  # ssl is slow to import.

        check_context(tls, server=True)

        make_conn = partial(TlsConn, context=tls, hostname=None, server=True)
    sock = bind(address, socket.SOCK_STREAM)
    try:
        sock.listen(BACKLOG)
    except BaseException:
        sock.close()
        raise
    return Listener(sock, make_conn)


class Listener(Endpoint):
    """What `listen` returns. Iterating it accepts connections until it is closed."""

    __slots__ = ("_make_conn", "_owned_path", "address")

    def __init__(self, sock: socket.socket, make_conn: Any) -> None:
        super().__init__(sock)
        self.address = public(sock.getsockname())
        self._make_conn = make_conn
        self._owned_path = (
            {os.getpid(): os.path.abspath(self.address)} if isinstance(self.address, str) else {}
        )

    def accept(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> Conn:
        """Waits for a connection, and for a descriptor if there is none to spare. TLS starts at its first use."""
        limits = self._begin(self._reading, timeout, ctx)
        try:
            while True:
                try:
                    return self._make_conn(*retry(self._readable, limits, self.socket.accept))  # type: ignore[no-any-return]
                except OSError as error:
                    if error.errno in CONNECTION_ERRORS:
                        continue
                    if error.errno not in SHORTAGES:
                        raise
                self._pause(limits)
        finally:
            self._end(self._reading)

    def close(self) -> None:
        """Stops listening, and removes a Unix socket's file. Accepted connections stay open."""
        if path := self._owned_path.pop(os.getpid(), None):
            with suppress(FileNotFoundError):
                os.unlink(path)
        super().close()

    def __iter__(self) -> Iterator[Conn]:
        return Steps(self._accept_until_closed)

    def __repr__(self) -> str:
        return f"<Listener on {self.address!r}{', closed' if self._closed else ''}>"

    def _pause(self, limits: Limits) -> None:
        left = limits.left()
        if left is not None and left <= 0:
            raise TimeoutError("timed out, with no descriptor to spare for the connection")
        sleep(SHORTAGE_PAUSE if left is None else min(SHORTAGE_PAUSE, left), ctx=limits.ctx)
        if self._closed:
            raise closed_error()

    def _accept_until_closed(self) -> object:
        try:
            return self.accept()
        except OSError:
            if "watched" in self._open:
                raise
        return LOOP_END
