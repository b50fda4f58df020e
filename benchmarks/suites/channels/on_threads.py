"""The channel workloads with a thread for each task. SimpleQueue is the faster queue, but has no bound."""

from functools import partial
from queue import Queue, SimpleQueue
from threading import Event

from benchmarks.census import census, resident_bytes
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, FAN_OUT, PAIRS, SOURCES
from benchmarks.threads import consume, start, sum_on_threads


def echo(requests: SimpleQueue[int], replies: SimpleQueue[int], count: int) -> None:
    for _ in range(count):
        replies.put(requests.get())


def produce(items: Queue[int], count: int) -> None:
    for number in range(count):
        items.put(number)


def forward(source: Queue[int], merged: Queue[int], count: int) -> None:
    for _ in range(count):
        merged.put(source.get())


def identity(number: int) -> int:
    return number


def subtree(first: int, leaves: int) -> int:
    if leaves == 1:
        return first
    step = leaves // FAN_OUT
    return sum_on_threads(lambda leaf: subtree(leaf, step), range(first, first + leaves, step))


def sleeper(gate: Event, reports: SimpleQueue[int]) -> None:
    reports.put(0)
    gate.wait()
    reports.put(1)


def round_trip(size: int) -> int:
    requests, replies = SimpleQueue[int](), SimpleQueue[int]()
    start(echo, requests, replies, size)
    total = 0
    for number in range(size):
        requests.put(number)
        total += replies.get()
    return total


main_round_trip = round_trip


def pairs(size: int) -> int:
    return sum_on_threads(round_trip, [size // PAIRS] * PAIRS)


def buffer(size: int) -> int:
    items = Queue[int](BUFFER)
    start(produce, items, size)
    return consume(items, size)


def spawn(size: int) -> int:
    return sum_on_threads(identity, range(size))


def skynet(size: int) -> int:
    return subtree(0, size)


def select_among(count: int, size: int) -> int:
    merged = Queue[int](BUFFER)
    for _ in range(count):
        source = Queue[int](BUFFER)
        start(produce, source, size // count)
        start(forward, source, merged, size // count)
    return consume(merged, size)


select_four = partial(select_among, SOURCES)


def parked(size: int) -> Reading:
    gate, reports = Event(), SimpleQueue[int]()
    before = resident_bytes()
    for _ in range(size):
        start(sleeper, gate, reports)
    consume(reports, size)
    cost = census(before, size)
    gate.set()
    return cost | {"checksum": consume(reports, size)}
