"""Decorators for the core's definitions."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, cast

from ftgo._core.native import Primitive, immortal


def waits[F: Callable[..., Any]](first_phase: F) -> F:
    """Makes a blocking call of a function that returns either its result or a queued waiter."""
    return cast(F, update_wrapper(Primitive(immortal(first_phase)), first_phase))


def everlasting[C: type](cls: C) -> C:
    """Marks a class whose instances are all immortal, so that compiled code need not count or trace them."""
    return cls
