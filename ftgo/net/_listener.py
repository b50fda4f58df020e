"""Accepting connections."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from ftgo._core.channel import LOOP_END, Steps
from ftgo.net._addresses import Address, bind
from ftgo.net._conn import Conn
from ftgo.net._endpoint import BoundEndpoint, retry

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
    {errno.ECONNABORTED, errno.ECONNRESET, errno.EPROTO, errno.ENOPROTOOPT}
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


class Listener(BoundEndpoint):
    """What `listen` returns. Iterating it accepts connections until it is closed."""

    __slots__ = ("_make_conn",)

    def __init__(self, sock: socket.socket, make_conn: Any) -> None:
        super().__init__(sock)
        self._make_conn = make_conn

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
                self._pause(SHORTAGE_PAUSE, limits)
        finally:
            self._end(self._reading)

    def __iter__(self) -> Iterator[Conn]:
        return Steps(self._accept_until_closed)

    def _accept_until_closed(self) -> object:
        try:
            return self.accept()
        except OSError:
            if not self._closed:
                raise
        return LOOP_END
