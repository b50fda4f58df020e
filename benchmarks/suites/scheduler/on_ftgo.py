"""The scheduler workloads on ftgo."""

from collections.abc import Callable
from functools import partial, wraps

from benchmarks.census import thread_count
from benchmarks.goroutines import consume, in_goroutine, join
from benchmarks.model import Reading
from benchmarks.suites.scheduler import BATCHES, TASKS
from benchmarks.suites.scheduler.loops import call_in_batches, count_up
from ftgo import Chan, go, runtime

SAMPLE_EVERY = 1_000  # arrivals between two counts of the threads

never_waits = in_goroutine(count_up)


@in_goroutine
def cpu_bound(size: int) -> int:
    return join([go(count_up, size // TASKS) for _ in range(TASKS)])


@in_goroutine
def call_loop(size: int) -> Reading:
    before = runtime.stats().bound_waits
    batch_sizes = Chan[int]()
    caller = go(call_in_batches, batch_sizes)
    for _ in range(BATCHES):
        batch_sizes.send(size // BATCHES)
    return {"checksum": caller.result(), "bound_waits": runtime.stats().bound_waits - before}


def passed_through[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return function(*args, **kwargs)

    return wrapper


class Mailbox:
    def __init__(self, numbers: Chan[int]) -> None:
        self._numbers = numbers

    @passed_through
    def take(self, arrivals: Chan[int]) -> int:
        arrivals.send(0)
        return self._numbers.recv()


def wait_twice(gate: Chan[None], arrivals: Chan[int], take: Callable[[], int]) -> int:
    arrivals.send(0)
    gate.recv_ok()
    return take()


def most_threads_while_arriving(arrivals: Chan[int], count: int) -> int:
    most = 0
    for left in range(count, 0, -SAMPLE_EVERY):
        consume(arrivals, min(left, SAMPLE_EVERY))
        most = max(most, thread_count())
    return most


@in_goroutine
def wrapped_waits(size: int) -> Reading:
    """All the goroutines are under way before any shows the tracer that `take` waits."""
    gate, arrivals, numbers = Chan[None](), Chan[int](size), Chan[int]()
    take = partial(Mailbox(numbers).take, arrivals)
    goroutines = [go(wait_twice, gate, arrivals, take) for _ in range(size)]
    at_gate = most_threads_while_arriving(arrivals, size)
    gate.close()
    at_mailbox = most_threads_while_arriving(arrivals, size)
    for number in range(size):
        numbers.send(number)
    return {"checksum": join(goroutines), "threads": max(at_gate, at_mailbox)}
