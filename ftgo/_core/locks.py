"""Mutexes and semaphores.

Each is a queue of waiters with its state under the same internal lock. A waiter leaves the queue only with what it
asked for, or by its own timeout or context, and `_advance` runs after every change. So no permit or wake-up can be
left with a waiter that has gone.

A Mutex in *normal mode* lets a running goroutine take it ahead of the queue, which saves two switches. Go wakes the
first waiter to compete. Here it stays queued, and an unlock only *prompts* it: an errand is queued in its place,
or its thread is roused, to call `_advance` a little later. In *starvation mode*, while the first waiter has waited
over a millisecond, an unlock calls `_advance` itself, so the mutex is never free for a newcomer to take.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.arguments import nanoseconds, whole_number
from ftgo._core.declare import waits
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import clock, immortal, relax
from ftgo._core.nodes import G, Node, Waiter
from ftgo._core.probes import probes
from ftgo._core.processors import make_runnable, rouse
from ftgo._core.scopes import bubble_of
from ftgo._core.shuffle import maybe_stall
from ftgo._core.state import Machine, sched, this_machine
from ftgo._core.waitable import BOUND, Operation, Waitable, append_node, remove_node
from ftgo._core.waiting import wait_on
from ftgo._core.words import acquire, load, release

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = [
    "BaseMutex",
    "Mutex",
    "PlainMutex",
    "RWMutex",
    "ReadLock",
    "ReentrantMutex",
    "Semaphore",
    "SpinLock",
]

# Go's figure.
STARVATION: Final[int] = 1_000_000
UNCHECKED_HOLDS: Final[int] = 7
BRIEF_HOLDS: Final[int] = 3_000
# The runs of pauses double up to these. In all, a Mutex's last about as long as parking and waking do.
MUTEX_SPIN: Final[int] = 8
SPIN_LOCK_SPIN: Final[int] = 256


@final
class Acquire(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        return None


LOCKING: Final[Operation] = immortal(Operation("Mutex.lock"))
WRITE_LOCKING: Final[Operation] = immortal(Operation("RWMutex.lock", True))
READ_LOCKING: Final[Operation] = immortal(Operation("RWMutex.reader.lock"))
ACQUIRING: Final[Operation] = immortal(Acquire("Semaphore.acquire"))


class Guard(Waitable):
    """A source that grants something which is later given back."""

    __weakref__: object

    def _source(self) -> Waitable | None:
        return None  # It is no case for select.

    def _try(self, operation: Operation, value: Any) -> bool:
        acquire(self)
        outcome = self._attempt(operation, value)
        release(self)
        return outcome is not BLOCKED


class BaseMutex(Guard):
    # Guarded by the lock.
    held: bool
    prompted: bool
    patience: int
    # When an unlock last read the clock, and how many more may skip it.
    checked_at: int
    unchecked: int

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.held = self.prompted = False
        self.patience = STARVATION
        self.checked_at = self.unchecked = 0

    def locked(self) -> bool:
        return self.held

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if self.held:
            return BLOCKED
        self.held = True
        return None

    def _enqueue(self, node: Node) -> None:
        cast(Waiter, node).since = clock()
        self.receivers = append_node(self.receivers, node)

    def _advance(self) -> None:
        self.prompted = False
        while not self.held and (node := self.receivers) is not None:
            if self._claim_first(node):
                self._hand_over(node, self._attempt(LOCKING, node.value))

    def _undo(self, operation: Operation, value: Any) -> None:
        self.held = False
        self._advance()

    def _free(self) -> None:
        """Frees the mutex, and then the internal lock."""
        self.held = False
        first = cast("Waiter | None", self.receivers)
        if first is None:
            release(self)
        # A bubble would not count an errand as one of its own.
        elif self._is_starving(first) or (probes.scopes and bubble_of(this_machine()) is not None):
            self._advance()
            self._unlock()
        else:
            needed: bool = not self.prompted
            self.prompted = True
            release(self)
            if needed:
                self._prompt(first)

    def _is_starving(self, first: Waiter) -> bool:
        if self.unchecked and self.prompted:
            self.unchecked -= 1
            return False
        now = clock()
        starving: bool = now - first.since >= self.patience
        # The clock costs as much as a lock and unlock, so a run of very short holds shares one reading.
        self.unchecked = UNCHECKED_HOLDS if not starving and now - self.checked_at < BRIEF_HOLDS else 0
        self.checked_at = now
        return starving

    def _prompt(self, waiter: Waiter) -> None:
        # A thread calls _advance() before it sleeps too, so one that is not yet BOUND is not missed.
        if type(waiter) is not G or load(waiter) & BOUND:
            rouse(waiter.machine)
        else:
            errand = cast(G, this_machine().free_gs.take())
            errand.task = self
            make_runnable(errand)


class PlainMutex(BaseMutex):
    """What Mutex and SpinLock share."""

    # The longest run of pauses between two looks at a lock that another core holds.
    longest_spin: int

    @waits
    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it has the lock."""
        if timeout is None and ctx is None:
            return self._lock()  # type: ignore[no-any-return]
        return wait_on(self, LOCKING, None, timeout, ctx)  # type: ignore[no-any-return]

    def try_lock(self) -> bool:
        return self._try(LOCKING, None)

    def unlock(self) -> None:
        """Raises RuntimeError if it is not locked."""
        self._release()

    @waits
    def __enter__(self) -> None:
        return self._lock()  # type: ignore[no-any-return]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self._release()

    def _lock(self) -> Any:
        if probes.shuffle is not None:
            maybe_stall(this_machine())
        if self.held and self.receivers is None and sched.procs - load(sched.idle_count) > 1:
            pauses: int = 1
            while self.held and pauses <= self.longest_spin:
                for _ in range(pauses):
                    relax()
                pauses *= 2
        acquire(self)
        was_held, self.held = self.held, True
        release(self)
        return wait_on(self, LOCKING, None, None, None) if was_held else None

    def _release(self) -> None:
        acquire(self)
        if not self.held:
            release(self)
            raise RuntimeError(f"unlock of a {type(self).__name__} that is not locked")
        self._free()


