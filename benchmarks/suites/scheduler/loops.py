"""The code that goroutines and plain threads both run, so that only the runtime differs."""

from typing import Protocol

from benchmarks.suites.scheduler import BATCHES


class Inbox(Protocol):
    def recv(self) -> int: ...


class Tally:
    def __init__(self) -> None:
        self.total = 0

    def add(self, number: int) -> None:
        self.total += number


def negate(number: int) -> int:
    return -number


def count_up(turns: int) -> int:
    total = 0
    for number in range(turns):
        total += number
    return total


def call_in_batches(batch_sizes: Inbox) -> int:
    """Each turn calls a function, a builtin and a method, in the very frame that waits."""
    tally = Tally()
    for _ in range(BATCHES):
        for number in range(batch_sizes.recv()):
            tally.add(abs(negate(number)))
    return tally.total
