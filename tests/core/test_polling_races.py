"""Calls that do not wait, and timers, must give an answer that was true at some instant."""

import random

import pytest

from ftgo import DEFAULT, Chan, go, select
from ftgo.time import Ticker, Timer, after_func, sleep
from tests.support import BRIEF, NEVER, PATIENCE, filled, parked, results
from tests.sync.support import contend, scaled


def test_poll_of_a_full_channel_is_not_misled_by_its_close():
    for _ in range(scaled(2000)):
        channel = filled("item")
        polling = go(select, channel, DEFAULT)
        channel.close()
        channel.recv_ok()
        assert polling.result()[0] == 0


@pytest.mark.parametrize(
    "make_ready", [Chan.close, lambda channel: channel.send("item")], ids=["close", "send"]
)
def test_default_is_not_chosen_while_readiness_moves_between_cases(make_ready):
    for _ in range(scaled(2000)):
        first, second = filled("item"), Chan(1)
        polling = go(select, first, second, DEFAULT)
        make_ready(second)
        select(first, DEFAULT)
        assert polling.result()[0] != 2


def test_waiting_select_sends_each_of_its_values():
    channel = Chan()
    sender = go(lambda: [select(channel.sending(0), channel.sending(1))[0] for _ in range(200)])
    received = [channel.recv() for _ in range(200)]
    assert received == sender.result()
    assert set(received) == {0, 1}


@pytest.mark.parametrize("kind", [Timer, Ticker])
def test_timer_survives_being_stopped_and_reset_from_all_sides(kind):
    def work(number):
        chance = random.Random(number)
        for _ in range(scaled(500)):
            timer.reset(chance.choice([1e-6, 1e-4, NEVER]))
            select(timer, DEFAULT)
            timer.stop()

    with kind(NEVER) as timer:
        contend(work)
        assert select(timer, DEFAULT)[0] == 1
        timer.reset(BRIEF)
        timer.recv(timeout=PATIENCE)


def test_ticker_serves_every_waiter():
    with Ticker(NEVER) as ticker:
        waiters = [parked(ticker.recv) for _ in range(5)]
        ticker.reset(BRIEF)
        assert len(set(results(waiters))) == 5


def test_timer_serves_one_waiter_for_each_reset():
    timer, ticks = Timer(NEVER), Chan()
    for _ in range(3):
        parked(lambda: ticks.send(timer.recv()))
    for _ in range(3):
        timer.reset(0)
        ticks.recv()
        assert select(ticks, Timer(BRIEF))[0] == 1


def test_chain_of_timers_does_not_starve_a_sleeper(procs):
    procs(1)
    stop, ended = [], Chan()

    def again():
        ended.close() if stop else after_func(0, again)

    again()
    go(sleep, BRIEF).result(timeout=PATIENCE)
    stop.append(True)
    ended.recv_ok()
