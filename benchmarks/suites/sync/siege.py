"""Holders that take a lock again the moment they free it, and a waiter that notes how long it is kept out."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from time import monotonic

from benchmarks.latency import slow_ms
from benchmarks.model import Reading
from benchmarks.suites.sync import BRIEF_HOLD, SIEGE_TIME, WAITER_PAUSE

type Lock = AbstractContextManager[object]
type AsyncLock = AbstractAsyncContextManager[object]
type Sleep = Callable[[float], object]
type AsyncSleep = Callable[[float], Awaitable[object]]


class Siege:
    """A holder returns 1 if it ever had the lock. Each that the waiter finds inside is taken off the checksum."""

    def __init__(self, hold: float = BRIEF_HOLD) -> None:
        self._hold = hold
        self._deadline = monotonic() + SIEGE_TIME
        self._inside: list[None] = []
        self._overlaps = 0
        self._waits: list[float] = []

    def hold(self, lock: Lock, sleep: Sleep) -> int:
        served = 0
        while monotonic() < self._deadline:
            with lock:
                served = 1
                self._inside.append(None)
                sleep(self._hold)
                self._inside.pop()
        return served

    async def hold_async(self, lock: AsyncLock, sleep: AsyncSleep) -> int:
        served = 0
        while monotonic() < self._deadline:
            async with lock:
                served = 1
                self._inside.append(None)
                await sleep(self._hold)
                self._inside.pop()
        return served

    def wait(self, lock: Lock, sleep: Sleep) -> None:
        while monotonic() < self._deadline:
            sleep(WAITER_PAUSE)
            asked = monotonic()
            with lock:
                self._record(asked)

    async def wait_async(self, lock: AsyncLock, sleep: AsyncSleep) -> None:
        while monotonic() < self._deadline:
            await sleep(WAITER_PAUSE)
            asked = monotonic()
            async with lock:
                self._record(asked)

    def reading(self, served: int) -> Reading:
        return {"checksum": served - self._overlaps, "wait_ms": slow_ms(self._waits)}

    def _record(self, asked: float) -> None:
        self._waits.append(monotonic() - asked)
        self._overlaps += len(self._inside)
