"""The monitor workloads on asyncio."""

from asyncio import create_task, gather, sleep, to_thread

from benchmarks.model import Reading
from benchmarks.suites.monitor.tasks import Sleeper, as_task, loop, nap


async def naps(size: int) -> int:
    return sum(await gather(*[to_thread(nap, number) for number in range(size)]))


async def late_plain(size: int) -> Reading:
    sleeper = Sleeper()
    loops = [create_task(as_task(loop, sleeper.deadline, number)) for number in range(size)]
    await sleeper.run_async(sleep)
    return sleeper.reading(sum(await gather(*loops)))
