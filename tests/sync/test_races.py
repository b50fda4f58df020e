"""Waiters that leave just as something is handed to them. FTGO_RACE_ITEMS=1000000 gives the long version."""

import contextlib
import operator
import os
import random
import signal
import threading
import time
from itertools import chain

import pytest

from ftgo import Chan, ChanClosed, go, runtime, select
from ftgo.context import Canceled
from ftgo.sync import Cond, RWMutex, Semaphore
from tests.support import PATIENCE, in_thread, parked, results
from tests.sync.support import LOCKS, attempt, cancellable, contend, scaled

ITEMS = int(os.environ.get("FTGO_RACE_ITEMS", scaled(20_000)))


def exclusive(make):
    def build(path):
        lock = make(path)
        return (lock.lock, lock.unlock), (lock.lock, lock.unlock)

    return build


def reader_and_writer(_):
    rw = RWMutex()
    return (rw.reader.lock, rw.reader.unlock), (rw.lock, rw.unlock)


def semaphore(_):
    permits = Semaphore(1)
    return [(permits.acquire, permits.release)] * 2


# Each gives two ways to take and release, of which the second excludes both.
SIDES = {name: exclusive(make) for name, make in LOCKS.items()} | {
    "reader": reader_and_writer,
    "Semaphore": semaphore,
}


@pytest.fixture(params=SIDES)
def sides(request, tmp_path):
    return SIDES[request.param](tmp_path / "lock")


def pass_through(take, release, **options):
    """Return whether it got in before it was cancelled."""
    try:
        take(**options)
    except Canceled:
        return False
    release()
    return True


def race(cancel, hand_over, round_number):
    match round_number % 3:
        case 0:
            cancel()
            hand_over()
        case 1:
            hand_over()
            cancel()
        case 2:
            go(cancel)
            hand_over()


@pytest.mark.parametrize("cap", [0, 1])
def test_every_item_is_received_once_while_waits_are_given_up(cap):
    channel, senders = Chan(cap), 4

    def send(number):
        chance = random.Random(number)
        for item in range(number, ITEMS, senders):
            while not attempt(lambda item=item, **options: channel.send(item, **options), chance):
                pass

    def receive(number):
        chance, items = random.Random(-1 - number), []

        def take(**options):
            item, ok = select(None, channel, **options)[1:] if number % 2 else channel.recv_ok(**options)
            if not ok:
                raise ChanClosed
            items.append(item)

        with contextlib.suppress(ChanClosed):
            while True:
                attempt(take, chance)
        return items

    receivers = go(contend, receive, 2)
    with channel:
        assert len(contend(send, 2)) == senders
    assert sorted(chain(*receivers.result())) == list(range(ITEMS))


def test_next_waiter_gets_a_lock_that_a_cancelled_one_missed(sides):
    first, (take, release) = sides
    for round_number in range(scaled(150) + 2):
        take()
        ctx = cancellable()
        leaving = parked(pass_through, *first, ctx=ctx)
        staying = parked(pass_through, take, release, timeout=PATIENCE)
        race(ctx.cancel, release, round_number)
        assert results([leaving, staying])[1]


def test_next_waiter_gets_a_signal_that_a_cancelled_one_missed():
    cond = Cond()

    def wait(**options):
        with cond:
            return pass_through(cond.wait, int, **options)

    for round_number in range(scaled(300)):
        ctx = cancellable()
        leaving, staying = parked(wait, ctx=ctx), parked(wait, timeout=PATIENCE)
        race(ctx.cancel, cond.signal, round_number)
        if leaving.result():
            assert not staying.done()
            cond.signal()
        assert staying.result()


@contextlib.contextmanager
def interrupts():
    """Give a list. While it is not empty, KeyboardInterrupt is raised once, at a random moment."""
    armed, stop = [], []

    def handle(*_):
        if armed:
            armed.clear()
            raise KeyboardInterrupt

    def press():
        chance = random.Random(0)
        while not stop:
            time.sleep(chance.random() * 1e-4)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, handle)
    pressing = in_thread(press)
    try:
        yield armed
    finally:
        stop.append(True)
        pressing.result()
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.compiled
def test_interrupted_lock_is_not_held(sides):
    (take, release), rival_side = sides
    inside, stop, caught = [], [], 0

    def rival():
        while not stop:
            rival_side[0](timeout=PATIENCE)
            inside.append(True)
            runtime.gosched()
            inside.pop()
            rival_side[1]()

    rivals = [go(rival), go(rival)]
    try:
        with interrupts() as armed:
            while caught < 1000:
                held = []
                try:
                    armed.append(True)
                    # No handler can run between the return of `take` and its record, since both are in one C call.
                    held.extend(map(operator.call, [take]))
                    armed.clear()
                except KeyboardInterrupt:
                    caught += 1
                if held:
                    assert not inside
                    release()
    finally:
        stop.append(True)
    results(rivals)
    assert go(pass_through, *rival_side, timeout=0).result()
