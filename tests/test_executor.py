"""The contract of `concurrent.futures`."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import gc
import itertools
import random
import sys
import threading
import traceback
import weakref
from concurrent.futures import (
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    CancelledError,
    InvalidStateError,
    ThreadPoolExecutor,
    as_completed,
    wait,
)

import pytest

from ftgo import Chan, Executor, go, runtime
from ftgo.context import Canceled, background, with_cancel
from tests.support import (
    BRIEF,
    PATIENCE,
    Thing,
    assert_freed,
    in_thread,
    output_of,
    parked,
    pause,
    results,
    run_script,
    settle,
    throw,
    until,
)


@pytest.fixture(params=[None, 3])
def executor(request):
    with Executor(request.param) as executor:
        yield executor


@pytest.fixture
def gate():
    """Calls wait in its `recv_ok` until they are sent something, or it is closed."""
    with Chan() as gate:
        yield gate


@pytest.fixture
def full(gate):
    """An executor whose only place is taken until `gate` opens."""
    with Executor(1) as executor, gate:
        until(executor.submit(gate.recv_ok).running)
        yield executor


def test_types_and_arguments(executor):
    future = executor.submit(dict, [("a", 1)], fn=2, self=3, timeout=4)
    assert isinstance(executor, concurrent.futures.Executor) and isinstance(future, concurrent.futures.Future)
    assert future.result() == {"a": 1, "fn": 2, "self": 3, "timeout": 4}
    assert future.exception() is None and "finished returned dict" in repr(future)
    assert isinstance(executor.submit(None).exception(), TypeError)


def test_a_future_has_every_attribute_of_the_standard_one(executor):
    assert vars(executor.submit(int)).keys() == vars(concurrent.futures.Future()).keys()


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_a_bad_max_workers(value, error):
    with pytest.raises(error, match="max_workers"):
        Executor(value)


def test_result_waits_in_every_place(place, executor, gate):
    future = executor.submit(gate.recv)
    assert place.run_released_by(future.result, lambda: gate.send(1)) == 1


@pytest.mark.parametrize(
    "kind", [KeyError, StopIteration, SystemExit, KeyboardInterrupt, TimeoutError, Canceled]
)
def test_any_exception_goes_to_the_future(kind, executor):
    error = kind()
    future = executor.submit(lambda: throw(pause(error)))
    assert future.exception() is error and not future.cancelled()
    for call in [future.result, go(future.result).result]:
        with pytest.raises(kind) as caught:
            call()
        assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "throw"
    assert executor.submit(int).result() == 0


def test_goexit_gives_none(executor):
    assert executor.submit(runtime.goexit).result() is None


def test_a_call_has_a_copy_of_its_submitters_context_variables(full, gate):
    variable, futures = contextvars.ContextVar("variable"), []
    for value in range(3):
        variable.set(value)
        futures.append(full.submit(lambda: variable.set("inner").old_value))
    gate.close()
    assert results(futures) == [0, 1, 2] and variable.get() == 2


def test_the_states_of_a_future(full, gate):
    def states():
        return future.running(), future.done(), future.cancelled()

    future = full.submit(gate.recv)
    assert states() == (False, False, False)
    gate.send(None)
    until(future.running)
    assert not future.cancel() and states() == (True, False, False)
    gate.send(1)
    assert future.result() == 1 and not future.cancel() and states() == (False, True, False)
    with pytest.raises(InvalidStateError):
        future.set_result(2)


@pytest.mark.parametrize("timeout", [0, -1, BRIEF])
def test_a_timeout_leaves_the_future_usable(timeout, full, gate):
    future = full.submit(int, "1")
    for call in [future.result, future.exception]:
        with pytest.raises(concurrent.futures.TimeoutError):
            call(timeout)
    gate.close()
    assert future.result() == future.result(timeout) == 1


def test_a_context_ends_a_wait_for_a_future(full, gate):
    future, ctx = full.submit(int, "1"), with_cancel(background())
    waiter = parked(future.result, ctx=ctx)
    ctx.cancel()
    with pytest.raises(Canceled):
        waiter.result()
    gate.close()
    wait([unasked := full.submit(int, "2")])
    assert (future.result(ctx=background()), unasked.result(ctx=background())) == (1, 2)
    with pytest.raises(Canceled):
        future.exception(ctx=ctx)


def test_cancel_wakes_waiters_runs_callbacks_and_skips_the_call(full, gate):
    calls, called_back = [], []
    future, after = full.submit(calls.append, "cancelled"), full.submit(calls.append, "after")
    future.add_done_callback(called_back.append)
    waiters = [parked(future.result), parked(future.exception)]
    assert future.cancel() and future.cancel() and future.cancelled() and called_back == [future]
    for waiter in [*waiters, future]:
        with pytest.raises(CancelledError):
            waiter.result()
    gate.close()
    assert wait([future, after]).done == {future, after} and calls == ["after"]


def test_callbacks_run_in_order_and_an_error_in_one_is_logged(full, gate, caplog):
    future, seen = full.submit(int, "1"), []
    future.add_done_callback(lambda done: seen.append(pause(done.result())))
    future.add_done_callback(lambda _: throw(KeyError()))
    future.add_done_callback(lambda _: seen.append(2))
    gate.close()
    full.shutdown()
    future.add_done_callback(lambda _: seen.append(3))
    assert seen == [1, 2, 3] and [record.exc_info[0] for record in caplog.records] == [KeyError]


def test_calls_and_callbacks_can_submit(executor):
    last = Chan(1)
    future = executor.submit(lambda: executor.submit(int, "1").result())
    future.add_done_callback(lambda done: executor.submit(last.send, done.result()))
    assert last.recv() == 1


def test_max_workers_is_reached_and_not_passed_and_calls_start_in_order(gate):
    with Executor(3) as executor:
        futures = [executor.submit(gate.recv_ok) for _ in range(8)]
        for started in range(3, 9):
            settle()
            assert sum(future.running() for future in futures) == 3
            assert [future.running() or future.done() for future in futures] == [
                i < started for i in range(8)
            ]
            gate.send(None)
        gate.close()


def test_there_is_no_limit_by_default_even_for_calls_that_block(one_proc):
    barrier = threading.Barrier(40)
    with Executor() as executor:
        assert sorted(executor.map(barrier.wait, [PATIENCE] * 40)) == list(range(40))


@pytest.mark.light
def test_calls_that_wait_for_futures_hold_no_threads():
    def follow(future):
        return future.result()

    def bound_waits(count):
        before, gate = runtime.stats().bound_waits, Chan()
        with Executor() as executor:
            future = executor.submit(gate.recv)
            for _ in range(count):
                future = executor.submit(follow, future)
            settle()
            gate.send(1)
        assert future.result() == 1
        return runtime.stats().bound_waits - before

    for _ in range(5):
        bound_waits(2)
    assert bound_waits(200) < 20


def test_wait(executor):
    first, second, third = Chan(), Chan(), Chan()
    futures = [executor.submit(first.recv), executor.submit(lambda: throw(second.recv()))]
    futures.append(executor.submit(third.recv))
    assert wait(futures, timeout=BRIEF) == (set(), set(futures))
    go(first.send, 1)
    assert wait(futures, return_when=FIRST_COMPLETED).done == set(futures[:1])
    go(second.send, KeyError())
    assert wait(futures, return_when=FIRST_EXCEPTION).done == set(futures[:2])
    go(third.send, 3)
    assert go(wait, futures).result() == (set(futures), set())


def test_as_completed_beside_futures_of_threads(executor):
    gates = [Chan() for _ in range(3)]
    with ThreadPoolExecutor(1) as threads:
        futures = [
            each.submit(gate.recv) for each, gate in zip([executor, threads, executor], gates, strict=True)
        ]
        with pytest.raises(TimeoutError):
            next(as_completed(futures, timeout=BRIEF))
        completed = as_completed(futures)
        for index in [2, 1, 0]:
            go(gates[index].send, index)
            assert next(completed) is futures[index]
        assert list(completed) == []


@pytest.mark.parametrize("chunksize", [1, 7])
def test_map(chunksize, executor, place):
    def powers():
        return list(executor.map(lambda a, b: pause(a**b), range(30), range(20), chunksize=chunksize))

    assert place.run(powers) == list(map(pow, range(30), range(20)))


def test_map_raises_in_the_place_of_the_result(executor):
    mapped = executor.map(divmod, [1, 1, 1], [1, 0, 1])
    assert next(mapped) == (1, 0)
    with pytest.raises(ZeroDivisionError):
        next(mapped)


def test_a_timeout_in_map_cancels_the_rest(full, gate):
    calls = []
    with pytest.raises(TimeoutError):
        next(full.map(calls.append, range(5), timeout=BRIEF))
    gate.close()
    full.shutdown()
    assert calls == []


@pytest.mark.skipif(sys.version_info < (3, 14), reason="buffersize is new in 3.14")
def test_map_with_a_buffer_reads_an_endless_input_lazily(executor):
    source = itertools.count()
    assert list(itertools.islice(executor.map(pause, source, buffersize=4), 50)) == list(range(50))
    assert next(source) <= 54


def test_shutdown_waits_for_queued_calls_in_every_place(place, full, gate):
    futures = [full.submit(pause, n) for n in range(5)]
    place.run_released_by(full.shutdown, gate.close)
    assert [future.result(0) for future in futures] == list(range(5))


def test_shutdown_without_waiting_refuses_new_calls_and_runs_the_old(full, gate):
    future = full.submit(int, "1")
    full.shutdown(wait=False)
    for call in [lambda: full.submit(int), lambda: full.map(str, [1])]:
        with pytest.raises(RuntimeError, match="after shutdown"):
            call()
    gate.close()
    assert future.result() == 1


def test_shutdown_can_cancel_what_has_not_started(gate):
    executor = Executor(1)
    running, *queued = [executor.submit(gate.recv) for _ in range(4)]
    until(running.running)
    executor.shutdown(wait=False)
    closer = parked(executor.shutdown, cancel_futures=True)
    assert all(future.cancelled() for future in queued)
    gate.send(1)
    closer.result()
    assert running.result(0) == 1 and wait(queued, timeout=0).done == set(queued)


def test_a_call_or_callback_that_waits_for_its_own_executor_raises():
    def stop(executor):
        pause()
        executor.shutdown()

    for _ in range(4):  # The later turns run as twins.
        executor = Executor()
        with pytest.raises(RuntimeError, match="own executor"):
            executor.submit(stop, executor).result(PATIENCE)
    with Executor() as executor:
        assert executor.submit(stop, Executor()).result() is None
        assert executor.submit(executor.shutdown, wait=False).result() is None


@pytest.mark.parametrize("max_workers", [None, 1, 3])
def test_submit_cancel_and_shutdown_race(max_workers):
    def submit_all(executor, seed):
        dice, futures = random.Random(seed), {}
        for key in zip(itertools.repeat(seed), range(40)):
            try:
                futures[key] = future = executor.submit(ran.append, key)
            except RuntimeError:
                break
            if dice.random() < 0.3:
                future.cancel()
            if dice.random() < 0.02:
                executor.shutdown(wait=False, cancel_futures=dice.random() < 0.5)
        return futures

    for turn in range(0, 60, 3):
        ran = []
        with Executor(max_workers) as executor:
            submitters = [
                start(submit_all, executor, turn + i) for i, start in enumerate([go, go, in_thread])
            ]
            futures = {key: future for share in results(submitters) for key, future in share.items()}
        assert not wait(futures.values(), timeout=0).not_done
        assert sorted(ran) == sorted(key for key, future in futures.items() if not future.cancelled())


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_from_asyncio(library, full, gate):
    async def main():
        loop = asyncio.get_running_loop()
        wrapped = asyncio.wrap_future(queued := full.submit(int))
        wrapped.cancel()
        await asyncio.sleep(0)
        assert queued.cancelled()
        gate.close()
        assert await asyncio.gather(*(loop.run_in_executor(full, pause, n) for n in range(9))) == list(
            range(9)
        )
        with pytest.raises(KeyError):
            await asyncio.wrap_future(full.submit(throw, KeyError()))

    asyncio.run(main(), loop_factory=pytest.importorskip(library).new_event_loop)


def test_a_future_does_not_keep_its_function_or_arguments(full, gate):
    def submit(cancel):
        thing = Thing()
        future = full.submit(lambda *_, **__: bool(thing), thing, key=thing)
        assert not cancel or future.cancel()
        return future, weakref.ref(thing)

    pairs = [submit(False), submit(True)]
    gate.close()
    for _, reference in pairs:
        assert_freed(reference)


def test_an_executor_does_not_keep_its_futures(executor):
    assert_freed(weakref.ref(executor.submit(Thing).result()))
    assert_freed(weakref.ref(executor.submit(throw, KeyError())))


def test_a_failed_future_is_in_no_cycle():
    future = (executor := Executor()).submit(lambda: 1 / 0)
    executor.shutdown()
    settle()
    reference = weakref.ref(future)
    gc.disable()
    try:
        with contextlib.suppress(ZeroDivisionError):
            future.result()
        del future
        until(lambda: reference() is None)
    finally:
        gc.enable()


def test_a_dropped_executor_runs_its_calls_and_is_freed(gate):
    executor = Executor(1)
    futures, reference = [executor.submit(gate.recv_ok) for _ in range(3)], weakref.ref(executor)
    del executor
    gc.collect()
    gate.close()
    assert results(futures) == [(None, False)] * 3
    assert_freed(reference)


def test_the_program_waits_for_its_calls_and_then_refuses_more():
    script = """
        import atexit

        def refused(executor):
            try:
                executor.submit(int)
            except RuntimeError:
                return True

        def outlast_main(executor):
            while not refused(executor):
                ftgo.time.sleep(0.001)
            print("running", refused(ftgo.Executor()))

        executor = ftgo.Executor(1)
        executor.submit(outlast_main, ftgo.Executor())
        executor.submit(print, "queued")
        executor.shutdown(wait=False)
        del executor
        atexit.register(lambda: print("atexit", refused(ftgo.Executor())))
        sys.exit(3)
    """
    process = run_script(script, status=3)
    assert (process.stdout, process.stderr) == ("running True\nqueued\natexit True\n", "")


def test_a_forked_child_does_not_wait_for_its_parents_calls():
    script = """
        import warnings
        warnings.simplefilter("ignore")
        gate = Chan()
        ftgo.Executor().submit(gate.recv_ok)
        if child := os.fork():
            print(os.waitpid(child, 0)[1])
            gate.close()
        else:
            ftgo.Executor().submit(print, "child")
    """
    assert output_of(script) == "child\n0\n"


@pytest.mark.compiled
def test_ctrl_c_in_submit_leaves_an_executor_that_shuts_down():
    script = """
        import gc, random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        dice = random.Random(1)
        ftgo.Executor().submit(int).result()
        # Python drops an interrupt that lands in a finalizer or a weak reference's callback, so let none run.
        gc.disable()
        executors = [ftgo.Executor(dice.choice([None, 2])) for _ in range(200)]
        for executor in executors:
            try:
                signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-5, 2e-4))
                for _ in range(10_000):
                    executor.submit(int)
                time.sleep(60)
            except KeyboardInterrupt:
                pass
            executor.shutdown()
        print("done")
    """
    assert output_of(script) == "done\n"
