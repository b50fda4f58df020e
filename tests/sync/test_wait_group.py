import gc

import pytest

from ftgo import Chan, go, runtime
from ftgo.sync import WaitGroup
from tests.support import parked, pause, results, settle, throw, until
from tests.sync.support import raised, scaled


def test_wakes_every_waiter_at_zero_and_can_be_used_again():
    group = WaitGroup()
    for _ in range(3):
        group.wait(timeout=0)
        group.add(3)
        waiters = [parked(group.wait) for _ in range(4)]
        group.add(-2)
        settle()
        assert not any(waiter.done() for waiter in waiters)
        group.done()
        results(waiters)


def test_waiter_is_released_though_the_group_is_reused_at_once():
    group = WaitGroup()
    group.add()
    waiter = parked(group.wait)
    group.done()
    group.add()
    waiter.result()


def test_bad_count_changes_nothing():
    group = WaitGroup()
    assert isinstance(raised(group.done), ValueError)
    group.add()
    assert isinstance(raised(group.add, -2), ValueError)
    assert isinstance(raised(group.add, 1.0), TypeError)
    assert isinstance(raised(group.wait, timeout=0), TimeoutError)
    group.done()
    group.wait(timeout=0)


def test_wait_never_returns_early(place):
    group = WaitGroup()

    def finish(log):
        log.append(None)
        group.done()

    def rounds():
        for _ in range(scaled(500)):
            group.add(2)
            go(finish, log := [])
            go(finish, log)
            group.wait()
            assert len(log) == 2

    place.run(rounds)


def test_with_waits_for_goroutines_and_those_they_start(place):
    def run():
        log = []
        with WaitGroup() as group:
            handle = group.go(dict, timeout=1, ctx=2, fn=3)
            group.go(lambda: group.go(lambda: log.append(pause("nested"))))
            group.go(runtime.goexit)
        return log, handle.result()

    assert place.run(run) == (["nested"], {"timeout": 1, "ctx": 2, "fn": 3})


def test_first_exception_is_raised_once_all_have_ended():
    group, gate, first = WaitGroup(), Chan(), KeyError()
    group.go(throw, first).wait()
    later = group.go(lambda: gate.recv_ok() and throw(OSError()))
    waiter = parked(raised, group.wait)
    gate.close()
    assert waiter.result() is first
    assert isinstance(raised(later.result), OSError)


def test_with_raises_a_goroutines_exception():
    with pytest.raises(KeyError), WaitGroup() as group:
        group.go(throw, KeyError())


def test_with_waits_when_its_body_fails():
    log = []
    with pytest.raises(KeyError), WaitGroup() as group:
        group.go(lambda: log.append(pause("ended")))
        raise KeyError
    assert log == ["ended"]


def test_refused_function_is_not_counted():
    group = WaitGroup()
    assert isinstance(raised(group.go, lambda: (yield)), TypeError)
    group.wait(timeout=0)


def test_failure_in_a_group_that_nobody_waits_for_is_reported(reports):
    WaitGroup().go(throw, KeyError("lost"))
    until(lambda: (gc.collect(), not reports.empty())[1])
    assert reports.get().exc_value.args == ("lost",)
