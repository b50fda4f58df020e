from ftgo import Chan, runtime
from ftgo.context import Canceled
from ftgo.sync import SingleFlight
from tests.support import parked, results, throw
from tests.sync.support import cancellable, cancelled, raised


def test_lone_calls_are_neither_shared_nor_cached(place):
    flight, values = SingleFlight(), iter(range(100))
    assert place.run(lambda: [flight.do("key", values.__next__) for _ in range(100)]) == [
        (value, False) for value in range(100)
    ]


def test_callers_of_one_key_share_one_call():
    flight, gate = SingleFlight(), Chan()
    callers = [parked(flight.do, ("equal", int("1000")), fn) for fn in (gate.recv, int, int)]
    assert flight.do("other", int) == (0, False)
    gate.send("value")
    assert results(callers) == [("value", True)] * 3


def test_exception_reaches_every_caller_and_is_not_cached():
    flight, gate, error = SingleFlight(), Chan(), KeyError()
    callers = [parked(raised, flight.do, "key", lambda: throw(gate.recv())) for _ in range(3)]
    gate.send(error)
    assert results(callers) == [error] * 3
    assert flight.do("key", int) == (0, False)


def test_goexit_strands_nobody():
    flight = SingleFlight()
    assert [flight.do("key", runtime.goexit), flight.do("key", int)] == [(None, False), (0, False)]


def test_call_outlives_the_caller_that_started_it():
    flight, gate, ctx = SingleFlight(), Chan(), cancellable()
    first = parked(raised, flight.do, "key", gate.recv, ctx=ctx)
    ctx.cancel()
    assert isinstance(first.result(), Canceled)
    second = parked(flight.do, "key", int)
    gate.send("value")
    assert second.result()[0] == "value"


def test_refused_call_starts_nothing():
    flight = SingleFlight()
    assert isinstance(raised(flight.do, "key", Chan().recv, ctx=cancelled()), Canceled)
    assert isinstance(raised(flight.do, "key", lambda: (yield)), TypeError)
    assert isinstance(raised(flight.do, [], int), TypeError)
    assert flight.do("key", int) == (0, False)


def test_end_of_a_forgotten_call_leaves_its_successor_in_place():
    flight, old, new = SingleFlight(), Chan(), Chan()
    first = parked(flight.do, "key", old.recv)
    flight.forget("key")
    flight.forget("unknown")
    second = parked(flight.do, "key", new.recv)
    old.send("old")
    assert first.result() == ("old", False)
    third = parked(flight.do, "key", int)
    new.send("new")
    assert results([second, third]) == [("new", True)] * 2
