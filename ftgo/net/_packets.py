"""Datagrams."""

from __future__ import annotations

import socket
from collections.abc import Buffer
from typing import TYPE_CHECKING, Any

from ftgo._core.arguments import whole_number
from ftgo.net._addresses import Address, bind, public, resolve
from ftgo.net._endpoint import Endpoint, retry

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# More than any datagram, even a Unix socket's under Linux's default buffer.
LARGEST_DATAGRAM = 1 << 18


def listen_udp(address: Address) -> PacketConn:
    """A datagram socket on `address`. Port 0 picks a free one, and an empty host means every address."""
    return PacketConn(bind(address, socket.SOCK_DGRAM))


class PacketConn(Endpoint):
    """What `listen_udp` returns."""

    __slots__ = ("address",)

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self.address = public(sock.getsockname())

    def recvfrom(
        self, n: int, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> tuple[bytes, Any]:
        """Waits for a datagram, and returns its first `n` bytes and its sender."""
        n = min(whole_number(n, "n", 0), LARGEST_DATAGRAM)
        limits = self._begin(self._reading, timeout, ctx)
        try:
            data, sender = retry(self._readable, limits, self.socket.recvfrom, n)
        finally:
            self._end(self._reading)
        return data, public(sender)

    def sendto(
        self, data: Buffer, address: Address, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> int:
        """Waits until the datagram is sent, and returns its size."""
        limits = self._begin(self._writing, timeout, ctx)
        try:
            own = self.socket.family
            candidates = resolve(address, socket.SOCK_DGRAM, limits)
            family, where = next(
                (candidate for candidate in candidates if candidate[0] == own), candidates[0]
            )
            if (family, own) == (socket.AF_INET, socket.AF_INET6):
                where = f"::ffff:{where[0]}", where[1]
            elif family != own:
                raise OSError(f"a socket on {self.address!r} cannot send to {address!r}, in another family")
            return retry(self._writable, limits, self.socket.sendto, data, where)
        finally:
            self._end(self._writing)
