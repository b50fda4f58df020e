"""How addresses are shown, and what an empty host means."""

import socket

import pytest

from ftgo import net
from ftgo.net._addresses import public


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (("::ffff:127.0.0.1", 80, 0, 0), ("127.0.0.1", 80)),
        (("::ffff:1:2:3", 80, 0, 0), ("::ffff:1:2:3", 80)),
        (("fe80::1", 80, 0, 2), ("fe80::1", 80, 0, 2)),
    ],
)
def test_addresses_are_shown_in_their_plainest_form(given, shown):
    assert public(given) == shown


@pytest.fixture
def requested(monkeypatch):
    """What sockets ask to be bound to. They get the IPv4 loopback, so that no test listens to the network."""
    asked, bind = [], socket.socket.bind

    def bind_to_loopback(sock, where):
        asked.append(where[0])
        bind(sock, ("::ffff:127.0.0.1" if sock.family == socket.AF_INET6 else "127.0.0.1", 0))

    monkeypatch.setattr(socket.socket, "bind", bind_to_loopback)
    return asked


def test_an_empty_host_listens_to_both_families(ipv6, requested):
    with net.listen(("", 0)) as listener, net.dial(listener.address) as client, listener.accept() as conn:
        assert (requested, conn.peer) == (["::"], client.socket.getsockname())


def test_an_empty_host_exchanges_datagrams_with_ipv4(ipv6, requested, tcp):
    with net.listen_udp(("", 0)) as both, net.listen_udp(tcp) as old:
        both.sendto(b"out", old.address)
        old.sendto(*old.recvfrom(9))
        assert both.recvfrom(9) == (b"out", old.address)
        assert requested[0] == "::"
