import copy
import pickle
import weakref

import pytest

from ftgo import Chan, ChanClosed, ChanFailed, Receiver, Sender, go, select
from tests.support import (
    BRIEF,
    Thing,
    assert_freed,
    closed,
    filled,
    iterate,
    parked,
    results,
    retained,
    until,
)

RECEIVES = {
    "recv": lambda channel: channel.recv(),
    "recv_ok": lambda channel: channel.recv_ok(),
    "for": iterate,
    "list": list,
    "select": lambda channel: select(channel),
    "view": lambda channel: channel.receiver.recv(),
}
every_receive = pytest.mark.parametrize("receive", RECEIVES.values(), ids=RECEIVES)


@pytest.mark.parametrize("cap", [0, 1])
@pytest.mark.parametrize("item", [None, False, StopIteration(), ChanClosed], ids=repr)
def test_receive_waits_for_any_item(place, cap, item):
    channel = Chan(cap)
    assert place.run_released_by(lambda: channel.recv(), lambda: channel.send(item)) is item
    assert place.run_released_by(lambda: channel.recv_ok(), lambda: channel.send(item)) == (item, True)


@pytest.mark.parametrize("cap", [0, 1, 3])
def test_send_waits_for_room(place, cap):
    channel, received = filled(*range(cap)), []
    assert place.run_released_by(lambda: channel.send(cap), lambda: received.append(channel.recv())) is None
    assert len(channel) == cap
    channel.close()
    assert received + list(channel) == list(range(cap + 1))


@pytest.mark.parametrize("cap", [0, 1, 7, 1000])
def test_items_keep_their_order(place, cap):
    channel = Chan(cap)

    def produce():
        with channel:
            for number in range(500):
                channel.send(number)

    go(produce)
    assert place.run(lambda: iterate(channel)) == list(range(500))


@pytest.mark.parametrize("cap", [0, 2])
def test_waiting_receivers_are_served_in_order(cap):
    channel = Chan(cap)
    receivers = [parked(lambda: channel.recv()) for _ in range(10)]
    for number in range(10):
        channel.send(number)
    assert results(receivers) == list(range(10))


@pytest.mark.parametrize("cap", [0, 2])
def test_waiting_senders_are_served_in_order(cap):
    channel = filled(*range(cap))
    for number in range(cap, 10):
        parked(channel.send, number)
    assert not channel.try_send("queue jumper")
    assert [channel.recv() for _ in range(10)] == list(range(10))


def test_try_send_is_false_only_where_send_would_wait():
    buffered, unbuffered = Chan(1), Chan()
    assert [buffered.try_send(1), buffered.try_send(2), unbuffered.try_send(3)] == [True, False, False]
    receiver = parked(unbuffered.recv)
    assert unbuffered.try_send(4) is True
    assert (buffered.recv(), receiver.result()) == (1, 4)


def test_length_capacity_and_truth():
    channel = Chan[int](2)
    assert isinstance(channel, Chan)
    assert (len(channel), channel.cap, channel.closed, bool(channel)) == (0, 2, False, True)
    channel.send(1)
    channel.close()
    assert (len(channel), channel.cap, channel.closed, bool(channel)) == (1, 2, True, True)
    assert (Chan().cap, Chan(cap=5).cap) == (0, 5)


def test_closed_channel_drains_then_ends(place):
    channel = closed(1, 2, 3)
    assert place.run(lambda: (channel.recv(), channel.recv_ok(), list(channel))) == (1, (2, True), [3])
    assert place.run(lambda: (channel.recv_ok(), list(channel))) == ((None, False), [])
    with pytest.raises(ChanClosed):
        place.run(lambda: channel.recv())


@pytest.mark.parametrize("cause", [None, OSError()], ids=repr)
@pytest.mark.parametrize(
    "use",
    [lambda c: c.send(2), lambda c: c.try_send(2), lambda c: select(c.sending(2)), lambda c: c.close()],
    ids=["send", "try_send", "select", "close"],
)
def test_closed_channel_refuses(use, cause):
    channel = closed(1, cause=cause)
    with pytest.raises(ChanClosed):
        use(channel)
    assert (channel.recv(), len(channel)) == (1, 0)


def test_close_wakes_a_receiver(place):
    first, second, third = Chan(), Chan(), Chan(1)
    with pytest.raises(ChanClosed):
        place.run_released_by(lambda: first.recv(), first.close)
    assert place.run_released_by(lambda: second.recv_ok(), second.close) == (None, False)
    assert place.run_released_by(lambda: iterate(third), third.close) == []


@pytest.mark.parametrize("cap", [0, 2])
def test_close_wakes_a_sender_and_drops_its_item(place, cap):
    channel = filled(*range(cap))
    with pytest.raises(ChanClosed):
        place.run_released_by(lambda: channel.send("late"), channel.close)
    assert list(channel) == list(range(cap))


def test_close_wakes_every_waiter():
    channel = Chan()
    receivers = [parked(channel.recv_ok) for _ in range(20)]
    channel.close()
    assert results(receivers) == [(None, False)] * 20


@every_receive
def test_cause_is_raised_after_the_last_item_every_time(receive):
    cause = OSError("disk")
    channel = closed("last", cause=cause)
    assert channel.recv() == "last"
    for _ in range(2):
        with pytest.raises(ChanFailed) as caught:
            receive(channel)
        assert caught.value.__cause__ is cause
        assert not isinstance(caught.value, ChanClosed)


