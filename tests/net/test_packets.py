import errno
import socket
from contextlib import suppress

import pytest

from ftgo import context, net
from tests.support import BRIEF, parked


def test_each_place_can_wait_for_a_datagram(address, place):
    with net.listen_udp(address) as conn:
        received = place.run_released_by(lambda: conn.recvfrom(9), lambda: conn.sendto(b"hi", conn.address))
        assert received == (b"hi", conn.address)


def test_datagrams_keep_their_bounds(address):
    with net.listen_udp(address) as conn:
        sizes = [conn.sendto(data, conn.address) for data in (b"", b"cut short", bytearray(60_000))]
        assert sizes == [0, 9, 60_000]
        assert [conn.recvfrom(n)[0] for n in (9, 3, 1 << 60)] == [b"", b"cut", bytes(60_000)]


def test_a_wait_that_is_cut_short_takes_no_datagram(tcp):
    with net.listen_udp(tcp) as conn:
        with pytest.raises(TimeoutError):
            conn.recvfrom(9, timeout=BRIEF)
        with context.with_cancel(context.background()) as ctx:
            waiter = parked(conn.recvfrom, 9, ctx=ctx)
        conn.sendto(b"kept", conn.address)
        with pytest.raises(context.Canceled):
            waiter.result()
        assert conn.recvfrom(9)[0] == b"kept"


def test_a_sender_waits_for_room_in_a_unix_queue_that_others_filled(unix, monkeypatch):
    tries, sendto = [], socket.socket.sendto
    with net.listen_udp(unix) as receiver, net.listen_udp(unix + "2") as sender:
        queued = 0
        with suppress(BlockingIOError):
            while True:  # A socket for each, so that it is the receiver's queue that fills.
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
                    queued += other.sendto(b"x", socket.MSG_DONTWAIT, unix)
        monkeypatch.setattr(socket.socket, "sendto", lambda *call: (tries.append(None), sendto(*call))[1])
        with pytest.raises(TimeoutError):
            sender.sendto(b"never", unix, timeout=4 * BRIEF)
        assert len(tries) <= 6, "it spins"
        waiter = parked(sender.sendto, b"late", unix)
        assert [receiver.recvfrom(9)[0] for _ in range(queued + 1)] == [b"x"] * queued + [b"late"]
        assert waiter.result() == 4


def test_errors_leave_the_socket_usable(tcp, unix):
    with net.listen_udp(tcp) as conn:
        for data, where, code in (
            (bytes(70_000), conn.address, errno.EMSGSIZE),
            (b"", unix, errno.EAFNOSUPPORT),
        ):
            with pytest.raises(OSError) as caught:
                conn.sendto(data, where)
            assert caught.value.errno == code
        with pytest.raises(TypeError, match="bytes-like"):
            conn.sendto("text", conn.address)
        with pytest.raises(ValueError, match="n must"):
            conn.recvfrom(-1)
        conn.sendto(b"fine", conn.address)
        assert conn.recvfrom(9)[0] == b"fine"
    with pytest.raises(OSError, match="closed"):
        conn.sendto(b"", conn.address)
