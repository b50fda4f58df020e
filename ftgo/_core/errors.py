"""The exceptions that the core raises."""

from typing import NoReturn


class ChanClosed(Exception):
    """A send or close on a closed channel, or a receive from one that is closed and drained."""

    __module__ = "ftgo"


class ChanFailed(Exception):
    """A receive from a drained channel that was closed with a cause, which is this error's `__cause__`."""

    __module__ = "ftgo"


class GoroutineExit(BaseException):
    """Raised by `goexit()` to unwind a goroutine."""

    __module__ = "ftgo.runtime"


class Deadlock(Exception):
    """Raised in the main thread's wait when nothing can ever wake it."""

    __module__ = "ftgo"


class ContextError(Exception):
    """A context is done. It is not a TimeoutError, so that a loop which retries on those cannot swallow it."""

    __module__ = "ftgo.context"


class Canceled(ContextError):
    """The context was cancelled."""

    __module__ = "ftgo.context"


class DeadlineExceeded(ContextError):
    """The context's deadline has passed."""

    __module__ = "ftgo.context"


def refuse_copy(thing: object) -> NoReturn:
    raise TypeError(f"a {type(thing).__name__} cannot be copied or pickled; share the object itself")
