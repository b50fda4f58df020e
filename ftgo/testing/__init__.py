"""Tools for testing concurrent code: a fake clock, a check for leaks, and a shaken schedule."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import TYPE_CHECKING

from ftgo._core.arguments import seconds_of
from ftgo._core.errors import Deadlock
from ftgo._core.hooks import hooks
from ftgo._core.limits import Limits
from ftgo._core.native import immortal
from ftgo._core.scopes import Scope, open_scope
from ftgo._core.shuffle import shuffle_with
from ftgo._core.waiting import wait_idle
from ftgo.runtime._alerts import describe_deadlock
from ftgo.runtime._dump import describe, take_rows

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration

__all__ = ["bubble", "no_leaks", "shuffle", "wait_idle"]

DICE = Random()
ROLL = immortal(DICE.random)


class bubble:
    """Goroutines and timers started inside share a fake clock, which starts at 0 and jumps when all of them wait.

    A wait in the block raises Deadlock if nothing in the bubble can go on. At the end of the block the clock stops,
    and it waits for the goroutines: if any is then stuck, that is a Deadlock too.
    """

    def __enter__(self) -> None:
        self._scope = open_scope(True)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if kind is None:
                wait_idle()
                if stuck := stacks_in(self._scope):
                    raise describe_deadlock(f"The bubble has ended, and its clock has stopped.\n\n{stuck}")
        finally:
            self._scope.close()


class no_leaks:
    """Raises AssertionError, with their stacks, if goroutines started inside are alive `grace` after the block."""

    def __init__(self, grace: "Duration" = 1.0) -> None:
        self._grace = seconds_of(grace, "grace")

    def __enter__(self) -> None:
        self._scope = open_scope(False)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._scope.close()
        if kind is not None:
            return
        limits = Limits(self._grace, None)
        with suppress(TimeoutError):
            while alive := [each for each in self._scope.goroutines() if not each.done()]:
                for goroutine in alive:
                    goroutine.wait(timeout=limits.left())
        if leaked := stacks_in(self._scope):
            raise AssertionError(f"goroutines were left running:\n\n{leaked}")


@contextmanager
def shuffle(seed: int | str) -> Iterator[None]:
    """Inside, every goroutine and thread stalls at random at its switches and ftgo calls."""
    DICE.seed(seed)
    outer = shuffle_with(ROLL)
    try:
        yield
    finally:
        shuffle_with(outer)


def stacks_in(scope: Scope) -> str:
    numbers = {each.id for each in scope.goroutines() if not each.done()}
    return describe([row for row in take_rows() if row.number in numbers]) if numbers else ""


def describe_stuck_bubble(scope: Scope) -> Deadlock:
    return describe_deadlock(f"Nothing in the bubble can go on.\n\n{stacks_in(scope)}".strip())


hooks.describe_stuck_bubble = describe_stuck_bubble
