"""A mapping for many goroutines at once."""

from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any, overload

from ftgo._core.limits import Shared
from ftgo._core.locks import ReentrantMutex
from ftgo._core.shards import SHARD_COUNT, Shards, shard_of

MISSING: Any = object()


class Map[K, V](Shards, Shared, MutableMapping[K, V]):
    """Reads take no lock, and writes lock one shard. Each method that takes one key is atomic.

    Iteration sees each key at most once, in no set order, and every key that is there throughout.
    """

    def __init__(self, items: Mapping[K, V] | Iterable[tuple[K, V]] = (), /) -> None:
        self._shards: list[tuple[dict[K, V], ReentrantMutex]] = [
            ({}, ReentrantMutex()) for _ in range(SHARD_COUNT)
        ]
        super().__init__(tuple(shard for shard, _ in self._shards))
        self.update(items)

    if TYPE_CHECKING:

        def __getitem__(self, key: K) -> V: ...
        @overload  # type: ignore[no-overload-impl]
        def get(self, key: K, default: None = None) -> V | None: ...
        @overload
        def get[D](self, key: K, default: D) -> V | D: ...

    def __setitem__(self, key: K, value: V) -> None:
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            shard[key] = value

    def __delitem__(self, key: K) -> None:
        self.pop(key)

    def load_or_store(self, key: K, value: V) -> tuple[V, bool]:
        """Returns the value that is there and True, or else stores `value` and returns it and False."""
        found = self.get(key, MISSING)
        if found is MISSING:
            shard, mutex = self._shards[shard_of(key)]
            with mutex:
                if (found := shard.get(key, MISSING)) is MISSING:
                    shard[key] = value
                    return value, False
        return found, True

    def load_and_delete(self, key: K) -> tuple[V | None, bool]:
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            return reported(shard.pop(key, MISSING))

    def swap(self, key: K, value: V) -> tuple[V | None, bool]:
        """Stores `value`, and returns the old value and whether there was one."""
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            old = shard.get(key, MISSING)
            shard[key] = value
        return reported(old)

    def compare_and_swap(self, key: K, old: V, new: V) -> bool:
        """Stores `new` if the key is there and its value equals `old`."""
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            if matches := holds(shard, key, old):
                shard[key] = new
        return matches

    def compare_and_delete(self, key: K, old: V) -> bool:
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            if matches := holds(shard, key, old):
                del shard[key]
        return matches

    def compute(self, key: K, fn: Callable[[Any], V], default: object = None) -> V:
        """Stores and returns `fn(value)`, or `fn(default)` for a missing key.

        `fn` is called once, while other writers to the key's shard wait. It should not write other keys.
        """
        shard, mutex = self._shards[shard_of(key)]
        with mutex:
            shard[key] = value = fn(shard.get(key, default))
        return value

    def setdefault(self, key: K, default: Any = None) -> V:
        return self.load_or_store(key, default)[0]

    @overload
    def pop(self, key: K) -> V: ...
    @overload
    def pop[D](self, key: K, default: D) -> V | D: ...
    def pop(self, key: K, default: Any = MISSING) -> Any:
        value, loaded = self.load_and_delete(key)
        if not loaded and default is MISSING:
            raise KeyError(key)
        return value if loaded else default

    def popitem(self) -> tuple[K, V]:
        for shard, mutex in self._shards:
            if shard:
                with mutex:
                    if shard:
                        return shard.popitem()
        raise KeyError("popitem(): the Map is empty")

    def clear(self) -> None:
        for shard, mutex in self._shards:
            with mutex:
                shard.clear()

    def items(self) -> ItemsView[K, V]:
        return MapItems(self)

    def values(self) -> ValuesView[V]:
        return MapValues(self)

    def __iter__(self) -> Iterator[K]:
        return (key for key, _ in self._pairs())

    def __len__(self) -> int:
        return sum(len(shard) for shard, _ in self._shards)

    def __repr__(self) -> str:
        return f"Map({dict(self._pairs())!r})"

    def _pairs(self) -> Iterator[tuple[K, V]]:
        for shard, _ in self._shards:
            yield from shard.copy().items()


# The usual views look each key up again, and so fail if it has just gone.
class MapItems[K, V](ItemsView[K, V]):
    _mapping: Map[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return self._mapping._pairs()


class MapValues[V](ValuesView[V]):
    _mapping: Map[Any, V]

    def __iter__(self) -> Iterator[V]:
        return (value for _, value in self._mapping._pairs())

    def __contains__(self, wanted: object) -> bool:
        return any(value is wanted or value == wanted for value in self)


def reported[V](found: V) -> tuple[V | None, bool]:
    return (None, False) if found is MISSING else (found, True)


def holds[K, V](shard: dict[K, V], key: K, expected: V) -> bool:
    found = shard.get(key, MISSING)
    return found is not MISSING and bool(found is expected or found == expected)
