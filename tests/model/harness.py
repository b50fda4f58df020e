"""What the scenarios share: a runtime to run in, and the two ways to test one."""

from functools import partial
from typing import NamedTuple

import pytest

from tests.model.checker import Violation, explore, run, run_threads, settle, spawn
from tests.model.loader import Core
from tests.model.stepwise import stepwise
from tests.model.supplier import await_permit, load


class Fault(NamedTuple):
    """Replaces text that a module of the core has exactly once."""

    module: str
    old: str
    new: str


def search(scenario, args, fault=None):
    core = Core(fault)

    def from_the_start():
        core.reset()
        return scenario(core, *args)

    return explore(from_the_start)


def assert_holds(scenario, *args, at_least, outcomes=frozenset({None})):
    """Every schedule passes, there are `at_least` so many, and between them they reach all the `outcomes`."""
    count, seen = search(scenario, args)
    print(f"{count} schedules")
    assert seen == outcomes, f"the outcomes were {seen}"
    assert count >= at_least, f"only {count} schedules"


def assert_caught(fault, symptom, scenario, *args):
    with pytest.raises(Violation) as caught:
        search(scenario, args, fault)
    print(caught.value)
    assert isinstance(caught.value.__cause__, AssertionError), caught.value
    assert symptom in str(caught.value).partition("\nSchedule")[0]


@stepwise
def give_machine(core, thread):
    thread.machine = m = core.state.Machine()
    m.ident = m.interpreter_state = m.label
    return m


@stepwise
def start(core, place, function, *args):
    """Starts a goroutine ("g"), one whose waits are bound ("b"), or a thread ("t"). Returns any handles."""

    def bound():
        run.thread.is_tied = True
        function(*args)
        run.thread.is_tied = False

    if place == "g":
        return [core.goroutine.go(function, *args)]
    if place == "b":
        core.hooks.hooks.explain_bound_wait = str
        return [core.goroutine.go(bound)]
    give_machine(core, spawn(function, *args))
    return []


@stepwise
def start_runtime(core, procs, machines=None):
    """Starts Ps and resting Ms, and no monitor. With one core, nothing spins for long."""
    sched = core.state.sched
    give_machine(core, run.thread)
    sched.cpus, sched.started = 1, True
    core.control.resize(procs)
    sched.threads = sched.starting = procs if machines is None else machines
    for _ in range(sched.threads):
        start_daemon(core, core.scheduler.run_machine, ("M",))
    settle()
    return sched


@stepwise
def start_daemon(core, function, args):
    return give_machine(core, spawn(function, *args, daemon=True))


@stepwise
def start_monitor(core):
    """A monitor that only makes Ms."""

    def monitor():
        real = core.monitor.Monitor()
        while True:
            real.man_processors()
            await_permit(real.machine.permit, core.markers.NEVER)

    core.monitor.start_new_thread = partial(start_daemon, core)
    core.state.sched.monitor = start_daemon(core, monitor, ())
    settle()


@stepwise
def run_all(core, places, *functions):
    """Runs each function in its place."""
    procs = len(places) - places.count("t")
    start_runtime(core, procs, procs + places.count("b"))
    handles = []
    for place, function in zip(places, functions, strict=True):
        handles += start(core, place, function)
    run_to_rest(core, handles)


@stepwise
def run_to_rest(core, handles):
    """Explores, and checks that the runtime ends up idle with nothing left to do."""
    run_threads()
    for handle in handles:
        assert handle.done(), "a goroutine never ended"
    sched = core.state.sched
    assert load(sched.idle_count) == len(set(sched.idle_processors)) == sched.procs, "a P is lost"
    assert not load(sched.spinning) and not load(sched.queued_threads)
    assert not core.processors.has_unwatched_work(0), "work is left"
    assert core.processors.earliest_alarm() == core.markers.NEVER, "an alarm is left"
