"""Count the words in text files with Dask, running its tasks as goroutines: here, or on a cluster."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

import dask
from distributed import Client, Worker, WorkerPlugin

import ftgo


class GoroutineThreadPoolExecutor(ftgo.Executor):
    """A worker sets up `get_worker()` for its tasks only if "ThreadPoolExecutor" is in the class's name."""


class Goroutines(WorkerPlugin):
    """Makes each worker, present or future, run its tasks on ftgo."""

    name = "ftgo"

    def setup(self, worker: Worker) -> None:
        worker.executors["default"] = GoroutineThreadPoolExecutor(worker.state.nthreads)


def count_words(path: Path) -> Counter[str]:
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeError as error:
        raise OSError(f"{path} is not UTF-8: {error}") from error
    return Counter(re.findall(r"\w+", text.casefold()))


def most_common(counts: list[Counter[str]]) -> list[tuple[str, int]]:
    return sum(counts, Counter[str]()).most_common(10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="on a cluster, workers must see the same paths")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a dask.distributed cluster")
    options = parser.parse_args()

    top = dask.delayed(most_common)([dask.delayed(count_words)(path.absolute()) for path in options.files])
    try:
        if options.scheduler:
            with Client(options.scheduler) as client:
                client.register_plugin(Goroutines())
                words = top.compute(scheduler=client)
        else:
            with ftgo.Executor() as executor:
                words = top.compute(scheduler=executor)
    except OSError as error:
        sys.exit(str(error))
    for word, count in words:
        print(f"{count:8,}  {word}")


if __name__ == "__main__":
    main()
