"""The net workloads on `ThreadPoolExecutor`."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from benchmarks.suites.channels.on_threads import identity


def submit_each(pool: Executor, size: int) -> int:
    with pool:
        futures = [pool.submit(identity, number) for number in range(size)]
        return sum(future.result() for future in futures)


def executor(size: int, workers: int | None = None) -> int:
    return submit_each(ThreadPoolExecutor(workers), size)


def parallel_map(size: int, workers: int | None = None) -> int:
    with ThreadPoolExecutor(workers) as pool:
        return sum(pool.map(identity, range(size)))


executor_one_worker = partial(executor, workers=1)
parallel_map_one_worker = partial(parallel_map, workers=1)
