"""Comparing a function's twin with the function itself."""

import traceback
from pathlib import Path

import ftgo
from ftgo import go, runtime
from tests.support import REWRITING

PACKAGE = str(Path(ftgo.__file__).parent)
# Runs allowed for the tracer to learn every site on the way to a wait.
LEARNING_RUNS = 5


def user_frames(error):
    """The traceback without ftgo's frames. Compiled ones carry a path relative to the project."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith((PACKAGE, "ftgo/"))]


def describe(error, skip=0):
    """All that a user can see of an exception, as JSON data, less the first `skip` frames."""
    if error is None:
        return None
    return {
        "error": f"{type(error).__name__}: {error}",
        "frames": [f"{Path(f.filename).name}:{f.lineno} {f.name}" for f in user_frames(error)[skip:]],
        "cause": describe(error.__cause__),
        "context": describe(error.__context__),
        "suppress_context": error.__suppress_context__,
        "members": [describe(member) for member in getattr(error, "exceptions", ())],
    }


def assert_light(fn, expected):
    """`fn` returns `expected` in a goroutine each time, and soon does so without any bound wait."""
    for _ in range(LEARNING_RUNS):
        before = runtime.stats().bound_waits
        assert go(fn).result() == expected
        if not REWRITING or runtime.stats().bound_waits == before:
            return
    raise AssertionError("its waits are still bound")
