"""A twin must be indistinguishable from its function."""

import functools
import gc
import inspect
import sys
import warnings
import weakref

import pytest

from ftgo import Chan, go
from tests.support import Thing, assert_freed, closed, iterate, pause, results, throw
from tests.tracer.support import assert_light, describe, user_frames

CASES = []
COUNTER = 0


def case(fn):
    """Register a function whose result in a goroutine must equal that of a plain call."""
    CASES.append(fn)
    return fn


def failure_of(fn, *args, **kwargs):
    try:
        fn(*args, **kwargs)
    except BaseException as error:
        return describe(error)
    raise AssertionError("it did not raise")


def fail_later(error):
    pause()
    raise error


@case
def generator_protocol_errors_pass_through():
    class Subclass(StopIteration):
        pass

    kinds = [StopIteration, Subclass, StopAsyncIteration, GeneratorExit, RuntimeError]
    return [failure_of(lambda error: fail_later(error), kind("payload")) for kind in kinds]


@case
def stop_iteration_from_next():
    return failure_of(lambda: next(pause(iter(()))))


@case
def users_own_generator_error_is_left_alone():
    return failure_of(lambda: list(pause(throw(StopIteration()) for _ in "x")))


@case
def awkward_return_values():
    values = [None, (), (1, 2), StopIteration(1), KeyError(), NotImplemented, (n for n in "x"), Chan()]
    return [pause(value) is value for value in values]


@case
def handled_exception_survives_a_wait():
    def callee():
        pause()
        return repr(sys.exception())

    seen = [callee()]
    try:
        raise KeyError("outer")
    except KeyError:
        seen.append(callee())
        try:
            raise OSError("inner")
        except OSError:
            seen += [callee(), repr(sys.exception())]
        seen.append(callee())
    return [*seen, callee()]


@case
def context_and_cause_survive_a_wait():
    def handle(then):
        try:
            fail_later(KeyError("first"))
        except KeyError as error:
            pause()
            then(error)

    def bare_raise(_):
        pause()
        raise

    def raise_from(error):
        raise OSError("second") from pause(error)

    handlers = [
        bare_raise,
        raise_from,
        lambda _: fail_later(OSError()),
        lambda _: fail_later(StopIteration()),
    ]
    return [failure_of(handle, then) for then in handlers]


@case
def callees_context_is_not_replaced_by_the_callers():
    def callee():
        try:
            raise OSError("callee's")
        except OSError:
            fail_later(ValueError())

    try:
        raise KeyError("caller's")
    except KeyError:
        return failure_of(callee)


@case
def error_from_a_wait_has_context():
    try:
        raise KeyError("first")
    except KeyError:
        return failure_of(lambda: Chan().recv(timeout=0.001)), failure_of(lambda: closed().recv())


@case
def locals_show_nothing_extra():
    def callee(a, *rest, b=2, **others):
        for item in closed(pause(1)):
            with Chan():
                pause(item)
        return sorted(locals()), sorted(sys._getframe().f_locals), dir(), eval("a + b")

    return callee(1)


@case
def unbound_local():
    def callee():
        value = pause(1)
        del value
        pause()
        return value  # noqa: F821

    return failure_of(callee)


@case
def super_and_class_cell():
    class Base:
        def name(self):
            return pause("base")

        @classmethod
        def kind(cls):
            return pause(cls.__name__)

    class Derived(Base):
        def name(self):
            pause()
            return super().name(), __class__.__name__, (lambda: self)() is self

        @classmethod
        def kind(cls):
            parent = super
            return super().kind(), parent().kind()

    return Derived().name(), Derived.kind()


@case
def changed_defaults_count():
    def callee(a=1, *, b=2):
        return pause((a, b))

    seen = [callee()]
    callee.__defaults__ = (3,)
    seen.append(callee())
    callee.__kwdefaults__["b"] = 4
    seen.append(callee())
    callee.__kwdefaults__ = {"b": 5}
    return [*seen, callee()]


@case
def changed_code_counts():
    def callee():
        return pause("old")

    seen = []
    for replacement in (lambda: pause("new"), lambda: "never waits", lambda: pause("newer")):
        seen.append(callee())
        callee.__code__ = replacement.__code__
    return [*seen, callee()]


@case
def changed_methods_count():
    class Service:
        def __call__(self):
            return pause("old")

    service, seen = Service(), []
    for _ in range(2):
        seen.append(service())
        Service.__call__ = lambda self: pause("new")
    service.__call__ = lambda: "instance attributes are ignored"
    return [*seen, service()]


@case
def partial_subclass_keeps_its_call():
    class Loud(functools.partial):
        def __call__(self):
            return pause("overridden")

    return Loud(pause, "plain")()


@case
def closures_and_globals_are_shared():
    def make(count):
        def step():
            global COUNTER
            nonlocal count
            count = COUNTER = pause(count) + 1

        return step, lambda: count

    (first, read_first), (second, read_second) = make(0), make(10)
    first(), second(), first()
    return read_first(), read_second(), COUNTER


