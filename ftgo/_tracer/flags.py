"""The flags of a twin's sites.

A site starts out *probing*: its flag is set, and its Caller shows each target to the tracer. The first target that
can wait makes it *waiting* for good. After PROBES targets that cannot, it goes *quiet*: the flag is cleared, until
the site is seen on the stack of a bound wait. Flags are constants of the twin's code, changed in place, so frames
that are already running see each change.
"""

import os
import threading
from bisect import bisect_right
from types import CodeType, FrameType

from ftgo._core.native import call_site, set_constant

# Probing costs about 2 us a call, and a site that a decorator shares may see several targets.
PROBES = 12

change_lock = threading.RLock()
os.register_at_fork(after_in_child=change_lock._at_fork_reinit)  # type: ignore[attr-defined]


class SiteFlags:
    """The last constant of every twin."""

    def __init__(self) -> None:
        self.offsets: list[int] = []
        self.constants: list[tuple[int, int]] = []
        self.misses: list[int] = []

    def add(self, offset: int, flag_index: int, caller_index: int) -> None:
        self.offsets.append(offset)
        self.constants.append((flag_index, caller_index))
        self.misses.append(0)


def flags_of(code: CodeType) -> SiteFlags | None:
    last = code.co_consts[-1] if code.co_consts else None
    return last if type(last) is SiteFlags else None


def record(frame: FrameType, can_wait: bool) -> None:
    """Notes what the site at which a twin's frame stands has just called."""
    code = frame.f_code
    flags = flags_of(code)
    if flags is None or (site := bisect_right(flags.offsets, frame.f_lasti) - 1) < 0:
        return
    flag, caller = flags.constants[site]
    if code.co_consts[caller] is call_site:
        return
    with change_lock:
        if can_wait:
            set_constant(code, caller, call_site)
            set_constant(code, flag, True)
        elif code.co_consts[caller] is not call_site:
            flags.misses[site] += 1
            if flags.misses[site] >= PROBES:
                set_constant(code, flag, False)
