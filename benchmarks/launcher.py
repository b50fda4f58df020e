"""Gives each job a process of its own and a time limit."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from benchmarks.model import Job, Reading, Unsupported

HERE = Path(__file__).parent
GO_BUILD_LIMIT = 300  # seconds; the first build also compiles Go's standard library


class JobFailed(Exception):
    """A job crashed, ran out of time or gave a wrong result."""


def _output(command: list[str], folder: Path, limit: float, **variables: str) -> str:
    try:
        finished = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=limit,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise JobFailed(f"still running after {limit:g} s") from None
    status, complaint = finished.returncode, finished.stderr.strip()
    if status == Unsupported.EXIT_STATUS:
        raise Unsupported(complaint)
    if status:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise JobFailed(f"{ending}\n{complaint}".strip())
    return finished.stdout


class Launcher:
    def __init__(self, scratch: Path, limit: float) -> None:
        self._scratch = scratch
        self._limit = limit

    def perform(self, job: Job) -> list[Reading]:
        worker = [self._go_worker] if job.runtime == "go" else [sys.executable, "-m", "benchmarks.worker"]
        limit = job.seconds + job.grace + self._limit
        output = _output([*worker, json.dumps(job._asdict())], HERE.parent, limit)
        try:
            readings: list[Reading] = json.loads(output)
        except ValueError:
            raise JobFailed(f"printed {output[:200]!r} instead of its readings") from None
        return readings

    @cached_property
    def _go_worker(self) -> str:
        if not shutil.which("go"):
            raise Unsupported("go is not on PATH")
        program = str(self._scratch / "worker")
        _output(
            ["go", "build", "-buildvcs=false", "-o", program], HERE / "go", GO_BUILD_LIMIT, CGO_ENABLED="0"
        )
        return program
