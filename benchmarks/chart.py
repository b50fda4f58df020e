"""Draws ftgo's speed on all cores as a ratio to the fastest Python peer's and to Go's."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib import figure, ticker

from benchmarks.model import ALL_CORES, Figure, Workload
from benchmarks.results import Results

# Shapes differ as well as colours, for print and for colour-blind readers.
RIVALS = (("against the fastest Python peer", "o", "#1f6fb2"), ("against Go", "D", "#e08214"))
# Text stays text, and the same figures give the same file.
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "ftgo"}

type Speeds = dict[str, list[float | None]]


def _speed(results: Results, workload: Workload, rivals: tuple[str, ...]) -> float | None:
    ours, theirs = results.best(Figure(workload.name)), results.best(Figure(workload.name, rivals))
    return theirs[0] / ours[0] if ours and theirs else None


def measure(results: Results, workloads: Iterable[Workload]) -> Speeds:
    """For each workload that this run can compare, a ratio or None for each of RIVALS."""
    speeds = {
        workload.name: [_speed(results, workload, rivals) for rivals in (workload.python_peers, ("go",))]
        for workload in workloads
    }
    return {name: ratios for name, ratios in speeds.items() if any(ratios)}


@matplotlib.rc_context(STYLE)
def draw(speeds: Speeds, path: Path) -> None:
    chart = figure.Figure(figsize=(6.5, 1 + 0.2 * len(speeds)), layout="constrained")
    axes = chart.add_subplot(
        xscale="log", xlabel=f"ftgo's speed on {ALL_CORES} cores (right of 1x is faster)"
    )
    for column, (label, marker, colour) in enumerate(RIVALS):
        if points := [(ratios[column], row) for row, ratios in enumerate(speeds.values()) if ratios[column]]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=5, label=label)
    axes.axvline(1, color="0.2", linewidth=1, zorder=1.8)
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.set_ylim(len(speeds) - 0.5, -0.5)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(color="0.92")
    axes.spines[:].set_visible(False)
    chart.legend(loc="outside upper center", ncols=2, frameon=False)
    chart.savefig(path, dpi=150, metadata={"Date": None} if path.suffix == ".svg" else None)
