"""The soak's workloads. Each takes its own dice, checks its own items, and returns its number of operations."""

import asyncio
import gc
import os
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import ftgo
from ftgo import Chan, ChanClosed, context, go, net, runtime, select, sync
from ftgo.atomic import Bool, Int64
from ftgo.time import Ticker, Timer, after, after_func, sleep
from tests.support import NEVER, bound, in_thread, iterate, spin_until, throw, until


class Planned(Exception):
    """A failure that a workload asked for."""


def hear_of_failure(report):
    """As threading.excepthook: passes a planned failure to the list that it carries. Any other ends the soak."""
    match report.exc_value:
        case Planned(args=(number, list(heard))):
            heard.append(number)
        case _:
            threading.__excepthook__(report)
            os._exit(1)


def check_items(got, expected):
    got, expected = Counter(got), Counter(expected)
    assert got == expected, f"lost {list(expected - got)}, duplicated {list(got - expected)}"
    return got.total()


def instant(dice):
    """A duration short enough to race with a hand-over."""
    return dice.choice([0, 1e-6, 2e-5, 3e-4])


def start(dice, fn, *args):
    """Runs `fn(dice of its own, *args)` light, bound or on a plain thread. Returns a wait for its result."""
    call = partial(fn, Random(dice.random()), *args)
    match dice.randrange(6):
        case 0:
            return in_thread(call).result
        case 1:
            return go(bound, call).result
    return go(fn, *call.args).result


def gather(waits):
    return [wait() for wait in waits]


def impatiently(dice, wait, *args):
    """Repeats a wait until it succeeds, while timeouts, deadlines and cancellations race with it."""
    while True:
        try:
            match dice.randrange(8):
                case 0 | 1:
                    return wait(*args, timeout=instant(dice))
                case 2:
                    with context.with_timeout(context.background(), instant(dice)) as ctx:
                        return wait(*args, ctx=ctx)
                case 3:
                    ctx = context.with_cancel(context.background())
                    go(ctx.cancel)
                    return wait(*args, ctx=ctx)
            return wait(*args)
        except (TimeoutError, context.ContextError):
            pass


def send_all(dice, channel, items):
    for item in items:
        impatiently(dice, channel.send, item)


def receive_all(dice, channel):
    got = []
    try:
        while True:
            got.append(impatiently(dice, channel.recv))
    except ChanClosed:
        return got


def channels(dice):
    channel, count, senders = Chan(dice.choice([0, 1, 7, 100])), 1000, dice.randint(1, 5)
    receivers = [start(dice, receive_all, channel) for _ in range(dice.randint(1, 5))]
    with channel:
        gather([start(dice, send_all, channel, range(first, count, senders)) for first in range(senders)])
    batches = gather(receivers)
    for batch in batches:
        by_sender = sorted(batch, key=lambda item: item % senders)
        assert by_sender == sorted(batch, key=lambda item: (item % senders, item)), "out of order"
    return check_items([item for batch in batches for item in batch], range(count))


def selects(dice):
    def scatter(dice, items):
        for item in items:
            impatiently(dice, select, *[lane.sending(item) for lane in lanes])

    def merge(dice):
        got, cases = [], list(lanes)
        while any(cases):
            with Timer(instant(dice)) as timer:
                index, item, ok = select(*cases, timer)
            if index < len(cases):
                if ok:
                    got.append(item)
                else:
                    cases[index] = None
        return got

    lanes = [Chan(dice.choice([0, 0, 3])) for _ in range(dice.randint(1, 5))]
    mergers = [start(dice, merge) for _ in range(3)]
    gather([start(dice, scatter, range(first, 600, 3)) for first in range(3)])
    for lane in lanes:
        lane.close()
    return check_items([item for batch in gather(mergers) for item in batch], range(600))


def contexts(dice):
    def watch(number, ctx):
        ctx.wait()
        assert ctx.value("root") is root
        seen.send(number)

    root, seen = context.with_cancel(context.background()), Chan(100)
    tree = [context.with_value(root, "root", root)]
    for number in range(100):
        duration = instant(dice) if dice.random() < 0.1 else NEVER
        tree.append(ctx := context.with_timeout(dice.choice(tree), duration))
        if number % 2:
            go(watch, number, ctx)
        else:
            context.after_func(ctx, partial(seen.send, number))
    root.cancel()
    return check_items([seen.recv() for _ in range(100)], range(100))


