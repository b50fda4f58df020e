"""The timeline."""

import json
import time
from functools import partial
from itertools import pairwise

import pytest

from ftgo import Chan, go, runtime
from tests.support import bound, results, spin_until, until


@pytest.fixture
def record(tmp_path):
    def run(body, **options):
        with runtime.trace(tmp_path / "trace.json", **options):
            body()
        return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    return run


def names(events, kind):
    return {event["name"].rpartition(".")[2] for event in events if event.get("cat") == kind}


def ping(channel):
    for number in range(50):
        channel.send(number)
    channel.close()


def pong(channel):
    for _ in channel:
        pass


def exchange():
    channel = Chan()
    results([go(partial(ping, channel)), go(bound, pong, channel)])


def test_runs_and_waits_are_named_by_function(record, one_proc):
    events = record(exchange)
    assert {"ping", "bound"} <= names(events, "run")
    assert {"ping: chan send", "bound: receive in a for loop"} <= names(events, "wait")
    begun, ended = ([event["id"] for event in events if event["ph"] == phase] for phase in "be")
    assert sorted(begun) == sorted(ended)


def test_each_p_has_a_lane_of_runs_that_do_not_overlap(record, procs):
    procs(3)
    events = record(lambda: results([go(exchange) for _ in range(20)]))
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    runs = sorted((event["tid"], event["ts"], event["dur"]) for event in events if event["ph"] == "X")
    assert len(runs) > 500
    assert all(lanes[p] == f"P{p}" and length >= 0 for p, _, length in runs)
    for (p, start, length), (next_p, next_start, _) in pairwise(runs):
        assert p != next_p or start + length <= next_start + 0.001


def test_hand_off_and_preemption(record, one_proc):
    def blocker():
        before = runtime.stats().handoffs
        while runtime.stats().handoffs == before:
            time.sleep(0.05)

    def spinner(done):
        spin_until(lambda: done)

    def body():
        go(blocker).result()
        done, before = [], runtime.stats().preemptions
        spinners = [go(spinner, done) for _ in range(2)]
        until(lambda: runtime.stats().preemptions > before + 1)
        done.append(True)
        results(spinners)

    events = record(body)
    assert "blocker" in names(events, "hand-off")
    assert "spinner" in names(events, "preemption")


def test_steal(record, procs):
    def loot():
        pass

    def owner():
        before = runtime.stats().steals
        while runtime.stats().steals == before:
            go(loot)

    procs(2)
    assert names(record(lambda: go(owner).result()), "steal") & {"loot", "owner"}


def test_only_the_last_events_are_kept(record):
    def last():
        pass

    events = record(lambda: ([exchange() for _ in range(20)], go(last).result()), limit=40)
    assert len(events) <= 2 * 40 + 1 + runtime.gomaxprocs()
    assert "last" in names(events, "run")


def test_names_stay_text(record):
    def odd():
        pass

    odd.__qualname__ = '"}]\n</script>\udc80'
    assert odd.__qualname__ in {event["name"] for event in record(lambda: go(odd).result())}


def test_misuse_is_refused_before_anything_runs(tmp_path, record):
    with pytest.raises(FileNotFoundError), runtime.trace(tmp_path / "missing" / "trace.json"):
        pytest.fail("it ran")
    with pytest.raises(ValueError, match="limit"):
        runtime.trace(tmp_path / "trace.json", limit=0)
    with pytest.raises(RuntimeError, match="already"):
        record(lambda: record(int))
    assert names(record(exchange), "run")
