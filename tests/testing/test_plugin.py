"""The pytest plugin, in runs of its own."""

import re
import textwrap

import pytest

from tests.support import run_python

# The check and the withdrawal are two holds of the lock. Nothing switches in between, unless it is shuffled.
ORDERING_BUG = """
    import pytest
    from ftgo import runtime
    from ftgo.sync import Mutex, WaitGroup

    def withdraw(account, mutex):
        with mutex:
            enough = account["balance"] >= 10
        if enough:
            with mutex:
                account["balance"] -= 10

    @pytest.mark.parametrize("attempt", range(30))
    def test_no_overdraft(attempt):
        runtime.gomaxprocs(1)
        account, mutex = {"balance": 10}, Mutex()
        before = runtime.stats()
        with WaitGroup() as group:
            for _ in range(4):
                group.go(withdraw, account, mutex)
        after = runtime.stats()
        if (before.preemptions, before.handoffs) != (after.preemptions, after.handoffs):
            pytest.skip("on a busy machine, the normal schedule can switch there too")
        assert account["balance"] == 0
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *options, status):
        (tmp_path / "test_sample.py").write_text(textwrap.dedent(source))
        plugins = ("-p", "ftgo.testing.plugin", "-p", "xdist", "-p", "timeout")
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": None}
        return run_python("-m", "pytest", *plugins, str(tmp_path), *options, env=env, status=status).stdout

    return run


def test_fixtures_under_xdist(run_pytest):
    source = """
        from ftgo import Chan, go, time

        def test_day(bubble):
            go(time.sleep, 86400).result()
            assert time.now() == 86400

        def test_stuck(bubble):
            Chan().recv()

        def test_tidy(no_leaks):
            go(int)

        def test_leaky(no_leaks):
            go(Chan().recv)
    """
    output = run_pytest(source, "-n", "2", status=1)
    assert "1 failed, 3 passed, 1 error" in output
    assert re.search(r"FAILED .*test_stuck", output)
    assert re.search(r"ERROR .*test_leaky", output)
    assert "Nothing in the bubble can go on" in output


def test_shuffle_finds_an_ordering_bug(run_pytest):
    output = run_pytest(ORDERING_BUG, "--ftgo-shuffle=7", "-n", "2", "--tb=line", status=1)
    assert "seed 7" in output
    assert re.search(r"assert -\d0 == 0", output)


def test_normal_schedule_hides_it(run_pytest):
    assert " passed" in run_pytest(ORDERING_BUG, status=0)


@pytest.mark.parametrize("options", [("-n", "1"), ("--timeout-method=thread",)], ids=["signal", "thread"])
def test_timeout_shows_the_goroutines(run_pytest, options):
    source = """
        import pytest
        from ftgo import Chan, go
        from tests.support import parked

        def never_answered(channel):
            channel.recv()

        @pytest.fixture
        def waiter():
            return parked(never_answered, Chan())

        @pytest.mark.timeout(0.2, func_only=True)
        def test_hangs(waiter):
            waiter.wait(timeout=3600)
    """
    output = run_pytest(source, *options, status=1)
    assert re.search(r"(?s)Goroutines at the timeout.*chan receive.*in never_answered", output)
