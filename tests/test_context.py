import contextlib
import gc
import os
import random
import signal
import weakref
from datetime import UTC, datetime, timedelta

import pytest

from ftgo import Chan, go, runtime
from ftgo.context import (
    CancelContext,
    Canceled,
    Context,
    ContextError,
    DeadlineExceeded,
    after_func,
    background,
    todo,
    with_cancel,
    with_deadline,
    with_signals,
    with_timeout,
    with_value,
    without_cancel,
)
from ftgo.time import now, sleep
from tests.support import (
    BRIEF,
    NEVER,
    PATIENCE,
    Thing,
    assert_freed,
    closed,
    results,
    retained,
    settle,
    throw,
    until,
)
from tests.sync.support import cancellable, cancelled, contend, raised, scaled

CHILDREN = {
    "with_cancel": with_cancel,
    "with_timeout": lambda parent: with_timeout(parent, NEVER),
    "with_deadline": lambda parent: with_deadline(parent, now() + NEVER),
    "with_value": lambda parent: with_value(parent, "layer", 1),
}
every_child = pytest.mark.parametrize("derive", CHILDREN.values(), ids=CHILDREN)


def assert_live(ctx):
    assert (ctx.done(), ctx.err(), ctx.cause(), ctx.check()) == (False, None, None, None)


@pytest.mark.parametrize("make", [background, todo, lambda: without_cancel(with_timeout(cancelled(), 0))])
def test_contexts_that_never_end(bubble, make):
    assert_live(ctx := make())
    assert (ctx.deadline, ctx.value("key"), ctx.value("key", 1)) == (None, None, 1)
    assert isinstance(ctx, Context) and not isinstance(ctx, CancelContext)
    assert isinstance(raised(ctx.wait, timeout=NEVER), TimeoutError)


def test_errors_are_not_timeouts():
    for error in (Canceled, DeadlineExceeded):
        assert issubclass(error, ContextError) and not issubclass(error, TimeoutError)


@pytest.mark.parametrize("cause", [None, OSError()])
def test_first_cancellation_stands(cause):
    assert_live(ctx := cancellable())
    ctx.cancel(cause)
    first = ctx.cause()
    ctx.cancel(KeyError())
    errors = [ctx.err(), ctx.err(), raised(ctx.check)]
    assert ctx.done() and ctx.cause() is first
    assert first is cause if cause else type(first) is Canceled
    assert [(type(error), error.__cause__) for error in errors] == [(Canceled, first)] * 3
    assert len(set(errors)) == 3


def test_wait_returns_when_it_is_done(place):
    ctx = cancellable()
    place.run_released_by(ctx.wait, ctx.cancel)


@pytest.mark.parametrize("error", [None, KeyError()])
def test_with_cancels(error):
    with contextlib.suppress(KeyError), cancellable() as ctx:
        assert isinstance(ctx, CancelContext)
        assert_live(ctx)
        if error:
            raise error
    assert type(ctx.err()) is Canceled


@every_child
def test_parent_ends_its_descendants_before_cancel_returns(derive):
    parent, cause = cancellable(), OSError()
    family = [child := derive(parent), with_cancel(child), derive(derive(child))]
    detached = with_cancel(without_cancel(child))
    parent.cancel(cause)
    for ctx in (*family, derive(parent)):
        assert (ctx.done(), type(ctx.err()), ctx.cause()) == (True, Canceled, cause)
    assert_live(detached)


def test_child_ends_alone_and_keeps_its_cause():
    parent, cause = cancellable(), OSError()
    child, sibling = with_cancel(parent), with_cancel(parent)
    child.cancel(cause)
    assert_live(parent)
    assert_live(sibling)
    parent.cancel(KeyError())
    assert (child.cause(), sibling.cause()) == (cause, parent.cause())


@every_child
def test_long_chain_needs_no_recursion(derive):
    ctx = root = with_cancel(with_value(background(), "key", "root"))
    for _ in range(scaled(100_000)):
        ctx = derive(ctx)
    root.cancel()
    assert (ctx.done(), ctx.value("key")) == (True, "root")


