"""The phases of a wait, for an event loop. loops.py drives them."""

from __future__ import annotations

from typing import Any, cast

from ftgo._core.mailbox import Mailbox
from ftgo._core.nodes import Waiter
from ftgo._core.state import this_machine
from ftgo._core.waitable import DONE, POSTED, Operation, Waitable, claim
from ftgo._core.waiting import abandon, conclude, dismantle, wait_on
from ftgo._core.words import fetch_or, load

__all__ = ["LOOP_WAITER", "begin_wait", "end_wait", "give_up", "is_over", "post_to", "take_back"]

LOOP_WAITER = Waiter


def begin_wait(source: object, operation: object, value: object, timeout: object, ctx: object) -> Any:
    """The result, or a LOOP_WAITER. The loop keeps the time, so `timeout` is None or 0."""
    m = this_machine()
    m.for_loop = True
    try:
        return wait_on(cast(Waitable, source), cast(Operation, operation), value, timeout, ctx)
    finally:
        m.for_loop = False


def post_to(mailbox: object, queued: object) -> bool:
    """Has the end of a wait posted to a mailbox. Returns False if it is over already."""
    waiter = cast(Waiter, queued)
    waiter.since = cast(Mailbox, mailbox).number
    return not fetch_or(waiter, POSTED) & DONE


def is_over(queued: object) -> bool:
    return (load(cast(Waiter, queued)) & DONE) != 0


def end_wait(queued: object) -> Any:
    """The result of a wait that is over."""
    return conclude(this_machine(), cast(Waiter, queued))


def give_up(queued: object) -> bool:
    """Ends a wait with no effect. Returns False, and does nothing, if another has already claimed it."""
    waiter = cast(Waiter, queued)
    if not claim(waiter):
        return False
    waiter.winner = None
    dismantle(this_machine(), waiter)
    return True


def take_back(queued: object) -> bool:
    """Ends a wait, and gives back what it has received. Returns whether it had sent, which cannot be undone."""
    return abandon(this_machine(), cast(Waiter, queued))
