"""A parallel `map`."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

from ftgo._core.arguments import whole_number
from ftgo._core.census import current
from ftgo._core.channel import LOOP_END, Chan, Receiver, Steps
from ftgo._core.errors import ChanClosed, ContextError, GoroutineExit
from ftgo._core.goroutine import Goroutine, go, require_plain_function
from ftgo._core.root_cause import add_notes, origin
from ftgo._core.selecting import select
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
        # Held to start a call, so that `stop` can tell when the last has started.
        self.starting = Mutex()
        self.feeder: Goroutine[None] | None = None

    def feed(self) -> None:
        try:
            self.places.acquire(ctx=self.stopped)
            if isinstance(self.source, Chan | Receiver):
                while self.start_from(self.source):
                    self.places.acquire(ctx=self.stopped)
            else:
                for item in self.source:
                    with self.starting:
                        self.stopped.check()
                        self.start(item)
                    self.places.acquire(ctx=self.stopped)
        except ContextError:
            if not self.stopped.done():
                raise
        finally:
            if not self.ordered:
                self.in_flight.wait()
            self.end_calls()

    def start_from(self, channel: Chan[Any] | Receiver[Any]) -> bool:
        """Unlike other sources, a channel can be left in mid-wait, so every item taken from it gets its call."""
        with self.starting:
            self.stopped.check()
            # As `ctx=`, `stopped` would take the place of the channel's own context.
            stopped, item, ok = select(channel, self.stopped)
            if stopped or not ok:
                return False
            self.start(item)
            return True

    def start(self, item: object) -> None:
        self.in_flight.add()
        call = go(self.call, item)
        if self.ordered:
            self.calls.try_send(call)

    def call(self, item: object) -> object:
        try:
            return self.fn(item)
        except GoroutineExit:
            return None
        except BaseException:
            self.failed.append(this_call())
            self.stopped.cancel()
            raise
        finally:
            if not self.ordered:
                self.calls.try_send(this_call())
            self.in_flight.done()

    def end_calls(self) -> None:
        with suppress(ChanClosed):
            self.calls.close()

    def stop(self) -> list[Goroutine[Any]]:
        """Waits for the calls in flight, and lets go of them. Returns the goroutines that may have failed.

        It cannot wait for the feeder, which may be blocked in the iterable for good.
        """
        self.stopped.cancel()
        with self.starting:
            self.in_flight.wait()
        self.end_calls()
        while (call := self.calls.recv_ok(ctx=background())[0]) is not None:
            call.wait()
        # A failure's traceback leads back here, and in a cycle its report would have to wait for a collection.
        # The list is copied because its maker's thread, which may be asleep, would have to free it.
        failed, feeder, self.feeder = self.failed.copy(), self.feeder, None
        self.failed.clear()
        return [*failed, feeder] if feeder is not None and feeder.done() else failed

    def discard(self) -> None:
        """Stops, and drops the failures on this thread, which reports them."""
        self.stop()

    def abandon(self) -> None:
        """Stops without waiting."""
        self.stopped.cancel()
        if self.feeder is not None and not sys.is_finalizing():
            go(self.discard)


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
                # Unless another goroutine has closed the iterator, the feeder is ending.
                if (feeder := job.feeder) is not None and self._job is not None:
                    feeder.result()
                    job.ctx.check()
            except KeyboardInterrupt:
                self._job = None
                job.abandon()
                raise
            except BaseException as error:
                self._job, failure = None, error
            else:
                self.close()
                return LOOP_END
        # Outside the handler, which would replace the `__context__` of the other calls' errors.
        raise error_to_raise(failure, errors_of(job.stop()))

    def close(self) -> None:
        """Stops new work, and waits for the calls in flight. Their errors go to `threading.excepthook`."""
        job, self._job = self._job, None
        if job is not None:
            job.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._job is not None:
            self._job.abandon()


def error_to_raise(error: BaseException, errors: list[BaseException]) -> BaseException:
    """`error` with the others as its notes, unless it is a cancellation, which callers drop unread."""
    if is_cancellation(error):
        error = next((each for each in errors if not is_cancellation(each)), error)
    if isinstance(error, StopIteration):
        cause, error = error, RuntimeError("the function given to map raised StopIteration")
        error.__cause__ = cause
    add_notes(error, [each for each in errors if each is not error.__cause__ and not is_cancellation(each)])
    return error


def is_cancellation(error: BaseException) -> bool:
    return isinstance(origin(error), ContextError)


def errors_of(calls: list[Goroutine[Any]]) -> list[BaseException]:
    errors = []
    for call in calls:
        try:
            call.result()
        except BaseException as error:
            errors.append(error)
    return errors
