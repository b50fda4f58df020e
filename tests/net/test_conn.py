"""Streams: each test that takes `pair` runs over TCP, a Unix socket and TLS."""

import copy
import errno
import random
import socket
from array import array
from contextlib import suppress

import pytest

from ftgo import context, go, net
from ftgo._core.poller import unwatch
from tests.net.support import FLOOD, await_kernel, connected, read_all, reset, small_buffers
from tests.support import BRIEF, NEVER, parked, pause, results

OVER_TCP = pytest.mark.parametrize("pair", ["tcp", "tls"], indirect=True)


def cancelled():
    with context.with_cancel(context.background()) as ctx:
        return ctx


def assert_closed(call, *args):
    with pytest.raises(OSError, match="closed") as caught:
        call(*args)
    assert caught.value.errno == errno.EBADF


def test_each_place_can_wait_to_read(pair, place):
    client, server = pair
    assert place.run_released_by(lambda: client.recv(9), lambda: server.sendall(b"late")) == b"late"


def test_each_place_can_write_more_than_fits(pair, place):
    client, server = pair
    small_buffers(*pair)
    reader = go(server.recv_exactly, len(FLOOD))
    place.run(lambda: client.sendall(FLOOD))
    assert reader.result() == FLOOD


def test_the_kinds_of_read_share_one_stream(pair):
    client, server = pair
    client.sendall(b"one\ntwo")
    client.sendall(array("H", [0x3333, 0x3434]))
    client.sendall(bytearray(b"\n\nlast"))
    client.close_write()
    words = array("H", [0])
    assert server.readline() == b"one\n"
    assert (server.recv(0), server.recv_exactly(0), server.recv_into(bytearray())) == (b"", b"", 0)
    assert server.recv(1) + server.recv_exactly(4) == b"two33"
    assert (server.recv_into(words), words[0]) == (2, 0x3434)
    assert [server.readline() for _ in range(4)] == [b"\n", b"\n", b"last", b""]
    assert server.recv(1 << 60) == b""


def test_a_line_past_the_limit_is_an_error_and_is_kept(pair):
    client, server = pair
    client.sendall(b"1234\n12345\n")
    assert server.readline(5) == b"1234\n"
    with pytest.raises(OSError, match="limit of 5"):
        server.readline(5)
    assert server.readline(6) == b"12345\n"


def test_recv_exactly_keeps_what_came_before_the_end(pair):
    client, server = pair
    client.sendall(b"abc")
    client.close_write()
    with pytest.raises(ConnectionError, match="3 of 1099511627776"):
        server.recv_exactly(1 << 40)
    assert read_all(server) == b"abc"


def test_a_half_close_leaves_the_other_direction_open(pair):
    client, server = pair
    server.sendall(b"early ")
    reader = parked(read_all, server)
    client.sendall(b"question")
    client.close_write()
    assert reader.result() == b"question"
    with pytest.raises(OSError) as caught:
        client.sendall(b"more")
    assert caught.value.sent == 0
    server.sendall(b"answer")
    server.close()
    assert read_all(client) == b"early answer"


def test_an_end_that_came_with_the_data_is_seen_after_a_short_read():
    with connected() as (client, server):
        reader = parked(lambda: [server.recv(99) for _ in range(3)])
        client.socket.send(b"last", socket.MSG_MORE)  # Held back, to go in one packet with the end.
        client.close_write()
        assert reader.result() == [b"last", b"", b""]


def test_urgent_data_does_not_hide_the_bytes_after_it():
    with connected() as (client, server):
        reader = parked(server.recv_exactly, 4)
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, True)
        client.socket.send(b"ab!", socket.MSG_OOB)
        client.socket.send(b"cd")
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, False)
        assert reader.result() == b"abcd"


@pytest.mark.parametrize("timeout", [0, 1e-6, NEVER])
def test_bytes_that_have_arrived_beat_any_timeout(timeout):
    with connected() as (client, server):
        for _ in range(3):
            client.sendall(b"x")
            await_kernel(server.socket)
            assert server.recv(9, timeout=timeout) == b"x"


