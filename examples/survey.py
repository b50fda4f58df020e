"""Survey the Python files under a folder: their size, what they import most, and their longest functions.

One goroutine walks the folder, several parse, and the main thread adds up what they find:

    find_files --paths--> parse_files (two per P) --findings--> survey
"""

import argparse
import ast
import heapq
import io
import sys
import sysconfig
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ftgo import Chan, Receiver, Sender, go, runtime
from ftgo.time import now

TOP = 10  # rows in each ranking
BACKLOG = 64  # how far one stage may run ahead of the next
PARSERS_PER_P = 2  # one can parse while the other waits for the disk


class Function(NamedTuple):
    lines: int
    name: str
    path: Path
    first_line: int


class Parsed(NamedTuple):
    lines: int
    imports: set[str]
    functions: list[Function]


class Skipped(NamedTuple):
    path: Path
    reason: str


@dataclass
class Totals:
    files: int = 0
    lines: int = 0
    importers: Counter[str] = field(default_factory=Counter)
    functions: list[Function] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, finding: Parsed | Skipped) -> None:
        if isinstance(finding, Skipped):
            self.skipped.append(finding)
        else:
            self.files += 1
            self.lines += finding.lines
            self.importers.update(finding.imports)
            self.functions += finding.functions


def examine(path: Path) -> Parsed | Skipped:
    try:
        if not path.is_file():  # reading a named pipe would never end
            return Skipped(path, "not a regular file")
        source = path.read_bytes()
        tree = ast.parse(source, path.name)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        # The last two are how the parser refuses code that is nested too deeply.
        return Skipped(path, f"{type(error).__name__}: {error}")

    imports: set[str] = set()
    functions = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                imports.update(alias.name.partition(".")[0] for alias in names)
            case ast.ImportFrom(str(module), level=0):
                imports.add(module.partition(".")[0])
            case ast.FunctionDef(end_lineno=int(last)) | ast.AsyncFunctionDef(end_lineno=int(last)):
                functions.append(Function(last - node.lineno + 1, node.name, path, node.lineno))
    return Parsed(len(source.splitlines()), imports, functions)


def find_files(folder: Path, paths: Sender[Path], findings: Sender[Parsed | Skipped]) -> None:
    def report_unreadable(error: OSError) -> None:
        findings.send(Skipped(Path(error.filename), f"cannot list the folder: {error.strerror}"))

    with paths:
        for parent, _, names in folder.walk(on_error=report_unreadable):
            for name in names:
                if name.endswith(".py"):
                    paths.send(parent / name)


def parse_files(paths: Receiver[Path], findings: Sender[Parsed | Skipped]) -> None:
    for path in paths:
        findings.send(examine(path))


def run_stages(folder: Path, findings: Sender[Parsed | Skipped]) -> None:
    with findings:  # closed when the parsers end; if one fails, the receiver gets its error
        paths = Chan[Path](BACKLOG)
        go(find_files, folder, paths.sender, findings)
        count = PARSERS_PER_P * runtime.gomaxprocs()
        parsers = [go(parse_files, paths.receiver, findings) for _ in range(count)]
        for parser in parsers:
            parser.result()


def survey(folder: Path, procs: int) -> tuple[Totals, float]:
    """Run the pipeline on `procs` Ps, and return its totals and the seconds it took."""
    runtime.gomaxprocs(procs)
    started = now()
    findings = Chan[Parsed | Skipped](BACKLOG)
    go(run_stages, folder, findings.sender)
    totals = Totals()
    for finding in findings:
        totals.add(finding)
    return totals, now() - started


def print_totals(folder: Path, totals: Totals) -> None:
    print(f"{folder}: {totals.files:,} files, {totals.lines:,} lines, {len(totals.functions):,} functions")
    if totals.importers:
        print("\nImported by the most files:")
        for module, count in sorted(totals.importers.items(), key=lambda item: (-item[1], item[0]))[:TOP]:
            print(f"  {count:6,}  {module}")
    if totals.functions:
        print("\nLongest functions, in lines:")
        for lines, name, path, first_line in heapq.nlargest(TOP, totals.functions):
            print(f"  {lines:6,}  {name}  {path.relative_to(folder)}:{first_line}")
    if totals.skipped:
        print(f"\nSkipped {len(totals.skipped):,}:")
        for path, reason in sorted(totals.skipped):
            print(f"  {path.relative_to(folder)}: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Survey the Python files under a folder.")
    parser.add_argument(
        "folder", nargs="?", type=Path, default=sysconfig.get_path("stdlib"), help="default: %(default)s"
    )
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    warnings.simplefilter("ignore", SyntaxWarning)  # these would be about the surveyed code
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid text

    # All Ps go first, so that a cold disk cache cannot flatter the speed-up.
    procs = runtime.gomaxprocs()
    totals, on_all = survey(folder, procs)
    if not totals.files and not totals.skipped:
        sys.exit(f"There are no .py files under {folder}.")
    print_totals(folder, totals)
    if procs == 1:
        print(f"\nTime: {on_all:.2f} s on 1 P, which is all there are")
    else:
        _, on_one = survey(folder, 1)
        print(f"\nTime: {on_one:.2f} s on 1 P, {on_all:.2f} s on {procs} Ps ({on_one / on_all:.2f}x)")


if __name__ == "__main__":
    main()
