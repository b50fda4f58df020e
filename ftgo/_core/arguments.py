"""Checks of the arguments that many calls share."""

import sys
from numbers import Real
from operator import index
from typing import TYPE_CHECKING, Any, Final

from ftgo._core.markers import NEVER

if TYPE_CHECKING:
    from datetime import timedelta

    type Duration = float | timedelta

__all__ = ["seconds_of", "whole_number"]

# About 95 years. Anything longer counts as for ever, so that adding the clock cannot overflow.
LONGEST_SECONDS: Final[float] = 3e9


def nanoseconds(duration: Any, name: str) -> int:
    if type(duration) is not float:
        duration = as_seconds(duration, name)
    seconds: float = duration
    if seconds != seconds:
        raise ValueError(f"{name} must be a number of seconds, not NaN")
    if seconds >= LONGEST_SECONDS:
        return NEVER
    if seconds <= 0:
        return 0
    return max(int(seconds * 1e9 + 0.5), 1)


def as_seconds(duration: Any, name: str) -> object:
    if type(duration) is int or (type(duration) is not bool and isinstance(duration, Real)):
        return float(max(0, min(duration, LONGEST_SECONDS))) if duration == duration else float("nan")
    # A program that has not imported datetime has no timedelta, and importing it would slow start-up.
    datetime = sys.modules.get("datetime")
    if datetime is not None and isinstance(duration, datetime.timedelta):
        return duration.total_seconds()
    raise TypeError(f"{name} must be seconds or a timedelta, not {type(duration).__name__}")


def seconds_of(duration: object, name: str) -> float:
    """A duration in seconds, or an error that names the argument."""
    return nanoseconds(duration, name) / 1e9


def later(start: int, delay: int) -> int:
    return NEVER if delay >= NEVER - start else start + delay


def whole_number(value: Any, name: str, least: int) -> int:
    """Returns `value` as an int, or raises an error that names the argument."""
    if type(value) is not int:
        if type(value) is bool or not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
        value = index(value)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if value > NEVER:
        raise ValueError(f"{name} must be less than 2**63, not {value}")
    return value  # type: ignore[no-any-return]