@pytest.mark.parametrize(("method", "n"), [("recv_exactly", 6), ("readline", 99)])
def test_a_read_that_is_cut_short_loses_no_bytes(pair, method, n):
    client, server = pair
    read = getattr(server, method)
    client.sendall(b"ab")
    with pytest.raises(TimeoutError):
        read(n, timeout=BRIEF)
    client.sendall(b"cd")
    with context.with_cancel(context.background()) as ctx:
        reader = parked(read, n, ctx=ctx)
    with pytest.raises(context.Canceled):
        reader.result()
    client.sendall(b"e\n")
    assert read(n) == b"abcde\n"


def test_a_done_context_raises_before_anything_is_tried(pair):
    client, server = pair
    with pytest.raises(context.Canceled) as caught:
        client.sendall(b"never", ctx=cancelled())
    assert caught.value.sent == 0
    client.sendall(b"ready")
    with pytest.raises(context.Canceled):
        server.recv(9, ctx=cancelled())
    assert server.recv(9) == b"ready"


@pytest.mark.parametrize("seed", [1, 2])
def test_a_stream_survives_timeouts_and_cancellation_at_both_ends(pair, procs, seed):
    procs(seed)
    small_buffers(*pair)
    stream = random.Random(seed).randbytes(400_000)

    def limits(rng):
        duration = rng.choice([0, 1e-5, 1e-4, 1e-3])
        if rng.random() < 0.5:
            return {"timeout": duration}
        return {"ctx": context.with_timeout(context.background(), duration)}

    def write(conn, rng):
        rest = bytearray(stream)
        while rest:
            piece = rest[: rng.choice([1, 7, 300, 5000, 5000, 40_000])]
            try:
                conn.sendall(piece, **limits(rng))
                del rest[: len(piece)]
            except (TimeoutError, context.DeadlineExceeded) as error:
                del rest[: error.sent]
            pause()
        conn.close_write()

    def read(conn, rng):
        got = bytearray()
        while len(got) < len(stream):
            n = min(rng.choice([1, 100, 9000]), len(stream) - len(got))
            method, n = rng.choice([(conn.recv, n), (conn.recv_exactly, n), (conn.readline, 65536)])
            with suppress(TimeoutError, context.DeadlineExceeded):
                got += method(n, **limits(rng))
        return got + read_all(conn)

    jobs = [(job, conn) for job in (read, write) for conn in pair]
    outcomes = results(go(*job, random.Random(f"{seed} {number}")) for number, job in enumerate(jobs))
    assert outcomes == [stream, stream, None, None]


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_a_write_to_a_peer_that_does_not_read_says_how_much_went(pair, how):
    client, server = pair
    small_buffers(*pair)
    with context.with_cancel(context.background()) as ctx:
        writer = (
            go(client.sendall, FLOOD, timeout=BRIEF)
            if how == "timeout"
            else parked(client.sendall, FLOOD, ctx=ctx)
        )
    with pytest.raises(TimeoutError if how == "timeout" else context.Canceled) as caught:
        writer.result()
    assert 0 < caught.value.sent < len(FLOOD)
    reader = go(read_all, server)
    client.close_write()
    assert reader.result() == FLOOD[: caught.value.sent]


def test_a_bytearray_can_be_trimmed_while_the_error_is_held(pair):
    small_buffers(*pair)
    data = bytearray(FLOOD)
    with pytest.raises(TimeoutError) as caught:
        pair[0].sendall(data, timeout=BRIEF)
    del data[: caught.value.sent]
    assert 0 < len(data) < len(FLOOD)


def test_a_stuck_writer_stops_no_reading_and_queued_writers_time_out(pair):
    client, server = pair
    small_buffers(*pair)
    writer = parked(client.sendall, FLOOD)
    server.sendall(b"still here")
    assert client.recv_exactly(10) == b"still here"
    with pytest.raises(TimeoutError) as caught:
        client.sendall(b"queued", timeout=BRIEF)
    assert caught.value.sent == 0
    assert server.recv_exactly(len(FLOOD)) == FLOOD
    writer.result()


def test_concurrent_writes_do_not_interleave(pair):
    client, server = pair
    small_buffers(*pair)
    messages = [bytes([number]) * 300_000 for number in range(4)]
    writers = [go(client.sendall, message) for message in messages]
    readers = [go(server.recv_exactly, 300_000) for _ in messages]
    assert sorted(results(readers)) == messages
    results(writers)


