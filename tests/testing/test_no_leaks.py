"""The check for goroutines that are left behind."""

import pytest

from ftgo import Chan, go
from ftgo.testing import bubble, no_leaks
from ftgo.time import after_func, sleep
from tests.support import BRIEF, NEVER, PATIENCE, pause


def forgotten(channel):
    channel.recv_ok()


@pytest.mark.parametrize(
    "start",
    [
        lambda channel: go(forgotten, channel),
        lambda channel: go(go, forgotten, channel).wait(),
        lambda channel: (after_func(0, lambda: (channel.send(1), forgotten(channel))), channel.recv()),
    ],
    ids=["child", "grandchild", "timer"],
)
def test_leak_is_named(place, start):
    def body():
        with pytest.raises(AssertionError, match=r"(?s)left running.*started by go\(\)"), no_leaks(BRIEF):
            start(channel)

    channel = Chan()
    place.run(body)
    channel.close()


def test_message_has_the_stack(bubble):
    channel = Chan()
    with pytest.raises(AssertionError, match=r"(?s)chan receive.*in forgotten"), no_leaks():
        go(forgotten, channel)
        sleep(1)
    channel.close()


def test_goroutines_that_are_about_to_end_are_no_leak():
    ended = []
    with no_leaks(PATIENCE):
        go(lambda: (pause(), go(lambda: ended.append(pause(1)))))
    assert ended == [1]


def test_earlier_goroutines_and_their_children_are_not_counted():
    channel, steps = Chan(), Chan()
    go(lambda: (steps.recv(), go(forgotten, channel), steps.send(None)))
    with no_leaks(NEVER):
        steps.send(None)
        steps.recv()
    channel.close()


def test_outer_block_sees_into_inner_ones():
    channel = Chan()
    with pytest.raises(AssertionError), no_leaks(BRIEF), pytest.raises(KeyError), bubble():
        go(forgotten, channel)
        raise KeyError
    channel.close()