@final
class Mutex(PlainMutex):
    """A lock that any goroutine or thread may unlock. It is not reentrant.

    Once a waiter has waited for `starvation_after` (1 ms), the lock goes to waiters in order.
    """

    def __init__(self, *, starvation_after: Duration | None = None) -> None:
        BaseMutex.__init__(self)
        self.longest_spin = MUTEX_SPIN
        if starvation_after is not None:
            self.patience = nanoseconds(starvation_after, "starvation_after")


@final
class SpinLock(PlainMutex):
    """A lock for very short holds. A waiter spins, backing off, and then yields until an unlock. It is not fair."""

    def __init__(self) -> None:
        BaseMutex.__init__(self)
        self.longest_spin, self.patience = SPIN_LOCK_SPIN, NEVER


@final
class ReentrantMutex(BaseMutex):
    """A lock that its owner may take again. The owner is the goroutine or thread, or else `token`."""

    # Guarded by the lock. Gs and Machines are reused, so each comes with a number.
    holder: Any
    holder_id: int
    holds: int

    def __init__(self) -> None:
        BaseMutex.__init__(self)
        self.holder = None
        self.holder_id = self.holds = 0

    @waits
    def lock(
        self, *, token: object = None, timeout: Duration | None = None, ctx: Context | None = None
    ) -> None:
        """Waits until the owner has the lock."""
        return wait_on(self, LOCKING, self._owner(token), timeout, ctx)  # type: ignore[no-any-return]

    def try_lock(self, *, token: object = None) -> bool:
        return self._try(LOCKING, self._owner(token))

    def unlock(self, *, token: object = None) -> None:
        """Gives up one hold. Raises RuntimeError if the owner has none."""
        self._release(self._owner(token))

    def depth(self, *, token: object = None) -> int:
        """How many holds the owner has."""
        owner = self._owner(token)
        acquire(self)
        holds = self.holds if self._is_held_by(owner) else 0
        release(self)
        return holds

    @waits
    def __enter__(self) -> None:
        return wait_on(self, LOCKING, self._owner(None), None, None)  # type: ignore[no-any-return]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self._release(self._owner(None))

    def _owner(self, token: object) -> object:
        """What stands for the owner under the lock, where only identity can be compared."""
        if token is None:
            m = this_machine()
            return m if m.goroutine is None else m.goroutine
        acquire(self)
        holder = self.holder
        release(self)
        return holder if holder == token else token

    def _is_held_by(self, owner: object) -> bool:
        return self.held and self.holder is owner and self.holder_id == owner_id(owner)

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if not self.held:
            self.held, self.holder, self.holder_id = True, value, owner_id(value)
        elif not self._is_held_by(value):
            return BLOCKED
        self.holds += 1
        return None

    def _undo(self, operation: Operation, value: Any) -> None:
        self.holds -= 1
        if not self.holds:
            self.holder = None
            BaseMutex._undo(self, operation, value)

    def _release(self, owner: object) -> None:
        acquire(self)
        if not self._is_held_by(owner):
            release(self)
            raise RuntimeError("unlock of a ReentrantMutex that the caller, or its token, does not hold")
        self.holds -= 1
        if self.holds:
            release(self)
        else:
            self.holder = None
            self._free()


