"""M, P, and the state of the whole scheduler."""

from __future__ import annotations

from _thread import _local, get_ident, get_native_id
from collections import deque
from os import F_OK, access
from sys import is_finalizing
from threading import main_thread
from typing import TYPE_CHECKING, Any, Final, cast, final

from ftgo._core.declare import everlasting
from ftgo._core.markers import NEVER
from ftgo._core.native import (
    Flag,
    address,
    clock,
    current_machine,
    immortal,
    set_attention,
    set_current_machine,
    thread_handles,
)
from ftgo._core.nodes import ALARM_POOL, CASE_POOL, G_POOL, WAITER_POOL, G, NodeCache, Waiter
from ftgo._core.run_queue import RunQueue, SharedQueue
from ftgo._core.words import Lock, LoneWord, acquire, release, store

if TYPE_CHECKING:
    from ftgo._core.timer_heap import TimerHeap

# The word of an M says who may touch its P:
#
#   OUTSIDE  no P, and wants none: a plain thread, an idle M, or one in a bound wait
#   PINNED   has a P and is using its queue; runs no user code
#   RUNNING  has a P and runs user code; the monitor may take the P
#   LOOSE    the monitor took the P; the M queues for one at its next checkpoint
#
# RUNNING is left only by compare-and-swap, which settles the race between the M and the monitor.
OUTSIDE: Final[int] = 0
PINNED: Final[int] = 1
RUNNING: Final[int] = 2
LOOSE: Final[int] = 3

# Why the watcher is napping, if it is: see stealing.py. It has left a G in a `runnext`; or it is leaving all work.
WATCHFUL: Final[int] = 1
SHY: Final[int] = 2

# Go's figures.
RING_SIZE: Final[int] = 256
SLICE: Final[int] = 10_000_000
DEFAULT_MAX_THREADS: Final[int] = 10_000

# So many bound waits for one reason get a warning.
CROWD: Final[int] = 1000
LOW_32_BITS: Final[int] = 0xFFFFFFFF


@final
@everlasting
class Machine(LoneWord):
    """A thread that has called ftgo: an M if `worker`. Only that thread writes it, unless a field says so."""

    worker: bool
    # Written under `sched` by whoever gives or takes the P. It is the M's own only in PINNED and RUNNING.
    processor: Processor | None
    goroutine: G | None
    # The bound wait that the thread sleeps in, and why it keeps its thread: an interned string.
    waiter: Waiter | None
    reason: str | None
    permit: Flag
    # From thread_handles(); `interpreter_state` is 0 once the thread has ended. Guarded by `sched`.
    interpreter_state: int
    owner_id: int
    native_id: int
    ident: int
    # How many threads it has served.
    lives: int

    free_gs: NodeCache
    free_waiters: NodeCache
    free_cases: NodeCache
    free_alarms: NodeCache
    next_id: int
    last_id: int
    random: int
    site_offset: Flag
    sampled_site: int

    # Set while the thread rings timers or asks the poller, so that their goroutines queue in order.
    ringing: bool
    # Set while the tracer works, which other Ms would only queue behind.
    patient: bool
    # The type of a `with` block, seen by a twin as it yields, that may depend on the thread.
    veto: object
    # Not 0 while the goroutine depends on this thread: see runtime/_ties.py.
    ties: Flag
    # The thread must end with its goroutine, which has left a mark on it.
    spoiled: bool
    has_run: bool
    # The wait that it is starting is an event loop's, and not its goroutine's.
    for_loop: bool
    # Written by the monitor: the goroutine's slice is over; a token is on its way.
    must_yield: bool
    token_sent: bool
    frozen: bool
    # Running finalizers or signal handlers in the middle of a sleep.
    doing_chores: bool
    # Has closed `sched.gate`; waits at it.
    inspecting: bool
    at_gate: bool
    failed_spins: int
    # Since it last stole: its uses of a channel that another thread had used last.
    crossings: int

    # Counters that other threads read without a lock.
    operations: int
    wake_ups: int
    started: int
    ended: int
    bound_waits: int

    def __init__(self) -> None:
        self.permit = immortal(Flag())
        self.free_gs = immortal(NodeCache(G_POOL))
        self.free_waiters = immortal(NodeCache(WAITER_POOL))
        self.free_cases = immortal(NodeCache(CASE_POOL))
        self.free_alarms = immortal(NodeCache(ALARM_POOL))
        self.site_offset = immortal(Flag())
        self.ties = immortal(Flag())
        self.random = (clock() ^ address(self)) & 0x7FFFFFFF
        self.lives = self.sampled_site = self.next_id = self.last_id = 0
        self.interpreter_state = self.owner_id = self.native_id = self.ident = 0
        self.operations = self.wake_ups = self.started = self.ended = self.bound_waits = 0
        self.clear()

    def clear(self) -> None:
        store(self, OUTSIDE)
        store(self.ties, 0)
        self.processor = None
        self.goroutine = None
        self.waiter = None
        self.reason = self.veto = None
        self.worker = self.ringing = self.patient = self.spoiled = self.has_run = False
        self.must_yield = self.token_sent = self.frozen = False
        self.doing_chores = self.inspecting = self.at_gate = self.for_loop = False
        self.failed_spins = self.crossings = 0

    def random_below(self, limit: int) -> int:
        # Marsaglia's 32-bit xorshift, on a word wide enough never to overflow.
        bits: int = self.random or 1
        bits ^= (bits << 13) & LOW_32_BITS
        bits ^= bits >> 17
        bits ^= (bits << 5) & LOW_32_BITS
        self.random = bits
        return (bits * limit) >> 32


