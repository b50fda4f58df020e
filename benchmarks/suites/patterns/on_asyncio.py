"""The pattern workloads on asyncio's own event loop or uvloop's."""

from asyncio import Queue, create_task, timeout, wait
from functools import partial

from benchmarks.suites.channels import BUFFER, Style
from benchmarks.suites.channels.on_asyncio import NOWAIT, PLAIN, join, select_among
from benchmarks.suites.patterns import DEEP, FAN, LARGE, PATIENCE, STAGES, WORKERS

ITEM = bytes(LARGE)


async def pool(style: Style, size: int) -> int:
    jobs, results = Queue[int](BUFFER), Queue[int](BUFFER)
    tasks = [create_task(style.forward(jobs, results, size // WORKERS)) for _ in range(WORKERS)]
    tasks.append(create_task(style.produce(jobs, size)))
    total = await style.consume(results, size)
    await wait(tasks)
    return total


async def stage(left: Queue[int], right: Queue[int], count: int) -> None:
    for _ in range(count):
        right.put_nowait(await left.get() + 1)


async def chain(size: int) -> int:
    laps, stages = size // STAGES, []
    first = last = Queue[int]()
    for _ in range(STAGES):
        left, last = last, Queue[int]()
        stages.append(create_task(stage(left, last, laps)))
    total = 0
    for number in range(laps):
        first.put_nowait(number)
        total += await last.get()
    return total


async def gather_in(style: Style, size: int) -> int:
    items = Queue[int](BUFFER)
    producers = [create_task(style.produce(items, size // FAN)) for _ in range(FAN)]
    total = await style.consume(items, size)
    await wait(producers)
    return total


async def share_out(style: Style, size: int) -> int:
    items = Queue[int](BUFFER)
    producer = create_task(style.produce(items, size))
    total = await join([create_task(style.consume(items, size // FAN)) for _ in range(FAN)])
    await producer
    return total


async def echo_with_timeout(requests: Queue[int], replies: Queue[int], count: int) -> None:
    for _ in range(count):
        async with timeout(PATIENCE):
            replies.put_nowait(await requests.get())


async def with_timeout(size: int) -> int:
    requests, replies = Queue[int](), Queue[int]()
    partner = create_task(echo_with_timeout(requests, replies, size))
    total = 0
    for number in range(size):
        requests.put_nowait(number)
        async with timeout(PATIENCE):
            total += await replies.get()
    await partner
    return total


async def receive_at(depth: int, items: Queue[int]) -> int:
    return await items.get() if depth == 1 else await receive_at(depth - 1, items)


async def echo_at(depth: int, requests: Queue[int], replies: Queue[int], count: int) -> None:
    for _ in range(count):
        replies.put_nowait(await receive_at(depth, requests))


async def ping_at(depth: int, size: int) -> int:
    requests, replies = Queue[int](), Queue[int]()
    partner = create_task(echo_at(depth, requests, replies, size))
    total = 0
    for number in range(size):
        requests.put_nowait(number)
        total += await receive_at(depth, replies)
    await partner
    return total


async def produce_large(items: Queue[bytes], count: int) -> None:
    for _ in range(count):
        await items.put(ITEM)


async def large_items(size: int) -> int:
    items = Queue[bytes](BUFFER)
    producer = create_task(produce_large(items, size))
    total = 0
    for _ in range(size):
        total += len(await items.get())
    await producer
    return total


async def produce_large_nowait(items: Queue[bytes], count: int) -> None:
    for _ in range(count):
        if items.full():
            await items.put(ITEM)
        else:
            items.put_nowait(ITEM)


async def large_items_nowait(size: int) -> int:
    items = Queue[bytes](BUFFER)
    producer = create_task(produce_large_nowait(items, size))
    total = 0
    for _ in range(size):
        total += len(await items.get() if items.empty() else items.get_nowait())
    await producer
    return total


worker_pool, worker_pool_nowait = partial(pool, PLAIN), partial(pool, NOWAIT)
fan_in, fan_in_nowait = partial(gather_in, PLAIN), partial(gather_in, NOWAIT)
fan_out, fan_out_nowait = partial(share_out, PLAIN), partial(share_out, NOWAIT)
select_2, select_2_nowait = partial(select_among, 2, PLAIN), partial(select_among, 2, NOWAIT)
select_32, select_32_nowait = partial(select_among, 32, PLAIN), partial(select_among, 32, NOWAIT)
select_1000, select_1000_nowait = partial(select_among, 1_000, PLAIN), partial(select_among, 1_000, NOWAIT)
depth_1, depth_100 = partial(ping_at, 1), partial(ping_at, DEEP)
