"""What `stats()` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Stats:
    # Now.
    procs: int
    idle_procs: int
    threads: int  # Ms; the monitor is not one.
    goroutines: int
    waiting: int  # Goroutines parked or asleep in an ftgo wait.
    local_queues: tuple[int, ...]  # Runnable goroutines on each P.
    global_queue: int
    queued_threads: int  # Runnable goroutines that have kept their threads.
    # Since the runtime started.
    steals: int
    handoffs: int  # Ps taken from goroutines that were blocked, or long inside C.
    preemptions: int
    bound_waits: int  # Waits in which a goroutine kept its thread.
    twins: int  # Functions rewritten.
