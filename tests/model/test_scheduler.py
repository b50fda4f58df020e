"""Ms going to sleep against those who wake them, and the monitor against the owner of a P."""

import pytest

from tests.model.checker import run_threads, settle
from tests.model.harness import (
    Fault,
    assert_caught,
    assert_holds,
    run_to_rest,
    start,
    start_monitor,
    start_runtime,
)
from tests.model.stepwise import stepwise
from tests.model.supplier import Word, add, current_machine, wait_until


@stepwise
def idle(): ...


@stepwise
def hold_until(word, count):
    """Keeps the caller's P, so with no monitor only another P can end this."""
    if add(word, 1) < count:
        wait_until(lambda: word.bits >= count)


@stepwise
def thread_wakes_the_only_m(core):
    start_runtime(core, 1)
    channel = core.channel.Chan()
    handles = []

    def receive():
        channel.recv()

    def waker():
        handles.append(core.goroutine.go(receive))
        channel.send(1)
        handles.append(core.goroutine.go(idle))

    start(core, "t", waker)
    run_to_rest(core, handles)


@stepwise
def thread_needs_both_ps(core):
    start_runtime(core, 2)
    arrived = Word()
    handles = [core.goroutine.go(hold_until, arrived, 2)]

    def waker():
        handles.append(core.goroutine.go(hold_until, arrived, 2))

    start(core, "t", waker)
    run_to_rest(core, handles)


@stepwise
def goroutine_needs_the_other_p(core):
    start_runtime(core, 2)
    arrived = Word()

    def parent():
        handles.append(core.goroutine.go(hold_until, arrived, 2))
        hold_until(arrived, 2)

    def grandparent():  # A thief that sees this P switch leaves its `runnext` for a while.
        handles.append(core.goroutine.go(parent))

    handles = [core.goroutine.go(grandparent)]
    run_to_rest(core, handles)


@stepwise
def thread_sets_an_alarm(core):
    start_runtime(core, 1)
    handles = [core.goroutine.go(idle)]

    def sleeper():
        core.timers.Timer(0.01).recv()

    start(core, "t", sleeper)
    run_to_rest(core, handles)


@stepwise
def monitor_makes_the_first_m(core):
    sched = start_runtime(core, 1, machines=0)
    start_monitor(core)
    handles = []

    def waker():
        handles.append(core.goroutine.go(idle))
        handles.append(core.goroutine.go(idle))

    start(core, "t", waker)
    run_to_rest(core, handles)
    assert sched.threads == 1, "an M too many"


@pytest.mark.parametrize(
    "scenario",
    [
        monitor_makes_the_first_m,
        thread_wakes_the_only_m,
        thread_needs_both_ps,
        goroutine_needs_the_other_p,
        thread_sets_an_alarm,
    ],
)
def test_no_wake_up_is_lost(scenario):
    assert_holds(scenario, at_least=250)


@pytest.mark.parametrize(
    ("fault", "symptom", "scenario"),
    [
        (Fault("scheduler", "has_unwatched_work(napping)", "False"), "never ended", thread_wakes_the_only_m),
        (
            Fault("processors", "has_unwatched_work(load(sched.napping))", "False"),
            "never ended",
            thread_needs_both_ps,
        ),
        (
            Fault("scheduler", "nap_end if napping else NEVER", "NEVER"),
            "never ended",
            goroutine_needs_the_other_p,
        ),
        (Fault("processors", "rouse(watcher)", "pass"), "deadlock", thread_sets_an_alarm),
    ],
    ids=["last look", "spinner's look", "nap", "alarm"],
)
def test_a_lost_wake_up_is_caught(fault, symptom, scenario):
    assert_caught(fault, symptom, scenario)


@stepwise
def resting_m_takes_an_unmanned_p(core):
    """One M idles its P just as another leaves a P with work on it and no M. Two goroutines then need both."""
    sched = start_runtime(core, 2)
    channel, arrived, back = core.channel.Chan(), Word(), Word()

    def receive():
        channel.recv()
        hold_until(arrived, 2)

    def leaver():
        wait_until(lambda: back.bits)
        core.goroutine.go(hold_until, arrived, 2)
        core.processors.leave_processor(current_machine())
        channel.send(1)
        wait_until(lambda: False)

    core.goroutine.go(receive)
    settle()
    core.goroutine.go(leaver)
    settle()
    back.bits = 1
    core.processors.wake_processor()
    run_threads()
    assert arrived.bits == 2 or sched.unmanned, "a P is idle while a goroutine waits for one"


def test_an_m_that_changes_ps_leaves_no_work_unseen():
    assert_holds(resting_m_takes_an_unmanned_p, at_least=250)


def test_an_m_that_changes_ps_without_a_last_look_is_caught():
    fault = Fault("scheduler", "else load(m) == PINNED", "else False")
    assert_caught(fault, "a P is idle", resting_m_takes_an_unmanned_p)


@stepwise
def retake(core, action):
    """A goroutine comes back from a blocking call just as the monitor takes its P."""
    sched = start_runtime(core, 1, machines=2)
    p = sched.processors[0]
    back = Word()

    def check():
        m = current_machine()
        owners = [other for other in machines if other.bits in (core.state.PINNED, core.state.RUNNING)]
        assert owners == [m] or (m.bits == core.state.LOOSE and len(owners) < 2), "two Ms have one P"

    def owner():
        wait_until(lambda: back.bits)
        match action:
            case "go":
                handles.append(core.goroutine.go(check))
            case "leave":
                core.processors.leave_processor(current_machine())
                core.processors.regain_processor(current_machine())
            case "preempt":
                current_machine().must_yield = True
                core.monitor.checkpoint()
        check()

    def monitor(m):
        core.monitor.retake(p, m, False)

    machines = [*sched.idle_machines, sched.watcher]
    handles = [core.goroutine.go(owner)]
    settle()
    if action in ("end", "leave"):
        handles.append(core.goroutine.go(check))
    back.bits, p.seen_ticks = 1, p.ticks
    start(core, "t", monitor, p.machine)
    run_to_rest(core, handles)
    return sched.handoffs


@pytest.mark.parametrize("action", ["end", "go", "leave", "preempt"])
def test_a_p_has_one_owner(action):
    assert_holds(retake, action, at_least=100 if action == "preempt" else 500, outcomes={0, 1})


@pytest.mark.parametrize(
    ("fault", "symptom", "action"),
    [
        (
            Fault(
                "monitor", "compare_and_swap(m, RUNNING, LOOSE)", "load(m) == RUNNING and store(m, LOOSE) + 1"
            ),
            "P is lost",
            "end",
        ),
        (
            Fault(
                "processors", "None or not compare_and_swap(m, RUNNING, PINNED)", "None or load(m) != RUNNING"
            ),
            "two Ms",
            "go",
        ),
        (
            Fault("processors", "if not compare_and_swap(m, RUNNING, PINNED)", "if load(m) != RUNNING"),
            "two Ms",
            "leave",
        ),
    ],
    ids=["retake", "make_runnable", "leave_processor"],
)
def test_a_p_with_two_owners_is_caught(fault, symptom, action):
    assert_caught(fault, symptom, retake, action)
