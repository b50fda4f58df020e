"""Every call that waits, each set up so that it has to.

A builder takes a path and returns `(wait, release)`. After `release()`, all calls of `wait`, old and new, return.
"""

from functools import partial

from ftgo import Chan, go, select
from ftgo.atomic import Int32
from ftgo.lowlevel import park, unpark_all
from ftgo.sync import Cond, ErrGroup, Once, RWMutex, Semaphore, SingleFlight, WaitGroup
from ftgo.time import Ticker, Timer
from tests.support import BRIEF, NEVER, parked
from tests.sync.support import LOCKS, cancellable, hold


def held_lock(make, path):
    lock = make(path)
    lock.lock()
    return partial(hold, lock), lock.unlock


def reader_behind_writer(_):
    rw = RWMutex()
    rw.lock()
    return partial(hold, rw.reader), rw.unlock


def writer_behind_reader(_):
    rw = RWMutex()
    rw.reader.lock()
    return partial(hold, rw), rw.reader.unlock


def semaphore(_):
    permits = Semaphore(2)
    permits.acquire()

    def wait(**options):
        permits.acquire(2, **options)
        permits.release(2)

    return wait, permits.release


def cond(_):
    changed, ready = Cond(), []

    def wait(**options):
        with changed:
            changed.wait_for(lambda: ready, **options)

    def release():
        with changed:
            ready.append(True)
            changed.broadcast()

    return wait, release


def wait_group(_):
    group = WaitGroup()
    group.add()
    return group.wait, group.done


def err_group(_):
    group, gate = ErrGroup(), Chan()
    group.go(gate.recv_ok)
    return group.wait, gate.close


def single_flight(_):
    gate = Chan()
    return partial(SingleFlight().do, "key", gate.recv_ok), gate.close


def context(_):
    ctx = cancellable()
    return ctx.wait, ctx.cancel


def parking_lot(_):
    word = Int32()
    return partial(park, word, 0), lambda: (word.store(1), unpark_all(word))


def once(_):
    first, gate = Once(), Chan()
    parked(first.do, gate.recv_ok)
    return partial(first.do, int), gate.close


def err_group_limit(_):
    group, gate = ErrGroup(limit=1), Chan()
    group.go(gate.recv_ok)
    return partial(group.go, int), gate.close


def receive(choose, _):
    channel = Chan(1)
    return choose(channel), channel.close


def goroutine(method, _):
    gate = Chan()
    return getattr(go(gate.recv_ok), method), gate.close


def clock(kind, _):
    timer = kind(NEVER)
    return timer.recv, lambda: timer.reset(BRIEF)


SYNC_WAITS = {name: partial(held_lock, make) for name, make in LOCKS.items()} | {
    build.__name__: build
    for build in (
        reader_behind_writer,
        writer_behind_reader,
        semaphore,
        cond,
        wait_group,
        err_group,
        single_flight,
        context,
        parking_lot,
    )
}
CORE_WAITS = {
    "recv_ok": partial(receive, lambda channel: channel.recv_ok),
    "receiver": partial(receive, lambda channel: channel.receiver.recv_ok),
    "select": partial(receive, lambda channel: partial(select, Chan(), channel)),
    "result": partial(goroutine, "result"),
    "wait": partial(goroutine, "wait"),
    "timer": partial(clock, Timer),
    "ticker": partial(clock, Ticker),
}
# These pass every keyword on to their function.
WAITS_WITHOUT_OPTIONS = {"once": once, "err_group_limit": err_group_limit}
