"""The channel workloads on ftgo."""

from functools import partial

from benchmarks.census import census, resident_bytes
from benchmarks.goroutines import consume, in_goroutine, join
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, FAN_OUT, PAIRS, SOURCES
from ftgo import Chan, go, select


def echo(requests: Chan[int], replies: Chan[int], count: int) -> None:
    for _ in range(count):
        replies.send(requests.recv())


def ping(count: int) -> int:
    requests, replies = Chan[int](), Chan[int]()
    go(echo, requests, replies, count)
    total = 0
    for number in range(count):
        requests.send(number)
        total += replies.recv()
    return total


def produce(items: Chan[int], count: int) -> None:
    for number in range(count):
        items.send(number)


def identity(number: int) -> int:
    return number


def subtree(first: int, leaves: int) -> int:
    if leaves == 1:
        return first
    step = leaves // FAN_OUT
    return join([go(subtree, start, step) for start in range(first, first + leaves, step)])


def sleeper(gate: Chan[None], reports: Chan[int]) -> None:
    reports.send(0)
    gate.recv_ok()
    reports.send(1)


round_trip = in_goroutine(ping)
main_round_trip = ping


@in_goroutine
def pairs(size: int) -> int:
    return join([go(ping, size // PAIRS) for _ in range(PAIRS)])


@in_goroutine
def buffer(size: int) -> int:
    items = Chan[int](BUFFER)
    go(produce, items, size)
    return consume(items, size)


@in_goroutine
def spawn(size: int) -> int:
    return join([go(identity, number) for number in range(size)])


@in_goroutine
def skynet(size: int) -> int:
    return subtree(0, size)


def select_among(count: int, size: int) -> int:
    sources = tuple(Chan[int](BUFFER) for _ in range(count))
    for source in sources:
        go(produce, source, size // count)
    total = 0
    for _ in range(size):
        total += select(*sources)[1]
    return total


select_four = in_goroutine(partial(select_among, SOURCES))


@in_goroutine
def parked(size: int) -> Reading:
    gate, reports = Chan[None](), Chan[int](size)
    before = resident_bytes()
    for _ in range(size):
        go(sleeper, gate, reports)
    consume(reports, size)
    cost = census(before, size)
    gate.close()
    return cost | {"checksum": consume(reports, size)}
