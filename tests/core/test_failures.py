"""Reports of exceptions that nobody asks for."""

import gc
import sys
import traceback

import pytest

from ftgo import Chan, ChanFailed, go, runtime
from tests.support import PATIENCE, closed, parked, pause, run_script, throw, until


def test_dropped_handle_is_reported_with_the_go_site(place, reports):
    error = KeyError("lost")

    def launcher():
        pause()
        return sys._getframe().f_lineno, go(throw, error).id

    line, _ = place.run(launcher)
    report = reports.get(timeout=PATIENCE)
    assert (report.exc_type, report.exc_value) == (KeyError, error)
    assert traceback.extract_tb(report.exc_traceback)[-1].name == "throw"
    (note,) = error.__notes__
    assert [part for part in (__file__, str(line), "launcher") if part not in note] == []


def test_handle_dropped_before_the_failure(reports):
    gate = Chan()
    parked(lambda: throw(KeyError(gate.recv())))
    gate.send("late")
    assert reports.get(timeout=PATIENCE).exc_value.args == ("late",)


def test_not_reported_until_the_handle_is_dropped(place, reports):
    """The handle is made in one place and dropped in another, where CPython frees it late."""
    goroutine = place.run(lambda: go(throw, KeyError("kept")))
    goroutine.wait()
    gc.collect()
    assert reports.empty()
    del goroutine
    assert reports.get(timeout=PATIENCE).exc_value.args == ("kept",)


def test_goroutine_that_holds_its_own_handle_is_reported(reports):
    def fail():
        me = runtime.current()
        raise KeyError(me.id)

    number = go(fail).id
    until(lambda: gc.collect() >= 0 and not reports.empty())
    assert reports.get().exc_value.args == (number,)


def test_failure_that_was_asked_for_is_not_reported(place, reports):
    with pytest.raises(KeyError):
        place.run(lambda: go(throw, KeyError()).result())
    gc.collect()
    assert reports.empty()


def test_each_failure_is_reported_once(reports):
    for number in range(200):
        go(throw, KeyError(number))
    assert sorted(reports.get(timeout=PATIENCE).exc_value.args[0] for _ in range(200)) == list(range(200))


def test_failed_channel_is_reported(reports):
    go(closed(cause=OSError()).recv)
    assert reports.get(timeout=PATIENCE).exc_type is ChanFailed


@pytest.mark.parametrize("ending", ["", "del handle"], ids=["at exit", "dropped"])
def test_default_report(ending):
    process = run_script(f"""
        def worker():
            ftgo.time.sleep(0.001)
            raise KeyError("nobody asked")
        def launcher():
            return go(worker)
        handle = launcher()
        handle.wait()
        {ending}
    """)
    assert process.stderr.count("KeyError: 'nobody asked'") == 1
    trace, _, note = process.stderr.partition("KeyError: 'nobody asked'")
    assert 'script.py", line 4, in worker' in trace
    assert [part for part in ("script.py", "6", "launcher") if part not in note] == []


def test_runtime_survives_a_broken_hook():
    process = run_script("""
        called = Chan(1)
        def hook(report):
            called.send(report.exc_type.__name__)
            raise OSError("broken hook")
        threading.excepthook = hook
        runtime.gomaxprocs(1)
        go(lambda: 1 / 0)
        print(called.recv(), go(abs, -1).result())
    """)
    assert process.stdout == "ZeroDivisionError 1\n"
