"""asend, arecv, `async for` and `await g`, on asyncio's loop and on uvloop."""

import asyncio
import contextlib
import functools
import gc
import os
import random
import weakref
from datetime import timedelta

import pytest

from ftgo import Chan, ChanClosed, ChanFailed, go, select
from ftgo.context import Canceled, DeadlineExceeded, background, with_cancel, with_timeout
from ftgo.time import sleep
from tests.support import (
    BRIEF,
    NEVER,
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
    throw,
    until,
)


@pytest.fixture(params=["asyncio", "uvloop"])
def new_loop(request):
    return pytest.importorskip(request.param).new_event_loop


@pytest.fixture
def run(new_loop):
    """`asyncio.run` on each kind of loop. An error in one of the loop's callbacks fails the test."""
    errors = []

    def watched_loop():
        loop = new_loop()
        loop.set_exception_handler(lambda _, details: errors.append(details))
        return loop

    yield functools.partial(asyncio.run, loop_factory=watched_loop)
    assert errors == []


def on_each_loop(test):
    """Runs an `async def` test with the `run` fixture, which the test must name."""

    @functools.wraps(test)
    def wrapper(**arguments):
        arguments["run"](test(**arguments))

    return wrapper


async def awaited(awaitable):
    return await awaitable


async def waiting(awaitable):
    """Start a task and return it once it waits."""
    task = asyncio.create_task(awaited(awaitable))
    await asyncio.sleep(0)
    assert not task.done(), "it ended without waiting"
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def collect(source):
    return [item async for item in source]


def send_all(channel, items):
    with channel:
        for item in items:
            channel.send(item)


def assert_no_waiters(channel):
    """For an empty, unbuffered channel."""
    assert not channel.try_send("probe")
    with pytest.raises(TimeoutError):
        channel.recv(timeout=0)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("cap", [0, 1, 16])
@on_each_loop
async def test_items_keep_their_order_from_a_goroutine(cap, run):
    channel, items = Chan(cap), [None, *range(200)]
    producer = go(send_all, channel, items)
    assert await collect(channel) == items
    await producer


@pytest.mark.parametrize("cap", [0, 1, 16])
@on_each_loop
async def test_items_keep_their_order_to_a_goroutine(cap, run):
    channel = Chan(cap)
    consumer = go(iterate, channel)
    with channel:
        for item in range(200):
            assert await channel.asend(item) is None
    assert await consumer == list(range(200))


@on_each_loop
async def test_two_tasks_meet_through_the_views(run):
    channel = Chan()
    consumer = await waiting(collect(channel.receiver))
    with channel.sender:
        for item in "abc":
            await channel.sender.asend(item)
    assert await consumer == ["a", "b", "c"]
    assert await filled(1).receiver.arecv() == 1
    assert not hasattr(channel.sender, "arecv") and not hasattr(channel.receiver, "asend")


def test_a_task_is_woken_from_every_place(place, run):
    async def main():
        channel = Chan()
        receiver = await waiting(channel.arecv())
        place.run(lambda: channel.send(1))
        sender = await waiting(channel.asend(await receiver + 1))
        assert place.run(lambda: select(Chan(), channel)) == (1, 2, True)
        await sender

    run(main())


@on_each_loop
async def test_tasks_and_goroutines_share_one_queue(run):
    channel = Chan()
    first, second, third = (
        await waiting(channel.arecv()),
        parked(channel.recv),
        await waiting(channel.arecv()),
    )
    for item in range(3):
        assert channel.try_send(item)
    assert await asyncio.gather(first, second, third) == [0, 1, 2]


@on_each_loop
async def test_a_call_does_nothing_until_it_is_awaited(run):
    channel = filled(1, cap=2)
    channel.asend(2).close()
    channel.arecv().close()
    channel.close()
    assert await collect(channel) == [1]


@on_each_loop
async def test_a_closed_channel(run):
    channel = closed(1)
    with pytest.raises(ChanClosed):
        await channel.asend(2)
    assert await channel.arecv() == 1
    with pytest.raises(ChanClosed):
        await channel.arecv()
    assert await collect(channel) == []


@on_each_loop
async def test_a_close_ends_every_wait(run):
    empty, full = Chan(), Chan()
    tasks = [
        await waiting(wait) for _ in range(300) for wait in (empty.arecv(), full.asend(1), collect(empty))
    ]
    go(empty.close)
    go(full.close)
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [ChanClosed, ChanClosed, list] * 300


