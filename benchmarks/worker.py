"""The process that does one job in Python. Like go/main.go, it takes the job and prints readings as JSON."""

import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec

from benchmarks.drivers import DRIVERS, Series
from benchmarks.model import Job, Reading, Unsupported


def prepare(job: Job) -> None:
    workloads = import_module(f"benchmarks.suites.{job.suite}").SUITE.workloads
    workload = next(each for each in workloads if each.name == job.workload)
    if workload.needs and not find_spec(workload.needs):
        raise Unsupported(f"needs the {workload.needs} package")
    os.environ.update(workload.environment)


def perform(job: Job) -> list[Reading]:
    prepare(job)
    drive, module_name = DRIVERS[job.runtime]
    module = import_module(f"benchmarks.suites.{job.suite}.{module_name}")
    # A tuning is either a setting that the driver applies, or another way to write the function.
    function = getattr(module, f"{job.workload}_{job.tuning}", None) or getattr(module, job.workload)
    if sys._is_gil_enabled():
        raise RuntimeError("the GIL is on: this needs a free-threaded Python, and imports that leave it so")
    series = Series(job)
    drive(series, function)
    return series.readings


if __name__ == "__main__":
    try:
        print(json.dumps(perform(Job(**json.loads(sys.argv[1])))))
    except Unsupported as reason:
        print(reason, file=sys.stderr)
        sys.exit(Unsupported.EXIT_STATUS)
