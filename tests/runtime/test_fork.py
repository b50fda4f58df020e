"""The child of a fork has an empty, working runtime, and the parent is undisturbed."""

import pytest

from tests.support import output_of

QUIET = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # Python warns of any fork beside threads.


@pytest.mark.parametrize(
    ("fork", "alive"), [("fork()", 0), ("go(fork).result()", 1)], ids=["main", "goroutine"]
)
def test_fork_while_goroutines_are_busy(fork, alive):
    source = f"""
        import signal
        from tests.support import PATIENCE, bound, pause, results, spin_until
        runtime.gomaxprocs(2)
        stop, gate, ball = [], Chan(), Chan()
        def chatter():
            while select(gate, ball, ball.sending(None))[0]:
                go(pause).wait()
        def fork():
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            signal.alarm(PATIENCE)
            inherited = runtime.num_goroutine()
            meeting, done = threading.Barrier(3), []
            spinners = [go(spin_until, lambda: done) for _ in range(3)]
            seats = results(go(lambda: pause(meeting.wait())) for _ in range(3))
            done.append(True)
            results(spinners)
            print(inherited <= {alive}, sorted(seats), flush=True)
            os._exit(5)
        tasks = [(gate.recv_ok,), (bound, gate.recv_ok), *[(chatter,)] * 4, *[(spin_until, lambda: stop)] * 2]
        goroutines = [go(*task) for task in tasks]
        statuses = [{fork} for _ in range(4)]
        stop.append(True)
        gate.close()
        print(statuses, results(goroutines)[:2])
    """
    parent = "[5, 5, 5, 5] [(None, False), (None, False)]\n"
    assert output_of(source, env=QUIET) == "True [0, 1, 2]\n" * 4 + parent


@pytest.mark.light
@pytest.mark.parametrize("fork", ["fork()", "go(bound, fork).result()"], ids=["main", "goroutine"])
def test_fork_while_the_first_twin_is_made(fork):
    source = f"""
        import signal
        from tests.support import PATIENCE, bound, pause, spin_until
        def fork():
            go(pause)
            spin_until(lambda: "bytecode" in sys.modules)
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            signal.alarm(PATIENCE)
            os._exit(go(lambda: pause(5)).result())
        print({fork})
    """
    assert output_of(source, env=QUIET) == "5\n"


def test_fork_while_a_goroutine_stops_the_world():
    source = """
        import signal
        from tests.support import PATIENCE
        class Plain: ...
        stop, shared = [], Plain()
        def stop_the_world():
            shared.__class__ = Plain
        def keep_stopping():
            while not stop:
                stop_the_world()
        def fork():
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            signal.alarm(PATIENCE)
            go(stop_the_world).result()
            os._exit(5)
        go(keep_stopping)
        print({fork() for _ in range(10)})
        stop.append(True)
    """
    assert output_of(source, env=QUIET) == "{5}\n"


def test_fork_by_a_goroutine_that_has_just_lost_its_proc():
    source = """
        import functools
        runtime.gomaxprocs(1)
        # No bytecode runs between this sleep and the fork, so the monitor's token is pending in the child.
        os.register_at_fork(before=functools.partial(time.sleep, 0.1))
        from tests.support import spin_until  # The hooks that this registers run earlier.
        stop = []
        def fork():
            go(spin_until, lambda: stop)
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os._exit(go(int, "5").result())
        print(go(fork).result())
        stop.append(True)
    """
    assert output_of(source, env=QUIET) == "5\n"


def test_child_inherits_no_waiters_or_timers_and_exits_normally():
    source = """
        from tests.support import parked
        channel, parent, rung = Chan(), os.getpid(), Chan(2)
        receiver = parked(channel.recv)
        ftgo.time.after_func(0.1, lambda: rung.send(os.getpid()))
        if not os.fork():
            go(ftgo.time.sleep, 0.15).wait()
            print(channel.try_send("lost"), select(rung, ftgo.DEFAULT)[1] in (None, parent))
            sys.exit(4)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        channel.send("kept")
        print(status, receiver.result(), rung.recv() == parent)
    """
    assert output_of(source, env=QUIET) == "False True\n4 kept True\n"


def test_multiprocessing_pool_of_forked_workers():
    source = """
        import multiprocessing
        from tests.support import pause, results
        def total(count):
            return sum(results(go(pause, number) for number in range(count)))
        print(total(3))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(go(pool.map, total, [4, 5, 6]).result())
    """
    assert output_of(source, env=QUIET) == "3\n[6, 10, 15]\n"