def timers(dice):
    rung, due = Chan(200), []
    for number in range(100):
        timer = after_func(instant(dice), rung.send, number)
        if number % 4 == 0:
            sleep(instant(dice))
        if not timer.stop():
            due.append(number)
        if number % 2:
            timer.reset(instant(dice))
            due.append(number)
    with Ticker(1e-4) as ticker:
        ticks = [ticker.recv() for _ in range(10)]
    assert ticks == sorted(ticks)
    after(instant(dice)).recv()
    return len(ticks) + check_items([rung.recv() for _ in due], due)


def count_under(dice, take, release, turns):
    """Adds to a total in two steps, which loses counts unless the lock excludes."""

    def work(dice):
        for _ in range(turns):
            impatiently(dice, take)
            seen = total[0]
            if dice.random() < 0.2:
                runtime.gosched()
            total[0] = seen + 1
            release()

    total = [0]
    gather([start(dice, work) for _ in range(4)])
    assert total[0] == 4 * turns, f"{take} let two in"
    return total[0]


def locks(dice):
    with tempfile.TemporaryDirectory() as folder:
        lock = sync.FileLock(Path(folder, "lock"))
        operations = count_under(dice, lock.lock, lock.unlock, 5)
    for lock in sync.Mutex(), sync.RWMutex(), sync.ReentrantMutex(), sync.SpinLock():
        operations += count_under(dice, lock.lock, lock.unlock, 50)
    return operations


def readers_and_writers(dice):
    def work(dice, side):
        for _ in range(50):
            impatiently(dice, side.lock)
            assert pair[0] == pair[1], "a write was seen half done"
            if side is lock:
                pair[0] += 1
                sleep(instant(dice) / 10)
                pair[1] += 1
            side.unlock()

    lock, pair = sync.RWMutex(), [0, 0]
    gather([start(dice, work, side) for side in [lock] * 2 + [lock.reader] * 4])
    assert pair == [100, 100]
    return 300


def semaphores(dice):
    def work(dice):
        for _ in range(50):
            weight = dice.randint(1, 5)
            impatiently(dice, semaphore.acquire, weight)
            assert held.add(weight) <= 5
            runtime.gosched()
            held.add(-weight)
            semaphore.release(weight)

    semaphore, held = sync.Semaphore(5), Int64()
    gather([start(dice, work) for _ in range(6)])
    assert semaphore.try_acquire(5), "a permit was lost"
    return 300


def conditions(dice):
    def take(dice):
        got = []
        for _ in range(50):
            with cond:
                while not items:
                    with suppress(TimeoutError):
                        cond.wait(timeout=dice.choice([None, instant(dice)]))
                got.append(items.pop())
        return got

    cond, items = sync.Cond(), []
    takers = [start(dice, take) for _ in range(4)]
    for item in range(200):
        with cond:
            items.append(item)
            dice.choice([cond.signal, cond.broadcast])()
        runtime.gosched()
    return check_items([item for batch in gather(takers) for item in batch], range(200))


def shared_calls(dice):
    def work(dice):
        assert once.do(calls.add, 1) == 1
        for key in range(10):
            assert impatiently(dice, flight.do, key, partial(abs, -key))[0] == key

    once, flight, calls = sync.Once(), sync.SingleFlight(), Int64()
    gather([start(dice, work) for _ in range(8)])
    assert calls.load() == 1
    return 88


def groups(dice):
    def crawl(number):
        seen.append(number)
        for child in range(2 * number + 1, min(2 * number + 3, 200)):
            group.go(crawl, child)

    seen = []
    with sync.ErrGroup(limit=dice.randint(1, 8)) as group:
        group.go(crawl, 0)
    with sync.WaitGroup() as waiting:
        for number in range(200, 1000):
            waiting.go(seen.append, number)
    return check_items(seen, range(1000))


