"""The parallel `map`."""

import contextvars
import itertools
import threading
import traceback
import weakref

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ftgo
from ftgo import Chan, ChanFailed, go, runtime
from ftgo.context import Canceled, DeadlineExceeded, background, with_cancel, with_timeout
from tests.support import (
    BRIEF,
    PATIENCE,
    Thing,
    assert_freed,
    closed,
    filled,
    in_thread,
    iterate,
    output_of,
    parked,
    pause,
    results,
    run_script,
    settle,
    throw,
    until,
)

each_order = pytest.mark.parametrize("ordered", [True, False])
examples = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def obey(gate):
    """A call that the test ends, by sending it a result or an error."""
    outcome = gate.recv()
    return throw(outcome) if isinstance(outcome, BaseException) else outcome


def gates(count):
    return [Chan() for _ in range(count)]


def blocking(items, gate):
    """An iterable that blocks after `items`, until `gate` is closed."""
    yield from items
    yield from gate


def notes_of(error):
    return "\n".join(getattr(error, "__notes__", []))


def reported(reports):
    return reports.get(timeout=PATIENCE).exc_value


@examples
@given(
    items=st.lists(st.none() | st.integers() | st.tuples(st.booleans()), max_size=40),
    limit=st.none() | st.integers(1, 8),
    ordered=st.booleans(),
    source=st.sampled_from([list, iter, lambda items: closed(*items), lambda items: ftgo.map(pause, items)]),
)
def test_it_agrees_with_the_builtin(items, limit, ordered, source):
    def describe(item):
        return repr(pause(item) if isinstance(item, int) else item)

    arrange = list if ordered else sorted
    mapped = ftgo.map(describe, source(items), limit=limit, ordered=ordered)
    assert arrange(mapped) == arrange(map(repr, items))


@examples
@given(fails=st.lists(st.booleans(), min_size=1, max_size=9).filter(any), limit=st.integers(1, 9))
def test_it_fails_where_the_builtin_does_and_names_every_other_error(fails, limit):
    raised, seen = [], []

    def check(index):
        if fails[pause(index) if index % 2 else index]:
            raised.append(index)
            raise KeyError(index)
        return index

    with pytest.raises(KeyError) as caught:
        seen.extend(ftgo.map(check, range(len(fails)), limit=limit))
    first = fails.index(True)
    assert seen == list(range(first)) and caught.value.args == (first,)
    assert all(f"KeyError: {index}" in notes_of(caught.value) for index in raised if index != first)


@each_order
@pytest.mark.parametrize("consume", [list, iterate])
def test_from_every_place(place, consume, ordered):
    assert sorted(place.run(lambda: consume(ftgo.map(pause, range(99), ordered=ordered)))) == list(range(99))
    with pytest.raises(ZeroDivisionError):
        place.run(lambda: consume(ftgo.map(lambda n: 1 / n, [1, 0], ordered=ordered)))


def test_bad_arguments_raise_at_the_call():
    async def coroutine(item):
        pass

    for fn, iterable, options, error, text in [
        (None, [], {}, TypeError, "fn"),
        (coroutine, [], {}, TypeError, "fn"),
        (str, 1, {}, TypeError, "iterable"),
        (str, [], {"limit": 0}, ValueError, "limit"),
        (str, [], {"limit": 1.5}, TypeError, "limit"),
        (str, [], {"ctx": 1}, TypeError, "ctx"),
    ]:
        with pytest.raises(error, match=text):
            ftgo.map(fn, iterable, **options)


def test_nothing_starts_until_a_result_is_asked_for():
    source = closed(1)
    mapped = ftgo.map(str, source)
    settle()
    assert len(source) == 1 and iter(mapped) is mapped
    mapped.close()
    assert list(mapped) == [] and len(source) == 1


@each_order
def test_results_come_in_the_order_of_the_items_or_of_their_ends(ordered):
    calls = gates(3)
    consumer = parked(iterate, ftgo.map(obey, calls, ordered=ordered))
    for index in [2, 0, 1]:
        calls[index].send(index)
        settle()
    assert consumer.result() == ([0, 1, 2] if ordered else [2, 0, 1])


@each_order
@pytest.mark.parametrize("limit", [None, 1, 5])
def test_an_endless_input_is_read_only_as_far_as_the_limit(limit, ordered, procs):
    procs(2)
    source = itertools.count()
    with ftgo.map(pause, source, limit=limit, ordered=ordered) as mapped:
        assert len(set(itertools.islice(mapped, 100))) == 100
        until(lambda: runtime.num_goroutine() == 1)
        settle()
    assert next(source) == 100 + (limit or 64)


def test_the_limit_is_reached_even_by_calls_that_block(one_proc):
    barrier = threading.Barrier(8)
    assert sorted(ftgo.map(barrier.wait, [PATIENCE] * 8, limit=8)) == list(range(8))


