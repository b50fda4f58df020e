"""The server's side of the load generator in go/load.

A server listens, makes a `Load`, and echoes on each of the connections that it expects. One more connection then says
that the load is over, with all the others still open. The server calls `take_census`, closes that last connection and
returns `reading()`. As the generator exits, it resets the rest.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
from typing import Literal

from benchmarks.census import census, resident_bytes
from benchmarks.launcher import HERE
from benchmarks.model import Reading, Unsupported

SPARE_DESCRIPTORS = 100

type Mode = Literal["busy", "idle"]


def allow_descriptors(count: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count:
        raise Unsupported(f"needs {count} descriptors, and the hard limit is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Load:
    def __init__(self, port: int, connections: int, mode: Mode) -> None:
        if sys.platform != "linux" or not shutil.which("go"):
            raise Unsupported("the load generator needs Linux, and go on PATH")
        allow_descriptors(connections + SPARE_DESCRIPTORS)
        self._generator = subprocess.Popen(
            ["go", "run", "-buildvcs=false", "./load", str(port), str(connections), mode],
            cwd=HERE / "go",
            env=os.environ | {"CGO_ENABLED": "0"},
            stdout=subprocess.PIPE,
        )
        self._connections = connections
        self._bytes_before = resident_bytes()
        self._census: Reading = {}

    def take_census(self) -> None:
        self._census = census(self._bytes_before, self._connections)

    def reading(self) -> Reading:
        output, _ = self._generator.communicate()
        if self._generator.returncode:
            raise RuntimeError("the load generator failed")
        measured: Reading = json.loads(output)
        return measured | self._census
