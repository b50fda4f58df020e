"""The monitor workloads on ftgo."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic, process_time

import ftgo
from benchmarks.census import wake_ups
from benchmarks.goroutines import in_goroutine, join
from benchmarks.model import Reading
from benchmarks.suites.monitor import TICK
from benchmarks.suites.monitor.client import fetcher
from benchmarks.suites.monitor.tasks import Busy, Sleeper, compute, loop, nap, recurse, stay_in_c
from ftgo import Chan, Goroutine, go, select
from ftgo.time import sleep

RETIREMENT = 2  # seconds; twice what a surplus thread idles for


def start_each(task: Callable[[int], int], count: int) -> list[Goroutine[int]]:
    return [go(task, number) for number in range(count)]


def naps(size: int) -> int:
    return join(start_each(nap, size))


many_naps = naps


def fetches(size: int) -> int:
    return join(start_each(fetcher(), size))


def loop_in_twin(deadline: float, number: int) -> int:
    sleep(TICK)
    while monotonic() < deadline:
        pass
    return number


def loop_unrewritten(deadline: float, number: int) -> int:
    """The tracer cannot follow a call that C makes."""
    return next(map(loop, [deadline], [number]))


def sleep_beside(busy: Busy, size: int, extra: Callable[[int], int] = int) -> Reading:
    sleeper = Sleeper()
    others = [go(extra, 0), *start_each(partial(busy, sleeper.deadline), size)]
    sleeper.run(sleep)
    return sleeper.reading(join(others))


late_plain = in_goroutine(partial(sleep_beside, loop_unrewritten))
late_twins = in_goroutine(partial(sleep_beside, loop_in_twin))
late_recursion = in_goroutine(partial(sleep_beside, recurse))
late_c_call = in_goroutine(partial(sleep_beside, loop_unrewritten, extra=stay_in_c))


def long_tasks(size: int) -> Reading:
    thread_counts: list[int] = []
    checksum = join([go(compute, thread_counts) for _ in range(size)])
    return {"checksum": checksum, "threads": max(thread_counts)}


def spinners(size: int) -> int:
    started: list[int] = []

    def spin(number: int) -> int:
        started.append(number)
        while len(started) < size:
            pass
        return number

    return join(start_each(spin, size))


def one_core(size: int) -> Reading:
    started, used = monotonic(), process_time()
    checksum = join(start_each(partial(loop, started + 1), size))
    return {"checksum": checksum, "percent": 100 * (process_time() - used) / (monotonic() - started)}


def idle(size: int) -> Reading:
    checksum = naps(size)
    time.sleep(RETIREMENT)
    before = wake_ups()
    time.sleep(1)
    return {"checksum": checksum, "wake_ups": abs(wake_ups() - before)}


def deadlock(size: int) -> Reading:
    arrivals, gate = Chan[int](), Chan[None]()

    def wait(number: int) -> int:
        arrivals.send(number)
        gate.recv_ok()
        return number

    waiters = start_each(wait, size)
    for _ in waiters:
        arrivals.recv()
    started = monotonic()
    with gate, suppress(ftgo.Deadlock):
        arrivals.recv()
    delay = monotonic() - started
    return {"checksum": join(waiters), "delay_ms": 1e3 * delay}


def ctrl_c(size: int) -> Reading:
    def press() -> float:
        sleep(0.3)
        pressed = monotonic()
        os.kill(os.getpid(), signal.SIGINT)
        return pressed

    signal.signal(signal.SIGINT, signal.default_int_handler)
    loops, presser = start_each(partial(loop, monotonic() + 1), size), go(press)
    with suppress(KeyboardInterrupt):
        select()
    raised = monotonic()
    return {"checksum": join(loops), "delay_ms": 1e3 * (raised - presser.result())}
