"""Who holds each P: waking Ms for new work, and passing a P from one thread to another.

No wake-up is lost because each side writes before it reads, as in Go. Whoever adds work publishes it, and then
wakes an M if a P is idle and none is spinning. An M that stops spinning says so, and then looks at every queue
once more. One of the two sees the other.

Only goroutines with no thread wait in run queues. One that keeps its thread (a bound wait, a blocking call, a
preemption) queues here as that thread. With both kinds in one queue, a P with no M could not reach the threads
behind the goroutines, and the cap on threads would be a deadlock.

Whenever a thread is queued, no P is idle.
"""

from __future__ import annotations

from typing import Final, cast

from ftgo._core.markers import NEVER
from ftgo._core.native import await_permit, clock, current_machine, grant
from ftgo._core.nodes import G
from ftgo._core.probes import probes, record_run
from ftgo._core.state import OUTSIDE, PINNED, RUNNING, SHY, SLICE, Machine, Processor, hints, sched
from ftgo._core.words import acquire, add, compare_and_swap, load, publish, release, store

# Each time a goroutine is first preempted, new ones wait one slice for every so many that are preempted. At 192,
# a thousand short jobs need about 200 threads, and 300 endless ones have all started within 250 slices.
PREEMPTED_PER_DEBT: Final[int] = 192
# The pause in polling for the end of a dump, which is too rare to deserve a queue.
DOZE: Final[int] = 500_000


def rouse(m: Machine | None) -> None:
    if m is not None:
        grant(m.permit)


def make_runnable(g: G) -> None:
    m = cast("Machine | None", current_machine())
    if m is None or not compare_and_swap(m, RUNNING, PINNED):
        if not g.fresh and hints.waker is not m:
            hints.waker = m
        (sched.backlog if g.fresh else sched.woken).push(g)
        wake_processor()
        return
    p = m.processor
    assert p is not None
    stealable = True
    if not m.ringing:
        stealable = p.queue.push_next(g)
    elif p.crowded:
        sched.woken.push(g)
    else:
        stealable = not p.queue.is_empty()
        p.queue.push(g)
    publish(m, RUNNING)
    # A lone G will most likely run here in a moment. It is enough that some M will check on it.
    if stealable or not (m.ringing or load(sched.napping)):
        share_work()


def favour_children() -> None:
    """Called by a goroutine that is about to wait for another's end: see run_queue.py."""
    m = cast(Machine, current_machine())
    if (
        m.goroutine is not None
        and cast(Processor, m.processor).queue.length()
        and compare_and_swap(m, RUNNING, PINNED)
    ):
        moved = cast(Processor, m.processor).queue.nest_fresh()
        publish(m, RUNNING)
        if moved:  # They were in no queue for a moment.
            share_work()


def share_work() -> None:
    """Called by a P that has added to the work that others could take."""
    if load(sched.napping) != SHY:
        wake_processor()


def wake_processor() -> None:
    """Sets an idle P looking for work, unless one is already."""
    if not load(sched.idle_count) or load(sched.spinning) or not compare_and_swap(sched.spinning, 0, 1):
        return
    m: Machine | None = None
    acquire(sched)
    p = take_idle_processor()
    if p is None:
        add(sched.spinning, -1)
    else:
        p.spinning = True
        m = find_machine(p)
    release(sched)
    rouse(m)


def has_shared_work() -> bool:
    return bool(load(sched.woken.size) or load(sched.backlog.size) or may_start_deferred())


def may_start_deferred() -> bool:
    return load(sched.deferred.size) != 0 and not sched.debt


def has_stealable_work() -> bool:
    p: Processor
    for p in sched.processors:
        if p.queue.length():
            return True
    return has_shared_work()


def has_runnext() -> bool:
    p: Processor
    for p in sched.processors:
        if load(p.queue.runnext):
            return True
    return False


def earliest_alarm() -> int:
    earliest = NEVER
    p: Processor
    for p in sched.processors:
        earliest = min(earliest, load(p.timers.earliest))
    return earliest


def has_unwatched_work(napping: int) -> bool:
    """Whether there is work for an idle P, other than what the watcher is napping on."""
    if napping == SHY:
        return load(sched.woken.size) != 0
    return has_stealable_work() or (not napping and has_runnext())


def look_again() -> None:
    """The last look of a thread that has idled a P or stopped spinning, and will not itself go to sleep."""
    if not load(sched.idle_count):
        return
    if has_unwatched_work(load(sched.napping)):
        wake_processor()
    else:
        watch_for(earliest_alarm())
        watch_sockets()


def watch_sockets() -> None:
    """Makes sure that, while a P is idle and a socket is waited for, some M sleeps on the poller."""
    if load(sched.socket_waiters) and sched.listener is None and load(sched.idle_count):
        wake_processor()


def prompt_deadlock_look() -> None:
    """For a thread that stops without having had a P, which a sleeping monitor cannot notice."""
    if sched.monitor_asleep:
        rouse(sched.main)


def watch_for(when: int) -> None:
    """Makes sure that, while a P is idle, some M will be awake at `when`."""
    if when < load(sched.watch_until) and load(sched.idle_count):
        watcher = sched.watcher
        if watcher is None:
            wake_processor()
        else:
            rouse(watcher)


# These need the lock of `sched`. Those that return a Machine leave the caller to rouse it after the lock.


