"""What is particular to TLS. test_conn.py runs the tests of streams over it too."""

import shutil
import socket
import ssl
import subprocess

import pytest

from ftgo import context, net
from tests.net.support import (
    FLOOD,
    LOOPBACK,
    assert_echoes,
    await_kernel,
    connected,
    echo,
    read_all,
    serving,
    small_buffers,
)
from tests.support import BRIEF, PATIENCE, in_thread, parked, results, until


def run(*command, **options):
    return subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True, **options).stdout


@pytest.fixture
def secure(certificate):
    with connected(LOOPBACK, certificate.server(), certificate.client()) as conns:
        yield conns


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_gets_a_page(certificate):
    def handle(conn):
        while conn.readline().strip():
            pass
        conn.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + FLOOD)

    with serving(handle, tls=certificate.server()) as ((host, port), errors):
        page = run(
            "curl", "-q", "-sS", "--noproxy", "*", "--cacert", certificate.path, f"https://{host}:{port}/"
        )
    assert (page, errors) == (FLOOD, [])


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_openssl_gets_an_answer_and_a_clean_end(certificate, version):
    with serving(lambda conn: conn.sendall(conn.readline().upper()), tls=certificate.server()) as (
        where,
        errors,
    ):
        options = f"-quiet -verify_return_error {version} -connect {where[0]}:{where[1]}".split()
        answer = run("openssl", "s_client", *options, "-CAfile", certificate.path, input=b"hello\n")
    assert (answer, errors) == (b"HELLO\n", [])


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_each_place_can_dial_a_standard_server(certificate, place, version):
    def serve():
        with tls.wrap_socket(listener.accept()[0], server_side=True, suppress_ragged_eofs=False) as sock:
            sock.sendall(sock.recv(99))
            return sock.recv(99), sock.version()

    tls = certificate.server()
    tls.maximum_version = version
    with socket.create_server(LOOPBACK) as listener:
        server = in_thread(serve)
        place.run(lambda: assert_echoes(listener.getsockname(), tls=certificate.client()))
        assert server.result() == (b"", version.name.replace("_", "."))


def test_certificates_and_names_are_checked_as_the_context_says(certificate):
    any_name, distrustful, careless = (
        certificate.client(),
        *(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in "ab"),
    )
    any_name.check_hostname = careless.check_hostname = False
    careless.verify_mode = ssl.CERT_NONE
    with serving(echo, tls=certificate.server()) as (where, errors):
        with pytest.raises(ssl.SSLCertVerificationError, match=r"self.signed"):
            net.dial(where, tls=distrustful)
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            net.dial(where, tls=certificate.client(), server_hostname="other.invalid")
        assert_echoes(where, tls=certificate.client(), server_hostname="localhost")
        assert_echoes(where, tls=any_name, server_hostname="other.invalid")
        assert_echoes(where, tls=careless)
    assert ["ALERT" in error.reason for error in errors] == [True, True]


def test_the_host_is_checked_and_not_the_address_that_it_stands_for(certificate, monkeypatch):
    look_up = socket.getaddrinfo
    with serving(echo, tls=certificate.server()) as (where, _):
        monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up(where[0], *rest))
        assert_echoes(("localhost", where[1]), tls=certificate.client())
        with pytest.raises(ssl.SSLCertVerificationError, match=r"other\.invalid"):
            net.dial(("other.invalid", where[1]), tls=certificate.client())


def test_a_unix_socket_needs_a_name_to_check(certificate, unix):
    with serving(echo, unix, certificate.server()):
        with pytest.raises(ValueError, match="server_hostname"):
            net.dial(unix, tls=certificate.client())
        assert_echoes(unix, tls=certificate.client(), server_hostname="localhost")


def test_a_server_can_require_a_certificate_and_see_the_session(certificate):
    def handle(conn):
        conn.sendall(b"")
        conn.sendall(
            f"{conn.tls.getpeercert()['subject'][0][0][1]} {conn.tls.selected_alpn_protocol()}".encode()
        )

    server, known = certificate.server(), certificate.client()
    server.verify_mode = ssl.CERT_REQUIRED
    server.load_verify_locations(certificate.path)
    known.load_cert_chain(certificate.path, certificate.key)
    for tls in server, known:
        tls.set_alpn_protocols(["chat"])
    with serving(handle, tls=server) as (where, errors):
        with net.dial(where, tls=certificate.client()) as conn, pytest.raises(ssl.SSLError, match="REQUIRED"):
            conn.recv(1)
        with net.dial(where, tls=known) as conn:
            assert read_all(conn) == b"test chat"
    assert [error.reason for error in errors] == ["PEER_DID_NOT_RETURN_A_CERTIFICATE"]


