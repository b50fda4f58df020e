"""The monitor: one thread that makes Ms, takes Ps from blocked ones, and preempts busy ones.

To preempt, it first raises a flag that twins test at every loop's back edge. If that brings no answer by the
next tick, the code was never rewritten, and it sends a token: an object that the M seems to own and the monitor
drops, which CPython then finalizes on that M at its next back edge or call. Both lead to checkpoint(). An M
that answers neither for a whole slice is inside C, and loses its P like a blocked one. So does any such M on a
build with the GIL, where objects have no owner; the GIL then shares the time.

The compiled monitor runs no bytecode, for the collector would then run users' finalizers on it, which may wait.

Signals were rejected because Python runs their handlers only on the main thread. `sys.monitoring` and
`sys._current_frames()` stop the world, which freezes every thread for as long as any one is in a C call.
"""

from __future__ import annotations

from _thread import start_new_thread
from functools import partial
from os import getpid
from typing import Any, Final, cast, final

from ftgo._core.hooks import hooks
from ftgo._core.markers import NEVER
from ftgo._core.native import (
    await_permit,
    clock,
    current_machine,
    do_chores,
    drop_on_thread,
    has_chores,
    immortal,
    is_attached,
    set_attention,
)
from ftgo._core.poller import ask_poller
from ftgo._core.probes import record
from ftgo._core.processors import (
    earliest_alarm,
    freeze,
    has_shared_work,
    look_again,
    next_thread,
    pass_gate,
    reassign,
    regain_processor,
    rouse,
    wake_processor,
    watch_sockets,
    yield_processor,
)
from ftgo._core.scheduler import run_machine
from ftgo._core.state import (
    CROWD,
    LOOSE,
    PINNED,
    RUNNING,
    SLICE,
    Machine,
    Processor,
    hints,
    sched,
    this_machine,
)
from ftgo._core.system import is_runnable
from ftgo._core.words import acquire, compare_and_swap, holds_lock, load, release

__all__ = ["checkpoint", "run_monitor"]

# Go's shortest tick. The longest is a quarter of a slice, which bounds how far a slice overruns.
SHORTEST_TICK: Final[int] = 20_000
LONGEST_TICK: Final[int] = 2_500_000
# How long the tracer may keep a P. Its first run imports a library, which takes about a tenth of this.
TRACER_TIME: Final[int] = 400_000_000
# A thread starts in well under this, even on a busy machine.
START_TIME: Final[int] = 100_000_000
# How long to wait before asking the OS again for a thread that it refused.
REFUSAL_PAUSE: Final[int] = 50_000_000

# What a look at a P can find that calls for another soon: the monitor has done something, or the M may be blocked.
ACTED: Final[int] = 1
SUSPECTED: Final[int] = 2


def checkpoint() -> None:
    """Does what the monitor has asked of the calling M, if anything."""
    m = cast("Machine | None", current_machine())
    if m is None or not m.worker or m.patient or holds_lock():
        return
    if load(m) != PINNED:
        pass_gate(m)
    if load(m) == LOOSE:
        regain_processor(m)
    elif sched.exiting:
        if load(m) == RUNNING:
            freeze(m)
    elif m.must_yield and compare_and_swap(m, RUNNING, PINNED):
        sched.preemptions += 1
        record(m.processor, "preemption", m.goroutine, None)
        yield_processor(m, True)


@final
class Token:
    machine: Machine
    process: int

    def __init__(self, machine: Machine) -> None:
        self.machine, self.process = machine, getpid()

    def __del__(self) -> None:
        m = self.machine
        m.token_sent = False
        if self.process != getpid():  # A forked child may get here before its runtime has been reset.
            return
        # The collector finalizes what any thread has pending, on its own thread.
        if current_machine() is m:
            checkpoint()
        if load(m) == LOOSE:
            sched.unanswered.append(m)
            if not holds_lock():
                wake_monitor()


def send_token(m: Machine) -> None:
    if m.owner_id and not m.token_sent:
        m.token_sent = True
        drop_on_thread(m.owner_id, partial(Token, m))


def wake_monitor() -> None:
    acquire(sched)
    asleep, sched.monitor_asleep = sched.monitor_asleep, False
    release(sched)
    if asleep:
        rouse(sched.monitor)


