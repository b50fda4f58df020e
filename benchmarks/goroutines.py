"""What the ftgo side of every suite shares."""

from collections.abc import Callable

from ftgo import Chan, Goroutine, go


def in_goroutine[R](function: Callable[[int], R]) -> Callable[[int], R]:
    """Moves a workload from the main thread into a goroutine, just as the peers run theirs in a task."""
    return lambda size: go(function, size).result()


def consume(items: Chan[int], count: int) -> int:
    total = 0
    for _ in range(count):
        total += items.recv()
    return total


def join(goroutines: list[Goroutine[int]]) -> int:
    total = 0
    for goroutine in goroutines:
        total += goroutine.result()
    return total
