"""Each case has a process of its own: pytest's threads and signal handlers could wake the main thread."""

import pytest

from tests.support import output_of, run_script

HEADLINE = "all goroutines are asleep - deadlock!"
# Twice the time in which a deadlock must be noticed, so that a false alarm would come first.
DELAY = 0.2

HOPELESS = {
    "no runtime": "channel.recv()",
    "send": "go(int).wait(); channel.send(1)",
    "empty select": "select()",
    "unclosed channel": "go(channel.send, 1); list(channel)",
    "light waiter": "go(channel.recv).result()",
    "bound waiter": "go(bound, channel.recv).wait()",
    "after a timer": "go(lambda: (ftgo.time.sleep(0.02), channel.recv())).wait()",
    "after a blocking call": "go(time.sleep, 0.02); channel.recv()",
    "after a thread": "go(int); threading.Timer(0.02, int).start(); channel.recv()",
    "stopped timer": "ftgo.time.after(3600).stop(); channel.recv()",
    "abandoned timeout": "go(channel.send, 1); channel.recv(timeout=3600); channel.recv()",
}

RESCUES = {
    "thread": "threading.Timer(DELAY, wake).start()",
    "raw thread": "import _thread; _thread.start_new_thread(wake_later, ())",
    "thread of a goroutine": "go(threading.Timer(DELAY, wake).start)",
    "timer": "ftgo.time.after_func(DELAY, wake)",
    "sleeper": "go(lambda: (ftgo.time.sleep(DELAY), wake()))",
    "timeout": "go(lambda: (go(Chan().recv, timeout=DELAY).wait(), wake()))",
    "blocking call": "go(wake_later)",
    "socket": "import socket; a, b = socket.socketpair(); a.settimeout(DELAY); "
    "go(lambda: (go(a.recv, 1).wait(), wake()))",
    "busy loop": "end = time.monotonic() + DELAY; go(lambda: (spin_until(lambda: time.monotonic() > end), wake()))",
    "signal handler": pytest.param("alarm(lambda *_: wake())", marks=pytest.mark.compiled),
}


@pytest.mark.parametrize("wait", HOPELESS.values(), ids=HOPELESS)
def test_raised_when_nothing_can_wake_main(wait):
    source = f"""
        from tests.support import bound
        channel = Chan()
        try:
            {wait}
        except ftgo.Deadlock as error:
            print(error)
    """
    assert output_of(source).startswith(HEADLINE)


@pytest.mark.parametrize("rescue", RESCUES.values(), ids=RESCUES)
def test_not_raised_when_something_can(rescue):
    source = f"""
        import signal
        from tests.support import spin_until
        DELAY, channel = {DELAY}, Chan(1)
        threading.excepthook = lambda report: None
        def wake():
            channel.send("woken")
        def wake_later():
            time.sleep(DELAY)
            wake()
        def alarm(handler):
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, DELAY)
        go(select)
        {rescue}
        print(channel.recv())
    """
    assert output_of(source) == "woken\n"


def test_not_raised_in_waits_that_end_by_themselves():
    source = f"""
        go(select)
        ftgo.time.sleep({DELAY})
        ftgo.time.after({DELAY}).recv()
        try:
            Chan().recv(timeout={DELAY})
        except TimeoutError:
            print("timed out")
    """
    assert output_of(source) == "timed out\n"


def test_not_raised_while_wake_ups_are_in_flight():
    source = """
        from tests.support import bound, in_thread, pause
        channel = Chan()
        for _ in range(300):
            go(bound, lambda: channel.send(pause(1)))
            go(lambda: channel.send(time.sleep(1e-4) or 1))
            go(in_thread, channel.send, 1)
            assert channel.recv() + channel.recv() + channel.recv() == 3
    """
    assert output_of(source) == ""


def test_text_says_who_waits_for_what_and_where():
    source = """
        def starved(channel):
            channel.recv()
        def stuffed(channel):
            channel.send(1)
        def broken():
            raise LookupError("the producer broke")
        threading.excepthook = lambda report: None
        handles = go(starved, Chan()), go(stuffed, Chan()), go(broken)
        select(Chan(), Chan())
    """
    text = run_script(source, status=1).stderr.partition(f"Deadlock: {HEADLINE}")[2]
    for expected in (
        "starved",
        "stuffed",
        "send",
        "select",
        "script.py",
        "LookupError",
        "the producer broke",
    ):
        assert expected in text
    for line in (3, 5, 10):
        assert f"script.py:{line}" in text or f'script.py", line {line}' in text


def test_the_wait_has_no_effect_and_the_program_can_go_on():
    source = """
        channel, gate = Chan(), Chan()
        waiter = go(gate.recv)
        for _ in range(3):
            try:
                channel.send("stale")
            except ftgo.Deadlock:
                print(select(channel, ftgo.DEFAULT)[0])
        gate.send("released")
        print(waiter.result())
    """
    assert output_of(source) == "1\n1\n1\nreleased\n"
