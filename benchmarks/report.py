"""Prints the results: a table for each workload, then the targets, then whatever went wrong."""

import operator
import platform
import shutil
import subprocess
import textwrap
from collections.abc import Iterable
from importlib import metadata
from statistics import median
from typing import NamedTuple

from benchmarks.model import ALL_CORES, Job, Target, Workload
from benchmarks.results import Results

COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
NAME_WIDTH, CELL_WIDTH = 22, 36


def _label(job: Job) -> str:
    return f"{job.runtime}, {job.tuning}" if job.tuning else job.runtime


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def setting() -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in ("ftgo", "uvloop", "tonio", "runloom"):
        versions += [f"{package} {found.version}" for found in metadata.distributions(name=package)][:1]
    if shutil.which("go"):
        versions.append(subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip())
    return f"{platform.system()} {platform.machine()}, {ALL_CORES} cores; {', '.join(versions)}"


def print_setting() -> None:
    print(setting())
    print("Each figure is a median, then the lowest and highest run. Lower is better.", flush=True)


def _cell(results: Results, job: Job | None, metric: str) -> str:
    if job is None:
        return ""
    if job not in results.readings:
        return "FAILED" if job in results.failed else "unsupported"
    values = results.values(job, metric)
    spread = f"({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return f"{number(median(values)):>9} {spread}"


def _print_row(name: str, cells: Iterable[str]) -> None:
    print(f"  {name:{NAME_WIDTH}}{''.join(cell.ljust(CELL_WIDTH) for cell in cells)}".rstrip(), flush=True)


def print_table(results: Results, workload: Workload, jobs: list[Job]) -> None:
    columns = sorted({job.threads for job in jobs})
    grid = {(_label(job), job.threads): job for job in jobs}
    print(f"\n{workload.name}: {workload.title}")
    _print_row("", (f"{_threads(count):>9}" for count in columns))
    for label in dict.fromkeys(map(_label, jobs)):
        _print_row(label, (_cell(results, grid.get((label, count)), workload.metric) for count in columns))


class Verdict(NamedTuple):
    met: bool
    text: str


def _compare(results: Results, target: Target) -> Verdict | None:
    figure = results.best(target.figure)
    per = results.best(target.per) if target.per else None
    if figure is None or (target.per and per is None):
        return None
    value, shown, basis = figure[0], number(figure[0]), ""
    if per:
        value /= per[0]
        shown = f"{value:.2f}"
        basis = " [" + " / ".join(f"{_label(job)} {number(side)}" for side, job in (figure, per)) + "]"
    met = COMPARISONS[target.bound](value, target.limit)
    return Verdict(met, f"{target.claim}: {shown}, wanted {target.bound} {target.limit:g}{basis}")


def _judge(results: Results, target: Target) -> Verdict | None:
    first = _compare(results, target)
    if first is None or first.met or target.or_else is None:
        return first
    second = _judge(results, target.or_else)
    return second and Verdict(second.met, f"{first.text}; or {second.text}")


def judge_all(results: Results, targets: list[Target]) -> list[Verdict]:
    """Leaves out the targets that need a figure which this run lacks."""
    return [verdict for target in targets if (verdict := _judge(results, target))]


def print_targets(results: Results, targets: list[Target]) -> None:
    verdicts = judge_all(results, targets)
    print("\nTargets")
    for met, text in verdicts:
        print(f"  {'met' if met else 'MISSED':7}{text}")
    if unjudged := len(targets) - len(verdicts):
        print(f"  {unjudged} of {len(targets)} not judged: this run lacks a figure that they need")


def print_problems(results: Results) -> None:
    for heading, reasons in (("Unsupported", results.unsupported), ("Failed", results.failed)):
        if reasons:
            print(f"\n{heading}")
        for job, reason in reasons.items():
            indented = textwrap.indent(reason, "    ").lstrip()
            print(f"  {job.workload} on {_label(job)}, {_threads(job.threads)}: {indented}")
