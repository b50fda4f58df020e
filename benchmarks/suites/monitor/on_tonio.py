"""The monitor workloads on tonio, whose tasks make the same plain calls as goroutines do."""

from tonio import colored as tonio

from benchmarks.model import Reading
from benchmarks.suites.monitor.tasks import Sleeper, as_task, loop, nap


async def naps(size: int) -> int:
    return sum(await tonio.spawn(*[as_task(nap, number) for number in range(size)]))


async def late_plain(size: int) -> Reading:
    sleeper = Sleeper()
    loops = tonio.spawn(*[as_task(loop, sleeper.deadline, number) for number in range(size)])
    await sleeper.run_async(tonio.sleep)
    return sleeper.reading(sum(await loops))
