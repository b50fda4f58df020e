"""Random traffic in which every item that was sent must be received exactly once.

FTGO_STRESS_SECONDS sets how long it runs, and FTGO_STRESS_SEED the first round's seed.
"""

import contextlib
import itertools
import os
import random
import time
from collections import Counter

import pytest

from ftgo import DEFAULT, Chan, ChanClosed, ChanFailed, go, runtime, select
from tests.support import PATIENCE, bound, in_thread

SECONDS = float(os.environ.get("FTGO_STRESS_SECONDS", "2"))
FIRST_SEED = int(os.environ.get("FTGO_STRESS_SEED", "0"))
# Waits with no timeout expose lost wake-ups; the short ones expire at about the time of a hand-over.
TIMEOUTS = [None, None, 0, 1e-6, 1e-5, 1e-4, 1e-3]
CAPACITIES = [0, 0, 0, 1, 2, 16]


def close(channel, cause=None):
    with contextlib.suppress(ChanClosed):
        channel.close(cause)


class Worker:
    """Logs each transfer as (channel, (worker's name, serial number))."""

    def __init__(self, name, seed, channels):
        self.name, self.random, self.channels = name, random.Random(f"{seed} {name}"), channels
        self.serials, self.sent, self.received = itertools.count(), [], []
        self.timeouts, self.stopping = 0, False

    def run(self):
        steps = [self.send, self.try_send, self.recv, self.recv_ok, self.select, self.select]
        while not self.stopping:
            try:
                self.random.choice(steps)(self.random.choice(self.channels), self.random.choice(TIMEOUTS))
            except TimeoutError:
                self.timeouts += 1
            except (ChanClosed, ChanFailed):
                runtime.gosched()
            if self.random.random() < 0.0005:
                close(self.random.choice(self.channels))

    def new_item(self):
        return self.name, next(self.serials)

    def send(self, channel, timeout):
        channel.send(item := self.new_item(), timeout=timeout)
        self.sent.append((channel, item))

    def try_send(self, channel, _):
        if channel.try_send(item := self.new_item()):
            self.sent.append((channel, item))

    def recv(self, channel, timeout):
        self.received.append((channel, channel.recv(timeout=timeout)))

    def recv_ok(self, channel, timeout):
        item, ok = channel.recv_ok(timeout=timeout)
        if ok:
            self.received.append((channel, item))

    def select(self, first, timeout):
        channels = [first, *self.random.choices(self.channels, k=self.random.randrange(4))]
        items = [self.new_item() if self.random.random() < 0.5 else None for _ in channels]
        cases = [c.sending(item) if item else c for c, item in zip(channels, items, strict=True)]
        index, value, ok = select(*cases, self.random.choice([None, None, None, DEFAULT]), timeout=timeout)
        if ok and items[index]:
            self.sent.append((channels[index], items[index]))
        elif ok:
            self.received.append((channels[index], value))


def drain(channel):
    return [(channel, channel.recv(timeout=0)) for _ in range(len(channel))]


def play_round(seed):
    """Return how many items were delivered and how many waits timed out."""
    chance = random.Random(seed)
    runtime.gomaxprocs(chance.choice([1, 2, 3, 4, 64]))
    channels = [Chan(chance.choice(CAPACITIES)) for _ in range(chance.randint(1, 4))]
    retired = []
    starters = [go] * 8 + [lambda fn: go(bound, fn), in_thread] * 2
    workers = [Worker(name, seed, channels) for name in range(len(starters))]
    running = [start(worker.run) for start, worker in zip(starters, workers, strict=True)]
    try:
        for _ in range(20):
            time.sleep(chance.random() * 0.004)
            slot = chance.randrange(len(channels))
            retired.append(channels[slot])
            channels[slot] = Chan(chance.choice(CAPACITIES))
            close(retired[-1], chance.choice([None, OSError()]))
    finally:
        for worker in workers:
            worker.stopping = True
        for channel in channels:
            close(channel)
    for handle in running:
        handle.result(timeout=PATIENCE)

    logs = [worker.received for worker in workers] + [drain(channel) for channel in retired + channels]
    sent = Counter(entry for worker in workers for entry in worker.sent)
    received = Counter(itertools.chain(*logs))
    assert not sent - received, f"lost with seed {seed}"
    assert not received - sent, f"duplicated, or sent by a call that failed, with seed {seed}"
    for log in logs:
        latest = {}
        for channel, (name, serial) in log:
            assert serial > latest.get((channel, name), -1), f"reordered with seed {seed}"
            latest[channel, name] = serial
    return Counter(items=sent.total(), timeouts=sum(worker.timeouts for worker in workers))


@pytest.mark.timeout(SECONDS + 4 * PATIENCE)
@pytest.mark.usefixtures("procs")
def test_every_item_is_delivered_exactly_once():
    deadline, totals, seeds = time.monotonic() + SECONDS, Counter(), itertools.count(FIRST_SEED)
    while time.monotonic() < deadline or totals["items"] < 1000:
        totals += play_round(next(seeds))
    print(dict(totals))
    assert totals["timeouts"] > 0
