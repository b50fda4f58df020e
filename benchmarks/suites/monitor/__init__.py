"""Whether a blocking call or a busy loop stalls the rest, and what preventing that costs."""

from collections.abc import Callable

from benchmarks.model import Figure, Suite, Target, Workload, sum_below

# Seconds. go/monitor.go has the same.
NAP = 0.05
TICK = 0.001
BUSY_TIME = 2.0  # gives a sleeper that is served once a slice about 200 samples

LOOPS = 16
COMPUTE_TIME = 0.02
TURNS = 5_000  # of `count_up`, between two looks at the clock
SERVER_DELAY = 0.1

EVERY_KIND = ("ftgo", "asyncio", "tonio", "runloom", "threads", "go")
WITH_THREADS = ("ftgo", "threads")


def single_run(
    name: str,
    title: str,
    size: int,
    runtimes: tuple[str, ...] = ("ftgo",),
    metric: str = "ms",
    threads: int = 2,
    checksum: Callable[[int], int] = sum_below,
) -> Workload:
    return Workload(
        name, title, size, checksum, runtimes=runtimes, threads=(threads,), metric=metric, once=True
    )


def lateness(name: str, beside: str, runtimes: tuple[str, ...]) -> Workload:
    title = f"ms that a 1 ms sleeper is late at the 99th percentile, beside {LOOPS} {beside}"
    return single_run(name, title, LOOPS, runtimes, "late_ms")


LATENESS = (
    lateness("late_plain", "loops that were never rewritten", EVERY_KIND),
    lateness("late_twins", "loops in twins", ("ftgo",)),
    lateness("late_recursion", "recursions with no loop", WITH_THREADS),
    lateness("late_c_call", "loops and a one-second C call", WITH_THREADS),
)

WORKLOADS = (
    single_run("naps", "ms for 200 tasks that each block for 50 ms, from a cold start", 200, EVERY_KIND),
    single_run("many_naps", "ms for 2,000 such tasks", 2_000, (*WITH_THREADS, "go")),
    Workload(
        "fetches",
        "ms for 500 urllib requests to a slow loopback server",
        500,
        sum_below,
        runtimes=WITH_THREADS,
        threads=(2,),
        metric="ms",
    ),
    *LATENESS,
    single_run(
        "long_tasks",
        "ms for 1,000 tasks of 20 ms of computing",
        1_000,
        WITH_THREADS,
        checksum=lambda size: size * sum_below(TURNS),
    ),
    single_run("spinners", "ms for 300 tasks that spin until the last has started", 300, ("ftgo", "go")),
    single_run("one_core", "percent of a core that 8 busy goroutines use", 8, metric="percent", threads=1),
    single_run("idle", "wake-ups of an idle runtime's threads in a second", 20, metric="wake_ups"),
    single_run(
        "deadlock", "ms until Deadlock is raised, beside 100 waiting goroutines", 100, metric="delay_ms"
    ),
    single_run(
        "ctrl_c", f"ms until Ctrl-C is raised, beside {LOOPS} busy goroutines", LOOPS, metric="delay_ms"
    ),
)


def at_most(workload: str, metric: str, limit: float, threads: int = 2) -> Target:
    return Target(f"{workload}, {metric}", Figure(workload, threads=threads, metric=metric), "at most", limit)


def against_threads(workload: str, factor: float) -> Target:
    on_ftgo, on_threads = (Figure(workload, (name,), 2, "ms") for name in WITH_THREADS)
    return Target(f"{workload}, time against plain threads", on_ftgo, "at most", factor, on_threads)


TARGETS = (
    at_most("naps", "ms", 250),
    at_most("many_naps", "ms", 1_000),
    against_threads("fetches", 1.2),
    *(at_most(workload.name, "late_ms", 30) for workload in LATENESS),
    Target("long_tasks, threads", Figure("long_tasks", threads=2, metric="threads"), "under", 300),
    against_threads("long_tasks", 1.1),
    at_most("spinners", "ms", 10_000),
    at_most("one_core", "percent", 110, threads=1),  # the tenth is for the monitor
    at_most("idle", "wake_ups", 0),
    at_most("deadlock", "delay_ms", 100),
    at_most("ctrl_c", "delay_ms", 100),
)

SUITE = Suite(WORKLOADS, TARGETS)
