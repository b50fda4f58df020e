"""A channel, with goroutines waiting on it, against a model made of three queues."""

from collections import deque
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ftgo import DEFAULT, Chan, ChanClosed, ChanFailed, select
from tests.support import parked

CAUSE = OSError("producer failed")


def attempt(operation, *args):
    try:
        return operation(*args)
    except TimeoutError:
        return "would wait"
    except ChanClosed:
        return "closed"
    except ChanFailed as error:
        return error.__cause__


def send_now(channel, item, how):
    match how:
        case "timeout":
            return channel.send(item, timeout=0)
        case "try":
            return None if channel.try_send(item) else "would wait"
        case "select":
            return [None, "would wait"][select(channel.sending(item), DEFAULT)[0]]


def receive_now(channel, how):
    match how:
        case "timeout":
            return channel.recv(timeout=0)
        case "ok":
            item, ok = channel.recv_ok(timeout=0)
            return item if ok else "closed"
        case "select":
            index, item, ok = select(channel, DEFAULT)
            return [item if ok else "closed", "would wait"][index]


class ChannelModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.numbers = count()
        self.items, self.senders, self.receivers = deque(), deque(), deque()
        self.ending = None
        self.create(0)

    @initialize(cap=st.integers(0, 4))
    def create(self, cap):
        self.cap, self.channel = cap, Chan(cap)

    @rule(how=st.sampled_from(["timeout", "try", "select"]), then_wait=st.booleans())
    def send(self, how, then_wait):
        item = next(self.numbers)
        outcome = attempt(send_now, self.channel, item, how)
        if self.ending:
            assert outcome == "closed"
        elif self.receivers:
            assert outcome is None
            assert self.receivers.popleft().result() == item
        elif len(self.items) < self.cap:
            assert outcome is None
            self.items.append(item)
        else:
            assert outcome == "would wait"
            if then_wait:
                self.senders.append((parked(attempt, self.channel.send, item), item))

    @rule(how=st.sampled_from(["timeout", "ok", "select"]), then_wait=st.booleans())
    def receive(self, how, then_wait):
        outcome = attempt(receive_now, self.channel, how)
        if self.senders:
            sender, item = self.senders.popleft()
            assert sender.result() is None
            self.items.append(item)
        if self.items:
            assert outcome == self.items.popleft()
        elif self.ending:
            assert outcome == self.ending
        else:
            assert outcome == "would wait"
            if then_wait:
                self.receivers.append(parked(attempt, self.channel.recv))

    @rule(cause=st.sampled_from([None, CAUSE]))
    def close(self, cause):
        assert attempt(self.channel.close, cause) == ("closed" if self.ending else None)
        self.ending = self.ending or cause or "closed"
        while self.senders:
            assert self.senders.popleft()[0].result() == "closed"
        while self.receivers:
            assert self.receivers.popleft().result() == self.ending

    @invariant()
    def looks_like_the_model(self):
        assert (len(self.channel), self.channel.closed) == (len(self.items), self.ending is not None)
        assert not any(waiter.done() for waiter in [*self.receivers, *(pair[0] for pair in self.senders)])

    def teardown(self):
        self.close(None)


TestChannelModel = ChannelModel.TestCase
TestChannelModel.settings = settings(
    max_examples=100,
    stateful_step_count=30,
    deadline=None,
    database=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.too_slow],
)
