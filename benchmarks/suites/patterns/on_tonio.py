"""The pattern workloads on tonio, in its async form."""

from functools import partial

from tonio import colored as tonio
from tonio.colored.sync.channel import channel, unbounded

from benchmarks.suites.channels import BUFFER, Style
from benchmarks.suites.channels.on_tonio import (
    NOWAIT,
    PLAIN,
    Receiver,
    Sender,
    select_among,
)
from benchmarks.suites.patterns import DEEP, FAN, LARGE, PATIENCE, STAGES, WORKERS

ITEM = bytes(LARGE)
start = tonio.spawn.without_tracking


async def pool(style: Style, size: int) -> int:
    (job_sender, jobs), (result_sender, results) = channel(BUFFER), channel(BUFFER)
    start(*[style.forward(jobs, result_sender, size // WORKERS) for _ in range(WORKERS)])
    start(style.produce(job_sender, size))
    return await style.consume(results, size)


async def stage(left: Receiver, right: Sender, count: int) -> None:
    for _ in range(count):
        right.send(await left.receive() + 1)


async def chain(size: int) -> int:
    laps = size // STAGES
    first, last = unbounded()
    for _ in range(STAGES):
        left, (right, last) = last, unbounded()
        start(stage(left, right, laps))
    total = 0
    for number in range(laps):
        first.send(number)
        total += await last.receive()
    return total


async def gather_in(style: Style, size: int) -> int:
    sender, items = channel(BUFFER)
    start(*[style.produce(sender, size // FAN) for _ in range(FAN)])
    return await style.consume(items, size)


async def share_out(style: Style, size: int) -> int:
    sender, items = channel(BUFFER)
    start(style.produce(sender, size))
    return sum(await tonio.spawn(*[style.consume(items, size // FAN) for _ in range(FAN)]))


async def echo_with_timeout(requests: Receiver, replies: Sender, count: int) -> None:
    for _ in range(count):
        replies.send((await tonio.time.timeout(requests.receive(), PATIENCE))[0])


async def with_timeout(size: int) -> int:
    (request_sender, requests), (reply_sender, replies) = unbounded(), unbounded()
    start(echo_with_timeout(requests, reply_sender, size))
    total = 0
    for number in range(size):
        request_sender.send(number)
        total += (await tonio.time.timeout(replies.receive(), PATIENCE))[0]
    return total


async def receive_at(depth: int, items: Receiver) -> int:
    return await items.receive() if depth == 1 else await receive_at(depth - 1, items)


async def echo_at(depth: int, requests: Receiver, replies: Sender, count: int) -> None:
    for _ in range(count):
        replies.send(await receive_at(depth, requests))


async def ping_at(depth: int, size: int) -> int:
    (request_sender, requests), (reply_sender, replies) = unbounded(), unbounded()
    start(echo_at(depth, requests, reply_sender, size))
    total = 0
    for number in range(size):
        request_sender.send(number)
        total += await receive_at(depth, replies)
    return total


async def produce_large(items: Sender, count: int) -> None:
    for _ in range(count):
        await items.send(ITEM)


async def large_items(size: int) -> int:
    sender, items = channel(BUFFER)
    start(produce_large(sender, size))
    total = 0
    for _ in range(size):
        total += len(await items.receive())
    return total


async def produce_large_nowait(items: Sender, count: int) -> None:
    for _ in range(count):
        if items.send_nowait(ITEM) is not None:
            await items.send(ITEM)


async def large_items_nowait(size: int) -> int:
    sender, items = channel(BUFFER)
    start(produce_large_nowait(sender, size))
    total, empty = 0, items.Empty
    for _ in range(size):
        item = items.receive_nowait()
        total += len(await items.receive() if item is empty else item)
    return total


worker_pool, worker_pool_nowait = partial(pool, PLAIN), partial(pool, NOWAIT)
fan_in, fan_in_nowait = partial(gather_in, PLAIN), partial(gather_in, NOWAIT)
fan_out, fan_out_nowait = partial(share_out, PLAIN), partial(share_out, NOWAIT)
select_2, select_2_nowait = partial(select_among, 2, PLAIN), partial(select_among, 2, NOWAIT)
select_32, select_32_nowait = partial(select_among, 32, PLAIN), partial(select_among, 32, NOWAIT)
select_1000, select_1000_nowait = partial(select_among, 1_000, PLAIN), partial(select_among, 1_000, NOWAIT)
depth_1, depth_100 = partial(ping_at, 1), partial(ping_at, DEEP)
