"""The shapes that programs are made of: pools, chains, fans, wide selects, and waits that are bounded or deep."""

from dataclasses import replace

from benchmarks.model import PYTHON_PEERS, RUNTIMES, Suite, Workload, sum_below
from benchmarks.suites.channels import BUFFER, NOWAIT_TUNINGS, selecting
from benchmarks.targets import throughput_targets

# go/patterns.go has the same. Sizes are multiples of the number of tasks that share the items.
WORKERS = 8
STAGES = 1_000
FAN = 64
PATIENCE = 5  # seconds; never reached, but runloom can wait out a stopped timer before it exits
DEEP = 100
LARGE = 2**20


def buffered(name: str, title: str, size: int, senders: int = 1) -> Workload:
    return Workload(
        name,
        f"ns per item {title}",
        size,
        lambda size: senders * sum_below(size // senders),
        sizes={"threads": size // 20},
        tunings=NOWAIT_TUNINGS,
    )


def round_trips(name: str, how: str, size: int, runtimes: tuple[str, ...] = RUNTIMES) -> Workload:
    sizes = dict.fromkeys(PYTHON_PEERS, min(size, 2_000))
    return Workload(name, f"ns per round trip with each receive {how}", size, sum_below, sizes, runtimes)


def with_main(name: str, way: str) -> Workload:
    title = f"ns per item {way} the main thread, through a buffer of {BUFFER}"
    return Workload(name, title, 50_000, sum_below, {"threads": 20_000}, ("ftgo", "threads"))


WORKLOADS = (
    buffered("worker_pool", f"through a pool of {WORKERS} workers", WORKERS * 5_000),
    Workload(
        "chain",
        f"ns per hop along a chain of {STAGES:,} tasks",
        STAGES * 40,
        lambda size: sum_below(size // STAGES) + size,
        sizes={"runloom": STAGES * 10, "threads": STAGES * 2},
    ),
    buffered("fan_in", f"from {FAN} producers to one consumer", FAN * 1_000, senders=FAN),
    buffered("fan_out", f"from one producer to {FAN} consumers", FAN * 1_000),
    selecting("select_2", 2, 40_000, threads=10_000),
    selecting("select_32", 32, 32 * 800, threads=32 * 50),
    # A true select looks at every case for each item, so those runtimes get fewer items.
    # Plain threads would spend seconds on starting 2,000 of themselves.
    replace(
        selecting("select_1000", 1_000, 20_000, ftgo=2_000, runloom=2_000, go=1_000),
        runtimes=tuple(runtime for runtime in RUNTIMES if runtime != "threads"),
    ),
    round_trips("with_timeout", "under a timeout", 10_000),
    round_trips("with_ctx", "under a context", 10_000, ("ftgo", "runloom", "go")),
    round_trips("depth_1", "one call deep", 10_000),
    round_trips("depth_100", f"{DEEP} calls deep", 1_000),
    Workload(
        "large_items",
        f"ns per item of 1 MiB through a buffer of {BUFFER}",
        50_000,
        lambda size: size * LARGE,
        sizes={"threads": 20_000},
        tunings=NOWAIT_TUNINGS,
    ),
    with_main("main_feeds", "from"),
    with_main("main_drains", "to"),
)

SUITE = Suite(WORKLOADS, tuple(throughput_targets(WORKLOADS)), WORKLOADS)
