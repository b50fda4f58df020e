"""Checking addresses, and looking up names."""

import os
import socket
from typing import Any

from ftgo._core.goroutine import go
from ftgo._core.limits import Limits

type Address = tuple[str, int] | tuple[str, int, int, int] | str | bytes | os.PathLike[str]
type Candidate = tuple[socket.AddressFamily, Any]

# What an IPv6 socket puts before an IPv4 address.
MAPPED = "::ffff:"


def resolve(
    address: Address, kind: socket.SocketKind, limits: Limits, passive: bool = False
) -> list[Candidate]:
    """The socket addresses that `address` stands for, best first."""
    if isinstance(address, str | bytes | os.PathLike):
        return [(socket.AF_UNIX, os.fspath(address))]
    match address:
        case tuple((str() as host, int() as port, *ipv6_fields)) if (
            len(ipv6_fields) in (0, 2) and type(port) is not bool
        ):
            if not 0 <= port <= 65535:
                raise ValueError(f"the port of address must be from 0 to 65535, not {port}")
            if "\0" in host:  # The resolver would take it for the end of the name.
                raise ValueError(f"the host of address must have no null character, as {host!r} does")
        case _:
            raise TypeError(f"address must be (host, port) or the path of a Unix socket, not {address!r}")
    family = socket.AF_INET6 if ipv6_fields else socket.AF_UNSPEC
    flags = socket.AI_PASSIVE if passive else 0
    found = look_up(host, int(port), family, kind, flags | socket.AI_NUMERICHOST)
    if isinstance(found, socket.gaierror):
        # The resolver blocks, and cannot be interrupted. In a goroutine of its own, it can be left behind.
        found = go(look_up, host, int(port), family, kind, flags).result(
            timeout=limits.left(), ctx=limits.ctx
        )
    if isinstance(found, Exception):
        raise found
    return [(family, (*row[1][:2], *ipv6_fields)) for row in found] if ipv6_fields else found


def look_up(host: str, port: int, family: int, kind: int, flags: int) -> list[Candidate] | OSError:
    try:
        return [(row[0], row[4]) for row in socket.getaddrinfo(host or None, port, family, kind, 0, flags)]
    except socket.gaierror as error:
        return socket.gaierror(error.errno, f"{error.strerror}: {host!r}")
    except OSError as error:  # Raised, it would be reported as a lost failure if the caller had left.
        return error
    except UnicodeError as error:
        return socket.gaierror(socket.EAI_NONAME, f"{host!r} is not a host name: {error}")


def preferring(family: int, candidates: list[Candidate]) -> Candidate:
    return next((candidate for candidate in candidates if candidate[0] == family), candidates[0])


def bind(address: Address, kind: socket.SocketKind) -> socket.socket:
    """A socket bound to `address`. An empty host is every address, IPv6 included; a name prefers IPv4."""
    candidates = resolve(address, kind, Limits(None, None), passive=True)
    everywhere = isinstance(address, tuple) and not address[0] and socket.has_dualstack_ipv6()
    family, where = preferring(socket.AF_INET6 if everywhere else socket.AF_INET, candidates)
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
    """A socket's address as users give it: IPv4 as IPv4, and IPv6's two extra fields only if they say something."""
    if not isinstance(address, tuple) or any(address[2:]):
        return address
    host, port = address[:2]
    return host.removeprefix(MAPPED) if "." in host else host, port