def test_stalled_and_broken_handshakes_hold_up_nobody(certificate):
    with (
        serving(echo, tls=certificate.server()) as (where, errors),
        socket.create_connection(where) as stalled,
        socket.create_connection(where) as plain,
    ):
        stalled.sendall(b"\x16\x03")
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        until(lambda: errors)
        assert_echoes(where, tls=certificate.client())
    assert [type(error) for error in errors] == [ssl.SSLError, ssl.SSLEOFError]


def test_a_failed_handshake_fails_every_call(certificate):
    with (
        net.listen(LOOPBACK, tls=certificate.server()) as listener,
        net.dial(listener.address) as plain,
        listener.accept() as conn,
    ):
        waiters = [parked(conn.recv, 1), parked(conn.sendall, b"secret")]
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        for call in *(waiter.result for waiter in waiters), conn.readline, conn.close_write:
            with pytest.raises(ssl.SSLError, match="HTTP_REQUEST"):
                call()


def test_a_handshake_goes_on_after_a_timeout_for_a_reader_and_a_writer(certificate):
    with (
        net.listen(LOOPBACK, tls=certificate.server()) as listener,
        socket.create_connection(listener.address) as sock,
        listener.accept() as conn,
    ):
        with pytest.raises(TimeoutError):
            conn.recv(1, timeout=BRIEF)
        waiters = [parked(conn.sendall, b"out"), parked(conn.recv, 9)]
        with certificate.client().wrap_socket(sock, server_hostname="localhost") as client:
            client.sendall(b"in")
            assert (client.recv(9), results(waiters)) == (b"out", [None, b"in"])


def test_a_close_ends_a_stalled_handshake(certificate):
    with net.listen(LOOPBACK, tls=certificate.server()) as listener, net.dial(listener.address):
        with listener.accept() as conn:
            waiters = [parked(conn.recv, 1), parked(conn.sendall, b"x")]
        for waiter in waiters:
            with pytest.raises(OSError, match="closed"):
                waiter.result()


def test_a_dial_to_a_silent_server_can_be_cut_short(certificate):
    with net.listen(LOOPBACK) as listener:
        with pytest.raises(TimeoutError):
            net.dial(listener.address, tls=certificate.client(), timeout=BRIEF)
        with context.with_cancel(context.background()) as ctx:
            dialing = parked(net.dial, listener.address, tls=certificate.client(), ctx=ctx)
        with pytest.raises(context.Canceled):
            dialing.result()


def test_a_peer_that_ends_its_side_without_a_goodbye_can_be_answered(secure):
    client, server = secure
    client.sendall(b"question")
    client.socket.shutdown(socket.SHUT_WR)
    assert (read_all(server), server.recv(1)) == (b"question", b"")
    server.sendall(b"answer")
    assert client.recv(9) == b"answer"


def test_a_client_that_only_writes_loses_nothing_by_closing(secure):
    client, server = secure
    await_kernel(client.socket)  # The session tickets.
    # More than the server's window, and less than the client's buffer: some is still to go at the close.
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    client.sendall(FLOOD[:250_000])
    client.close()
    assert read_all(server) == FLOOD[:250_000]


def test_a_damaged_record_is_an_error(secure):
    client, server = secure
    client.socket.send(b"\x17\x03\x03\x00\x20" + bytes(32))
    for _ in range(2):  # It must not then pass for the end of the stream.
        with pytest.raises(ssl.SSLError):
            server.recv(1)


def test_at_most_a_record_is_counted_as_sent_and_not_flushed(secure):
    client, server = secure
    small_buffers(*secure)
    with pytest.raises(TimeoutError) as caught:
        client.sendall(FLOOD, timeout=BRIEF)
    flushed = server.recv_exactly(caught.value.sent - 16384)
    client.sendall(b"")
    assert flushed + server.recv_exactly(16384) == FLOOD[: caught.value.sent]


def test_bad_arguments(certificate):
    with net.listen(LOOPBACK) as listener:
        for call, wrong_side in (net.dial, certificate.server()), (net.listen, certificate.client()):
            with pytest.raises(TypeError, match="tls must"):
                call(listener.address, tls=True)
            with pytest.raises(ValueError, match="other side"):
                call(listener.address, tls=wrong_side)
        with pytest.raises(ValueError, match="server_hostname"):
            net.dial(listener.address, server_hostname="localhost")
        with pytest.raises(ValueError, match=r"label|server_hostname"):
            net.dial(listener.address, tls=certificate.client(), server_hostname=".localhost")
