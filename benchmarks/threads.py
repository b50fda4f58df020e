"""What the plain-thread side of every suite shares."""

from collections.abc import Callable, Sequence
from queue import Queue, SimpleQueue
from threading import Thread


def start[*Arguments](function: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
    Thread(target=function, args=arguments, daemon=True).start()


def consume(items: Queue[int] | SimpleQueue[int], count: int) -> int:
    total = 0
    for _ in range(count):
        total += items.get()
    return total


def sum_on_threads(function: Callable[[int], int], arguments: Sequence[int]) -> int:
    """Call `function` with each argument on a new thread, and add up the results."""
    results = SimpleQueue[int]()
    for argument in arguments:
        start(lambda value: results.put(function(value)), argument)
    return consume(results, len(arguments))
