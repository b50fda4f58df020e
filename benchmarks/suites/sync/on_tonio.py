"""The sync workloads on tonio, in its async form."""

from tonio import colored as tonio
from tonio.colored.sync import Lock, Semaphore

from benchmarks.model import Reading
from benchmarks.suites.channels.on_tonio import identity
from benchmarks.suites.sync import CONTENDERS, PLACES, TIMEOUT
from benchmarks.suites.sync.siege import Siege
from benchmarks.suites.sync.tasks import Tally, pass_through_async, store_async


async def uncontended(size: int) -> int:
    return await Tally().add_up_async(Lock(), size)


async def contended(size: int) -> int:
    tally, lock = Tally(), Lock()
    await tonio.spawn(*[tally.add_up_async(lock, size // CONTENDERS) for _ in range(CONTENDERS)])
    return tally.total


async def starved(size: int) -> Reading:
    siege, lock = Siege(), Lock()
    holders = [siege.hold_async(lock, tonio.sleep) for _ in range(size)]
    _, *served = await tonio.spawn(siege.wait_async(lock, tonio.sleep), *holders)
    return siege.reading(sum(served))


async def wait_group(size: int) -> int:
    slots = [0] * size
    await tonio.spawn.without_results(*[store_async(slots, number) for number in range(size)])
    return sum(slots)


async def err_group(size: int) -> int:
    slots = [0] * size
    async with tonio.scope() as group:
        for number in range(size):
            group.spawn(store_async(slots, number))
    return sum(slots)


async def semaphore(size: int) -> int:
    slots, places = [0] * size, Semaphore(PLACES)
    tasks = [pass_through_async(places, tonio.yield_now, slots, number) for number in range(size)]
    await tonio.spawn.without_results(*tasks)
    return sum(slots)


async def timeouts(size: int) -> int:
    cancelled = 0
    for number in range(size):
        _, in_time = await tonio.time.timeout(identity(number), TIMEOUT)
        cancelled += in_time
    return cancelled
