"""The records of a wait, G among them, and the pools that they come from.

They are immortal and reused, as Go's are. So any thread may hold one without touching a reference count, a
switch allocates nothing, and a parked goroutine keeps its frames out of the collector's reach.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.declare import everlasting
from ftgo._core.native import immortal, peek, poke, prefetch
from ftgo._core.words import Lock, Word, acquire, release

if TYPE_CHECKING:
    from types import CodeType

    from ftgo._core.goroutine import Goroutine
    from ftgo._core.state import Machine
    from ftgo._core.waitable import Operation, Waitable

    type Small = int

# Nodes move between a thread's cache and the shared pool this many at a time.
BATCH: Final[int] = 64
# So many nodes are used in the time that it takes to read one from memory.
LOOK_AHEAD: Final[int] = 3


@everlasting
class Node(Word):
    """One way for a wait to end: a place in the queue of a source."""

    # Guarded by the lock of `source`. `previous` is None while the node is not queued. Once the node has won,
    # `next` chains it to the others that are to be woken.
    next: Node | None
    previous: Node | None
    # The rest is written by the waiting thread, but for `value`, which the winner of the claim fills in.
    owner: Waiter | None
    source: Waitable | None
    operation: Operation | None
    value: Any
    # The other nodes of the same wait.
    sibling: Node | None

    def __init__(self) -> None:
        self.next = self.previous = self.sibling = None
        self.owner = None
        self.source = None
        self.operation = None
        self.value = None


@everlasting
class Waiter(Node):
    """One wait, and its first node. waitable.py has the states of its word."""

    winner: Node | None
    # The thread to wake, once the word says BOUND.
    machine: Machine | None
    # When it joined the queue of a lock; for an event loop, the number of its mailbox; for a new
    # goroutine, the address of its arguments, to prefetch.
    since: int

    def __init__(self) -> None:
        Node.__init__(self)
        self.owner = self
        self.winner = None
        self.machine = None
        self.since = 0


@final
@everlasting
class G(Waiter):
    """A goroutine. It is its own waiter whenever `operation` is None and so says that it is free."""

    # While `fresh`, the function, with its arguments in `value`; then its twin's generator, if it has one.
    task: Any
    fresh: bool
    # Where go() was called.
    site_offset: Small
    site_code: CodeType | None
    thread_state: object
    # None while the G is in a pool.
    handle: Goroutine[Any] | None

    def __init__(self) -> None:
        Waiter.__init__(self)
        self.task = self.thread_state = self.site_code = None
        self.fresh, self.site_offset = False, 0
        self.handle = None


@final
@everlasting
class Case(Node):
    """A case of a select, or the context of any wait."""

    index: int

    def __init__(self) -> None:
        Node.__init__(self)
        self.index = 0


@final
@everlasting
class Alarm(Node):
    """An entry in a timer heap, which is its `source`. Without an `owner`, `value` is the timer to ring."""

    when: int
    child: Alarm | None
    # In a bubble, what orders those that are due together.
    rank: Any

    def __init__(self) -> None:
        Node.__init__(self)
        self.when = 0
        self.child = self.rank = None


@final
class NodePool(Lock):
    kind: Any
    # Guarded by the lock: lists of BATCH free nodes, and lists that have been emptied.
    full: list[list[Any]]
    empty: list[list[Any]]
    # Every node of the kind, free or not.
    made: list[Any]

    def __init__(self, kind: type[Node]) -> None:
        self.kind = kind
        self.full, self.empty, self.made = [], [], []

    def trade(self, batch: list[Any], is_full: bool) -> list[Any]:
        """Takes a full batch for an empty one, or the reverse."""
        other: list[Any] | None = None
        acquire(self)
        wanted: list[Any] = self.empty if is_full else self.full
        if wanted:
            other = wanted.pop()
            (self.full if is_full else self.empty).append(batch)
        elif is_full:
            self.full.append(batch)
        release(self)
        if other is not None:
            return other
        if is_full:
            return new_batch()
        batch[:] = [immortal(self.kind()) for _ in range(BATCH)]
        self.made.extend(batch)
        return batch


def new_batch() -> list[Any]:
    return immortal([None] * BATCH)


@final
@everlasting
class NodeCache:
    """One thread's free nodes of one kind. The spare batch keeps it from trading with the pool on every call."""

    pool: NodePool
    # The first `count` are free.
    batch: list[Any]
    count: int
    spare: list[Any]
    spare_is_full: bool

    def __init__(self, pool: NodePool) -> None:
        self.pool = pool
        self.batch, self.spare = new_batch(), new_batch()
        self.count, self.spare_is_full = 0, False

    def take(self) -> Node:
        if not self.count:
            full: list[Any] = self.spare if self.spare_is_full else self.pool.trade(self.spare, False)
            self.batch, self.count, self.spare, self.spare_is_full = full, BATCH, self.batch, False
        self.count -= 1
        prefetch(self.batch, max(self.count - LOOK_AHEAD, 0))
        return cast(Node, peek(self.batch, self.count))

    def put(self, node: Node) -> None:
        if self.count == BATCH:
            empty: list[Any] = self.pool.trade(self.spare, True) if self.spare_is_full else self.spare
            self.batch, self.count, self.spare, self.spare_is_full = empty, 0, self.batch, True
        node.sibling = None
        poke(self.batch, self.count, node)
        self.count += 1


G_POOL: Final[NodePool] = immortal(NodePool(G))
WAITER_POOL: Final[NodePool] = immortal(NodePool(Waiter))
CASE_POOL: Final[NodePool] = immortal(NodePool(Case))
ALARM_POOL: Final[NodePool] = immortal(NodePool(Alarm))