def take_idle_processor() -> Processor | None:
    if not sched.idle_processors:
        return None
    add(sched.idle_count, -1)
    sched.activations += 1
    if sched.monitor_asleep:
        sched.monitor_asleep = False
        rouse(sched.monitor)
    return sched.idle_processors.pop()


def set_aside(p: Processor) -> None:
    """Idles or retires a P."""
    p.machine = None
    stop_counting_spinner(p)
    if p.index < sched.procs:
        sched.idle_processors.append(p)
        add(sched.idle_count, 1)
    else:
        p.retired = True


def stop_counting_spinner(p: Processor) -> None:
    if p.spinning:
        p.spinning = False
        add(sched.spinning, -1)


def give_processor(p: Processor, m: Machine) -> Machine:
    p.machine, m.processor = m, p
    p.ticks += 1
    m.must_yield = False
    store(m, PINNED)
    return m


def find_machine(p: Processor) -> Machine | None:
    """Gives a P to an idle M, or leaves it for the monitor to make one."""
    if sched.idle_machines:
        return give_processor(p, sched.idle_machines.pop())
    watcher = sched.watcher
    if watcher is not None:
        dismiss_watcher()
        return give_processor(p, watcher)
    sched.unmanned.append(p)
    return sched.monitor


def dismiss_watcher() -> None:
    sched.watcher = None
    store(sched.napping, 0)
    store(sched.watch_until, NEVER)


def next_thread(p: Processor, has_work: bool) -> Machine | None:
    """Gives the P to a queued thread if it is the turn of one. `has_work` says that goroutines want it too."""
    if not load(sched.queued_threads):
        p.on_preempted = False
        p.others_since = 0
        return None
    now = clock()
    if p.on_preempted or not p.others_since:
        p.on_preempted, p.others_since = False, now
    m: Machine
    # If the slice went to one goroutine that had to be pushed off, the woken have not had theirs.
    share: int = 3 * SLICE if p.crowded and (load(sched.woken.size) or sched.returning) else SLICE
    if sched.preempted and (now - p.others_since >= share or not (has_work or sched.returning)):
        m = sched.preempted.popleft()
        p.on_preempted = True
        sched.debt = max(sched.debt - 1, 0) if sched.preempted else 0
    else:
        p.threads_next = not p.threads_next
        if not sched.returning or (has_work and not p.threads_next):
            return None
        m = sched.returning.popleft()
    add(sched.queued_threads, -1)
    stop_counting_spinner(p)
    return give_processor(p, m)


def reassign(p: Processor) -> Machine | None:
    """Finds the next holder of a P that its M has left."""
    p.machine = None
    p.nudged = True
    has_work = not p.queue.is_empty()
    if p.index < sched.procs:
        has_work = has_work or has_shared_work()
        m = next_thread(p, has_work)
        if m is not None:
            return m
    if has_work:
        return find_machine(p)
    set_aside(p)
    return None


# These are called by an M for itself, without the lock.


def leave_processor(m: Machine) -> None:
    """Gives up the M's P, if it still has one."""
    if not compare_and_swap(m, RUNNING, PINNED):
        store(m, OUTSIDE)
        look_again()
        prompt_deadlock_look()
        return
    p = m.processor
    assert p is not None
    acquire(sched)
    store(m, OUTSIDE)
    successor = reassign(p)
    release(sched)
    rouse(successor)
    look_again()


def regain_processor(m: Machine) -> None:
    """Waits until an M that has a goroutine and no P has one."""
    acquire(sched)
    p = take_idle_processor()
    if p is not None:
        give_processor(p, m)
    else:
        queue_thread(m, m.must_yield)
    needs_monitor = p is None and len(sched.unmanned) != 0
    release(sched)
    if needs_monitor:
        rouse(sched.monitor)
    await_turn(m)


def yield_processor(m: Machine, preempted: bool) -> None:
    """Lets the others run, and waits for another turn. The M is PINNED."""
    p = m.processor
    assert p is not None
    acquire(sched)
    p.crowded = preempted
    if preempted and not p.on_preempted:
        sched.debt += len(sched.preempted) // PREEMPTED_PER_DEBT
    store(m, OUTSIDE)
    successor = reassign(p)
    idle = take_idle_processor()
    if idle is not None:
        give_processor(idle, m)
    else:
        queue_thread(m, preempted)
    release(sched)
    rouse(successor)
    look_again()
    await_turn(m)


def queue_thread(m: Machine, preempted: bool) -> None:
    store(m, OUTSIDE)
    (sched.preempted if preempted else sched.returning).append(m)
    add(sched.queued_threads, 1)


def await_turn(m: Machine) -> None:
    while load(m) != PINNED:
        await_permit(m.permit, NEVER)
    if probes.events is not None:
        record_run(m.processor, m.goroutine)
    store(m, RUNNING)
    if sched.exiting:
        freeze(m)
    pass_gate(m)


def freeze(m: Machine) -> None:
    """Stops an M for good, at a point where it holds none of the interpreter's locks."""
    m.frozen = True
    while True:
        await_permit(m.permit, NEVER)


def doze(m: Machine) -> None:
    await_permit(m.permit, clock() + DOZE)


def pass_gate(m: Machine) -> None:
    """Waits while another thread reads goroutines' frames."""
    while load(sched.gate) and not m.inspecting:
        m.at_gate = True
        doze(m)
    m.at_gate = False
