import contextvars
import decimal
import functools
import traceback
import weakref

import pytest

from ftgo import Chan, Goroutine, go
from tests.support import Thing, assert_freed, bound, parked, pause, results, throw

USER = contextvars.ContextVar("user", default="nobody")


def test_every_argument_goes_to_the_function(place):
    def echo(*args, **kwargs):
        return args, kwargs

    outcome = place.run(lambda: go(echo, 1, 2, fn=3, timeout=4, ctx=5, self=6).result())
    assert outcome == ((1, 2), {"fn": 3, "timeout": 4, "ctx": 5, "self": 6})


@pytest.mark.parametrize(
    ("fn", "expected"), [(len, 2), (list, ["a", "b"]), (str.upper, "AB"), ("-".join, "a-b")]
)
def test_starts_callables_written_in_c(fn, expected):
    assert go(fn, "ab").result() == expected


def test_result_waits_and_can_be_asked_again(place):
    channel, value = Chan(), Thing()
    goroutine = parked(lambda: channel.recv())
    assert isinstance(goroutine, Goroutine)
    assert place.run_released_by(lambda: goroutine.result(), lambda: channel.send(value)) is value
    assert goroutine.done() is True
    assert goroutine.result(timeout=0) is value


def test_every_waiter_gets_the_result():
    channel = Chan()
    goroutine = go(channel.recv)
    waiters = [parked(goroutine.result) for _ in range(10)]
    channel.send("x")
    assert results(waiters) == ["x"] * 10


@pytest.mark.parametrize(
    "kind", [ValueError, StopIteration, TimeoutError, GeneratorExit, KeyboardInterrupt, SystemExit]
)
@pytest.mark.parametrize("waits", [False, True])
def test_result_raises_the_exception_and_wait_does_not(kind, waits):
    error = kind("mine")
    goroutine = go(lambda: throw(pause(error))) if waits else go(throw, error)
    assert goroutine.wait() is None
    for _ in range(2):
        with pytest.raises(kind) as caught:
            goroutine.result()
        assert caught.value is error


def test_failure_reaches_a_waiting_caller(place):
    gate = Chan()
    goroutine = parked(lambda: throw(KeyError(gate.recv())))
    with pytest.raises(KeyError, match="late"):
        place.run_released_by(lambda: goroutine.result(), lambda: gate.send("late"))


def test_returned_exception_is_a_value(place):
    error = ValueError()
    assert place.run(lambda: go(pause, error).result()) is error


def test_traceback_does_not_grow_with_each_result():
    goroutine, depths = go(throw, KeyError()), set()
    goroutine.wait()
    for _ in range(3):
        with pytest.raises(KeyError) as caught:
            goroutine.result()
        depths.add(len(traceback.extract_tb(caught.tb)))
    assert len(depths) == 1


def test_wrong_arguments_fail_as_a_plain_call_does():
    def needs_one(channel):
        channel.recv()

    with pytest.raises(TypeError, match=r"needs_one\(\) missing 1 required positional argument: 'channel'"):
        go(needs_one).result()


def test_ids_are_unique_across_procs():
    batches = results(go(lambda: [go(int).id for _ in range(500)]) for _ in range(4))
    assert len({number for batch in batches for number in batch}) == 2000


def generator():
    yield


async def coroutine():
    pass


async def async_generator():
    yield


class Methods:
    def generator(self):
        yield

    async def __call__(self):
        pass


@pytest.mark.parametrize(
    "fn",
    [
        generator,
        coroutine,
        async_generator,
        Methods().generator,
        Methods(),
        functools.partial(coroutine),
        None,
        1,
    ],
)
def test_refuses_what_would_never_run(fn):
    with pytest.raises(TypeError):
        go(fn)


def test_context_is_copied_at_go(place):
    def child(gate):
        gate.recv_ok()
        inherited = USER.get()
        USER.set("child")
        return inherited

    def parent():
        USER.set("before")
        with Chan() as gate:
            goroutine = go(child, gate)
            USER.set("after")
        return goroutine.result(), USER.get()

    assert contextvars.copy_context().run(place.run, parent) == ("before", "after")


@pytest.mark.parametrize("wrapper", [(), (bound,)], ids=["light", "bound"])
def test_context_variables_and_decimal_survive_waits(wrapper):
    def work(number):
        inherited, token = USER.get(), USER.set(number)
        decimal.setcontext(decimal.Context(prec=number))
        seen = {pause() or (USER.get(), decimal.getcontext().prec) for _ in range(5)}
        USER.reset(token)
        return inherited, seen

    numbers = range(1, 40)
    assert results(go(*wrapper, work, n) for n in numbers) == [("nobody", {(n, n)}) for n in numbers]


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("part", ["argument", "keyword", "closure", "context variable"])
def test_handle_keeps_nothing_but_the_result(part, waits):
    def start(thing):
        work = (lambda x=None: pause(1)) if waits else (lambda x=None: 1)
        match part:
            case "argument":
                return go(work, thing)
            case "keyword":
                return go(work, x=thing)
            case "closure":
                return go(lambda: work(thing))
        USER.set(thing)
        return go(work)

    thing = Thing()
    reference, goroutine = weakref.ref(thing), contextvars.Context().run(start, thing)
    del thing
    assert goroutine.result() == 1
    assert_freed(reference)


def test_result_is_freed_with_the_handle(place):
    assert_freed(place.run(lambda: weakref.ref(go(lambda: pause(Thing())).result())))
