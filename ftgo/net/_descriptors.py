"""Waiting on descriptors that ftgo does not own."""

from __future__ import annotations

import errno
import os
import select
from typing import TYPE_CHECKING, Protocol

from ftgo._core.limits import Limits
from ftgo._core.poller import unwatch, watch_descriptor

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# Closing a descriptor gives no event, so a waiter checks on it, at intervals that double between these.
FIRST_CHECK = 0.02
RAREST_CHECK = 1.0


class HasFileno(Protocol):
    def fileno(self) -> int: ...


def wait_readable(
    file: int | HasFileno, *, timeout: Duration | None = None, ctx: Context | None = None
) -> None:
    """Waits until a read would not block. Raises OSError, within a second, if `file` is closed meanwhile."""
    wait_for(file, select.POLLIN, Limits(timeout, ctx))


def wait_writable(
    file: int | HasFileno, *, timeout: Duration | None = None, ctx: Context | None = None
) -> None:
    """Waits until a write would not block. Raises OSError, within a second, if `file` is closed meanwhile."""
    wait_for(file, select.POLLOUT, Limits(timeout, ctx))


def identify(file: int | HasFileno) -> tuple[int, int, int]:
    if not isinstance(file, int) and not hasattr(file, "fileno"):
        raise TypeError(f"file must be a descriptor or have fileno(), not {type(file).__name__}")
    try:
        descriptor = file if isinstance(file, int) else file.fileno()
    except ValueError:  # What a closed file object raises.
        descriptor = -1
    status = os.fstat(descriptor)
    return descriptor, status.st_dev, status.st_ino


def wait_for(file: int | HasFileno, event: int, limits: Limits) -> None:
    identity = identify(file)
    probe = select.poll()
    probe.register(identity[0], event)
    if probe.poll(0):
        return
    # An epoll of its own lets any number wait on one descriptor, and stays with this file if the number is reused.
    with select.epoll() as inner:
        inner.register(identity[0], event)
        ready, _ = watch_descriptor(inner.fileno())
        try:
            pause = FIRST_CHECK
            while True:
                left = limits.left()
                try:
                    ready.wait(pause if left is None else min(pause, left), limits.ctx)
                except TimeoutError:
                    pause = min(2 * pause, RAREST_CHECK)
                if identify(file) != identity:
                    raise OSError(errno.EBADF, "the file was closed during the wait")
                if inner.poll(0, 1):
                    return
                if left is not None and left <= 0:
                    raise TimeoutError("timed out")
        finally:
            unwatch(inner.fileno())
