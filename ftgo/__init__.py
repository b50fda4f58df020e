"""Go's concurrency for free-threaded CPython: goroutines, channels and select, on every core."""

from typing import TYPE_CHECKING

from ftgo import atomic, context, lowlevel, runtime, sync, time
from ftgo._core.channel import Chan, Receiver, Sender
from ftgo._core.errors import ChanClosed, ChanFailed, Deadlock
from ftgo._core.goroutine import Goroutine, go
from ftgo._core.selecting import DEFAULT, select
from ftgo._map import map

if TYPE_CHECKING:
    from ftgo import net, testing
    from ftgo._executor import Executor
else:

    def __getattr__(name):
        # Each of these takes longer to import than the rest of ftgo.
        from importlib import import_module

        if name == "Executor":
            return import_module("ftgo._executor").Executor
        if name in ("net", "testing"):
            return import_module(f"ftgo.{name}")
        raise AttributeError(f"module 'ftgo' has no attribute {name!r}")


__all__ = [
    "DEFAULT",
    "Chan",
    "ChanClosed",
    "ChanFailed",
    "Deadlock",
    "Executor",
    "Goroutine",
    "Receiver",
    "Sender",
    "atomic",
    "context",
    "go",
    "lowlevel",
    "map",
    "net",
    "runtime",
    "select",
    "sync",
    "testing",
    "time",
]
