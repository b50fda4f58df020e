"""The channel workloads on asyncio's own event loop or uvloop's."""

from asyncio import Event, Queue, Task, create_task, get_running_loop
from collections.abc import Callable, Coroutine
from functools import partial

from benchmarks.census import census, resident_bytes
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, FAN_OUT, PAIRS, SOURCES, Style

type Starter = Callable[[Coroutine[None, None, int]], Task[int]]


def eager_starter() -> Starter:
    """Its tasks run at once, up to their first wait. On uvloop, `eager_task_factory` does not do that."""
    return partial(Task, loop=get_running_loop(), eager_start=True)


async def echo(requests: Queue[int], replies: Queue[int], count: int) -> None:
    for _ in range(count):
        replies.put_nowait(await requests.get())


async def produce(items: Queue[int], count: int) -> None:
    for number in range(count):
        await items.put(number)


async def produce_nowait(items: Queue[int], count: int) -> None:
    for number in range(count):
        if items.full():
            await items.put(number)
        else:
            items.put_nowait(number)


async def forward(source: Queue[int], merged: Queue[int], count: int) -> None:
    for _ in range(count):
        await merged.put(await source.get())


async def consume(items: Queue[int], count: int) -> int:
    total = 0
    for _ in range(count):
        total += await items.get()
    return total


async def consume_nowait(items: Queue[int], count: int) -> int:
    total = 0
    for _ in range(count):
        total += await items.get() if items.empty() else items.get_nowait()
    return total


async def forward_nowait(source: Queue[int], merged: Queue[int], count: int) -> None:
    for _ in range(count):
        item = await source.get() if source.empty() else source.get_nowait()
        if merged.full():
            await merged.put(item)
        else:
            merged.put_nowait(item)


PLAIN = Style(produce, forward, consume)
NOWAIT = Style(produce_nowait, forward_nowait, consume_nowait)


async def join(tasks: list[Task[int]]) -> int:
    """Cheaper than `gather`, which adds a callback to every task."""
    total = 0
    for task in tasks:
        total += await task
    return total


async def identity(number: int) -> int:
    return number


async def fan_out(start_task: Starter, count: int) -> int:
    return await join([start_task(identity(number)) for number in range(count)])


async def subtree(start_task: Starter, first: int, leaves: int) -> int:
    if leaves == 1:
        return first
    step = leaves // FAN_OUT
    starts = range(first, first + leaves, step)
    return await join([start_task(subtree(start_task, start, step)) for start in starts])


async def sleeper(gate: Event, reports: Queue[int]) -> None:
    reports.put_nowait(0)
    await gate.wait()
    reports.put_nowait(1)


async def round_trip(size: int) -> int:
    requests, replies = Queue[int](), Queue[int]()
    partner = create_task(echo(requests, replies, size))
    total = 0
    for number in range(size):
        requests.put_nowait(number)
        total += await replies.get()
    await partner
    return total


async def pairs(size: int) -> int:
    return await join([create_task(round_trip(size // PAIRS)) for _ in range(PAIRS)])


async def through_buffer(style: Style, size: int) -> int:
    items = Queue[int](BUFFER)
    producer = create_task(style.produce(items, size))
    total = await style.consume(items, size)
    await producer
    return total


buffer = partial(through_buffer, PLAIN)
buffer_nowait = partial(through_buffer, NOWAIT)


async def spawn(size: int) -> int:
    return await fan_out(get_running_loop().create_task, size)


async def spawn_eager(size: int) -> int:
    return await fan_out(eager_starter(), size)


async def skynet(size: int) -> int:
    return await subtree(get_running_loop().create_task, 0, size)


async def skynet_eager(size: int) -> int:
    return await subtree(eager_starter(), 0, size)


async def select_among(count: int, style: Style, size: int) -> int:
    merged = Queue[int](BUFFER)
    tasks = []
    for _ in range(count):
        source = Queue[int](BUFFER)
        tasks.append(create_task(style.produce(source, size // count)))
        tasks.append(create_task(style.forward(source, merged, size // count)))
    total = await style.consume(merged, size)
    for task in tasks:
        await task
    return total


select_four = partial(select_among, SOURCES, PLAIN)
select_four_nowait = partial(select_among, SOURCES, NOWAIT)


async def parked(size: int) -> Reading:
    gate, reports = Event(), Queue[int]()
    before = resident_bytes()
    tasks = [create_task(sleeper(gate, reports)) for _ in range(size)]
    await consume(reports, size)
    cost = census(before, len(tasks))
    gate.set()
    return cost | {"checksum": await consume(reports, size)}
