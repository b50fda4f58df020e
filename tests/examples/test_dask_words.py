import json
import sys
from pathlib import Path

import pytest

from tests.examples.support import EXAMPLES, HOST
from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="Dask is installed for 3.14t only")


def test_tasks_are_goroutines_locally_and_on_two_worker_processes(tmp_path):
    files = [tmp_path / f"{number}.txt" for number in range(6)]
    for number, file in enumerate(files):
        file.write_text("Go, go! " + "café " * number, encoding="utf-8")

    finished = run_python(Path(__file__).with_name("dask_cluster.py"), EXAMPLES / "dask_words.py", *files)

    report = json.loads(finished.stdout)
    assert report["local"].split() == report["cluster"].split() == ["15", "café", "12", "go"]
    assert report["readers"] == [True] * len(files)  # once each: on the cluster, the workers read them
    assert [probe["goroutine"] for probe in report["probes"]] == [True, True]
    assert [probe["worker"] for probe in report["probes"]] == report["workers"]
    assert len({report["pid"], *(probe["pid"] for probe in report["probes"])}) == 3
    assert report["failure"].startswith("ValueError")
    assert set(report["hosts"]) == {HOST}
