"""The life of an M: find a goroutine, run it until it waits, and rest when there is none."""

from __future__ import annotations

import threading
from os import _exit
from sys import setprofile, settrace
from types import BuiltinMethodType, MethodType
from typing import Any, Final, cast, final

from ftgo._core.declare import waits
from ftgo._core.errors import GoroutineExit
from ftgo._core.hooks import hooks
from ftgo._core.markers import NEVER
from ftgo._core.native import (
    PARK,
    await_permit,
    await_permit_or_events,
    call_entry,
    call_with,
    clock,
    current_machine,
    has_chores,
    hide_from_tools,
    immortal,
    put_thread_state,
    resume,
    special_method,
    take_thread_state,
    watch_thread,
)
from ftgo._core.nodes import G
from ftgo._core.poller import ask_poller
from ftgo._core.probes import probes, record, record_run
from ftgo._core.processors import (
    dismiss_watcher,
    earliest_alarm,
    freeze,
    give_processor,
    has_unwatched_work,
    leave_processor,
    look_again,
    may_start_deferred,
    next_thread,
    pass_gate,
    prompt_deadlock_look,
    rouse,
    set_aside,
    share_work,
    take_idle_processor,
    watch_for,
    watch_sockets,
)
from ftgo._core.scopes import leave_scope
from ftgo._core.shuffle import maybe_stall
from ftgo._core.state import OUTSIDE, PINNED, RUNNING, SHY, Machine, Processor, sched, this_machine
from ftgo._core.stealing import is_still_shy, judge_steal, let_waker_go_on, steal
from ftgo._core.waitable import DONE, PARKED, Operation, Waitable
from ftgo._core.waiting import (
    SPIN_TIME,
    YIELDING,
    abandon,
    before_sleep,
    block,
    conclude,
    finish_now,
    new_waiter,
    pause,
    run_chores,
)
from ftgo._core.words import acquire, add, compare_and_swap, fetch_or, load, publish, release, store

__all__ = ["WAIT_RESULT", "bind_manager", "gosched", "note_manager", "run_machine"]

# Go's figure: every so many switches, a P serves whatever its own goroutines could starve.
FAIR_TICKS: Final[int] = 61
# Gs woken from outside go first, but no more than this many in a row.
WOKEN_STREAK: Final[int] = 16
# How long an idle M leaves a busy P's `runnext` unwatched. Each look costs that P a few cache misses.
NAP: Final[int] = 100_000
# An idle M ends after this long. Until then, objects that it made and others drop are freed only when the monitor
# is awake to see them. Making a thread costs a ten-thousandth of this.
IDLE_LIFE: Final[int] = 1_000_000_000

NEUTRAL_TYPES: Final[set[type]] = hooks.neutral_types


