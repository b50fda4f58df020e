"""The pattern workloads with a thread for each task."""

from functools import partial
from queue import Queue, SimpleQueue

from benchmarks.suites.channels import BUFFER
from benchmarks.suites.channels.on_threads import buffer, forward, produce, select_among
from benchmarks.suites.patterns import DEEP, FAN, LARGE, PATIENCE, STAGES, WORKERS
from benchmarks.threads import consume, start, sum_on_threads

ITEM = bytes(LARGE)


def worker_pool(size: int) -> int:
    jobs, results = Queue[int](BUFFER), Queue[int](BUFFER)
    for _ in range(WORKERS):
        start(forward, jobs, results, size // WORKERS)
    start(produce, jobs, size)
    return consume(results, size)


def stage(left: SimpleQueue[int], right: SimpleQueue[int], count: int) -> None:
    for _ in range(count):
        right.put(left.get() + 1)


def chain(size: int) -> int:
    laps = size // STAGES
    first = last = SimpleQueue[int]()
    for _ in range(STAGES):
        left, last = last, SimpleQueue[int]()
        start(stage, left, last, laps)
    total = 0
    for number in range(laps):
        first.put(number)
        total += last.get()
    return total


def fan_in(size: int) -> int:
    items = Queue[int](BUFFER)
    for _ in range(FAN):
        start(produce, items, size // FAN)
    return consume(items, size)


def fan_out(size: int) -> int:
    items = Queue[int](BUFFER)
    start(produce, items, size)
    return sum_on_threads(partial(consume, items), [size // FAN] * FAN)


def echo_with_timeout(requests: SimpleQueue[int], replies: SimpleQueue[int], count: int) -> None:
    for _ in range(count):
        replies.put(requests.get(timeout=PATIENCE))


def with_timeout(size: int) -> int:
    requests, replies = SimpleQueue[int](), SimpleQueue[int]()
    start(echo_with_timeout, requests, replies, size)
    total = 0
    for number in range(size):
        requests.put(number)
        total += replies.get(timeout=PATIENCE)
    return total


def receive_at(depth: int, items: SimpleQueue[int]) -> int:
    return items.get() if depth == 1 else receive_at(depth - 1, items)


def echo_at(depth: int, requests: SimpleQueue[int], replies: SimpleQueue[int], count: int) -> None:
    for _ in range(count):
        replies.put(receive_at(depth, requests))


def ping_at(depth: int, size: int) -> int:
    requests, replies = SimpleQueue[int](), SimpleQueue[int]()
    start(echo_at, depth, requests, replies, size)
    total = 0
    for number in range(size):
        requests.put(number)
        total += receive_at(depth, replies)
    return total


def produce_large(items: Queue[bytes], count: int) -> None:
    for _ in range(count):
        items.put(ITEM)


def large_items(size: int) -> int:
    items = Queue[bytes](BUFFER)
    start(produce_large, items, size)
    total = 0
    for _ in range(size):
        total += len(items.get())
    return total


def main_feeds(size: int) -> int:
    items, totals = Queue[int](BUFFER), SimpleQueue[int]()
    start(lambda: totals.put(consume(items, size)))
    produce(items, size)
    return totals.get()


main_drains = buffer
select_2 = partial(select_among, 2)
select_32 = partial(select_among, 32)
depth_1, depth_100 = partial(ping_at, 1), partial(ping_at, DEEP)
