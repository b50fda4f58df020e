"""For primitives in plain Python, whose one wait may be several of the core's."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from ftgo._core.arguments import seconds_of
from ftgo._core.contexts import Context
from ftgo._core.errors import refuse_copy
from ftgo._core.timers import now

if TYPE_CHECKING:
    from ftgo._core.arguments import Duration


class Limits:
    """The `timeout=` and `ctx=` of one call. Making it checks both, and raises if the context is done."""

    __slots__ = ("ctx", "end")

    def __init__(self, timeout: Duration | None, ctx: Context | None) -> None:
        self.end = None if timeout is None else now() + seconds_of(timeout, "timeout")
        if ctx is not None:
            if not isinstance(ctx, Context):
                raise TypeError(f"ctx must be a Context or None, not {type(ctx).__name__}")
            ctx.check()
        self.ctx = ctx

    def left(self) -> float | None:
        """The `timeout=` for the next wait."""
        return None if self.end is None else self.end - now()


class Shared:
    """A base for objects that make no sense as a copy."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        refuse_copy(self)
