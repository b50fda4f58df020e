"""Timers. The fake clock gives exact times; tests of the Ps' timer heaps and of plain threads keep the real one."""

import contextvars
import time
import weakref
from datetime import timedelta

import pytest

from ftgo import DEFAULT, Chan, go, runtime, select, testing
from ftgo.time import Ticker, Timer, after, after_func, now, sleep
from tests.support import (
    BRIEF,
    NEVER,
    PATIENCE,
    Thing,
    assert_freed,
    iterate,
    parked,
    results,
    retained,
    throw,
)

both_kinds = pytest.mark.parametrize("kind", [Timer, Ticker])
# Allows for rounding between float seconds and the runtime's clock.
ROUNDING = 1e-6
MINUTE = 60


def is_silent(timer):
    """Whether nothing arrives for longer than any brief timer takes."""
    sleep(2 * BRIEF)
    return select(timer, DEFAULT)[0] == 1


def in_bubble(fn):
    with testing.bubble():
        return fn()


def test_now_counts_seconds():
    outer_start, start = time.monotonic(), now()
    time.sleep(BRIEF)
    elapsed, outer_elapsed = now() - start, time.monotonic() - outer_start
    assert BRIEF - ROUNDING <= elapsed <= outer_elapsed + ROUNDING


@pytest.mark.parametrize("duration", [BRIEF, timedelta(seconds=BRIEF)], ids=repr)
def test_sleep_is_never_short(place, duration):
    start = now()
    assert place.run(lambda: sleep(duration)) is None
    assert now() - start >= BRIEF - ROUNDING


@pytest.mark.parametrize("duration", [MINUTE, timedelta(minutes=1)], ids=repr)
def test_sleep_lasts_its_duration(bubble, duration):
    sleep(duration)
    assert now() == MINUTE


@pytest.mark.parametrize("duration", [0, -NEVER, float("-inf"), timedelta(days=-1)], ids=repr)
def test_negative_duration_counts_as_zero(place, duration):
    def wait():
        sleep(duration)
        return Timer(duration).recv()

    start = now()
    assert place.run(wait) >= start - ROUNDING
    assert place.run(lambda: in_bubble(wait)) == 0


@pytest.mark.parametrize("make", [Timer, after])
def test_timer_fires_once_with_the_time(place, make):
    start, timer = now(), make(BRIEF)
    assert isinstance(timer, Timer)
    assert start + BRIEF - ROUNDING <= place.run(lambda: timer.recv()) <= now()
    assert is_silent(timer)
    assert timer.stop() is False


def test_short_timer_overtakes_a_long_one(place):
    with Timer(NEVER) as slow:
        waiter = parked(slow.recv)
        assert place.run(lambda: select(waiter, Timer(BRIEF)))[0] == 1
        slow.reset(0)
        waiter.wait()


def test_many_timers_each_fire_on_time_or_later():
    def lateness(duration):
        start = now()
        return Timer(duration).recv() - start - duration

    assert min(results(go(lateness, number * 37 % 100 / 5000) for number in range(200))) >= -ROUNDING


@both_kinds
def test_stop_says_whether_it_was_running(kind):
    timer = kind(NEVER)
    assert (timer.stop(), timer.stop()) == (True, False)
    assert (timer.reset(NEVER), timer.reset(NEVER), timer.stop()) == (False, True, True)


def test_stop_discards_a_value_that_nobody_received(bubble):
    timer = Timer(0)
    sleep(MINUTE)
    assert timer.stop() is True
    assert is_silent(timer)


@both_kinds
def test_reset_discards_a_value_that_nobody_received(bubble, kind):
    with kind(MINUTE) as timer:
        sleep(2 * MINUTE)
        assert timer.reset(NEVER) is True
        assert is_silent(timer)


def test_no_stale_value_however_reset_races_with_firing(place):
    def stale_values():
        stale = 0
        with Timer(NEVER) as timer:
            for turn in range(300):
                timer.reset(turn % 30 * 1e-6)
                runtime.gosched() if runtime.current() else time.sleep(0)
                timer.reset(NEVER)
                stale += select(timer, DEFAULT)[2]
        return stale

    assert place.run(stale_values) == 0


@both_kinds
def test_reset_reaches_a_waiting_receiver(place, kind):
    start = now()
    with kind(NEVER) as timer:
        assert place.run_released_by(lambda: timer.recv(), lambda: timer.reset(BRIEF)) >= start


def test_timer_can_be_used_again(bubble):
    timer = Timer(MINUTE)
    assert timer.recv() == MINUTE
    assert timer.reset(timedelta(minutes=2)) is False
    assert timer.recv() == 3 * MINUTE


