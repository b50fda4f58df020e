"""The checker itself, on programs small enough to work out by hand."""

import pytest

from tests.model import checker, supplier
from tests.model.checker import Search, Violation, explore, run_threads, spawn
from tests.model.harness import Fault, search
from tests.model.loader import Core
from tests.model.stepwise import stepwise
from tests.model.supplier import Lock, Word, acquire, add, await_permit, clock, grant, load, release
from tests.model.test_locks import NORMAL, STARVING, newcomer
from tests.model.test_select import crossed


@stepwise
def take_tickets():
    """Two threads take three each, and touch a word of their own in between. Returns the order."""
    counter, order = Word(), {}

    def take(name):
        own = Word()
        for _ in range(3):
            add(own, 1)
            order[add(counter, 1)] = name

    spawn(take, "a")
    spawn(take, "b")
    run_threads()
    return "".join(order[ticket] for ticket in sorted(order))


def test_it_finds_exactly_the_orders_that_need_at_most_two_preemptions():
    # Each change of thread is a preemption, but for the one after the first thread to end.
    orders = {
        f"{bits:06b}".replace("0", "a").replace("1", "b") for bits in range(64) if bits.bit_count() == 3
    }
    assert explore(take_tickets)[1] == {
        order for order in orders if order.count("ab") + order.count("ba") <= 3
    }


@pytest.mark.parametrize("mode", [NORMAL, STARVING])
def test_the_schedules_that_are_put_by_would_show_nothing_new(monkeypatch, mode):
    """Compares the orders in which locks are taken, with and without them."""

    def lock_orders():
        orders, taken = set(), []

        def note(lock):
            taken.append((lock.label, checker.run.thread.index))
            take(lock)

        def close():
            orders.add(tuple(sorted(taken, key=lambda entry: entry[0])))
            taken.clear()
            checker.Run.close(checker.run)

        with monkeypatch.context() as patch:
            patch.setattr(supplier, "take", note)
            patch.setattr(checker.run, "close", close)
            return search(newcomer, (mode, "t"))[0], orders

    take = supplier.take
    fewer, orders = lock_orders()
    monkeypatch.setattr(Search, "offer", lambda self, access, *entry: self.queue(*entry))
    every, all_orders = lock_orders()
    assert fewer < every and len(orders) > 1
    assert orders == all_orders


def test_a_search_is_the_same_every_time():
    assert search(crossed, ("tt",)) == search(crossed, ("tt",))


def test_a_search_that_would_stop_short_fails(monkeypatch):
    monkeypatch.setattr(checker, "MOST_SCHEDULES", 5)
    with pytest.raises(RuntimeError, match="not complete"):
        explore(take_tickets)


@stepwise
def cross_locks():
    def take_both(first, second):
        acquire(first)
        acquire(second)
        release(second)
        release(first)

    left, right = Lock(), Lock()
    spawn(take_both, left, right)
    spawn(take_both, right, left)
    run_threads()


def test_a_deadlock_is_reported_with_its_schedule():
    with pytest.raises(
        Violation, match=r"(?s)deadlock.*with 1 preemptions.*take_both 2: .*test_checker.py:\d+"
    ):
        explore(cross_locks)


@stepwise
def spin_for_ever():
    def spin(word):
        while not load(word):
            pass

    spawn(spin, Word())
    run_threads()


def test_a_livelock_is_reported():
    with pytest.raises(Violation, match="livelock"):
        explore(spin_for_ever)


@stepwise
def timed_sleep():
    permit, start, slept = Word(), clock(), []

    def sleeper():
        await_permit(permit, start + 7)
        slept.append(clock() - start)

    spawn(sleeper)
    spawn(grant_later, permit)
    run_threads()
    return slept[0]


@stepwise
def grant_later(permit):
    grant(permit)


def test_a_deadline_races_a_wake_up():
    assert explore(timed_sleep)[1] == {0, 7}


def test_a_fault_that_no_longer_fits_the_source_is_an_error():
    with pytest.raises(LookupError, match="0 times"):
        Core(Fault("locks", "no such text", ""))
