"""Taking work from other Ps.

Half of a ring is always worth taking. The G in `runnext` often is not: if its waker is about to wait, it will
run there in a moment with the channel in that core's cache, and on two cores the pair would be several times
slower. Go tells by waiting 3 us, but a Python goroutine takes that long just to fill a small buffer. So a thief
watches for that long, and leaves the G if the P switches or keeps calling ftgo.
"""

from __future__ import annotations

from typing import Final

from ftgo._core.native import clock, load, relax
from ftgo._core.nodes import G
from ftgo._core.state import Machine, Processor, sched

WATCH_TIME: Final[int] = 3_000
# With more calls than this in that time, there is less work between them than a shared channel would cost.
BUSY_CALLS: Final[int] = 8
# A G is left in `runnext` for no longer than this, plus the nap of the M that watches it.
PATIENCE: Final[int] = 50_000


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
            p.saw_runnext = True
            return None
    return victim.queue.pop_next()
