"""Decides which functions get twins.

The verdict on a code object is stored in it, so it lasts exactly as long:

    no verdict  never looked at
    False       no twin for now, unless it is a goroutine's own function and a closer look says otherwise
    None        no twin for now, even then
    True        seen on the stack of a bound wait: it gets a twin when it is next called
    ...         it can have no twin
    a code      its twin
"""

import os
import sys
import threading
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ftgo._core.channel import Items, Steps, next_item
from ftgo._core.control import set_patient
from ftgo._core.native import (
    MODE_ENTRY,
    MODE_PROBE,
    Primitive,
    get_verdict,
    has_observer,
    set_resolver,
    set_verdict,
)
from ftgo._core.places import CORE_FOLDER
from ftgo._tracer.flags import flags_of, record
from ftgo._tracer.guess import cannot_wait_lightly, inherited, is_promising

SETTING = os.environ.get("FTGO_REWRITE", "1")
if SETTING not in ("0", "1", "all"):
    raise ValueError(f"FTGO_REWRITE must be 0, 1 or all, not {SETTING!r}")
REWRITING_OFF = "FTGO_REWRITE is 0"

# From inspect, which is slow to import: CO_OPTIMIZED, and the flags of generators and coroutines.
IS_FUNCTION = 0x1
IS_RESUMABLE = 0x20 | 0x80 | 0x100 | 0x200
# A debugger steps through a generator differently, so a function that starts one is left alone.
DEBUGGER_NAMES = frozenset({"breakpoint", "set_trace"})
UNSEEN = object()
# Stands for a missing positional argument in a partial, from 3.14.
PLACEHOLDER = getattr(sys.modules["functools"], "Placeholder", UNSEEN)


class Tracer:
    # Guards verdicts. It is reentrant because the collector may run a finalizer that waits while it is held.
    lock = threading.RLock()
    twins = 0


def resolve(
    call: tuple[int, Any], /, *args: Any, **kwargs: Any
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Takes the wrappers off a call's target, and gives it a twin if it should have one. See calls.c."""
    mode = call[0]
    target: Any = call[1]
    while type(target) is not FunctionType and type(target) is not Primitive:
        if (kind := type(target)) is MethodType:
            target, args = target.__func__, (target.__self__, *args)
        elif kind is partial and not any(value is PLACEHOLDER for value in target.args):
            target, args, kwargs = target.func, target.args + args, target.keywords | kwargs
        elif type(method := inherited(kind, "__call__")) is FunctionType:
            target, args = method, (target, *args)
        else:
            break
    if type(target) is FunctionType:
        can_wait = has_twin(target, mode, (*args, *kwargs.values()))
    else:
        can_wait = type(target) is Primitive and (
            target is not next_item or issubclass(type(args[0]), Items | Steps)
        )
    if mode == MODE_PROBE:
        record(sys._getframe(1), can_wait or SETTING == "all")
    return target, args, kwargs


def has_twin(function: FunctionType, mode: int, arguments: tuple[object, ...]) -> bool:
    code = function.__code__
    if is_undecided(get_verdict(code, UNSEEN), mode):
        set_patient(True)
        try:
            with Tracer.lock:
                if is_undecided(verdict := get_verdict(code, UNSEEN), mode):
                    set_verdict(code, decide(function, code, verdict, mode, arguments))
        finally:
            set_patient(False)
    return type(get_verdict(code, None)) is CodeType


def is_undecided(verdict: object, mode: int) -> bool:
    return verdict is UNSEEN or verdict is True or (verdict is False and mode == MODE_ENTRY)


def decide(function: FunctionType, code: CodeType, verdict: object, mode: int, arguments: Any) -> Any:
    if (
        code.co_flags & IS_RESUMABLE
        or not code.co_flags & IS_FUNCTION
        or code.co_filename.startswith(CORE_FOLDER)
        or not DEBUGGER_NAMES.isdisjoint(code.co_names)
    ):
        return ...
    try:
        if verdict is not True and SETTING != "all":
            if mode != MODE_ENTRY:
                if not is_promising(function, arguments):
                    return False
            elif cannot_wait_lightly(function):
                return None
        from ftgo._tracer.rewrite import make_twin  # Its library takes longer to import than all of ftgo.

        twin = make_twin(function, code)
    except RecursionError:
        raise
    except Exception as error:
        if SETTING == "all" and not isinstance(error, NotImplementedError):
            raise
        return ...
    Tracer.twins += 1
    return twin


def learn(frame: FrameType | None) -> FrameType | None:
    """Prepares for the wait that `frame` is in to be light next time.

    Returns the frame most to blame, if any: a generator's, or else the outermost that is not a twin's.
    """
    outermost: FrameType | None = None
    while frame is not None:
        code = frame.f_code
        if flags_of(code) is not None:
            record(frame, True)
            break
        if not code.co_filename.startswith(CORE_FOLDER):
            if outermost is None or not outermost.f_code.co_flags & IS_RESUMABLE:
                outermost = frame
            if not get_verdict(code, None):
                with Tracer.lock:
                    if not get_verdict(code, None):
                        set_verdict(code, True)
        frame = frame.f_back
    return outermost


def explain_bound_wait() -> str:
    if SETTING == "0":
        return REWRITING_OFF
    if has_observer():
        return "a debugger or profiler is on"
    frame = learn(sys._getframe(1))
    if frame is None:
        return "it waits under a C function, or in a call that had not yet been seen to wait"
    if frame.f_code.co_flags & IS_RESUMABLE:
        return f"it waits inside the generator or coroutine {frame.f_code.co_qualname}"
    return f"it waits inside {frame.f_code.co_qualname}, which was called from C or had not yet been seen to wait"


# A child that was forked during the tracer's first import would wait for that import for ever.
os.register_at_fork(
    before=Tracer.lock.acquire,
    after_in_parent=Tracer.lock.release,
    after_in_child=Tracer.lock._at_fork_reinit,  # type: ignore[attr-defined]
)

if SETTING != "0":
    set_resolver(resolve)
