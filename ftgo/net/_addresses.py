"""Checking addresses, and looking up names."""

import os
import socket
from typing import Any

from ftgo._core.goroutine import go
from ftgo._core.limits import Limits

type Address = tuple[str, int] | tuple[str, int, int, int] | str | bytes | os.PathLike[str]
type Candidate = tuple[socket.AddressFamily, Any]


def resolve(
    address: Address, kind: socket.SocketKind, limits: Limits, passive: bool = False
) -> list[Candidate]:
    """The socket addresses that `address` stands for, best first."""
    if isinstance(address, str | bytes | os.PathLike):
        return [(socket.AF_UNIX, os.fspath(address))]
    match address:
        case (str() as host, int() as port, *ipv6_fields) if len(ipv6_fields) in (0, 2):
            if not 0 <= port <= 65535:
                raise ValueError(f"the port of address must be from 0 to 65535, not {port}")
        case _:
            raise TypeError(f"address must be (host, port) or the path of a Unix socket, not {address!r}")
    if ipv6_fields:
        return [(socket.AF_INET6, address)]
    flags = socket.AI_PASSIVE if passive else 0
    found = look_up(host, port, kind, flags | socket.AI_NUMERICHOST)
    if isinstance(found, socket.gaierror):
        # The resolver blocks, and cannot be interrupted. In a goroutine of its own, it can be left behind.
        found = go(look_up, host, port, kind, flags).result(timeout=limits.left(), ctx=limits.ctx)
    if isinstance(found, Exception):
        raise found
    return found


def look_up(host: str, port: int, kind: socket.SocketKind, flags: int) -> list[Candidate] | OSError:
    try:
        return [(row[0], row[4]) for row in socket.getaddrinfo(host or None, port, type=kind, flags=flags)]
    except socket.gaierror as error:
        return socket.gaierror(error.errno, f"{error.strerror}: {host!r}")
    except UnicodeError as error:
        return socket.gaierror(socket.EAI_NONAME, f"{host!r} is not a host name: {error}")


def bind(address: Address, kind: socket.SocketKind) -> socket.socket:
    """A socket bound to `address`. An empty host is every address, IPv6 included; a name prefers IPv4."""
    candidates = resolve(address, kind, Limits(None, None), passive=True)
    everywhere = isinstance(address, tuple) and not address[0] and socket.has_dualstack_ipv6()
    wanted = socket.AF_INET6 if everywhere else socket.AF_INET
    family, where = next((candidate for candidate in candidates if candidate[0] == wanted), candidates[0])
    sock = socket.socket(family, kind)
    try:
        if everywhere:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        if kind == socket.SOCK_STREAM and family != socket.AF_UNIX:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        sock.bind(where)
    except BaseException as error:
        sock.close()
        error.add_note(f"while binding to {address!r}")
        raise
    return sock


def public(address: Any) -> Any:
    """A socket's address as users give it: IPv6's two extra fields are kept only if they say something."""
    return address[:2] if isinstance(address, tuple) and not any(address[2:]) else address
