"""Checks each job's readings, keeps them, and looks up the figures that targets name."""

from collections.abc import Callable
from statistics import median

from benchmarks.launcher import JobFailed
from benchmarks.model import Figure, Job, Reading, Unsupported, Workload, threads_used

LONG_MS = 1_000  # a `once` workload with a longer run than this gets no further round

type Perform = Callable[[Job], list[Reading]]


class Results:
    def __init__(self) -> None:
        self.readings: dict[Job, list[Reading]] = {}
        self.failed: dict[Job, str] = {}
        self.unsupported: dict[Job, str] = {}

    def collect(self, workload: Workload, jobs: list[Job], perform: Perform, rounds: int) -> None:
        """Does the jobs in turn, `rounds` times, so that a drift in the machine's speed hits them all alike."""
        for _ in range(rounds):
            for job in jobs:
                if job not in self.failed and job not in self.unsupported:
                    self._add_round(workload, job, perform)
            times = [ms for job in jobs if job in self.readings for ms in self.values(job, "ms")]
            if workload.once and max(times, default=0) > LONG_MS:
                break

    def _add_round(self, workload: Workload, job: Job, perform: Perform) -> None:
        earlier = self.readings.pop(job, [])  # a job that fails in any round has no figure
        try:
            readings = perform(job)
            _check(readings, job.runs, workload.checksum(job.size))
        except JobFailed as failure:
            self.failed[job] = str(failure)
        except Unsupported as reason:
            self.unsupported[job] = str(reason)
        else:
            self.readings[job] = earlier + (readings if workload.once else readings[1:])  # the first warms up

    def values(self, job: Job, metric: str) -> list[float]:
        return [reading[metric] for reading in self.readings[job]]

    def best(self, figure: Figure) -> tuple[float, Job] | None:
        """The figure and the job that set it, or None unless every runtime that it names was measured."""
        wanted = {(figure.workload, name, threads_used(name, figure.threads)) for name in figure.runtimes}
        jobs = [job for job in self.readings if (job.workload, job.runtime, job.threads) in wanted]
        if not jobs or {job.runtime for job in jobs} != set(figure.runtimes):
            return None
        return min((median(self.values(job, figure.metric)), job) for job in jobs)


def _check(readings: list[Reading], runs: int, expected: int) -> None:
    if len(readings) < runs:
        raise JobFailed(f"ended after {len(readings)} of {runs} runs")
    for reading in readings:
        if reading["checksum"] != expected:
            raise JobFailed(f"wrong result: {reading['checksum']} instead of {expected}")
