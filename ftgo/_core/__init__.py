"""The scheduler, channels and timers.

The files in COMPILED_MODULES are built into one extension module, which stands in for each of them unless
FTGO_PURE=1. build_core.py says how their annotations become C types.

Lock order, outermost first:

1. Waitables (channels, timers, handles, contexts, locks). Only select takes several, in the order of their addresses.
2. A timer heap.
3. `sched`, a shared queue or a pool; never two of these.

No user code runs under any of them: nothing is compared, hashed or dropped for the last time. Interpreted,
that cannot hold for signal handlers and finalizers, which CPython runs between any two instructions.
"""

import os
import sys

# Each imports only those before it.
COMPILED_MODULES = [
    "markers",
    "arguments",
    "nodes",
    "run_queue",
    "state",
    "probes",
    "processors",
    "shuffle",
    "mailbox",
    "waitable",
    "timer_heap",
    "scopes",
    "deadlock",
    "waiting",
    "awaiting",
    "channel",
    "selecting",
    "goroutine",
    "timers",
    "contexts",
    "atomics",
    "parking_lot",
    "locks",
    "groups",
    "shards",
    "poller",
    "stealing",
    "scheduler",
    "system",
    "monitor",
    "census",
    "control",
]

SUPPLIER = os.environ.get("FTGO_ATOMICS") or "native"
if SUPPLIER not in ("native", "atomics"):
    raise ValueError(f"FTGO_ATOMICS must be native or atomics, not {SUPPLIER!r}")
PURE = os.environ.get("FTGO_PURE") == "1" or SUPPLIER != "native"

if not PURE:
    import ftgo._core.compiled as compiled  # type: ignore[import-not-found]

    for name in COMPILED_MODULES:
        sys.modules[f"{__name__}.{name}"] = compiled
