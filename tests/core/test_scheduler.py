import itertools
import threading

import pytest

from ftgo import Chan, go, runtime
from ftgo.time import sleep
from tests.support import (
    BRIEF,
    REWRITING,
    bound,
    in_thread,
    iterate,
    pause,
    results,
    settle,
    spin_until,
    until,
)


@pytest.mark.parametrize("count", [2, 4])
def test_every_proc_runs_at_once(procs, count):
    procs(count)
    arrived = []

    def meet():
        arrived.append(threading.get_native_id())
        spin_until(lambda: len(arrived) == count)

    results(go(meet) for _ in range(count))
    assert len(set(arrived)) == count


@pytest.mark.parametrize("children", [1, 100], ids=["runnext", "ring"])
def test_idle_proc_steals_from_a_busy_one(procs, children):
    procs(2)

    def parent():
        ran = []
        for number in range(children):
            go(ran.append, number)
        spin_until(lambda: len(ran) == children)
        return sorted(ran)

    before = runtime.stats().steals
    for _ in range(10):
        assert go(parent).result() == list(range(children))
    assert runtime.stats().steals > before


@pytest.mark.light
def test_started_goroutine_moves_to_another_thread(procs):
    procs(2)

    def mover(channel):
        first = threading.get_native_id()
        channel.recv()
        return first != threading.get_native_id()

    def waker(channel, goroutine):
        channel.send(None)
        spin_until(goroutine.done)

    def moved():
        channel = Chan()
        goroutine = go(mover, channel)
        settle()
        go(waker, channel, goroutine).result()
        return goroutine.result()

    until(moved)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("children", [256, 257, 258, 5000])
def test_ring_overflow_runs_each_goroutine_once(procs, count, children):
    procs(count)
    ran = []
    results(go(lambda: [go(ran.append, number) for number in range(children)]).result())
    assert sorted(ran) == list(range(children))


@pytest.mark.parametrize("queue", ["ring", "global", "timer"])
def test_pair_that_wake_each_other_do_not_starve_the_rest(procs, queue):
    procs(1)
    ball, stop, playing = Chan(), [], Chan(1)

    def serve():
        receiver = go(lambda: sum(1 for _ in ball))
        sent = 0
        with ball:
            while not stop:
                ball.send(None)
                sent += 1
                if sent == 10:
                    playing.send(None)
                    if queue == "ring":
                        go(stop.append, True)
                        go(int)  # Pushes the stopper out of runnext.
        return sent - receiver.result()

    server = go(serve)
    playing.recv()
    if queue == "global":
        go(stop.append, True)
    elif queue == "timer":
        go(lambda: stop.append(sleep(BRIEF)))
    assert server.result() == 0


def test_chain_of_spawns_does_not_starve_the_ring(procs):
    procs(1)
    stop, ended = [], Chan(1)

    def respawn():
        go(ended.send, "ended") if stop else go(respawn)

    go(lambda: (go(stop.append, True), go(respawn)))
    assert ended.recv() == "ended"


def test_bound_waits_give_up_the_proc(procs):
    procs(1)
    channel = Chan()
    receivers = [go(bound, channel.recv) for _ in range(50)]
    settle()
    go(lambda: [channel.send(number) for number in range(50)])
    assert sorted(results(receivers)) == list(range(50))


def test_threads_are_reused():
    seen = {go(bound, lambda: pause(threading.get_native_id())).result() for _ in range(200)}
    assert len(seen) < 100


def test_no_wake_up_is_lost_as_the_runtime_goes_idle():
    def submit():
        return sum(go(abs, -1).result() for _ in range(2000))

    assert results(in_thread(submit) for _ in range(2)) == [2000, 2000]


def test_tree_of_goroutines():
    def total(first, size):
        if size == 1:
            return first
        step = size // 10
        return sum(results(go(total, first + index * step, step) for index in range(10)))

    leaves = 10_000 if REWRITING else 1000
    assert go(total, 0, leaves).result() == sum(range(leaves))


def test_procs_change_under_load(procs):
    def relay(inbox, outbox):
        with outbox:
            for item in inbox:
                outbox.send(go(pause, item).result() if item % 10 == 0 else item)

    channels = [Chan(index % 3) for index in range(21)]
    for inbox, outbox in itertools.pairwise(channels):
        go(relay, inbox, outbox)
    collector = go(lambda: iterate(channels[-1]))
    with channels[0]:
        for item in range(300):
            channels[0].send(item)
            count = [1, 4, 2, 7, 1, 3][item % 6]
            go(procs, count).result() if item % 5 == 0 else procs(count)
    assert collector.result() == list(range(300))


def test_timers_outlive_their_proc(procs):
    procs(4)
    sleepers = [go(sleep, 10 * BRIEF) for _ in range(40)]
    settle()
    procs(1)
    assert results(sleepers) == [None] * 40
