"""State that belongs to a thread either follows its goroutine, or keeps the goroutine on that thread."""

import _thread
import asyncio
import contextvars
import ctypes
import decimal
import logging
import os
import signal
import sqlite3
import sys
import threading
import weakref
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from threading import get_ident

import pytest

from ftgo import Chan, go, runtime
from tests.support import REWRITING, Thing, assert_freed, changes_thread, in_thread, results, throw

pytestmark = pytest.mark.usefixtures("one_proc")

local = threading.local()
variable = contextvars.ContextVar("variable")

# How to store a number, and how to read it back.
STORES = {
    "threading.local": (partial(setattr, local, "user"), lambda: getattr(local, "user", None)),
    "contextvars": (variable.set, lambda: variable.get(None)),
    "decimal": (
        lambda digits: setattr(decimal.getcontext(), "prec", digits),
        lambda: decimal.getcontext().prec,
    ),
    "errno": (ctypes.set_errno, ctypes.get_errno),
    "asyncgen hooks": (
        lambda number: sys.set_asyncgen_hooks(firstiter=partial(print, number)),
        lambda: (hook := sys.get_asyncgen_hooks().firstiter) and hook.args[0],
    ),
    "running loop": (asyncio._set_running_loop, asyncio._get_running_loop),
}


@pytest.mark.parametrize("parent_first", [False, True], ids=["untouched", "parent's"])
@pytest.mark.parametrize(("write", "read"), STORES.values(), ids=STORES)
def test_each_goroutine_keeps_its_own_as_it_changes_thread(write, read, parent_first):
    def child(number):
        write(number)
        return changes_thread(), read()

    def parent():
        if parent_first:
            write(99)
        return results([go(child, number) for number in range(1, 21)]), read()

    children, own = contextvars.Context().run(go, parent).result()
    assert children == [(REWRITING, number) for number in range(1, 21)]
    assert own == 99 if parent_first else own in (None, 0, decimal.DefaultContext.prec)


@pytest.mark.parametrize("name", ["threading.local", "errno", "asyncgen hooks", "running loop"])
def test_new_goroutine_inherits_nothing_from_its_parent_or_thread(name):
    write, read = STORES[name]

    def parent():
        write(7)
        return go(read).result()

    for _ in range(5):
        assert not go(parent).result()
        assert not go(read).result()


def test_local_subclass_is_initialised_once_for_each_goroutine():
    class Cache(threading.local):
        def __init__(self):
            self.items = []

    def fill(number):
        cache.items.append(number)
        cache.items.append(changes_thread())
        return cache.items

    cache = Cache()
    assert results(go(fill, number) for number in range(10)) == [[n, REWRITING] for n in range(10)]


def test_local_values_are_freed_when_the_goroutine_ends():
    def keep():
        local.user = Thing()
        changes_thread()
        return weakref.ref(local.user)

    goroutine = go(keep)
    assert_freed(goroutine.result())


@pytest.mark.parametrize("kind", [threading.RLock, threading.Condition])
@pytest.mark.parametrize(("take", "give"), [("acquire", "release"), ("__enter__", "__exit__")])
def test_rlock_binds_for_as_long_as_it_is_held(kind, take, give):
    lock = kind()
    acquire = getattr(lock, take)
    release = partial(getattr(lock, give), *[None] * 3 * (give == "__exit__"))

    def hold():
        acquire()
        acquire()
        release()
        while_held = changes_thread()
        release()
        return while_held, changes_thread()

    assert go(hold).result() == (False, REWRITING)


def test_condition_still_binds_after_its_own_wait():
    def hold(condition):
        with condition:
            condition.wait(0)
            while_held = changes_thread()
        return while_held, changes_thread()

    assert go(hold, threading.Condition()).result() == (False, REWRITING)


def start_and_stop(set_hook):
    set_hook(lambda *_: None)
    set_hook(None)


def fail_to_acquire():
    lock = threading.RLock()
    in_thread(lock.acquire).result()
    assert not lock.acquire(blocking=False)


BINDING = {
    "get_ident": lambda: threading.get_ident(),
    "imported get_ident": lambda: get_ident(),
    "_thread.get_ident": lambda: _thread.get_ident(),
    "current_thread": lambda: threading.current_thread(),
    "sqlite3": lambda: sqlite3.connect(":memory:").close(),
    "settrace": lambda: start_and_stop(sys.settrace),
    "setprofile": lambda: start_and_stop(sys.setprofile),
}
HARMLESS = {
    "get_native_id": lambda: threading.get_native_id(),
    "identity asked by the standard library": lambda: logging.makeLogRecord({}),
    "RLock not acquired": fail_to_acquire,
}


