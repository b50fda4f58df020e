"""Locks, atomics, maps, groups and contexts, and what each supplier of atomic words costs."""

from dataclasses import replace

from benchmarks.model import ALL_CORES, PYTHON_PEERS, RUNTIMES, Figure, Suite, Target, Workload, sum_below
from benchmarks.suites.channels import SPAWN_TUNINGS
from benchmarks.targets import faster, within

# go/sync.go has the same. Durations are in seconds.
CONTENDERS = 64
BRIEF_HOLD = 0.0001  # as in Go's own test of fairness
READ_HOLD = 0.01
WAITER_PAUSE = 0.001
SIEGE_TIME = 1.0  # gives a waiter that is served within 2 ms over 300 samples
MAP_READERS = 8
MAP_KEYS = 256  # CPython counts no references to integers below this
PLACES = 100
TIMEOUT = 2  # short, because runloom can wait out a cancelled timeout before it exits

COUNTED = 1_000  # added to a value so that its references are counted
ONE_ROUND = 1.5  # read holds; halfway between one round and two

LOOPS = ("asyncio", "uvloop")
WITH_RW_MUTEX = ("ftgo", "runloom", "go")
ON_TASKS = ("ftgo", *LOOPS, "tonio", "runloom", "go")
ALL = (ALL_CORES,)


def siege(name: str, beside: str, holders: int, runtimes: tuple[str, ...]) -> Workload:
    title = f"ms that a task waits for a lock at the 99th percentile, beside {beside}"
    return Workload(name, title, holders, int, runtimes=runtimes, threads=ALL, metric="wait_ms", once=True)


def readers(name: str, lock: str, once: bool) -> Workload:
    title = f"ms for 128 readers that each hold {lock} for 10 ms"
    return Workload(name, title, 128, sum_below, runtimes=WITH_RW_MUTEX, threads=ALL, metric="ms", once=once)


def adds(name: str, to: str, size: int, runtimes: tuple[str, ...], needs: str = "") -> Workload:
    return Workload(name, f"ns to add to {to}", size, sum_below, runtimes=runtimes, threads=(1,), needs=needs)


def map_reads(name: str, values: str, offset: int, runtimes: tuple[str, ...]) -> Workload:
    return Workload(
        name,
        f"ns per look-up of {values}, shared among {MAP_READERS} tasks",
        MAP_READERS * MAP_KEYS * 500,
        lambda size: size // MAP_KEYS * sum_below(MAP_KEYS) + size * offset,
        runtimes=runtimes,
        threads=(1, 2),
    )


def many(name: str, title: str, runtimes: tuple[str, ...] = ON_TASKS) -> Workload:
    sizes = dict.fromkeys((*LOOPS, "tonio"), 20_000) | {"runloom": 2_000}
    return Workload(name, title, 100_000, sum_below, sizes, runtimes, SPAWN_TUNINGS, ALL)


def round_trip(core: str, size: int, needs: str = "", **environment: str) -> Workload:
    settings = " ".join(f"{name}={value}" for name, value in environment.items()) or "the compiled core"
    return Workload(
        f"round_trip_{core}",
        f"ns per round trip with {settings}",
        size,
        sum_below,
        runtimes=("ftgo",),
        threads=ALL,
        environment=environment,
        needs=needs,
    )


WORKLOADS = (
    Workload("uncontended", "ns to lock, add and unlock, alone", 100_000, sum_below, threads=ALL),
    Workload(
        "contended",
        f"ns to lock, add and unlock, among {CONTENDERS} tasks",
        CONTENDERS * 4_000,
        lambda size: CONTENDERS * sum_below(size // CONTENDERS),
        threads=ALL,
    ),
    siege("starved", "a holder that takes it again at once", 1, RUNTIMES),
    siege("starved_unfair", "such a holder, without starvation mode", 1, ("ftgo",)),
    readers("readers_shared", "a read lock", once=False),
    readers("readers_exclusive", "a mutex", once=True),
    siege("writer_wait", "16 readers that each hold it for 10 ms", 16, WITH_RW_MUTEX),
    adds("atomic_add", "a shared integer", 500_000, ("ftgo", "threads", "go")),
    adds("atomics_add", "an integer of the atomics package", 10_000, ("threads",), needs="atomics"),
    map_reads("map_reads", "a small integer", 0, ("ftgo", "threads", "go")),
    map_reads("map_reads_counted", "a value whose references are counted", COUNTED, ("ftgo", "threads")),
    many("wait_group", "ns per task started in a group and waited for"),
    many("err_group", "ns per task in a group that cancels on an error", ("ftgo", *LOOPS, "tonio")),
    many("semaphore", f"ns per task that yields while it holds one of {PLACES} places"),
    replace(many("timeouts", "ns to make and cancel a timeout"), checksum=int, tunings={}),
    round_trip("compiled", 20_000),
    round_trip("pure", 2_000, FTGO_PURE="1"),
    round_trip("atomics", 100, needs="atomics", FTGO_ATOMICS="atomics"),
)

TARGETS = (
    within("uncontended", "threading.Lock", ("threads",), 1),
    Target(
        "contended, speed against the fastest Python peer",
        Figure("contended", PYTHON_PEERS),
        "at least",
        2,
        per=Figure("contended"),
    ),
    Target("starved, wait_ms", Figure("starved", metric="wait_ms"), "at most", 2),
    Target(
        "readers, speed with RWMutex against Mutex",
        Figure("readers_exclusive"),
        "at least",
        100,
        per=Figure("readers_shared"),
    ),
    Target(
        "writer_wait, wait_ms",
        Figure("writer_wait", metric="wait_ms"),
        "at most",
        1e3 * READ_HOLD * ONE_ROUND,
    ),
    Target(
        "atomic_add, speed against the atomics package",
        Figure("atomics_add", ("threads",), threads=1),
        "at least",
        50,
        per=Figure("atomic_add", threads=1),
    ),
    Target(
        "map_reads, speed on two Ps against one",
        Figure("map_reads", threads=1),
        "at least",
        1.7,
        per=Figure("map_reads", threads=2),
    ),
    *(
        faster(workload, loop, 2)
        for workload in ("wait_group", "err_group", "semaphore", "timeouts")
        for loop in LOOPS
    ),
)

SUITE = Suite(WORKLOADS, TARGETS)
