"""Locks whose waiters poll: one because that is its point, the other because the OS gives no way to be told."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex
from ftgo._core.scheduler import gosched
from ftgo.atomic import Bool
from ftgo.time import sleep

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# A waiter yields this many times, and then sleeps, from the first pause doubling up to its lock's longest.
YIELDS = 8
FIRST_PAUSE = 5e-5
# Only one goroutine in a process polls a file. Any number may poll a SpinLock, so each of those ends up rarer.
LONGEST_FILE_PAUSE = 0.02
LONGEST_SPIN_PAUSE = 0.25


def poll(attempt: Callable[[], bool], limits: Limits, longest_pause: float) -> None:
    pause, yields = FIRST_PAUSE, 0
    while not attempt():
        left = limits.left()
        if left is not None and left <= 0:
            raise TimeoutError("timed out")
        if yields < YIELDS:
            yields += 1
            gosched()
        else:
            sleep(pause if left is None else min(pause, left), ctx=limits.ctx)
            pause = min(2 * pause, longest_pause)


class SpinLock(Shared):
    """A lock with no queue, for very short holds. A waiter yields, and then backs off."""

    def __init__(self) -> None:
        self._held = Bool()

    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it has the lock."""
        if timeout is not None or ctx is not None or self._held.swap(True):
            poll(self.try_lock, Limits(timeout, ctx), LONGEST_SPIN_PAUSE)

    def try_lock(self) -> bool:
        return self._held.compare_and_swap(False, True)

    def unlock(self) -> None:
        """Raises RuntimeError if it is not locked."""
        if not self._held.swap(False):
            raise RuntimeError("unlock of a SpinLock that is not locked")

    def locked(self) -> bool:
        return self._held.load()

    __enter__ = lock

    def __exit__(self, *exception: object) -> None:
        self.unlock()


class LockFile:
    """What all the FileLocks of one path in this process share."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.mutex = Mutex()
        # The open file while this process holds the lock, in a list so that only one caller can take it out.
        self.descriptor: list[int] = []

    def try_flock(self) -> bool:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # If someone has removed the file meanwhile, others will be locking a new one.
            if os.path.samestat(os.fstat(descriptor), os.stat(self.path)):
                self.descriptor.append(descriptor)
                held_files.add(self)
                return True
        except (BlockingIOError, FileNotFoundError):
            pass
        finally:
            if descriptor not in self.descriptor:
                os.close(descriptor)
        return False


lock_files: WeakValueDictionary[str, LockFile] = WeakValueDictionary()
held_files: set[LockFile] = set()
registry = [Mutex()]


class FileLock(Shared):
    """A lock across processes, on the file at `path`, which it creates. It is freed when its holder dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(f"path must be a path, not {type(path).__name__}")
        real = os.path.realpath(os.fsdecode(path))
        with registry[0]:
            self._file = lock_files.setdefault(real, LockFile(real))

    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it has the lock. Raises OSError if the file cannot be opened."""
        limits, file = Limits(timeout, ctx), self._file
        file.mutex.lock(timeout=timeout, ctx=ctx)
        try:
            poll(file.try_flock, limits, LONGEST_FILE_PAUSE)
        except BaseException:
            self._release()
            raise

    def try_lock(self) -> bool:
        try:
            self.lock(timeout=0)
        except TimeoutError:
            return False
        return True

    def unlock(self) -> None:
        """Raises RuntimeError if this process does not hold it."""
        if not self._file.descriptor:
            raise RuntimeError("unlock of a FileLock that is not locked by this process")
        self._release()

    def locked(self) -> bool:
        """Whether any process holds it. To find out, it may take the lock for a moment."""
        if not self.try_lock():
            return True
        self.unlock()
        return False

    __enter__ = lock

    def __exit__(self, *exception: object) -> None:
        self.unlock()

    def _release(self) -> None:
        file = self._file
        held_files.discard(file)
        if file.descriptor:
            descriptor = file.descriptor.pop()
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child may have a copy until it runs its program.
            os.close(descriptor)
        file.mutex.unlock()


def after_fork() -> None:
    """A child holds none of its parent's locks, and must not keep them held if the parent dies."""
    registry[0] = Mutex()
    held_files.clear()
    for file in list(lock_files.values()):
        file.mutex = Mutex()
        while file.descriptor:
            os.close(file.descriptor.pop())


os.register_at_fork(after_in_child=after_fork)
