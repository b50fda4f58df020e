"""The reading half of `sync.Map`.

It is compiled for the sake of one line: reading a shard without counting a reference to it. Every reader would
otherwise write the shard's cache line, and two cores would be slower than one.
"""

from __future__ import annotations

from typing import Any, Final

from ftgo._core.markers import BLOCKED
from ftgo._core.native import address, shard_get

__all__ = ["SHARD_COUNT", "Shards", "shard_of"]

# Enough for writers on as many cores seldom to meet. It must be a power of two.
SHARDS: Final[int] = 32
SHARD_COUNT = SHARDS


def shard_index(key: object) -> int:
    code: int = hash(key)
    # A dict uses the low bits, which must not be the same for all the keys of one shard.
    return ((code & 0xFFFFFFF) * 0x3C6EF35F >> 27 ^ code >> 28) & (SHARDS - 1)


def shard_of(key: object) -> int:
    return shard_index(key)


class Shards:
    dictionaries: tuple[dict[Any, Any], ...]
    # Passing the tuple itself would count a reference to it.
    location: int

    def __init__(self, dictionaries: tuple[dict[Any, Any], ...]) -> None:
        self.dictionaries, self.location = dictionaries, address(dictionaries)

    def get(self, key: Any, default: Any = None) -> Any:
        return self._find(key, default)

    def __getitem__(self, key: Any) -> Any:
        value = self._find(key, BLOCKED)
        if value is BLOCKED:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return self._find(key, BLOCKED) is not BLOCKED

    def _find(self, key: object, default: object) -> Any:
        return shard_get(self.location, shard_index(key), key, default)