def run_monitor() -> None:
    Monitor().run()


@final
class Monitor:
    machine: Machine
    refused_until: int
    started_at: int
    threads_made: int
    warned_of_cap: bool
    warned_of_crowd: bool

    def __init__(self) -> None:
        self.machine = this_machine()
        self.refused_until = self.started_at = self.threads_made = 0
        self.warned_of_cap = self.warned_of_crowd = False

    def run(self) -> None:
        acquire(sched)
        sched.monitor = self.machine
        release(sched)
        tick = LONGEST_TICK
        last = slice_start = clock()
        activations = -1
        rechecking: bool = False
        while not sched.exiting:
            self.man_processors()
            now = clock()
            # Time that the monitor itself lost, as in a collection, is charged to no goroutine.
            elapsed, last = min(now - last, 2 * LONGEST_TICK), now
            new_slice = now - slice_start >= SLICE
            found = self.patrol(now, elapsed, new_slice)
            tick = SHORTEST_TICK if found & ACTED else min(2 * tick, LONGEST_TICK)
            # A busy server is in a system call at every other look, so a suspicion earns only one early look.
            rechecking = (found & SUSPECTED) != 0 and not rechecking
            if new_slice:
                slice_start = now
                rouse_those_with_chores()
                do_chores()
                if sched.maybe_crowd and not self.warned_of_crowd:
                    sched.maybe_crowd = False
                    self.look_for_crowd()
                if activations == sched.activations and self.sleep_while_idle():
                    last = slice_start = clock()
                    tick = LONGEST_TICK // 4
                    continue
                activations = sched.activations
            await_permit(self.machine.permit, now + (SHORTEST_TICK if rechecking else tick))

    def sleep_while_idle(self) -> bool:
        acquire(sched)
        idle = load(sched.idle_count) == sched.procs and not sched.unanswered and not sched.unmanned
        sched.monitor_asleep = idle
        release(sched)
        if idle:
            watch_sockets()
        if idle and earliest_alarm() == NEVER and not load(sched.socket_waiters):
            rouse(sched.main)  # To look for a deadlock.
        while sched.monitor_asleep:
            await_permit(self.machine.permit, NEVER)
            do_chores()
        return idle

    def patrol(self, now: int, elapsed: int, new_slice: bool) -> int:
        """Looks at every P. Returns all that the looks found."""
        found: int = 0
        set_attention(False)
        p: Processor
        for p in sched.processors:
            # An idle P's watcher is more punctual.
            if load(p.timers.earliest) <= now - (LONGEST_TICK if load(sched.idle_count) else 0):
                p.timers.ring(self.machine, now)
            if new_slice:
                p.nudged = True
            if p.seen_ticks != p.ticks:
                p.seen_ticks = p.ticks
                p.running_for, p.detached_looks, p.asked_at = elapsed // 2, 0, 0
            else:
                p.running_for += elapsed
            found |= inspect_processor(p)
        if load(sched.socket_waiters) and not hints.polled and sched.listener is None:
            ask_poller()
        hints.polled = False
        m: Machine
        for _ in range(len(sched.unanswered)):
            m = sched.unanswered.pop()
            if load(m) == LOOSE:
                send_token(m)
        return found

    def man_processors(self) -> None:
        """Makes an M for each P that waits for one."""
        while True:
            now = clock()
            acquire(sched)
            # A new thread runs a little Python before it is an M. It may be caught in a finalizer, or need a lock
            # that a goroutine holds while it waits for a P.
            coming: int = sched.starting if now - self.started_at < START_TIME else 0
            overdue: bool = sched.starting > coming
            needed: bool = len(sched.unmanned) > coming
            allowed: bool = needed and sched.threads < sched.max_threads and now >= self.refused_until
            if allowed:
                sched.threads += 1
                sched.starting += 1
            release(sched)
            if not allowed:
                if needed:
                    self.make_do(coming)
                return
            if overdue:
                lend_unmanned(0)
            self.threads_made += 1
            self.started_at = now
            try:
                start_new_thread(run_machine, (f"ftgo-M{self.threads_made}",))
            except RuntimeError:
                self.refused_until = now + REFUSAL_PAUSE
                acquire(sched)
                sched.threads -= 1
                sched.starting -= 1
                release(sched)

    def make_do(self, coming: int) -> None:
        """With no M to be had, lets the threads that there are use the Ps, and run what is queued on them."""
        stranded = lend_unmanned(coming)
        acquire(sched)
        stuck: bool = not coming and load(sched.idle_count) + len(sched.unmanned) >= sched.procs
        release(sched)
        p: Processor
        for p in stranded:
            while (g := p.queue.pop()) is not None:
                sched.backlog.push(g)
                wake_processor()
        if stuck and has_shared_work() and not self.warned_of_cap and not sched.exiting:
            self.warned_of_cap = True
            call_aside(hooks.warn_of_cap, (sched.threads, sched.threads < sched.max_threads))

    def look_for_crowd(self) -> None:
        counts: dict[str, int] = {}
        m: Machine
        for m in sched.machines:
            if (reason := m.reason) is not None:
                counts[reason] = counts.get(reason, 0) + 1
        for reason in counts:
            if counts[reason] >= CROWD and not self.warned_of_crowd:
                self.warned_of_crowd = True
                call_aside(hooks.warn_of_crowd, (reason, counts[reason]))


