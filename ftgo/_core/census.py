"""What the runtime tells the layers above about itself."""

from __future__ import annotations

from sys import _current_frames
from types import GeneratorType
from typing import Any, cast

from ftgo._core.goroutine import Goroutine
from ftgo._core.monitor import send_token
from ftgo._core.native import current_machine
from ftgo._core.nodes import G_POOL, G
from ftgo._core.processors import doze
from ftgo._core.state import LOOSE, OUTSIDE, PINNED, RUNNING, Machine, Processor, sched, this_machine
from ftgo._core.waitable import BOUND, CLAIMED, COUNTED, PARKED
from ftgo._core.words import add, load

__all__ = ["counters", "current", "num_goroutine", "processor_index", "snapshot"]


def current() -> Goroutine[Any] | None:
    """The calling goroutine's handle, or None on any other thread."""
    m = cast("Machine | None", current_machine())
    return None if m is None or m.goroutine is None else m.goroutine.handle


def processor_index() -> int:
    """The number of the calling goroutine's P, or -1 on a plain thread. It may change at any time."""
    m = cast("Machine | None", current_machine())
    return -1 if m is None or m.processor is None else m.processor.index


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


def is_waiting(g: G) -> bool:
    state = load(g)
    return (state & (PARKED | BOUND | COUNTED)) != 0 and not state & CLAIMED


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
        waiting += is_waiting(g)
    for p in sched.processors:
        steals += p.steals
        if p.index < sched.procs:
            queues.append(p.queue.length() + (1 if load(p.queue.runnext) else 0))
    return {
        "procs": sched.procs,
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


def snapshot() -> list[tuple[Any, ...]]:
    """A row for each goroutine, and each plain thread in a wait: see Row in runtime/_dump.py.

    Frames can be read only while they stand still, so it closes a gate that Ms pass before they run a goroutine,
    drop its handle, or go on from a bound wait or a checkpoint.
    """
    own = this_machine()
    own.inspecting = True
    add(sched.gate, 1)
    try:
        m: Machine
        for m in sched.machines:
            if m.worker and m is not own and (load(m) == RUNNING or load(m) == LOOSE):
                send_token(m)
        for m in sched.machines:
            while load(m) == PINNED and not (m.at_gate or m.frozen or m.inspecting):
                doze(own)
        return list_rows()
    finally:
        add(sched.gate, -1)
        own.inspecting = False


def list_rows() -> list[tuple[Any, ...]]:
    rows = []
    on_threads = set()
    frames = _current_frames()
    m: Machine
    for m in sched.machines:
        running, waiter = m.goroutine, m.waiter
        handle: Goroutine[Any] | None = None if running is None else running.handle
        if waiter is not None and not load(waiter) & CLAIMED and (operation := waiter.operation) is not None:
            state = operation.reason
        elif handle is None:
            continue
        elif load(m) == OUTSIDE:
            state = "preempted" if m.must_yield else "runnable"
        else:
            state = "in a blocking call" if load(m) == LOOSE else "running"
        stack = []
        frame = frames.get(m.ident)
        while frame is not None:
            stack.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        stack.reverse()
        if running is not None and waiter is running:  # Tied to its thread, it may have yielded all the same.
            stack += twin_stack(running)
        on_threads.add(running)
        rows.append(make_row(handle, running, state, m.reason, stack, m.ident))
    g: G
    for g in G_POOL.made:
        handle = g.handle
        if handle is None or g in on_threads:
            continue
        state = "not yet started" if g.fresh else "runnable"
        if is_waiting(g) and (operation := g.operation) is not None:
            state = operation.reason
        rows.append(make_row(handle, g, state, None, twin_stack(g), 0))
    return rows


def twin_stack(g: G) -> list[tuple[Any, Any]]:
    stack = []
    twin = g.task
    while type(twin) is GeneratorType and twin.gi_suspended and (frame := twin.gi_frame) is not None:
        stack.append((frame.f_code, frame.f_lasti))
        twin = twin.gi_yieldfrom
    return stack


def make_row(
    handle: Goroutine[Any] | None, g: G | None, state: str, reason: object, stack: object, ident: int
) -> tuple[Any, ...]:
    if handle is None or g is None:
        return 0, state, None, stack, None, ident
    return handle.number, state, reason, stack, (g.site_code, g.site_offset), ident
