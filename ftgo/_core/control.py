"""Starting, resizing and stopping the runtime."""

from __future__ import annotations

from _thread import start_new_thread
from typing import cast

from ftgo._core.cpus import default_procs, parallel_cores
from ftgo._core.hooks import hooks
from ftgo._core.monitor import run_monitor, send_token, wake_monitor
from ftgo._core.native import (
    current_machine,
    immortal,
    is_attached,
    reserve_threads,
    set_attention,
    unlock_world,
    watch_thread,
)
from ftgo._core.nodes import ALARM_POOL, CASE_POOL, G_POOL, WAITER_POOL, Node, NodePool
from ftgo._core.poller import reopen_poller
from ftgo._core.probes import probes
from ftgo._core.processors import look_again, reassign, rouse
from ftgo._core.scopes import SCOPES
from ftgo._core.state import LOOSE, OUTSIDE, RUNNING, Machine, Processor, sched
from ftgo._core.system import is_runnable
from ftgo._core.timer_heap import TimerHeap
from ftgo._core.waitable import CLAIMED, IDLE_COUNTS
from ftgo._core.words import acquire, add, fetch_or, load, release, reset_lock, store

__all__ = [
    "add_tie",
    "ask_machines_to_stop",
    "processor_count",
    "reset_after_fork",
    "set_patient",
    "start_runtime",
    "thread_limit",
]


def start_runtime() -> None:
    procs = sched.procs or default_procs()
    cpus = parallel_cores()
    hooks.before_start()
    acquire(sched)
    first = not sched.started
    if first:
        sched.cpus = cpus
        resize(sched.procs or procs)
        sched.started = True
    release(sched)
    if first:
        reserve_threads()  # Here, so that it is over before this thread can fork.
        try:
            start_new_thread(run_monitor, ())
        except RuntimeError:
            sched.started = False
            raise


def resize(procs: int) -> list[Machine]:
    """Needs the lock of `sched`. Returns the Ms to rouse.

    A P beyond the new number retires when its M next looks at it, or when the monitor preempts that M.
    """
    sched.procs = procs
    processors = list(sched.processors)
    for index in range(len(processors), procs):
        timers: TimerHeap = immortal(TimerHeap())
        immortal(timers.earliest)
        processors.append(immortal(Processor(index, timers)))
    if len(processors) > len(sched.processors):
        sched.processors = immortal(processors)
    successors: list[Machine] = []
    p: Processor
    for p in reversed(processors):
        p.nudged = True
        if p.index >= procs and p in sched.idle_processors:
            sched.idle_processors.remove(p)
            add(sched.idle_count, -1)
            p.retired = True
        elif p.index < procs and p.retired:
            p.retired = False
            if (m := reassign(p)) is not None:
                successors.append(m)
    return successors


def processor_count(new: int) -> int:
    """Returns the number of Ps, and then changes it unless `new` is 0."""
    old: int = sched.procs or default_procs()
    successors: list[Machine] = []
    acquire(sched)
    if sched.started and new:
        old = sched.procs
        successors = resize(new)
    elif not sched.started:
        sched.procs = new or old
    release(sched)
    m: Machine
    for m in successors:
        rouse(m)
    if new and sched.started:
        look_again()
        wake_monitor()
    return old


def thread_limit(new: int) -> int:
    """Returns the cap on Ms, and then changes it unless `new` is 0."""
    acquire(sched)
    old, sched.max_threads = sched.max_threads, new or sched.max_threads
    release(sched)
    return old


def add_tie(amount: int) -> None:
    """Adds to the ties of the calling goroutine, if this is one."""
    m = cast("Machine | None", current_machine())
    if m is not None and m.goroutine is not None:
        add(m.ties, amount)


def set_patient(patient: bool) -> None:
    """Asks the monitor to leave the calling M alone for a while, or ends that."""
    m = cast("Machine | None", current_machine())
    if m is not None:
        m.patient = patient


def ask_machines_to_stop() -> bool:
    """Has every M freeze at its next checkpoint. Returns whether each has, or is asleep in the OS."""
    sched.exiting = True
    set_attention(True)
    p: Processor
    for p in sched.processors:
        p.nudged = True
    quiet = True
    m: Machine
    for m in list(sched.machines):
        if (
            m.worker
            and not m.frozen
            and m is not current_machine()
            and (load(m) == RUNNING or load(m) == LOOSE)
        ):
            send_token(m)
            acquire(sched)
            attached = m.interpreter_state != 0 and is_attached(m.interpreter_state)
            release(sched)
            quiet = quiet and not attached and not is_runnable(m.native_id)
    return quiet


def reset_after_fork() -> None:
    """Gives a forked child an empty runtime. The parent's goroutines stay in memory, and never run or end."""
    unlock_world()
    m = cast("Machine | None", current_machine())
    pool: NodePool
    node: Node
    for pool in (G_POOL, WAITER_POOL, CASE_POOL, ALARM_POOL):
        reset_lock(pool)
        for node in pool.made:
            if pool is ALARM_POOL:
                node.previous = None  # Its heap is gone.
            elif node.owner is node and node.operation is not None and (m is None or node is not m.waiter):
                fetch_or(node, CLAIMED)  # So that nothing is handed to it.
    G_POOL.made, G_POOL.full = [], []
    reset_lock(sched)
    sched.clear()
    watch_thread(None)
    SCOPES.clear()
    IDLE_COUNTS.clear()
    probes.events = None
    reopen_poller()
    if m is not None:
        store(m, OUTSIDE)
        m.processor = m.goroutine = None
        m.started = m.ended = m.free_gs.count = 0
        m.free_gs.spare_is_full = False
        m.spoiled, m.worker = m.worker, False
        sched.machines.append(m)
    if sched.procs:
        resize(sched.procs)


hooks.start = start_runtime
