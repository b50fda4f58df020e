import errno
import os
import socket
from pathlib import Path

import pytest

from ftgo import context, go, net
from tests.net.support import FLOOD, assert_echoes, echo, reset, serving, small_buffers
from tests.support import BRIEF, PATIENCE, iterate, output_of, parked, results


def test_a_server_serves_many_clients(address):
    with serving(echo, address) as (where, errors):
        results(go(assert_echoes, where) for _ in range(30))
    assert errors == []


def test_each_place_can_wait_to_accept(tcp, place):
    with (
        net.listen(tcp) as listener,
        socket.socket() as client,
        place.run_released_by(listener.accept, lambda: client.connect(listener.address)) as conn,
    ):
        assert (conn.peer, conn.tls) == (client.getsockname(), None)


def test_an_ipv6_address_is_a_host_and_a_port(ipv6):
    with (
        net.listen(ipv6) as listener,
        net.dial((*listener.address, 0, 0)) as client,
        listener.accept() as conn,
    ):
        assert client.peer == listener.address == ("::1", listener.address[1])
        assert conn.peer == client.socket.getsockname()[:2]


def test_an_accept_that_is_cut_short_takes_no_connection(address):
    with net.listen(address) as listener:
        with pytest.raises(TimeoutError):
            listener.accept(timeout=BRIEF)
        with context.with_cancel(context.background()) as ctx:
            waiter = parked(listener.accept, ctx=ctx)
        with net.dial(listener.address), listener.accept(), pytest.raises(context.Canceled):
            waiter.result()


def test_a_close_ends_loops_quietly_and_accepts_with_an_error(address):
    with net.listen(address) as listener:
        loops, waiter = [parked(iterate, listener) for _ in range(2)], parked(listener.accept)
    assert results(loops) == [[], []]
    with pytest.raises(OSError, match="closed"):
        waiter.result()
    assert iterate(listener) == []


@pytest.mark.parametrize(
    ("listen", "wait"), [(net.listen, net.Listener.accept), (net.listen_udp, lambda conn: conn.recvfrom(1))]
)
def test_the_address_is_free_before_a_closed_sockets_waiter_has_run(one_proc, address, listen, wait):
    first = listen(address)
    waiter = parked(wait, first)

    def restart():
        first.close()
        listen(first.address).close()

    go(restart).result()
    with pytest.raises(OSError, match="closed"):
        waiter.result()


def test_an_address_in_use_is_named(address):
    with net.listen(address) as listener:
        with pytest.raises(OSError, match="while binding") as caught:
            net.listen(listener.address)
        assert caught.value.errno == errno.EADDRINUSE
        net.dial(listener.address).close()


def test_a_unix_sockets_file_is_removed_once_from_any_folder(unix, monkeypatch):
    monkeypatch.chdir(Path(unix).parent)
    with net.listen(Path("s")) as listener:
        os.chdir("/")
        assert Path(unix).is_socket()
    with net.listen(unix):
        listener.close()
        assert Path(unix).is_socket()


def test_an_abstract_unix_socket_needs_no_file(unix):
    with serving(echo, "\0" + unix) as (where, _):
        assert_echoes(where)
        assert not Path(unix).exists()


def test_bad_clients_fail_only_their_own_handlers():
    def handle(conn):
        conn.sendall(line := conn.readline())
        if line == b"flood\n":
            small_buffers(conn)
            conn.sendall(FLOOD * 8, timeout=BRIEF)
        conn.recv(1)

    with socket.socket() as deaf, serving(handle) as (where, errors):
        deaf.connect(where)
        deaf.sendall(b"flood\n")
        with socket.create_connection(where) as rude:
            rude.sendall(b"reset\n")
            rude.recv(99)
            reset(rude)
        assert_echoes(where)
    assert sorted(type(error).__name__ for error in errors) == ["ConnectionResetError", "TimeoutError"]


def test_a_connection_reset_in_the_backlog_does_not_end_accepting(tcp):
    with net.listen(tcp) as listener:
        reset(socket.create_connection(listener.address))
        with listener.accept() as conn, pytest.raises(ConnectionResetError):
            conn.recv(1)


@pytest.mark.parametrize(("code", "passes"), [(errno.ECONNABORTED, True), (errno.EPERM, False)])
def test_only_errors_of_the_new_connection_are_skipped(tcp, monkeypatch, code, passes):
    errors, accept = [OSError(code, "made up")], socket.socket.accept

    def fail_once(sock):
        if errors:
            raise errors.pop()
        return accept(sock)

    monkeypatch.setattr(socket.socket, "accept", fail_once)
    with net.listen(tcp) as listener, net.dial(listener.address):
        if not passes:
            with pytest.raises(PermissionError):
                listener.accept()
        listener.accept(timeout=PATIENCE).close()


def test_running_out_of_descriptors_neither_ends_accepting_nor_spins():
    source = """
        import resource, socket
        from ftgo import net
        from tests.support import until
        tries, accept = [], socket.socket.accept
        socket.socket.accept = lambda sock: (tries.append(None), accept(sock))[1]
        listener, doomed = net.listen(("127.0.0.1", 0)), net.listen(("127.0.0.1", 0))
        client = net.dial(listener.address)
        client.sendall(b"served")
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        def serve():
            for conn in listener:
                with conn:
                    return conn.recv(9)
        hoard = []
        try:
            while True:
                hoard.append(os.dup(1))
        except OSError:
            pass
        try:
            listener.accept(timeout=0.06)
        except TimeoutError:
            print("timed out", len(tries) <= 4)
        server, loop = go(serve), go(list, doomed)
        until(lambda: len(tries) >= 7)
        print(server.done())
        doomed.close()
        print(loop.result())
        for descriptor in hoard:
            os.close(descriptor)
        print(server.result())
    """
    assert output_of(source) == "timed out True\nFalse\n[]\nb'served'\n"
