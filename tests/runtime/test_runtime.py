import dataclasses
import os
import shutil
from pathlib import Path

import pytest

from ftgo import Chan, go, runtime
from ftgo._core.cpus import quota_cores
from tests.support import REWRITING, bound, in_thread, parked, pause, results, run_script, until

in_goroutines = pytest.mark.parametrize("wrapper", [(), (bound,)], ids=["light", "bound"])
SHOW_PROCS = "print(runtime.gomaxprocs(), runtime.num_cpu(), go(runtime.stats).result().procs)"


def test_gomaxprocs_returns_the_old_value(place, procs):
    procs(3)
    assert place.run(lambda: (procs(), procs(1), procs(5), procs(None))) == (3, 3, 1, 5)
    assert runtime.stats().procs == 5


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("2", TypeError)]
)
def test_bad_gomaxprocs_changes_nothing(procs, n, error):
    before = procs()
    with pytest.raises(error):
        procs(n)
    assert procs() == before


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_default_procs_are_the_cores_allowed():
    cores = len(os.sched_getaffinity(0))
    allowed = min(cores, quota_cores(Path("/")) or cores)
    procs, cpus, started = map(int, run_script(SHOW_PROCS, env={"FTGO_MAXPROCS": None}).stdout.split())
    assert procs == started == allowed <= cpus <= cores


@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
def test_default_procs_under_taskset():
    prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    assert run_script(SHOW_PROCS, env={"FTGO_MAXPROCS": None}, prefix=prefix).stdout == "1 1 1\n"


def test_procs_from_the_environment():
    assert run_script(SHOW_PROCS, env={"FTGO_MAXPROCS": "7"}).stdout.split()[::2] == ["7", "7"]


def test_num_goroutine_counts_those_started_and_not_ended():
    before = runtime.num_goroutine()
    with Chan() as gate:
        for _ in range(25):
            go(gate.recv_ok)
        assert runtime.num_goroutine() == runtime.stats().goroutines == before + 25
    until(lambda: runtime.num_goroutine() == before)


@in_goroutines
def test_current_is_the_handle_across_waits(wrapper):
    goroutines = [go(*wrapper, lambda: (runtime.current(), pause(), runtime.current())) for _ in range(20)]
    assert results(goroutines) == [(goroutine, None, goroutine) for goroutine in goroutines]


def test_current_is_none_on_threads():
    assert runtime.current() is None
    assert in_thread(runtime.current).result() is None
    assert go(lambda: in_thread(runtime.current)).result().result() is None


@in_goroutines
def test_gosched_lets_others_run(procs, wrapper):
    procs(1)

    def yield_to_children():
        ran = []
        for number in range(5):
            go(ran.append, number)
        for _ in range(100):
            runtime.gosched()
        return sorted(ran)

    assert go(*wrapper, yield_to_children).result() == list(range(5))


def test_gosched_works_anywhere(place):
    assert place.run(lambda: runtime.gosched()) is None


@in_goroutines
def test_goexit_unwinds_quietly(wrapper):
    log = []

    def leave():
        try:
            pause()
            runtime.goexit()
        except Exception:
            log.append("caught")
        finally:
            log.append(pause("finally"))
        return "returned"

    assert go(*wrapper, leave).result() is None
    assert log == ["finally"]
    go(runtime.goexit).wait()  # The `reports` fixture fails the test if this is reported.


def test_goexit_outside_a_goroutine():
    for call in (runtime.goexit, in_thread(runtime.goexit).result):
        with pytest.raises(RuntimeError, match="goroutine"):
            call()


def test_stats_is_a_frozen_dataclass():
    go(int).wait()
    stats = runtime.stats()
    names = {"procs", "threads", "goroutines", "steals", "handoffs", "preemptions", "bound_waits", "twins"}
    assert names <= dataclasses.asdict(stats).keys()
    assert stats.threads >= 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.procs = 1


def test_stats_counts_waits():
    before = runtime.stats()
    with Chan() as gate:
        for _ in range(10):
            parked(bound, gate.recv_ok)
        during = runtime.stats()
    assert during.waiting - before.waiting == 10
    assert during.threads >= 10
    until(lambda: runtime.stats().waiting == before.waiting)
    pause()  # A thread's wait is not a goroutine's.
    assert runtime.stats().bound_waits - before.bound_waits == 10


def test_stats_counts_twins():
    namespace = {"pause": pause}
    exec("def never_seen(channel): return pause(channel.recv_ok())", namespace)
    before = runtime.stats().twins
    with Chan() as channel:
        parked(namespace["never_seen"], channel)
    assert (runtime.stats().twins > before) == REWRITING
