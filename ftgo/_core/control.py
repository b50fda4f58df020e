"""Starting, resizing and stopping the runtime, and what it tells the layers above about itself."""

from __future__ import annotations

from _thread import start_new_thread
from typing import Any, cast

from ftgo._core.cpus import default_procs, usable_cores
from ftgo._core.goroutine import Goroutine
from ftgo._core.hooks import hooks
from ftgo._core.monitor import run_monitor, send_token, wake_monitor
from ftgo._core.native import (
    acquire,
    add,
    current_machine,
    immortal,
    is_attached,
    load,
    release,
    store,
)
from ftgo._core.nodes import G_POOL, G
from ftgo._core.processors import look_again, reassign, rouse
from ftgo._core.state import LOOSE, RUNNING, Machine, Processor, sched
from ftgo._core.system import is_runnable
from ftgo._core.timer_heap import TimerHeap
from ftgo._core.waitable import CLAIMED

__all__ = [
    "ATTENTION",
    "ask_machines_to_stop",
    "counters",
    "current",
    "num_goroutine",
    "processor_count",
    "set_patient",
    "start_runtime",
    "thread_limit",
]

ATTENTION = sched.attention


def start_runtime() -> None:
    procs = sched.procs or default_procs()
    cpus = usable_cores()
    acquire(sched)
    first = not sched.started
    if first:
        sched.cpus = cpus
        resize(sched.procs or procs)
        sched.started = True
    release(sched)
    if first:
        try:
            start_new_thread(run_monitor, ())
        except RuntimeError:
            sched.started = False
            raise
        hooks.on_start()


def resize(procs: int) -> list[Machine]:
    """Needs the lock of `sched`. Returns the Ms to rouse.

    A P beyond the new number retires when its M next looks at it, or when the monitor preempts that M.
    """
    sched.procs = procs
    processors = list(sched.processors)
    for index in range(len(processors), procs):
        processors.append(immortal(Processor(index, immortal(TimerHeap()))))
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


def current() -> Goroutine[Any] | None:
    """The calling goroutine's handle, or None on any other thread."""
    m = cast("Machine | None", current_machine())
    return None if m is None or m.goroutine is None else m.goroutine.handle


def num_goroutine() -> int:
    """How many goroutines have started and not ended."""
    total: int = 0
    m: Machine
    # Ends first, so that none is counted without its start.
    for m in sched.machines:
        total -= m.ended
    for m in sched.machines:
        total += m.started
    return total


def counters() -> dict[str, Any]:
    bound_waits: int = 0
    waiting: int = 0
    steals: int = 0
    queues = []
    m: Machine
    g: G
    p: Processor
    for m in sched.machines:
        bound_waits += m.bound_waits
    for g in G_POOL.made:
        waiting += g.operation is not None and load(g) != 0 and not load(g) & CLAIMED
    for p in sched.processors:
        steals += p.steals
        if p.index < sched.procs:
            queues.append(p.queue.length() + (1 if load(p.queue.runnext) else 0))
    return {
        "procs": processor_count(0),
        "idle_procs": load(sched.idle_count) if sched.started else sched.procs,
        "threads": sched.threads,
        "goroutines": num_goroutine(),
        "waiting": waiting,
        "steals": steals,
        "handoffs": sched.handoffs,
        "preemptions": sched.preemptions,
        "bound_waits": bound_waits,
        "local_queues": tuple(queues),
        "global_queue": load(sched.woken.size) + load(sched.backlog.size) + load(sched.deferred.size),
        "queued_threads": load(sched.queued_threads),
    }


def set_patient(patient: bool) -> None:
    """Asks the monitor to leave the calling M alone for a while, or ends that."""
    m = cast("Machine | None", current_machine())
    if m is not None:
        m.patient = patient


def ask_machines_to_stop() -> bool:
    """Has every M freeze at its next checkpoint. Returns whether each has, or is asleep in the OS."""
    sched.exiting = True
    store(sched.attention, 1)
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


hooks.start = start_runtime
