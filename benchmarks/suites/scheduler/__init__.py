"""What the scheduler and the tracer add to ordinary code, and whether waits stay light through wrappers."""

from benchmarks.model import Figure, Suite, Target, Workload, sum_below

TASKS = 8  # enough to keep two Ps evenly busy
BATCHES = 100  # waits in one run of the call loop; too few to show in its time
NOISE = 1.05  # what "as fast as" allows between two medians of the same code

WITH_THREADS = ("ftgo", "threads")

WORKLOADS = (
    Workload(
        "cpu_bound",
        f"ns per turn of a loop, shared among {TASKS} tasks",
        TASKS * 500_000,
        lambda size: TASKS * sum_below(size // TASKS),
        runtimes=WITH_THREADS,
        threads=(1, 2),
    ),
    Workload(
        "never_waits",
        "ns per turn of a loop in a function that never waits",
        2_000_000,
        sum_below,
        runtimes=WITH_THREADS,
        threads=(2,),
    ),
    Workload(
        "call_loop",
        "ns per turn of a loop of three small calls, in a function that also waits",
        BATCHES * 10_000,
        lambda size: BATCHES * sum_below(size // BATCHES),
        runtimes=WITH_THREADS,
        threads=(2,),
    ),
    Workload(
        "wrapped_waits",
        "most threads seen while started goroutines wait through a method, a decorator and a partial",
        100_000,
        sum_below,
        runtimes=("ftgo",),
        threads=(2,),
        metric="threads",
        once=True,
    ),
)


def against_a_thread(workload: str, factor: float) -> Target:
    on_ftgo, on_thread = Figure(workload, threads=2), Figure(workload, ("threads",), threads=2)
    return Target(f"{workload}, time against a plain thread", on_ftgo, "at most", factor, on_thread)


TARGETS = (
    Target(
        "cpu_bound, speed on two Ps against one",
        Figure("cpu_bound", threads=1),
        "at least",
        1.8,
        per=Figure("cpu_bound", threads=2),
    ),
    against_a_thread("never_waits", NOISE),
    against_a_thread("call_loop", 1.3),
    # Left unrewritten, the loop would match the plain thread and prove nothing. Its waits would then be
    # bound: about one for every two batches.
    Target(
        "call_loop, bound waits (few if it ran as a twin)",
        Figure("call_loop", threads=2, metric="bound_waits"),
        "under",
        BATCHES / 10,
    ),
    Target("wrapped_waits, threads", Figure("wrapped_waits", threads=2, metric="threads"), "under", 40),
)

SUITE = Suite(WORKLOADS, TARGETS)
