import queue
import threading

import pytest

from ftgo import runtime
from ftgo._core import PURE, SUPPLIER

pytest.register_assert_rewrite("tests.support")

from tests.support import PLACES, REWRITING, until  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "light: needs light waits, so it is skipped under FTGO_REWRITE=0")
    config.addinivalue_line(
        "markers", "compiled: needs the compiled core, so it is skipped under FTGO_PURE=1"
    )
    config.addinivalue_line("markers", "heavy: too slow for FTGO_ATOMICS=atomics, so it is skipped there")


def pytest_runtest_setup(item):
    if item.get_closest_marker("light") and not REWRITING:
        pytest.skip("every wait is bound")
    if item.get_closest_marker("compiled") and PURE:
        pytest.skip("handlers and finalizers can run in the middle of the interpreted core")
    if item.get_closest_marker("heavy") and SUPPLIER != "native":
        pytest.skip("too slow on the atomics package")


@pytest.fixture(autouse=True)
def reports(monkeypatch):
    """What reaches threading.excepthook. A test fails if it leaves a report or a goroutine behind."""
    received = queue.SimpleQueue()
    monkeypatch.setattr(threading, "excepthook", received.put)
    before = runtime.num_goroutine()
    yield received
    until(lambda: runtime.num_goroutine() <= before)
    assert received.empty(), f"unexpected failure: {received.get().exc_value!r}"


@pytest.fixture(params=PLACES)
def place(request):
    """Each place that code can wait in."""
    return PLACES[request.param]


@pytest.fixture
def procs():
    """`gomaxprocs`, put back after the test."""
    before = runtime.gomaxprocs()
    yield runtime.gomaxprocs
    runtime.gomaxprocs(before)


@pytest.fixture
def one_proc(procs):
    procs(1)
