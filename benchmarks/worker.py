"""The process that does one job in Python. Like go/main.go, it takes the job and prints readings as JSON."""

import json
import sys
from importlib import import_module

from benchmarks.drivers import DRIVERS, Series
from benchmarks.model import Job, Reading, Unsupported


def perform(job: Job) -> list[Reading]:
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
