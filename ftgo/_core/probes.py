"""The switches of the tools that watch or disturb the schedule, and the events of a trace."""

from __future__ import annotations

from functools import partial
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType
from typing import Any, Final, final

from ftgo._core.native import Primitive, clock, immortal
from ftgo._core.nodes import G
from ftgo._core.state import Machine, Processor
from ftgo._core.words import LoneWord

__all__ = ["record_into"]


@final
class Probes(LoneWord):
    """Hot paths read these, so they have a cache line that nothing writes."""

    # While tracing, a deque of (time, P, kind, goroutine or 0, detail).
    events: Any
    # While shuffling, a function that returns a random fraction; and how often it has been asked.
    shuffle: Any
    shuffles: int
    # A scope has been opened: see scopes.py.
    scopes: bool

    def __init__(self) -> None:
        self.events = self.shuffle = None
        self.shuffles = 0
        self.scopes = False


probes: Final[Probes] = immortal(Probes())


def record_into(events: object) -> None:
    """Starts to add events to an immortal deque, or stops."""
    probes.events = events


def record(p: Processor | None, kind: str, g: G | None, detail: object) -> None:
    """`g` is None unless it is the calling thread's own."""
    events = probes.events
    if events is not None and p is not None:
        events.append(
            (clock(), p.index, kind, 0 if g is None or g.handle is None else g.handle.number, detail)
        )


def record_run(p: Processor | None, g: G | None) -> None:
    if g is not None and g.handle is not None:
        record(p, "run", g, task_name(g.task))


def record_wait(m: Machine, reason: str) -> None:
    if m.goroutine is not None:
        record(m.processor, "wait", m.goroutine, reason)


def task_name(task: Any) -> object:
    """The name of a goroutine's function, or None if it has started and has no twin. It runs no user code."""
    while type(task) is MethodType or type(task) is partial:
        task = task.__func__ if type(task) is MethodType else task.func
    if type(task) in (FunctionType, GeneratorType, BuiltinFunctionType, Primitive):
        return task.__qualname__
    return None if task is None else (task if type(task) is type else type(task)).__qualname__