@pytest.mark.parametrize(
    "make",
    [
        lambda seconds: with_timeout(background(), seconds),
        lambda seconds: with_timeout(background(), timedelta(seconds=seconds)),
        lambda seconds: with_deadline(background(), now() + seconds),
        lambda seconds: with_timeout(with_timeout(background(), seconds), 2 * NEVER),
        lambda seconds: with_timeout(with_timeout(background(), 2 * NEVER), seconds),
        lambda seconds: with_cancel(with_value(with_timeout(background(), seconds), "key", 1)),
    ],
)
def test_earliest_deadline_ends_it(bubble, make):
    with make(NEVER) as distant:
        assert distant.deadline == NEVER
        assert_live(distant)
    assert type(distant.err()) is Canceled
    assert type(make(-1).err()) is type(make(0).err()) is DeadlineExceeded
    (ctx := make(NEVER)).wait()
    assert now() == ctx.deadline == NEVER
    ctx.cancel(OSError())
    assert type(ctx.err()) is type(ctx.cause()) is DeadlineExceeded


def test_datetime_is_a_deadline_on_the_real_clock():
    def make(seconds):
        return with_deadline(background(), datetime.now(UTC) + timedelta(seconds=seconds))

    with make(NEVER) as distant:
        assert distant.deadline == pytest.approx(now() + NEVER, abs=60)
        assert_live(distant)
    assert type(make(-1).err()) is type(make(0).err()) is DeadlineExceeded
    (ctx := make(BRIEF)).wait()
    assert now() >= ctx.deadline - 1e-6
    assert type(ctx.err()) is DeadlineExceeded


def test_cancelled_context_stays_so_after_its_deadline(bubble):
    (ctx := with_timeout(background(), NEVER)).cancel()
    sleep(2 * NEVER)
    assert type(ctx.err()) is Canceled


def test_nearest_value_with_an_equal_key_wins():
    outer = with_value(with_value(background(), ("key", 1000), "outer"), "other", None)
    inner = with_value(without_cancel(with_timeout(outer, 0)), ("key", 1000), "inner")
    key = ("key", int("1000"))
    assert [outer.value(key), inner.value(key)] == ["outer", "inner"]
    assert [inner.value("other", "default"), inner.value("missing", "default")] == [None, "default"]


@pytest.mark.parametrize("derive", [*CHILDREN.values(), without_cancel, with_signals])
def test_parent_must_be_a_context(derive):
    with pytest.raises(TypeError, match="parent"):
        derive(None)


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda ctx: with_timeout(ctx, float("nan")), ValueError, "duration"),
        (lambda ctx: with_timeout(ctx, None), TypeError, "duration"),
        (lambda ctx: with_deadline(ctx, float("nan")), ValueError, "when"),
        (lambda ctx: with_deadline(ctx, datetime(2000, 1, 1)), ValueError, "when"),
        (lambda ctx: with_deadline(ctx, "soon"), TypeError, "when"),
        (lambda ctx: ctx.cancel("why"), TypeError, "cause"),
        (lambda ctx: after_func(None, int), TypeError, "ctx"),
        (lambda ctx: after_func(ctx, lambda: (yield)), TypeError, "generator"),
    ],
)
def test_bad_argument(call, error, name):
    with pytest.raises(error, match=name):
        call(ctx := cancellable())
    assert_live(ctx)


def test_racing_cancellations_agree_on_one_cause():
    contexts = [cancellable() for _ in range(scaled(1000))]

    def work(number):
        children = []
        for ctx in contexts:
            children.append(with_timeout(with_cancel(ctx), NEVER))
            ctx.cancel(OSError(number))
            assert ctx.done() and ctx.err().__cause__ is ctx.cause()
        return children

    for children in contend(work):
        assert [child.cause() for child in children] == [ctx.cause() for ctx in contexts]


def test_tree_is_cancelled_from_every_node_at_once():
    chance, nodes = random.Random(0), [cancellable()]
    for _ in range(scaled(2000)):
        nodes.append(with_cancel(chance.choice(nodes)))
    waiters = [go(node.wait) for node in nodes[-50:]]
    contend(lambda number: [node.cancel() for node in random.Random(number).sample(nodes, len(nodes))])
    results(waiters)


