"""Datagrams."""

from __future__ import annotations

import errno
import socket
from collections.abc import Buffer
from typing import TYPE_CHECKING, Any

from ftgo._core.arguments import whole_number
from ftgo._core.limits import Limits
from ftgo.net._addresses import MAPPED, Address, bind, preferring, public, resolve
from ftgo.net._endpoint import FULL_QUEUE_PAUSE, BoundEndpoint, attempt, retry

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# More than any datagram, even a Unix socket's under Linux's default buffer.
LARGEST_DATAGRAM = 1 << 18


def listen_udp(address: Address) -> PacketConn:
    """A datagram socket on `address`. Port 0 picks a free one, and an empty host means every address."""
    return PacketConn(bind(address, socket.SOCK_DGRAM))


class PacketConn(BoundEndpoint):
    """What `listen_udp` returns."""

    __slots__ = ()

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
        limits = Limits(timeout, ctx)
        where = self._destination(
            address, limits
        )  # Before the mutex, so that a look-up holds up no other sender.
        self._begin(self._writing, limits.left(), ctx)
        try:
            while (size := attempt(self.socket.sendto, data, where)) is None:
                if isinstance(where, tuple):
                    self._writable.wait(limits.left(), ctx)
                else:
                    self._pause(FULL_QUEUE_PAUSE, limits)
            return size
        finally:
            self._end(self._writing)

    def _destination(self, address: Address, limits: Limits) -> Any:
        own = self.socket.family
        candidates = resolve(address, socket.SOCK_DGRAM, limits)
        family, where = preferring(own, candidates)
        if (family, own) == (socket.AF_INET, socket.AF_INET6):
            return MAPPED + where[0], where[1]
        if family != own:
            raise OSError(
                errno.EAFNOSUPPORT,
                f"a socket on {self.address!r} cannot send to {address!r}, in another family",
            )
        return where
