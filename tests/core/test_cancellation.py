"""Contexts on channels, in select and in sleep. tests/sync/test_waits.py has the rules that all waits share."""

import pytest

from ftgo import DEFAULT, Chan, ChanClosed, select
from ftgo.context import Canceled, DeadlineExceeded, background, with_timeout, with_value
from ftgo.time import sleep
from tests.support import BRIEF, NEVER, closed, filled, iterate, parked
from tests.sync.support import cancellable, cancelled, raised

OPERATIONS = {
    "send": lambda channel, **options: channel.send(1, **options),
    "sender": lambda channel, **options: channel.sender.send(1, **options),
    "recv": lambda channel, **options: channel.recv(**options),
    "recv_ok": lambda channel, **options: channel.recv_ok(**options),
    "receiver": lambda channel, **options: channel.receiver.recv(**options),
    "select": lambda channel, **options: select(Chan(), channel, **options),
    "select send": lambda channel, **options: select(channel.sending(1), Chan(), **options),
}
LOOPS = {"for": iterate, "for receiver": lambda channel: iterate(channel.receiver)}
# How the context is given, and to which operation.
USES = [(name, "call") for name in OPERATIONS] + [(name, "channel") for name in OPERATIONS | LOOPS]


def prepare(name, given_to, cap, ctx):
    channel = Chan(cap, ctx=ctx if given_to == "channel" else None)
    options = {"ctx": ctx} if given_to == "call" else {}
    return channel, lambda: (OPERATIONS | LOOPS)[name](channel, **options)


@pytest.mark.parametrize(("name", "given_to"), USES)
def test_cancelled_wait_has_no_effect(place, name, given_to):
    ctx, cause = cancellable(), OSError()
    channel, wait = prepare(name, given_to, 0, ctx)
    error = raised(place.run_released_by, wait, lambda: ctx.cancel(cause))
    assert (type(error), error.__cause__) == (Canceled, cause)
    assert select(channel, channel.sending(1), DEFAULT, ctx=background())[0] == 2


@pytest.mark.parametrize(("name", "given_to"), USES)
def test_done_context_raises_before_anything_is_tried(name, given_to):
    channel, wait = prepare(name, given_to, 2, ctx := cancellable())
    channel.send("kept")
    ctx.cancel()
    assert isinstance(raised(wait), Canceled)
    assert len(channel) == 1


def test_context_of_a_call_replaces_the_channels():
    channel = Chan(1, ctx=cancelled())
    channel.send(1, ctx=background())
    assert channel.recv(ctx=background()) == 1
    channel.close()


def test_select_ends_with_the_context_of_any_of_its_channels():
    for ending in range(3):
        contexts = [cancellable() for _ in range(3)]
        waiter = parked(raised, select, *[Chan(ctx=ctx) for ctx in contexts])
        contexts[ending].cancel(cause := OSError())
        assert waiter.result().__cause__ is cause


def test_context_case_gives_its_error(place):
    ctx = cancellable()
    cases = Chan(), background(), with_value(ctx, "key", 1)
    assert select(*cases, DEFAULT)[0] == 3
    waited = place.run_released_by(lambda: select(*cases), ctx.cancel)
    for index, error, ok in (waited, select(*cases, DEFAULT)):
        assert (index, type(error), error.__cause__, ok) == (2, Canceled, ctx.cause(), True)


def test_context_case_competes_fairly_with_a_ready_channel():
    cases = closed(), cancelled()
    assert {select(*cases)[0] for _ in range(100)} == {0, 1}


def test_context_may_be_a_case_twice():
    ctx = with_timeout(background(), BRIEF)
    assert isinstance(select(ctx, ctx)[1], DeadlineExceeded)


def test_cancelling_after_a_wait_does_not_end_the_next():
    ctx, first, second = cancellable(), Chan(), Chan()
    waiter = parked(lambda: (first.recv(ctx=ctx), second.recv()))
    first.send(1)
    ctx.cancel()
    second.send(2)
    assert waiter.result() == (1, 2)


def test_sleep(place):
    ctx = cancellable()
    place.run(lambda: sleep(BRIEF, ctx=ctx))
    assert isinstance(raised(place.run_released_by, lambda: sleep(NEVER, ctx=ctx), ctx.cancel), Canceled)
    assert isinstance(raised(sleep, 0, ctx=ctx), Canceled)


def test_channel_needs_a_real_context():
    with pytest.raises(TypeError, match="ctx"):
        Chan(ctx=1)


@pytest.mark.parametrize("name", ["send", "sender", "select send"])
def test_send_on_a_failed_channel_names_the_cause(name):
    channel, cause = filled(0), OSError()
    waiter = parked(raised, OPERATIONS[name], channel)
    channel.close(cause)
    for error in (waiter.result(), raised(OPERATIONS[name], channel), raised(channel.try_send, 1)):
        assert (type(error), error.__cause__) == (ChanClosed, cause)
