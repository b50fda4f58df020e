"""The monitor workloads on plain threads, as the baseline."""

from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from time import sleep

from benchmarks.model import Reading
from benchmarks.suites.monitor.client import fetcher
from benchmarks.suites.monitor.tasks import Busy, Sleeper, compute, loop, nap, recurse, stay_in_c
from benchmarks.threads import consume, start, sum_on_threads


def naps(size: int) -> int:
    return sum_on_threads(nap, range(size))


many_naps = naps


def fetches(size: int) -> int:
    return sum_on_threads(fetcher(), range(size))


def sleep_beside(busy: Busy, size: int, extra: Callable[[int], int] = int) -> Reading:
    sleeper, results = Sleeper(), SimpleQueue[int]()
    start(lambda: results.put(extra(0)))
    for number in range(size):
        start(lambda own: results.put(busy(sleeper.deadline, own)), number)
    sleeper.run(sleep)
    return sleeper.reading(consume(results, size + 1))


late_plain = partial(sleep_beside, loop)
late_recursion = partial(sleep_beside, recurse)
late_c_call = partial(sleep_beside, loop, extra=stay_in_c)


def long_tasks(size: int) -> int:
    return sum_on_threads(lambda share: sum(compute([]) for _ in range(share)), [size // 2] * 2)