@on_each_loop
async def test_a_failed_producer_does_not_look_finished(run):
    cause, seen = KeyError(), []
    with pytest.raises(ChanFailed) as caught:
        async for item in closed(1, 2, cause=cause):
            seen.append(item)
    assert seen == [1, 2] and caught.value.__cause__ is cause
    channel = Chan()
    receiver = await waiting(channel.arecv())
    channel.close(cause)
    with pytest.raises(ChanFailed):
        await receiver


@on_each_loop
async def test_leaving_async_for_takes_no_further_item(run):
    channel = filled(1, 2, 3)
    async for _ in channel:
        break
    assert len(channel) == 2


@on_each_loop
async def test_exceptions_and_tuples_are_ordinary_items(run):
    channel = Chan()
    for item in [StopIteration(1), StopAsyncIteration(), asyncio.CancelledError(), (1, 2), ()]:
        assert await filled(item).arecv() is item
        assert await anext(aiter(filled(item))) is item
        receiver = await waiting(collect_one(channel))
        assert channel.try_send(item)
        assert (await receiver)[0] is item


async def collect_one(channel):
    return [await channel.arecv()]


@on_each_loop
async def test_awaiting_a_goroutine(run):
    gate = Chan()
    goroutine = go(gate.recv)
    tasks = [await waiting(goroutine) for _ in range(3)]
    await gate.asend("value")
    assert await asyncio.gather(*tasks) == ["value"] * 3
    assert await goroutine == "value"
    assert await asyncio.gather(go(pause, 1), asyncio.wait_for(go(pause, 2), NEVER)) == [1, 2]


@on_each_loop
async def test_awaiting_a_goroutine_raises_its_exception_and_counts_as_seeing_it(run):
    error = KeyError()
    with pytest.raises(KeyError) as caught:
        await go(lambda: throw(pause(error)))
    assert caught.value is error


@on_each_loop
async def test_a_stop_iteration_in_a_goroutine_does_not_look_like_a_result(run):
    with pytest.raises(RuntimeError) as caught:
        await go(throw, StopIteration(1))
    assert isinstance(caught.value.__cause__, StopIteration)


@on_each_loop
async def test_cancelling_the_await_leaves_the_goroutine_running(run):
    gate = Chan()
    goroutine = go(gate.recv)
    await cancel(await waiting(goroutine))
    await gate.asend(1)
    assert await goroutine == 1


def test_a_failure_that_a_cancelled_await_missed_is_reported(run, reports):
    async def main():
        gate = Chan()
        goroutine = go(lambda: throw(gate.recv()))
        task = await waiting(goroutine)
        gate.send(KeyError("missed"))
        goroutine.wait()
        await cancel(task)

    run(main())
    until(lambda: (gc.collect(), not reports.empty())[1])
    assert reports.get().exc_value.args == ("missed",)


@on_each_loop
async def test_a_cancelled_wait_has_no_effect(run):
    channel = Chan()
    for wait in [channel.arecv(), channel.asend(1), collect(channel)]:
        await cancel(await waiting(wait))
        assert_no_waiters(channel)


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("cap", [0, 1])
@on_each_loop
async def test_an_item_that_reached_a_cancelled_task_goes_back_to_the_front(cap, turns, run):
    channel = Chan(cap)
    receiver = await waiting(channel.arecv())
    assert channel.try_send(0)
    producer = parked(send_all, channel, [1, 2, 3])
    for _ in range(turns):  # The loop may then have heard of the item.
        await asyncio.sleep(0)
    first = [receiver.result()] if receiver.done() else await cancel(receiver) or []
    assert first + await collect(channel) == [0, 1, 2, 3]
    await producer


@on_each_loop
async def test_an_item_that_reached_a_cancelled_task_goes_to_the_next_receiver(run):
    channel = Chan()
    first, second = await waiting(channel.arecv()), await waiting(channel.arecv())
    first.cancel()
    assert channel.try_send("item")
    assert await second == "item"
    assert first.cancelled()


@on_each_loop
async def test_an_item_given_back_after_a_close_can_still_be_received(run):
    channel = Chan()
    receiver = await waiting(channel.arecv())
    send_all(channel, ["item"])
    await cancel(receiver)
    assert await collect(channel) == ["item"]


