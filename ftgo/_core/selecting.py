"""select.

It first tries one case that looks ready, with only that source locked. Failing that it locks every source, in
the order of their addresses, so that "nothing is ready" is true of all of them at one instant, and it queues on
each before it lets go. Its own nodes are not queued while it looks, so it cannot pair with itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.channel import RECEIVE, SEND, Chan, Receiver, Sending, has_item
from ftgo._core.declare import waits
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import address, borrow, immortal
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
    default: int = -1
    # The case to try, if it is ready. Otherwise one of those that are, so that each is still as likely as the next.
    drawn: int = m.random_below(len(cases))
    chosen: int = -1
    ready: int = 0
    source: Waitable | None
    for index in range(len(cases)):
        plain = borrow(cases, index)
        if type(cast(object, plain)) is Chan and cast("Chan[Any]", plain).context is None:
            is_ready: bool = chosen != drawn and has_item(cast("Chan[Any]", plain))
        elif (source := source_of(case := cases[index], index)) is not None:
            if ctx is None and (default_context := source._default_context()) is not None:
                signals = add_once(signals, live_signal(default_context))
            is_ready = chosen != drawn and source._may_be_ready(operation_of(case))
        else:
            is_ready = False
            if case is not None:
                if default >= 0:
                    raise ValueError("select takes DEFAULT at most once")
                default = index
        if is_ready:
            ready += 1
            if index == drawn or ready == 1 or m.random_below(ready) == 0:
                chosen = index
    if ready:
        plain = borrow(cases, chosen)
        outcome = try_case(cast(object, plain), chosen)
        if outcome is not BLOCKED:
            return outcome

    outcome = select_under_locks(m, cases, default < 0 and limit != 0)
    if outcome is BLOCKED:
        return (default, None, False) if default >= 0 else TIMING_OUT.conclude(None, None)
    if type(outcome) is not tuple:
        waiter = cast(Waiter, outcome)
        if signal is not None:
            add_signal(m, waiter, signal)
        if signals is not None:
            for signal in signals:
                add_signal(m, waiter, signal)
        if limit != NEVER:
            add_alarm(m, waiter, limit, TIMING_OUT)
    return outcome


def try_case(case: Any, index: int) -> Any:
    """The result of the select, or BLOCKED."""
    source = cast(Waitable, source_of(case, index))
    acquire(source)
    try:
        outcome = source._attempt(operation_of(case), value_of(case))
    finally:
        source._unlock()
    return BLOCKED if outcome is BLOCKED else conclude_case(index, operation_of(case), source, outcome)


def select_under_locks(m: Machine, cases: tuple[Any, ...], may_wait: bool) -> Any:
    """The result of a ready case; or else a queued waiter, or BLOCKED."""
    first: Case | None = None
    chosen: Case | None = None
    waiter: Waiter | None = None
    outcome = BLOCKED
    try:
        for index in range(len(cases)):
            first = add_case(m, first, cases[index], index)
        first = sort_cases(first)
        lock_sources(first)
        try:
            # An attempt fails only by dropping nodes whose waits have ended, so this loop ends too.
            while outcome is BLOCKED and (chosen := choose_case(m, first)) is not None:
                assert chosen.source is not None and chosen.operation is not None
                outcome = chosen.source._attempt(chosen.operation, chosen.value)
            if outcome is BLOCKED and may_wait:
                waiter = queue_cases(m, first)
        finally:
            unlock_sources(first)
        if outcome is BLOCKED:
            return BLOCKED if waiter is None else waiter
        assert chosen is not None and chosen.operation is not None
        return conclude_case(chosen.index, chosen.operation, chosen.source, outcome)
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


def source_of(case: Any, index: int) -> Waitable | None:
    """None for a case that waits on nothing."""
    source: Waitable | None = None
    if type(case) is Chan:
        return cast(Waitable, case)
    if case is None or type(case) is Default:
        return None
    if type(case) is Sending:
        source = cast(Sending, case).channel  # type: ignore[redundant-cast]
    elif type(case) is Receiver:
        source = cast("Receiver[Any]", case).channel  # type: ignore[redundant-cast]
    elif isinstance(case, Waitable):
        source = case
        source = source._source()
    if source is None:
        raise TypeError(
            f"case {index} of select is a {type(case).__name__}; a case is something to receive from, "
            "ch.sending(value), None or DEFAULT"
        )
    return source


def operation_of(case: Any) -> Operation:
    return SEND if type(case) is Sending else RECEIVE


def value_of(case: Any) -> Any:
    return cast(Sending, case).value if type(case) is Sending else None  # type: ignore[redundant-cast]


def add_case(m: Machine, first: Case | None, case: Any, index: int) -> Case | None:
    source = source_of(case, index)
    if source is None:
        return first
    node = cast(Case, m.free_cases.take())
    node.source, node.operation, node.value = source, operation_of(case), value_of(case)
    node.index, node.sibling = index, first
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
