"""TLS over a connection.

The session works on memory buffers. On the socket itself, OpenSSL would need an interrupted write to be repeated
with the same bytes, and could not be read and written at once.
"""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ftgo._core.limits import Limits
from ftgo._core.locks import Mutex
from ftgo.net._conn import Conn

# One record. A write that is cut short leaves at most this much counted as sent, and still to go.
RECORD = 1 << 14
WIRE_READ = 1 << 16


class TlsConn(Conn):
    """Lock order: the reading or writing mutex, `_handshaking`, `_flushing`, `_session_mutex`."""

    __slots__ = (
        "_established",
        "_failure",
        "_flushing",
        "_handshaking",
        "_incoming",
        "_outgoing",
        "_plain",
        "_process",
        "_session",
        "_session_mutex",
        "_unsent",
    )

    def __init__(
        self, sock: socket.socket, peer: Any, context: ssl.SSLContext, hostname: str | None, server: bool
    ):
        super().__init__(sock, peer)
        self._handshaking, self._flushing, self._session_mutex = Mutex(), Mutex(), Mutex()
        self._established = False
        # The process that finished the handshake.
        self._process = 0
        self._failure: ssl.SSLError | None = None
        # Guarded by `_flushing`: records that the socket has not yet taken.
        self._unsent = memoryview(b"")
        # Guarded by `_session_mutex`, with the session. `_plain` is text that had to be decrypted early.
        self._incoming, self._outgoing, self._plain = ssl.MemoryBIO(), ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            self._session = context.wrap_bio(self._incoming, self._outgoing, server, hostname)
        except BaseException:
            super().close()
            raise

    @property
    def tls(self) -> ssl.SSLObject:
        return self._session

    def close(self) -> None:
        try:
            # The peer is told if that takes no wait. A forked child must not end its parent's session.
            if self._process == os.getpid():
                self._try_now(self._writing, self._say_goodbye)
                # Closing with unread bytes resets the connection, and drops what has yet to be delivered. A
                # client that only writes always has some: the server's session tickets.
                self._try_now(self._reading, self._fill)
        finally:
            super().close()

    def _try_now(self, mutex: Mutex, step: Callable[[Limits], object]) -> None:
        if mutex.try_lock():
            try:
                if not self._closed:
                    with suppress(OSError):
                        step(Limits(0, None))
            finally:
                self._end(mutex)

    def _handshake(self, limits: Limits) -> None:
        self._handshaking.lock(timeout=limits.left(), ctx=limits.ctx)
        try:
            while not self._established:
                if self._failure is not None:
                    raise type(self._failure)(*self._failure.args)
                try:
                    with self._session_mutex:
                        self._session.do_handshake()
                    finished = True
                except ssl.SSLWantReadError:
                    finished = False
                except ssl.SSLError as error:
                    self._failure = type(error)(*error.args)
                    with suppress(OSError):
                        self._flush(Limits(0, None))  # The alert that says why.
                    raise
                self._flush(limits)
                if finished:
                    self._process, self._established = os.getpid(), True
                elif not self._fill(limits):
                    with self._session_mutex:
                        self._incoming.write_eof()
        finally:
            self._handshaking.unlock()

    def _fill(self, limits: Limits) -> bool:
        """Returns False at the end of the stream."""
        data = super()._read(WIRE_READ, limits)
        if data:
            with self._session_mutex:
                self._incoming.write(data)
        return bool(data)

    def _decrypt(self, n: int) -> bytes | None:
        """None if that needs more from the socket."""
        try:
            return self._session.read(n)
        except ssl.SSLWantReadError:
            return None
        except ssl.SSLZeroReturnError:
            return b""

    def _read(self, n: int, limits: Limits) -> bytes:
        if not self._established:
            self._handshake(limits)
        while True:
            with self._session_mutex:
                data = self._plain.read(n) or self._decrypt(min(n, RECORD))
                must_answer = self._outgoing.pending
            if data is not None:
                return data
            # A writer that is at work will send the answer. If it is stuck, that must not stop the reading.
            if must_answer and not self._flushing.locked():
                with suppress(OSError):
                    self._flush(Limits(0, None))
            # As for ssl.SSLSocket, an abrupt end is an end. OpenSSL is not told, or it would refuse to write.
            if not self._fill(limits):
                return b""

    def _write(self, data: bytes | memoryview, limits: Limits) -> int:
        if not self._established:
            self._handshake(limits)
        self._flush(limits)
        with self._session_mutex:
            return self._session.write(data[:RECORD]) if data else 0

    def _flush(self, limits: Limits) -> None:
        self._flushing.lock(timeout=limits.left(), ctx=limits.ctx)
        try:
            while True:
                if not self._unsent:
                    with self._session_mutex:
                        self._unsent = memoryview(self._outgoing.read())
                    if not self._unsent:
                        return
                self._unsent = self._unsent[super()._write(self._unsent, limits) :]
        finally:
            self._flushing.unlock()

    def _say_goodbye(self, limits: Limits) -> None:
        self._session_mutex.lock(timeout=limits.left(), ctx=limits.ctx)
        try:
            # unwrap() looks for the peer's goodbye too, and takes any data before it as an error.
            while data := self._decrypt(RECORD):
                self._plain.write(data)
            with suppress(ssl.SSLWantReadError, ssl.SSLEOFError):
                self._session.unwrap()
        finally:
            self._session_mutex.unlock()
        self._flush(limits)

    def _shut_down(self, limits: Limits) -> None:
        if not self._established:
            self._handshake(limits)
        self._say_goodbye(limits)
        super()._shut_down(limits)


def check_context(tls: object, server: bool) -> None:
    if not isinstance(tls, ssl.SSLContext):
        raise TypeError(f"tls must be an ssl.SSLContext or None, not {type(tls).__name__}")
    if tls.protocol == (ssl.PROTOCOL_TLS_CLIENT if server else ssl.PROTOCOL_TLS_SERVER):
        purpose = "CLIENT_AUTH" if server else "SERVER_AUTH"
        raise ValueError(f"tls is for the other side; use ssl.create_default_context(ssl.Purpose.{purpose})")
