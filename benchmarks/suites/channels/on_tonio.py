"""The channel workloads on tonio, in its async form, which is mostly the faster of its two."""

from functools import partial
from typing import Any

from tonio import colored as tonio
from tonio.colored.sync.channel import channel, unbounded

from benchmarks.census import census, resident_bytes
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, FAN_OUT, PAIRS, SOURCES, Style

# tonio does not export the types of a channel's ends.
type Sender = Any
type Receiver = Any


async def echo(requests: Receiver, replies: Sender, count: int) -> None:
    for _ in range(count):
        replies.send(await requests.receive())


async def produce(items: Sender, count: int) -> None:
    for number in range(count):
        await items.send(number)


async def produce_nowait(items: Sender, count: int) -> None:
    for number in range(count):
        if items.send_nowait(number) is not None:
            await items.send(number)


async def forward(source: Receiver, merged: Sender, count: int) -> None:
    for _ in range(count):
        await merged.send(await source.receive())


async def consume(items: Receiver, count: int) -> int:
    total = 0
    for _ in range(count):
        total += await items.receive()
    return total


async def forward_nowait(source: Receiver, merged: Sender, count: int) -> None:
    empty = source.Empty
    for _ in range(count):
        item = source.receive_nowait()
        if item is empty:
            item = await source.receive()
        if merged.send_nowait(item) is not None:
            await merged.send(item)


async def consume_nowait(items: Receiver, count: int) -> int:
    total, empty = 0, items.Empty
    for _ in range(count):
        item = items.receive_nowait()
        total += await items.receive() if item is empty else item
    return total


PLAIN = Style(produce, forward, consume)
NOWAIT = Style(produce_nowait, forward_nowait, consume_nowait)


async def identity(number: int) -> int:
    return number


async def subtree(first: int, leaves: int) -> int:
    if leaves == 1:
        return first
    step = leaves // FAN_OUT
    return sum(await tonio.spawn(*[subtree(start, step) for start in range(first, first + leaves, step)]))


async def sleeper(gate: tonio.Event, reports: Sender) -> None:
    reports.send(0)
    await gate.wait()
    reports.send(1)


async def round_trip(size: int) -> int:
    (request_sender, requests), (reply_sender, replies) = unbounded(), unbounded()
    tonio.spawn.without_tracking(echo(requests, reply_sender, size))
    total = 0
    for number in range(size):
        request_sender.send(number)
        total += await replies.receive()
    return total


async def pairs(size: int) -> int:
    return sum(await tonio.spawn(*[round_trip(size // PAIRS) for _ in range(PAIRS)]))


async def through_buffer(style: Style, size: int) -> int:
    sender, items = channel(BUFFER)
    tonio.spawn.without_tracking(style.produce(sender, size))
    return await style.consume(items, size)


buffer = partial(through_buffer, PLAIN)
buffer_nowait = partial(through_buffer, NOWAIT)


async def spawn(size: int) -> int:
    return sum(await tonio.spawn(*[identity(number) for number in range(size)]))


async def skynet(size: int) -> int:
    return await subtree(0, size)


async def select_among(count: int, style: Style, size: int) -> int:
    merged_sender, merged = channel(BUFFER)
    for _ in range(count):
        sender, source = channel(BUFFER)
        tonio.spawn.without_tracking(
            style.produce(sender, size // count), style.forward(source, merged_sender, size // count)
        )
    return await style.consume(merged, size)


select_four = partial(select_among, SOURCES, PLAIN)
select_four_nowait = partial(select_among, SOURCES, NOWAIT)


async def parked(size: int) -> Reading:
    gate = tonio.Event()
    sender, reports = unbounded()
    before = resident_bytes()
    for _ in range(size):
        tonio.spawn.without_tracking(sleeper(gate, sender))
    await consume(reports, size)
    cost = census(before, size)
    gate.set()
    return cost | {"checksum": await consume(reports, size)}
