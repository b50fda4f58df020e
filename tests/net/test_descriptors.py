import os

import pytest

from ftgo import context, net
from tests.support import BRIEF, parked, results


@pytest.fixture
def pipe():
    source, sink = os.pipe2(os.O_NONBLOCK)
    with open(source, "rb", 0) as reader, open(sink, "wb", 0) as writer:
        yield reader, writer


@pytest.fixture
def no_checks(monkeypatch):
    """Leaves only the poller to end a wait."""
    monkeypatch.setattr("ftgo.net._descriptors.FIRST_CHECK", 3600)


def test_each_place_can_wait_to_read(pipe, place, no_checks):
    reader, writer = pipe
    place.run_released_by(lambda: net.wait_readable(reader), lambda: writer.write(b"x"))
    net.wait_readable(reader.fileno(), timeout=0)
    assert reader.read() == b"x"


def test_each_place_can_wait_to_write(pipe, place, no_checks):
    reader, writer = pipe
    while writer.write(bytes(65536)):
        pass
    place.run_released_by(lambda: net.wait_writable(writer), reader.read)
    assert writer.write(b"x") == 1


def test_a_hang_up_wakes_every_waiter(pipe, no_checks):
    reader, writer = pipe
    waiters = [parked(net.wait_readable, reader) for _ in range(5)]
    writer.close()
    assert results(waiters) == [None] * 5


def test_a_regular_file_is_always_ready():
    with open(__file__) as file:
        assert net.wait_readable(file, timeout=0) is None


def test_a_wait_can_be_cut_short(pipe):
    for timeout in 0, BRIEF, 0.03:
        with pytest.raises(TimeoutError):
            net.wait_readable(pipe[0], timeout=timeout)
    with context.with_cancel(context.background()) as ctx:
        waiter = parked(net.wait_readable, pipe[0], ctx=ctx)
    with pytest.raises(context.Canceled):
        waiter.result()


def test_a_close_ends_the_wait(pipe):
    waiter = parked(net.wait_readable, pipe[0])
    pipe[0].close()
    with pytest.raises(OSError, match="closed"):
        waiter.result()


@pytest.mark.parametrize("count", [0, 1])
def test_a_file_that_takes_the_number_is_not_mistaken_for_the_first(count):
    first, second = os.eventfd(0), os.eventfd(count)
    waiter = parked(net.wait_readable, first)
    os.dup2(second, first)
    with pytest.raises(OSError, match="closed"):
        waiter.result()
    os.close(first)
    os.close(second)


@pytest.mark.parametrize("wait", [net.wait_readable, net.wait_writable])
def test_bad_files(pipe, wait):
    for file in "name", None, True:
        with pytest.raises(TypeError, match="file must"):
            wait(file)
    pipe[0].close()
    for file in pipe[0], -1, 1 << 30:
        with pytest.raises(OSError, match="closed"):
            wait(file)
