"""WaitGroup and ErrGroup: waiting for a number of goroutines, and for the first thing to go wrong."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, Final, Self, cast, final

from ftgo._core.arguments import whole_number
from ftgo._core.contexts import BACKGROUND, CancelContext, Context, new_cancel_context
from ftgo._core.declare import waits
from ftgo._core.errors import Canceled, GoroutineExit
from ftgo._core.failures import Failure
from ftgo._core.goroutine import FAILURE_TYPE, Goroutine, check_startable, new_g, prepare_call
from ftgo._core.locks import Guard
from ftgo._core.markers import BLOCKED, NEVER
from ftgo._core.native import current_machine, immortal
from ftgo._core.nodes import G, Node
from ftgo._core.processors import favour_children, make_runnable
from ftgo._core.root_cause import distinct_errors, root_cause
from ftgo._core.scopes import count_as_awake
from ftgo._core.state import Machine, this_machine
from ftgo._core.waitable import Operation, Waitable, append_node, remove_node
from ftgo._core.waiting import wait_on
from ftgo._core.words import acquire, release

if TYPE_CHECKING:
    from collections.abc import Callable

    from ftgo._core.arguments import Duration

__all__ = ["ErrGroup", "Group", "WaitGroup"]


@final
class AwaitGroup(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        cast(Group, source)._conclude(value)


@final
class Admit(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        return cast(ErrGroup, source)._start(value)


AWAIT_GROUP: Final[Operation] = immortal(AwaitGroup("group wait"))
ADMIT: Final[Operation] = immortal(Admit("ErrGroup.go at its limit", True))


@final
class Member(Goroutine[Any]):
    """The handle of a goroutine that a group started."""

    group: Group | None

    def _finish(self, outcome: Any) -> None:
        group, self.group = self.group, None
        assert group is not None
        if type(outcome) is FAILURE_TYPE:
            group._note(outcome)
        Goroutine._finish(self, outcome)
        group._leave()


class Group(Guard):
    # Guarded by the lock.
    pending: int

    @waits
    def wait(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits until all have ended, and then raises the first error, if there was one."""
        return self._wait(timeout, ctx)  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        return self

    def _wait(self, timeout: object, ctx: object) -> Any:
        outcome = wait_on(self, AWAIT_GROUP, None, timeout, ctx)
        if type(outcome) is G:
            favour_children()
        return outcome

    def _new_member(self, call: tuple[Any, ...]) -> G:
        member: Member = Member.__new__(Member)
        member.group = self
        return new_g(this_machine(), member, call[0], call[1], call[2], call[3], call[4], call[5])

    def _start(self, call: tuple[Any, ...]) -> object:
        g = self._new_member(call)
        member = g.handle
        make_runnable(g)
        return member

    def _note(self, failure: Any) -> None:
        """A member has failed."""

    def _leave(self) -> None:
        """A member has ended."""

    def _conclude(self, value: Any) -> None:
        """A wait for all of them is over."""


