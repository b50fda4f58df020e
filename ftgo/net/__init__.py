"""Sockets whose waits hold no thread: a goroutine for each connection.

An address is `(host, port)`, or the path of a Unix socket. Errors are OSErrors.
"""

from ftgo.net._conn import Conn
from ftgo.net._descriptors import wait_readable, wait_writable
from ftgo.net._dial import dial
from ftgo.net._listener import Listener, listen
from ftgo.net._packets import PacketConn, listen_udp

__all__ = ["Conn", "Listener", "PacketConn", "dial", "listen", "listen_udp", "wait_readable", "wait_writable"]
