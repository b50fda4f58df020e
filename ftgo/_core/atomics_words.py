"""Words and locks on the `atomics` package. A Flag stays native, because C code reads it."""

import sys
import time
from collections.abc import Callable
from threading import get_native_id
from typing import Any, Self

from ftgo._core import native

had_gil = sys._is_gil_enabled()
try:
    import atomics
except ImportError as error:
    raise ImportError(
        "FTGO_ATOMICS=atomics needs the atomics package: install ftgo with its extra, as in "
        "pip install '.[atomics]', or unset FTGO_ATOMICS"
    ) from error
if sys._is_gil_enabled() and not had_gil:
    raise ImportError(
        "FTGO_ATOMICS=atomics has turned the GIL back on, as the only cffi for Python 3.13t does: "
        "set PYTHON_GIL=0, use Python 3.14t, or unset FTGO_ATOMICS"
    )

# The pause of a thread that finds a lock held. An operation takes longer than a critical section elsewhere does.
LOCK_PAUSE = 2e-5

# Locks held, by thread. Not a threading.local, which would belong to the goroutine.
held: dict[int, int] = {}


class Word:
    atom: Any

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        word = super().__new__(cls)
        word.atom = atomics.atomic(width=8, atype=atomics.INT)
        return word


class LoneWord(Word): ...


class Lock(Word): ...


def operation(name: str, on_atom: Callable[..., Any]) -> Callable[..., Any]:
    on_flag = getattr(native, name)

    def operate(word: Word | native.Flag, *values: int) -> Any:
        if not isinstance(word, Word):
            return on_flag(word, *values)
        # The package's own Python code must not be preempted, as if it were the user's.
        count_lock(1)
        try:
            return on_atom(word.atom, *values)
        finally:
            count_lock(-1)

    return operate


def count_lock(change: int) -> None:
    thread = get_native_id()
    held[thread] = held.get(thread, 0) + change


load = operation("load", lambda atom: atom.load())
store = operation("store", lambda atom, value: atom.store(value))
publish = operation("publish", lambda atom, value: atom.store(value, atomics.MemoryOrder.RELEASE))
swap = operation("swap", lambda atom, value: atom.exchange(value))
add = operation("add", lambda atom, amount: (atom.fetch_add(amount) + amount + 2**63) % 2**64 - 2**63)
fetch_or = operation("fetch_or", lambda atom, mask: atom.bin_fetch_or(mask))
compare_and_swap = operation("compare_and_swap", lambda atom, old, new: atom.cmpxchg_strong(old, new).success)


def acquire(lock: Lock) -> None:
    count_lock(1)
    while lock.atom.exchange(1):
        time.sleep(LOCK_PAUSE)


def reset_lock(lock: Lock) -> None:
    lock.atom.store(0)


def release(lock: Lock) -> None:
    reset_lock(lock)
    count_lock(-1)


def holds_lock() -> bool:
    return bool(held.get(get_native_id()))
