"""The memory and threads of this process as Linux counts them, so that no runtime reports on itself."""

import os
from pathlib import Path

from benchmarks.model import Reading, Unsupported

STATUS = Path("/proc/self/status")


def _status(name: str, file: Path = STATUS) -> int:
    if not STATUS.exists():
        raise Unsupported(f"needs Linux's {STATUS}")
    fields = dict(line.split(":", 1) for line in file.read_text().splitlines())
    return int(fields[name].split()[0])


def resident_bytes() -> int:
    return _status("VmRSS") * 1024


def thread_count() -> int:
    return _status("Threads")


def wake_ups() -> int:
    """How often the threads other than the main one have gone to sleep, which each does after a wake-up."""
    if thread_count() == 1:
        return 0
    others = [task for task in (STATUS.parent / "task").iterdir() if int(task.name) != os.getpid()]
    return sum(_status("voluntary_ctxt_switches", task / "status") for task in others)


def census(bytes_before: int, tasks: int) -> Reading:
    """Resident bytes gained per task, and the threads that there are now."""
    return {"bytes": (resident_bytes() - bytes_before) / tasks, "threads": thread_count()}
