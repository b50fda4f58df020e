import socket
from contextlib import ExitStack

import pytest

from tests.examples.support import HOST, Site


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site(cleanup):
    """Starts a `Site` that lasts until the end of the test."""

    def start(respond):
        server = cleanup.enter_context(Site(respond))
        cleanup.callback(server.shutdown)
        return server

    return start


@pytest.fixture
def refusing(cleanup):
    """A HOST:PORT that refuses connections. It stays bound, so that nothing else can take it."""
    sock = cleanup.enter_context(socket.socket())
    sock.bind((HOST, 0))
    return f"{HOST}:{sock.getsockname()[1]}"
