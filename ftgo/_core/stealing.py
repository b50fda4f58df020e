"""Taking work from other Ps.

Half of a ring is always worth taking. The G in `runnext` often is not: if its waker is about to wait, it will
run there in a moment with the channel in that core's cache, and on two cores the pair would be several times
slower. Go tells by waiting 3 us, but a Python goroutine takes that long just to fill a small buffer. So a thief
watches for that long, and leaves the G if the P switches or keeps calling ftgo.

The same goes for a ring full of goroutines that do next to nothing: moving one costs both cores more than running
it. That shows only afterwards, as a steal that gave the thief a short burst of ftgo calls and little else, or calls
that kept pulling a channel from another core. Idle Ps are then *shy* for a while, twice as long each time: they take
nothing as long as the busy ones keep up their calls.
"""

from __future__ import annotations

from typing import Final

from ftgo._core.native import clock, relax
from ftgo._core.nodes import G
from ftgo._core.probes import probes, record, task_name
from ftgo._core.state import WATCHFUL, Machine, Processor, hints, sched
from ftgo._core.words import load

WATCH_TIME: Final[int] = 3_000
# With more calls than this in that time, there is less work between them than a shared channel would cost.
BUSY_CALLS: Final[int] = 8
# This many items from a plain thread or an event loop pay for waking the goroutine that takes them.
STREAM_BATCH: Final[int] = 64
# A G is left to its waker for no longer than this, plus the nap of the M that watches it.
PATIENCE: Final[int] = 50_000
# A P that calls ftgo or switches this often is doing little else.
BUSY_INTERVAL: Final[int] = 1_000
# Such work is worth stealing only if it lasts this long.
WORTHWHILE: Final[int] = 1_000_000
# Nor is any work in which a channel changes cores this often.
CROSSING_INTERVAL: Final[int] = 2_500
SHORTEST_SHYNESS: Final[int] = 100_000
LONGEST_SHYNESS: Final[int] = 3_200_000


def judge_steal(m: Machine, p: Processor, now: int) -> bool:
    """Called when a P's work has run out. Returns whether it should be shy of taking more."""
    since, p.found_at = p.found_at, 0
    # If it has been shy since this P's steal, the P has run alone, which says nothing of that steal.
    if since > hints.shy_until:
        if has_paid(m, p, now - since):
            hints.shyness = 0
        else:
            hints.shyness = min(2 * hints.shyness or SHORTEST_SHYNESS, LONGEST_SHYNESS)
            hints.shy_until = now + hints.shyness
    if now >= hints.shy_until or sched.procs - load(sched.idle_count) <= 1:
        return False
    count_calls(p, now)
    return True


def has_paid(m: Machine, p: Processor, spent: int) -> bool:
    if spent <= m.crossings * CROSSING_INTERVAL:
        return False
    # The first few calls are slow, while the cache fills, so it takes more than those to end a run of shyness.
    slack: int = PATIENCE if hints.shyness else WATCH_TIME
    return spent > WORTHWHILE or spent > (m.operations + p.ticks - p.found_calls) * BUSY_INTERVAL + slack


def is_still_shy(now: int) -> bool:
    before, spent = hints.shy_calls, now - hints.shy_since
    busy = sched.procs - load(sched.idle_count)
    count_calls(None, now)
    if busy > 0 and (hints.shy_calls - before) * BUSY_INTERVAL > spent * busy:
        return now < hints.shy_until
    hints.shy_until = min(hints.shy_until, now)
    hints.shyness = hints.shyness // 2 if hints.shyness > SHORTEST_SHYNESS else 0
    return False


def count_calls(left_out: Processor | None, now: int) -> None:
    calls: int = 0
    p: Processor
    for p in sched.processors:
        owner = p.machine
        if owner is not None and p is not left_out:
            calls += owner.operations + p.ticks
    hints.shy_calls, hints.shy_since = calls, now


def steal(m: Machine, p: Processor) -> G | None:
    """One pass over the other Ps, from a random one."""
    processors = sched.processors
    count = len(processors)
    start = m.random_below(count)
    g: G | None = None
    victim: Processor
    for step in range(2 * count):
        victim = processors[(start + step) % count]
        if victim is not p:
            g = p.queue.steal_half(victim.queue) if step < count else steal_runnext(p, victim)
            if g is not None:
                p.steals += 1
                if probes.events is not None and g.handle is not None:
                    record(p, "steal", g, task_name(g.task))
                break
    return g


def steal_runnext(p: Processor, victim: Processor) -> G | None:
    if not load(victim.queue.runnext):
        return None
    owner, ticks, start = victim.machine, victim.ticks, clock()
    if owner is not None and (victim.passed_ticks != ticks or start - victim.passed_at < PATIENCE):
        calls = owner.operations
        while clock() - start < WATCH_TIME:
            relax()
        if victim.ticks != ticks or owner.operations - calls > BUSY_CALLS:
            if victim.passed_ticks != ticks:
                victim.passed_ticks, victim.passed_at = ticks, start
            p.nap = WATCHFUL
            return None
    return victim.queue.pop_next()


def let_waker_go_on() -> None:
    """Leaves a lone G for a moment while the plain thread that woke it fills or empties their channel."""
    waker, start = hints.waker, clock()
    if waker is None:
        return
    now, enough = start, waker.operations + STREAM_BATCH
    while now - start < PATIENCE and waker.operations < enough:
        calls, since = waker.operations, now
        while now - since < WATCH_TIME // 2:
            # Each look costs the waker a cache miss, so only the first spell watches closely for it to wait.
            if since == start and has_stopped(waker):
                return
            relax()
            now = clock()
        if has_stopped(waker) or waker.operations == calls:
            return


def has_stopped(waker: Machine) -> bool:
    return waker.waiter is not None or load(sched.woken.size) != 1
