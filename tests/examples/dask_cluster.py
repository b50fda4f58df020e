"""Runs dask_words.py by itself and then on a loopback cluster, and prints what happened as JSON.

It is a program, so that Dask's threads and signal handlers stay out of the test process.
"""

import io
import json
import os
import runpy
import sys
from contextlib import redirect_stdout

import psutil
from distributed import Client, LocalCluster, get_worker

from ftgo import runtime

HOST = "127.0.0.1"


def run_example(*options):
    with redirect_stdout(io.StringIO()) as output:
        arguments = sys.argv
        sys.argv = [*arguments[1:], *options]
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.argv = arguments
    return output.getvalue()


def probe():
    return {"pid": os.getpid(), "worker": get_worker().address, "goroutine": runtime.current() is not None}


def main():
    readers = []  # for each opening of an input file in this process, whether a goroutine did it

    def note_reader(event, arguments):
        if event == "open" and str(arguments[0]) in inputs:
            readers.append(runtime.current() is not None)

    inputs = sys.argv[2:]
    sys.addaudithook(note_reader)
    report = {"local": run_example(), "readers": readers}
    with (
        LocalCluster(
            host=HOST,
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{HOST}:0"},  # its health routes are served regardless
            local_directory=os.path.dirname(inputs[0]),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        report["cluster"] = run_example("--scheduler", cluster.scheduler_address)
        report["workers"] = list(client.nthreads())
        report["probes"] = [client.submit(probe, workers=[w], pure=False).result() for w in report["workers"]]
        report["failure"] = repr(client.submit(int, "x").exception())
        report["hosts"] = [
            connection.laddr.ip
            for process in [psutil.Process(), *psutil.Process().children()]
            for connection in process.net_connections()
        ]
    print(json.dumps(report | {"pid": os.getpid()}))


if __name__ == "__main__":
    main()
