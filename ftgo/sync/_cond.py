"""The condition variable."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, Self

from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex, ReentrantMutex
from ftgo.atomic import Int32
from ftgo.lowlevel import park, unpark

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context


class Locker(Protocol):
    def lock(self) -> None: ...
    def unlock(self) -> None: ...


class Cond(Shared):
    """Lets goroutines wait, with `locker` released, for others to say that something has changed."""

    def __init__(self, locker: Locker | None = None) -> None:
        if locker is not None and not (hasattr(locker, "lock") and hasattr(locker, "unlock")):
            raise TypeError(f"locker must have lock() and unlock(), which a {type(locker).__name__} has not")
        self.locker: Locker = Mutex() if locker is None else locker
        # A word for each waiter, set to 1 by the signal that removes it. The mutex guards both.
        self._waiters: OrderedDict[Int32, None] = OrderedDict()
        self._mutex = ReentrantMutex()

    def wait(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Unlocks, waits for a signal, and locks again however the wait ends."""
        Limits(timeout, ctx)
        locker, word = self.locker, Int32()
        holds = max(locker.depth(), 1) if isinstance(locker, ReentrantMutex) else 1
        released = 0
        try:
            with self._mutex:
                self._waiters[word] = None
            while released < holds:
                locker.unlock()
                released += 1
            park(word, 0, timeout=timeout, ctx=ctx)
        except BaseException:
            with self._mutex:
                if self._waiters.pop(word, True) and word.load():
                    self.signal()  # It came too late for this waiter, so the next one gets it.
            raise
        finally:
            for _ in range(released):
                locker.lock()

    def wait_for[T](
        self, predicate: Callable[[], T], *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> T:
        """Waits until `predicate()`, which is called with the lock held, is true, and returns its value."""
        limits = Limits(timeout, ctx)
        while not (value := predicate()):
            self.wait(timeout=limits.left(), ctx=ctx)
        return value

    def signal(self) -> None:
        """Wakes the waiter that has waited longest, if there is one."""
        with self._mutex:
            if self._waiters:
                wake(self._waiters.popitem(last=False)[0])

    def broadcast(self) -> None:
        """Wakes every waiter."""
        with self._mutex:
            for word in self._waiters:
                wake(word)
            self._waiters.clear()

    def __enter__(self) -> Self:
        self.locker.lock()
        return self

    def __exit__(self, *exception: object) -> None:
        self.locker.unlock()


def wake(word: Int32) -> None:
    word.store(1)
    unpark(word)