def raise_as_it_was(error: BaseException) -> None:
    """Raises a goroutine's exception without giving it the one being handled here as its context."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


@final
class Ignore(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        return None


OUTLAST_GROUP: Final[Operation] = immortal(Ignore("group wait"))


@final
class WaitGroup(Group):
    """A counter of unfinished work, and a way to wait until it is 0."""

    # Guarded by the lock: the first failure since the counter last rose from 0 after a wait.
    failure: Any
    was_waited: bool

    def __init__(self) -> None:
        Waitable.__init__(self)
        self.pending = 0
        self.failure = None
        self.was_waited = False

    def add(self, n: int = 1) -> None:
        """Raises ValueError, and changes nothing, if that would take the counter below 0."""
        self._add(whole_number(n, "n", -NEVER))

    def done(self) -> None:
        self._add(-1)

    def go[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Goroutine[R]:
        """Starts a goroutine that counts until it ends."""
        check_startable(fn)
        call = prepare_call(fn, args, kwargs)
        self._add(1)
        return self._start(call)  # type: ignore[return-value]

    @waits
    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None:
        # Ctrl-C and exits go on, and leave a goroutine's failure to be reported.
        if error is not None and not isinstance(error, Exception):
            return wait_on(self, OUTLAST_GROUP, None, None, None)  # type: ignore[no-any-return]
        return self._wait(None, None)  # type: ignore[no-any-return]

    def _add(self, change: int) -> None:
        stale = None
        acquire(self)
        before = self.pending
        fits: bool = -before <= change <= NEVER - before
        if fits:
            self.pending += change
            if self.pending == 0:
                while self._serve_receiver(self.failure):
                    self.was_waited = True
            elif self.was_waited:
                stale, self.failure, self.was_waited = self.failure, stale, False
        self._unlock()
        if not fits:
            raise ValueError(f"the WaitGroup's counter is {before}, so {change} cannot be added to it")

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if self.pending:
            return BLOCKED
        self.was_waited = True
        return self.failure

    def _note(self, failure: Any) -> None:
        acquire(self)
        if self.failure is None:
            self.failure = failure
        release(self)

    def _leave(self) -> None:
        try:
            self._add(-1)
        except ValueError as error:  # Someone has called done() for it.
            Failure(error, 0, None, 0).report()

    def _conclude(self, value: Any) -> None:
        if value is not None:
            raise value.see()


@final
class ErrGroup(Group):
    """Goroutines that work on one task. The first error cancels `ctx`, and `wait` raises it.

    At most `limit` run at once.
    """

    context: CancelContext
    limit: int
    # Guarded by the lock. `pending` counts the running and the held; `starters` wait in go().
    running: int
    held: deque[G] | None
    starters: Node | None
    failures: list[Any]

    def __init__(self, ctx: Context | None = None, *, limit: int | None = None) -> None:
        Waitable.__init__(self)
        if ctx is not None and not isinstance(ctx, Context):
            raise TypeError(f"ctx must be a Context or None, not {type(ctx).__name__}")
        self.limit = NEVER if limit is None else whole_number(limit, "limit", 1)
        self.context = new_cancel_context(BACKGROUND if ctx is None else ctx, NEVER, None)
        self.pending = self.running = 0
        self.held = None if limit is None else deque()
        self.starters = None
        self.failures = []

    @property
    def ctx(self) -> CancelContext:
        """Cancelled by the first error, and once a wait for the group is over."""
        return self.context

    @property
    def errors(self) -> list[BaseException]:
        """The distinct errors so far, earliest first, without the echoes of the group's own cancellation."""
        return distinct_errors(list(self.failures), self.context, self.context.parent)

    @waits
    def go[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Goroutine[R]:
        """Starts a goroutine. Raises the error of `ctx` if that is done.

        At the limit it waits; but called from one of the group's own goroutines, it queues the new one.
        """
        check_startable(fn)
        call = prepare_call(fn, args, kwargs)
        if self.limit != NEVER and self._is_member():
            return self._start_or_hold(call)  # type: ignore[return-value]
        return wait_on(self, ADMIT, call, None, self.context)  # type: ignore[no-any-return]

    def try_go[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Goroutine[R] | None:
        """Like `go`, but at the limit it starts nothing and returns None."""
        check_startable(fn)
        self.context.check()
        call = prepare_call(fn, args, kwargs)
        return self._start(call) if self._try(ADMIT, call) else None  # type: ignore[return-value]

    @waits
    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None:
        if error is not None and not isinstance(error, GoroutineExit):
            failure = Failure(error, 0, None, 0)
            failure.see()
            self._note(failure)
        return self._wait(None, None)  # type: ignore[no-any-return]

    def _is_member(self) -> bool:
        m = cast("Machine | None", current_machine())
        if m is None or m.goroutine is None or type(m.goroutine.handle) is not Member:
            return False
        member: Member = m.goroutine.handle
        return member.group is self

    def _start_or_hold(self, call: tuple[Any, ...]) -> object:
        self.context.check()
        g = self._new_member(call)
        member = g.handle
        acquire(self)
        admitted: bool = self._attempt(ADMIT, None) is not BLOCKED
        if not admitted:
            assert self.held is not None
            self.pending += 1
            self.held.append(g)
            count_as_awake(g, -1)
        release(self)
        if admitted:
            make_runnable(g)
        return member

    def _attempt(self, operation: Operation, value: Any) -> Any:
        if not operation.sending:
            return BLOCKED if self.pending else None
        if self.running >= self.limit:
            return BLOCKED
        self.running += 1
        self.pending += 1
        return value

    def _enqueue(self, node: Node) -> None:
        if node.operation is ADMIT:
            self.starters = append_node(self.starters, node)
        else:
            self.receivers = append_node(self.receivers, node)

    def _dequeue(self, node: Node) -> None:
        if node.operation is ADMIT:
            self.starters = remove_node(self.starters, node)
        else:
            self.receivers = remove_node(self.receivers, node)

    def _undo(self, operation: Operation, value: Any) -> None:
        if operation.sending and (g := self._pass_place_on()) is not None:
            make_runnable(g)

    def _note(self, failure: Any) -> None:
        self.failures.append(failure)
        if self.context.outcome is BLOCKED:
            self.context._cancel(Canceled, distinct_errors([failure], None, None)[0])

    def _leave(self) -> None:
        acquire(self)
        g = self._pass_place_on()
        self._unlock()
        if g is not None:
            if self.context._is_done():
                g.task, g.value = self.context.check, ()
            make_runnable(g)

    def _pass_place_on(self) -> G | None:
        """Gives up one running place, and returns the held goroutine that now has it, if any."""
        self.pending -= 1
        if self.held:
            g: G = self.held.popleft()
            count_as_awake(g, 1)
            return g
        self.running -= 1
        # If the context is done, starters are about to hear of it.
        while self.context.outcome is BLOCKED and (node := self.starters) is not None:
            if self._claim_first(node):
                self._hand_over(node, self._attempt(ADMIT, node.value))
                break
        while not self.pending and self._serve_receiver(None):
            pass
        return None

    def _conclude(self, value: Any) -> None:
        self.context._cancel(Canceled, None)
        if self.failures:
            raise_as_it_was(root_cause(list(self.failures), self.context, self.context.parent))