@pytest.mark.parametrize(
    "use",
    [
        lambda parent: with_cancel(parent).cancel(),
        lambda parent: with_timeout(parent, NEVER).cancel(),
        lambda parent: with_timeout(parent, 1e-6).wait(),
        lambda parent: after_func(parent, int)(),
        lambda parent: raised(Chan().recv, ctx=parent, timeout=1e-6),
    ],
    ids=["cancelled", "timer", "expired", "stopped", "wait"],
)
def test_parent_keeps_nothing_of_what_has_ended(use):
    def repeat(count):
        for _ in range(count):
            use(parent)

    with cancellable() as parent:
        repeat(10)
        # Each thread may fill a cache of nodes. A leak is at least 100 bytes a use.
        assert retained(repeat, 3000) < 150_000


def test_ended_parent_lets_go_of_its_children():
    parent, thing = cancellable(), Thing()
    with_timeout(with_value(parent, "key", thing), NEVER)
    reference = weakref.ref(thing)
    del thing
    parent.cancel()
    assert_freed(reference)


@pytest.mark.parametrize("make", [cancellable, cancelled, lambda: with_timeout(background(), NEVER)])
def test_after_func_runs_in_a_goroutine_of_its_own(bubble, make):
    ctx, ran = make(), Chan()
    stop = after_func(with_value(ctx, "key", 1), lambda: ran.send((ctx.done(), runtime.current())))
    if ctx.deadline is None:
        ctx.cancel()
    done, goroutine = ran.recv()
    assert (done, goroutine is None, stop()) == (True, False, False)


def test_after_func_runs_exactly_when_stop_fails():
    ran, expected = Chan(2000), 0
    stop = after_func(background(), int)
    assert [stop(), stop()] == [True, False]
    for _ in range(scaled(2000)):
        stop = after_func(ctx := cancellable(), lambda: ran.send(None))
        cancelling = go(ctx.cancel)
        expected += not stop()
        cancelling.wait()
    settle()
    assert len(ran) == expected


def test_failure_of_after_func_is_reported(reports):
    after_func(cancelled(), lambda: throw(KeyError()))
    assert reports.get(timeout=PATIENCE).exc_type is KeyError


def test_cancellation_is_raised_by_result_and_never_reported():
    ctx = cancelled()
    for fail in (ctx.check, closed(cause=ctx.err()).recv):
        go(fail)
    assert isinstance(raised(go(ctx.check).result), Canceled)
    settle()
    gc.collect()


def test_missed_deadline_is_reported(reports):
    go(with_timeout(background(), 0).check)
    assert reports.get(timeout=PATIENCE).exc_type is DeadlineExceeded


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("signals", "sent"), [((), signal.SIGINT), ((), signal.SIGTERM), ((signal.SIGUSR1,), signal.SIGUSR1)]
)
def test_signal_cancels_and_the_old_handler_returns(signals, sent):
    before = signal.getsignal(sent)
    with with_signals(background(), *signals) as ctx:
        assert_live(ctx)
        go(os.kill, os.getpid(), sent)
        ctx.wait()
        assert sent.name in str(ctx.cause())
        until(lambda: signal.getsignal(sent) is before)


@pytest.mark.parametrize("ending", ["with", "parent", "parent elsewhere"])
def test_handlers_return_when_it_ends_without_a_signal(ending):
    before, parent = signal.getsignal(signal.SIGUSR1), cancellable()
    with with_signals(parent, signal.SIGUSR1):
        assert signal.getsignal(signal.SIGUSR1) is not before
        if ending != "with":
            parent.cancel() if ending == "parent" else go(parent.cancel).wait()
            until(lambda: signal.getsignal(signal.SIGUSR1) is before)
    assert signal.getsignal(signal.SIGUSR1) is before


def test_with_signals_is_for_the_main_thread():
    assert "main thread" in str(go(raised, with_signals, background()).result())
