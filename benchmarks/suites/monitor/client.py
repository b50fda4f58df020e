"""Starts the slow server, and fetches from it with urllib."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from urllib.request import OpenerDirector, ProxyHandler, build_opener


class Client:
    def __init__(self) -> None:
        command = [sys.executable, "-m", f"{__package__}.server"]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._server.stdout
        self._url = f"http://127.0.0.1:{int(self._server.stdout.readline())}"
        self._opener: OpenerDirector = build_opener(ProxyHandler({}))

    def fetch(self, number: int) -> int:
        with self._opener.open(f"{self._url}/{number}") as response:
            return int(response.read())


@cache
def fetcher() -> Callable[[int], int]:
    """The run that warms up pays for starting the server."""
    return Client().fetch
