"""What the core needs from the layers above it, which fill it in as they are imported."""

from collections.abc import Callable


class Hooks:
    # Starts the monitor, if it has not started.
    start: Callable[[], None]
    # Called once it has, on the thread that started it.
    on_start: Callable[[], None]
    # Called by the monitor with the number of Ms: when it has made one; and the first time that goroutines have
    # no thread to run on, with whether it was the OS that refused.
    thread_added: Callable[[int], None]
    out_of_threads: Callable[[int, bool], None]
    # Called in a goroutine's bound wait: learns from the stack, and says why the wait could not be light.
    explain_bound_wait: Callable[[], str]
    # Why a goroutine under twins alone must keep its thread, given a Machine's `veto` and `ties`.
    explain_tie: Callable[[object, int], str]
    # Whether a goroutine that ends with these `ties` leaves its thread unfit for another.
    spoils_thread: Callable[[int], bool]
    # Whether waits inside this context manager may change threads.
    is_neutral: Callable[[object], bool]


hooks = Hooks()
