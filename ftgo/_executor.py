"""A `concurrent.futures.Executor` on goroutines."""

import _thread
import concurrent.futures
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures._base import PENDING
from typing import Any
from weakref import WeakSet

from ftgo._core.arguments import whole_number
from ftgo._core.channel import Chan
from ftgo._core.errors import GoroutineExit
from ftgo._core.goroutine import go, prepare_goroutine, start_prepared
from ftgo.sync import Mutex, WaitGroup


class FutureLock(_thread.RLock):  # type: ignore[misc]
    """Stands in for a Future's Condition, which costs more than a goroutine and makes its waiters hold threads."""

    # Made by the first waiter, and closed when the future is done.
    ended: Chan[None] | None = None

    def notify_all(self) -> None:
        if self.ended is not None and not self.ended.closed:
            self.ended.close()


class Future[R](concurrent.futures.Future[R]):
    """A standard future whose `result` and `exception` wait lightly."""

    def __init__(self) -> None:
        self._condition: Any = FutureLock()
        self._state = PENDING
        self._result = self._exception = None
        self._waiters = []
        self._done_callbacks: list[object] = []

    def result(self, timeout: float | None = None) -> R:
        try:
            self._wait(timeout)
            return super().result()
        finally:
            del self  # The exception's traceback keeps this frame, and the future keeps the exception.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception()

    def _wait(self, timeout: float | None) -> None:
        lock = self._condition
        with lock:
            if self._state not in (PENDING, "RUNNING"):
                return
            if lock.ended is None:
                lock.ended = Chan()
        lock.ended.recv_ok(timeout=timeout)


class Executor(concurrent.futures.Executor):
    """Runs each call in a goroutine of its own, at most `max_workers` at once and in order; None is no limit.

    As with any executor, the program does not exit until its calls have ended.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        # Dask looks for this name.
        self._max_workers = None if max_workers is None else whole_number(max_workers, "max_workers", 1)
        self._unfinished = WaitGroup()
        self._mutex = Mutex()
        # Guarded by the mutex.
        self._running = 0
        self._queued: deque[tuple[Future[Any], object]] = deque()
        self._is_shut_down = self._cancelling = False
        executors.add(self)

    def submit[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()
        with self._mutex:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._unfinished.add()
            if self._running == self._max_workers:
                self._queued.append((future, prepare_goroutine(self._run, [future, fn, args, kwargs])))
                return future
            self._running += 1
        go(self._run, [future, fn, args, kwargs])
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._mutex:
            self._is_shut_down = True
            self._cancelling |= cancel_futures
            queued = list(self._queued) if cancel_futures else []
        for future, _ in queued:
            future.cancel()
        if wait:
            self._unfinished.wait()

    def _run(self, task: list[Any]) -> None:
        """`task` is emptied, so that an exception's traceback does not lead back to its future."""
        try:
            if self._cancelling:
                task[0].cancel()
            if task[0].set_running_or_notify_cancel():
                try:
                    result = task[1](*task[2], **task[3])
                except GoroutineExit:
                    task[0].set_result(None)
                except BaseException as error:
                    task[0].set_exception(error)
                else:
                    task[0].set_result(result)
        finally:
            task.clear()
            if self._max_workers is not None:
                self._pass_place_on()
            self._unfinished.done()

    def _pass_place_on(self) -> None:
        with self._mutex:
            if not self._queued:
                self._running -= 1
                return
            _, call = self._queued.popleft()
        start_prepared(call)


executors: WeakSet[Executor] = WeakSet()


def finish_all() -> None:
    for executor in list(executors):
        executor.shutdown()


threading._register_atexit(finish_all)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=executors.clear)
