"""Atomic values. Every operation is sequentially consistent."""

from __future__ import annotations

from operator import index
from types import GenericAlias
from typing import Any, Final, NoReturn, final

from ftgo._core.errors import refuse_copy
from ftgo._core.words import Lock, Word, acquire, add, compare_and_swap, fetch_or, load, release, store, swap

__all__ = ["AtomicInteger", "Bool", "Int32", "Int64", "Uint32", "Uint64", "Uintptr", "Value"]

# As Python integers.
TWO_TO_64: Final[Any] = 18446744073709551616
TWO_TO_63: Final[Any] = 9223372036854775808


class AtomicInteger(Word):
    """What the integer types share. A narrow one ignores the top of its word, so a plain addition wraps."""

    __weakref__: object
    # The bits that count, if not all; and the sign bit among them, or 0.
    mask: int
    sign: int
    lowest: Any
    highest: Any
    # Set once: see parking_lot.py.
    spot: object

    def __init__(self, value: int = 0) -> None:
        raise TypeError("use one of Int32, Int64, Uint32, Uint64 and Uintptr")

    def load(self) -> int:
        return self._load()  # type: ignore[no-any-return]

    def store(self, value: int, /) -> None:
        store(self, self._to_bits(value, "value"))

    def swap(self, value: int, /) -> int:
        """Returns the old value."""
        return self._from_bits(swap(self, self._to_bits(value, "value")))  # type: ignore[no-any-return]

    def compare_and_swap(self, old: int, new: int, /) -> bool:
        expected, wanted = self._to_bits(old, "old"), self._to_bits(new, "new")
        while True:
            bits = load(self)
            if (bits ^ expected) & self.mask:
                return False
            if compare_and_swap(self, bits, wanted):
                return True

    def add(self, amount: int, /) -> int:
        """Returns the new value, which wraps around."""
        return self._from_bits(add(self, low_64_bits(amount, "amount")))  # type: ignore[no-any-return]

    def and_(self, mask: int, /) -> int:
        """Returns the old value."""
        kept = low_64_bits(mask, "mask")
        while True:
            bits = load(self)
            if compare_and_swap(self, bits, bits & kept):
                return self._from_bits(bits)  # type: ignore[no-any-return]

    def or_(self, mask: int, /) -> int:
        """Returns the old value."""
        return self._from_bits(fetch_or(self, low_64_bits(mask, "mask")))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._load()})"

    def __reduce__(self) -> NoReturn:
        refuse_copy(self)

    def _set_up(self, width: Any, signed: bool, value: object) -> None:
        self.spot = None
        self.lowest = -(1 << (width - 1)) if signed else 0
        self.highest = self.lowest + (1 << width) - 1
        self.mask = low_64_bits((1 << width) - 1, "mask")
        self.sign = self.lowest
        store(self, self._to_bits(value, "value"))

    def _load(self) -> Any:
        return self._from_bits(load(self))

    def _to_bits(self, value: Any, name: str) -> int:
        bits = low_64_bits(value, name)
        if not self.lowest <= index(value) <= self.highest:
            raise OverflowError(f"{name} must be from {self.lowest} to {self.highest}, not {value}")
        return bits

    def _from_bits(self, bits: int) -> Any:
        bits &= self.mask
        if bits & self.sign:
            return bits | self.sign
        return bits + TWO_TO_64 if bits < 0 else bits


def low_64_bits(value: Any, name: str) -> int:
    if type(value) is not int:
        if not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
        value = index(value)
    if not -0x3FFFFFFF <= value <= 0x3FFFFFFF:
        value = (value + TWO_TO_63) % TWO_TO_64 - TWO_TO_63
    return value  # type: ignore[no-any-return]


@final
class Int32(AtomicInteger):
    def __init__(self, value: int = 0) -> None:
        self._set_up(32, True, value)


@final
class Int64(AtomicInteger):
    def __init__(self, value: int = 0) -> None:
        self._set_up(64, True, value)


@final
class Uint32(AtomicInteger):
    def __init__(self, value: int = 0) -> None:
        self._set_up(32, False, value)


@final
class Uint64(AtomicInteger):
    def __init__(self, value: int = 0) -> None:
        self._set_up(64, False, value)


@final
class Uintptr(AtomicInteger):
    def __init__(self, value: int = 0) -> None:
        self._set_up(64, False, value)


@final
class Bool(Word):
    def __init__(self, value: bool = False) -> None:
        store(self, truth_bit(value, "value"))

    def load(self) -> bool:
        return load(self) != 0

    def store(self, value: bool, /) -> None:
        store(self, truth_bit(value, "value"))

    def swap(self, value: bool, /) -> bool:
        """Returns the old value."""
        return swap(self, truth_bit(value, "value")) != 0

    def compare_and_swap(self, old: bool, new: bool, /) -> bool:
        return compare_and_swap(self, truth_bit(old, "old"), truth_bit(new, "new"))

    def __repr__(self) -> str:
        return f"Bool({load(self) != 0})"

    def __reduce__(self) -> NoReturn:
        refuse_copy(self)


def truth_bit(value: object, name: str) -> int:
    if type(value) is not bool:
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")
    return 1 if value is True else 0


@final
class Value[T](Lock):
    """A reference to any object. `compare_and_swap` compares by identity."""

    # A list of one, which CPython lets any thread read without a lock. Writers take the lock.
    box: list[T]

    def __init__(self, value: T = None) -> None:  # type: ignore[assignment]
        self.box = [value]

    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    def load(self) -> T:
        return self.box[0]

    def store(self, value: T, /) -> None:
        self._replace(value, value, True)

    def swap(self, value: T, /) -> T:
        """Returns the old value."""
        return self._replace(value, value, True)

    def compare_and_swap(self, old: T, new: T, /) -> bool:
        return self._replace(old, new, False) is old

    def __repr__(self) -> str:
        return f"Value({self.box[0]!r})"

    def __reduce__(self) -> NoReturn:
        refuse_copy(self)

    def _replace(self, old: T, new: T, always: bool) -> T:
        box = self.box
        if box is None:
            raise TypeError("the object was not initialised")
        acquire(self)
        current = box[0]
        if always or current is old:
            box[0] = new
        release(self)
        return current
