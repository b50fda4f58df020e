from collections import Counter

import pytest

from ftgo import DEFAULT, Chan, ChanClosed, go, select
from ftgo.time import Ticker, Timer, now
from tests.support import BRIEF, NEVER, closed, filled, parked, results, retained, throw


def test_ready_cases(place):
    room = Chan(1)
    assert place.run(lambda: select(Chan(), filled("x"), DEFAULT)) == (1, "x", True)
    assert place.run(lambda: select(DEFAULT, None, filled(None).receiver)) == (2, None, True)
    assert place.run(lambda: select(closed(), Chan().sending(1))) == (0, None, False)
    assert place.run(lambda: select(None, room.sending("y"))) == (1, None, True)
    assert room.recv(timeout=0) == "y"


def test_default_only_when_nothing_is_ready(place):
    idle = Chan()
    assert place.run(lambda: select(idle, DEFAULT, idle.sending(1), None)) == (1, None, False)
    assert place.run(lambda: select(DEFAULT)) == (0, None, False)
    assert not idle.try_send(1)


def test_waits_to_receive_and_withdraws_the_other_cases(place):
    a, b, c = Chan(), Chan(), Chan()
    assert place.run_released_by(lambda: select(a, None, b, c.sending(1)), lambda: b.send(2)) == (2, 2, True)
    assert select(a.sending(0), b.sending(0), c, DEFAULT)[0] == 3


def test_waits_to_send(place):
    a, b, received = Chan(), Chan(), []
    outcome = place.run_released_by(
        lambda: select(a.sending(1), b.sending(2)), lambda: received.append(b.recv())
    )
    assert (outcome, received) == ((1, None, True), [2])
    assert select(a, b, DEFAULT)[0] == 2


def test_close_during_the_wait(place):
    a, b = Chan(), Chan()
    assert place.run_released_by(lambda: select(b, a), a.close) == (1, None, False)
    with pytest.raises(ChanClosed):
        place.run_released_by(lambda: select(None, b.sending(1)), b.close)


def test_goroutine_case(place):
    gate = Chan()
    goroutine = parked(gate.recv_ok)
    assert select(goroutine, DEFAULT)[0] == 1
    assert place.run_released_by(lambda: select(Chan(), goroutine), gate.close) == (1, goroutine, True)
    assert select(goroutine, DEFAULT) == (0, goroutine, True)


def test_failed_goroutine_is_ready_and_does_not_raise():
    goroutine = go(throw, KeyError())
    assert select(goroutine) == (0, goroutine, True)
    with pytest.raises(KeyError):
        goroutine.result()


@pytest.mark.parametrize("kind", [Timer, Ticker])
def test_timer_case(place, kind):
    start = now()
    with kind(NEVER) as slow, kind(BRIEF) as fast:
        index, fired, ok = place.run(lambda: select(slow, Chan(), fast))
    assert (index, ok) == (2, True)
    assert start < fired <= now()


def test_nil_case_is_never_ready(place):
    with pytest.raises(TimeoutError):
        place.run(lambda: select(None, None, timeout=BRIEF))


def test_completes_exactly_one_case():
    sources, sinks = [filled(1) for _ in range(3)], [Chan(1) for _ in range(3)]
    select(*sources, *[sink.sending(1) for sink in sinks])
    assert 3 - sum(map(len, sources)) + sum(map(len, sinks)) == 1


def test_same_channel_twice(place):
    channel = Chan()
    outcome = place.run_released_by(
        lambda: select(channel, channel.receiver, channel), lambda: channel.send(1)
    )
    assert outcome[1:] == (1, True)
    assert not channel.try_send(2)


def test_many_cases(place):
    channels = [Chan() for _ in range(1000)]
    assert place.run_released_by(lambda: select(*channels), lambda: channels[777].send(1)) == (777, 1, True)


def test_send_case_can_be_used_again():
    channel = Chan(2)
    case = channel.sending("x")
    assert [select(case, DEFAULT)[0] for _ in range(3)] == [0, 0, 1]
    assert [channel.recv(), channel.recv()] == ["x", "x"]


def test_never_pairs_with_itself(place):
    channel = Chan()
    with pytest.raises(TimeoutError):
        place.run(lambda: select(channel, channel.sending(1), timeout=BRIEF))


@pytest.mark.parametrize("one_channel", [False, True])
def test_two_selects_pair_with_each_other(place, one_channel):
    a = Chan()
    b = a if one_channel else Chan()

    def offer(name, inbox, outbox):
        return [select(inbox, outbox.sending((name, turn)))[1] for turn in range(300)]

    other = go(offer, "other", b, a)
    mine = place.run(lambda: offer("mine", a, b))
    for turn, pair in enumerate(zip(mine, other.result(), strict=True)):
        assert pair in [(("other", turn), None), (None, ("mine", turn))]


def test_opposite_case_orders_do_not_deadlock():
    channels = [Chan(1) for _ in range(4)]

    def churn(order):
        cases = [*order, *[channel.sending(1) for channel in order]]
        return sum(1 if select(*cases)[0] >= 4 else -1 for _ in range(2000))

    balance = results(go(churn, order) for order in (channels, channels[::-1]) * 2)
    assert sum(balance) == sum(map(len, channels))


def test_ready_cases_are_chosen_uniformly(place):
    """Unready cases are spaced unevenly, which would show a scan from a random starting point."""
    draws = 6000
    cases = [closed(), Chan(), None, Chan(), closed(), Chan(draws).sending(1), Chan(), closed()]
    counts = Counter(place.run(lambda: [select(*cases)[0] for _ in range(draws)]))
    assert sorted(counts) == [0, 4, 5, 7]
    chi_squared = sum((count - draws / 4) ** 2 / (draws / 4) for count in counts.values())
    assert chi_squared < 50  # With 3 degrees of freedom, a fair choice fails about once in 10**10 runs.


def test_cases_that_lose_leave_nothing_behind():
    quiet, busy = Chan(), Chan()

    def exchange(count):
        go(lambda: [busy.send(None) for _ in range(count)])
        for _ in range(count):
            select(quiet, quiet.sending(None), busy, timeout=NEVER)

    go(exchange, 100).result()
    assert retained(lambda: go(exchange, 5000).result()) < 100_000


@pytest.mark.parametrize("case", [1, "text", [Chan()], Chan, Chan().sender], ids=lambda c: type(c).__name__)
def test_bad_case_has_no_effect(case):
    ready = filled(1)
    with pytest.raises(TypeError):
        select(ready, case)
    assert ready.recv(timeout=0) == 1


def test_two_defaults_are_refused():
    with pytest.raises((TypeError, ValueError), match="DEFAULT"):
        select(DEFAULT, DEFAULT)
