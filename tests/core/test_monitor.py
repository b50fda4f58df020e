"""Hand-off, preemption, and the making and retiring of threads."""

import queue
import socket
import threading
import time
from pathlib import Path

import pytest

from ftgo import Chan, go, runtime
from tests.support import PATIENCE, bound, output_of, pause, results, settle, spin_until, until

pytestmark = pytest.mark.usefixtures("one_proc")
linux_only = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")


@pytest.fixture(params=["lock", "queue", "socket", "sleep"])
def blocker(request):
    """A call that blocks without telling the runtime, and one that lets one such call return."""
    semaphore, items, (reader, writer) = threading.Semaphore(0), queue.SimpleQueue(), socket.socketpair()
    woken = []
    with reader, writer:
        yield {
            "lock": (semaphore.acquire, semaphore.release),
            "queue": (items.get, lambda: items.put(None)),
            "socket": (lambda: reader.recv(1), lambda: writer.send(b"x")),
            "sleep": (lambda: spin_until(lambda: time.sleep(0.05) or woken), lambda: woken.append(True)),
        }[request.param]


def test_blocking_calls_hand_off_the_proc(blocker):
    block, release = blocker
    arrived, before = Chan(20), runtime.stats().handoffs

    def call(number):
        arrived.send(None)
        block()
        return pause(number)

    callers = [go(call, number) for number in range(20)]
    for _ in callers:
        arrived.recv()
    go(lambda: [release() for _ in callers])
    assert results(callers) == list(range(20))
    assert runtime.stats().handoffs > before


def test_goroutines_queued_behind_a_blocked_one_run_once_each():
    def parent():
        ran = queue.SimpleQueue()
        for number in range(600):
            go(ran.put, number)
            if number % 20 == 0:
                time.sleep(1e-4)  # So that the P is taken at about the time of a push.
        return sorted([ran.get(timeout=PATIENCE) for _ in range(600)])

    assert results(go(parent) for _ in range(4)) == [list(range(600))] * 4


def loop_in_twin(stop):
    pause()
    while not stop:
        pass


def loop_never_rewritten(stop):
    bound(spin_until, stop.__len__)


def recursion(stop, depth=100):
    return stop or (depth and (recursion(stop, depth - 1) or recursion(stop, depth - 1)))


def loop_after_hand_off(stop):
    time.sleep(0.03)
    spin_until(stop.__len__)


@pytest.mark.parametrize("spin", [loop_in_twin, loop_never_rewritten, recursion, loop_after_hand_off])
def test_busy_goroutines_are_preempted(spin):
    stop, before = [], runtime.stats().preemptions
    spinners = [go(spin, stop) for _ in range(3)]
    try:
        until(lambda: runtime.stats().preemptions > before + 6)
        assert go(lambda: pause("served")).result(timeout=PATIENCE) == "served"
    finally:
        stop.append(True)
    results(spinners)


def test_preempted_goroutine_keeps_its_thread():
    def spin(goal):
        pause()
        threads = set()
        while runtime.stats().preemptions < goal:
            threads.add(threading.get_native_id())
        return len(threads)

    goal = runtime.stats().preemptions + 10
    assert max(results(go(spin, goal) for _ in range(3))) == 1


def test_fresh_goroutines_start_however_many_are_preempted(procs):
    procs(2)
    started = []
    results(go(lambda: (started.append(None), spin_until(lambda: len(started) == 24))) for _ in range(24))


@linux_only
@pytest.mark.parametrize(
    ("call", "release"),
    [
        ("libc.read(reader, word, 1)", "os.write(writer, b'x')"),
        ("libc.pthread_spin_lock(word)", "libc.pthread_spin_unlock(word)"),
        ("any(iter(stop.__len__, None))", "None"),
    ],
    ids=["blocked", "computing detached", "computing attached"],
)
def test_others_run_and_are_preempted_beside_a_long_c_call(call, release):
    source = f"""
        import ctypes, gc
        from tests.support import pause, results, spin_until, until
        gc.disable()  # A collection would wait for the attached call, under plain threads too.
        runtime.gomaxprocs(1)
        libc, word, (reader, writer) = ctypes.CDLL(None), ctypes.create_string_buffer(8), os.pipe()
        libc.pthread_spin_init(word, 0)
        libc.pthread_spin_lock(word)
        stop, entered = [], []
        go(pause).wait()
        runtime.stats()  # So would the imports of these first calls.
        caller = go(lambda: (entered.append(True), {call}))
        until(lambda: entered)
        before = runtime.stats().preemptions
        spinners = [go(spin_until, stop.__len__) for _ in range(2)]
        until(lambda: runtime.stats().preemptions > before + 4)
        go(pause).wait()
        print(caller.done())
        go(lambda: (stop.append(True), {release}))
        results([caller, *spinners])
    """
    assert output_of(source) == "False\n"


