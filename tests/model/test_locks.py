"""Mutex and RWMutex, among goroutines and plain threads."""

import pytest

from tests.model.checker import settle
from tests.model.harness import (
    Fault,
    assert_caught,
    assert_holds,
    run_all,
    run_to_rest,
    start,
    start_runtime,
)
from tests.model.stepwise import stepwise
from tests.model.supplier import Word, add, load

# Values of `starvation_after`. No scenario waits as long as the first.
NORMAL, STARVING = 100.0, 0.0
TIMEOUT = 0.01


@stepwise
def hold_alone(inside):
    assert add(inside, 1) == 1, "two hold the lock"
    add(inside, -1)


@stepwise
def assert_is_free(lock):
    assert lock.receivers is None, "a waiter is left"
    assert lock.try_lock(), "the lock is lost"


@stepwise
def contend(core, mode, places):
    mutex, inside = core.locks.Mutex(starvation_after=mode), Word()

    def take_turn():
        mutex.lock()
        hold_alone(inside)
        mutex.unlock()

    run_all(core, places, *[take_turn] * len(places))
    assert_is_free(mutex)


@stepwise
def newcomer(core, mode, place):
    """One is queued when the holder unlocks and tries to lock again. Returns whether that overtook it."""
    start_runtime(core, 1)
    mutex, inside, order = core.locks.Mutex(starvation_after=mode), Word(), []

    def take_turn(name):
        mutex.lock()
        order.append(name)
        hold_alone(inside)
        mutex.unlock()

    def holder():
        mutex.unlock()
        take_turn("newcomer")

    mutex.lock()
    handles = start(core, place, take_turn, "waiter")
    settle()
    start(core, "t", holder)
    run_to_rest(core, handles)
    assert_is_free(mutex)
    assert mode == NORMAL or order[0] == "waiter", "a starving waiter was overtaken"
    return order[0]


@stepwise
def first_waiter_times_out(core, mode, place):
    """An unlock races the timeout of the first waiter, and the second must not be stranded."""
    start_runtime(core, place.count("g"))
    mutex, outcome = core.locks.Mutex(starvation_after=mode), []

    def take_turn(timeout):
        try:
            mutex.lock(timeout=timeout)
        except TimeoutError:
            outcome.append("timeout")
        else:
            mutex.unlock()

    mutex.lock()
    handles = start(core, place, take_turn, TIMEOUT)
    settle()
    start(core, "t", take_turn, None)
    settle()
    start(core, "t", mutex.unlock)
    run_to_rest(core, handles)
    assert_is_free(mutex)
    return len(outcome)


modes = pytest.mark.parametrize("mode", [NORMAL, STARVING], ids=["normal", "starving"])


@modes
@pytest.mark.parametrize("places", ["ttt", "gt", "bt"])
def test_a_mutex_excludes_and_strands_nobody(mode, places):
    assert_holds(contend, mode, places, at_least=100)


@modes
@pytest.mark.parametrize("place", "gt")
def test_a_newcomer_overtakes_only_in_normal_mode(mode, place):
    outcomes = {"waiter", "newcomer"} if mode == NORMAL else {"waiter"}
    assert_holds(newcomer, mode, place, at_least={"g": 100, "t": 10}[place], outcomes=outcomes)


@modes
@pytest.mark.parametrize("place", "gt")
def test_a_timeout_strands_no_other_waiter(mode, place):
    assert_holds(first_waiter_times_out, mode, place, at_least={"g": 500, "t": 10}[place], outcomes={0, 1})


@stepwise
def read_and_write(core, places, roles):
    """A role is "r" or "w". Returns the most readers that were in together."""
    mutex, inside, most = core.locks.RWMutex(), Word(), [0]

    def reader():
        mutex.reader.lock()
        readers = add(inside, 2)
        assert not readers % 2, "two hold the lock"
        most.append(readers // 2)
        add(inside, -2)
        mutex.reader.unlock()

    def writer():
        mutex.lock()
        hold_alone(inside)
        mutex.unlock()

    run_all(core, places, *[{"r": reader, "w": writer}[role] for role in roles])
    assert mutex.writers is None and not load(inside)
    assert_is_free(mutex)
    return max(most)


@stepwise
def writer_gives_up(core):
    """A reader that has queued behind a writer gets in when that times out, while the first reader stays."""
    start_runtime(core, 0)
    mutex = core.locks.RWMutex()

    def writer():
        try:
            mutex.lock(timeout=TIMEOUT)
        except TimeoutError:
            return
        raise AssertionError("two hold the lock")

    def reader():
        mutex.reader.lock()
        mutex.reader.unlock()

    mutex.reader.lock()
    for function in writer, reader:
        start(core, "t", function)
    run_to_rest(core, [])
    mutex.reader.unlock()
    assert_is_free(mutex)


@pytest.mark.parametrize(("places", "roles"), [("ttt", "rrw"), ("ttt", "rww"), ("gt", "rw"), ("gt", "wr")])
def test_an_rwmutex_excludes_and_strands_nobody(places, roles):
    assert_holds(read_and_write, places, roles, at_least=100, outcomes={1, roles.count("r")})


def test_a_writer_that_gives_up_lets_readers_in():
    assert_holds(writer_gives_up, at_least=50)


FAULTS = {
    "no prompt": ("rouse(waiter.machine)", "pass", "deadlock", contend, NORMAL, "ttt"),
    "no errand": ("make_runnable(errand)", "pass", "never ended", contend, NORMAL, "gt"),
    "stale prompt": ("self.prompted = False\n        while", "while", "deadlock", contend, NORMAL, "ttt"),
    "no starvation": (">= self.patience", "< 0", "overtaken", newcomer, STARVING, "t"),
    "unclaimed": (
        "self._claim_first(node):\n                self._hand_over(node, self._attempt",
        "self._claim_first(node) or True:\n                self._hand_over(node, self._attempt",
        "deadlock",
        *(first_waiter_times_out, STARVING, "t"),
    ),
    "writer among readers": (
        "writer is None or self.reading",
        "writer is None",
        "two hold",
        read_and_write,
        "ttt",
        "rrw",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    old, new, *rest = FAULTS[name]
    assert_caught(Fault("locks", old, new), *rest)


def test_readers_stranded_by_a_writer_that_gave_up_are_caught():
    assert_caught(Fault("waitable", "self._advance()", "pass"), "deadlock", writer_gives_up)
