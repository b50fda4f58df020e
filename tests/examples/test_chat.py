import signal
import socket

import pytest

from tests.examples.support import HOST, address_of, complaint_of, running
from tests.support import PATIENCE


@pytest.fixture
def server():
    with running("chat.py", HOST, 0) as process:
        process.address = address_of(process)
        yield process


@pytest.fixture
def join(server, cleanup):
    def join(name):
        sock = cleanup.enter_context(socket.socket())
        sock.settimeout(PATIENCE)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        sock.connect(server.address)
        lines = cleanup.enter_context(sock.makefile("rb"))
        assert next(lines) == b"Your name?\n"
        sock.sendall(name + b"\r\n")
        assert next(lines) == b"* %s joined\n" % name
        return sock, lines

    return join


def test_everyone_hears_every_line_in_one_order(join):
    (ann, ann_hears), (bob, bob_hears) = join(b"ann"), join(b"bob")
    assert next(ann_hears) == b"* bob joined\n"

    for sock in (ann, bob):
        sock.sendall(b"".join(b"%d\n" % number for number in range(50)))
    heard = [next(ann_hears) for _ in range(100)]

    assert [next(bob_hears) for _ in range(100)] == heard
    for name in (b"ann", b"bob"):
        assert [line for line in heard if name in line] == [b"%s: %d\n" % (name, n) for n in range(50)]


def test_a_client_that_stops_reading_is_dropped_and_the_rest_lose_nothing(join):
    (_, slow_hears), (quick, quick_hears) = join(b"slow"), join(b"quick")
    said, notices = [], []
    while not notices:
        assert len(said) < 2000, "8 MB are waiting for the slow client"
        said.append(b"quick: %04000d\n" % len(said))
        quick.sendall(said[-1].removeprefix(b"quick: "))
        while (line := next(quick_hears)) != said[-1]:
            notices.append(line)

    assert notices == [b"* slow left\n"]
    backlog = slow_hears.read()  # ends, because the server has hung up
    assert b"".join([b"* quick joined\n", *said]).startswith(backlog)
    quick.sendall(b"still here\n")
    assert next(quick_hears) == b"quick: still here\n"


def test_a_client_that_stops_sending_gets_what_was_queued(join):
    sock, hears = join(b"ann")
    sock.sendall(b"one\ntwo")
    sock.shutdown(socket.SHUT_WR)

    assert hears.read() == b"ann: one\nann: two\n"


def test_an_overlong_line_drops_only_its_sender(join):
    (_, ann_hears), (bob, _) = join(b"ann"), join(b"bob")
    bob.sendall(b"x" * 5000 + b"\n")

    assert [next(ann_hears), next(ann_hears)] == [b"* bob joined\n", b"* bob left\n"]


def test_it_names_a_port_in_use_and_ends_quietly_on_ctrl_c(server, join):
    join(b"ann")
    assert "already in use" in complaint_of("chat.py", *server.address)

    server.send_signal(signal.SIGINT)

    assert server.wait(PATIENCE) == 0