@pytest.mark.parametrize(
    ("limit", "mention"),
    [("runtime.max_threads(4)", "max_threads"), ("threading.stack_size(1 << 60)", "refuse")],
    ids=["max_threads", "the OS refuses"],
)
def test_blocking_calls_queue_for_threads_with_one_warning(limit, mention):
    source = f"""
        import warnings
        from tests.support import results, until
        runtime.gomaxprocs(2)
        caught, (reader, writer) = [], os.pipe()
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: caught.append(message)
        def hog(number):
            os.read(reader, 1)
            time.sleep(0.002)
            return number, threading.get_native_id()
        go(int).wait()
        {limit}
        hogs = [go(hog, number) for number in range(30)]
        until(lambda: caught)
        os.close(writer)
        numbers, threads = zip(*results(hogs))
        print(numbers == tuple(range(30)), len(set(threads)) <= 4, len(caught), repr(caught[0]))
    """
    text = output_of(source)
    assert text.startswith("True True 1 RuntimeWarning")
    assert mention in text
    assert "script.py" in text


@pytest.mark.parametrize(
    ("limit", "lift"),
    [
        ("runtime.max_threads(2)", "runtime.max_threads(100)"),
        ("threading.stack_size(1 << 60)", "threading.stack_size(0)"),
    ],
    ids=["max_threads", "the OS refuses"],
)
def test_queued_goroutines_start_once_threads_can_be_had(limit, lift):
    source = f"""
        import warnings
        from tests.support import results
        runtime.gomaxprocs(2)
        warned, meeting = threading.Event(), threading.Barrier(10)
        warnings.showwarning = lambda *_: warned.set()
        go(int).wait()
        {limit}
        guests = [go(meeting.wait) for _ in range(10)]
        warned.wait()
        {lift}
        print(sum(results(guests)))
    """
    assert output_of(source) == "45\n"


@pytest.mark.parametrize("lose", ["spin_until(lambda: runtime.stats().preemptions)", "time.sleep(0.05)"])
def test_goroutine_that_loses_its_proc_inside_thread_start_gets_it_back(lose):
    # Thread.start() holds this lock for a moment, and every new M needs it.
    source = f"""
        from tests.support import spin_until
        runtime.gomaxprocs(1)
        def holder():
            with threading._active_limbo_lock:
                other = go(int, "7")
                {lose}
            return other.result()
        print(go(holder).result())
    """
    assert output_of(source) == "7\n"


def test_busy_goroutines_take_turns_at_the_cap():
    source = """
        from tests.support import results, spin_until, until
        runtime.gomaxprocs(1)
        runtime.max_threads(2)
        stop = []
        goroutines = [go(spin_until, stop.__len__) for _ in range(6)]
        until(lambda: runtime.stats().preemptions > 4)
        print(runtime.stats().threads)
        stop.append(True)
        results(goroutines)
    """
    assert output_of(source, env={"PYTHONWARNINGS": "ignore::RuntimeWarning"}) == "2\n"


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (-1, ValueError), (2.5, TypeError)])
def test_bad_max_threads_changes_nothing(n, error):
    with pytest.raises(error):
        runtime.max_threads(n)
    assert runtime.max_threads() == 10_000


@linux_only
def test_surplus_threads_retire():
    with Chan() as gate:
        holders = [go(bound, lambda: (gate.recv_ok(), threading.get_native_id())[1]) for _ in range(40)]
        settle()
    tasks = {Path(f"/proc/self/task/{thread}") for thread in results(holders)}
    assert len(tasks) == 40
    until(lambda: runtime.stats().threads < 10 and sum(task.exists() for task in tasks) < 10)
    meeting = threading.Barrier(15)
    assert sorted(results(go(meeting.wait) for _ in range(15))) == list(range(15))


@pytest.mark.parametrize(
    "steps",
    [
        "go(make).wait(); until(lambda: runtime.stats().idle_procs == 1); print(drop())",
        "parked(bound, lambda: (make(), select())); print(go(drop).result())",
        "make(); print(go(lambda: (until(lambda: is_asleep(os.getpid())), drop())[1]).result())",
    ],
    ids=["idle thread", "bound wait, dropped by a goroutine", "waiting main thread"],
)
def test_object_dropped_elsewhere_is_freed_while_its_maker_sleeps(steps):
    source = f"""
        import gc, queue
        from tests.support import PATIENCE, bound, is_asleep, parked, until
        gc.disable()
        runtime.gomaxprocs(1)
        held, freed = [], queue.SimpleQueue()
        class Resource:
            def __del__(self):
                freed.put("freed")
        def make():
            held.append(Resource())
        def drop():
            time.sleep(0.05)  # Long enough for the monitor to have gone to sleep.
            held.clear()
            return freed.get(timeout=PATIENCE)
        {steps}
    """
    assert output_of(source) == "freed\n"
