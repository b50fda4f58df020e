"""The command line: chooses jobs, has them done one at a time, and prints the report."""

import argparse
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import markdown, report, worker
from benchmarks.launcher import Launcher
from benchmarks.model import RUNTIMES, Job, Suite, Workload, threads_used
from benchmarks.results import Results
from benchmarks.suites import load_suites


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def output_file(text: str) -> Path:
    """Checked now, so that a mistake does not cost a whole run."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError("must name a file in a folder that exists")
    return path


def make_parser(suites: dict[str, Suite]) -> argparse.ArgumentParser:
    contents = {name: [workload.name for workload in suite.workloads] for name, suite in suites.items()}
    parser = argparse.ArgumentParser(
        prog="ci/bench",
        description="Time ftgo beside other runtimes. ci/bench also takes --python 3.13 or --python 3.14.",
        epilog=" ".join(f"Suite {name}: {', '.join(workloads)}." for name, workloads in contents.items()),
    )
    names = [*contents, *(name for workloads in contents.values() for name in workloads)]
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=names, default=names, metavar="NAME", help="or suites")
    add("-r", "--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES, metavar="NAME", help="%(choices)s")
    add("-t", "--threads", nargs="+", type=positive, metavar="N", help="instead of each workload's own")
    add("--repeats", type=positive, default=5, help="fewest timed runs of a job (default: %(default)s)")
    add("--seconds", type=float, default=0.4, help="least time to repeat a job for (default: %(default)s)")
    add("--rounds", type=positive, default=3, help="processes that share those (default: %(default)s)")
    add(
        "--limit", type=positive, default=30, help="further seconds until it is killed (default: %(default)s)"
    )
    add("--in-process", action="store_true", help="do a single Python job in this process, for a profiler")
    add("--chart", type=output_file, metavar="FILE.svg", help="draw ftgo's speed against the peers and Go")
    add("--markdown", type=output_file, metavar="FILE", help="write the medians and the missed targets")
    return parser


def plan(suite: str, workload: Workload, options: argparse.Namespace) -> Iterator[Job]:
    runs, seconds = 1 + ceil(options.repeats / options.rounds), options.seconds / options.rounds
    if workload.once:
        runs, seconds = 1, 0
    for runtime in workload.runtimes:
        if runtime not in options.runtimes:
            continue
        size = workload.sizes.get(runtime, workload.size)
        counts = {threads_used(runtime, count) for count in options.threads or workload.threads}
        for tuning in ("", *workload.tunings.get(runtime, ())):
            for threads in sorted(counts):
                yield Job(suite, workload.name, runtime, tuning, threads, size, runs, seconds, workload.grace)


def write_chart(results: Results, suites: dict[str, Suite], path: Path) -> None:
    from benchmarks import chart  # only this needs matplotlib

    if speeds := chart.measure(
        results, (workload for suite in suites.values() for workload in suite.charted)
    ):
        chart.draw(speeds, path)
    else:
        print("No chart: it needs ftgo beside Go or every Python peer, on all cores.", file=sys.stderr)


def main() -> int:
    suites = load_suites()
    parser = make_parser(suites)
    options = parser.parse_args()
    if options.in_process:
        options.rounds = 1
    if options.chart and options.chart.suffix not in (".svg", ".png"):
        parser.error("--chart needs a name that ends in .svg or .png")
    if options.chart and not find_spec("matplotlib"):
        parser.error("--chart needs the matplotlib package")
    chosen = [
        (workload, jobs)
        for name, suite in suites.items()
        for workload in suite.workloads
        if {name, workload.name} & set(options.workloads) and (jobs := list(plan(name, workload, options)))
    ]
    runtimes = [job.runtime for _, jobs in chosen for job in jobs]
    if not runtimes:
        parser.error("none of those workloads runs on those runtimes")
    if options.in_process and (len(runtimes) > 1 or "go" in runtimes):
        parser.error("--in-process needs exactly one Python job, such as: -w round_trip -r ftgo -t 2")

    report.print_setting()
    results = Results()
    with TemporaryDirectory() as scratch:
        perform = worker.perform if options.in_process else Launcher(Path(scratch), options.limit).perform
        for workload, jobs in chosen:
            results.collect(workload, jobs, perform, options.rounds)
            report.print_table(results, workload, jobs)
    report.print_targets(results, [target for suite in suites.values() for target in suite.targets])
    report.print_problems(results)
    if options.markdown:
        options.markdown.write_text(markdown.render(results, suites))
    if options.chart:
        write_chart(results, suites, options.chart)
    return 1 if results.failed else 0


if __name__ == "__main__":
    sys.exit(main())
