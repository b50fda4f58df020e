"""The scheduler workloads on plain threads, as the baseline."""

from benchmarks.suites.scheduler import BATCHES, TASKS
from benchmarks.suites.scheduler.loops import call_in_batches, count_up
from benchmarks.threads import sum_on_threads


class ReadyInbox:
    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size

    def recv(self) -> int:
        return self._batch_size


def cpu_bound(size: int) -> int:
    return sum_on_threads(count_up, [size // TASKS] * TASKS)


def never_waits(size: int) -> int:
    return sum_on_threads(count_up, [size])


def call_loop(size: int) -> int:
    return sum_on_threads(lambda batch_size: call_in_batches(ReadyInbox(batch_size)), [size // BATCHES])
