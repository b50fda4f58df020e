"""The net workloads on tonio's sockets, which cost less than the streams that wrap them."""

from functools import partial
from socket import SOMAXCONN

from tonio import colored as tonio
from tonio.colored.net.socket import SocketType, socket

from benchmarks.model import Reading
from benchmarks.suites.net import HOST, READ_SIZE, WORK
from benchmarks.suites.net.load import Load, Mode
from benchmarks.suites.scheduler.loops import count_up


async def echo(conn: SocketType, turns: int) -> None:
    try:
        while data := await conn.recv(READ_SIZE):
            if turns:
                count_up(turns)
            while data:
                data = data[await conn.send(data) :]
    except ConnectionResetError:
        pass
    conn.close()


async def serve(mode: Mode, turns: int, size: int) -> Reading:
    with socket() as listener:
        await listener.bind((HOST, 0))
        listener.listen(SOMAXCONN)
        load = Load(listener.getsockname()[1], size, mode)
        for _ in range(size):
            conn, _ = await listener.accept()
            tonio.spawn.without_tracking(echo(conn, turns))
        last, _ = await listener.accept()
    load.take_census()
    last.close()
    return load.reading()


echo_100 = echo_5000 = partial(serve, "busy", 0)
echo_work = partial(serve, "busy", WORK)
idle_connections = partial(serve, "idle", 0)
