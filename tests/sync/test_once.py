import traceback
import weakref

from ftgo import Chan, runtime
from ftgo.sync import Once
from tests.support import Thing, assert_freed, parked, throw
from tests.sync.support import contend, raised, scaled


def test_racing_callers_share_one_call():
    onces, calls = [Once() for _ in range(scaled(1000))], []

    def create():
        calls.append(None)
        return Thing()

    first, *others = contend(lambda _: [once.do(create) for once in onces])
    assert all(things == first for things in others)
    assert len(calls) == len(onces)


def test_callers_wait_for_the_first(place):
    once, gate = Once(), Chan()
    first = parked(once.do, gate.recv)
    assert (
        place.run_released_by(lambda: once.do(int), lambda: gate.send("value")) == first.result() == "value"
    )


def test_keywords_go_to_the_function():
    assert Once().do(dict, timeout=1, ctx=2, fn=3) == {"timeout": 1, "ctx": 2, "fn": 3}


def test_exception_is_raised_every_time_with_a_traceback_that_does_not_grow():
    once, error = Once(), KeyError()
    assert raised(once.do, throw, error) is error
    stacks = [traceback.extract_tb(raised(once.do, int).__traceback__) for _ in range(3)]
    assert raised(once.do, int) is error
    assert stacks[-1][-1].name == "throw"
    assert len(stacks[0]) == len(stacks[-1])


def test_goexit_counts_as_the_call_and_strands_nobody():
    once, gate, log = Once(), Chan(), []
    first = parked(once.do, lambda: gate.recv_ok() and runtime.goexit())
    second = parked(raised, once.do, log.append, "second")
    gate.close()
    assert first.result() is None
    assert type(second.result()) is type(raised(once.do, log.append, "third")) is RuntimeError
    assert not log


def test_function_and_arguments_are_not_kept():
    once, thing = Once(), Thing()
    once.do(id, thing)
    reference = weakref.ref(thing)
    del thing
    assert_freed(reference)
