"""The medians as Markdown: a table for each suite, then the missed targets."""

from collections.abc import Iterable, Iterator, Mapping

from benchmarks import report
from benchmarks.model import RUNTIMES, Figure, Job, Suite, Workload
from benchmarks.results import Results


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _median(results: Results, workload: Workload, runtime: str, threads: int) -> str:
    best = results.best(Figure(workload.name, (runtime,), threads, workload.metric))
    return report.number(best[0]) if best else "failed"


def _cell(results: Results, workload: Workload, runtime: str, jobs: list[Job]) -> str:
    counts = {job.threads for job in jobs if (job.workload, job.runtime) == (workload.name, runtime)}
    ends = sorted({min(counts), max(counts)}) if counts else []
    return " / ".join(_median(results, workload, runtime, threads) for threads in ends)


def _table(results: Results, suite: Suite, jobs: list[Job]) -> Iterator[str]:
    runtimes = [runtime for runtime in RUNTIMES if any(job.runtime == runtime for job in jobs)]
    yield _row(["Workload", "Unit", *runtimes])
    yield _row(["---", "---", *["--:"] * len(runtimes)])
    for workload in suite.workloads:
        cells = [_cell(results, workload, runtime, jobs) for runtime in runtimes]
        if any(cells):
            yield _row([f"`{workload.name}`", workload.unit, *cells])


def render(results: Results, suites: Mapping[str, Suite]) -> str:
    lines = [
        f"{report.setting()}.",
        "",
        "Medians with each runtime's best tuning; lower is better. Two figures are for 1 thread / all cores.",
    ]
    for name, suite in suites.items():
        if jobs := [job for job in (*results.readings, *results.failed) if job.suite == name]:
            lines += ["", f"### Suite `{name}`", "", *_table(results, suite, jobs)]
    targets = [target for suite in suites.values() for target in suite.targets]
    verdicts = report.judge_all(results, targets)
    missed = [f"- {verdict.text}" for verdict in verdicts if not verdict.met]
    tally = f"Of {len(targets)} targets, {len(verdicts)} were judged and {len(missed)} missed."
    lines += ["", "### Missed targets", "", tally, "", *missed]
    return "\n".join(lines).rstrip() + "\n"
