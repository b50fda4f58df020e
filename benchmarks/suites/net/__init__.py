"""Servers under load from another process, and ftgo beside `concurrent.futures` and asyncio."""

from benchmarks.model import ALL_CORES, Figure, Suite, Target, Workload, sum_below
from benchmarks.suites.channels import BUFFER, SPARE_THREADS
from benchmarks.targets import faster

HOST = "127.0.0.1"
READ_SIZE = 4096  # go/net.go has the same
WORK = 60_000  # turns of `count_up`: 1 to 2 ms, by the machine

FLAT_KB = 1_024  # a leak of one pointer for each item would be seven times as much
SATURATED = 95  # percent of a core, from which the load generator may be what limits a server

LOOPS = ("asyncio", "uvloop")
RIVALS = ("uvloop", "tonio", "runloom")
ECHOES = {"echo_100": 100, "echo_5000": 5_000}


def server(
    name: str, title: str, connections: int, runtimes: tuple[str, ...], threads: int, metric: str
) -> Workload:
    return Workload(
        name,
        title,
        connections,
        int,
        runtimes=runtimes,
        tunings={"runloom": ("memory" if metric == "bytes" else "throughput",)},
        threads=(threads,),
        metric=metric,
        once=True,
    )


def tiny_tasks(name: str, through: str) -> Workload:
    return Workload(
        name,
        f"ns per tiny task through {through}",
        100_000,
        sum_below,
        sizes={"threads": 20_000},
        runtimes=("ftgo", "threads"),
        tunings={"threads": ("one_worker",)},
        threads=(ALL_CORES,),
    )


def bridge(name: str, way: str) -> Workload:
    return Workload(
        name,
        f"ns per item {way}, through a buffer of {BUFFER}; the peers use janus and a thread",
        20_000,
        sum_below,
        runtimes=("ftgo", *LOOPS),
        tunings={"ftgo": ("uvloop",)} | dict.fromkeys(LOOPS, ("nowait",)),
        threads=(ALL_CORES,),
        needs="janus",
    )


WORKLOADS = (
    *(
        server(
            name, f"ns per request on {count:,} connections", count, ("ftgo", *RIVALS, "go"), 1, "request_ns"
        )
        for name, count in ECHOES.items()
    ),
    server(
        "echo_work", "ns per request with about 1 ms of Python each", 100, ("ftgo", *RIVALS), 2, "request_ns"
    ),
    server(
        "idle_connections",
        "resident bytes for each of 10,000 idle connections",
        10_000,
        ("ftgo", "asyncio", *RIVALS, "go"),
        ALL_CORES,
        "bytes",
    ),
    tiny_tasks("executor", "an executor's submit"),
    tiny_tasks("parallel_map", "a parallel map"),
    Workload(
        "endless_map",
        "KiB that resident memory grows while a million items pass through map",
        1_000_000,
        sum_below,
        runtimes=("ftgo",),
        threads=(ALL_CORES,),
        metric="growth_kb",
        once=True,
    ),
    bridge("to_asyncio", "from a goroutine to an asyncio task"),
    bridge("from_asyncio", "from an asyncio task to a goroutine"),
)


def serves(workload: str, peer: str, factor: float, threads: int) -> Target:
    ours, theirs = (Figure(workload, (name,), threads, "request_ns") for name in ("ftgo", peer))
    return Target(f"{workload}, requests a second against {peer}", theirs, "at least", factor, ours)


def tail(workload: str, peer: str) -> Target:
    ours, theirs = (Figure(workload, (name,), 1, "slow_ms") for name in ("ftgo", peer))
    return Target(f"{workload}, 99th percentile in ms against {peer}", ours, "at most", 1, theirs)


def generator_keeps_up(workload: str) -> Target:
    figure = Figure(workload, threads=1, metric="load_percent")
    return Target(f"{workload}, percent of a core for the load generator", figure, "under", SATURATED)


TARGETS = (
    *(serves(name, peer, 1.5 if peer == "uvloop" else 1, 1) for name in ECHOES for peer in RIVALS),
    *(tail(name, peer) for name in ECHOES for peer in RIVALS),
    *map(generator_keeps_up, ECHOES),
    serves("echo_work", "uvloop", 1.7, 2),
    Target(
        "idle_connections, threads",
        Figure("idle_connections", metric="threads"),
        "at most",
        ALL_CORES + SPARE_THREADS,
    ),
    Target(
        "idle_connections, bytes against asyncio or uvloop",
        Figure("idle_connections", metric="bytes"),
        "under",
        1,
        per=Figure("idle_connections", LOOPS, metric="bytes"),
    ),
    *(faster(name, "threads", 2) for name in ("executor", "parallel_map")),
    Target("endless_map, growth_kb", Figure("endless_map", metric="growth_kb"), "at most", FLAT_KB),
    *(faster(name, loop, 2) for name in ("to_asyncio", "from_asyncio") for loop in LOOPS),
)

SUITE = Suite(WORKLOADS, TARGETS)