@on_each_loop
async def test_a_send_taken_as_it_is_cancelled_succeeds_and_the_next_await_is_cancelled(run):
    channel, steps = Chan(), []

    async def sender():
        await channel.asend("item")
        steps.append("sent")
        try:
            await asyncio.sleep(NEVER)
        except asyncio.CancelledError as error:
            steps.append((error.args, asyncio.current_task().cancelling()))
            raise

    task = await waiting(sender())
    task.cancel("why")
    assert channel.recv(timeout=0) == "item"
    await asyncio.wait([task])
    assert task.cancelled() and steps == ["sent", (("why",), 1)]


@on_each_loop
async def test_a_send_taken_as_its_asyncio_timeout_expires_succeeds_and_nothing_is_cancelled(run):
    channel, loop, taken = Chan(), asyncio.get_running_loop(), []
    async with asyncio.timeout(None) as limit:
        limit.reschedule(loop.time() - 1)
        loop.call_soon(lambda: taken.append(channel.recv(timeout=0)))
        await channel.asend("item")
    await asyncio.sleep(0)
    assert limit.expired() and taken == ["item"] and asyncio.current_task().cancelling() == 0


@on_each_loop
async def test_a_send_refused_by_a_close_as_it_is_cancelled_does_not_succeed(run):
    channel, steps = Chan(), []

    async def sender():
        steps.append(await channel.asend(1))

    task = await waiting(sender())
    channel.close()
    await cancel(task)
    assert steps == []


@on_each_loop
async def test_wait_for(run):
    channel = Chan()
    for wait in [channel.arecv, lambda: channel.asend(1)]:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wait(), BRIEF)
        assert_no_waiters(channel)
    go(channel.send, 2)
    assert await asyncio.wait_for(channel.arecv(), NEVER) == 2


@on_each_loop
async def test_a_task_group_cancels_its_waits(run):
    channel = Chan()
    with pytest.raises(ExceptionGroup) as caught:
        async with asyncio.TaskGroup() as group:
            group.create_task(channel.arecv())
            group.create_task(awaited(go(lambda: throw(pause(KeyError())))))
            await channel.arecv()
    assert [type(error) for error in caught.value.exceptions] == [KeyError]
    assert_no_waiters(channel)


@pytest.mark.parametrize("timeout", [0, -1, 1e-9, BRIEF, timedelta(seconds=BRIEF)])
@on_each_loop
async def test_a_timeout_has_no_effect(timeout, run):
    channel = Chan()
    with pytest.raises(TimeoutError):
        await channel.arecv(timeout=timeout)
    with pytest.raises(TimeoutError):
        await channel.asend(1, timeout=timeout)
    assert_no_waiters(channel)
    assert await filled(1).arecv(timeout=timeout) == 1


@pytest.mark.parametrize("timeout", [NEVER, float("inf"), 10**30])
@on_each_loop
async def test_a_long_timeout_does_not_expire(timeout, run):
    channel = Chan()
    receiver = await waiting(channel.arecv(timeout=timeout))
    await asyncio.sleep(0.002)
    assert channel.try_send(1)
    assert await receiver == 1


@on_each_loop
async def test_an_item_that_arrives_before_the_loop_sees_the_timeout_is_received(run):
    channel = Chan()
    receiver = asyncio.create_task(channel.arecv(timeout=BRIEF))
    # In the same turn of the loop as the task's first step, so before any timer.
    asyncio.get_running_loop().call_soon(lambda: (channel.send(1, timeout=0), sleep(2 * BRIEF)))
    assert await receiver == 1


@on_each_loop
async def test_bad_arguments_are_named_and_take_nothing(run):
    channel = filled(1, cap=2)
    for options, error in [
        ({"timeout": float("nan")}, ValueError),
        ({"timeout": "1"}, TypeError),
        ({"ctx": 1}, TypeError),
    ]:
        with pytest.raises(error, match=next(iter(options))):
            await channel.arecv(**options)
        with pytest.raises(error, match=next(iter(options))):
            await channel.asend(2, **options)
    assert len(channel) == 1


