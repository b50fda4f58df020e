"""The two ends of the scale: millions of goroutines, and a program that has only one."""

from benchmarks.model import ALL_CORES, Figure, Suite, Target, Workload

ALL = (ALL_CORES,)


def parked(name: str, size: int) -> Workload:
    title = f"ns to start, park and release each of {size:,} goroutines"
    return Workload(name, title, size, int, runtimes=("ftgo",), threads=ALL, once=True, grace=90)


def fresh(name: str, title: str, metric: str) -> Workload:
    return Workload(name, title, 1, int, runtimes=("ftgo", "asyncio"), threads=ALL, metric=metric)


def against_asyncio(workload: str, metric: str, factor: float) -> Target:
    ours, theirs = Figure(workload, metric=metric), Figure(workload, ("asyncio",), metric=metric)
    return Target(f"{workload}, time against asyncio", ours, "at most", factor, theirs)


WORKLOADS = (
    parked("parked_500k", 500_000),
    parked("parked_5m", 5_000_000),
    fresh("first_import", "ms to import the package in a new process", "import_ms"),
    fresh("whole_script", "ms for a process that starts one task and receives from it", "ms"),
)

TARGETS = (
    *(
        Target(
            f"parked_5m, {metric} each against parked_500k",
            Figure("parked_5m", metric=metric),
            "at most",
            1.5,
            per=Figure("parked_500k", metric=metric),
        )
        for metric in ("ns", "bytes")
    ),
    against_asyncio("first_import", "import_ms", 1),
    against_asyncio("whole_script", "ms", 1.5),
)

SUITE = Suite(WORKLOADS, TARGETS)