@final
@everlasting
class Processor(LoneWord):
    """The right to run goroutines. Its owner writes it, unless a field says otherwise."""

    index: int
    queue: RunQueue
    timers: TimerHeap
    # Guarded by `sched`. A retired P is one beyond `sched.procs` that nobody holds.
    machine: Machine | None
    retired: bool
    # Counted in `sched.spinning`.
    spinning: bool
    # Counts switches.
    ticks: int
    # Set by anyone: take a fair turn at the next switch.
    nudged: bool
    # Its last goroutine had to be pushed off, so those behind it in the ring may be as slow.
    crowded: bool
    # A goroutine has set an alarm that no sleeping M may know of.
    new_alarm: bool
    # What its M should do when it next rests: 0, WATCHFUL or SHY.
    nap: int
    # When it last stopped spinning, and the count of its calls and switches then.
    found_at: int
    found_calls: int
    # For fair turns: Gs taken from `sched.woken` in a row, and whether a thread or the ring goes next.
    woken_streak: int
    threads_next: bool
    # Guarded by `sched`: whether it is running a preempted G, and if not, since when.
    on_preempted: bool
    others_since: int
    steals: int

    # What thieves saw when they last left `runnext` alone.
    passed_ticks: int
    passed_at: int
    # The monitor's own notes on the current goroutine.
    seen_ticks: int
    running_for: int
    detached_looks: int
    asked_at: int

    def __init__(self, index: int, timers: TimerHeap) -> None:
        self.index = index
        self.queue = immortal(RunQueue(RING_SIZE, sched.backlog))
        self.timers = timers
        self.machine = None
        self.retired = True
        self.spinning = self.nudged = self.crowded = self.new_alarm = False
        self.nap = self.found_at = self.found_calls = 0
        self.threads_next = self.on_preempted = False
        self.ticks = self.woken_streak = self.others_since = self.steals = self.passed_at = 0
        self.passed_ticks = self.seen_ticks = -1
        self.running_for = self.detached_looks = self.asked_at = 0


