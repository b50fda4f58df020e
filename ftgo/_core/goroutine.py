"""Starting goroutines, and the handles that hold their results."""

from __future__ import annotations

from contextvars import Context as VariableContext
from contextvars import copy_context
from functools import partial
from sys import modules
from types import FunctionType, GenericAlias
from typing import TYPE_CHECKING, Any, Final, NoReturn, cast, final

from ftgo._core.declare import waits
from ftgo._core.failures import Failure
from ftgo._core.hooks import hooks
from ftgo._core.markers import BLOCKED
from ftgo._core.native import (
    address,
    caller_code,
    code_flags,
    disown,
    has_context,
    has_finalizer,
    immortal,
    pin,
)
from ftgo._core.nodes import G
from ftgo._core.places import PACKAGE_FOLDER
from ftgo._core.probes import probes
from ftgo._core.processors import favour_children, make_runnable
from ftgo._core.scopes import Scope, join_scope, scope_for_child, scope_of
from ftgo._core.shuffle import maybe_stall
from ftgo._core.state import Machine, sched, this_machine
from ftgo._core.waitable import Event, Operation, Waitable
from ftgo._core.waiting import in_loop, wait_on
from ftgo._core.words import acquire, add, load

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context

__all__ = ["Goroutine", "go", "prepare_goroutine", "require_plain_function", "start_prepared"]

# CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR.
LAZY_BODY: Final[int] = 0x20 | 0x80 | 0x200
# A thread reserves this many ids at a time, so that the counter is seldom shared.
ID_BLOCK: Final[int] = 1024
OWN_FOLDER: Final[str] = immortal(PACKAGE_FOLDER)
# Filled in once `decimal` has been imported.
DECIMAL_VARIABLE: Final[list[Any]] = immortal([])
FAILURE_TYPE: Final[object] = Failure


