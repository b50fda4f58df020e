"""The net workloads on ftgo."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from itertools import count, islice

import uvloop

import ftgo
from benchmarks.census import resident_bytes
from benchmarks.goroutines import consume, in_goroutine
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER
from benchmarks.suites.channels.on_ftgo import identity, produce
from benchmarks.suites.net import HOST, READ_SIZE, WORK
from benchmarks.suites.net.load import Load, Mode
from benchmarks.suites.net.on_threads import submit_each
from benchmarks.suites.scheduler.loops import count_up
from ftgo import Chan, go, net
from ftgo.time import sleep

SAMPLES = 10  # of memory, in one run of `endless_map`
STALL = 0.02  # seconds before each, in which a map without a limit would run ahead


def echo(conn: net.Conn, turns: int) -> None:
    try:
        while data := conn.recv(READ_SIZE):
            if turns:
                count_up(turns)
            conn.sendall(data)
    except ConnectionResetError:
        pass
    conn.close()


def serve(mode: Mode, turns: int, size: int) -> Reading:
    with net.listen((HOST, 0)) as listener:
        load = Load(int(listener.address[1]), size, mode)
        for _ in range(size):
            go(echo, listener.accept(), turns)
        with listener.accept():
            load.take_census()
    return load.reading()


echo_100 = echo_5000 = in_goroutine(partial(serve, "busy", 0))
echo_work = in_goroutine(partial(serve, "busy", WORK))
idle_connections = in_goroutine(partial(serve, "idle", 0))


def executor(size: int) -> int:
    return submit_each(ftgo.Executor(), size)


def parallel_map(size: int) -> int:
    return sum(ftgo.map(identity, range(size)))


def endless_map(size: int) -> Reading:
    results = ftgo.map(identity, count())
    total, samples = 0, []
    for _ in range(SAMPLES):
        total += sum(islice(results, size // SAMPLES))
        sleep(STALL)
        samples.append(resident_bytes())
    results.close()
    return {"checksum": total, "growth_kb": (max(samples) - samples[0]) / 1024}


async def receive_from_goroutine(size: int) -> int:
    items = Chan[int](BUFFER)
    go(produce, items, size)
    total = 0
    for _ in range(size):
        total += await items.arecv()
    return total


async def send_to_goroutine(size: int) -> int:
    items = Chan[int](BUFFER)
    consumer = go(consume, items, size)
    for number in range(size):
        await items.asend(number)
    return await consumer


def on_loop(
    run: Callable[[Coroutine[None, None, int]], int], task: Callable[[int], Coroutine[None, None, int]]
) -> Callable[[int], int]:
    return lambda size: run(task(size))


to_asyncio = on_loop(asyncio.run, receive_from_goroutine)
to_asyncio_uvloop = on_loop(uvloop.run, receive_from_goroutine)
from_asyncio = on_loop(asyncio.run, send_to_goroutine)
from_asyncio_uvloop = on_loop(uvloop.run, send_to_goroutine)
