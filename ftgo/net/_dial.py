"""Making connections."""

from __future__ import annotations

import errno
import os
import socket
from typing import TYPE_CHECKING, Any

from ftgo._core.limits import Limits
from ftgo.net._addresses import Address, resolve
from ftgo.net._conn import Conn
from ftgo.net._endpoint import FULL_QUEUE_PAUSE

if TYPE_CHECKING:
    import ssl

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# Go's figure: each of a name's addresses gets its share of the time that is left, but at least this.
LEAST_SHARE = 2.0


def dial(
    address: Address,
    *,
    tls: ssl.SSLContext | None = None,
    server_hostname: str | None = None,
    timeout: Duration | None = None,
    ctx: Context | None = None,
) -> Conn:
    """Waits for a connection, and for its TLS handshake. It tries each address of a name in turn.

    The certificate is checked as `tls` says, against `server_hostname` or else the host.
    """
    limits = Limits(timeout, ctx)
    if tls is not None:
        from ftgo.net._tls import TlsConn, check_context  # ssl is slow to import.

        check_context(tls, server=False)
    elif server_hostname is not None:
        raise ValueError("server_hostname means nothing without tls")
    candidates = resolve(address, socket.SOCK_STREAM, limits)
    hostname = server_hostname or (address[0] if isinstance(address, tuple) else None) or None
    if tls is not None and tls.check_hostname and not hostname:
        raise ValueError("server_hostname is needed to check the certificate of an address that has no host")
    errors: list[OSError] = []
    for tried, (family, where) in enumerate(candidates):
        left = limits.left()
        share = left and min(left, max(left / (len(candidates) - tried), LEAST_SHARE))
        conn = None
        try:
            sock = socket.socket(family, socket.SOCK_STREAM)
            conn = Conn(sock, where) if tls is None else TlsConn(sock, where, tls, hostname, server=False)
            connect(conn, where, Limits(share, ctx))
            errors.clear()
            if tls is not None and isinstance(conn, TlsConn):
                candidates.clear()  # Another address would have the same certificate.
                conn._handshake(limits)
            return conn
        except BaseException as error:
            if conn is not None:
                conn.close()
            if not isinstance(error, OSError):
                raise
            error.add_note(f"while connecting to {where!r}")
            errors.append(error)
    try:
        raise errors[-1 if isinstance(errors[-1], TimeoutError) else 0]
    finally:
        errors.clear()  # The traceback keeps this frame.


def connect(conn: Conn, where: Any, limits: Limits) -> None:
    while (status := conn.socket.connect_ex(where)) not in (0, errno.EISCONN):
        if status in (errno.EINPROGRESS, errno.EALREADY):
            conn._writable.wait(limits.left(), limits.ctx)
        elif status == errno.EAGAIN and conn.socket.family == socket.AF_UNIX:
            conn._pause(FULL_QUEUE_PAUSE, limits)
        else:
            raise OSError(status, os.strerror(status))