@pytest.mark.parametrize("name", BINDING | HARMLESS)
def test_calls_that_bind_the_caller_and_no_other(name):
    def caller():
        (BINDING | HARMLESS)[name]()
        return changes_thread(), go(changes_thread).result()

    assert go(caller).result() == (REWRITING and name in HARMLESS, REWRITING)
    assert go(changes_thread).result() == REWRITING


@pytest.mark.parametrize(("write", "read"), [(sys.settrace, sys.gettrace), (sys.setprofile, sys.getprofile)])
def test_trace_function_ends_with_its_goroutine(write, read):
    def hook(*_):
        pass

    for _ in range(5):
        go(lambda: write(hook)).result()
        assert go(read).result() is not hook


def manager_class():
    """A new class each time, since `thread_neutral` cannot be undone."""

    class Manager:
        def __enter__(self):
            pass

        def __exit__(self, *_):
            pass

    return Manager


def manager_function():
    namespace = {"__name__": __name__}
    exec("def manager(): yield", namespace)
    return contextmanager(namespace["manager"])


def moves_inside(make_manager):
    """Whether a goroutine can change thread in such a `with` block. It must be able to afterwards."""

    def enter():
        with make_manager():
            inside = changes_thread()
        return inside, changes_thread()

    inside, afterwards = go(enter).result()
    assert afterwards == REWRITING
    return inside


@pytest.mark.parametrize(
    "make_manager",
    [manager_class(), manager_function(), ExitStack, threading.RLock, runtime.lock_os_thread],
    ids=["class", "contextmanager", "ExitStack", "RLock", "lock_os_thread"],
)
def test_with_blocks_that_bind(make_manager):
    assert not moves_inside(make_manager)


@pytest.mark.light
@pytest.mark.parametrize(
    "make_manager",
    [Chan, suppress, nullcontext, threading.Lock, decimal.localcontext, partial(open, os.devnull)],
)
def test_known_with_blocks_stay_light(make_manager):
    assert moves_inside(make_manager)


@pytest.mark.light
@pytest.mark.parametrize("make", [manager_class, manager_function])
def test_thread_neutral_manager(make):
    manager = make()
    assert not moves_inside(manager)
    assert runtime.thread_neutral(manager) is manager
    assert moves_inside(manager)
    assert not moves_inside(make())


@pytest.mark.light
def test_thread_neutral_instance():
    manager = manager_class()()
    assert runtime.thread_neutral(manager) is manager
    assert moves_inside(lambda: manager)


LIBRARY = """
import contextlib, threading
class Manager:
    def __enter__(self): threading.get_ident()
    def __exit__(self, *_): threading.current_thread()
@contextlib.contextmanager
def manager(): yield
"""


@pytest.mark.light
@pytest.mark.parametrize("by_name", [False, True], ids=["module", "name"])
@pytest.mark.parametrize(("suffix", "covered"), [("", True), (".inner", True), ("_other", False)])
def test_thread_neutral_module(monkeypatch, by_name, suffix, covered):
    name = f"library{by_name}{len(suffix)}"
    for each in (name, name + suffix):
        monkeypatch.setitem(sys.modules, each, type(sys)(each))
    library = sys.modules[name + suffix]
    exec(compile(LIBRARY, f"{name}{suffix}.py", "exec"), vars(library))
    thing = name if by_name else sys.modules[name]
    assert runtime.thread_neutral(thing) is thing

    def use():
        with library.Manager():
            return changes_thread()

    assert go(use).result() == moves_inside(library.manager) == covered


@pytest.mark.parametrize("thing", [3, None])
def test_thread_neutral_rejects_other_things(thing):
    with pytest.raises(TypeError):
        runtime.thread_neutral(thing)


def test_lock_os_thread_nests_and_unlocks_on_an_error():
    def nest():
        with runtime.lock_os_thread():
            with suppress(KeyError), runtime.lock_os_thread():
                throw(KeyError())
            still_locked = not changes_thread()
        return still_locked, changes_thread()

    assert go(nest).result() == (True, REWRITING)


def test_lock_os_thread_works_anywhere(place):
    def locked():
        with runtime.lock_os_thread():
            return changes_thread()

    assert place.run(locked) is False


def test_locked_thread_and_its_signal_mask_are_not_shared():
    def look(meeting):
        meeting.wait()
        return threading.get_native_id(), signal.SIGUSR1 in signal.pthread_sigmask(signal.SIG_BLOCK, [])

    def locked():
        count = min(runtime.stats().threads + 2, 100)  # Enough to need new threads.
        meeting = threading.Barrier(count)
        with runtime.lock_os_thread():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            seen = results([go(look, meeting) for _ in range(count)])
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
            return [
                (thread, masked) for thread, masked in seen if masked or thread == threading.get_native_id()
            ]

    assert go(locked).result() == []
