"""Waiting on descriptors that ftgo does not own."""

from __future__ import annotations

import errno
import select
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ftgo._core.limits import Limits
from ftgo._core.poller import unwatch, watch_descriptor
from ftgo.time import now

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

# Closing a descriptor gives no event, so a waiter checks on it, at intervals that double between these.
FIRST_CHECK = 0.02
RAREST_CHECK = 1.0
CLOCK_ROUNDING = 1e-6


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


def descriptor_of(file: int | HasFileno) -> int:
    if isinstance(file, bool) or not (isinstance(file, int) or hasattr(file, "fileno")):
        raise TypeError(f"file must be a descriptor or have fileno(), not {type(file).__name__}")
    try:
        descriptor = file if isinstance(file, int) else file.fileno()
    except ValueError:  # What a closed file object raises.
        descriptor = -1
    if descriptor < 0:
        raise not_open()
    return descriptor


def not_open() -> OSError:
    return OSError(errno.EBADF, "the file is closed")


def wait_for(file: int | HasFileno, event: int, limits: Limits) -> None:
    descriptor = descriptor_of(file)
    probe = select.poll()
    probe.register(descriptor, event)
    if found := probe.poll(0):
        if found[0][1] & select.POLLNVAL:
            raise not_open()
        return
    # An epoll of its own lets any number wait on one descriptor, and stays with this file if the number is reused.
    with select.epoll() as inner:
        check_open(inner.register, descriptor, event)
        sides = watch_descriptor(inner.fileno())
        try:
            pause = FIRST_CHECK
            while True:
                left = limits.left()
                step = pause if left is None else min(pause, left)
                due = now() + step
                try:
                    sides[0].wait(step, limits.ctx)
                except TimeoutError:
                    if now() < due - CLOCK_ROUNDING:  # A signal handler raised it.
                        raise
                    pause = min(2 * pause, RAREST_CHECK)
                check_open(inner.modify, descriptor, event)
                if inner.poll(0, 1):
                    return
                if left is not None and left <= 0:
                    raise TimeoutError("timed out")
        finally:
            unwatch(inner.fileno(), sides)


def check_open(control: Callable[[int, int], None], descriptor: int, event: int) -> None:
    """epoll knows a file by its identity. fstat() cannot tell one eventfd, timerfd or epoll from another."""
    try:
        control(descriptor, event)
    except OSError as error:
        if error.errno in (errno.EBADF, errno.ENOENT, errno.EINVAL, errno.EPERM):
            raise not_open() from None
        raise
