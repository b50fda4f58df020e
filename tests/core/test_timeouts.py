"""`timeout=`, on every call that takes it."""

from datetime import timedelta

import pytest

from ftgo import Chan, go, select, testing
from ftgo.time import Ticker, Timer, after_func, now
from tests.support import BRIEF, NEVER, filled, parked

WAITS = {
    "send": lambda things, timeout: things.empty.send(1, timeout=timeout),
    "send full": lambda things, timeout: things.full.send(1, timeout=timeout),
    "recv": lambda things, timeout: things.empty.recv(timeout=timeout),
    "recv_ok": lambda things, timeout: things.empty.recv_ok(timeout=timeout),
    "sender": lambda things, timeout: things.empty.sender.send(1, timeout=timeout),
    "receiver": lambda things, timeout: things.empty.receiver.recv(timeout=timeout),
    "select": lambda things, timeout: select(things.empty, things.full.sending(1), timeout=timeout),
    "select nothing": lambda things, timeout: select(timeout=timeout),
    "result": lambda things, timeout: things.goroutine.result(timeout=timeout),
    "wait": lambda things, timeout: things.goroutine.wait(timeout=timeout),
    "timer": lambda things, timeout: things.timer.recv(timeout=timeout),
    "ticker": lambda things, timeout: things.ticker.recv(timeout=timeout),
}
every_wait = pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)


class Things:
    def __init__(self, gate, timer, ticker):
        self.empty, self.full = Chan(), filled("first")
        self.goroutine, self.timer, self.ticker = go(gate.recv_ok), timer, ticker


@pytest.fixture
def things():
    """One of everything that can be waited for, none of it ready."""
    with Chan() as gate, Timer(NEVER) as timer, Ticker(NEVER) as ticker:
        yield Things(gate, timer, ticker)


@every_wait
def test_expires_without_effect(place, things, wait):
    start = now()
    for timeout in (0, -1, timedelta(seconds=-1), BRIEF, timedelta(seconds=BRIEF)):
        with pytest.raises(TimeoutError):
            place.run(lambda timeout=timeout: wait(things, timeout))
    assert now() - start >= 1.99 * BRIEF
    assert not things.empty.try_send("for a dead receiver")
    assert things.full.recv() == "first"
    with pytest.raises(TimeoutError):
        select(things.empty, things.full, things.goroutine, timeout=0)


@every_wait
def test_expires_exactly_on_time(bubble, things, wait):
    for timeout, time in [(0, 0), (-1, 0), (60, 60), (timedelta(minutes=2), 180)]:
        with pytest.raises(TimeoutError):
            go(wait, things, timeout).result()
        assert now() == time


@every_wait
@pytest.mark.parametrize(
    ("timeout", "error"), [(float("nan"), ValueError), ("1", TypeError), (1j, TypeError)]
)
def test_bad_timeout(things, wait, timeout, error):
    with pytest.raises(error, match="timeout"):
        wait(things, timeout)


def test_bad_timeout_is_refused_even_when_ready():
    channel = filled(1, cap=2)
    for wait in (channel.recv, lambda timeout: channel.send(2, timeout=timeout)):
        with pytest.raises(ValueError, match="timeout"):
            wait(timeout=float("nan"))
    assert len(channel) == 1


def test_timeout_is_keyword_only():
    channel = filled(1, cap=2)
    for call in (lambda: channel.recv(1), lambda: channel.send(1, 1), lambda: go(int).result(1)):
        with pytest.raises(TypeError):
            call()


def test_zero_tries_once(place):
    channel = Chan(1)
    assert place.run(lambda: (channel.send(1, timeout=0), channel.recv(timeout=0))) == (None, 1)


@pytest.mark.parametrize("timeout", [None, NEVER, float("inf"), 1e300, 10**30, timedelta.max], ids=repr)
def test_long_timeouts_wait(place, timeout):
    channel = Chan()
    assert place.run_released_by(lambda: channel.recv(timeout=timeout), lambda: channel.send(1)) == 1


def test_expired_waiter_leaves_the_middle_of_the_queue(bubble):
    channel = Chan()
    first = parked(channel.recv)
    middle = parked(channel.recv, timeout=60)
    last = parked(channel.recv)
    middle.wait()
    channel.send(1)
    channel.send(2)
    assert (first.result(), last.result()) == (1, 2)
    with pytest.raises(TimeoutError):
        middle.result()


def test_timeout_of_a_finished_wait_does_not_end_the_next(place):
    first, second = Chan(), Chan()

    def wait_twice():
        with testing.bubble():
            after_func(1, first.send, 1)
            first.recv(timeout=60)
            return select(second, Timer(120))[0], now()

    assert place.run(wait_twice) == (1, 121)
