"""How each Python runtime is set up, and how a workload's function is timed in it.

Each driver imports its own runtime, so that a process never loads another's.
"""

import os
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from benchmarks.model import Job, Outcome, Reading, Unsupported

type Blocking = Callable[[int], Outcome]
type Async = Callable[[int], Awaitable[Outcome]]


class Series:
    """Times runs of one function until the job has had enough of them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.readings: list[Reading] = []
        self._spent = 0.0

    def run(self, function: Blocking) -> None:
        while self._wants_more():
            started = perf_counter()
            self._record(started, function(self.job.size))

    async def run_async(self, function: Async) -> None:
        while self._wants_more():
            started = perf_counter()
            self._record(started, await function(self.job.size))

    def _wants_more(self) -> bool:
        return len(self.readings) < self.job.runs or self._spent < self.job.seconds

    def _record(self, started: float, outcome: Outcome) -> None:
        seconds = perf_counter() - started
        self._spent += seconds
        metrics: Reading = outcome if isinstance(outcome, dict) else {"checksum": outcome}
        self.readings.append({"ns": seconds * 1e9 / self.job.size, "ms": seconds * 1e3} | metrics)


def drive_ftgo(series: Series, function: Blocking) -> None:
    from ftgo import runtime

    runtime.gomaxprocs(series.job.threads)
    series.run(function)


def drive_threads(series: Series, function: Blocking) -> None:
    """Plain threads have no pool to size, so they are confined to as many cores instead."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: series.job.threads])
    elif series.job.threads != os.process_cpu_count():
        raise Unsupported("this system cannot confine threads to some of its cores")
    series.run(function)


def drive_asyncio(series: Series, function: Async) -> None:
    import asyncio

    asyncio.run(series.run_async(function))


def drive_uvloop(series: Series, function: Async) -> None:
    import uvloop

    uvloop.run(series.run_async(function))


def drive_tonio(series: Series, function: Async) -> None:
    import tonio
    from tonio.colored.sync.channel import channel

    # Checked before it starts, since tonio 0.6 can hang when its main task raises at once.
    if series.job.tuning == "nowait" and not hasattr(channel(1)[0], "send_nowait"):
        raise Unsupported("this version of tonio has no send_nowait")
    tonio.run(series.run_async(function), threads=series.job.threads)


def drive_runloom(series: Series, function: Blocking) -> None:
    import runloom

    if series.job.tuning:
        runloom.optimize(series.job.tuning)
    runloom.run(series.job.threads, lambda: series.run(function))


# For each runtime, its driver and the module of a suite that holds its functions.
DRIVERS: dict[str, tuple[Callable[[Series, Any], None], str]] = {
    "ftgo": (drive_ftgo, "on_ftgo"),
    "asyncio": (drive_asyncio, "on_asyncio"),
    "uvloop": (drive_uvloop, "on_asyncio"),
    "tonio": (drive_tonio, "on_tonio"),
    "runloom": (drive_runloom, "on_runloom"),
    "threads": (drive_threads, "on_threads"),
}
