"""What ties a goroutine to its OS thread, so that its waits keep the thread.

A Machine's word of ties has a flag for each lasting tie, then the count of RLocks held, then the depth of
`lock_os_thread`. watch.c reports the events. A `with` block of unknown kind is not in the word: twins show their
managers as they yield.
"""

import _thread
import sys
import threading
from contextlib import ExitStack, _GeneratorContextManager
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from ftgo._core.census import current
from ftgo._core.control import add_tie
from ftgo._core.hooks import hooks
from ftgo._core.native import ONE_RLOCK, install_watchers
from ftgo._core.places import in_standard_library

IDENT, THREAD_OBJECT, SQLITE, TRACING = 1, 2, 4, 8
ONE_LOCK_OS_THREAD = 1 << 40
REASONS = {
    -ONE_LOCK_OS_THREAD: "it is inside lock_os_thread()",
    -ONE_RLOCK: "it holds a threading.RLock or Condition",
    TRACING: "it has called sys.settrace() or sys.setprofile()",
    SQLITE: "it has opened a sqlite3 connection",
    THREAD_OBJECT: "it has asked for threading.current_thread()",
    IDENT: "it has asked for threading.get_ident()",
}
CURRENT_THREAD = threading.current_thread.__code__
# The parts of the standard library that do keep state by thread.
THREAD_BOUND_MODULES = ("multiprocessing.synchronize", "_multiprocessing", "_threading_local")

neutral_modules = {"ftgo"}
neutral_classes: WeakSet[type] = WeakSet()
# Managers, and the code of generators, by identity.
neutral_objects: WeakValueDictionary[int, Any] = WeakValueDictionary()


class lock_os_thread:
    """A context manager inside which the goroutine stays on its OS thread, and has it to itself.

    It nests, and does nothing outside a goroutine.
    """

    def __init__(self) -> None:
        self._holders: list[object] = []

    def __enter__(self) -> None:
        self._holders.append(current())
        add_tie(ONE_LOCK_OS_THREAD)

    def __exit__(self, *exception: object) -> None:
        # A generator can be closed by another goroutine. The one that entered then stays tied, which is safe.
        if (goroutine := current()) in self._holders:
            self._holders.remove(goroutine)
            add_tie(-ONE_LOCK_OS_THREAD)


def thread_neutral[T](thing: T) -> T:
    """Says that `thing` does not depend on the OS thread, so that using it leaves waits light. Returns `thing`.

    It is a context manager, a class of them, a `@contextmanager` function, or a module or its name. A module
    covers its submodules, their managers, and their calls of `get_ident()` and `current_thread()`.
    """
    inner: Any = thing
    if isinstance(inner, ModuleType | str):
        neutral_modules.add(inner if isinstance(inner, str) else inner.__name__)
        return thing
    if isinstance(inner, FunctionType):
        import inspect  # Slow to import, and seldom needed.

        inner = inspect.unwrap(inner, stop=inspect.isgeneratorfunction)
        if inspect.isgeneratorfunction(inner):
            neutral_objects[id(inner.__code__)] = inner.__code__
            return thing
    elif isinstance(inner, type) and hasattr(inner, "__exit__"):
        neutral_classes.add(inner)
        return thing
    elif hasattr(type(inner), "__exit__"):
        if not type(inner).__weakrefoffset__:
            raise TypeError(f"a {type(inner).__name__} cannot be weakly referenced; pass its class instead")
        neutral_objects[id(inner)] = inner
        return thing
    raise TypeError(
        f"thing must be a context manager, a class of them, a @contextmanager function or a module, not {thing!r}"
    )


def is_neutral_module(name: object) -> bool:
    if not isinstance(name, str):
        return False
    while name and name not in neutral_modules:
        name = name.rpartition(".")[0]
    return bool(name)


def is_neutral(manager: Any) -> bool:
    """Whether a wait inside this manager's block may change threads."""
    kind = type(manager)
    if id(manager) in neutral_objects:
        return True
    if kind is _GeneratorContextManager:
        generator = manager.gen
        module = generator.gi_frame and generator.gi_frame.f_globals.get("__name__")
        return id(generator.gi_code) in neutral_objects or is_neutral_module(module)
    if issubclass(kind, ExitStack):
        return kind in neutral_classes
    authors = [
        next((base for base in kind.__mro__ if name in vars(base)), None)
        for name in ("__enter__", "__exit__")
    ]
    neutral = kind in neutral_classes or all(author and is_neutral_class(author) for author in authors)
    # The cache keeps a class alive, so it takes only those that a module does too.
    if neutral and getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind:
        hooks.neutral_types.add(kind)
    return neutral


def is_standard(cls: type) -> bool:
    module = str(cls.__module__)
    return module.partition(".")[0] in sys.stdlib_module_names and module not in THREAD_BOUND_MODULES


def is_neutral_class(cls: type) -> bool:
    return is_standard(cls) or cls in neutral_classes or is_neutral_module(cls.__module__)


def judge(event: str) -> int:
    """The tie that an event on an M makes, or 0."""
    if current() is None:
        return 0
    if event.startswith("sys."):
        return TRACING
    tie = SQLITE if event == "sqlite3.connect" else IDENT
    frame = sys._getframe(1)
    if frame.f_code is CURRENT_THREAD and frame.f_back:
        tie, frame = THREAD_OBJECT, frame.f_back
    module = frame.f_globals.get("__name__")
    if is_neutral_module(module):
        return 0
    if tie == SQLITE:
        return 0 if is_neutral_module("sqlite3") else tie
    keeps_state = module in THREAD_BOUND_MODULES or frame.f_code.co_qualname == "_RLock.acquire"
    return 0 if in_standard_library(frame.f_code) and not keeps_state else tie


def explain_tie(veto: Any, ties: int) -> str:
    for mask, reason in REASONS.items():
        if ties & mask:
            return reason
    return (
        f"it is inside a with block of {veto.__module__}.{veto.__qualname__}, which may depend on the thread"
    )


def spoils_thread(ties: int) -> bool:
    """Whether the next goroutine would inherit a lock, a trace function, or a Thread object that has been seen."""
    return bool(ties & ~(IDENT | SQLITE))


def watch() -> None:
    install_watchers(judge, _thread.RLock, _thread)
