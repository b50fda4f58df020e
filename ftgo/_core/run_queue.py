"""Queues of runnable goroutines: each P's lock-free ring, and the locked queues that all Ps share.

A ring holds the Gs from `head` up to `tail`; both only grow. The owner of the P is the only writer of `tail`
and of the slots. Anyone may consume: it reads slots, then moves `head` with a compare-and-swap, and discards what
it read if that fails. A slot is reused only after `head` has passed it, so a swap that succeeds proves that
the reads were good. Gs are immortal, so a stale read is harmless.

The owner takes from the head too. Taking from the tail (Chase and Lev's deque) would save it the swap, but
lets new goroutines starve old ones.

First in, first out would run a tree of goroutines level by level, with all of it alive at once and none of it in
the cache. So when a goroutine waits for another's end, the new goroutines in the ring move to the front of the
*nest*, which is served after the ring. A tree then runs depth first, siblings still start in order, and thieves
take the back of the nest, where the biggest subtrees are.
"""

from __future__ import annotations

from typing import Any, cast, final

from ftgo._core.declare import untracked
from ftgo._core.native import address, at_address, exchange, immortal, peek
from ftgo._core.nodes import G
from ftgo._core.words import Lock, LoneWord, acquire, compare_and_swap, load, publish, release, store, swap


@final
@untracked
class SharedQueue(Lock):
    """First in, first out, chained through `link`."""

    # Guarded by the lock. `size` may be read without it.
    first: G | None
    last: G | None
    size: LoneWord

    def __init__(self) -> None:
        self.first = self.last = None
        self.size = immortal(LoneWord())

    def push(self, first: G, last: G, count: int) -> None:
        """Appends a chain."""
        last.link = None
        acquire(self)
        if self.last is None:
            self.first = first
        else:
            self.last.link = first
        self.last = last
        store(self.size, load(self.size) + count)
        release(self)

    def push_front(self, first: G, last: G, count: int) -> None:
        acquire(self)
        last.link, self.first = self.first, first
        if self.last is None:
            self.last = last
        store(self.size, load(self.size) + count)
        release(self)

    def pop_back(self, share: int) -> G | None:
        """Removes a chain of the last one in every `share`, rounded up. It walks the whole queue."""
        if not load(self.size):
            return None
        acquire(self)
        kept = load(self.size) - (load(self.size) + share - 1) // share
        taken: G | None = self.first
        self.last = None
        for _ in range(kept):
            self.last, taken = taken, cast("G | None", cast(G, taken).link)
        if self.last is None:
            self.first = None
        else:
            self.last.link = None
        publish(self.size, kept)
        release(self)
        return taken

    def pop(self, most: int) -> G | None:
        """Removes a chain of up to `most`."""
        if not load(self.size):
            return None
        acquire(self)
        first = last = self.first
        if last is not None:
            count = 1
            while count < most and last.link is not None:
                last = cast(G, last.link)
                count += 1
            self.first, last.link = cast("G | None", last.link), None
            if self.first is None:
                self.last = None
            publish(self.size, load(self.size) - count)
        release(self)
        return first


@final
@untracked
class RunQueue:
    head: LoneWord
    tail: LoneWord
    # The address of the G to run before the ring, or 0. Only the owner sets it; anyone may clear it.
    runnext: LoneWord
    slots: list[Any]
    # A power of two.
    capacity: int
    overflow: SharedQueue
    nest: SharedQueue

    def __init__(self, capacity: int, overflow: SharedQueue) -> None:
        self.head = immortal(LoneWord())
        self.tail = immortal(LoneWord())
        self.runnext = immortal(LoneWord())
        self.slots = immortal([None] * capacity)
        self.capacity = capacity
        self.overflow = overflow
        self.nest = immortal(SharedQueue())

    def length(self) -> int:
        """The Gs in the ring and the nest. Another thread may count some that have just left."""
        head = load(self.head)
        return load(self.tail) - head + load(self.nest.size)

    def is_empty(self) -> bool:
        return not load(self.runnext) and not self.length()

    def push_next(self, g: G) -> bool:
        """Returns whether that moved another G to the ring."""
        displaced = swap(self.runnext, address(g))
        if displaced:
            self.push(cast(G, at_address(displaced)))
        return displaced != 0

    def push(self, g: G) -> None:
        while True:
            head, tail = load(self.head), load(self.tail)
            if tail - head < self.capacity:
                exchange(self.slots, tail & (self.capacity - 1), g)
                store(self.tail, tail + 1)
                return
            half = self.capacity // 2
            if compare_and_swap(self.head, head, head + half):
                # Only this thread writes slots, so it may read them after the swap.
                first = g
                for position in range(head + half - 1, head - 1, -1):
                    earlier = self.slot(position)
                    earlier.link, first = first, earlier
                self.overflow.push(first, g, half + 1)
                return

    def slot(self, position: int) -> G:
        return cast(G, peek(self.slots, position & (self.capacity - 1)))

    def pop_next(self) -> G | None:
        found = load(self.runnext)
        if found and compare_and_swap(self.runnext, found, 0):
            return cast(G, at_address(found))
        return None

    def pop(self) -> G | None:
        g = self.pop_next()
        while g is None:
            head = load(self.head)
            if head == load(self.tail):
                return self.nest.pop(1)
            g = self.slot(head)
            if not compare_and_swap(self.head, head, head + 1):
                g = None
        return g

    def push_chain(self, first: G | None) -> None:
        while first is not None:
            g, first = first, cast("G | None", first.link)
            self.push(g)

    def nest_fresh(self) -> bool:
        """Moves the ring's new goroutines to the front of the nest. Returns whether the ring had any Gs."""
        head, tail = load(self.head), load(self.tail)
        if head == tail or load(self.nest.size) > 4 * self.capacity:
            return False
        if not compare_and_swap(self.head, head, tail):
            return False
        first: G | None = None
        last: G | None = None
        count = 0
        for position in range(head, tail):
            g = self.slot(position)
            if not g.fresh:
                self.push(g)  # At worst into the slot that was just read.
                continue
            if last is None:
                first = g
            else:
                last.link = g
            last = g
            count += 1
        if first is not None and last is not None:
            self.nest.push_front(first, last, count)
        return True

    def steal_half(self, victim: RunQueue) -> G | None:
        """Moves half of the victim's nest, or else of its ring, into this empty ring, but for one G to run."""
        oldest = victim.nest.pop_back(2)
        if oldest is not None:
            self.push_chain(cast("G | None", oldest.link))
            return oldest
        tail = load(self.tail)
        while True:
            head = load(victim.head)
            count = (load(victim.tail) - head + 1) // 2
            if count == 0:
                return None
            if count > victim.capacity // 2:  # The head moved between the two loads.
                continue
            first = victim.slot(head)
            for offset in range(1, count):
                exchange(self.slots, (tail + offset - 1) & (self.capacity - 1), victim.slot(head + offset))
            if compare_and_swap(victim.head, head, head + count):
                store(self.tail, tail + count - 1)
                return first
