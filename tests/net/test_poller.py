"""The poller's part in scheduling, deadlock detection, signals and forks."""

import re
import resource
from contextlib import ExitStack

import pytest

from ftgo import Chan, go, net, runtime
from tests.net.support import LOOPBACK, assert_echoes, connected, echo, serving
from tests.support import ROOT, bound, in_thread, output_of, results, run_python, settle, spin_until

QUIET = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # Python warns of any fork beside threads.


@pytest.mark.light
def test_idle_connections_hold_no_threads():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2100:
        pytest.skip("needs 2,100 descriptors")
    source = """
        import resource, socket
        from tests.net.support import assert_echoes, echo, serving
        from tests.support import settle, until
        resource.setrlimit(resource.RLIMIT_NOFILE, (2100, 2100))
        runtime.gomaxprocs(2)
        with serving(echo) as (where, errors):
            assert_echoes(where)
            clients = [socket.create_connection(where) for _ in range(1000)]
            until(lambda: runtime.stats().waiting == 1001)
            print(runtime.stats().threads < 50, runtime.stats().bound_waits < 50)
            for client in clients:
                with client:
                    client.sendall(b"x")
                    assert client.recv(1) == b"x"
        print(errors)
    """
    assert output_of(source) == "True True\n[]\n"


@pytest.mark.light
def test_every_kind_of_wait_is_light(certificate):
    def wait_in_every_way():
        with ExitStack() as stack:
            listener = stack.enter_context(net.listen(LOOPBACK, tls=certificate.server()))
            packets = stack.enter_context(net.listen_udp(LOOPBACK))
            waiters = [go(net.dial, listener.address, tls=certificate.client())]
            conn = stack.enter_context(listener.accept())
            waiters += [go(listener.accept), go(packets.recvfrom, 1), go(net.wait_readable, packets.socket)]
            settle()
            waiters += [go(conn.recv_into, bytearray(1)), go(conn.sendall, bytes(1 << 24))]
            stack.enter_context(waiters[0].result())
            settle()
            conn.close()
        for waiter in waiters[1:]:
            with pytest.raises(OSError, match="closed"):
                waiter.result()

    for _ in range(10):  # A wait is bound until the tracer has learned of it.
        before = runtime.stats().bound_waits
        wait_in_every_way()
        if runtime.stats().bound_waits == before:
            return
    pytest.fail("some wait keeps its thread")


@pytest.mark.parametrize("count", [1, 2, 4])
def test_no_wake_up_is_lost_between_any_two_places(procs, count):
    procs(count)

    def play(conn):
        for turn in range(100):
            conn.sendall(b"%03d" % turn)
            assert conn.recv(9) == b"%03d" % turn
        conn.close_write()

    starters = [go, lambda *call: go(bound, *call), in_thread]
    for start_player in starters:
        for start_echo in starters:
            with connected() as (client, server):
                results([start_player(play, client), start_echo(echo, server)])


def trade(done):
    """Keeps a P busy with goroutines that are each too brief to be preempted."""
    ball = Chan()
    partner = go(lambda: [None for _ in ball])
    with ball:
        while not done():
            ball.send(None)
    partner.result()


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("hog", [spin_until, trade])
def test_sockets_are_served_while_every_p_is_busy(procs, count, hog):
    procs(count)
    done = []
    with serving(echo) as (where, _):
        settle()
        hogs = [go(hog, lambda: done) for _ in range(count)]
        try:
            assert_echoes(where)
        finally:
            done.append(True)
        results(hogs)


def test_a_wait_on_a_socket_is_no_deadlock_and_outlasts_idle_threads():
    source = """
        import socket
        from ftgo import net
        listener = net.listen(("127.0.0.1", 0))
        if not os.fork():
            for delay in 0.1, 1.2:  # An idle thread ends after a second.
                time.sleep(delay)
                socket.create_connection(listener.address).close()
            os._exit(0)
        listener.accept().close()
        go(listener.accept).result().close()
        os.wait()
        try:
            Chan().recv()
        except ftgo.Deadlock:
            print("only now")
    """
    assert output_of(source, env=QUIET) == "only now\n"


def test_signal_handlers_can_interrupt_or_close_what_the_main_thread_waits_on():
    source = """
        import signal
        from ftgo import net
        from tests.net.support import connected
        from tests.support import throw
        def interrupt(handler, call, *args):
            signal.signal(signal.SIGALRM, lambda *_: handler())
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                call(*args)
            except OSError as error:
                print(error)
        with connected() as (client, server), net.listen(("127.0.0.1", 0)) as listener:
            client.sendall(b"<kept")
            server.recv_exactly(1)
            interrupt(lambda: throw(TimeoutError("read")), server.readline)
            interrupt(lambda: throw(TimeoutError("wait")), net.wait_readable, server.socket)
            client.sendall(b"\\n")
            print(server.readline())
            interrupt(listener.close, listener.accept)
    """
    assert output_of(source) == "read\nwait\nb'kept\\n'\n[Errno 9] the socket has been closed\n"


def test_a_child_can_use_and_close_sockets_that_its_parent_waits_on(unix):
    source = f"""
        import signal
        from ftgo import net
        from tests.net.support import assert_echoes, connected, echo, serving
        from tests.support import PATIENCE, parked
        with net.listen({unix!r}) as listener, connected() as (client, server):
            acceptor, reader = parked(listener.accept), parked(server.recv, 9)
            if not (child := os.fork()):
                signal.alarm(PATIENCE)
                try:
                    listener.accept(timeout=0.005)
                except TimeoutError:
                    listener.close()
                server.close()
                assert listener.socket.fileno() == server.socket.fileno() == -1
                with serving(echo) as (where, _):
                    assert_echoes(where)
                os._exit(0)
            print(os.waitpid(child, 0)[1])
            client.sendall(b"parent")
            with net.dial({unix!r}), acceptor.result():
                print(reader.result())
    """
    assert output_of(source, env=QUIET) == "0\nb'parent'\n"


def test_a_child_takes_over_a_listener_and_leaves_its_parents_tls_session_alone(certificate):
    source = f"""
        import signal, ssl
        from ftgo import net
        from tests.net.support import LOOPBACK, assert_echoes, connected, echo
        from tests.support import PATIENCE, parked
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain({str(certificate.path)!r}, {str(certificate.key)!r})
        trusting = ssl.create_default_context(cafile={str(certificate.path)!r})
        with net.listen(LOOPBACK) as listener, connected(LOOPBACK, tls, trusting) as (client, server):
            loop = parked(list, listener)
            go_ahead, sign = os.pipe()
            if not (child := os.fork()):
                signal.alarm(PATIENCE)
                client.close()
                os.read(go_ahead, 1)
                with go(listener.accept).result() as conn:
                    echo(conn)
                os._exit(0)
            listener.close()
            loop.result()
            os.write(sign, b"x")
            assert_echoes(listener.address)
            client.sendall(b"parent")
            print(os.waitpid(child, 0)[1], server.recv(9))
    """
    assert output_of(source, env=QUIET) == "0 b'parent'\n"


def test_the_example_in_the_manual(tmp_path):
    page = (ROOT / "docs" / "network.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert run_python(str(tmp_path / "example.py")).stdout == "b'HELLO\\n'\n"
