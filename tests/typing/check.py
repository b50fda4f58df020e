"""Checks that mypy and pyright object to every line of some programs that ends in `# wrong`, and to no other.

Usage: check.py PYTHON PROGRAM..., where PYTHON has ftgo installed and this interpreter has the two checkers.
"""

import json
import subprocess
import sys
from pathlib import Path

type Objections = dict[tuple[str, int], str]


def run(*arguments: str) -> str:
    process = subprocess.run([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, text=True)
    if process.returncode > 1 or not process.stdout:
        sys.exit(f"{arguments[0]} did not run: {process.stdout}")
    return process.stdout


def mypy(python: str, programs: list[str]) -> Objections:
    output = run("mypy", "--strict", "--output=json", f"--python-executable={python}", *programs)
    found = [json.loads(line) for line in output.splitlines() if line]
    return {(Path(each["file"]).name, each["line"]): each["message"] for each in found}


def pyright(python: str, programs: list[str]) -> Objections:
    found = json.loads(run("pyright", "--outputjson", "--pythonpath", python, *programs))[
        "generalDiagnostics"
    ]
    return {(Path(each["file"]).name, each["range"]["start"]["line"] + 1): each["message"] for each in found}


def main(python: str, *programs: str) -> int:
    marked = {
        (Path(program).name, number)
        for program in programs
        for number, line in enumerate(Path(program).read_text().splitlines(), 1)
        if line.endswith("# wrong")
    }
    faults = 0
    for checker in (mypy, pyright):
        objections = checker(python, list(programs))
        print(f"{checker.__name__} caught {len(marked & objections.keys())} of {len(marked)} mistakes")
        for name, number in sorted(marked ^ objections.keys()):
            print(f"  {name}:{number}: {objections.get((name, number), 'not caught')}")
            faults += 1
    return 1 if faults or not marked else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