@both_kinds
def test_with_stops(kind):
    timer = kind(NEVER)
    with timer as entered:
        assert entered is timer
    assert timer.stop() is False


def test_after_func_runs_in_a_goroutine_with_the_callers_context(place):
    variable, calls, start = contextvars.ContextVar("variable"), Chan(), now()

    def callback(*args, **kwargs):
        calls.send((args, kwargs, variable.get(None), runtime.current() is not None))

    def schedule():
        variable.set("caller")
        return after_func(BRIEF, callback, 1, timeout=2, ctx=3)

    timer = place.run(schedule)
    assert calls.recv() == ((1,), {"timeout": 2, "ctx": 3}, "caller", True)
    assert now() - start >= BRIEF - ROUNDING
    assert timer.stop() is False


def test_after_func_can_be_stopped_and_reset(bubble):
    calls = Chan(5)
    timer = after_func(NEVER, lambda: calls.send(now()))
    assert (timer.stop(), timer.reset(0), calls.recv()) == (True, False, 0)
    assert (timer.reset(MINUTE), calls.recv()) == (False, MINUTE)
    sleep(2 * NEVER)
    assert len(calls) == 0


def test_after_func_runs_exactly_when_stop_fails():
    calls = Chan(300)
    missed = [n for n in range(300) if not after_func(n % 10 * 1e-6, calls.send, n).stop()]
    assert sorted(calls.recv() for _ in missed) == missed
    assert is_silent(calls)


def test_after_func_needs_no_handle_and_reports_failure(bubble, reports):
    after_func(MINUTE, throw, KeyError("from a timer"))
    sleep(2 * MINUTE)
    assert reports.get(timeout=PATIENCE).exc_value.args == ("from a timer",)


@pytest.mark.parametrize("fn", [None, lambda: (yield)], ids=["None", "generator"])
def test_after_func_refuses_what_would_never_run(fn):
    with pytest.raises(TypeError):
        after_func(NEVER, fn)


def test_ticker_is_iterated_until_stopped(place):
    def collect():
        ticker, ticks = Ticker(MINUTE), []
        for tick in ticker:
            ticks.append(tick)
            if len(ticks) == 3:
                ticker.stop()
        return ticks

    assert place.run(lambda: in_bubble(collect)) == [MINUTE, 2 * MINUTE, 3 * MINUTE]


def test_real_ticks_are_never_early(place):
    start = now()
    with Ticker(BRIEF) as ticker:
        first, second, third = place.run(lambda: [ticker.recv() - start for _ in range(3)])
    assert BRIEF - ROUNDING <= first < second < third
    assert third >= 3 * BRIEF - ROUNDING


def test_stop_ends_a_waiting_iteration(place):
    ticker = Ticker(NEVER)
    assert place.run_released_by(lambda: iterate(ticker), ticker.stop) == []


def test_ticker_drops_ticks_for_a_slow_receiver(bubble):
    with Ticker(MINUTE) as ticker:
        sleep(10.5 * MINUTE)
        assert [ticker.recv() / MINUTE for _ in range(4)] == [1, 11, 12, 13]


@pytest.mark.parametrize("period", [0, -1, timedelta(0)], ids=repr)
def test_ticker_needs_a_positive_period(period):
    with pytest.raises(ValueError, match="period"):
        Ticker(period)
    with Ticker(NEVER) as ticker, pytest.raises(ValueError, match=r"period|duration"):
        ticker.reset(period)


@pytest.mark.parametrize(
    ("value", "error"), [(float("nan"), ValueError), ("1", TypeError), (None, TypeError)]
)
def test_bad_duration(value, error):
    with Timer(NEVER) as timer:
        for call in (sleep, after, Timer, timer.reset, lambda duration: after_func(duration, int)):
            with pytest.raises(error, match="duration"):
                call(value)
        assert timer.stop() is True
    with pytest.raises(error, match="period"):
        Ticker(value)


def test_stopped_callback_is_freed_with_its_timer():
    thing = Thing()
    reference = weakref.ref(thing)
    assert after_func(NEVER, id, thing).stop()
    del thing
    assert_freed(reference)


@pytest.mark.parametrize(
    "abandon",
    [lambda: Timer(NEVER), lambda: Ticker(NEVER), lambda: after_func(NEVER, int).stop()],
    ids=["running timer", "running ticker", "stopped callback"],
)
def test_abandoned_timers_take_no_memory(abandon):
    abandon()
    assert retained(lambda: sum(abandon() is None for _ in range(5000))) < 100_000
