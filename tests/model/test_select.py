"""select against a sender, a timeout and a close: it ends in one way only, and no item is lost."""

import pytest

from tests.model.checker import pass_time, settle
from tests.model.harness import Fault, assert_caught, assert_holds, run_all, run_to_rest, start, start_runtime
from tests.model.stepwise import stepwise

TIMEOUT = 0.01


@stepwise
def select_or_time_out(core, *cases):
    try:
        return core.selecting.select(*cases, timeout=TIMEOUT)
    except TimeoutError:
        return "timeout"


@stepwise
def assert_no_waiters(*channels):
    for channel in channels:
        assert channel.receivers is None and channel.senders is None, "a waiter is left"


@stepwise
def race(core, place, capacity, rivals):
    """The deadline of a select races a send on one of its channels, the close of the other, or both."""
    start_runtime(core, place.count("g"))
    items, stop = core.channel.Chan(capacity), core.channel.Chan()
    results, sent = [], []

    def selector():
        results.append(select_or_time_out(core, items, stop))

    def sender():
        sent.append(items.try_send("item"))

    def closer():
        pass_time(int(TIMEOUT * 1e9))
        stop.close()

    handles = start(core, place, selector)
    if place == "g":  # Its M would add many schedules that other scenarios cover.
        settle()
    for rival in rivals:
        start(core, "t", sender if rival == ITEM else closer)
    run_to_rest(core, handles)
    assert_no_waiters(items, stop)
    assert sum(sent) == (results == [ITEM]) + items.count, "an item is lost"
    return results[0]


ITEM, CLOSE = (0, "item", True), (1, None, False)
BOTH = [ITEM, CLOSE]


@pytest.mark.parametrize(
    ("place", "capacity", "rivals"), [("t", 0, BOTH), ("t", 1, BOTH), ("g", 0, [ITEM]), ("g", 0, [CLOSE])]
)
def test_a_select_ends_in_one_way(place, capacity, rivals):
    at_least = 1000 if rivals is BOTH else 100
    assert_holds(race, place, capacity, rivals, at_least=at_least, outcomes={*rivals, "timeout"})


@stepwise
def crossed(core, places):
    """Each of two selects offers to send what the other receives, and names the channels in its own order."""
    left, right = core.channel.Chan(), core.channel.Chan()
    results = {}

    def first():
        results[0] = core.selecting.select(left.sending("left"), right)

    def second():
        results[1] = core.selecting.select(right.sending("right"), left)

    run_all(core, places, first, second)
    assert_no_waiters(left, right)
    sender = results[0][0]
    assert results[1 - sender] == (1, ("left", "right")[sender], True), "an item is lost"
    assert results[sender] == (0, None, True)


@pytest.mark.parametrize("places", ["tt", "gt", "bt"])
def test_crossed_selects_pair_once(places):
    assert_holds(crossed, places, at_least=100)


@pytest.mark.parametrize(
    ("fault", "symptom", "case"),
    [
        (
            Fault(
                "waiting",
                "if claim(cast(Node, waiter.sibling))",
                "waiter.winner = waiter.sibling\n            if True",
            ),
            "item is lost",
            (race, "t", 0, BOTH),
        ),
        (
            Fault("waitable", "fetch_or(waiter, CLAIMED)", "waiter.bits; fetch_or(waiter, CLAIMED)"),
            "item is lost",
            (race, "t", 0, BOTH),
        ),
        (Fault("selecting", "first = sort_cases(first)", "pass"), "deadlock", (crossed, "tt")),
        (
            Fault("scheduler", "fetch_or(g, PARKED) & DONE", "fetch_or(g, PARKED) & 0"),
            "never ended",
            (crossed, "gt"),
        ),
    ],
    ids=["timeout without a claim", "claim in two steps", "lock order", "parked when done"],
)
def test_a_planted_fault_is_caught(fault, symptom, case):
    assert_caught(fault, symptom, *case)
