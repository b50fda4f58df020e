"""The exceptions that the core raises."""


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
