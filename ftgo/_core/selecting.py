"""select.

It first tries one case that looks ready, with only that source locked. Failing that it locks every source, in
the order of their addresses, so that "nothing is ready" is true of all of them at one instant, and it queues on
each before it lets go. Its own nodes are not queued while it looks, so it cannot pair with itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.channel import RECEIVE, SEND, Receiver, Sending
from ftgo._core.declare import waits
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import address, immortal
from ftgo._core.nodes import Case, Node, Waiter
from ftgo._core.probes import probes
from ftgo._core.shuffle import maybe_stall
from ftgo._core.state import Machine, this_machine
from ftgo._core.waitable import Cancellation, Operation, Waitable
from ftgo._core.waiting import (
    TIMING_OUT,
    add_alarm,
    add_signal,
    conclude_case,
    free_nodes,
    live_signal,
    new_waiter,
    time_limit,
)
from ftgo._core.words import acquire

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["DEFAULT", "Default", "select"]


@final
class Default:
    """The type of `DEFAULT`, the case of a `select` that is chosen when no other is ready."""

    def __repr__(self) -> str:
        return "ftgo.DEFAULT"


DEFAULT = immortal(Default())
SELECTING: Final[Operation] = immortal(Operation("select"))


@waits
def select(
    *cases: Waitable | Receiver[Any] | Sending | Default | None,
    timeout: Duration | None = None,
    ctx: Context | None = None,
) -> tuple[int, Any, bool]:
    """Waits until a case is ready, completes one ready case at random, and returns `(index, value, ok)`.

    Raises ChanClosed if it picks a send on a closed channel, and ChanFailed if it picks a receive from a
    failed one.
    """
    return select_among(cases, time_limit(timeout), ctx)  # type: ignore[no-any-return]


def select_among(cases: tuple[Any, ...], limit: int, ctx: object) -> Any:
    signal = live_signal(ctx)
    signals: list[Cancellation] | None = None
    m = this_machine()
    m.operations += 1
    if probes.shuffle is not None:
        maybe_stall(m)
    first: Case | None = None
    waiter: Waiter | None = None
    default = -1
    try:
        for index in range(len(cases)):
            case = cases[index]
            if type(case) is Default:
                if default >= 0:
                    raise ValueError("select takes DEFAULT at most once")
                default = index
            elif case is not None:
                first = add_case(m, first, case, index)
                default_context = cast(Waitable, first.source)._default_context()
                if ctx is None and default_context is not None:
                    signals = add_once(signals, live_signal(default_context))

        outcome = BLOCKED
        chosen = choose_case(m, first)
        if chosen is not None:
            source = chosen.source
            assert source is not None and chosen.operation is not None
            acquire(source)
            try:
                outcome = source._attempt(chosen.operation, chosen.value)
            finally:
                source._unlock()
        if outcome is BLOCKED:
            first = sort_cases(first)
            lock_sources(first)
            try:
                # An attempt fails only by dropping nodes whose waits have ended, so this loop ends too.
                while outcome is BLOCKED and (chosen := choose_case(m, first)) is not None:
                    assert chosen.source is not None and chosen.operation is not None
                    outcome = chosen.source._attempt(chosen.operation, chosen.value)
                if outcome is BLOCKED and default < 0 and limit:
                    waiter = queue_cases(m, first)
            finally:
                unlock_sources(first)

        if waiter is not None:
            if signal is not None:
                add_signal(m, waiter, signal)
            if signals is not None:
                for signal in signals:
                    add_signal(m, waiter, signal)
            if limit != NEVER:
                add_alarm(m, waiter, limit, TIMING_OUT)
            return waiter
        if outcome is not BLOCKED:
            assert chosen is not None and chosen.operation is not None
            return conclude_case(chosen.index, chosen.operation, chosen.source, outcome)
        return (default, None, False) if default >= 0 else TIMING_OUT.conclude(None, None)
    finally:
        if waiter is None:
            free_nodes(m, first)


def add_once(signals: list[Cancellation] | None, signal: Cancellation | None) -> list[Cancellation] | None:
    if signal is None:
        return signals
    if signals is None:
        return [signal]
    if signals[-1] is not signal:  # Other repeats only cost a node.
        signals.append(signal)
    return signals


def add_case(m: Machine, first: Case | None, case: Any, index: int) -> Case:
    source: Waitable | None = None
    operation, value = RECEIVE, None
    if isinstance(case, Waitable):
        source = case
        source = source._source()
    elif type(case) is Sending:
        sending: Sending = case
        source, operation, value = sending.channel, SEND, sending.value
    elif type(case) is Receiver:
        receiver: Receiver[Any] = case
        source = receiver.channel
    if source is None:
        raise TypeError(
            f"case {index} of select is a {type(case).__name__}; a case is something to receive from, "
            "ch.sending(value), None or DEFAULT"
        )
    node = cast(Case, m.free_cases.take())
    node.source, node.operation, node.value, node.index, node.sibling = source, operation, value, index, first
    return node


def choose_case(m: Machine, first: Node | None) -> Case | None:
    """One of the cases that look ready, each as likely as the next."""
    chosen: Node | None = None
    ready = 0
    while first is not None:
        assert first.source is not None and first.operation is not None
        if first.source._may_be_ready(first.operation):
            ready += 1
            if ready == 1 or m.random_below(ready) == 0:
                chosen = first
        first = first.sibling
    return cast("Case | None", chosen)


def sort_cases(first: Case | None) -> Case | None:
    """A merge sort of the chain, by the address of the source."""
    if first is None or first.sibling is None:
        return first
    middle: Node = first
    ahead: Node | None = first.sibling
    while ahead is not None and ahead.sibling is not None:
        middle, ahead = cast(Node, middle.sibling), ahead.sibling.sibling
    right: Node | None = middle.sibling
    middle.sibling = None
    left: Node | None = sort_cases(first)
    right = sort_cases(cast(Case, right))
    head: Node | None = None
    last: Node | None = None
    while left is not None and right is not None:
        if address(right.source) < address(left.source):
            left, right = right, left
        if last is None:
            head = left
        else:
            last.sibling = left
        last, left = left, left.sibling
    assert last is not None
    last.sibling = right
    return cast(Case, head)


def is_last_of_source(node: Node) -> bool:
    return node.sibling is None or node.sibling.source is not node.source


def lock_sources(first: Node | None) -> None:
    while first is not None:
        if is_last_of_source(first):
            acquire(cast(Waitable, first.source))
        first = first.sibling


def unlock_sources(first: Node | None) -> None:
    while first is not None:
        if is_last_of_source(first):
            cast(Waitable, first.source)._unlock()
        first = first.sibling


def queue_cases(m: Machine, first: Node | None) -> Waiter:
    waiter = new_waiter(m, SELECTING)
    waiter.sibling = first
    while first is not None:
        first.owner = waiter
        cast(Waitable, first.source)._enqueue(first)
        first = first.sibling
    return waiter