@every_receive
def test_cause_reaches_a_waiting_receiver(place, receive):
    channel, cause = Chan(), OSError("disk")
    with pytest.raises(ChanFailed) as caught:
        place.run_released_by(lambda: receive(channel), lambda: channel.close(cause))
    assert caught.value.__cause__ is cause


def test_second_close_does_not_change_the_cause():
    channel = closed()
    with pytest.raises(ChanClosed):
        channel.close(OSError())
    assert channel.recv_ok() == (None, False)


def test_with_passes_the_root_cause_down_a_pipeline(place):
    cause = OSError("disk")
    source, sink = closed(1, cause=cause), Chan(1)

    def stage():
        with sink:
            for item in source:
                sink.send(item)

    with pytest.raises(ChanFailed):
        place.run(stage)
    assert sink.recv() == 1
    with pytest.raises(ChanFailed) as caught:
        sink.recv()
    assert caught.value.__cause__ is cause


@pytest.mark.parametrize("close_inside", [False, True])
def test_with_closes_unless_closed(close_inside):
    channel = Chan()
    with channel as entered:
        assert entered is channel
        if close_inside:
            channel.close()
    assert channel.recv_ok(timeout=0) == (None, False)


def test_views_are_stable_and_one_way():
    channel = Chan(1)
    assert channel.sender is channel.sender
    assert channel.receiver is channel.receiver
    assert isinstance(channel.sender, Sender)
    assert isinstance(channel.receiver, Receiver)
    assert [name for name in ("recv", "recv_ok", "__iter__") if hasattr(channel.sender, name)] == []
    assert [
        name for name in ("send", "try_send", "sending", "close") if hasattr(channel.receiver, name)
    ] == []


def test_views_reach_the_channel(place):
    channel = Chan()

    def produce(sender: Sender[int]):
        for number in range(4):
            sender.send(number)
        select(sender.sending(4))
        sender.close()

    def consume(receiver: Receiver[int]):
        return receiver.recv(), receiver.recv_ok(), select(receiver), iterate(receiver)

    go(produce, channel.sender)
    assert place.run(lambda: consume(channel.receiver)) == (0, (1, True), (0, 2, True), [3, 4])
    assert channel.closed


@pytest.mark.parametrize(
    ("cap", "errors"),
    [
        (-1, ValueError),
        (float("nan"), (TypeError, ValueError)),
        (1.5, TypeError),
        ("1", TypeError),
        (None, TypeError),
    ],
)
def test_bad_capacity(cap, errors):
    with pytest.raises(errors, match="cap"):
        Chan(cap)


@pytest.mark.parametrize("cause", ["disk full", 1])
def test_bad_cause_leaves_the_channel_open(cause):
    channel = Chan()
    with pytest.raises(TypeError, match="cause"):
        channel.close(cause)
    assert not channel.closed


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_cannot_be_copied(duplicate):
    channel = Chan()
    for thing in (channel, channel.sender, channel.receiver):
        with pytest.raises(TypeError):
            duplicate(thing)


@pytest.mark.heavy
def test_memory_follows_items_not_capacity():
    def fill_then_leave(count):
        channel = filled(*[None] * 50_000, cap=10**12)
        while len(channel) > count:
            channel.recv()
        return channel

    assert retained(fill_then_leave, 0) < 50_000 < retained(fill_then_leave, 50_000) < 5_000_000


@pytest.mark.parametrize("route", ["buffer", "waiting receiver", "waiting sender", "timeout", "lost select"])
def test_keeps_no_reference_to_an_item(place, route):
    channel, other, box = Chan(1 if route == "buffer" else 0), Chan(), [Thing()]
    reference = weakref.ref(box[0])
    match route:
        case "buffer":
            place.run(lambda: (channel.send(box.pop()), channel.recv()))
        case "waiting receiver":
            place.run_released_by(lambda: channel.recv(), lambda: channel.send(box.pop()))
        case "waiting sender":
            place.run_released_by(lambda: channel.send(box.pop()), channel.recv)
        case "timeout":
            with pytest.raises(TimeoutError):
                place.run(lambda: channel.send(box.pop(), timeout=BRIEF))
        case "lost select":
            place.run_released_by(lambda: select(channel.sending(box.pop()), other), other.close)
    assert_freed(reference)


def test_cycle_through_the_buffer_is_collected():
    thing = Thing()
    thing.channel = filled(thing)
    reference = weakref.ref(thing)
    del thing
    assert_freed(reference)


def test_items_are_never_compared_hashed_or_tested_for_truth():
    class Untouchable:
        __eq__ = __hash__ = __bool__ = None

    item, channel = Untouchable(), Chan()
    parked(channel.send, item)
    assert select(channel)[1] is item
    assert next(iter(closed(item))) is item


def test_finalizer_of_a_refused_item_may_use_the_channel(place):
    channel, seen = Chan(), []

    class Item:
        def __del__(self):
            seen.append(channel.recv_ok())

    def send():
        try:
            channel.send(item := Item())
        except ChanClosed:
            return weakref.ref(item)

    assert_freed(place.run_released_by(send, channel.close))
    until(lambda: seen == [(None, False)])
