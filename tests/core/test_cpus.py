"""The cgroup quota, read from a made-up file system."""

import pytest

from ftgo._core.cpus import quota_cores

FOLDERS = {"root": "", "outer": "outer/", "inner": "outer/inner/"}


def v2(**limits):
    """A process in /outer/inner, with `cpu.max` at the levels named."""
    files = {f"sys/fs/cgroup/{FOLDERS[level]}cpu.max": text for level, text in limits.items()}
    return {"proc/self/cgroup": "0::/outer/inner", **files}


def v1(mount, **quotas):
    """The same with quotas against a period of 100,000, among other controllers."""
    files = {"proc/self/cgroup": f"5:cpuset:/other\n4:{mount}:/outer/inner\n3:memory:/other\n0::/"}
    for level, quota in quotas.items():
        files[f"sys/fs/cgroup/{mount}/{FOLDERS[level]}cpu.cfs_quota_us"] = str(quota)
        files[f"sys/fs/cgroup/{mount}/{FOLDERS[level]}cpu.cfs_period_us"] = "100000"
    return files


LAYOUTS = {
    "nothing": ({}, None),
    "v2 no controller": (v2(), None),
    "v2 unlimited": (v2(inner="max 100000"), None),
    "v2 whole": (v2(inner="300000 100000"), 3),
    "v2 rounds up": (v2(inner="150000 100000"), 2),
    "v2 tiny": (v2(inner="1000 100000"), 1),
    "v2 other period": (v2(inner="100000 25000"), 4),
    "v2 ancestor smaller": (v2(outer="200000 100000", inner="800000 100000"), 2),
    "v2 ancestor larger": (v2(outer="800000 100000", inner="200000 100000"), 2),
    "v2 only ancestor limited": (v2(outer="200000 100000", inner="max 100000"), 2),
    "v2 container sees only its root": (v2(root="150000 100000"), 2),
    "v2 garbage": (v2(inner="banana"), None),
    "v2 empty": (v2(inner=""), None),
    "v2 zero period": (v2(inner="100000 0"), None),
    "garbled membership": ({"proc/self/cgroup": "banana"}, None),
    "v1 unlimited": (v1("cpu,cpuacct", inner=-1), None),
    "v1 rounds up": (v1("cpu,cpuacct", inner=150_000), 2),
    "v1 mounted alone": (v1("cpu", inner=300_000), 3),
    "v1 ancestor smaller": (v1("cpu", root=-1, outer=100_000, inner=400_000), 1),
    "v1 container sees only its root": (v1("cpu,cpuacct", root=250_000), 3),
}


@pytest.mark.parametrize(("files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_quota(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quota_cores(tmp_path) == expected
