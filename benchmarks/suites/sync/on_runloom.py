"""The sync workloads on runloom."""

from collections.abc import Callable
from functools import partial

from runloom import fiber, sleep, yield_now
from runloom.context import Background, WithTimeout
from runloom.sync import RWMutex, Semaphore, WaitGroup
from runloom_c import Mutex

from benchmarks.model import Reading
from benchmarks.suites.channels.on_runloom import consume, in_fibers
from benchmarks.suites.monitor.on_runloom import start_each
from benchmarks.suites.sync import BRIEF_HOLD, CONTENDERS, PLACES, READ_HOLD, TIMEOUT
from benchmarks.suites.sync.siege import Lock, Siege
from benchmarks.suites.sync.tasks import Tally, pass_through, read, store


def uncontended(size: int) -> int:
    return Tally().add_up(Mutex(), size)


def contended(size: int) -> int:
    tally = Tally()
    in_fibers(CONTENDERS, partial(tally.add_up, Mutex(), size // CONTENDERS))
    return tally.total


def besiege(wanted: Lock, held: Lock, hold: float, count: int) -> Reading:
    siege = Siege(hold)
    served = start_each(lambda _: siege.hold(held, sleep), count)
    siege.wait(wanted, sleep)
    return siege.reading(consume(served, count))


def starved(size: int) -> Reading:
    mutex = Mutex()
    return besiege(mutex, mutex, BRIEF_HOLD, size)


def writer_wait(size: int) -> Reading:
    mutex = RWMutex()
    return besiege(mutex, mutex.rlocked(), READ_HOLD, size)


def read_under(lock: Lock, size: int) -> int:
    return consume(start_each(partial(read, lock, sleep), size), size)


def readers_shared(size: int) -> int:
    return read_under(RWMutex().rlocked(), size)


def readers_exclusive(size: int) -> int:
    return read_under(Mutex(), size)


def in_group(task: Callable[[list[int], int], None], size: int) -> int:
    slots, group = [0] * size, WaitGroup()

    def member(number: int) -> Callable[[], None]:
        def run() -> None:
            task(slots, number)
            group.done()

        return run

    group.add(size)
    for number in range(size):
        fiber(member(number))
    group.wait()
    return sum(slots)


wait_group = partial(in_group, store)


def semaphore(size: int) -> int:
    return in_group(partial(pass_through, Semaphore(PLACES), yield_now), size)


def timeouts(size: int) -> int:
    cancelled, parent = 0, Background()
    for _ in range(size):
        ctx, cancel = WithTimeout(parent, TIMEOUT)
        cancel()
        cancelled += ctx.err() is not None
    return cancelled