@final
class Collect(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        outcome = cast(Event, source).outcome
        if type(outcome) is FAILURE_TYPE:
            raise outcome.see()
        return outcome


COLLECT: Final[Operation] = immortal(Collect("goroutine result"))
JOIN: Final[Operation] = immortal(Operation("goroutine wait"))


class Goroutine[R](Event):
    """The handle that `go` returns. The goroutine runs whether or not the handle is kept."""

    # Interpreted on 3.13, a dict would belong to the starting thread, and keep a failure unreported while that sleeps.
    __slots__ = ("outcome",)

    number: int

    def __init__(self) -> None:
        raise TypeError("a Goroutine is started with go(fn, ...)")

    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    @waits
    def result(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> R:
        """Waits for the goroutine to end, and returns its value or raises its exception."""
        return self._join(COLLECT, timeout, ctx)  # type: ignore[no-any-return]

    @waits
    def wait(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits for the goroutine to end, and does not raise its exception."""
        return self._join(JOIN, timeout, ctx)  # type: ignore[no-any-return]

    def __await__(self) -> Generator[Any, None, R]:
        """From asyncio, the same as `result`. Cancelling the await leaves the goroutine running."""
        return in_loop().wait_in_loop(self, COLLECT, None, None, None).__await__()  # type: ignore[no-any-return]

    def done(self) -> bool:
        return self.outcome is not BLOCKED

    @property
    def id(self) -> int:
        """A number that no other goroutine of this process has."""
        return self.number

    def __repr__(self) -> str:
        return f"<Goroutine {self.number}{'' if self.outcome is BLOCKED else ', done'}>"

    def _join(self, operation: Operation, timeout: object, ctx: object) -> Any:
        outcome = wait_on(self, operation, None, timeout, ctx)
        if type(outcome) is G:
            favour_children()
        return outcome

    def _selected(self, value: Any, index: object) -> tuple[Any, Any, bool]:
        return index, self, True

    def _finish(self, outcome: Any) -> None:
        if has_finalizer(outcome):
            disown(outcome)
        acquire(self)
        self._set(outcome)
        self._unlock()

    def _failure(self, error: BaseException, g: G) -> object:
        disown(self)  # The failure is reported when the handle goes, whichever thread drops it.
        return Failure(error, self.number, g.site_code, g.site_offset)


def go[**P, R](fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Goroutine[R]:
    """Starts `fn(*args, **kwargs)` in a goroutine, with a copy of the caller's context variables."""
    check_startable(fn)
    if not sched.started:
        hooks.start()
    m = this_machine()
    code = caller_code(OWN_FOLDER, m.site_offset)
    task = partial(fn, **kwargs) if kwargs else fn
    handle = spawn(m, task, args, context_for_child(), code, load(m.site_offset), scope_of(m))
    if probes.shuffle is not None:
        maybe_stall(m)
    return handle


def prepare_call(fn: Any, args: object, kwargs: Any) -> tuple[Any, ...]:
    """What `go` would take from its caller now, for a goroutine that starts later."""
    if not sched.started:
        hooks.start()
    m = this_machine()
    code = caller_code(OWN_FOLDER, m.site_offset)
    task = partial(fn, **kwargs) if kwargs else fn
    return task, args, context_for_child(), code, load(m.site_offset), scope_for_child(m)


def spawn_call(m: Machine, call: tuple[Any, ...]) -> None:
    if not sched.started:
        hooks.start()
    spawn(m, call[0], call[1], None if call[2] is None else call[2].copy(), call[3], call[4], call[5])


def prepare_goroutine(fn: Callable[..., object], /, *args: object) -> object:
    """The first half of `go`, for `start_prepared` to finish."""
    return prepare_call(fn, args, None)


def start_prepared(call: Any) -> None:
    spawn_call(this_machine(), call)


def require_plain_function(fn: object) -> None:
    """Raises the TypeError that `go(fn)` would."""
    check_startable(fn)


def check_startable(fn: Any) -> None:
    flags = code_flags(fn)
    if flags < 0:
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {type(fn).__name__}")
        flags = max(code_flags(type(fn).__call__), 0)
        if isinstance(fn, partial):
            check_startable(fn.func)
    if flags & LAZY_BODY:
        refuse_lazy(fn)


def refuse_lazy(fn: object) -> NoReturn:
    raise TypeError(
        f"fn must be a plain function: calling {getattr(fn, '__qualname__', fn)} only makes a generator or "
        "coroutine, whose body would never run"
    )


def context_for_child() -> object:
    return separate(copy_context()) if has_context() else None


def separate(context: Any) -> object:
    """Gives a copied context a `decimal` context of its own. That is mutable, and each thread has its own."""
    if not DECIMAL_VARIABLE:
        get_context = getattr(modules.get("decimal"), "getcontext", None)
        if get_context is None:
            return context
        empty = VariableContext()
        empty.run(get_context)
        DECIMAL_VARIABLE.extend(list(empty) or [None])
    variable = DECIMAL_VARIABLE[0]
    if variable is not None and variable in context:
        context.run(variable.set, context[variable].copy())
    return context


def spawn(
    m: Machine, task: Any, args: Any, context: object, code: Any, offset: int, scope: Scope | None
) -> Goroutine[Any]:
    handle: Goroutine[Any] = Goroutine.__new__(Goroutine)
    make_runnable(new_g(m, handle, task, args, context, code, offset, scope))
    return handle


def new_g(
    m: Machine,
    handle: Goroutine[Any],
    task: Any,
    args: Any,
    context: object,
    code: Any,
    offset: int,
    scope: Scope | None,
) -> G:
    if m.next_id == m.last_id:
        m.last_id = add(sched.ids, ID_BLOCK)
        m.next_id = m.last_id - ID_BLOCK
        pin_if_hot(m, task, code)
    m.next_id += 1
    handle.receivers = handle.to_wake = None
    handle.outcome, handle.number = BLOCKED, m.next_id
    g = cast(G, m.free_gs.take())
    g.site_code, g.site_offset, g.since = code, offset, address(args)
    g.task, g.value, g.thread_state, g.handle, g.fresh = task, args, context, handle, True
    # It is likely to run on another thread, whose last reference would otherwise be sent back here to be dropped.
    if m.goroutine is None or (sched.procs > 1 and load(sched.backlog.size)):
        disown(handle)
        disown(args)
        disown(context)
        if m.goroutine is None:
            disown_parts(task, args)
    if scope is not None:
        join_scope(g, scope)
    m.started += 1
    m.operations += 1
    return g


def disown_parts(task: object, args: tuple[Any, ...]) -> None:
    disown(task)
    for argument in args:
        disown(argument)


def pin_if_hot(m: Machine, task: Any, site: Any) -> None:
    """Stops every P from writing the reference counts of a function that is started again and again.

    That keeps it for good, so it is only done to code from a file, which its module keeps anyway.
    """
    if address(site) == m.sampled_site and site is not None and not site.co_filename.startswith("<"):
        pin(site)
        if type(task) is FunctionType and not task.__code__.co_filename.startswith("<"):
            pin(task)
    m.sampled_site = address(site)


immortal(go)