@each_order
def test_items_and_results_are_not_kept(ordered):
    alive = weakref.WeakSet()

    def things():
        while True:
            alive.add(thing := Thing())
            yield thing

    with ftgo.map(lambda thing: thing, things(), limit=4, ordered=ordered) as mapped:
        for reference in [weakref.ref(thing) for thing in itertools.islice(mapped, 500)][:-10]:
            assert_freed(reference)
        settle()
        rest = [weakref.ref(thing) for thing in alive]
    for reference in rest:
        assert_freed(reference)


@each_order
def test_results_errors_and_close_do_not_wait_for_a_blocked_iterable(ordered):
    with Chan() as gate:
        with ftgo.map(str, blocking([1], gate), ordered=ordered) as mapped:
            assert next(mapped) == "1"
            gate.send(2)
            assert next(mapped) == "2"
        with pytest.raises(KeyError):
            next(ftgo.map(throw, blocking([KeyError()], gate), ordered=ordered))


@each_order
def test_the_first_error_stops_new_work_and_waits_for_the_calls_in_flight(ordered):
    calls, error = gates(10), KeyError()
    source = iter(calls)
    mapped = ftgo.map(obey, source, limit=3, ordered=ordered)
    consumer = parked(iterate, mapped)
    calls[0].send(error)
    settle()
    calls[1].send(ValueError("second"))
    settle()
    assert not consumer.done()
    calls[2].send("dropped")
    with pytest.raises(KeyError) as caught:
        consumer.result()
    assert caught.value is error and "ValueError: second" in notes_of(error)
    assert "obey" in [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert list(source) == calls[3:] and list(mapped) == []


def test_an_error_behind_a_slow_call_stops_new_work_at_once():
    calls = gates(4)
    source = iter(calls)
    mapped = ftgo.map(obey, source, limit=2)
    consumer = parked(next, mapped)
    calls[1].send(KeyError())
    settle()
    calls[0].send("first")
    assert consumer.result() == "first"
    with pytest.raises(KeyError):
        next(mapped)
    assert list(source) == calls[2:]


@each_order
@pytest.mark.parametrize("error", [KeyError, Canceled])
def test_an_error_of_the_iterable_comes_after_the_results_before_it(error, ordered):
    def source():
        yield from range(5)
        raise error

    seen = []
    with pytest.raises(error):
        seen.extend(ftgo.map(pause, source(), ordered=ordered))
    assert sorted(seen) == list(range(5))


def test_an_error_of_the_iterable_is_noted_on_that_of_a_call():
    def source():
        yield gate
        raise ValueError("of the iterable")

    gate = Chan()
    consumer = parked(iterate, ftgo.map(obey, source()))
    gate.send(KeyError())
    with pytest.raises(KeyError) as caught:
        consumer.result()
    assert "ValueError: of the iterable" in notes_of(caught.value)


def test_an_error_of_the_iterable_after_the_end_is_reported(reports):
    def source():
        yield KeyError()
        obey(gate)

    gate, calls = Chan(), Chan()
    consumer = parked(iterate, ftgo.map(lambda error: throw(calls.recv() or error), source()))
    calls.send(None)
    with pytest.raises(KeyError):
        consumer.result()
    gate.send(error := ValueError())
    assert reported(reports) is error


def test_stop_iteration_from_a_call_does_not_look_like_the_end(place):
    with pytest.raises(RuntimeError, match="StopIteration") as caught:
        place.run(lambda: iterate(ftgo.map(next, [iter("a"), iter("")])))
    assert isinstance(caught.value.__cause__, StopIteration)


def test_an_exit_from_a_call_is_raised():
    with pytest.raises(SystemExit):
        list(ftgo.map(throw, [SystemExit(1)]))


@each_order
def test_goexit_gives_none_and_the_rest_go_on(ordered):
    mapped = ftgo.map(lambda n: n or runtime.goexit(), [1, 0, 2], limit=1, ordered=ordered)
    assert list(mapped) == [1, None, 2]


@each_order
def test_close_waits_for_the_calls_in_flight_and_reports_their_errors(ordered, reports):
    calls = [filled("first"), *gates(2)]
    mapped = ftgo.map(obey, calls, ordered=ordered)
    assert next(mapped) == "first"
    settle()
    closer = parked(mapped.close)
    calls[1].send(error := KeyError())
    settle()
    assert not closer.done()
    calls[2].send("dropped")
    closer.result()
    assert reported(reports) is error
    assert list(mapped) == [] and mapped.close() is None


@each_order
def test_dropping_the_iterator_stops_it_and_reports_errors(ordered, reports):
    gate = Chan()
    for _ in ftgo.map(obey, itertools.chain([filled(1)], itertools.repeat(gate)), limit=2, ordered=ordered):
        settle()
        break
    gate.send(error := KeyError())
    gate.send("dropped")
    assert reported(reports) is error


def test_an_error_that_nobody_asked_for_is_reported_at_exit():
    script = """
        failing = Chan()

        def divide(n):
            if not n:
                failing.send(runtime.current())
            return 1 / n

        mapped = ftgo.map(divide, [1, 0])
        next(mapped)
        failing.recv().wait()
    """
    assert "ZeroDivisionError" in run_script(script).stderr


@each_order
def test_close_from_elsewhere_ends_a_wait_for_a_result(ordered):
    with Chan() as gate:
        mapped = ftgo.map(str, blocking([1], gate), ordered=ordered)
        consumer = parked(iterate, mapped)
        mapped.close()
        assert consumer.result() == ["1"]


@each_order
def test_close_races_with_the_consumer(ordered):
    for turn in range(60):
        mapped = ftgo.map(str, itertools.count(), limit=8, ordered=ordered)
        seen = list(itertools.islice(mapped, turn % 3))
        consumer = go(iterate, mapped)
        go(mapped.close).result()
        seen += consumer.result()
        assert len(set(seen)) == len(seen)
        assert not ordered or seen == [str(n) for n in range(len(seen))]


@each_order
def test_consumers_can_share_the_iterator(ordered):
    mapped = ftgo.map(pause, range(300), ordered=ordered)
    shares = results([go(iterate, mapped), go(list, mapped), in_thread(list, mapped)])
    assert sorted(itertools.chain(*shares)) == list(range(300))


@each_order
def test_a_context_stops_it_and_waits_for_the_calls_in_flight(ordered):
    ctx, cause, calls = with_cancel(background()), KeyError(), gates(3)
    source = iter(calls)
    consumer = parked(iterate, ftgo.map(obey, source, limit=1, ordered=ordered, ctx=ctx))
    ctx.cancel(cause)
    settle()
    assert not consumer.done()
    calls[0].send("dropped")
    with pytest.raises(Canceled) as caught:
        consumer.result()
    assert caught.value.__cause__ is cause and list(source) == calls[1:]


def test_a_context_that_is_done_takes_no_item():
    ctx, source = with_cancel(background()), iter([1])
    ctx.cancel()
    with pytest.raises(Canceled):
        next(ftgo.map(str, source, ctx=ctx))
    settle()
    assert list(source) == [1]


def test_a_deadline_ends_a_wait_for_a_blocked_iterable():
    with Chan() as gate, pytest.raises(DeadlineExceeded):
        next(ftgo.map(str, blocking([], gate), ctx=with_timeout(background(), BRIEF)))


def test_the_end_does_not_cancel_the_context():
    with with_cancel(background()) as ctx:
        assert list(ftgo.map(str, [1], ctx=ctx)) == ["1"] and not ctx.done()


@pytest.mark.parametrize("is_given", [True, False])
def test_a_real_error_is_not_hidden_behind_a_cancellation(is_given):
    ctx, error, gate = with_cancel(background()), KeyError(), Chan()
    consumer = parked(iterate, ftgo.map(obey, [Chan(ctx=ctx), gate], ctx=ctx if is_given else None))
    gate.send(error)
    settle()
    ctx.cancel()
    with pytest.raises(KeyError) as caught:
        consumer.result()
    assert caught.value is error and error.__context__ is None


@pytest.mark.parametrize("view", [lambda channel: channel, lambda channel: channel.receiver])
def test_a_channel_is_left_without_taking_one_more_item(view):
    source = filled(1)
    with ftgo.map(str, view(source)) as mapped:
        assert next(mapped) == "1"
        settle()
    source.send(2)
    settle()
    assert len(source) == 1


def test_every_item_taken_from_a_channel_gets_its_call():
    source, called = filled(*range(3000)), []
    for _ in range(100):
        with ftgo.map(called.append, source, limit=16) as mapped:
            next(mapped)
        assert len(called) + len(source) == 3000


def test_a_channel_keeps_its_own_context_and_its_cause():
    ctx = with_cancel(background())
    consumer = parked(iterate, ftgo.map(str, Chan(ctx=ctx)))
    ctx.cancel()
    with pytest.raises(Canceled):
        consumer.result()
    mapped = ftgo.map(str, closed(1, cause=KeyError()))
    assert next(mapped) == "1"
    with pytest.raises(ChanFailed):
        next(mapped)


def test_each_call_has_its_own_copy_of_the_context_variables():
    variable = contextvars.ContextVar("variable")
    variable.set("outer")
    assert set(ftgo.map(lambda n: variable.set(n).old_value, range(50), limit=2)) == {"outer"}
    assert variable.get() == "outer"


def test_maps_nest_on_one_proc(one_proc):
    def leaves(depth):
        return sum(iterate(ftgo.map(leaves, [depth - 1] * 3, limit=2))) if depth else 1

    assert leaves(3) == 27


@pytest.mark.light
def test_goroutines_that_loop_over_a_map_hold_no_threads():
    def consume(gate):
        for _ in ftgo.map(obey, [gate]):
            pass

    def bound_waits(count):
        before, calls = runtime.stats().bound_waits, gates(count)
        consumers = [go(consume, gate) for gate in calls]
        settle()
        for gate in calls:
            gate.send(None)
        results(consumers)
        return runtime.stats().bound_waits - before

    for _ in range(5):
        bound_waits(2)
    assert bound_waits(100) < 20


def test_ctrl_c_does_not_wait_for_the_calls_in_flight():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(_):
            os.kill(os.getpid(), signal.SIGINT)
            ftgo.time.sleep(3600)

        try:
            list(ftgo.map(interrupt, [1]))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert output_of(script) == "interrupted\n"
