"""A bubble's count of members awake: its clock moves only when all of them wait, and then it does."""

import pytest

from tests.model.checker import settle
from tests.model.harness import Fault, assert_caught, assert_holds, run_to_rest, start, start_runtime
from tests.model.stepwise import stepwise
from tests.model.supplier import add, current_machine, load


class Stuck(Exception): ...


@stepwise
def in_bubble(core, procs, body, *outsiders):
    start_runtime(core, procs)
    for function in outsiders:
        start(core, "t", function)
    core.hooks.hooks.describe_stuck_bubble = Stuck
    scopes = []

    def opener():
        scopes.append(core.scopes.open_scope(True))
        body()

    start(core, "t", opener)
    run_to_rest(core, [])
    assert load(scopes[0].bubble.awake) & ~core.scopes.OTHER_STOPPED == 1, "the count is wrong"
    assert not core.waitable.IDLE_COUNTS


@stepwise
def members(core):
    """The opener and a goroutine meet on a channel, and then sleep."""
    channel = core.channel.Chan()

    def child():
        channel.send(1)
        assert core.timers.now() == 0, "the clock moved too soon"
        core.timers.sleep(1.0)
        assert core.timers.now() == 1, "the clock moved too soon"

    def body():
        handle = core.goroutine.go(child)
        channel.recv(timeout=5.0)
        assert core.timers.now() == 0, "the clock moved too soon"
        core.timers.sleep(2.0)
        assert handle.done() and core.timers.now() == 2, "the clock moved too soon"

    in_bubble(core, 1, body)


@stepwise
def outsider(core):
    """A thread that is no member wakes one, just as that stops being counted."""
    channel, results = core.channel.Chan(1), []

    def body():
        try:
            channel.recv(timeout=1.0)
            results.append("item")
        except TimeoutError:
            results.append("timeout")

    def sender():
        channel.send(1)

    in_bubble(core, 0, body, sender)
    assert channel.count == results.count("timeout"), "an item is lost"
    return results[0]


@stepwise
def outsider_wakes_the_opener(core):
    """It does so as the last member ends. The opener then sleeps, unless it has been told that it is stuck."""
    start_runtime(core, 0)
    core.hooks.hooks.describe_stuck_bubble = Stuck
    channel, bubbles = core.channel.Chan(1), []

    def opener():
        bubbles.append(core.scopes.open_scope(True).bubble)
        add(bubbles[0].awake, 1)  # For `member`.
        try:
            channel.recv()
        except Stuck:
            return
        try:
            core.timers.sleep(1.0)
        except Stuck:
            raise AssertionError("a sleeper is told that it is stuck") from None

    def member():
        bubbles[0].stop_counting(current_machine())

    start(core, "t", opener)
    settle()
    start(core, "t", member)
    start(core, "t", channel.send, 1)
    run_to_rest(core, [])
    assert load(bubbles[0].awake) & ~core.scopes.OTHER_STOPPED == 1, "the count is wrong"


def test_an_alarm_set_as_the_last_member_stops_is_rung():
    assert_holds(outsider_wakes_the_opener, at_least=100)


@pytest.mark.parametrize(
    ("right", "wrong"), [("(awake - 1) | OTHER_STOPPED", "awake - 1"), ("load(self.awake) != 1 or ", "")]
)
def test_a_stale_look_at_the_alarms_is_caught(right, wrong):
    assert_caught(Fault("scopes", right, wrong), "stuck", outsider_wakes_the_opener)


def test_the_clock_moves_when_all_members_wait():
    assert_holds(members, at_least=1000)


def test_an_outsider_leaves_the_count_right():
    assert_holds(outsider, at_least=10, outcomes={"item", "timeout"})


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (Fault("scopes", "fetch_or(waiter, COUNTED) & CLAIMED", "fetch_or(waiter, COUNTED) & 0"), "too soon"),
        (
            Fault(
                "scopes",
                "compare_and_swap(self.awake, awake, (awake - 1) | OTHER_STOPPED)",
                "add(self.awake, -1) + 1",
            ),
            "deadlock",
        ),
    ],
    ids=["idle when claimed", "two stop at once"],
)
def test_a_planted_fault_is_caught(fault, symptom):
    assert_caught(fault, symptom, members)