@OVER_TCP
def test_a_reset_ends_a_read_and_then_writes(pair):
    client, server = pair
    reader = parked(server.recv, 1)
    reset(client.socket)
    with pytest.raises(ConnectionResetError):
        reader.result()
    with pytest.raises(BrokenPipeError):
        server.sendall(b"x")


@OVER_TCP
def test_a_reset_ends_a_write(pair):
    client, server = pair
    small_buffers(*pair)
    writer = parked(server.sendall, FLOOD)
    reset(client.socket)
    with pytest.raises(ConnectionResetError) as caught:
        writer.result()
    assert 0 < caught.value.sent < len(FLOOD)


def test_a_close_ends_every_waiter_and_later_calls(pair):
    client, _ = pair
    small_buffers(*pair)
    calls = [
        (client.recv, 1),
        (client.readline,),
        (client.sendall, FLOOD),
        (client.sendall, b"x"),
        (client.close_write,),
    ]
    waiters = [parked(*call) for call in calls]
    client.close()
    for waiter, call in zip(waiters, calls, strict=True):
        assert_closed(waiter.result)
        assert_closed(*call)
    assert client.socket.fileno() == -1
    assert "closed" in repr(client)


def test_a_queued_write_does_not_follow_one_that_a_close_cut_short(pair, monkeypatch):
    def unwatch_and_stall(*arguments):
        unwatch(*arguments)
        for writer in writers:
            writer.wait()

    client, _ = pair
    small_buffers(*pair)
    writers = [parked(client.sendall, FLOOD), parked(client.sendall, b""), parked(client.close_write)]
    monkeypatch.setattr("ftgo.net._endpoint.unwatch", unwatch_and_stall)
    client.close()
    for writer in writers:
        assert_closed(writer.result)


def test_each_place_is_woken_by_a_close(pair, place):
    assert_closed(place.run_released_by, lambda: pair[0].recv(1), pair[0].close)


@pytest.mark.parametrize("count", [1, 2])
def test_a_closed_connections_calls_never_reach_the_next_with_its_number(procs, tcp, count):
    procs(count)

    def churn(listener):
        numbers, stale = [], []
        for turn in range(150):
            with socket.create_connection(listener.address) as client, listener.accept() as server:
                numbers.append(server.socket.fileno())
                client.sendall(b"%03d" % turn)
                assert server.recv_exactly(3) == b"%03d" % turn
                stale += [go(server.recv, 9), go(server.recv, 9)]
                if turn % 2:
                    pause()
                closer = go(server.close)
                server.close()
                closer.result()
        return numbers, stale

    with net.listen(tcp) as listener:
        numbers, stale = go(churn, listener).result()
    assert len(set(numbers)) < len(numbers)
    for reader in stale:
        with suppress(OSError):
            assert reader.result() == b""  # A call that was under way may see the client go.


def test_closing_after_the_socket_itself_leaves_the_next_with_its_number_alone(tcp):
    with net.listen(tcp) as listener, net.dial(listener.address) as first, listener.accept():
        number, waiter = first.socket.fileno(), parked(first.recv, 1)
        first.socket.close()
        with net.dial(listener.address) as second, listener.accept() as server:
            assert second.socket.fileno() == number
            first.close()
            assert_closed(waiter.result)
            reader = parked(second.recv, 1)
            server.sendall(b"x")
            assert reader.result() == b"x"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda conn: conn.recv(-1), ValueError, "n must"),
        (lambda conn: conn.recv(1.0), TypeError, "n must"),
        (lambda conn: conn.recv_exactly(True), TypeError, "n must"),
        (lambda conn: conn.readline(0), ValueError, "limit must"),
        (lambda conn: conn.recv_into(b"fixed"), TypeError, "buffer must"),
        (lambda conn: conn.recv(1, timeout="1"), TypeError, "timeout must"),
        (lambda conn: conn.recv(1, timeout=float("nan")), ValueError, "timeout must"),
        (lambda conn: conn.sendall(b"x", ctx=1), TypeError, "ctx must"),
        (lambda conn: conn.sendall("text"), TypeError, "bytes-like"),
        (copy.copy, TypeError, "Conn"),
    ],
)
def test_a_bad_argument_has_no_effect(call, error, words):
    with connected() as (client, server):
        server.sendall(b"kept")
        with pytest.raises(error, match=words):
            call(client)
        client.sendall(client.recv(9))
        assert server.recv(9) == b"kept"
