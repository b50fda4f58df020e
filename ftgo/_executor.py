"""A `concurrent.futures.Executor` on goroutines."""

import _thread
import concurrent.futures
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures._base import PENDING, RUNNING
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ftgo._core.arguments import whole_number
from ftgo._core.channel import Chan
from ftgo._core.errors import GoroutineExit
from ftgo._core.goroutine import prepare_goroutine, start_prepared
from ftgo._core.native import disown
from ftgo.context import Context
from ftgo.sync import ReentrantMutex, WaitGroup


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

    def result(self, timeout: float | None = None, *, ctx: Context | None = None) -> R:
        try:
            self._wait(timeout, ctx)
            return super().result()
        finally:
            del self  # The exception's traceback keeps this frame, and the future keeps the exception.

    def exception(self, timeout: float | None = None, *, ctx: Context | None = None) -> BaseException | None:
        self._wait(timeout, ctx)
        return super().exception()

    def _wait(self, timeout: float | None, ctx: Context | None) -> None:
        lock = self._condition
        with lock:
            is_done = self._state not in (PENDING, RUNNING)
            if is_done and ctx is None:
                return
            if lock.ended is None:
                lock.ended = Chan()
            if is_done:
                lock.notify_all()
        lock.ended.recv_ok(timeout=timeout, ctx=ctx)


class Executor(concurrent.futures.Executor):
    """Runs each call in a goroutine of its own, at most `max_workers` at once and in order; None is no limit.

    As with any executor, the program does not exit until its calls have ended.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        # Dask looks for this name.
        self._max_workers = None if max_workers is None else whole_number(max_workers, "max_workers", 1)
        self._unfinished = WaitGroup()
        self._mutex = ReentrantMutex()  # For `depth`.
        # Guarded by the mutex.
        self._running = 0
        self._queued: deque[tuple[Future[Any], object]] = deque()
        self._is_shut_down = self._cancelling = False
        executors[self] = None

    def submit[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()
        # Otherwise the goroutine would send each back to this thread to be dropped, under a lock that both want.
        for part in (future, fn, args, kwargs, *args):
            disown(part)
        call = prepare_goroutine(self._run, [future, fn, args, kwargs])
        try:
            with self._mutex:
                if self._is_shut_down or exiting:
                    what = "shutdown" if self._is_shut_down else "interpreter shutdown"
                    raise RuntimeError(f"cannot schedule new futures after {what}")
                # Ctrl-C can land after any call. One that was counted and never started would hang `shutdown`.
                try:
                    self._unfinished.add()
                finally:
                    if self._running == self._max_workers:
                        self._queued.append((future, call))
                    else:
                        self._running += 1
                        start_prepared(call)
        except BaseException:
            # On 3.14 it can also land just after `__enter__`, and then `__exit__` is not called.
            if self._mutex.depth():
                self._mutex.unlock()
            raise
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuses new calls. Waiting from one of the executor's own calls or callbacks is a RuntimeError."""
        with self._mutex:
            self._is_shut_down = True
            self._cancelling |= cancel_futures
            queued = list(self._queued) if cancel_futures else []
        for future, _ in queued:
            future.cancel()
        if wait:
            if self._is_in_own_call():
                raise RuntimeError("a call cannot wait for its own executor; use shutdown(wait=False)")
            self._unfinished.wait()

    def _is_in_own_call(self) -> bool:
        """Reads the stack, since keeping a record would cost every call."""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if frame.f_code.co_qualname == "Executor._run" and frame.f_locals.get("self") is self:
                return True
            frame = frame.f_back
        return False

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


# Not a WeakSet, which 3.13 cannot copy while another thread adds to it.
executors: WeakKeyDictionary[Executor, None] = WeakKeyDictionary()
# Set before `executors` is read at exit, so that a call is either refused or waited for.
exiting = False


def finish_all() -> None:
    global exiting
    exiting = True
    for reference in executors.keyrefs():
        if (executor := reference()) is not None:
            executor.shutdown()


def forget_all() -> None:
    """For a forked child, in which the parent's calls never end."""
    global exiting
    exiting = False
    executors.clear()


threading._register_atexit(finish_all)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=forget_all)
