"""Ways to order events, to run code in each place that can wait, and to run it in a new process."""

import gc
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import tracemalloc
from concurrent.futures import Future
from pathlib import Path

import ftgo.time
from ftgo import Chan, go, runtime

ROOT = Path(__file__).parent.parent
REWRITING = os.environ.get("FTGO_REWRITE") != "0"

# Seconds after which something that must happen is taken to have hung. Passing tests never wait it out.
PATIENCE = 30
# A duration that a test lets expire, and one that never does.
BRIEF = 0.005
NEVER = 3600


def until(condition):
    """Poll from a thread for something that no channel announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up polling; {runtime.stats()}"
        time.sleep(0.0002)


def settle():
    """Return once every live goroutine is in a wait."""
    until(lambda: (stats := runtime.stats()).waiting == stats.goroutines)


def parked(fn, *args, **kwargs):
    """Start a goroutine and return it once it waits."""
    goroutine = go(fn, *args, **kwargs)
    settle()
    assert not goroutine.done(), "it ended without waiting"
    return goroutine


def results(goroutines):
    return [goroutine.result() for goroutine in list(goroutines)]


def pause(value=None):
    """Really wait, as briefly as possible, and return `value`."""
    ftgo.time.sleep(1e-5)
    return value


def iterate(source):
    """As `list`, but with a `for` loop, whose waits can be light."""
    return [item for item in source]  # noqa: C416


def throw(error):
    raise error


def filled(*items, cap=None):
    channel = Chan(len(items) if cap is None else cap)
    for item in items:
        channel.send(item)
    return channel


def closed(*items, cause=None):
    channel = filled(*items)
    channel.close(cause)
    return channel


class Thing:
    """An object with identity that can be weakly referenced."""


def assert_freed(reference):
    """Collect too: an object dropped on a thread that did not make it is otherwise freed late."""
    until(lambda: reference() is None or (gc.collect(), reference())[1] is None)


def retained(fn, *args):
    """Bytes that test code allocated during the call and that are still in use, its result included."""
    tracemalloc.start(12)
    try:
        _result = fn(*args)
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    own = snapshot.filter_traces([tracemalloc.Filter(True, f"{ROOT}/tests/*", all_frames=True)])
    return sum(trace.size for trace in own.traces)


def in_thread(fn, *args):
    """Start a plain thread and return a future for its outcome."""
    future = Future()

    def run():
        try:
            future.set_result(fn(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def bound(fn, *args):
    """Call `fn` below a generator, which has no twin, so that its waits keep their thread."""

    def generator():
        yield fn(*args)

    return next(generator())


def spin_until(condition):
    """Keep the P, making no ftgo call."""
    while not condition():
        pass


def changes_thread():
    """Wait while another goroutine sits on this thread, and say whether the caller moved. Needs a single P.

    It tries again because a wait is bound until the tracer has learned of it, and preemption can interfere.
    """

    def squat(turns):
        turns.send(None)
        turns.recv_ok()

    before = threading.get_native_id()
    for _ in range(20):
        turns = Chan()
        go(bound, squat, turns)
        turns.recv()
        turns.close()
        if threading.get_native_id() != before:
            return True
    return False


def is_asleep(native_id):
    stat = Path(f"/proc/self/task/{native_id}/stat")
    return not stat.exists() or stat.read_text().rpartition(")")[2].split()[0] == "S"


class GoroutinePlace:
    def __init__(self, *wrapper):
        self.wrapper = wrapper

    def run(self, fn):
        return go(*self.wrapper, fn).result()

    def run_released_by(self, wait, release):
        """Call `wait`, check that it blocks, call `release` elsewhere, and give the outcome of `wait`."""
        goroutine = parked(*self.wrapper, wait)
        release()
        return goroutine.result()


class ThreadPlace:
    def __init__(self, run):
        self.run = run

    def run_released_by(self, wait, release):
        """As for goroutines, but only the OS can hint that a thread waits, so `release` may come early."""
        releasing = threading.Event()

        def release_when_asleep(native_id):
            until(lambda: is_asleep(native_id))
            releasing.set()
            release()

        def body():
            releaser = in_thread(release_when_asleep, threading.get_native_id())
            try:
                return wait()
            finally:
                waited = releasing.is_set()
                releaser.result()
                assert waited, "it ended without waiting"

        return self.run(body)


PLACES = {
    "light": GoroutinePlace(),
    "bound": GoroutinePlace(bound),
    "main": ThreadPlace(lambda fn: fn()),
    "thread": ThreadPlace(lambda fn: in_thread(fn).result()),
}

PRELUDE = "import os, sys, threading, time, ftgo, ftgo.time; from ftgo import Chan, go, runtime, select\n"


def run_python(*arguments, env=None, prefix=(), status=0):
    """Run a new interpreter and check its exit status. A value of None in `env` unsets that variable."""
    path = os.pathsep.join([str(Path(ftgo.__file__).parent.parent), str(ROOT)])
    merged = {**os.environ, "PYTHONPATH": path, "PYTHON_COLORS": "0", **(env or {})}
    process = subprocess.run(
        [*prefix, sys.executable, *arguments],
        env={name: value for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert process.returncode == status, f"status {process.returncode}\n{process.stdout}\n{process.stderr}"
    return process


def run_script(source, **options):
    """Run `source` as script.py, with PRELUDE on the line before it."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(PRELUDE + textwrap.dedent(source).lstrip("\n"))
        return run_python(str(script), **options)


def output_of(source, **options):
    """What a script prints. It must write nothing to standard error."""
    process = run_script(source, **options)
    assert process.stderr == ""
    return process.stdout
