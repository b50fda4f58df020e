"""The sync workloads on ftgo."""

import math
from functools import partial

from benchmarks.goroutines import in_goroutine, join
from benchmarks.model import Reading
from benchmarks.suites.channels.on_ftgo import round_trip
from benchmarks.suites.sync import BRIEF_HOLD, CONTENDERS, COUNTED, MAP_READERS, PLACES, READ_HOLD, TIMEOUT
from benchmarks.suites.sync.siege import Lock, Siege
from benchmarks.suites.sync.tasks import Tally, add_each, entries, look_up, pass_through, read, store
from ftgo import go
from ftgo.atomic import Int64
from ftgo.context import background, with_timeout
from ftgo.runtime import gosched
from ftgo.sync import ErrGroup, Map, Mutex, RWMutex, Semaphore, WaitGroup
from ftgo.time import sleep

round_trip_compiled = round_trip_pure = round_trip_atomics = round_trip


@in_goroutine
def uncontended(size: int) -> int:
    return Tally().add_up(Mutex(), size)


@in_goroutine
def contended(size: int) -> int:
    tally, mutex = Tally(), Mutex()
    join([go(tally.add_up, mutex, size // CONTENDERS) for _ in range(CONTENDERS)])
    return tally.total


def besiege(wanted: Lock, held: Lock, hold: float, count: int) -> Reading:
    siege = Siege(hold)
    holders = [go(siege.hold, held, sleep) for _ in range(count)]
    go(siege.wait, wanted, sleep).result()
    return siege.reading(join(holders))


def starved(size: int) -> Reading:
    mutex = Mutex()
    return besiege(mutex, mutex, BRIEF_HOLD, size)


def starved_unfair(size: int) -> Reading:
    mutex = Mutex(starvation_after=math.inf)
    return besiege(mutex, mutex, BRIEF_HOLD, size)


def writer_wait(size: int) -> Reading:
    mutex = RWMutex()
    return besiege(mutex, mutex.reader, READ_HOLD, size)


def read_under(lock: Lock, size: int) -> int:
    return join([go(read, lock, sleep, number) for number in range(size)])


readers_shared = in_goroutine(partial(read_under, RWMutex().reader))
readers_exclusive = in_goroutine(partial(read_under, Mutex()))


@in_goroutine
def atomic_add(size: int) -> int:
    total = Int64()
    add_each(total.add, size)
    return total.load()


def read_map(table: Map[int, int], size: int) -> int:
    return join([go(look_up, table, size) for _ in range(MAP_READERS)])


map_reads = in_goroutine(partial(read_map, Map(entries(0))))
map_reads_counted = in_goroutine(partial(read_map, Map(entries(COUNTED))))


def store_in(kind: type[WaitGroup | ErrGroup], size: int) -> int:
    slots = [0] * size
    with kind() as group:
        for number in range(size):
            group.go(store, slots, number)
    return sum(slots)


wait_group = in_goroutine(partial(store_in, WaitGroup))
err_group = in_goroutine(partial(store_in, ErrGroup))


@in_goroutine
def semaphore(size: int) -> int:
    slots, places = [0] * size, Semaphore(PLACES)
    with WaitGroup() as group:
        for number in range(size):
            group.go(pass_through, places, gosched, slots, number)
    return sum(slots)


@in_goroutine
def timeouts(size: int) -> int:
    cancelled, parent = 0, background()
    for _ in range(size):
        with with_timeout(parent, TIMEOUT) as ctx:
            pass
        cancelled += ctx.done()
    return cancelled
