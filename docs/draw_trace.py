"""Records a small program's trace, and draws it as trace.png. It needs matplotlib."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

from ftgo import Chan, go, runtime
from ftgo.sync import WaitGroup

MARKS = {"steal": "v", "hand-off": "X", "preemption": "D"}


def compute(turns: int) -> None:
    while turns:
        turns -= 1


def fetch(pages: Chan[int]) -> None:
    with pages:
        for page in range(12):
            time.sleep(0.003)
            pages.send(page)


def parse(pages: Chan[int]) -> None:
    for _ in pages:
        compute(60_000)


def compress() -> None:
    compute(1_000_000)


def program() -> None:
    pages = Chan[int](4)
    with WaitGroup() as group:
        group.go(fetch, pages)
        for _ in range(2):
            group.go(parse, pages)
            group.go(compress)


def main() -> None:
    runtime.gomaxprocs(2)
    program()  # Starts the threads, and makes the twins.
    with TemporaryDirectory() as folder:
        with runtime.trace(path := Path(folder, "trace.json")):
            go(program).result()
        events = json.loads(path.read_text())["traceEvents"]
    figure, axes = pyplot.subplots(figsize=(9, 2.2), layout="constrained")
    for colour, name in enumerate(("fetch", "parse", "compress")):
        runs = [event for event in events if event["ph"] == "X" and event["name"] == name]
        lanes, lengths, starts = ([run[key] for run in runs] for key in ("tid", "dur", "ts"))
        axes.barh(lanes, lengths, 0.5, starts, color=f"C{colour}", edgecolor="white", lw=0.4, label=name)
    for kind, mark in MARKS.items():
        if points := [(event["ts"], event["tid"] - 0.37) for event in events if event.get("cat") == kind]:
            axes.scatter(*zip(*points, strict=True), s=16, c="black", marker=mark, label=kind)
    axes.set(yticks=[0, 1], yticklabels=["P0", "P1"], ylim=(1.4, -0.55), xlabel="microseconds")
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(Path(__file__).with_name("trace.png"), dpi=100)


if __name__ == "__main__":
    main()
