"""Semaphore and RWMutex, with goroutines waiting on them and giving up, against models made of lists."""

from functools import partial

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ftgo import go
from ftgo.context import Canceled
from ftgo.sync import RWMutex, Semaphore
from tests.support import settle
from tests.sync.support import MODEL_SETTINGS, cancellable, raised

HOW = st.sampled_from(["wait", "wait", "wait", "try", 0, 1e-4])


class Request:
    def __init__(self, want, wait):
        self.want, self.ctx = want, cancellable()
        self.goroutine = go(wait, ctx=self.ctx)


class QueueModel(RuleBasedStateMachine):
    """A subclass says what fits, what taking it changes, and who goes ahead when a waiter has left."""

    def __init__(self):
        super().__init__()
        self.waiting = []

    def ask(self, want, how, wait, try_once):
        expected = self.fits(want)
        if how == "wait":
            self.waiting.append(request := Request(want, wait))
            if expected:
                self.admit(request)
            return
        if how == "try":
            assert try_once() == expected
        elif expected:
            wait(timeout=how)
        else:
            assert isinstance(raised(wait, timeout=how), TimeoutError)
        if expected:
            self.take(want)

    def admit(self, request):
        self.waiting.remove(request)
        request.goroutine.result()
        self.take(request.want)

    @precondition(lambda self: self.waiting)
    @rule(index=st.integers(0, 5))
    def cancel(self, index):
        request = self.waiting.pop(index % len(self.waiting))
        request.ctx.cancel()
        assert isinstance(raised(request.goroutine.result), Canceled)
        self.advance()

    @invariant()
    def the_rest_still_wait(self):
        settle()
        assert not any(request.goroutine.done() for request in self.waiting)

    def teardown(self):
        for request in self.waiting:
            request.ctx.cancel()


class SemaphoreModel(QueueModel):
    @initialize(size=st.integers(3, 5))
    def create(self, size):
        self.permits, self.size, self.held = Semaphore(size), size, 0

    def fits(self, weight):
        return not self.waiting and self.held + weight <= self.size

    def take(self, weight):
        self.held += weight

    def advance(self):
        while self.waiting and self.held + self.waiting[0].want <= self.size:
            self.admit(self.waiting[0])

    @rule(weight=st.integers(1, 3), how=HOW)
    def acquire(self, weight, how):
        self.ask(
            weight, how, partial(self.permits.acquire, weight), partial(self.permits.try_acquire, weight)
        )

    @rule(weight=st.integers(1, 3))
    def release(self, weight):
        if weight > self.held:
            assert isinstance(raised(self.permits.release, weight), ValueError)
        else:
            self.permits.release(weight)
            self.held -= weight
            self.advance()


class RWMutexModel(QueueModel):
    def __init__(self):
        super().__init__()
        rw = RWMutex()
        self.sides, self.held = {"read": rw.reader, "write": rw}, {"read": 0, "write": 0}

    def is_open_to(self, side):
        return not self.held["write"] and (side == "read" or not self.held["read"])

    def fits(self, side):
        return not self.waiting and self.is_open_to(side)

    def take(self, side):
        self.held[side] += 1

    def advance(self):
        while self.waiting and self.is_open_to(self.waiting[0].want):
            self.admit(self.waiting[0])

    def waiting_readers(self):
        return [request for request in self.waiting if request.want == "read"]

    @rule(side=st.sampled_from(["read", "write"]), how=HOW)
    def lock(self, side, how):
        self.ask(side, how, self.sides[side].lock, self.sides[side].try_lock)

    @rule(side=st.sampled_from(["read", "write"]))
    def unlock(self, side):
        if not self.held[side]:
            assert isinstance(raised(self.sides[side].unlock), RuntimeError)
            return
        self.sides[side].unlock()
        self.held[side] -= 1
        if side == "write":
            for request in self.waiting_readers():
                self.admit(request)
        self.advance()


TestSemaphoreModel = pytest.mark.heavy(SemaphoreModel.TestCase)
TestRWMutexModel = pytest.mark.heavy(RWMutexModel.TestCase)
TestSemaphoreModel.settings = TestRWMutexModel.settings = MODEL_SETTINGS
