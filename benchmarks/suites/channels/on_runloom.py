"""The channel workloads on runloom.

On several threads a fiber has no handle, so results come back through a channel. Only a plain function
without arguments gets the spawn path that is all C, hence the closures where spawning is what is timed.

Fibers are dealt to the threads in turn and stay there. A lone pair therefore starts both its ends: were the
root one of them, every other run would have both on one thread, and the median would be a matter of parity.
"""

from collections.abc import Callable
from functools import partial

from runloom import Chan, fiber, select

from benchmarks.census import census, resident_bytes
from benchmarks.model import Reading
from benchmarks.suites.channels import BUFFER, FAN_OUT, PAIRS, SOURCES


def echo(requests: Chan, replies: Chan, count: int) -> None:
    for _ in range(count):
        replies.send(requests.recv()[0])


def ping(requests: Chan, replies: Chan, count: int) -> int:
    total = 0
    for number in range(count):
        requests.send(number)
        total += replies.recv()[0]
    return total


def produce(items: Chan, count: int) -> None:
    for number in range(count):
        items.send(number)


def consume(items: Chan, count: int) -> int:
    total = 0
    for _ in range(count):
        total += items.recv()[0]
    return total


def reporting_number(results: Chan, number: int) -> Callable[[], None]:
    return lambda: results.send(number)


def reporting_subtree(results: Chan, first: int, leaves: int) -> Callable[[], None]:
    return lambda: results.send(subtree(first, leaves))


def subtree(first: int, leaves: int) -> int:
    if leaves == 1:
        return first
    step = leaves // FAN_OUT
    results = Chan(FAN_OUT)
    for start in range(first, first + leaves, step):
        fiber(reporting_subtree(results, start, step))
    return consume(results, FAN_OUT)


def in_fibers(count: int, function: Callable[[], int]) -> int:
    results = Chan(count)
    for _ in range(count):
        fiber(lambda: results.send(function()))
    return consume(results, count)


def start_echo(count: int) -> tuple[Chan, Chan]:
    requests, replies = Chan(), Chan()
    fiber(echo, requests, replies, count)
    return requests, replies


def round_trip(size: int) -> int:
    requests, replies = start_echo(size)
    return in_fibers(1, lambda: ping(requests, replies, size))


def pairs(size: int) -> int:
    count = size // PAIRS
    return in_fibers(PAIRS, lambda: ping(*start_echo(count), count))


def buffer(size: int) -> int:
    items = Chan(BUFFER)
    fiber(produce, items, size)
    return in_fibers(1, lambda: consume(items, size))


def spawn(size: int) -> int:
    results = Chan(size)
    for number in range(size):
        fiber(reporting_number(results, number))
    return consume(results, size)


def skynet(size: int) -> int:
    return subtree(0, size)


def select_among(count: int, size: int) -> int:
    sources = [Chan(BUFFER) for _ in range(count)]
    for source in sources:
        fiber(produce, source, size // count)
    cases = [("recv", source) for source in sources]
    total = 0
    for _ in range(size):
        total += select(cases)[1][0]
    return total


select_four = partial(select_among, SOURCES)


def parked(size: int) -> Reading:
    gate, reports = Chan(), Chan(size)

    def sleeper() -> None:
        reports.send(0)
        gate.recv()
        reports.send(1)

    before = resident_bytes()
    for _ in range(size):
        fiber(sleeper)
    consume(reports, size)
    cost = census(before, size)
    gate.close()
    return cost | {"checksum": consume(reports, size)}
