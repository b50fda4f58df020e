"""Integers, flags and references that any goroutine or thread may change without a lock."""

from ftgo._core.atomics import Bool, Int32, Int64, Uint32, Uint64, Uintptr, Value

__all__ = ["Bool", "Int32", "Int64", "Uint32", "Uint64", "Uintptr", "Value"]
