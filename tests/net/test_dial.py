"""Connecting, addresses and name look-ups."""

import errno
import queue
import socket
import socketserver
import threading
from contextlib import ExitStack

import pytest

from ftgo import context, go, net
from tests.net.support import LOOPBACK, assert_echoes, echo, serving
from tests.support import BRIEF, PATIENCE, in_thread, parked


class Resolver:
    """Stands in for getaddrinfo. Each look-up of a name blocks its thread until it is given an answer."""

    def __init__(self):
        self.real, self.asked, self.answers = socket.getaddrinfo, threading.Event(), queue.SimpleQueue()

    def __call__(self, host, port, family=0, type=0, proto=0, flags=0):
        if flags & socket.AI_NUMERICHOST:
            return self.real(host, port, family, type, proto, flags)
        self.asked.set()
        answer = self.answers.get(timeout=PATIENCE)
        if isinstance(answer, Exception):
            raise answer
        return [row for where in answer for row in self.real(*where, family, type)]


@pytest.fixture
def resolver(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", resolver := Resolver())
    return resolver


@pytest.fixture
def refusing():
    """An address that is taken, and on which nothing listens."""
    with socket.socket() as sock:
        sock.bind(LOOPBACK)
        yield sock.getsockname()


@pytest.fixture
def full(address):
    """A listener whose backlog is full."""
    with net.listen(address) as listener, ExitStack() as stack:
        listener.socket.listen(0)
        stack.enter_context(net.dial(listener.address))
        if isinstance(address, tuple):
            net.wait_readable(listener.socket)
        yield listener


def test_each_place_can_dial_a_standard_server(place):
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.readline())

    with socketserver.TCPServer(LOOPBACK, Echo) as server:
        handled = in_thread(server.handle_request)
        place.run(lambda: assert_echoes(server.server_address))
        handled.result()


def test_a_refusal_names_the_address(refusing, unix):
    with pytest.raises(ConnectionRefusedError, match=str(refusing[1])):
        net.dial(refusing)
    with pytest.raises(FileNotFoundError, match="while connecting"):
        net.dial(unix)


def test_a_dial_that_gets_no_answer_can_be_cut_short(full):
    with pytest.raises(TimeoutError):
        net.dial(full.address, timeout=BRIEF)
    with context.with_cancel(context.background()) as ctx:
        dialing = parked(net.dial, full.address, ctx=ctx)
    with pytest.raises(context.Canceled):
        dialing.result()


@pytest.mark.parametrize("address", ["unix"], indirect=True)
def test_a_dial_waits_for_room_in_a_unix_backlog(full):
    dialing = parked(net.dial, full.address)
    full.accept().close()
    dialing.result().close()


def test_the_addresses_of_a_name_are_tried_in_turn(resolver, refusing):
    with serving(echo) as (where, _):
        resolver.answers.put([refusing, where])
        assert_echoes(("name.invalid", 1))


@pytest.mark.parametrize("address", ["tcp"], indirect=True)
def test_an_address_that_gets_no_answer_leaves_time_for_the_next(resolver, full, monkeypatch):
    monkeypatch.setattr("ftgo.net._dial.LEAST_SHARE", 0)
    with serving(echo) as (where, _):
        resolver.answers.put([full.address] + [where] * 299)
        assert_echoes(("name.invalid", 1), timeout=PATIENCE)


def test_listening_on_a_name_prefers_ipv4(resolver, ipv6):
    resolver.answers.put([ipv6, LOOPBACK])
    with net.listen(("name.invalid", 0)) as listener:
        assert listener.address[0] == "127.0.0.1"


def test_an_unknown_name_is_named(resolver):
    resolver.answers.put(socket.gaierror(socket.EAI_NONAME, "not known"))
    with pytest.raises(socket.gaierror, match=r"name\.invalid"):
        net.dial(("name.invalid", 1))


def test_a_slow_look_up_stalls_nobody(resolver, one_proc):
    with serving(echo) as (where, _):
        slow = go(assert_echoes, ("name.invalid", 1))
        assert resolver.asked.wait(PATIENCE)
        go(assert_echoes, where).result()
        resolver.answers.put([where])
        slow.result()


def test_a_slow_look_up_stalls_no_other_sender(resolver):
    with net.listen_udp(LOOPBACK) as conn:
        slow = go(conn.sendto, b"slow", ("name.invalid", 1))
        assert resolver.asked.wait(PATIENCE)
        conn.sendto(b"quick", conn.address, timeout=0)
        resolver.answers.put([conn.address])
        assert [conn.recvfrom(9)[0], conn.recvfrom(9)[0], slow.result()] == [b"quick", b"slow", 4]


@pytest.mark.parametrize("fields", [(), (0, 0)])
def test_a_look_up_can_be_left_behind_and_then_fail_unreported(resolver, place, fields):
    with pytest.raises(TimeoutError):
        place.run(lambda: net.dial(("name.invalid", 1, *fields), timeout=BRIEF))
    resolver.answers.put(OSError(errno.EMFILE, "made up"))


def test_a_look_up_can_be_cancelled(resolver):
    with context.with_cancel(context.background()) as ctx:
        dialing = go(net.dial, ("name.invalid", 1), ctx=ctx)
        assert resolver.asked.wait(PATIENCE)
    with pytest.raises(context.Canceled):
        dialing.result()
    resolver.answers.put([])


@pytest.mark.parametrize("call", [net.dial, net.listen, net.listen_udp])
def test_bad_addresses(call):
    host = "127.0.0.1"
    for address in None, 0, (host,), (host, "0"), (host, False), (None, 0), (host, 0, 0), [host, 0]:
        with pytest.raises(TypeError, match="address must"):
            call(address)
    for address in (host, -1), (host, 65536), (host + "\0more", 0):
        with pytest.raises(ValueError, match="address must"):
            call(address)
    with pytest.raises(socket.gaierror, match="not a host name"):
        call(("a..b", 0))
