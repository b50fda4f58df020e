"""How many cores the process may use."""

import os
import sys
from collections.abc import Iterator


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def parallel_cores() -> int:
    """How many threads can run Python at once."""
    return 1 if sys._is_gil_enabled() else usable_cores()


def default_procs() -> int:
    setting = os.environ.get("FTGO_MAXPROCS", "").strip()
    if not setting:
        return min(parallel_cores(), quota_cores("/") or usable_cores())
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"FTGO_MAXPROCS must be a whole number of at least 1, not {setting!r}")
    return int(setting)


def quota_cores(root: str | os.PathLike[str]) -> int | None:
    """The tightest CPU quota of the process's control groups, rounded up to whole cores, or None."""
    limits = []
    for folder in cgroup_folders(os.fspath(root)):
        version_1 = read(f"{folder}/cpu.cfs_quota_us") + " " + read(f"{folder}/cpu.cfs_period_us")
        match (read(f"{folder}/cpu.max") or version_1).split():
            case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                limits.append(max(1, -(-int(quota) // int(period))))
    return min(limits, default=None)


def cgroup_folders(root: str) -> Iterator[str]:
    """The process's groups that can limit CPU, and their ancestors: a container often sees only the top one."""
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            parts = path.strip("/").split("/")
            for mount in {controllers, controllers and "cpu"}:
                for depth in range(len(parts) + 1):
                    yield "/".join([root, "sys/fs/cgroup", mount, *parts[:depth]])


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
