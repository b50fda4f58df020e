"""Loopback connections and servers."""

import os
import select
import socket
import ssl
import struct
import subprocess
from contextlib import contextmanager, suppress

from ftgo import go, net
from ftgo.sync import WaitGroup
from tests.support import PATIENCE

LOOPBACK = ("127.0.0.1", 0)
# More than a connection with `small_buffers` holds, and with a period that no buffer's size shares.
FLOOD = bytes(range(251)) * 8000


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class Certificate:
    """A self-signed certificate for localhost and 127.0.0.1, and contexts that use it."""

    def __init__(self, folder):
        self.path, self.key = folder / "certificate.pem", folder / "key.pem"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
            " -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign"
        )
        subprocess.run(
            [*command.split(), "-out", self.path, "-keyout", self.key], check=True, capture_output=True
        )

    def server(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        return context

    def client(self):
        return ssl.create_default_context(cafile=self.path)


def descriptors():
    """The open sockets, and the number of epolls."""
    links = []
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            links.append(os.readlink(f"/proc/self/fd/{name}"))
    return {link for link in links if link.startswith("socket:")}, links.count("anon_inode:[eventpoll]")


@contextmanager
def connected(address=LOOPBACK, server_tls=None, client_tls=None):
    """A client and its server, after any handshake."""
    with net.listen(address, tls=server_tls) as listener:
        dialing = go(net.dial, listener.address, tls=client_tls)
        server = listener.accept()
    with server:
        server.sendall(b"")
        with dialing.result() as client:
            yield client, server


@contextmanager
def serving(handle, address=LOOPBACK, tls=None):
    """The address of a server, and a list that has its handlers' errors by the end of the block."""
    errors = []

    def serve(conn):
        with conn:
            try:
                handle(conn)
            except OSError as error:
                errors.append(error)

    def accept():
        for conn in listener:
            group.go(serve, conn)

    with WaitGroup() as group, net.listen(address, tls=tls) as listener:
        group.go(accept)
        yield listener.address, errors


def echo(conn):
    while data := conn.recv(65536):
        conn.sendall(data)


def assert_echoes(address, **options):
    with net.dial(address, **options) as conn:
        conn.sendall(b"hello\n")
        assert conn.readline() == b"hello\n"
        conn.close_write()
        assert conn.recv(1) == b""


def read_all(conn):
    data = bytearray()
    while piece := conn.recv(1 << 20):
        data += piece
    return bytes(data)


def small_buffers(*conns):
    for conn in conns:
        conn.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        conn.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def await_kernel(sock, event=select.POLLIN):
    """Waits for an event without the poller."""
    probe = select.poll()
    probe.register(sock, event)
    assert probe.poll(PATIENCE * 1000)
