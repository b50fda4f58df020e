"""Ctrl-C, signal handlers and finalizers: code that runs in the middle of something else."""

import signal

import pytest

from tests.support import output_of, run_script


@pytest.mark.parametrize(
    "wait",
    [
        "channel.recv()",
        "channel.send(1)",
        "select(channel, Chan())",
        "spinner.wait()",
        "ftgo.time.sleep(3600)",
    ],
)
def test_ctrl_c_interrupts_only_the_main_thread(wait):
    source = f"""
        import signal
        from tests.support import is_asleep, until
        signal.signal(signal.SIGINT, signal.default_int_handler)
        channel, stop, waiting = Chan(), [], []
        def spin():
            while not stop:
                pass
            return "undisturbed"
        def press():
            until(lambda: waiting and is_asleep(threading.main_thread().native_id))
            os.kill(os.getpid(), signal.SIGINT)
        spinner = go(spin)
        threading.Thread(target=press).start()
        try:
            waiting.append(True)
            {wait}
        except KeyboardInterrupt:
            stop.append(True)
        print(spinner.result(), select(channel, channel.sending(1), ftgo.DEFAULT)[0])
    """
    assert run_script(source).stdout == "undisturbed 2\n"


@pytest.mark.compiled
def test_uncaught_ctrl_c_ends_the_program():
    source = """
        import signal
        from tests.support import spin_until
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(6):
            go(spin_until, bool)
        ftgo.time.after_func(0.05, os.kill, os.getpid(), signal.SIGINT)
        select()
    """
    stderr = run_script(source, status=-signal.SIGINT).stderr
    assert stderr.count("Traceback") == 1
    assert stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("call", "partner"),
    [
        ("channel.send(1)", "channel"),
        ("channel.recv()", "channel.sending(1)"),
        ("select(channel, channel.sending(1), unused)", "channel, channel.sending(1)"),
        ("go(channel.try_send, 1).wait()", "channel"),
    ],
)
def test_thousands_of_interrupts_leave_nothing_behind(call, partner):
    source = f"""
        import random, signal
        from tests.support import settle
        channel, unused, stop = Chan(), Chan(), Chan()
        def serve():
            while select(stop, {partner})[0]:
                pass
        server = go(serve)
        {call}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        delays = random.Random(1)
        def call_until_interrupted():
            signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-6, 1e-4))
            while True:
                {call}
        for _ in range(2000):
            try:
                call_until_interrupted()
            except KeyboardInterrupt:
                pass
        {call}
        stop.close()
        server.result()
        settle()
        print(select(channel, channel.sending(1), unused.sending(1), ftgo.DEFAULT)[0])
        go(channel.send, "usable")
        print(go(channel.recv).result())
    """
    assert output_of(source) == "3\nusable\n"


@pytest.mark.compiled
@pytest.mark.parametrize(
    "action",
    [
        "channel.send('woken')",
        "go(channel.send, 'woken')",
        "channel.send(go(pause, 'woken').result())",
        "channel.send(pause('woken'))",
    ],
)
def test_signal_handler_calls_ftgo_in_the_middle_of_a_wait(action):
    source = f"""
        import signal
        from tests.support import pause
        channel = Chan(1)
        signal.signal(signal.SIGALRM, lambda *_: {action})
        received = set()
        for attempt in range(200):
            signal.setitimer(signal.ITIMER_REAL, 1e-6 * (1 + attempt))
            received.add(channel.recv())
        print(received, len(channel))
    """
    assert output_of(source) == "{'woken'} 0\n"


@pytest.mark.compiled
@pytest.mark.parametrize("action", ["freed.send(1)", "go(freed.send, 1)", "freed.send(go(abs, 1).result())"])
def test_finalizers_call_ftgo_wherever_they_run(action):
    source = f"""
        import gc
        from tests.support import results, until
        freed, traffic = Chan(10_000), Chan(2)
        class Noisy:
            def __del__(self):
                {action}
        def churn():
            for _ in range(100):
                cycle = Noisy()
                cycle.itself = cycle
                traffic.send(Noisy())
                select(traffic)
                go(Noisy)
        gc.set_threshold(20)
        results(go(churn) for _ in range(4))
        until(lambda: gc.collect() >= 0 and len(freed) >= 1200)
        print(len(freed))
    """
    assert output_of(source) == "1200\n"
