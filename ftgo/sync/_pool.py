"""A cache of spare objects, which the collector empties."""

import gc
import sys
from collections.abc import Callable
from typing import Any
from weakref import ref

from ftgo._core.limits import Shared
from ftgo.atomic import Bool
from ftgo.lowlevel import processor_index

# Without the GIL there are no generations, though collections still report one.
FULL_GENERATION = 0 if "t" in sys.abiflags else 2

pools: set["ref[Pool[Any]]"] = set()
first_pool = Bool(True)


class Pool[T](Shared):
    """Keeps objects for reuse, in a cache for each P. One that stays idle for two full collections is dropped."""

    def __init__(self, new: Callable[[], T]) -> None:
        if not callable(new):
            raise TypeError(f"new must be callable, not {type(new).__name__}")
        self._new = new
        # By the index of the P: those put since the last collection, and those put before it.
        self._recent: dict[int, list[T]] = {}
        self._older: dict[int, list[T]] = {}
        pools.add(ref(self, pools.discard))
        if first_pool.compare_and_swap(True, False):
            gc.callbacks.append(age_pools)

    def get(self) -> T:
        """A spare object, or else a new one."""
        try:
            return self._recent[processor_index()].pop()
        except LookupError:
            pass
        for cache in (*list(self._recent.values()), *list(self._older.values())):
            try:
                return cache.pop()
            except IndexError:
                continue
        return self._new()

    def put(self, item: T, /) -> None:
        self._recent.setdefault(processor_index(), []).append(item)


def age_pools(phase: str, details: dict[str, int]) -> None:
    if phase == "start" and details["generation"] >= FULL_GENERATION:
        for reference in pools.copy():
            if (pool := reference()) is not None:
                pool._older, pool._recent = pool._recent, {}
