"""The code that every Python runtime runs, so that only the runtime differs."""

from collections.abc import Awaitable, Callable, Mapping

from benchmarks.suites.sync import MAP_KEYS, MAP_READERS, READ_HOLD
from benchmarks.suites.sync.siege import AsyncLock, Lock, Sleep


class Tally:
    """A total that loses updates unless the lock works."""

    def __init__(self) -> None:
        self.total = 0

    def add_up(self, lock: Lock, turns: int) -> int:
        for number in range(turns):
            with lock:
                self.total += number
        return self.total

    async def add_up_async(self, lock: AsyncLock, turns: int) -> int:
        for number in range(turns):
            async with lock:
                self.total += number
        return self.total


def read(lock: Lock, sleep: Sleep, number: int) -> int:
    with lock:
        sleep(READ_HOLD)
    return number


def add_each(add: Callable[[int], object], count: int) -> None:
    for number in range(count):
        add(number)


def entries(offset: int) -> dict[int, int]:
    return {key: key + offset for key in range(MAP_KEYS)}


def look_up(table: Mapping[int, int], size: int) -> int:
    """Does one reader's share of `size` look-ups."""
    total = 0
    for _ in range(size // MAP_READERS // MAP_KEYS):
        for key in range(MAP_KEYS):
            total += table[key]
    return total


def store(slots: list[int], number: int) -> None:
    slots[number] = number


async def store_async(slots: list[int], number: int) -> int:
    slots[number] = number
    return number


def pass_through(places: Lock, give_way: Callable[[], object], slots: list[int], number: int) -> None:
    with places:
        give_way()
        slots[number] = number


async def pass_through_async(
    places: AsyncLock, give_way: Callable[[], Awaitable[object]], slots: list[int], number: int
) -> int:
    async with places:
        await give_way()
        slots[number] = number
    return number
