"""Shakes the schedule: at a switch or an ftgo call, the caller may stand aside for a random moment."""

from __future__ import annotations

from typing import Final

from ftgo._core.native import await_permit, clock
from ftgo._core.probes import probes
from ftgo._core.processors import leave_processor, regain_processor
from ftgo._core.state import LOOSE, RUNNING, Machine
from ftgo._core.words import load

__all__ = ["shuffle_with"]

# Long enough for a new thread to start and get ahead.
LONGEST_STALL: Final[float] = 1_000_000.0
# The odds of a stall start at one in two, and lengthen by one after so many chances. A test of any length then
# stalls a few hundred times at most.
CHANCES_PER_STEP: Final[int] = 64


def shuffle_with(random: object) -> object:
    """Starts to shuffle with an immortal function that returns random fractions, or stops. Returns the old one."""
    old, probes.shuffle, probes.shuffles = probes.shuffle, random, 0
    return old


def maybe_stall(m: Machine) -> None:
    random = probes.shuffle
    probes.shuffles += 1
    if random is None or random() * (2 + probes.shuffles // CHANCES_PER_STEP) >= 1:
        return
    had_processor: bool = load(m) == RUNNING or load(m) == LOOSE
    if had_processor:
        leave_processor(m)
    await_permit(m.permit, clock() + int(random() * LONGEST_STALL))
    if had_processor:
        regain_processor(m)
