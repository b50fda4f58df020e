"""The sync workloads on plain threads."""

from functools import partial
from queue import SimpleQueue
from threading import Lock
from time import sleep

from benchmarks.model import Reading
from benchmarks.suites.sync import CONTENDERS, COUNTED, MAP_READERS
from benchmarks.suites.sync.siege import Siege
from benchmarks.suites.sync.tasks import Tally, add_each, entries, look_up
from benchmarks.threads import consume, start, sum_on_threads


def uncontended(size: int) -> int:
    return Tally().add_up(Lock(), size)


atomic_add = uncontended


def contended(size: int) -> int:
    tally = Tally()
    sum_on_threads(partial(tally.add_up, Lock()), [size // CONTENDERS] * CONTENDERS)
    return tally.total


def starved(size: int) -> Reading:
    siege, lock, served = Siege(), Lock(), SimpleQueue[int]()
    for _ in range(size):
        start(lambda: served.put(siege.hold(lock, sleep)))
    siege.wait(lock, sleep)
    return siege.reading(consume(served, size))


def atomics_add(size: int) -> int:
    import atomics

    total = atomics.atomic(width=8, atype=atomics.INT)
    add_each(total.fetch_add, size)
    return int(total.load())


def read_dict(table: dict[int, int], size: int) -> int:
    return sum_on_threads(partial(look_up, table), [size] * MAP_READERS)


map_reads = partial(read_dict, entries(0))
map_reads_counted = partial(read_dict, entries(COUNTED))
