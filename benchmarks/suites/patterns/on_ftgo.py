"""The pattern workloads on ftgo."""

from functools import partial

from benchmarks.goroutines import consume, in_goroutine, join
from benchmarks.suites.channels import BUFFER
from benchmarks.suites.channels.on_ftgo import produce, select_among
from benchmarks.suites.patterns import DEEP, FAN, LARGE, PATIENCE, STAGES, WORKERS
from ftgo import Chan, context, go

ITEM = bytes(LARGE)


def produce_and_close(jobs: Chan[int], count: int) -> None:
    with jobs:
        produce(jobs, count)


def work(jobs: Chan[int], results: Chan[int]) -> None:
    for job in jobs:
        results.send(job)


@in_goroutine
def worker_pool(size: int) -> int:
    jobs, results = Chan[int](BUFFER), Chan[int](BUFFER)
    for _ in range(WORKERS):
        go(work, jobs, results)
    go(produce_and_close, jobs, size)
    return consume(results, size)


def stage(left: Chan[int], right: Chan[int], count: int) -> None:
    for _ in range(count):
        right.send(left.recv() + 1)


@in_goroutine
def chain(size: int) -> int:
    laps = size // STAGES
    first = last = Chan[int]()
    for _ in range(STAGES):
        left, last = last, Chan[int]()
        go(stage, left, last, laps)
    total = 0
    for number in range(laps):
        first.send(number)
        total += last.recv()
    return total


@in_goroutine
def fan_in(size: int) -> int:
    items = Chan[int](BUFFER)
    for _ in range(FAN):
        go(produce, items, size // FAN)
    return consume(items, size)


@in_goroutine
def fan_out(size: int) -> int:
    items = Chan[int](BUFFER)
    go(produce, items, size)
    return join([go(consume, items, size // FAN) for _ in range(FAN)])


select_2 = in_goroutine(partial(select_among, 2))
select_32 = in_goroutine(partial(select_among, 32))
select_1000 = in_goroutine(partial(select_among, 1_000))


def echo_with_timeout(requests: Chan[int], replies: Chan[int], count: int) -> None:
    for _ in range(count):
        replies.send(requests.recv(timeout=PATIENCE))


@in_goroutine
def with_timeout(size: int) -> int:
    requests, replies = Chan[int](), Chan[int]()
    go(echo_with_timeout, requests, replies, size)
    total = 0
    for number in range(size):
        requests.send(number)
        total += replies.recv(timeout=PATIENCE)
    return total


def echo_with_ctx(ctx: context.Context, requests: Chan[int], replies: Chan[int], count: int) -> None:
    for _ in range(count):
        replies.send(requests.recv(ctx=ctx))


@in_goroutine
def with_ctx(size: int) -> int:
    requests, replies = Chan[int](), Chan[int]()
    ctx = context.with_cancel(context.background())
    go(echo_with_ctx, ctx, requests, replies, size)
    total = 0
    for number in range(size):
        requests.send(number)
        total += replies.recv(ctx=ctx)
    ctx.cancel()
    return total


def receive_at(depth: int, items: Chan[int]) -> int:
    return items.recv() if depth == 1 else receive_at(depth - 1, items)


def echo_at(depth: int, requests: Chan[int], replies: Chan[int], count: int) -> None:
    for _ in range(count):
        replies.send(receive_at(depth, requests))


def ping_at(depth: int, size: int) -> int:
    requests, replies = Chan[int](), Chan[int]()
    go(echo_at, depth, requests, replies, size)
    total = 0
    for number in range(size):
        requests.send(number)
        total += receive_at(depth, replies)
    return total


depth_1 = in_goroutine(partial(ping_at, 1))
depth_100 = in_goroutine(partial(ping_at, DEEP))


def produce_large(items: Chan[bytes], count: int) -> None:
    for _ in range(count):
        items.send(ITEM)


@in_goroutine
def large_items(size: int) -> int:
    items = Chan[bytes](BUFFER)
    go(produce_large, items, size)
    total = 0
    for _ in range(size):
        total += len(items.recv())
    return total


def main_feeds(size: int) -> int:
    items = Chan[int](BUFFER)
    consumer = go(consume, items, size)
    produce(items, size)
    return consumer.result()


def main_drains(size: int) -> int:
    items = Chan[int](BUFFER)
    go(produce, items, size)
    return consume(items, size)
