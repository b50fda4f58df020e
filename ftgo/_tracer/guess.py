"""Guesses which code waits. A wrong guess costs time, and never changes a result."""

import builtins
from collections.abc import Iterable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

from ftgo._core.channel import Steps, View
from ftgo._core.limits import Shared
from ftgo._core.locks import ReadLock
from ftgo._core.native import Primitive, get_verdict
from ftgo._core.places import in_standard_library
from ftgo._core.waitable import Waitable
from ftgo._tracer.sites import CALLS, CONSTANT, Site, find_sites

WAITING_NAMES = frozenset(
    {
        "send",
        "recv",
        "recv_ok",
        "select",
        "sleep",
        "result",
        "wait",
        "gosched",
        "lock",
        "park",
        "wait_for",
        "sendall",
        "accept",
        "dial",
    }
)
WAITABLE: tuple[type, ...] = (Waitable, View, Primitive, ReadLock, Shared, Steps)
# Methods of the built-in containers, which are taken to be just that.
HARMLESS_METHODS = frozenset(
    name for kind in (list, dict, set, str, bytes, int, float) for name in vars(kind) if name[0] != "_"
) - {"get"}
# How many calls deep to follow globals and closures.
DEPTH = 4
MISSING = object()


def is_promising(function: FunctionType, arguments: Iterable[object]) -> bool:
    """A cheap look at a function that a twin is about to call, and at what it is given."""
    arguments = list(arguments)
    seen: set[int] = set()
    if in_standard_library(function.__code__):
        return any(issubclass(type(value), WAITABLE) for value in arguments)
    if arguments:
        arguments += [inherited(type(arguments[0]), name) for name in function.__code__.co_names]
    return any(suggests_wait(value, DEPTH, seen) for value in (function, *arguments))


def inherited(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def suggests_wait(value: object, depth: int, seen: set[int]) -> bool:
    kind = type(value)  # Not isinstance(), which would run a proxy's __class__.
    if issubclass(kind, WAITABLE):
        return True
    if depth == 0 or id(value) in seen:
        return False
    seen.add(id(value))
    if type(value) is MethodType:
        return suggests_wait(value.__func__, depth, seen)
    if type(value) is partial:
        return any(suggests_wait(part, depth, seen) for part in (value.func, *value.args))
    if type(value) is not FunctionType:
        return False
    code = value.__code__
    verdict = get_verdict(code, False)
    if verdict is not False or in_standard_library(code):
        return bool(verdict)
    if not WAITING_NAMES.isdisjoint(code.co_names):
        return True
    related = [value.__globals__.get(name) for name in code.co_names]
    for cell in value.__closure__ or ():
        try:
            related.append(cell.cell_contents)
        except ValueError:
            continue
    return any(suggests_wait(other, depth - 1, seen) for other in related)


def cannot_wait_lightly(function: FunctionType, depth: int = DEPTH, seen: set[int] | None = None) -> bool:
    """Whether every call and loop in a function is plainly harmless, so that a twin would only be slower."""
    seen = set() if seen is None else seen
    if id(function) in seen:
        return True
    seen.add(id(function))
    for site in find_sites(function.__code__):
        if is_harmless(site, function):
            continue
        if site.opname not in CALLS:
            return False
        target = look_up(site.origin, function)
        if target is MISSING and len(site.origin) > 1 and site.origin[-1] in HARMLESS_METHODS:
            continue
        if not (type(target) is FunctionType and depth and cannot_wait_lightly(target, depth - 1, seen)):
            return False
    return True


def is_harmless(site: Site, function: FunctionType) -> bool:
    """Whether a site calls, or loops over the result of, a class or a C function, under which no wait is light."""
    origin = site.origin
    if origin[0] == CONSTANT[0] and site.opname != "WITH_EXCEPT_START":
        return True
    if site.opname == "FOR_ITER":
        target = look_up(origin[:-1], function) if origin[-1] == "()" else None
        return any(target is builtin for builtin in (range, enumerate, zip, reversed, sorted, list, tuple))
    target = look_up(origin, function) if site.opname in CALLS else None
    return issubclass(type(target), type | BuiltinFunctionType)


def look_up(origin: tuple[str, ...], function: FunctionType) -> object:
    """The value of a global, or of a module's attribute, if that is what `origin` names."""
    if origin[0] != "global":
        return MISSING
    value = function.__globals__.get(origin[1], vars(builtins).get(origin[1], MISSING))
    for name in origin[2:]:
        value = vars(value).get(name, MISSING) if type(value) is ModuleType else MISSING
    return value
