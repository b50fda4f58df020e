"""The net workloads on runloom's `TCPConn`, which is written in C."""

import socket
from functools import partial

from runloom import TCPConn, fiber

from benchmarks.model import Reading
from benchmarks.suites.net import HOST, READ_SIZE, WORK
from benchmarks.suites.net.load import Load, Mode
from benchmarks.suites.scheduler.loops import count_up


def echo(conn: TCPConn, turns: int) -> None:
    try:
        while data := conn.recv(READ_SIZE):
            if turns:
                count_up(turns)
            conn.send_all(data)
    except ConnectionResetError:
        pass
    conn.close()


def serve(mode: Mode, turns: int, size: int) -> Reading:
    listener = TCPConn.listen(HOST, 0)
    with socket.fromfd(listener.fileno(), socket.AF_INET, socket.SOCK_STREAM) as duplicate:
        load = Load(duplicate.getsockname()[1], size, mode)
    for _ in range(size):
        fiber(echo, listener.accept(), turns)
    last = listener.accept()
    load.take_census()
    last.close()
    listener.close()
    return load.reading()


echo_100 = echo_5000 = partial(serve, "busy", 0)
echo_work = partial(serve, "busy", WORK)
idle_connections = partial(serve, "idle", 0)