@on_each_loop
async def test_a_context_ends_a_wait(run):
    ctx, cause, channel = with_cancel(background()), KeyError(), Chan()
    waits = [channel.arecv(ctx=ctx), Chan().asend(1, ctx=ctx, timeout=NEVER), collect(Chan(ctx=ctx))]
    tasks = [await waiting(wait) for wait in waits]
    go(ctx.cancel, cause)
    for error in await asyncio.gather(*tasks, return_exceptions=True):
        assert type(error) is Canceled and error.__cause__ is cause
    with pytest.raises(DeadlineExceeded):
        await channel.asend(1, ctx=with_timeout(background(), BRIEF))
    assert_no_waiters(channel)


@on_each_loop
async def test_a_context_that_is_done_raises_before_anything_is_tried(run):
    ctx = with_cancel(background())
    channel = Chan(2, ctx=ctx)
    await channel.asend(1)
    ctx.cancel()
    for wait in [channel.arecv(), channel.asend(2), collect(channel)]:
        with pytest.raises(Canceled):
            await wait
    assert await channel.arecv(ctx=background()) == 1 and len(channel) == 0


@on_each_loop
async def test_a_task_cancelled_together_with_its_context(run):
    ctx, channel = with_cancel(background()), Chan()
    for task in [await waiting(channel.asend(1, ctx=ctx)), await waiting(Chan().arecv(ctx=ctx))]:
        ctx.cancel()
        task.cancel()
        [error] = await asyncio.gather(task, return_exceptions=True)
        assert isinstance(error, asyncio.CancelledError | Canceled)
    assert_no_waiters(channel)


@on_each_loop
async def test_finished_waits_keep_nothing(run):
    channel, ctx, things = Chan(), with_cancel(background()), [Thing() for _ in range(3)]
    references = [weakref.ref(thing) for thing in things]
    receiver = await waiting(channel.arecv(ctx=ctx, timeout=NEVER))
    await channel.asend(things.pop())
    await receiver
    await cancel(await waiting(channel.asend(things.pop(), ctx=ctx, timeout=NEVER)))
    with pytest.raises(TimeoutError):
        await channel.asend(things.pop(), ctx=ctx, timeout=1e-9)
    del receiver
    await asyncio.sleep(0)
    for reference in references:
        assert_freed(reference)


def test_the_end_of_run_withdraws_its_tasks(run):
    channel = Chan()
    task = run(waiting(channel.arecv()))
    assert task.cancelled()
    assert_no_waiters(channel)


def test_a_wait_lasts_while_its_loop_is_stopped(new_loop):
    channel = Chan()
    with contextlib.closing(new_loop()) as loop:
        task = loop.run_until_complete(waiting(channel.arecv()))
        go(channel.send, 1).result()
        assert loop.run_until_complete(task) == 1


def test_a_task_dropped_with_its_closed_loop_gives_its_item_back(new_loop):
    channel = Chan(1)
    with contextlib.closing(new_loop()) as loop:
        loop.set_exception_handler(lambda *_: None)  # "Task was destroyed but it is pending"
        task = loop.run_until_complete(waiting(channel.arecv()))
    channel.send("item")
    reference = weakref.ref(task)
    del task
    assert_freed(reference)
    assert channel.recv(timeout=0) == "item"


def test_a_wait_outside_a_loop_raises_and_has_no_effect():
    channel = Chan()
    for wait in [channel.arecv(), channel.asend(1)]:
        with pytest.raises(RuntimeError, match="no running event loop"):
            wait.send(None)
        assert_no_waiters(channel)


def test_loops_leave_no_descriptors_and_are_freed(run):
    channel = Chan()

    async def main():
        receiver = await waiting(channel.arecv())
        await channel.asend(1)
        await receiver
        await waiting(channel.arecv(timeout=NEVER))
        return weakref.ref(asyncio.get_running_loop())

    assert_freed(run(main()))
    before = descriptors()
    loops = [run(main()) for _ in range(20)]
    assert descriptors() <= before
    for loop in loops:
        assert_freed(loop)


@on_each_loop
async def test_waits_share_one_descriptor(run):
    channel = Chan()
    tasks = [await waiting(channel.arecv())]
    before = descriptors()
    tasks += [await waiting(channel.arecv()) for _ in range(100)]
    assert descriptors() <= before
    send_all(channel, range(101))
    assert await asyncio.gather(*tasks) == list(range(101))


