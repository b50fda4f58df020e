"""A parallel `map`."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

from ftgo._core.arguments import whole_number
from ftgo._core.census import current
from ftgo._core.channel import LOOP_END, Chan, Receiver, Steps
from ftgo._core.errors import ContextError
from ftgo._core.goroutine import Goroutine, go, require_plain_function
from ftgo._core.root_cause import add_notes
from ftgo.context import Context, background, with_cancel
from ftgo.runtime import gomaxprocs
from ftgo.sync import Mutex, Semaphore, WaitGroup

# Enough to keep every P busy behind one slow item, and to overlap blocking calls.
ITEMS_PER_P = 32


def map[T, R](
    fn: Callable[[T], R],
    iterable: Iterable[T],
    *,
    limit: int | None = None,
    ordered: bool = True,
    ctx: Context | None = None,
) -> "Results[R]":
    """Calls `fn` on each item in a goroutine, with at most `limit` items taken and not yet given out.

    Nothing starts until the first result is asked for. `iterable` is read in a goroutine too, so that results come
    out while it blocks. The first error stops new work, and is raised once the calls in flight have ended.
    """
    require_plain_function(fn)
    limit = ITEMS_PER_P * gomaxprocs() if limit is None else whole_number(limit, "limit", 1)
    if ctx is not None and not isinstance(ctx, Context):
        raise TypeError(f"ctx must be a Context or None, not {type(ctx).__name__}")
    source = iterable if isinstance(iterable, Chan | Receiver) else iter(iterable)
    return Results(Job(fn, source, limit, ordered, ctx or background()))


class Job:
    """The part that the goroutines share. It does not refer to the iterator, so dropping that can stop it."""

    def __init__(
        self, fn: Callable[[Any], Any], source: Any, limit: int, ordered: bool, ctx: Context
    ) -> None:
        self.fn, self.source, self.ordered, self.ctx = fn, source, ordered, ctx
        self.stopped = with_cancel(ctx)
        self.places = Semaphore(limit)
        # The calls, in the order of their results.
        self.calls: Chan[Goroutine[Any]] = Chan(limit, ctx=ctx)
        self.in_flight = WaitGroup()
        self.failed: list[Goroutine[Any]] = []
        # Held to start a call, so that none starts once `stop` has returned.
        self.starting = Mutex()
        self.feeder: Goroutine[None] | None = None

    def feed(self) -> None:
        try:
            self.places.acquire(ctx=self.stopped)
            if isinstance(self.source, Chan | Receiver):
                # Unlike any other source, a channel can be left without taking one more item.
                while (received := self.source.recv_ok(ctx=self.stopped))[1]:
                    self.start(received[0])
            else:
                for item in self.source:
                    self.start(item)
        except ContextError:
            if not self.stopped.done():
                raise
        finally:
            if not self.ordered:
                self.in_flight.wait()
            self.calls.close()

    def start(self, item: object) -> None:
        with self.starting:
            self.stopped.check()
            self.in_flight.add()
            call = go(self.call, item)
            if self.ordered:
                self.calls.try_send(call)
        self.places.acquire(ctx=self.stopped)

    def call(self, item: object) -> object:
        try:
            return self.fn(item)
        except BaseException:
            self.stopped.cancel()
            self.failed.append(this_call())
            raise
        finally:
            if not self.ordered:
                self.calls.try_send(this_call())
            self.in_flight.done()

    def stop(self) -> list[Goroutine[Any]]:
        """Waits for the calls in flight, and lets go of them. Returns those that failed."""
        with self.starting:
            self.stopped.cancel()
        self.in_flight.wait()
        for _ in range(len(self.calls)):
            self.calls.recv(ctx=background()).wait()
        failed, self.failed = self.failed, []
        return failed


def this_call() -> Goroutine[Any]:
    call = current()
    assert call is not None
    return call


class Results[R](Steps[R]):
    """The iterator that `map` returns. `close()`, or the end of a `with` block, stops it early."""

    def __init__(self, job: Job) -> None:
        self._job: Job | None = job
        self._taking = Mutex()

    def step(self) -> object:
        with self._taking:
            job = self._job
            if job is None:
                return LOOP_END
            try:
                if job.feeder is None:
                    job.feeder = go(job.feed)
                call, _ = job.calls.recv_ok()
                if call is not None:
                    result = call.result(ctx=job.ctx)
                    job.places.release()
                    return result
                job.feeder.result()
                job.ctx.check()
            except BaseException as error:
                self._job = None
                job.stopped.cancel()
                if not isinstance(error, KeyboardInterrupt):
                    add_notes(error, errors_of(job.stop()))
                if isinstance(error, StopIteration):
                    raise RuntimeError("the function given to map raised StopIteration") from error
                raise
        self.close()
        return LOOP_END

    def close(self) -> None:
        """Stops new work, and waits for the calls in flight. Their errors go to `threading.excepthook`."""
        job, self._job = self._job, None
        if job is not None:
            job.stop()
            job.feeder = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._job is not None:
            self._job.stopped.cancel()
            if self._job.feeder is not None and not sys.is_finalizing():
                go(self._job.stop)


def errors_of(calls: list[Goroutine[Any]]) -> list[BaseException]:
    errors = []
    for call in calls:
        try:
            call.result()
        except BaseException as error:
            errors.append(error)
    return errors