@case
def same_code_with_other_globals():
    def callee():
        return pause(COUNTER)

    return [type(callee)(callee.__code__, {"pause": pause, "COUNTER": number})() for number in range(3)]


@case
def bad_calls_give_the_same_messages():
    def callee(a, /, b, *, c):
        pause()

    callee(1, 2, c=3)
    calls = [lambda: callee(), lambda: callee(1, 2, 3), lambda: callee(1, 2, b=2), lambda: callee(*pause(1))]
    return [failure_of(call) for call in [*calls, lambda: pause(None)(), lambda: iterate(pause(1))]]


@case
def frames_name_the_users_functions():
    def callee():
        pause()
        frame = sys._getframe()
        return [(f.f_code.co_qualname, f.f_lineno, f.f_globals is globals()) for f in (frame, frame.f_back)]

    return callee()


@case
def warnings_point_at_the_caller():
    def deprecated():
        warnings.warn(pause("old"), UserWarning, stacklevel=2)

    seen, original = [], warnings.showwarning
    warnings.simplefilter("always")
    warnings.showwarning = lambda _message, _kind, file, line, *_: seen.append((file, line))
    try:
        deprecated()
    finally:
        warnings.showwarning = original
    return seen[0]


@case
def tracebacks_keep_columns():
    try:
        return pause(1) + fail_later(KeyError()) + 2
    except KeyError as error:
        return [(f.name, f.lineno, f.end_lineno, f.colno, f.end_colno) for f in user_frames(error)]


@case
def evaluation_order():
    log = []

    def note(value):
        log.append(pause(value))
        return value

    note(dict)({note(1): note(2)}, **{note("a"): note(3)}, b=note(4))[note(1)] += note(5)
    return log, note(1) < note(2) < note(0) < note(9), f"{note(1):>{note(3)}}"


@case
def generators_and_coroutines_are_returned_not_run():
    def generator():
        yield pause("ran")

    async def coroutine():
        pause()

    made = [fn() for fn in pause((generator, coroutine))]
    states = inspect.getgeneratorstate(made[0]), inspect.getcoroutinestate(made[1])
    made[1].close()
    return states


@pytest.mark.parametrize("fn", CASES)
def test_same_as_a_plain_call(fn):
    assert_light(fn, fn())


def test_handled_exception_belongs_to_one_goroutine():
    def handle(number):
        before = sys.exception()
        try:
            raise KeyError(number)
        except KeyError:
            return before, {pause() or sys.exception().args[0] for _ in range(5)}

    assert results(go(handle, number) for number in range(50)) == [(None, {n}) for n in range(50)]


def test_changed_entry_function():
    def entry(value="old"):
        return pause(value)

    assert_light(entry, "old")
    entry.__defaults__ = ("new",)
    assert_light(entry, "new")
    entry.__code__ = (lambda value: pause(value * 2)).__code__
    assert_light(entry, "newnew")


def test_function_object_is_not_changed():
    def entry():
        return pause(1)

    code = entry.__code__
    instructions = code.co_code
    assert_light(entry, 1)
    assert entry.__code__ is code
    assert (code.co_code, vars(entry), entry()) == (instructions, {}, 1)


def test_twin_does_not_keep_an_argument_that_the_function_dropped():
    def callee(thing, gate):
        del thing
        gate.recv_ok()

    def caller(box, gate):
        callee(box.pop(), gate)

    for _ in range(3):
        box = [Thing()]
        reference = weakref.ref(box[0])
        with Chan() as gate:
            go(caller, box, gate)
            assert_freed(reference)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="3.13t makes code and top-level functions immortal")
def test_twin_does_not_keep_its_function_alive():
    namespace = {"pause": pause, "thing": Thing()}
    exec("def entry(): return pause(1)", namespace)
    assert_light(namespace["entry"], 1)
    references = [
        weakref.ref(x) for x in (namespace["entry"], namespace["entry"].__code__, namespace["thing"])
    ]
    del namespace
    gc.collect()
    for reference in references:
        assert_freed(reference)


def test_equal_code_from_two_files_keeps_its_own_name():
    """Code objects compare equal whatever their file."""
    for filename in ("first.py", "second.py"):
        namespace = {"pause": pause, "sys": sys}
        exec(
            compile("def entry(): return pause(sys._getframe().f_code.co_filename)", filename, "exec"),
            namespace,
        )
        assert_light(namespace["entry"], filename)


def test_function_with_long_jumps_and_many_names():
    body = "".join(f"        v{n} = pause({n}) if turn and {n} % 50 == 0 else {n}\n" for n in range(300))
    namespace = {"pause": pause}
    exec(f"def entry():\n    for turn in range(2):\n{body}    return v0 + v150 + v299", namespace)
    assert_light(namespace["entry"], 449)
