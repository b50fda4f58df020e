"""Programs that run for long, or hold much. FTGO_LONG=1 runs them at full size; `-s` shows their figures."""

import gc
import os
import socket
import sys
import threading
import time
from statistics import median

import pytest

from ftgo import Chan, context, go, net, runtime
from ftgo.atomic import Int64
from ftgo.sync import WaitGroup
from ftgo.time import sleep
from tests.soak.rounds import ALLOWANCES, resident_megabytes
from tests.support import NEVER, output_of, pause, results, settle, spin_until, throw
from tests.sync.support import cancellable, scaled

LONG = os.environ.get("FTGO_LONG") == "1"
pytestmark = [pytest.mark.heavy, *[pytest.mark.timeout(3600)] * LONG]


def wait_for_cancellation(parent):
    with context.with_timeout(parent, NEVER) as child:
        waiter = go(Chan().recv, ctx=child)
        runtime.gosched()
    with pytest.raises(context.Canceled):
        waiter.result()


def churn(parent, count):
    """Runs `count` goroutines. Of every ten, one fails unwatched, one fails watched, and one is cancelled."""
    for _ in range(count // 100):
        with WaitGroup() as group:
            for _ in range(10):
                go(throw, KeyError())
                watched = go(throw, OSError())
                group.go(wait_for_cancellation, parent)
                group.go(pause)
                for _ in range(5):
                    group.go(int)
                with pytest.raises(OSError):
                    watched.result()


def test_memory_is_flat_however_many_goroutines_have_ended(monkeypatch):
    step, reported = 1_000_000 if LONG else scaled(2000), Int64()
    others = threading.excepthook
    monkeypatch.setattr(
        threading,
        "excepthook",
        lambda report: reported.add(1) if report.exc_type is KeyError else others(report),
    )
    resident, blocks = [], []
    with cancellable() as parent:
        for _ in range(10):
            go(churn, parent, step).result()
            settle()
            gc.collect()
            resident.append(resident_megabytes())
            blocks.append(sys.getallocatedblocks())
    print(f"after each {step:,} goroutines: MB {[round(size) for size in resident]}, blocks {blocks}")
    assert reported.load() == step
    # The least of several, since each thread's caches fill and empty, and more so in a long run.
    assert min(blocks[-3:]) - min(blocks[2:5]) <= ALLOWANCES["Python blocks"] + step // 100
    assert min(resident[-3:]) - min(resident[2:5]) <= ALLOWANCES["resident MB"]


@pytest.mark.light
def test_parked_goroutines_stay_out_of_the_way():
    def park(gate):
        gate.recv_ok(timeout=NEVER)
        woken.add(1)

    def echo(requests, replies):
        for item in requests:
            replies.send(item)

    def others():
        with Chan() as requests:
            go(echo, requests, replies := Chan())
            for item in range(1000):
                requests.send(item)
                assert replies.recv() == item
        return results([go(pause, item) for item in range(100)])

    count, woken, before = 1_000_000 if LONG else scaled(20_000), Int64(), runtime.stats()
    with Chan() as gate:
        crowd = [go(park, gate) for _ in range(count)]
        settle()
        assert go(others).result() == list(range(100))
        settle()
        # They are in no run queue and on no thread, so the scheduler never comes across them.
        stats = runtime.stats()
        assert (stats.waiting - before.waiting, woken.load()) == (count, 0)
        assert (stats.global_queue, stats.queued_threads, sum(stats.local_queues)) == (0, 0, 0)
        assert stats.threads - before.threads < 100
    results(crowd)
    assert woken.load() == count


def slices_per_wait(count, source):
    """Counts the slices that end during a wait, which a slow machine does not multiply as it does the time."""

    def slices_ended():
        stats = runtime.stats()
        return (stats.preemptions + stats.handoffs) / count

    def write_later():
        while go_ahead.acquire() and not stop:
            time.sleep(0.001)
            far.send(b"x")
            starts.append(slices_ended())

    def wait_once():
        if source == "timer":
            starts.append(slices_ended())
            sleep(0.001)
        else:
            go_ahead.release()
            net.wait_readable(near)
            near.recv(1)
        return slices_ended()

    runtime.gomaxprocs(count)
    stop, starts, go_ahead = [], [], threading.Semaphore(0)
    near, far = socket.socketpair()
    with near, far:
        (writer := threading.Thread(target=write_later)).start()
        spinners = [go(spin_until, stop.__len__) for _ in range(count)]
        try:
            ends = go(lambda: [wait_once() for _ in range(300 if LONG else 7)]).result()
        finally:
            stop.append(True)
            go_ahead.release()
            writer.join()
        results(spinners)
    return [end - start for start, end in zip(starts, ends, strict=True)]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("source", ["timer", "socket"])
def test_busy_procs_serve_a_wait_within_about_one_slice(count, source):
    # In a new process: after a million goroutines, stats() itself takes a few slices.
    script = f"from tests.runtime.test_long_runs import *; print(*slices_per_wait({count}, {source!r}))"
    waits = [float(wait) for wait in output_of(script).split()]
    print(f"slices per wait: median {median(waits)}, most {max(waits)}")
    assert median(waits) <= 2
