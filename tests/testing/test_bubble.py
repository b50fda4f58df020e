"""The fake clock."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest

import ftgo
from ftgo import DEFAULT, Chan, Deadlock, context, go, net, runtime, select
from ftgo.sync import Cond, ErrGroup, Mutex, RWMutex, Semaphore, SpinLock, WaitGroup
from ftgo.testing import bubble, shuffle, wait_idle
from ftgo.time import Ticker, Timer, after, after_func, now, sleep
from tests.support import BRIEF, NEVER, bound, output_of, pause, results

HOUR, DAY = 3600, 86400


def a_day():
    """Workers, a ticker, timeouts and deadlines, many of them due together. Returns all that happened, in order."""
    log = []

    def work(name, period, jobs):
        while now() < DAY:
            sleep(period)
            try:
                jobs.send(name, timeout=90)
            except TimeoutError:
                log.append((now(), name, "timed out"))

    def serve(jobs, ctx):
        with Ticker(timedelta(hours=1)) as ticker:
            while (chosen := select(jobs, ctx))[0] == 0:
                log.append((now(), chosen[1], select(ticker, DEFAULT)[1]))
                sleep(60)

    with bubble():
        jobs = Chan()
        with context.with_timeout(context.background(), DAY - 7) as ctx, WaitGroup() as group:
            group.go(serve, jobs, ctx)
            for name in range(6):
                group.go(work, name, 600 * (1 + name % 3), jobs)
                after_func(HOUR, log.append, ("alarm", name))
        return log, now()


def test_a_day_is_the_same_every_time(place, procs):
    log, end = place.run(a_day)
    assert end >= DAY
    assert len(log) > 400
    assert any(entry[-1] == "timed out" for entry in log)
    procs(4)
    with shuffle(1):
        assert place.run(a_day) == (log, end)


def test_clock_starts_at_zero_and_is_exact(place):
    def body():
        with bubble():
            start = now()
            sleep(DAY)
            with pytest.raises(TimeoutError):
                Chan().recv(timeout=0.25)
            return start, now(), after(1).recv()

    assert place.run(body) == (0, DAY + 0.25, DAY + 1.25)


def test_real_time_is_back_afterwards():
    with bubble():
        sleep(DAY)
    assert time.monotonic() <= now() <= time.monotonic()


@pytest.mark.parametrize("work", [lambda: time.sleep(BRIEF), runtime.gosched, lambda: sleep(0)])
def test_clock_stands_while_a_member_is_busy(bubble, work):
    sleeper = go(sleep, 1e-6)
    assert go(lambda: (work(), now(), sleeper.done())[1:]).result() == (0, False)
    sleeper.result()


def test_others_keep_real_time():
    requests, replies = Chan(), Chan(1)
    outsider = go(lambda: (requests.recv(), pause(), replies.send(now())))
    before = now()
    with bubble():
        seen = []
        thread = threading.Thread(
            target=lambda: (requests.send(None), seen.append(replies.recv()), seen.append(now()))
        )
        thread.start()
        thread.join()
        assert now() == 0
    outsider.result()
    assert before <= seen[0] <= seen[1]


def test_bubbles_in_different_goroutines_are_apart():
    def body(hours):
        with bubble():
            results([go(sleep, HOUR * hours) for _ in range(5)])
            return now()

    assert results([go(body, hours) for hours in range(1, 9)]) == [HOUR * hours for hours in range(1, 9)]


def test_wait_idle_lets_others_finish_without_moving_the_clock(bubble):
    steps = []
    worker = go(lambda: (time.sleep(BRIEF), steps.append(1), sleep(5), steps.append(2)))
    after_func(0, steps.append, 0)
    wait_idle()
    assert (sorted(steps), now()) == ([0, 1], 0)
    sleep(5)
    wait_idle()
    assert worker.done()


def test_misuse():
    with pytest.raises(RuntimeError, match="outside a bubble"):
        wait_idle()
    with bubble(), pytest.raises(RuntimeError, match="inside another"), bubble():
        pass


def test_deadlock_names_who_waits(place):
    def stuck_here(channel):
        channel.recv_ok()

    def body():
        with bubble():
            channel = Chan()
            member = go(stuck_here, channel)
            with pytest.raises(Deadlock, match=r"(?s)^all goroutines are asleep - deadlock!.*in stuck_here"):
                member.wait()
            channel.close()

    place.run(body)


@pytest.mark.parametrize("start", ["go(stuck_here)", "go(bound, stuck_here)"], ids=["light", "bound"])
def test_a_member_shows_as_waiting_before_the_bubble_is_idle(start):
    # Interpreted, so that the member can be held at the point where it has just woken the opener.
    source = f"""
        from ftgo._core.scopes import Bubble
        from ftgo.testing import bubble, wait_idle
        from tests.support import bound
        channel, looked, stop_counting = Chan(), threading.Event(), Bubble.stop_counting
        def stop_and_linger(self, m):
            stop_counting(self, m)
            if threading.current_thread() is not threading.main_thread():
                looked.wait()
        def stuck_here():
            channel.recv_ok()
        Bubble.stop_counting = stop_and_linger
        with bubble():
            member = {start}
            wait_idle()
            dump = runtime.dump()
            print("[chan receive]" in dump, "in stuck_here" in dump, runtime.stats().waiting)
            looked.set()
            channel.close()
    """
    assert output_of(source, env={"FTGO_PURE": "1"}) == "True True 1\n"


@pytest.mark.parametrize(
    "wait", [lambda channel: channel.recv_ok(), lambda channel: channel.recv_ok(timeout=1)]
)
def test_goroutine_left_waiting_is_a_deadlock(wait):
    channel = Chan()
    with pytest.raises(Deadlock, match=r"(?s)bubble has ended.*chan receive"), bubble():
        go(wait, channel)
    channel.close()


def test_error_of_the_block_is_not_masked():
    channel = Chan()
    with pytest.raises(KeyError), bubble():
        go(channel.recv_ok)
        raise KeyError
    channel.close()


@pytest.mark.parametrize("make", [Mutex, SpinLock, RWMutex, lambda: Semaphore(1)])
@pytest.mark.parametrize("wrap", [(), (bound,)], ids=["light", "bound"])
def test_lock_waits_are_idle(bubble, make, wrap):
    lock = make()

    def hold():
        for _ in range(5):
            with lock:
                sleep(1)

    results([go(*wrap, hold) for _ in range(10)])
    assert now() == 50


def test_cond_times_out_on_the_fake_clock(bubble):
    with Cond() as cond, pytest.raises(TimeoutError):
        cond.wait_for(bool, timeout=HOUR)
    assert now() == HOUR


def test_goroutines_held_by_a_limit_do_not_stop_the_clock(bubble):
    with ErrGroup(limit=2) as group:
        group.go(lambda: [group.go(sleep, 1) for _ in range(6)])
    assert now() == 3
    with ftgo.Executor(2) as executor:
        list(executor.map(sleep, [1] * 6))
    assert now() == 6
    list(ftgo.map(sleep, [1] * 6, limit=6))
    assert now() == 7


def test_deadline_under_a_real_one():
    with context.with_timeout(context.background(), NEVER) as real, bubble():
        with context.with_timeout(real, 1e9) as fake:
            child = context.with_value(context.with_timeout(fake, 2e9), "key", 1)
            assert child.deadline == 1e9
            child.wait()
            assert (now(), type(child.err())) == (1e9, context.DeadlineExceeded)
        assert not real.done()


def test_timer_reset_and_stop(bubble):
    fired = []
    timer = after_func(10, lambda: fired.append(now()))
    sleep(9)
    assert timer.reset(10)
    sleep(20)
    assert not timer.reset(1)
    with Timer(5) as stopped:
        pass
    sleep(20)
    assert (fired, select(stopped, DEFAULT)[0]) == ([19, 30], 1)


def test_network_wait_is_not_idle(bubble):
    with net.listen(("127.0.0.1", 0)) as listener:
        sleeper = go(sleep, 1e-9)
        with pytest.raises(TimeoutError):
            listener.accept(timeout=BRIEF)
        assert now() == 0
    sleeper.result()


def test_event_loop_is_not_idle(bubble):
    async def main():
        return await go(now)

    assert asyncio.run(main()) == 0


def test_many_members(bubble):
    with WaitGroup() as group:
        for number in range(300):
            group.go(sleep, number % 7)
    assert now() == 6
