"""Park a million goroutines on one channel, show what they cost, and wake them all."""

import argparse
import resource
import sys

from ftgo import Chan, go, runtime
from ftgo.time import now


def peak_memory() -> int:
    """The most bytes that this process has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def wait_for_number(arrivals: Chan[None], numbers: Chan[int], answers: Chan[int]) -> None:
    arrivals.send(None)
    answers.send(numbers.recv())


def crowd(count: int) -> None:
    arrivals, numbers, answers = Chan[None](count), Chan[int](), Chan[int](count)

    memory_before, started = peak_memory(), now()
    for _ in range(count):
        go(wait_for_number, arrivals, numbers, answers)
    for _ in range(count):
        arrivals.recv()
    seconds, memory = now() - started, peak_memory() - memory_before
    waiting = runtime.num_goroutine() - 1  # all but this one
    print(f"{waiting:,} goroutines are waiting after {seconds:.2f} s, on {runtime.stats().threads} threads")
    print(f"Memory grew by {memory / 1e6:,.0f} MB: {memory / count:,.0f} bytes each")

    started = now()
    for number in range(1, count + 1):
        numbers.send(number)
    total = 0
    for _ in range(count):
        total += answers.recv()
    print(f"Each was sent a number and sent it back in {now() - started:.2f} s; the sum is {total:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=1_000_000, help="default: %(default)s")
    count = parser.parse_args().count
    if count < 1:
        parser.error("count must be at least 1")
    go(crowd, count).result()


if __name__ == "__main__":
    main()