def failing_pipeline(dice):
    def stage(number, source, sink):
        with sink:
            for item in source:
                if (number, item) == fault:
                    raise Planned(fault)
                sink.send(item)

    fault = dice.randrange(3), dice.randrange(50)
    try:
        with sync.ErrGroup() as group:
            source = range(50)
            for number in range(3):
                group.go(stage, number, source, source := Chan(ctx=group.ctx))
            iterate(source)
    except Planned as error:
        raised = error.args
    else:
        raised = None
    assert raised == (fault,), "the failure was lost"
    return 3 * fault[1]


def unwatched_failures(dice):
    heard, count = [], dice.randint(1, 20)
    for number in range(count):
        go(throw, Planned(number, heard))
    until(lambda: len(heard) >= count)
    return check_items(heard, range(count))


def maps_and_pools(dice):
    def work(dice, name):
        won = []
        for key in range(100):
            counts.compute(key % 7, lambda old: old + 1, 0)
            if not owners.load_or_store(key, name)[1]:
                won.append(key)
            in_use = pool.get()
            assert not in_use.swap(True), "the pool gave one item to two"
            if dice.random() < 0.1:
                runtime.gosched()
            in_use.store(False)
            pool.put(in_use)
        return won

    counts, owners, pool = sync.Map(), sync.Map(), sync.Pool(Bool)
    wins = gather([start(dice, work, name) for name in range(4)])
    assert sum(counts.values()) == 400
    return 1200 + check_items([key for won in wins for key in won], range(100))


def blocking_call(number):
    if number % 20 == 0:
        time.sleep(0.002)
    return number


def parallel_maps(dice):
    assert list(ftgo.map(blocking_call, range(100), limit=dice.randint(1, 30))) == list(range(100))
    abandoned = ftgo.map(blocking_call, range(10**9), limit=8)
    assert next(abandoned) == 0
    abandoned.close()
    return 100 + check_items(ftgo.map(blocking_call, range(100), ordered=False), range(100))


def executors(dice):
    ran = []
    with ftgo.Executor(dice.randint(1, 8)) as executor:
        futures = [executor.submit(ran.append, number) for number in range(100)]
        kept = [number for number, future in enumerate(futures) if number % 3 or not future.cancel()]
    return check_items(ran, kept)


def event_loops(dice):
    async def relay():
        for _ in range(100):
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(dice.choice([None, instant(dice)])):
                        item = await inward.arecv()
                    break
            await outward.asend(await go(abs, item))
        outward.close()

    inward, outward = Chan(dice.randrange(3)), Chan(dice.randrange(3))
    sender, receiver = start(dice, send_all, inward, range(100)), start(dice, receive_all, outward)
    asyncio.run(relay())
    sender()
    return check_items(receiver(), range(100))


def sockets(dice):
    def echo(conn):
        with conn:
            while data := conn.recv(4096):
                conn.sendall(data)

    def serve():
        for conn in listener:
            go(echo, conn)

    def call(dice):
        with net.dial(listener.address) as conn:
            for _ in range(20):
                data = dice.randbytes(dice.randint(1, 9000))
                conn.sendall(data)
                assert impatiently(dice, conn.recv_exactly, len(data)) == data

    with net.listen(("127.0.0.1", 0)) as listener:
        server = go(serve)
        gather([start(dice, call) for _ in range(3)])
    server.result()
    return 60


def busy_loops(dice):
    """With few Ps, only preemption lets the timer ring."""
    stop = Bool()
    spinners = [go(spin_until, stop.load) for _ in range(dice.randrange(3))]
    sleep(0.002)
    stop.store(True)
    if dice.random() < 0.1:
        gc.collect()
    return len(gather([spinner.result for spinner in spinners]))


WORKLOADS = [
    channels,
    selects,
    contexts,
    timers,
    locks,
    readers_and_writers,
    semaphores,
    conditions,
    shared_calls,
    groups,
    failing_pipeline,
    unwatched_failures,
    maps_and_pools,
    parallel_maps,
    executors,
    event_loops,
    sockets,
    busy_loops,
]
