"""How a user finds out which goroutines hold threads, and why."""

import sqlite3
import threading

import pytest

from ftgo import Chan, go, runtime
from tests.support import parked, run_script, settle, spin_until


class Transaction:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass


def wait_after(prepare, gate):
    prepare()
    gate.recv_ok()


def wait_inside(make_manager, gate):
    with make_manager():
        gate.recv_ok()


@pytest.mark.light
@pytest.mark.parametrize(
    ("wait", "cause", "reason"),
    [
        (wait_inside, Transaction, "Transaction"),
        (wait_inside, threading.RLock, "RLock"),
        (wait_inside, runtime.lock_os_thread, "lock_os_thread"),
        (wait_after, lambda: threading.get_ident(), "get_ident"),
        (wait_after, lambda: sqlite3.connect(":memory:").close(), "sqlite3"),
    ],
)
def test_dump_says_why_a_goroutine_is_bound(wait, cause, reason):
    with Chan() as gate:
        parked(wait, cause, gate)
        text = runtime.dump()
    assert reason in text
    assert wait.__name__ in text


def test_dump_shows_running_and_waiting_stacks_and_groups_equal_ones():
    def keep_busy():
        started.send(None)
        spin_until(lambda: gate.closed)

    with Chan() as gate, Chan() as started:
        for _ in range(37):
            parked(wait_after, int, gate)
        go(keep_busy)
        started.recv()
        text = runtime.dump()
    for expected in ("keep_busy", "wait_after", "37", __file__):
        assert expected in text
    assert text.count("wait_after") < 10


@pytest.mark.light
def test_one_warning_when_a_thousand_are_bound_for_one_reason():
    source = """
        import warnings
        from tests.support import results, settle, until
        caught, gate = [], Chan()
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: caught.append(message)
        def crowded():
            with runtime.lock_os_thread():
                gate.recv_ok()
        goroutines = [go(crowded) for _ in range(900)]
        settle()
        assert not caught
        goroutines += [go(crowded) for _ in range(200)]
        until(lambda: caught)
        settle()
        gate.close()
        results(goroutines)
        print(len(caught), repr(caught[0]))
    """
    text = run_script(source).stdout
    assert text.startswith("1 RuntimeWarning")
    assert "lock_os_thread" in text
    assert "script.py" in text


@pytest.mark.light
@pytest.mark.heavy
def test_dump_of_a_crowd_fits_on_a_screen():
    with Chan() as gate:
        parked(wait_after, int, gate)
        for _ in range(19_999):
            go(wait_after, int, gate)
        settle()
        text = runtime.dump()
    assert "19999 goroutines" in text or "20000 goroutines" in text
    assert len(text.splitlines()) < 24


def test_signal_prints_a_dump_and_does_not_hide_a_deadlock():
    source = """
        import signal
        from tests.support import parked
        def stuck(channel):
            channel.recv()
        runtime.dump_on_signal(signal.SIGUSR1)
        goroutine = parked(stuck, Chan())
        signal.raise_signal(signal.SIGUSR1)
        try:
            goroutine.wait()
        except ftgo.Deadlock:
            print("went on")
    """
    process = run_script(source)
    assert process.stdout == "went on\n"
    assert "[chan receive]" in process.stderr
    assert "in stuck" in process.stderr
