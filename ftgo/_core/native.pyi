"""The native module: what Python cannot say. Its source is in the folder `c`. Nothing here checks types."""

from collections.abc import Callable
from types import CodeType
from typing import Any

# Atomic words. Every operation is sequentially consistent but `publish`, which is a store with release order.

class Word:
    """A signed 64-bit word, at first 0."""

class LoneWord(Word):
    """A word with a cache line to itself."""

class Flag(LoneWord):
    """A word that C code reads, whatever the supplier of the others."""

def load(word: Word, /) -> int: ...
def store(word: Word, value: int, /) -> None: ...
def publish(word: Word, value: int, /) -> None: ...
def swap(word: Word, value: int, /) -> int: ...
def add(word: Word, amount: int, /) -> int:
    """Returns the new value."""

def fetch_or(word: Word, mask: int, /) -> int:
    """Returns the old value."""

def compare_and_swap(word: Word, old: int, new: int, /) -> bool: ...
def relax() -> None:
    """One pause in a spin loop."""

def clock() -> int:
    """The same as time.monotonic_ns()."""

# Locks and sleeping.

class Lock: ...

def acquire(lock: Lock, /) -> None: ...
def release(lock: Lock, /) -> None: ...
def holds_lock() -> bool: ...
def reset_lock(lock: Lock, /) -> None: ...
def grant(permit: Word, /) -> None: ...
def await_permit(permit: Word, deadline: int, /) -> None:
    """Sleeps until the permit is granted, the clock reaches `deadline`, or a signal arrives."""

def await_permit_or_events(permit: Word, deadline: int, epoll: int, bell: int, /) -> bool:
    """The same, but also until an epoll has events, and returns whether it has. One thread at a time may."""

# References.

def immortal[T](thing: T, /) -> T:
    """Ends reference counting for an object that no other thread has seen, and hides it from the collector."""

def address(thing: object, /) -> int: ...
def at_address(address: int, /) -> Any:
    """The immortal object at `address`."""

def peek(slots: list[Any], index: int, /) -> Any:
    """Reads a list of immortal objects that is never resized."""

def borrow(items: tuple[Any, ...], index: int, /) -> Any:
    """An item, with no write to its reference count. Compiled, that is a bare pointer, to `cast` at each use."""

def poke(slots: list[Any], index: int, item: object, /) -> None:
    """Writes to such a list."""

def copy_slot(target: list[Any], index: int, source: list[Any], source_index: int, /) -> None:
    """`poke` of a `peek`, which reads nothing of the item."""

def prefetch(slots: list[Any], index: int, /) -> None:
    """Starts to bring an item of such a list into the cache."""

def prefetch_at(address: int, /) -> None:
    """The same for any address, valid or not."""

def exchange(slots: list[Any], index: int, item: object, /) -> Any:
    """Replaces an item without the list's lock, and returns the old one."""

def disown(thing: object, /) -> None:
    """Gives up this thread's bias on an object, so that whichever thread drops it last frees it at once."""

def pin(thing: object, /) -> None:
    """On 3.14, makes a code object or a top-level function immortal, as 3.13 does itself. Any thread may."""

def shard_get(shards: int, index: int, key: object, default: object, /) -> Any:
    """`shards[index].get(key, default)` for the tuple at an address, counting no reference to it or the shard."""

def special_method(thing: object, name: str, /) -> Any:
    """A method of its type, bound as the interpreter binds `__enter__`; or None."""

def has_finalizer(thing: object, /) -> bool: ...

# Threads.

# Twins call checkpoint() while this is true. It is an int, changed in place, since the interpreter tests one inline.
ATTENTION: int

def set_attention(wanted: bool, /) -> None: ...
def current_machine() -> Any: ...
def set_current_machine(machine: object, /) -> None: ...
def thread_handles() -> tuple[int, int]:
    """This thread's interpreter state (0 if it is ending), and the id that marks the objects it owns, if any."""

def is_attached(state: int, /) -> bool: ...
def has_chores(state: int, /) -> bool:
    """Whether that thread has objects to free, or signal handlers to run, when it next runs Python."""

def do_chores() -> None:
    """Does them for this thread, but starts no collection."""

def hide_from_tools(hidden: bool, /) -> None:
    """Stops or resumes the events that tracers and profilers get from this thread."""

def drop_on_thread(owner: int, make_token: Callable[[], object], /) -> None:
    """Makes an object and drops it as if `owner` had made it, so that CPython finalizes it on that thread.

    On a build with the GIL, that is always the main thread.
    """

def reserve_threads() -> None:
    """Grows CPython's table of threads. Doing so stops the world, and so waits for every long C call."""

def unlock_world() -> None:
    """For a forked child. On 3.13, a thread that was about to stop the world leaves CPython's lock for that held."""

def take_thread_state() -> object:
    """Removes the context, thread-locals and hooks from this thread, and returns them; None if it has none."""

def put_thread_state(saved: object, /) -> None:
    """Installs what `take_thread_state` returned, or a context."""

def has_context() -> bool:
    """Whether any context variable is set."""

ONE_RLOCK: int

def install_watchers(judge: Callable[[str], int], rlock: type, thread_module: object, /) -> None: ...
def watch_thread(ties: Word | None, /) -> None:
    """Has the watchers record this thread's ties in a word: see watch.c."""

# Frames, and calls that may wait: see calls.c.

class Marker:
    def __invert__(self) -> Any: ...

class Primitive:
    def __init__(self, start: Callable[..., object], /) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Detour(tuple[Any, ...]):
    """A first phase's answer that means: call this plain function with these arguments instead."""

PARK: Marker
SPREAD: Marker
MODE_PROBE: int
MODE_ENTRY: int
call_site: Callable[..., Any]
probe_site: Callable[..., Any]
call_entry: Callable[..., Any]

def call_with(function: Callable[..., Any], first: object, rest: tuple[Any, ...], /) -> Any:
    """`function(first, *rest)`, without building a tuple."""

def resume(twin: object, value: object, if_suspended: object, /) -> Any: ...
def code_flags(function: object, /) -> int:
    """The co_flags of a Python function or method; -1 for anything else."""

def caller_code(skipped_folder: str, offset: Word, /) -> CodeType | None:
    """The innermost running code from outside a folder. Its f_lasti is left in `offset`."""

def set_bound_driver(goroutine: type, waiter: type, wait_bound: Callable[[Any], object], /) -> None: ...
def has_observer() -> bool:
    """Whether a debugger or profiler is on, so that calls do not go to twins."""

def set_resolver(resolve: Callable[..., tuple[Any, tuple[Any, ...], dict[str, Any]]], /) -> None: ...
def get_verdict(code: CodeType, default: object, /) -> object: ...
def set_verdict(code: CodeType, verdict: CodeType | bool | None, /) -> None: ...
def set_constant(code: CodeType, index: int, value: object, /) -> None:
    """Replaces one immortal constant with another, under frames that are running."""
