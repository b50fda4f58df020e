"""The sync workloads on asyncio's own event loop or uvloop's."""

from asyncio import Lock, Semaphore, TaskGroup, create_task, get_running_loop, sleep, timeout
from functools import partial

from benchmarks.model import Reading
from benchmarks.suites.channels.on_asyncio import Starter, eager_starter, join
from benchmarks.suites.sync import CONTENDERS, PLACES, TIMEOUT
from benchmarks.suites.sync.siege import Siege
from benchmarks.suites.sync.tasks import Tally, pass_through_async, store_async


async def uncontended(size: int) -> int:
    return await Tally().add_up_async(Lock(), size)


async def contended(size: int) -> int:
    tally, lock = Tally(), Lock()
    await join([create_task(tally.add_up_async(lock, size // CONTENDERS)) for _ in range(CONTENDERS)])
    return tally.total


async def starved(size: int) -> Reading:
    siege, lock = Siege(), Lock()
    holders = [create_task(siege.hold_async(lock, sleep)) for _ in range(size)]
    await siege.wait_async(lock, sleep)
    return siege.reading(await join(holders))


async def wait_group(size: int, start: Starter = create_task) -> int:
    slots = [0] * size
    await join([start(store_async(slots, number)) for number in range(size)])
    return sum(slots)


async def wait_group_eager(size: int) -> int:
    return await wait_group(size, eager_starter())


async def err_group(size: int) -> int:
    slots = [0] * size
    async with TaskGroup() as group:
        for number in range(size):
            group.create_task(store_async(slots, number))
    return sum(slots)


async def err_group_eager(size: int) -> int:
    start = eager_starter()
    get_running_loop().set_task_factory(lambda loop, task, **options: start(task))  # type: ignore[arg-type]
    return await err_group(size)


async def semaphore(size: int, start: Starter = create_task) -> int:
    slots, places, give_way = [0] * size, Semaphore(PLACES), partial(sleep, 0)
    await join([start(pass_through_async(places, give_way, slots, number)) for number in range(size)])
    return sum(slots)


async def semaphore_eager(size: int) -> int:
    return await semaphore(size, eager_starter())


async def timeouts(size: int) -> int:
    cancelled = 0
    for _ in range(size):
        async with timeout(TIMEOUT) as limit:
            pass
        cancelled += not limit.expired()
    await sleep(0)  # the loop discards cancelled timers between turns
    return cancelled
