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
take the back of the nest, where the biggest subtrees are. While goroutines end without ever waiting, the nest goes
before `runnext`, so that their parent runs once for all of them and not once for each.
"""

from __future__ import annotations

from typing import Any, Final, cast, final

from ftgo._core.declare import everlasting
from ftgo._core.native import address, at_address, copy_slot, immortal, peek, poke, prefetch, prefetch_at
from ftgo._core.nodes import LOOK_AHEAD, G
from ftgo._core.words import Lock, LoneWord, acquire, compare_and_swap, load, publish, release, store, swap

# A shared queue starts with this many slots. Once empty, it gives back any beyond the second number.
FIRST_SLOTS: Final[int] = 16
KEPT_SLOTS: Final[int] = 1 << 17


@final
@everlasting
class SharedQueue(Lock):
    """A growing ring under a lock. In a linked list, each G moved would be a cache miss with the lock held."""

    # Guarded by the lock: the Gs are the `count` slots from `start`. `size` is `count` as of the last unlock.
    slots: list[Any]
    capacity: int
    start: int
    count: int
    size: LoneWord

    def __init__(self) -> None:
        self.slots, self.capacity = [None] * FIRST_SLOTS, FIRST_SLOTS
        self.start = self.count = 0
        self.size = immortal(LoneWord())

    def push(self, g: G) -> None:
        acquire(self)
        self.add(g, False)
        self.unlock()

    def pop(self, from_back: bool) -> G | None:
        if not load(self.size):
            return None
        g: G | None = None
        acquire(self)
        if self.count > 2 * LOOK_AHEAD:
            prefetch(self.slots, self.index(2 * LOOK_AHEAD))
            prefetch_at(self.item(LOOK_AHEAD).since)
        if self.count:
            g = self.item(self.count - 1 if from_back else 0)
            self.drop(1, from_back)
        self.unlock()
        return g

    # These need the lock.

    def index(self, offset: int) -> int:
        return (self.start + offset) & (self.capacity - 1)

    def item(self, offset: int) -> G:
        return cast(G, peek(self.slots, self.index(offset)))

    def extend(self, at_front: bool) -> int:
        """Adds a slot, and returns its index."""
        if self.count == self.capacity:
            self.slots = self.slots * 2  # Whichever copy an index now falls in, it finds the same G.
            self.capacity *= 2
        self.count += 1
        if at_front:
            self.start -= 1
        return self.index(0 if at_front else self.count - 1)

    def add(self, g: G, at_front: bool) -> None:
        index = self.extend(at_front)
        poke(self.slots, index, g)

    def drop(self, count: int, from_back: bool) -> None:
        self.count -= count
        if not from_back:
            self.start += count
        if not self.count and self.capacity > KEPT_SLOTS:
            self.slots, self.capacity = [None] * FIRST_SLOTS, FIRST_SLOTS

    def unlock(self) -> None:
        # Only an addition must be seen before this thread next looks for idle Ps.
        if self.count > load(self.size):
            store(self.size, self.count)
        else:
            publish(self.size, self.count)
        release(self)


@final
@everlasting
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
                poke(self.slots, tail & (self.capacity - 1), g)
                store(self.tail, tail + 1)
                return
            half = self.capacity // 2
            if compare_and_swap(self.head, head, head + half):
                # Only this thread writes slots, so it may read them after the swap.
                acquire(self.overflow)
                for position in range(head, head + half):
                    index = self.overflow.extend(False)
                    copy_slot(self.overflow.slots, index, self.slots, position & (self.capacity - 1))
                self.overflow.add(g, False)
                self.overflow.unlock()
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
                return self.nest.pop(False)
            if load(self.tail) - head > 2 * LOOK_AHEAD:
                prefetch(self.slots, (head + 2 * LOOK_AHEAD) & (self.capacity - 1))
                prefetch_at(self.slot(head + LOOK_AHEAD).since)
            g = self.slot(head)
            if not compare_and_swap(self.head, head, head + 1):
                g = None
        return g

    def pop_sibling(self) -> G | None:
        """The front of the nest, ahead of `runnext` but not of the ring."""
        if load(self.head) != load(self.tail):
            return None
        return self.nest.pop(False)

    def take_from(self, source: SharedQueue, share: int, from_back: bool) -> G | None:
        """Moves one G in `share`, and at most half a ring, into this empty ring, but for the first to run."""
        if not load(source.size):
            return None
        first: G | None = None
        tail = load(self.tail)
        acquire(source)
        count: int = min((source.count + share - 1) // share, self.capacity // 2)
        start: int = source.count - count if from_back else 0
        if count:
            first = source.item(start)
        for offset in range(1, count):
            position = (tail + offset - 1) & (self.capacity - 1)
            copy_slot(self.slots, position, source.slots, source.index(start + offset))
        source.drop(count, from_back)
        source.unlock()
        if count > 1:
            store(self.tail, tail + count - 1)
        return first

    def nest_fresh(self) -> bool:
        """Moves the ring's new goroutines to the front of the nest. Returns whether the ring had any Gs."""
        head, tail = load(self.head), load(self.tail)
        if head == tail or load(self.nest.size) > 4 * self.capacity:
            return False
        if not compare_and_swap(self.head, head, tail):
            return False
        acquire(self.nest)  # Until the end, so that none of them starts and is then taken for an old one.
        for position in range(tail - 1, head - 1, -1):
            if self.slot(position).fresh:
                self.nest.add(self.slot(position), True)
        for position in range(head, tail):
            if not self.slot(position).fresh:
                self.push(self.slot(position))  # At worst into the slot that was just read.
        self.nest.unlock()
        return True

    def steal_half(self, victim: RunQueue) -> G | None:
        """Moves half of the victim's nest, or else of its ring, into this empty ring, but for one G to run."""
        oldest = self.take_from(victim.nest, 2, True)
        if oldest is not None:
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
                position = (tail + offset - 1) & (self.capacity - 1)
                copy_slot(self.slots, position, victim.slots, (head + offset) & (victim.capacity - 1))
            if compare_and_swap(victim.head, head, head + count):
                store(self.tail, tail + count - 1)
                return first
