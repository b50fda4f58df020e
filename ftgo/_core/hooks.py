"""What the core needs from the layers above it, which fill it in as they are imported."""

from collections.abc import Callable
from typing import Any

from ftgo._core.native import immortal


class Hooks:
    # Starts the runtime, if it has not started; and what to do just before.
    start: Callable[[], None]
    before_start: Callable[[], None]

    # Called in a goroutine's bound wait: learns from the stack, and says why the wait could not be light.
    explain_bound_wait: Callable[[], str]
    # Why a goroutine under twins alone must keep its thread, given a Machine's `veto` and `ties`.
    explain_tie: Callable[[object, int], str]
    # Whether a goroutine that ends with these `ties` leaves its thread unfit for another.
    spoils_thread: Callable[[int], bool]
    # Whether waits inside this context manager may change threads, and the types for which they always may.
    is_neutral: Callable[[object], bool]
    neutral_types: set[type]

    # The module loops.py, once it has been imported.
    loops: object = None

    # Called by the monitor. See runtime/_alerts.py for these and the rest.
    warn_of_crowd: Callable[[str, int], None]
    warn_of_cap: Callable[[int, bool], None]
    # Called by the main thread.
    handles_signals: Callable[[], bool]
    might_be_woken: Callable[[set[int]], bool]
    describe_deadlock: Callable[[], Exception]
    # Given the bubble's scope.
    describe_stuck_bubble: Callable[[Any], Exception]


hooks = immortal(Hooks())
hooks.neutral_types = immortal(set())
