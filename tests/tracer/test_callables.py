"""Which routes to a wait are light, and that the others still work."""

import contextlib
import functools
import gc
import sys

import pytest

from ftgo import Chan, go, runtime, select
from ftgo.time import Ticker, Timer, sleep
from tests.support import BRIEF, REWRITING, iterate, pause, results, run_script, settle
from tests.tracer.support import assert_light


def decorate(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


def make_closure(value):
    def closure():
        nonlocal value
        value = pause(value)
        return value

    return closure


class Service:
    def method(self, value):
        return pause(value)

    @classmethod
    def class_method(cls, value):
        return pause(value)

    @staticmethod
    def static_method(value):
        return pause(value)

    @decorate
    def decorated(self, value):
        return pause(value)

    def __call__(self, value):
        return pause(value)


class Unhashable(Service):
    __hash__ = None

    def __eq__(self, other):
        raise AssertionError("the tracer compared a callable")


def every_parameter(a, /, b, c=1, *rest, d, e=1, **others):
    return pause(a + b + c + sum(rest) + d + e + sum(others.values()))


def even(n):
    return pause(7) if n == 0 else odd(n - 1)


def odd(n):
    return even(n - 1)


def one_site_many_targets():
    targets = [pause, abs, Service(), int, Service().method, lambda x: x, functools.partial(pause)]
    return sum([target(1) for target in targets])


def inside(manager):
    with manager:
        return pause(7)


def later(fn, *args):
    """Call `fn` after long enough that the caller usually has to wait."""
    return go(lambda: (sleep(BRIEF), fn(*args))[1])


def with_partner(wait, partner):
    channel = Chan()
    later(partner, channel)
    return wait(channel)


def feed(channel):
    with channel:
        channel.send(7)


def first_tick():
    with Ticker(BRIEF) as ticker:
        for _ in ticker:
            return 7


LIGHT = {
    "function": lambda: pause(7),
    "method": lambda: Service().method(7),
    "unbound method": lambda: Service.method(Service(), 7),
    "stored method": lambda: [Service().method][0](7),
    "class method": lambda: Service.class_method(7),
    "static method": lambda: Service().static_method(7),
    "closure": make_closure(7),
    "nested lambda": lambda: (lambda value: pause(value))(7),
    "partial": lambda: functools.partial(pause, 7)(),
    "partial keywords": lambda: functools.partial(Service().method, value=1)(value=7),
    "partial as entry": functools.partial(Service().method, 7),
    "decorator": lambda: Service().decorated(7),
    "stacked decorators": lambda: decorate(decorate(pause))(7),
    "callable object": lambda: Service()(7),
    "callable object as entry": functools.partial(Service(), 7),
    "unhashable": lambda: Unhashable()(7),
    "method of unhashable": lambda: Unhashable().method(7),
    "keywords": lambda: every_parameter(1, d=1, b=1, a=2),
    "unpacking": lambda: every_parameter(*iter([1, 1, 1, 1]), **{"d": 1, "f": 1}),
    "list comprehension": lambda: sum([pause(n) for n in pause((3, 4)) if pause(True)]),
    "set comprehension": lambda: sum({pause(n) for n in (3, 4)}),
    "dict comprehension": lambda: {pause(m): pause(n) for m in (1,) for n in (7,)}[1],
    "recursion": lambda: even(20),
    "many targets": one_site_many_targets,
    "with channel": lambda: inside(Chan()),
    "with timer": lambda: inside(Timer(1)),
    "with suppress": lambda: inside(contextlib.suppress(KeyError)),
    "recv": lambda: with_partner(lambda c: c.recv(timeout=60), feed),
    "recv_ok": lambda: with_partner(lambda c: c.recv_ok()[0], feed),
    "aliased recv": lambda: with_partner(lambda c: functools.partial(c.recv)(), feed),
    "for": lambda: with_partner(lambda c: sum(iterate(c)), feed),
    "for over a view": lambda: with_partner(lambda c: sum(iterate(c.receiver)), feed),
    "select": lambda: with_partner(lambda c: select(*[None, c])[1], feed),
    "send": lambda: with_partner(lambda c: c.send(1) or 7, Chan.recv),
    "send on a view": lambda: with_partner(lambda c: c.sender.send(1) or 7, Chan.recv),
    "result": lambda: later(abs, 7).result(),
    "wait": lambda: later(int).wait() or 7,
    "timer": lambda: Timer(BRIEF).recv() and 7,
    "ticker": first_tick,
    "gosched": lambda: runtime.gosched() or 7,
}


class Hooks:
    def __init__(self, wait=False):
        self.value = pause(7) if wait else 7

    @property
    def attribute(self):
        return pause(7)

    def __getitem__(self, key):
        return pause(key)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False


@contextlib.contextmanager
def wraps_anything():
    yield


BOUND = {
    "sorted key": lambda: sorted([9, 7], key=pause)[0],
    "property": lambda: Hooks().attribute,
    "operator": lambda: Hooks()[7],
    "__init__": lambda: Hooks(wait=True).value,
    "generator": lambda: sum(pause(n) for n in (3, 4)),
    "unknown manager": lambda: inside(Hooks()),
    "contextmanager": lambda: inside(wraps_anything()),
    "ExitStack": lambda: inside(contextlib.ExitStack()),
}


@pytest.mark.parametrize("fn", LIGHT.values(), ids=LIGHT)
def test_light(fn):
    assert_light(fn, 7)


@pytest.mark.parametrize("fn", BOUND.values(), ids=BOUND)
def test_bound(fn):
    for _ in range(3):
        before = runtime.stats().bound_waits
        assert go(fn).result() == 7
        assert runtime.stats().bound_waits > before


@pytest.mark.light
@pytest.mark.parametrize("leave", ["normally", "by exception"])
def test_waits_are_light_again_after_an_unknown_manager(leave):
    def work():
        try:
            with Hooks():
                if leave == "by exception":
                    raise KeyError
        except KeyError:
            pass
        return pause(7)

    assert_light(work, 7)


def test_deep_recursion():
    def descend(depth):
        return descend(depth - 1) + 1 if depth else pause(0)

    depth = sys.getrecursionlimit() - 100
    assert_light(lambda: descend(depth), depth)


def test_endless_recursion_is_a_recursion_error():
    def descend(depth):
        return descend(pause(depth + 1) if depth % 100 == 0 else depth + 1)

    for _ in range(2):
        with pytest.raises(RecursionError):
            go(descend, 0).result()


def test_recursion_up_to_a_raised_limit():
    source = """
        sys.setrecursionlimit(60_000)
        def descend(depth):
            return descend(depth - 1) + 1 if depth else ftgo.time.sleep(0.001) or 0
        print([go(descend, 50_000).result() for _ in range(2)])
    """
    assert run_script(source).stdout == "[50000, 50000]\n"


def test_collection_while_twins_are_parked():
    def hold(gate, number, log):
        cycle = [number]
        cycle.append(cycle)
        try:
            return [[number], gate.recv_ok(), cycle[1][0]]
        finally:
            log.append(number)

    count, log = 1000 if REWRITING else 50, []
    with Chan() as gate:
        goroutines = [go(hold, gate, number, log) for number in range(count)]
        settle()
        gc.collect()
        assert log == []
    gc.collect()
    assert results(goroutines) == [[[number], (None, False), number] for number in range(count)]


@pytest.mark.light
def test_started_goroutines_learn_a_new_route_without_threads():
    """In a new process, where the route is unknown until 100,000 frames are already under way."""
    source = """
        import functools
        from tests.support import settle, until
        runtime.gomaxprocs(2)
        first, second, arrived = Chan(), Chan(), []
        def logged(fn):
            @functools.wraps(fn)
            def wrapper(*args, **kwargs):
                return fn(*args, **kwargs)
            return wrapper
        class Service:
            @logged
            def handle(self, gate):
                arrived.append(None)
                gate.recv_ok()
        def work(callback):
            first.recv_ok()
            callback()
        for _ in range(100_000):
            go(work, functools.partial(Service().handle, second))
        settle()
        first.close()
        until(lambda: len(arrived) == 100_000 or runtime.stats().threads > 500)
        print(len(arrived), runtime.stats().threads, len(sys._current_frames()), flush=True)
        second.close()
        until(lambda: runtime.num_goroutine() == 0)
    """
    arrived, threads, interpreter_threads = map(int, run_script(source).stdout.split())
    assert arrived == 100_000
    assert max(threads, interpreter_threads) < 40