def lend_unmanned(coming: int) -> list[Processor]:
    """Offers queued threads the Ps that the `coming` new Ms will not take. Returns all those Ps."""
    chosen: list[Machine] = []
    acquire(sched)
    stranded: list[Processor] = sched.unmanned[coming:]
    p: Processor
    for p in stranded:
        if p.index < sched.procs and (m := next_thread(p, False)) is not None:
            sched.unmanned.remove(p)
            chosen.append(m)
    release(sched)
    for m in chosen:
        rouse(m)
    return stranded


def call_aside(function: Any, arguments: tuple[Any, ...]) -> None:
    """Runs Python code on another thread, if the OS allows one."""
    try:
        start_new_thread(function, arguments)
    except RuntimeError:
        function(*arguments)


def inspect_processor(p: Processor) -> int:
    """Hands off or preempts a P if need be. Returns ACTED, SUSPECTED or 0."""
    acquire(sched)
    m = p.machine
    running = m is not None and load(m) == RUNNING and not (m.patient and p.running_for < TRACER_TIME)
    detached = m is not None and running and not is_attached(m.interpreter_state)
    release(sched)
    if m is None or not running:
        return 0
    wanted = p.index >= sched.procs or (
        not load(sched.idle_count)
        and (not p.queue.is_empty() or has_shared_work() or load(sched.queued_threads) != 0)
    )
    overdue = p.running_for >= SLICE
    p.detached_looks = p.detached_looks + 1 if detached else 0
    # Detached alone is not blocked: hashing is detached too. With no work waiting, the P is taken all the same
    # after a slice, so that the monitor can sleep.
    if p.detached_looks >= 2 and (wanted or overdue) and not is_runnable(m.native_id):
        return ACTED if retake(p, m, False) else 0
    if not (wanted and overdue):
        return SUSPECTED if wanted and p.detached_looks == 1 else 0
    m.must_yield = True
    if not p.asked_at:
        p.asked_at = p.running_for
        set_attention(True)
        return ACTED
    if p.running_for - p.asked_at >= SLICE:
        return ACTED if retake(p, m, True) else 0
    first_token: bool = m.owner_id != 0 and not m.token_sent
    send_token(m)
    return ACTED if first_token else 0


def retake(p: Processor, m: Machine, was_computing: bool) -> bool:
    successor: Machine | None = None
    acquire(sched)
    taken = p.machine is m and p.ticks == p.seen_ticks and compare_and_swap(m, RUNNING, LOOSE)
    if taken:
        sched.handoffs += 1
        record(p, "hand-off", None, None)
        m.must_yield = p.crowded = was_computing
        successor = reassign(p)
    release(sched)
    if taken:
        rouse(successor)
        send_token(m)
        look_again()
    return taken


def rouse_those_with_chores() -> None:
    """An object is freed only by the thread that made it, so a sleeping one could leave a file unflushed."""
    sleepers: list[Machine] = []
    m: Machine
    acquire(sched)
    for m in sched.machines:
        if m.interpreter_state and not load(m) and has_chores(m.interpreter_state):
            sleepers.append(m)
    release(sched)
    for m in sleepers:
        rouse(m)


immortal(checkpoint)
