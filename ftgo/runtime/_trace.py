"""Records the schedule, and writes it in Chrome's trace format.

The core notes only instants, since a P can be taken from a goroutine by another thread. They are paired up here.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ftgo._core.arguments import whole_number
from ftgo._core.native import immortal
from ftgo._core.probes import record_into

# Time in ns, P, kind, goroutine or 0, detail.
type Event = tuple[int, int, str, int, Any]

# An event takes about 150 bytes.
DEFAULT_LIMIT = 500_000
# The kinds whose detail is the name of the goroutine's function.
NAMING = ("run", "steal")
# Threads read these without counting references, so they are kept, and reused.
BUFFERS: dict[int, deque[Event]] = {}
tracing = threading.Lock()


class trace:
    """A context manager that writes the schedule to `path`, keeping the last `limit` events. One at a time."""

    def __init__(self, path: str | os.PathLike[str], *, limit: int = DEFAULT_LIMIT) -> None:
        self._path, self._limit = os.fspath(path), whole_number(limit, "limit", 1)

    def __enter__(self) -> None:
        if not tracing.acquire(blocking=False):
            raise RuntimeError("a trace is already being recorded")
        try:
            self._file = open(self._path, "w", encoding="ascii")
        except BaseException:
            tracing.release()
            raise
        if self._limit not in BUFFERS:
            BUFFERS[self._limit] = immortal(deque(maxlen=self._limit))
        self._events = BUFFERS[self._limit]
        self._events.clear()
        self._pid, self._start = os.getpid(), time.monotonic_ns()
        record_into(self._events)

    def __exit__(self, *exception: object) -> None:
        import json  # Slow to import, and seldom needed.

        record_into(None)
        end = time.monotonic_ns()
        events = sorted(
            (self._events.popleft() for _ in range(len(self._events))), key=lambda event: event[0]
        )
        tracing.release()
        with self._file as file:
            if os.getpid() == self._pid:
                file.write('{"traceEvents": [\n')
                for index, entry in enumerate(Timeline(self._start).entries(events, end)):
                    file.write(",\n" * (index > 0) + json.dumps({**entry, "pid": self._pid}))
                file.write("\n]}\n")


class Timeline:
    def __init__(self, start: int) -> None:
        self.start = start
        self.names: dict[int, str] = {}
        # By P: the goroutine on it, and since when. By goroutine: its P; and the beginning of its wait.
        self.running: dict[int, tuple[int, int]] = {}
        self.places: dict[int, int] = {}
        self.waits: dict[int, dict[str, Any]] = {}

    def entries(self, events: list[Event], end: int) -> Iterable[dict[str, Any]]:
        self.names = {number: detail for _, _, kind, number, detail in events if kind in NAMING and detail}
        yield {"ph": "M", "name": "process_name", "tid": 0, "args": {"name": "ftgo"}}
        for p in sorted({event[1] for event in events}):
            yield {"ph": "M", "name": "thread_name", "tid": p, "args": {"name": f"P{p}"}}
        for event in events:
            yield from self.follow(*event)
        for p in list(self.running):
            yield from self.end_run(p, end, "end of trace")
        for number in list(self.waits):
            yield from self.end_wait(number, end)

    def follow(self, when: int, p: int, kind: str, number: int, detail: Any) -> Iterator[dict[str, Any]]:
        if kind == "run":
            yield from self.end_run(p, when, "hand-off")
            yield from self.end_wait(number, when)
            self.running[p], self.places[number] = (number, when), p
            return
        if kind == "hand-off":  # The monitor cannot safely look at the goroutine.
            number = self.running.get(p, (0, 0))[0]
        if kind == "wait":
            yield from self.end_wait(number, when)
            self.waits[number] = self.entry("b", "wait", f"{self.name(number)}: {detail}", p, when, number)
            self.waits[number]["id"] = number
            yield self.waits[number]
        elif kind != "end":
            yield self.entry("i", kind, f"{kind}: {self.name(number)}", p, when, number) | {"s": "t"}
        if number in self.places:
            yield from self.end_run(self.places[number], when, detail if kind == "wait" else kind)

    def end_run(self, p: int, when: int, reason: str) -> Iterator[dict[str, Any]]:
        if p in self.running:
            number, since = self.running.pop(p)
            self.places.pop(number, None)
            run = self.entry("X", "run", self.name(number), p, since, number)
            run["args"]["until"] = reason
            yield run | {"dur": (when - since) / 1000}

    def end_wait(self, number: int, when: int) -> Iterator[dict[str, Any]]:
        if number in self.waits:
            yield self.waits.pop(number) | {"ph": "e", "ts": (when - self.start) / 1000}

    def name(self, number: int) -> str:
        return self.names.get(number, f"goroutine {number}" if number else "goroutine")

    def entry(self, phase: str, kind: str, name: str, p: int, when: int, number: int) -> dict[str, Any]:
        moment = (when - self.start) / 1000
        return {"ph": phase, "cat": kind, "name": name, "tid": p, "ts": moment, "args": {"goroutine": number}}
