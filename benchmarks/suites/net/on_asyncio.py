"""The net workloads on asyncio's own event loop or uvloop's: servers on streams, and queues from janus."""

from asyncio import Future, StreamReader, StreamWriter, get_running_loop, start_server, to_thread
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

import janus

from benchmarks import threads
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, on_threads
from benchmarks.suites.channels.on_asyncio import consume, consume_nowait, produce, produce_nowait
from benchmarks.suites.net import HOST, READ_SIZE, WORK
from benchmarks.suites.net.load import Load, Mode
from benchmarks.suites.scheduler.loops import count_up

# The ends of a janus queue have the methods of the standard queues, but not their types.
type End = Any


async def echo(reader: StreamReader, writer: StreamWriter, turns: int) -> None:
    try:
        while data := await reader.read(READ_SIZE):
            if turns:
                count_up(turns)
            writer.write(data)
            await writer.drain()
    except ConnectionResetError:
        pass
    writer.close()


async def serve(mode: Mode, turns: int, size: int) -> Reading:
    arrivals, last = count(), Future[StreamWriter]()

    def connected(reader: StreamReader, writer: StreamWriter) -> Awaitable[None] | None:
        if next(arrivals) < size:
            return echo(reader, writer, turns)
        last.set_result(writer)
        return None

    async with await start_server(connected, HOST, 0) as server:
        load = Load(server.sockets[0].getsockname()[1], size, mode)
        writer = await last
        load.take_census()
        writer.close()
        return await to_thread(load.reading)


echo_100 = echo_5000 = partial(serve, "busy", 0)
echo_work = partial(serve, "busy", WORK)
idle_connections = partial(serve, "idle", 0)


def janus_ends() -> tuple[End, End]:
    queue = janus.Queue[int](BUFFER)
    return queue.sync_q, queue.async_q


async def to_asyncio(size: int, take: Callable[[End, int], Awaitable[int]] = consume) -> int:
    for_thread, for_task = janus_ends()
    threads.start(on_threads.produce, for_thread, size)
    return await take(for_task, size)


async def from_asyncio(size: int, give: Callable[[End, int], Awaitable[None]] = produce) -> int:
    for_thread, for_task = janus_ends()
    total = get_running_loop().run_in_executor(None, threads.consume, for_thread, size)
    await give(for_task, size)
    return await total


to_asyncio_nowait = partial(to_asyncio, take=consume_nowait)
from_asyncio_nowait = partial(from_asyncio, give=produce_nowait)
