"""The pattern workloads on runloom. A lone pair starts both its ends, as in the channels suite."""

from collections.abc import Callable
from functools import partial

from runloom import Chan, fiber, select
from runloom.context import Background, WithCancel
from runloom.time import Timer

from benchmarks.suites.channels import BUFFER
from benchmarks.suites.channels.on_runloom import consume, in_fibers, produce, select_among
from benchmarks.suites.patterns import DEEP, FAN, LARGE, PATIENCE, STAGES, WORKERS

ITEM = bytes(LARGE)


def produce_and_close(jobs: Chan, count: int) -> None:
    produce(jobs, count)
    jobs.close()


def work(jobs: Chan, results: Chan) -> None:
    for job in jobs:
        results.send(job)


def worker_pool(size: int) -> int:
    jobs, results = Chan(BUFFER), Chan(BUFFER)
    for _ in range(WORKERS):
        fiber(work, jobs, results)
    fiber(produce_and_close, jobs, size)
    return consume(results, size)


def stage(left: Chan, right: Chan, count: int) -> None:
    for _ in range(count):
        right.send(left.recv()[0] + 1)


def chain(size: int) -> int:
    laps = size // STAGES
    first = last = Chan()
    for _ in range(STAGES):
        left, last = last, Chan()
        fiber(stage, left, last, laps)
    total = 0
    for number in range(laps):
        first.send(number)
        total += last.recv()[0]
    return total


def fan_in(size: int) -> int:
    items = Chan(BUFFER)
    for _ in range(FAN):
        fiber(produce, items, size // FAN)
    return consume(items, size)


def fan_out(size: int) -> int:
    items = Chan(BUFFER)
    fiber(produce, items, size)
    return in_fibers(FAN, lambda: consume(items, size // FAN))


def ping_with(receiver: Callable[[Chan], Callable[[], int]], size: int) -> int:
    """Round trips in which each end receives with the function that `receiver` makes for its channel."""
    requests, replies = Chan(), Chan()

    def echo() -> None:
        receive = receiver(requests)
        for _ in range(size):
            replies.send(receive())

    def ping() -> int:
        total, receive = 0, receiver(replies)
        for number in range(size):
            requests.send(number)
            total += receive()
        return total

    fiber(echo)
    return in_fibers(1, ping)


def receive_in_time(items: Chan) -> int:
    timer = Timer(PATIENCE)
    _, (item, _) = select([("recv", items), ("recv", timer.c)])
    timer.Stop()
    return item


def with_timeout(size: int) -> int:
    return ping_with(lambda items: partial(receive_in_time, items), size)


def with_ctx(size: int) -> int:
    ctx, cancel = WithCancel(Background())

    def receiver(items: Chan) -> Callable[[], int]:
        cases = [("recv", items), ("recv", ctx.done)]
        return lambda: select(cases)[1][0]

    total = ping_with(receiver, size)
    cancel()
    return total


def receive_at(depth: int, items: Chan) -> int:
    return items.recv()[0] if depth == 1 else receive_at(depth - 1, items)


def ping_at(depth: int, size: int) -> int:
    return ping_with(lambda items: partial(receive_at, depth, items), size)


def large_items(size: int) -> int:
    items = Chan(BUFFER)

    def produce_large() -> None:
        for _ in range(size):
            items.send(ITEM)

    def measure() -> int:
        total = 0
        for _ in range(size):
            total += len(items.recv()[0])
        return total

    fiber(produce_large)
    return in_fibers(1, measure)


select_2 = partial(select_among, 2)
select_32 = partial(select_among, 32)
select_1000 = partial(select_among, 1_000)
depth_1, depth_100 = partial(ping_at, 1), partial(ping_at, DEEP)
