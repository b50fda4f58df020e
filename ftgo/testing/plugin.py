"""The pytest plugin: the fixtures `bubble` and `no_leaks`, `--ftgo-shuffle`, and a dump when a test times out."""

import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from functools import partial

import pytest

from ftgo import runtime, testing


@pytest.fixture
def bubble() -> Iterator[None]:
    """Runs the test on a fake clock: see ftgo.testing.bubble."""
    with testing.bubble():
        yield


@pytest.fixture
def no_leaks() -> Iterator[None]:
    """Fails if the test leaves goroutines running."""
    with testing.no_leaks():
        yield


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ftgo").addoption(
        "--ftgo-shuffle", metavar="SEED", type=int, help="stall goroutines at random, to expose ordering bugs"
    )


def pytest_report_header(config: pytest.Config) -> list[str]:
    seed = config.getoption("ftgo_shuffle")
    return [] if seed is None else [f"ftgo: schedule shuffled with seed {seed}"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    seed = item.config.getoption("ftgo_shuffle")
    if seed is None:
        return (yield)
    # By test, so that it does not matter which worker runs it, or after what.
    with testing.shuffle(f"{seed} {item.nodeid}"):
        return (yield)


def after_dump(fail: Callable[..., object], *arguments: object) -> None:
    __tracebackhide__ = True
    if text := runtime.dump():
        print(f"Goroutines at the timeout:\n\n{text}", file=sys.stderr, flush=True)
    fail(*arguments)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_timeout_set_timer(item: pytest.Item) -> Generator[None, object, object]:
    """pytest-timeout sets a signal handler or starts a timer thread. Either is made to dump first."""
    before = signal.getsignal(signal.SIGALRM)
    result = yield
    handler = signal.getsignal(signal.SIGALRM)
    if callable(handler) and handler is not before:
        signal.signal(signal.SIGALRM, partial(after_dump, handler))
    else:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and thread.name == f"pytest_timeout {item.nodeid}":
                thread.function = partial(after_dump, thread.function)
    return result
