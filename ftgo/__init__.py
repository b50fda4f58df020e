"""Go's concurrency for free-threaded CPython: goroutines, channels and select, on every core."""

from ftgo import atomic, context, lowlevel, runtime, sync, time
from ftgo._core.channel import Chan, Receiver, Sender
from ftgo._core.errors import ChanClosed, ChanFailed, Deadlock
from ftgo._core.goroutine import Goroutine, go
from ftgo._core.selecting import DEFAULT, select

__all__ = [
    "DEFAULT",
    "Chan",
    "ChanClosed",
    "ChanFailed",
    "Deadlock",
    "Goroutine",
    "Receiver",
    "Sender",
    "atomic",
    "context",
    "go",
    "lowlevel",
    "runtime",
    "select",
    "sync",
    "time",
]
