"""The two phases of a wait.

The first phase tries the operation, and returns its result or else a queued waiter. Under a twin the goroutine
then yields, and scheduler.py parks it; anywhere else, wait_bound() puts the thread to sleep. Either way,
conclude() is the second phase.
"""

from __future__ import annotations

from importlib import import_module
from os import sched_yield
from sys import intern
from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.arguments import later, nanoseconds
from ftgo._core.deadlock import FIRST_LOOK, DeadlockWatch, own_deadline
from ftgo._core.declare import waits
from ftgo._core.hooks import hooks
from ftgo._core.markers import BLOCKED, CLOSED, NEVER
from ftgo._core.native import await_permit, clock, do_chores, has_chores, immortal, relax, set_bound_driver
from ftgo._core.nodes import Alarm, Case, G, Node, Waiter
from ftgo._core.probes import probes, record_wait
from ftgo._core.processors import (
    earliest_alarm,
    leave_processor,
    look_again,
    pass_gate,
    regain_processor,
    yield_processor,
)
from ftgo._core.scopes import (
    Bubble,
    bubble_of,
    count_as_idle,
    idling_bubble,
    new_timeline,
    set_alarm_on,
    time_on,
)
from ftgo._core.shuffle import maybe_stall
from ftgo._core.state import CROWD, LOOSE, PINNED, RUNNING, Machine, sched, this_machine
from ftgo._core.waitable import BOUND, DONE, NETWORK, Cancellation, Operation, Waitable, claim, wake
from ftgo._core.words import acquire, compare_and_swap, fetch_or, load, publish

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["wait_bound", "wait_idle"]

# Sleeping and being woken cost a thread about 30 us, so it first spins for as long.
SPIN_TIME: Final[int] = 30_000
# After this long it also yields the core, in case the thread that it waits for is queued there.
EAGER_SPIN_TIME: Final[int] = 3_000
# A thread whose spins keep failing tries only one wait in so many.
SPIN_RETRY: Final[int] = 8