@final
class Raising(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        raise value


RAISING: Final[Operation] = immortal(Raising("interrupted"))


def run_machine(name: str) -> None:
    """The body of an M's thread."""
    # cProfile keeps one stack for all threads, so it miscounts others' calls if it stops in the middle of these.
    hide_from_tools(True)
    # All that threading.Thread would do. The monitor cannot use that, because it must run no Python code.
    threading.current_thread().name = name
    tracer, profiler = threading.gettrace(), threading.getprofile()
    hide_from_tools(False)
    if tracer:
        settrace(tracer)
        threading.gettrace()  # Any Python call: coverage.py's hook looks like a debugger until it has seen one.
    if profiler:
        setprofile(profiler)
    m = this_machine()
    m.worker = True
    watch_thread(m.ties)
    own_state = take_thread_state()
    acquire(sched)
    sched.starting -= 1
    begin_rest(m)
    release(sched)
    nap: int = 0
    while rest(m, nap):
        nap = run_goroutines(m)
        if not m.worker:  # The goroutine forked, and has ended in the child, as whose only thread it began.
            _exit(0)
        if m.spoiled:
            acquire(sched)
            sched.threads -= 1
            release(sched)
            rouse(sched.monitor)
            break
    watch_thread(None)
    put_thread_state(own_state)


def run_goroutines(m: Machine) -> int:
    """Runs until the M has no P, and has begun to rest unless it is spoiled. Returns how to nap."""
    was_brief: bool = False
    g: G | None
    while True:
        p = m.processor
        assert p is not None
        g = None
        if was_brief and not p.nudged and p.ticks % FAIR_TICKS:
            g = p.queue.pop_sibling()
        if g is None:
            g = find_runnable(m, p)
        if g is None:
            return p.nap
        if p.spinning:
            p.spinning = False
            add(sched.spinning, -1)
            p.found_at, p.found_calls, m.crossings = clock(), m.operations + p.ticks, 0
            look_again()
        if p.new_alarm:
            p.new_alarm = False
            watch_for(load(p.timers.earliest))
        p.ticks += 1
        if load(sched.gate):
            pass_gate(m)
        m.must_yield, m.has_run, m.goroutine = False, True, g
        publish(m, RUNNING)
        if g.handle is None:
            run_errand(m, g)
        else:
            was_brief = g.fresh
            was_brief &= execute(m, g)
        if m.spoiled:
            leave_processor(m)
            return 0
        if not pin_or_rest(m):
            return 0


def pin_or_rest(m: Machine) -> bool:
    if compare_and_swap(m, RUNNING, PINNED):
        return True
    acquire(sched)
    begin_rest(m)
    release(sched)
    prompt_deadlock_look()
    return False


# Finding a goroutine.


def find_runnable(m: Machine, p: Processor) -> G | None:
    """The next G for a PINNED M, or None if the M has begun to rest instead."""
    if (p.nudged or p.ticks % FAIR_TICKS == 0) and not take_fair_turn(m, p):
        return None
    spin_start = 0
    while True:
        if p.spinning and load(sched.woken.size):
            let_waker_go_on()
        g = take_queued(p)
        if g is not None:
            return g
        p.crowded, p.nap = False, 0
        now = clock()
        if earliest_alarm() <= now:
            if not ring_alarms(m, p, now):
                return None
            continue
        if load(sched.socket_waiters):
            if not poll_sockets(m, p):
                return None
            if not p.queue.is_empty():
                p.found_at = 0
                continue
        if not p.spinning:
            judged: bool = p.found_at != 0
            if judge_steal(m, p, now):
                p.nap = SHY
                break
            if judged:  # The backlog was passed over until now.
                continue
        if load(sched.queued_threads) or p.index >= sched.procs or not start_spinning(p):
            break
        g = steal(m, p)
        if g is not None and not defer_fresh(g):
            return g
        spin_start = spin_start or now
        if g is None and (p.nap or sched.cpus == 1 or now - spin_start > SPIN_TIME):
            break
        pause(now - spin_start)
    offer_processor(m, p, False)
    return None


def take_queued(p: Processor) -> G | None:
    while True:
        g: G | None = None
        if p.woken_streak < WOKEN_STREAK:
            g = sched.woken.pop(False)
        if g is not None:
            p.woken_streak += 1
            p.nudged |= p.crowded
            return g
        p.woken_streak = 0
        g = p.queue.pop()
        if g is None:
            g = sched.woken.pop(False)
        if g is None and may_start_deferred():
            return sched.deferred.pop(False)
        if g is None and not p.found_at:
            g = take_backlog(p)
        if g is None or not defer_fresh(g):
            return g


def defer_fresh(g: G) -> bool:
    """Holds back a new goroutine while preempted ones are owed their slices."""
    if not g.fresh or not sched.debt:
        return False
    sched.deferred.push(g)
    return True


def take_backlog(p: Processor) -> G | None:
    """Moves this P's share of the backlog to its ring, but for the first G, which it returns."""
    first = p.queue.take_from(sched.backlog, sched.procs, False)
    if p.queue.length():
        share_work()
    return first


def start_spinning(p: Processor) -> bool:
    if not p.spinning and 2 * load(sched.spinning) < sched.procs - load(sched.idle_count):
        p.spinning = True
        add(sched.spinning, 1)
    return p.spinning


def take_fair_turn(m: Machine, p: Processor) -> bool:
    """Serves all that the P's own goroutines could starve. Returns False if the M has begun to rest."""
    if sched.exiting:
        freeze(m)
    nudged, p.nudged = p.nudged, False
    p.crowded = p.crowded and nudged
    if p.index >= sched.procs:
        offer_processor(m, p, False)
        return False
    if load(p.timers.earliest) != NEVER:
        now = clock()
        if load(p.timers.earliest) <= now and not ring_alarms(m, p, now):
            return False
    moved: bool = run_next(p, sched.deferred.pop(False)) if may_start_deferred() else False
    moved |= run_next(p, sched.backlog.pop(False))
    # Only once in a slice does the back of the nest get a turn, for each opens up another subtree.
    moved |= run_next(p, p.queue.nest.pop(nudged))
    if not moved and p.queue.length() and (g := p.queue.pop_next()) is not None:
        p.queue.push(g)
        moved = True
    if moved:
        share_work()
    return not (load(sched.queued_threads) and offer_processor(m, p, True))


def run_next(p: Processor, g: G | None) -> bool:
    """Returns whether that sent another G to the back of the ring."""
    return g is not None and p.queue.push_next(g)


def ring_alarms(m: Machine, own: Processor, now: int) -> bool:
    """Returns False if the M lost its P meanwhile. It has then begun to rest, or has another."""
    # Dropping a timer can run finalizers, so this counts as user code.
    m.ringing = True
    publish(m, RUNNING)
    p: Processor
    for p in sched.processors:
        p.timers.ring(m, now)
    m.ringing = False
    return pin_or_rest(m) and m.processor is own


def poll_sockets(m: Machine, own: Processor) -> bool:
    """Returns False if the M lost its P meanwhile, like ring_alarms."""
    m.ringing = True
    publish(m, RUNNING)
    ask_poller()
    m.ringing = False
    return pin_or_rest(m) and m.processor is own


def offer_processor(m: Machine, p: Processor, only_in_turn: bool) -> bool:
    """Gives the P to a queued thread, or else idles it unless `only_in_turn`. Returns whether it has gone."""
    if p.index >= sched.procs:
        while (g := p.queue.pop()) is not None:
            sched.backlog.push(g)
    successor: Machine | None = None
    was_spinning = p.spinning
    acquire(sched)
    if p.index < sched.procs:
        successor = next_thread(p, only_in_turn)
    gone = successor is not None or not only_in_turn
    if gone:
        if successor is None:
            set_aside(p)
        begin_rest(m)
    release(sched)
    rouse(successor)
    # An M that rests makes the last look as the watcher, unless it has at once been given another P.
    if gone and (was_spinning if successor is not None else load(m) == PINNED):
        look_again()
    return gone


# Resting. The last M to rest is the watcher: it makes the last look at the queues, and wakes for alarms.


def begin_rest(m: Machine) -> None:
    """Needs the lock of `sched`."""
    store(m, OUTSIDE)
    if sched.unmanned:
        give_processor(sched.unmanned.pop(), m)
        return
    if sched.watcher is not None:
        sched.idle_machines.append(sched.watcher)
    sched.watcher = m


def end_rest(m: Machine) -> None:
    """Needs the lock of `sched`."""
    if sched.watcher is m:
        dismiss_watcher()
    else:
        sched.idle_machines.remove(m)


def rest(m: Machine, nap: int) -> bool:
    """Sleeps until the M has a P. Returns False if it should end instead."""
    since = clock()
    nap_end: int = since + NAP
    ends_at: int = since + IDLE_LIFE
    has_events: bool = False
    while load(m) != PINNED:
        if sched.listener is m:
            sched.listener = None  # Before the lock, which orders this with the look for waiters.
        acquire(sched)
        now = clock()
        due = NEVER
        chores = retiring = False
        if load(m) != PINNED:
            if sched.watcher is m:
                if nap == SHY and nap_end <= now and is_still_shy(now):
                    nap_end = now + NAP
                due = plan_watch(nap, nap_end, now)
            wants_listener: bool = (
                load(sched.socket_waiters) != 0 and sched.listener is None and load(sched.idle_count) != 0
            )
            stays: bool = (due != NEVER or wants_listener) and not m.has_run
            if due <= now or (has_events and load(sched.idle_count)):
                take_processor_for_watch(m)
            elif has_chores(m.interpreter_state):
                chores = m.doing_chores = True
                end_rest(m)
            elif ends_at <= now and not stays:
                retiring = True
                end_rest(m)
                sched.threads -= 1
            elif wants_listener:
                sched.listener = m
            if not stays:
                due = min(due, ends_at)
        release(sched)
        has_events = False
        if retiring:
            look_again()
            return False
        if chores:
            look_again()
            try:
                run_chores(m)
            except BaseException:  # An asynchronous exception, meant for a goroutine that has gone.
                pass
            m.doing_chores = False
            acquire(sched)
            begin_rest(m)
            release(sched)
        elif sched.listener is m:
            has_events = await_permit_or_events(m.permit, due, sched.epoll_number, sched.bell)
        elif load(m) != PINNED:
            await_permit(m.permit, due)
    if sched.listener is m:
        sched.listener = None
        if not cast(Processor, m.processor).spinning:
            watch_sockets()
    m.wake_ups += 1
    return True


def plan_watch(nap: int, nap_end: int, now: int) -> int:
    """When the watcher should next take a P. Needs the lock of `sched`."""
    store(sched.watch_until, NEVER)
    idle = load(sched.idle_count)
    # With every P idle, there is nobody to leave work to.
    napping: int = nap if nap_end > now and 0 < idle < sched.procs else 0
    store(sched.napping, napping)
    if not idle or sched.exiting:
        return NEVER
    # A busy P's `runnext` is often empty, so the end of a nap is itself a reason to look.
    if has_unwatched_work(napping) or (nap and not napping and idle < sched.procs):
        return now
    due = min(earliest_alarm(), nap_end if napping else NEVER)
    store(sched.watch_until, due)
    return due


def take_processor_for_watch(m: Machine) -> None:
    p = take_idle_processor()
    assert p is not None
    p.spinning = True
    add(sched.spinning, 1)
    end_rest(m)
    give_processor(p, m)


# Running a goroutine.


def run_errand(m: Machine, g: G) -> None:
    """A G with no handle is no goroutine, and only has a source advance: see locks.py."""
    source = cast(Waitable, g.task)
    m.goroutine = g.task = None
    m.free_gs.put(g)
    source._withdraw(None)


def execute(m: Machine, g: G) -> bool:
    """Runs a G until it has ended or left this thread. Returns whether it has ended."""
    enter(m, g)
    if probes.shuffle is not None:
        maybe_stall(m)
    while True:
        try:
            outcome = advance(m, g)
        except GoroutineExit:
            outcome = None
        except BaseException as error:
            assert g.handle is not None
            outcome = g.handle._failure(error, g)
        if outcome is not PARK:
            end_goroutine(m, g, outcome)
            outcome = None  # Interpreted, a traceback keeps this frame.
            return True
        if suspend(m, g):
            return False


def enter(m: Machine, g: G) -> None:
    put_thread_state(g.thread_state)
    g.thread_state = None
    m.goroutine = g
    if probes.events is not None:
        record_run(m.processor, g)


def advance(m: Machine, g: G) -> Any:
    """Runs the goroutine's code up to its next light wait. Returns PARK, or its result."""
    if not g.fresh:
        # With no twin, the goroutine's function is itself a primitive, as in go(ch.send, item).
        return conclude(m, g) if g.task is None else resume(g.task, None, PARK)
    task, args = g.task, g.value
    g.fresh, g.task, g.value = False, None, None
    outcome = call_with(call_entry, task, args)
    if outcome is PARK:
        task = args = None
        g.task = ~PARK
        if g.task is not None:
            return resume(g.task, None, PARK)
    return outcome


@final
class WaitResult:
    """A twin that has been resumed negates this to get the result of its wait: a slot is cheaper than a call."""

    def __neg__(self) -> Any:
        m = cast(Machine, current_machine())
        return conclude(m, cast(G, m.goroutine))


WAIT_RESULT = immortal(WaitResult())


def bind_manager(manager: object) -> tuple[Any, Any] | None:
    """For a twin on 3.13: a manager's __enter__ and __exit__, or None to leave the error to the interpreter."""
    enter, leave = special_method(manager, "__enter__"), special_method(manager, "__exit__")
    return None if enter is None or leave is None else (enter, leave)


def note_manager(manager: object = None) -> None:
    """Called by a twin as it yields, for each `with` block that it is in."""
    if type(manager) is MethodType or type(manager) is BuiltinMethodType:
        manager = manager.__self__  # 3.13 keeps only the bound __exit__.
    try:
        if type(manager) in NEUTRAL_TYPES or hooks.is_neutral(manager):
            return
    except Exception:  # At the recursion limit. The wait is queued, so this must not raise.
        pass
    cast(Machine, current_machine()).veto = type(manager)


def suspend(m: Machine, g: G) -> bool:
    """Parks a G that has yielded. Returns False if it should go on here, because its wait is over."""
    if m.veto is not None or load(m.ties):
        veto, m.veto = m.veto, None
        try:
            block(m, g, hooks.explain_tie(veto, load(m.ties)))
        except BaseException as error:
            abandon(m, g)
            finish_now(new_waiter(m, RAISING)).value = error
        return False
    yielding: bool = g.operation is YIELDING
    if load(g) & DONE and not yielding:
        return False
    if probes.scopes or probes.events is not None:
        return leave_observed(m, g, yielding)
    return leave_thread(m, g, yielding)


def leave_observed(m: Machine, g: G, yielding: bool) -> bool:
    bubble = before_sleep(m, g)
    parked = leave_thread(m, g, yielding)
    if bubble is not None:
        bubble.stop_counting(m)
    return parked


def leave_thread(m: Machine, g: G, yielding: bool) -> bool:
    g.thread_state = take_thread_state()
    m.goroutine = None
    if yielding:
        p = cast(Processor, m.processor)
        sched.backlog.push(g)
        if load(sched.queued_threads):
            p.nudged = True
        if not p.queue.is_empty():
            share_work()
    elif fetch_or(g, PARKED) & DONE:
        enter(m, g)
        return False
    return True


def end_goroutine(m: Machine, g: G, outcome: Any) -> None:
    handle = g.handle
    assert handle is not None
    if g.operation is not None:  # An asynchronous exception struck between the two phases of a wait.
        abandon(m, g)
    g.task = None
    # As for a thread, its locals are finalized before anyone sees it end. Their finalizers may set more.
    while take_thread_state() is not None:
        pass
    m.ended += 1
    if probes.events is not None:
        record(m.processor, "end", g, None)
    g.handle = m.goroutine = None
    handle._finish(outcome)
    if probes.scopes:
        leave_scope(m, g)
    if load(sched.gate):
        pass_gate(m)
    g.site_code = None
    m.free_gs.put(g)
    if load(m.ties):
        m.spoiled = m.spoiled or hooks.spoils_thread(load(m.ties))
        store(m.ties, 0)


@waits
def gosched() -> None:
    """Lets other goroutines run, and then goes on."""
    m = this_machine()
    return finish_now(new_waiter(m, YIELDING))  # type: ignore[return-value]


immortal(bind_manager)
immortal(note_manager)
