"""Passing values between tasks, starting them, and what a waiting one costs."""

from collections.abc import Callable, Coroutine
from typing import NamedTuple

from benchmarks.model import ALL_CORES, PYTHON_PEERS, Figure, Suite, Target, Workload, sum_below
from benchmarks.targets import faster, throughput_targets, within

# go/channels.go has the same four. Sizes are multiples of PAIRS or SOURCES, or powers of FAN_OUT.
PAIRS = 16
BUFFER = 128
SOURCES = 4
FAN_OUT = 10

# The main thread, the monitor and a few Ms left from hand-offs, beyond one thread for each P.
SPARE_THREADS = 8

SPAWN_TUNINGS = {"asyncio": ("eager",), "uvloop": ("eager",), "runloom": ("throughput",)}
NOWAIT_TUNINGS = dict.fromkeys(("asyncio", "uvloop", "tonio"), ("nowait",))


class Style(NamedTuple):
    """One way to write the tasks at the ends of a buffer."""

    produce: Callable[..., Coroutine[None, None, None]]
    forward: Callable[..., Coroutine[None, None, None]]
    consume: Callable[..., Coroutine[None, None, int]]


def selecting(name: str, sources: int, size: int, **sizes: int) -> Workload:
    return Workload(
        name,
        f"ns per item taken from whichever of {sources:,} channels has one",
        size,
        lambda size: sources * sum_below(size // sources),
        sizes,
        tunings=NOWAIT_TUNINGS,
    )


WORKLOADS = (
    Workload(
        "round_trip",
        "ns for a value to go to another task and back, unbuffered",
        20_000,
        sum_below,
        sizes={"runloom": 5_000, "threads": 5_000},
    ),
    Workload(
        "pairs",
        f"ns per round trip, with {PAIRS} pairs at once",
        PAIRS * 2_000,
        lambda size: PAIRS * sum_below(size // PAIRS),
        sizes={"threads": PAIRS * 200},
    ),
    Workload(
        "buffer",
        f"ns per item through a buffer of {BUFFER}",
        100_000,
        sum_below,
        tunings=NOWAIT_TUNINGS,
    ),
    Workload(
        "spawn",
        "ns to start a task and collect its result",
        20_000,
        sum_below,
        sizes={"runloom": 5_000, "threads": 500},
        tunings=SPAWN_TUNINGS,
    ),
    Workload(
        "skynet",
        f"ns per leaf of a tree of tasks, each adding up its {FAN_OUT} children",
        FAN_OUT**5,
        sum_below,
        sizes={"runloom": FAN_OUT**4, "threads": FAN_OUT**3},
        tunings=SPAWN_TUNINGS,
    ),
    selecting("select_four", SOURCES, SOURCES * 10_000),
    Workload(
        "parked",
        "resident bytes per waiting task",
        100_000,
        lambda size: size,
        sizes={"ftgo": 1_000_000, "runloom": 20_000, "threads": 1_000},
        metric="bytes",
        once=True,
    ),
    Workload(
        "main_round_trip",
        "ns for a value to go from the main thread to a task and back",
        5_000,
        sum_below,
        runtimes=("ftgo", "threads"),
    ),
)


THROUGHPUT = tuple(workload for workload in WORKLOADS if workload.metric == "ns")

TARGETS = (
    *throughput_targets(THROUGHPUT),
    *(within(workload, "Go", ("go",), 2) for workload in ("round_trip", "pairs", "spawn", "skynet")),
    *(
        Target(
            f"{workload}, speed on two Ps against one",
            Figure(workload, threads=1),
            "at least",
            1.6,
            per=Figure(workload, threads=2),
        )
        for workload in ("pairs", "skynet")
    ),
    *(faster(workload, peer, 2) for workload in ("round_trip", "pairs") for peer in PYTHON_PEERS),
    *(faster("buffer", peer, 2) for peer in ("asyncio", "uvloop", "tonio")),
    within("buffer", "runloom", ("runloom",), 2),
    within("main_round_trip", "two threads on SimpleQueue", ("threads",), 1),
    *(within(workload, "the fastest Python peer", PYTHON_PEERS, 1.5) for workload in ("spawn", "skynet")),
    Target("parked, bytes each", Figure("parked", metric="bytes"), "at most", 500),
    Target("parked, threads", Figure("parked", metric="threads"), "at most", ALL_CORES + SPARE_THREADS),
)

SUITE = Suite(WORKLOADS, TARGETS, THROUGHPUT)