@final
class TimingOut(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        raise TimeoutError("timed out")


@final
class Cancelling(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        raise cast(Cancellation, source)._error()


CANCELLING: Final[Operation] = immortal(Cancelling("context"))
TIMING_OUT: Final[Operation] = immortal(TimingOut("timeout"))
# The operation of a waiter that is in no queue itself, and of an alarm that ends it without an error.
SLEEPING: Final[Operation] = immortal(Operation("sleep"))
AWAIT_IDLE: Final[Operation] = immortal(Operation("wait_idle"))
# A wait that is DONE from the start, but lets others run.
YIELDING: Final[Operation] = immortal(Operation("gosched"))


def time_limit(timeout: object) -> int:
    return NEVER if timeout is None else nanoseconds(timeout, "timeout")


def as_cancellation(ctx: object) -> Cancellation:
    if not isinstance(ctx, Cancellation):
        raise TypeError(f"ctx must be a Context or None, not {type(ctx).__name__}")
    return ctx


def live_signal(ctx: object) -> Cancellation | None:
    """What a wait with this `ctx=` must watch. Raises the context's error if it is done."""
    if ctx is None:
        return None
    signal = as_cancellation(ctx)._signal()
    if signal is not None and signal._is_done():
        raise signal._error()
    return signal


def wait_on(source: Waitable | None, operation: Operation, value: Any, timeout: object, ctx: object) -> Any:
    """The first phase of a wait on one source."""
    if source is None:
        raise TypeError("the object was not initialised")
    limit = time_limit(timeout)
    signal = live_signal(source._default_context() if ctx is None else ctx)
    m = this_machine()
    m.operations += 1
    if probes.shuffle is not None and not m.for_loop:
        maybe_stall(m)
    waiter: Waiter | None = None
    acquire(source)
    try:
        outcome = source._attempt(operation, value)
        if outcome is BLOCKED and limit:
            waiter = new_waiter(m, operation)
            waiter.source, waiter.value = source, value
            source._enqueue(waiter)
    finally:
        source._unlock()
    if waiter is not None:
        if signal is not None:
            add_signal(m, waiter, signal)
        if limit != NEVER:
            add_alarm(m, waiter, limit, TIMING_OUT)
        return waiter
    if load(m) == LOOSE:
        regain_processor(m)
    return (TIMING_OUT if outcome is BLOCKED else operation).conclude(source, outcome)


def new_waiter(m: Machine, operation: Operation) -> Waiter:
    waiter: Waiter | None = m.goroutine
    # A G is busy if a finalizer or signal handler waits in the middle of the goroutine's own wait.
    if waiter is None or waiter.operation is not None or m.for_loop:
        waiter = cast(Waiter, m.free_waiters.take())
        waiter.machine = m
    waiter.operation = operation
    publish(waiter, 0)
    return waiter


def add_signal(m: Machine, waiter: Waiter, signal: Cancellation) -> None:
    """Ends the wait when a context does."""
    node = cast(Case, m.free_cases.take())
    node.owner, node.source, node.operation, node.index = waiter, signal, CANCELLING, -1
    node.sibling, waiter.sibling = waiter.sibling, node
    acquire(signal)
    if signal.outcome is BLOCKED:
        signal._enqueue(node)
    elif claim(node):
        signal._hand_over(node, None)
    signal._unlock()


def add_alarm(m: Machine, waiter: Waiter, delay: int, operation: Operation) -> None:
    """Ends the wait after `delay`. This is the last node to be added."""
    alarm = cast(Alarm, m.free_alarms.take())
    assert waiter.operation is not None
    # A fake clock stands still during a wait for the network, and for as long as any goroutine polls.
    timeline = new_timeline() if probes.scopes and delay and waiter.operation.reason != NETWORK else None
    alarm.owner, alarm.operation, alarm.when = waiter, operation, later(time_on(timeline), delay)
    alarm.sibling, waiter.sibling = waiter.sibling, alarm
    # A plain thread keeps its own time, and needs no runtime for it.
    if m.goroutine is not None or timeline is not None:
        set_alarm_on(timeline, m, alarm, True)


def before_sleep(m: Machine, waiter: Waiter) -> Bubble | None:
    """Tells any trace or bubble that the caller is about to sleep in a wait.

    If it returns a bubble, the caller must `stop_counting` there, but only once a dump would show it as waiting:
    that may wake a member to take one.
    """
    assert waiter.operation is not None
    if probes.events is not None:
        record_wait(m, waiter.operation.reason)
    if probes.scopes and (bubble := idling_bubble(m, waiter)) is not None:
        if bubble.scope.key is m or bubble.scope.key is m.goroutine:
            add_signal(m, waiter, bubble)
        if count_as_idle(waiter, bubble):
            return bubble
    return None


@waits
def wait_idle(*, timeout: Duration | None = None, ctx: Context | None = None) -> None:
    """Waits until all the others in the caller's bubble wait. The clock does not move."""
    bubble = bubble_of(this_machine())
    if bubble is None:
        raise RuntimeError("wait_idle() was called outside a bubble")
    return wait_on(bubble.idlers, AWAIT_IDLE, None, timeout, ctx)  # type: ignore[no-any-return]


def conclude(m: Machine, waiter: Waiter) -> Any:
    """Cleans up after a wait that is DONE, and returns its result or raises its error."""
    winner = waiter.winner
    assert winner is not None and winner.operation is not None
    operation, source, value = winner.operation, winner.source, winner.value
    index: int = -1
    if type(winner) is Case:
        index = cast(Case, winner).index  # type: ignore[redundant-cast]
    dismantle(m, waiter)
    if index < 0:
        return operation.conclude(source, value)
    return conclude_case(index, operation, source, value)


def conclude_case(index: int, operation: Operation, source: Waitable | None, value: Any) -> Any:
    if operation.sending:
        return index, operation.conclude(source, value), True
    assert source is not None
    return source._selected(value, index)


def dismantle(m: Machine, waiter: Waiter) -> None:
    """Takes every node of a claimed wait out of its queue, and frees it."""
    node: Node | None = waiter
    while node is not None:
        if node is not waiter.winner and node.source is not None:
            node.source._withdraw(node)
        node = node.sibling
    node, waiter.sibling, waiter.winner = waiter.sibling, None, None
    free_nodes(m, node)
    waiter.source = waiter.value = waiter.operation = None
    if type(waiter) is not G:
        m.free_waiters.put(waiter)


def free_nodes(m: Machine, first: Node | None) -> None:
    while first is not None:
        node, first = first, first.sibling
        node.source = node.value = node.owner = node.operation = None
        (m.free_alarms if type(node) is Alarm else m.free_cases).put(node)


def wait_bound(queued: object) -> Any:
    """Finishes a wait on the calling thread."""
    m = this_machine()
    waiter = cast(Waiter, queued)
    try:
        # Before the P goes, so that the goroutines which then run on it have the benefit.
        block(m, waiter, hooks.explain_bound_wait() if m.goroutine is not None else None)
    except BaseException:
        abandon(m, waiter)
        raise
    return conclude(m, waiter)


def block(m: Machine, waiter: Waiter, reason: str | None) -> None:
    """Sleeps, without a P, until the wait is DONE. Only a signal handler's exception ends it sooner."""
    if m.goroutine is not None:
        m.bound_waits += 1
    if load(waiter) & DONE:
        if waiter.operation is YIELDING:
            if compare_and_swap(m, RUNNING, PINNED):
                record_wait(m, YIELDING.reason)
                yield_processor(m, False)
            else:
                sched_yield()
        return
    bubble = before_sleep(m, waiter)
    if sched.threads >= CROWD:
        sched.maybe_crowd = True
    outer_waiter, outer_reason, outer_chores = m.waiter, m.reason, m.doing_chores
    m.doing_chores = True  # It may yet ring a bubble's alarms, so it is not part of a deadlock.
    m.waiter, m.reason = waiter, None if reason is None else intern(reason)
    if bubble is not None:
        bubble.stop_counting(m)
    m.doing_chores = False
    state = load(m)
    had_processor = state == RUNNING or state == LOOSE
    if had_processor:
        leave_processor(m)
    elif m.goroutine is not None:
        look_again()  # Giving up a P would have seen to this.
    try:
        if not spin_until_done(m, waiter):
            sleep_until_done(m, waiter)
        # Here a handler's exception can still give the item back. Once the call has returned, it would be lost.
        if not m.worker:
            run_chores(m)
    finally:
        m.wake_ups += 1
        m.waiter, m.reason, m.doing_chores = outer_waiter, outer_reason, outer_chores
        if had_processor:
            m.must_yield = False
            regain_processor(m)
        elif load(sched.gate):
            pass_gate(m)


def spin_until_done(m: Machine, waiter: Waiter) -> bool:
    working = sched.procs - load(sched.idle_count) - load(sched.spinning) if sched.started else 0
    if working >= sched.cpus or sched.cpus == 1:
        return False
    m.failed_spins += 1
    if m.failed_spins > 2 and m.failed_spins % SPIN_RETRY:
        return False
    start = clock()
    while not load(waiter) & DONE:
        spent = clock() - start
        if spent > SPIN_TIME:
            return False
        pause(spent)
    m.failed_spins = 0
    return True


def pause(spent: int) -> None:
    """One step of a spin that has gone on for `spent`."""
    if spent > EAGER_SPIN_TIME:
        sched_yield()
    else:
        relax()


def sleep_until_done(m: Machine, waiter: Waiter) -> None:
    deadline = own_deadline(waiter)
    next_look: int = NEVER
    watch: DeadlockWatch | None = None
    if m.ident == sched.main_ident and deadline == NEVER:
        sched.main, watch, next_look = m, DeadlockWatch(), clock() + FIRST_LOOK
    if not sched.started and earliest_alarm() != NEVER:  # A forked child waits for its parent's timer.
        hooks.start()
    waiter.machine = m
    fetch_or(waiter, BOUND)
    while not load(waiter) & DONE:
        run_chores(m)
        if waiter.source is not None:
            waiter.source._withdraw(None)  # A mutex may have roused this thread to try again.
        if load(waiter) & DONE:
            return
        await_permit(m.permit, min(deadline, next_look))
        if load(waiter) & DONE:
            return
        if watch is not None:
            run_chores(m)
            next_look = watch.look(clock())
        elif deadline != NEVER and clock() >= deadline:
            deadline = NEVER
            if claim(cast(Node, waiter.sibling)):
                wake(waiter)


def run_chores(m: Machine) -> None:
    """Runs the finalizers and signal handlers that are pending on a thread that is in the middle of a sleep."""
    if has_chores(m.interpreter_state):
        outer, m.doing_chores = m.doing_chores, True
        try:
            do_chores()
        finally:
            m.wake_ups += 1
            m.doing_chores = outer


def abandon(m: Machine, waiter: Waiter) -> bool:
    """Ends a wait that an exception has cut short, and takes back its effect. Returns whether it had sent."""
    if claim(waiter):
        waiter.winner = None
        dismantle(m, waiter)
        return False
    while not load(waiter) & DONE:
        sched_yield()
    winner = waiter.winner
    assert winner is not None and winner.operation is not None
    operation, source, value = winner.operation, winner.source, winner.value
    dismantle(m, waiter)
    if source is not None:
        acquire(source)
        source._undo(operation, value)
        source._unlock()
    return operation.sending and value is not CLOSED


def in_loop() -> Any:
    """The module for waits from asyncio."""
    return hooks.loops or import_module("ftgo._core.loops")


def finish_now(waiter: Waiter) -> Waiter:
    """Ends a wait that is in no queue."""
    claim(waiter)
    wake(waiter)
    return waiter


set_bound_driver(G, Waiter, wait_bound)
