"""The monitor workloads on runloom, whose fibers make the same plain calls as goroutines do."""

from collections.abc import Callable
from functools import partial

from runloom import Chan, fiber, sleep

from benchmarks.model import Reading
from benchmarks.suites.channels.on_runloom import consume
from benchmarks.suites.monitor.tasks import Sleeper, loop, nap


def start_each(task: Callable[[int], int], count: int) -> Chan:
    results = Chan(count)
    for number in range(count):
        fiber(lambda own: results.send(task(own)), number)
    return results


def naps(size: int) -> int:
    return consume(start_each(nap, size), size)


def late_plain(size: int) -> Reading:
    sleeper = Sleeper()
    results = start_each(partial(loop, sleeper.deadline), size)
    sleeper.run(sleep)
    return sleeper.reading(consume(results, size))