@pytest.mark.parametrize("start", [in_thread, go])
def test_a_chain_of_loops(start, run):
    async def relay(source, target):
        with target:
            async for item in source:
                await target.asend(await go(lambda item=item: item + 1))

    channels = [Chan() for _ in range(4)]
    relays = [start(run, relay(*channels[i : i + 2])) for i in range(3)]
    go(send_all, channels[0], range(50))
    assert run(collect(channels[-1])) == list(range(3, 53))
    results(relays)


def test_a_loop_in_a_goroutine_is_its_own_and_stalls_nobody(run, one_proc):
    requests, replies = Chan(), Chan()

    async def serve():
        loop = asyncio.get_running_loop()
        # The goroutine's own waits work while its tasks have waits under way.
        others = [await waiting(Chan().arecv()) for _ in range(3)]
        async for request in requests:
            replies.send(pause(request))
            assert asyncio.get_running_loop() is loop
        return [other.done() for other in others]

    def ask():
        with requests:
            for request in range(5):
                requests.send(request)
                assert replies.recv() == request
                with pytest.raises(RuntimeError, match="no running event loop"):
                    asyncio.get_running_loop()

    assert results([go(run, serve()), go(ask)]) == [[False] * 3, None]


@pytest.mark.parametrize("cap", [0, 2])
def test_cancelled_calls_lose_and_duplicate_nothing(cap, run):
    channel, count = Chan(cap), 250

    async def attempt(call, outcomes, dice):
        """Make one call under a random threat, and record its result if it returns."""

        async def body(**options):
            outcomes.append(await call(**options))

        with contextlib.suppress(TimeoutError, Canceled):
            match dice.randrange(4):
                case 0:
                    await body(timeout=dice.choice([0, 1e-6]))
                case 1:
                    ctx = with_cancel(background())
                    go(ctx.cancel)
                    await body(ctx=ctx)
                case 2:
                    await asyncio.wait_for(body(), 1e-6)
                case 3:
                    task = asyncio.create_task(body())
                    for _ in range(dice.randrange(4)):
                        await asyncio.sleep(0)
                    task.cancel()
                    await asyncio.wait([task])
                    if not task.cancelled():
                        task.result()

    async def produce(name):
        dice, sent = random.Random(name), []
        while len(sent) < count:
            await attempt(functools.partial(channel.asend, (name, len(sent))), sent, dice)

    async def consume(seed):
        dice, received = random.Random(seed), []
        with contextlib.suppress(ChanClosed):
            while True:
                await attempt(channel.arecv, received, dice)
        return received

    def produce_plainly():
        for number in range(count):
            channel.send(("goroutine", number))

    async def side(name, produced):
        consumers = [asyncio.create_task(consume(f"{name} consumer {i}")) for i in range(3)]
        with produced:
            await asyncio.gather(produce(f"{name}0"), produce(f"{name}1"))
        return [item for received in await asyncio.gather(*consumers) for item in received]

    produced = {name: Chan() for name in "ab"}
    sides = [in_thread(run, side(*pair)) for pair in produced.items()]
    with channel:
        go(produce_plainly).result()
        for each in produced.values():
            each.recv_ok()
    received = [item for items in results(sides) for item in items] + list(channel)
    names = ["a0", "a1", "b0", "b1", "goroutine"]
    assert sorted(received) == [(name, number) for name in names for number in range(count)]


def test_ctrl_c_ends_a_wait_and_asyncio_is_imported_only_by_the_program():
    script = """
        channel = Chan()
        go(int).result()
        assert "asyncio" not in sys.modules
        import asyncio, signal

        async def main():
            asyncio.get_running_loop().call_soon(go, os.kill, os.getpid(), signal.SIGINT)
            await channel.arecv()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            print(channel.try_send(1))
    """
    assert output_of(script) == "False\n"


@on_each_loop
async def test_a_task_that_is_only_a_send_is_not_cancelled_once_its_item_is_taken(run):
    channel = Chan()
    task = asyncio.create_task(channel.asend("item"))
    await asyncio.sleep(0)
    task.cancel()
    assert channel.recv(timeout=0) == "item"
    await asyncio.wait([task])
    assert not task.cancelled()


def test_closing_a_loop_withdraws_its_waits(new_loop):
    channel = Chan()
    with contextlib.closing(new_loop()) as loop:
        loop.set_exception_handler(lambda *_: None)
        task = loop.run_until_complete(waiting(channel.arecv()))
    assert_no_waiters(channel)
    assert not task.done()