@final
class Scheduler(Lock):
    """Its lock guards the fields that are not words or queues. Numbers may be read without it."""

    procs: int
    cpus: int
    max_threads: int
    # Every P there has been. The list is replaced, never changed, so it may be read without the lock.
    processors: list[Processor]
    idle_processors: list[Processor]
    idle_count: LoneWord
    # Ps that have work and wait for the monitor to make an M.
    unmanned: list[Processor]
    spinning: LoneWord

    # Gs woken by threads with no P; new Gs from such threads and the overflow of rings; and new Gs held back.
    woken: SharedQueue
    backlog: SharedQueue
    deferred: SharedQueue
    # Threads that want a P for their goroutine, and how many they are together.
    returning: deque[Machine]
    preempted: deque[Machine]
    queued_threads: LoneWord
    # Slices that preempted goroutines get before another new one starts.
    debt: int

    # Every Machine, and those whose threads have ended.
    machines: list[Machine]
    spare_machines: list[Machine]
    idle_machines: list[Machine]
    # Those of threads that called ftgo from a finalizer as they ended, too late to take a lease.
    orphans: deque[Machine]
    # The idle M that wakes for timers, and when; and whether it is only napping.
    watcher: Machine | None
    watch_until: LoneWord
    napping: LoneWord
    # Ms, and those among them that have not yet begun to run.
    threads: int
    starting: int

    monitor: Machine | None
    monitor_asleep: bool
    # Ms that missed a token and need another.
    unanswered: list[Machine]
    # How many threads are reading goroutines' frames: see census.py.
    gate: LoneWord
    # The main thread, once it has slept in a wait.
    main: Machine | None
    main_ident: int
    # The poller, once there is one, and the descriptor that rouses the resting M that sleeps on it.
    epoll: Any
    epoll_number: int
    bell: int
    listener: Machine | None
    socket_waiters: LoneWord
    mailbox_ids: LoneWord
    # A wait has been bound while there were very many threads.
    maybe_crowd: bool
    started: bool
    exiting: bool
    ids: LoneWord
    activations: int
    handoffs: int
    preemptions: int

    def __init__(self) -> None:
        self.procs = self.cpus = 0
        self.max_threads = DEFAULT_MAX_THREADS
        self.ids = immortal(LoneWord())
        self.mailbox_ids = immortal(LoneWord())
        self.epoll = None
        self.epoll_number = self.bell = 0
        self.clear()

    def clear(self) -> None:
        self.processors = immortal([])
        self.idle_processors = immortal([])
        self.unmanned = immortal([])
        self.machines = immortal([])
        self.spare_machines = immortal([])
        self.idle_machines = immortal([])
        self.unanswered = immortal([])
        self.orphans = immortal(deque())
        self.returning = immortal(deque())
        self.preempted = immortal(deque())
        self.idle_count = immortal(LoneWord())
        self.spinning = immortal(LoneWord())
        self.queued_threads = immortal(LoneWord())
        self.watch_until = immortal(LoneWord())
        self.napping = immortal(LoneWord())
        self.woken = immortal(SharedQueue())
        self.backlog = immortal(SharedQueue())
        self.deferred = immortal(SharedQueue())
        store(self.watch_until, NEVER)
        set_attention(False)
        self.gate = immortal(LoneWord())
        self.watcher = self.monitor = self.main = self.listener = None
        self.main_ident, self.maybe_crowd = main_thread().ident or 0, False
        self.socket_waiters = immortal(LoneWord())
        self.started = self.exiting = self.monitor_asleep = False
        self.debt = self.threads = self.starting = self.activations = self.handoffs = self.preemptions = 0


@final
class Hints(LoneWord):
    """Notes that only guide stealing and polling, and need no lock. In `sched`, they would slow its readers."""

    # The last thread with no P to wake a goroutine.
    waker: Machine | None
    shyness: int
    shy_until: int
    shy_since: int
    shy_calls: int
    # An M has asked the poller since the monitor last looked.
    polled: bool

    def __init__(self) -> None:
        self.waker, self.polled = None, False
        self.shyness = self.shy_until = self.shy_since = self.shy_calls = 0


sched: Final[Scheduler] = immortal(Scheduler())
hints: Final[Hints] = immortal(Hints())
LEASES: Final[Any] = _local()


@final
class Lease:
    """Lives in a thread's locals, and so frees its Machine when the thread ends."""

    machine: Machine
    # Interpreted, the module's globals may be gone by the time that this is needed.
    is_finalizing: Any

    def __init__(self, machine: Machine) -> None:
        self.machine, self.is_finalizing = machine, is_finalizing

    def __del__(self) -> None:
        m = self.machine
        # In a forked child, and at exit, other threads' leases end on this one.
        if not self.is_finalizing() and current_machine() is m:
            set_current_machine(None)
            free_machine(m)


def this_machine() -> Machine:
    """The calling thread's Machine. The first call on a thread runs Python, so make it before taking a lock."""
    m = cast("Machine | None", current_machine())
    return adopt_thread() if m is None else m


def adopt_thread() -> Machine:
    m: Machine | None = None
    state, owner_id = thread_handles()
    for _ in range(len(sched.orphans)):
        reclaim_orphan()
    acquire(sched)
    if sched.spare_machines:
        m = sched.spare_machines.pop()
    release(sched)
    if m is None:
        m = immortal(Machine())
        sched.machines.append(m)
    m.interpreter_state, m.owner_id, m.native_id, m.ident = state, owner_id, get_native_id(), get_ident()
    m.lives += 1
    set_current_machine(m)
    if not state:
        sched.orphans.append(m)
    elif m.ident != sched.main_ident:
        LEASES.lease = Lease(m)
    return m


def reclaim_orphan() -> None:
    try:
        m: Machine = sched.orphans.popleft()
    except IndexError:
        return
    if access(f"/proc/self/task/{m.native_id}", F_OK) or not access("/proc/self/task", F_OK):
        sched.orphans.append(m)
    else:
        free_machine(m)


def free_machine(m: Machine) -> None:
    acquire(sched)
    m.interpreter_state = 0
    m.clear()
    sched.spare_machines.append(m)
    release(sched)
