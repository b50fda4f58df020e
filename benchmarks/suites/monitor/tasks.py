"""The code that every Python runtime runs, so that only the runtime differs. A task returns its number."""

from collections.abc import Awaitable, Callable
from time import monotonic, sleep, thread_time

from benchmarks.census import thread_count
from benchmarks.latency import slow_ms
from benchmarks.model import Reading
from benchmarks.suites.monitor import BUSY_TIME, COMPUTE_TIME, NAP, TICK, TURNS
from benchmarks.suites.scheduler.loops import count_up

type Busy = Callable[[float, int], int]


def nap(number: int) -> int:
    sleep(NAP)
    return number


def loop(deadline: float, number: int) -> int:
    while monotonic() < deadline:
        pass
    return number


def descend(deadline: float, depth: int) -> bool:
    return monotonic() >= deadline or (
        depth > 0 and (descend(deadline, depth - 1) or descend(deadline, depth - 1))
    )


def recurse(deadline: float, number: int) -> int:
    descend(deadline, 64)
    return number


def stay_in_c(number: int) -> int:
    """Computes for a second in one call that runs no bytecode and never detaches."""
    any(map((monotonic() + 1).__lt__, iter(monotonic, None)))
    return number


def compute(thread_counts: list[int]) -> int:
    thread_counts.append(thread_count())
    end = thread_time() + COMPUTE_TIME
    while True:
        total = count_up(TURNS)
        if thread_time() >= end:
            return total


async def as_task[*Arguments](function: Callable[[*Arguments], int], *arguments: *Arguments) -> int:
    return function(*arguments)


class Sleeper:
    """Sleeps again and again until the busy tasks' deadline, and notes how late each sleep ends."""

    def __init__(self) -> None:
        self.deadline = monotonic() + BUSY_TIME
        self._delays: list[float] = []

    def run(self, pause: Callable[[float], object]) -> None:
        while self._wants_more():
            started = monotonic()
            pause(TICK)
            self._record(started)

    async def run_async(self, pause: Callable[[float], Awaitable[object]]) -> None:
        while self._wants_more():
            started = monotonic()
            await pause(TICK)
            self._record(started)

    def reading(self, checksum: int) -> Reading:
        return {"checksum": checksum, "late_ms": slow_ms(self._delays)}

    def _wants_more(self) -> bool:
        return not self._delays or monotonic() < self.deadline

    def _record(self, started: float) -> None:
        self._delays.append(monotonic() - started - TICK)