def owner_id(owner: object) -> int:
    if type(owner) is Machine:
        m: Machine = owner
        return m.lives
    if type(owner) is not G:
        return 0
    g: G = owner
    return 0 if g.handle is None else g.handle.number


@final
class RWMutex(Guard):
    """A lock for one writer or many readers.

    A waiting writer holds back new readers, and readers that have waited go before the next writer.
    """

    # Guarded by the lock. The readers' queue is `receivers`; `since` numbers the waiters of both.
    writers: Node | None
    writing: bool
    reading: int
    arrivals: int
    read_lock: Any

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.writers = None
        self.writing = False
        self.reading = self.arrivals = 0
        self.read_lock = ReadLock(self)

    @property
    def reader(self) -> ReadLock:
        """The same methods, for readers."""
        return self.read_lock  # type: ignore[no-any-return]

    @waits
    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until it has the lock to itself."""
        return wait_on(self, WRITE_LOCKING, None, timeout, ctx)  # type: ignore[no-any-return]

    def try_lock(self) -> bool:
        return self._try(WRITE_LOCKING, None)

    def unlock(self) -> None:
        """Raises RuntimeError if no writer holds it."""
        self._release(WRITE_LOCKING)

    def locked(self) -> bool:
        """Whether a writer holds it."""
        return self.writing

    @waits
    def __enter__(self) -> None:
        return wait_on(self, WRITE_LOCKING, None, None, None)  # type: ignore[no-any-return]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self._release(WRITE_LOCKING)

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if self.writing or self.writers is not None or (operation.sending and self.reading):
            return BLOCKED
        if operation.sending:
            self.writing = True
        else:
            self.reading += 1
        return None

    def _enqueue(self, node: Node) -> None:
        self.arrivals += 1
        cast(Waiter, node).since = self.arrivals
        if node.operation is WRITE_LOCKING:
            self.writers = append_node(self.writers, node)
        else:
            self.receivers = append_node(self.receivers, node)

    def _dequeue(self, node: Node) -> None:
        if node.operation is WRITE_LOCKING:
            self.writers = remove_node(self.writers, node)
        else:
            self.receivers = remove_node(self.receivers, node)

    def _advance(self) -> None:
        while not self.writing:
            reader, writer = cast("Waiter | None", self.receivers), cast("Waiter | None", self.writers)
            if reader is not None and (writer is None or reader.since < writer.since):
                if self._claim_first(reader):
                    self.reading += 1
                    self._hand_over(reader, None)
            elif writer is None or self.reading:
                return
            elif self._claim_first(writer):
                self.writing = True
                self._hand_over(writer, None)

    def _undo(self, operation: Operation, value: Any) -> None:
        if operation.sending:
            self.writing = False
            while self._serve_receiver(None):
                self.reading += 1
        else:
            self.reading -= 1
        self._advance()

    def _release(self, operation: Operation) -> None:
        acquire(self)
        held: bool = self.writing if operation.sending else self.reading > 0
        if held:
            self._undo(operation, None)
        self._unlock()
        if not held:
            side = "writing" if operation.sending else "reading"
            raise RuntimeError(f"unlock of an RWMutex that is not locked for {side}")


@final
class ReadLock:
    """The readers' side of an RWMutex."""

    mutex: RWMutex

    def __init__(self, mutex: RWMutex) -> None:
        self.mutex = mutex

    @waits
    def lock(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until no writer holds the lock or is ahead in the queue."""
        return wait_on(self.mutex, READ_LOCKING, None, timeout, ctx)  # type: ignore[no-any-return]

    def try_lock(self) -> bool:
        return self.mutex._try(READ_LOCKING, None)

    def unlock(self) -> None:
        """Raises RuntimeError if no reader holds it."""
        self.mutex._release(READ_LOCKING)

    def locked(self) -> bool:
        """Whether any reader holds it."""
        return self.mutex.reading > 0

    @waits
    def __enter__(self) -> None:
        return wait_on(self.mutex, READ_LOCKING, None, None, None)  # type: ignore[no-any-return]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self.mutex._release(READ_LOCKING)

    def __reduce__(self) -> Any:
        return self.mutex.__reduce__()


@final
class Semaphore(Guard):
    """`size` permits, granted first in, first out: a large request holds back the small ones behind it."""

    size: int
    # Guarded by the lock.
    taken: int

    def __init__(self, size: int) -> None:
        Waitable.__init__(self)
        self.size = whole_number(size, "size", 0)
        self.taken = 0

    @waits
    def acquire(
        self, weight: int = 1, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> None:
        """Waits until it has `weight` permits. Raises ValueError if there are not that many in all."""
        return wait_on(self, ACQUIRING, self._weight(weight), timeout, ctx)  # type: ignore[no-any-return]

    def try_acquire(self, weight: int = 1) -> bool:
        return self._try(ACQUIRING, self._weight(weight))

    def release(self, weight: int = 1) -> None:
        """Raises ValueError if that is more than are held."""
        self._release(self._weight(weight))

    @waits
    def __enter__(self) -> None:
        return wait_on(self, ACQUIRING, self._weight(1), None, None)  # type: ignore[no-any-return]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        self._release(1)

    def _weight(self, weight: Any) -> Any:
        if type(weight) is not int or not 0 <= weight <= self.size:
            weight = whole_number(weight, "weight", 0)
            if weight > self.size:
                raise ValueError(f"weight must be at most the semaphore's size, {self.size}, not {weight}")
        return weight

    def _attempt(self, operation: Operation, value: Any) -> Any:
        weight: int = value
        if self.receivers is not None or weight > self.size - self.taken:
            return BLOCKED
        self.taken += weight
        return value

    def _advance(self) -> None:
        while (node := self.receivers) is not None:
            weight: int = node.value
            if weight > self.size - self.taken:
                return
            if self._claim_first(node):
                self.taken += weight
                self._hand_over(node, node.value)

    def _undo(self, operation: Operation, value: Any) -> None:
        weight: int = value
        self.taken -= weight
        self._advance()

    def _release(self, weight: Any) -> None:
        acquire(self)
        taken = self.taken
        if weight <= taken:
            self._undo(ACQUIRING, weight)
        self._unlock()
        if weight > taken:
            raise ValueError(f"release of weight {weight} from a semaphore of which only {taken} is held")
