"""The data that a suite is made of, and what passes between the runner and a worker."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

ALL_CORES = os.process_cpu_count() or 1
PYTHON_PEERS = ("asyncio", "uvloop", "tonio", "runloom", "threads")
RUNTIMES = ("ftgo", *PYTHON_PEERS, "go")

# One run's "checksum", its "ns" per operation, its "ms" in all, and any other metric that the workload took itself.
type Reading = dict[str, float]
# What a workload's function returns: its checksum, alone or in a reading with metrics of its own.
type Outcome = int | Reading


class Unsupported(Exception):
    """This machine, or this version of a peer, cannot do the job. That is reported, but is no failure."""

    EXIT_STATUS = 3


def threads_used(runtime: str, offered: int) -> int:
    """An event loop has one thread however many are offered, so one figure of it serves every comparison."""
    return 1 if runtime in ("asyncio", "uvloop") else offered


@dataclass(frozen=True)
class Workload:
    name: str  # also the name of the function that does it, in each runtime's module
    title: str
    size: int  # operations in one run
    checksum: Callable[[int], int]  # what a run of that size must return
    sizes: Mapping[str, int] = field(default_factory=dict)  # for runtimes that need another size
    runtimes: tuple[str, ...] = RUNTIMES
    tunings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # tried beside a runtime's defaults
    threads: tuple[int, ...] = (1, 2, ALL_CORES)
    metric: str = "ns"  # the one that its table shows
    once: bool = False  # only a process's first run counts, since later ones reuse its memory or threads
    environment: Mapping[str, str] = field(default_factory=dict)  # set before a Python runtime is imported
    needs: str = ""  # a package that some versions of Python lack
    grace: float = 0  # seconds added to its time limit

    @property
    def python_peers(self) -> tuple[str, ...]:
        return tuple(runtime for runtime in self.runtimes if runtime in PYTHON_PEERS)

    @property
    def unit(self) -> str:
        """Of its metric: "late_ms" is in "ms"."""
        last = self.metric.rpartition("_")[2]
        return last if last in ("ns", "ms", "bytes") else self.metric.replace("_", " ")


class Job(NamedTuple):
    """One process's share of the benchmarks. It makes at least `runs` runs, for at least `seconds`."""

    suite: str
    workload: str
    runtime: str
    tuning: str  # empty for the runtime's defaults
    threads: int
    size: int
    runs: int
    seconds: float
    grace: float


class Figure(NamedTuple):
    """The lowest median of one metric among some runtimes and all their tunings."""

    workload: str
    runtimes: tuple[str, ...] = ("ftgo",)
    threads: int = ALL_CORES
    metric: str = "ns"


class Target(NamedTuple):
    """A bound on `figure`, or on `figure / per`."""

    claim: str
    figure: Figure
    bound: Literal["at least", "at most", "under"]
    limit: float
    per: Figure | None = None
    or_else: "Target | None" = None  # meeting that one is as good


class Suite(NamedTuple):
    workloads: tuple[Workload, ...]
    targets: tuple[Target, ...]
    charted: tuple[Workload, ...] = ()


def sum_below(size: int) -> int:
    """The checksum of a workload that delivers each of 0 to `size` - 1 exactly once."""
    return size * (size - 1) // 2
