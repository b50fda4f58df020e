"""The parking lot: waiting for an atomic word to change, like a futex.

The word is compared again under its queue's lock, and `unpark` takes that lock after the word has changed, so no
wake-up is lost in between.

A kernel finds the queue in a hashed table, because a futex is four bytes. A Python object has room for a pointer
to its own, which saves the hash, the collisions, and bucket locks that unrelated words would share. The locks in
locks.py are the same queue with their state beside it, so that a release can hand over under one lock.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.arguments import whole_number
from ftgo._core.atomics import AtomicInteger
from ftgo._core.declare import waits
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import immortal
from ftgo._core.waitable import Operation, Waitable
from ftgo._core.waiting import wait_on
from ftgo._core.words import Lock, acquire, release

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["park", "unpark", "unpark_all"]

PARKING: Final[Operation] = immortal(Operation("park"))
# Taken only by the first goroutines to park on a word.
SPOT_LOCK: Final[Lock] = immortal(Lock())


@final
class Spot(Waitable):
    """The queue of one word. The word comes with each attempt, so that the two make no cycle."""

    def _attempt(self, operation: Operation, value: Any) -> Any:
        word: AtomicInteger = value[0]
        return BLOCKED if word._load() == value[1] else False

    def _undo(self, operation: Operation, value: Any) -> None:
        self._serve_receiver(True)


def as_word(word: object) -> AtomicInteger:
    if not isinstance(word, AtomicInteger):
        raise TypeError(f"word must be an integer from ftgo.atomic, not {type(word).__name__}")
    return word


def spot_of(word: AtomicInteger) -> Spot:
    if word.spot is None:
        spot = Spot()
        acquire(SPOT_LOCK)
        if word.spot is None:
            word.spot = spot
        release(SPOT_LOCK)
    return cast(Spot, word.spot)


@waits
def park(
    word: AtomicInteger, expected: int, *, timeout: Duration | None = None, ctx: Context | None = None
) -> bool:
    """If `word` holds `expected`, waits for an `unpark` and returns True. Otherwise returns False at once."""
    atom = as_word(word)
    call = atom, atom._from_bits(atom._to_bits(expected, "expected"))
    return wait_on(spot_of(atom), PARKING, call, timeout, ctx)  # type: ignore[no-any-return]


def unpark(word: AtomicInteger, count: int = 1) -> int:
    """Wakes up to `count` of those parked on `word`, longest first, and returns how many."""
    most: int = whole_number(count, "count", 0)
    woken: int = 0
    spot = spot_of(as_word(word))
    acquire(spot)
    while woken < most and spot._serve_receiver(True):
        woken += 1
    spot._unlock()
    return woken


def unpark_all(word: AtomicInteger) -> int:
    """Wakes all that are parked on `word`, and returns how many."""
    return unpark(word, NEVER)
