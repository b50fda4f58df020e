"""A lock across processes. The OS gives no event when one is freed, so one goroutine in each process polls."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

from ftgo._core.limits import Limits, Shared
from ftgo._core.locks import Mutex, ReentrantMutex
from ftgo.time import sleep

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# The pause between tries doubles from the first to the second.
FIRST_PAUSE = 5e-5
LONGEST_PAUSE = 0.02


class LockFile:
    """What all the FileLocks of one path in this process share."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Each call of lock() has a token of its own. After Ctrl-C, that tells whether it had got the mutex.
        self.mutex = ReentrantMutex()
        self.descriptors: list[int] = []

    def try_flock(self) -> bool:
        # One call opens it and lists it, so that Ctrl-C cannot come in between.
        self.descriptors.extend(map(os.open, [self.path], [os.O_RDONLY | os.O_CREAT], [0o666]))
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(self.descriptors[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
            # If someone has removed the file meanwhile, others will be locking a new one.
            if os.path.samestat(os.fstat(self.descriptors[0]), os.stat(self.path)):
                return True
        self.close()
        return False

    def close(self) -> None:
        for descriptor in self.descriptors:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child may have a copy until it runs its program.
        list(map(os.close, map(self.descriptors.pop, [0] * len(self.descriptors))))


class Registry:
    mutex = Mutex()
    files: ClassVar[WeakValueDictionary[str, LockFile]] = WeakValueDictionary()
    # The files whose locks this process holds, with their mutexes' tokens.
    held: ClassVar[dict[LockFile, object]] = {}


class FileLock(Shared):
    """A lock across processes, on the file at `path`, which it creates. It is freed when its holder dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(f"path must be a path, not {type(path).__name__}")
        real = os.path.realpath(os.fsdecode(path))
        with Registry.mutex:
            self._file = Registry.files.setdefault(real, LockFile(real))

    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it has the lock. Raises OSError if the file cannot be opened."""
        limits, file, token, pause = Limits(timeout, ctx), self._file, object(), FIRST_PAUSE
        try:
            file.mutex.lock(token=token, timeout=timeout, ctx=ctx)
            while not file.try_flock():
                left = limits.left()
                if left is not None and left <= 0:
                    raise TimeoutError("timed out")
                sleep(pause if left is None else min(pause, left), ctx=ctx)
                pause = min(2 * pause, LONGEST_PAUSE)
            Registry.held[file] = token
        except BaseException:
            if file.mutex.depth(token=token):
                self._release(token)
            raise

    def try_lock(self) -> bool:
        try:
            self.lock(timeout=0)
        except TimeoutError:
            return False
        return True

    def unlock(self) -> None:
        """Raises RuntimeError if this process does not hold it."""
        token = Registry.held.pop(self._file, None)
        if token is None:
            raise RuntimeError("unlock of a FileLock that is not locked by this process")
        self._release(token)

    def locked(self) -> bool:
        """Whether any process holds it. To find out, it may take the lock for a moment."""
        if not self.try_lock():
            return True
        self.unlock()
        return False

    __enter__ = lock

    def __exit__(self, *exception: object) -> None:
        self.unlock()

    def _release(self, token: object) -> None:
        self._file.close()
        self._file.mutex.unlock(token=token)


def after_fork() -> None:
    """A child holds none of its parent's locks, and must not keep them held if the parent dies."""
    Registry.mutex = Mutex()
    for file in list(Registry.files.values()):
        file.mutex = ReentrantMutex()
        while file.descriptors:
            os.close(file.descriptors.pop())
    Registry.held.clear()


os.register_at_fork(after_in_child=after_fork)
