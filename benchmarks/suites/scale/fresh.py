"""Runs a script in a new interpreter. The job's warm-up run leaves the bytecode cached for the rest."""

import os
import subprocess
import sys

from benchmarks.model import Reading

TIMED_IMPORT = """
import sys, time
is_new = "{package}" not in sys.modules
started = time.perf_counter()
import {package}
print(int(is_new), time.perf_counter() - started)
"""


def output_of(script: str) -> str:
    caching = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output([sys.executable, "-c", script], env=caching, text=True)


def time_import(package: str) -> Reading:
    """The checksum is 0 if the interpreter's own start-up has already paid for the import."""
    is_new, seconds = output_of(TIMED_IMPORT.format(package=package)).split()
    return {"checksum": int(is_new), "import_ms": 1e3 * float(seconds)}
