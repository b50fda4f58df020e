"""A moment of the soak, and proof that each of its checks can fail."""

import pytest

from ftgo import Chan
from tests.soak.rounds import MemoryLog, run_round
from tests.soak.workloads import check_items
from tests.support import BRIEF, run_python


@pytest.mark.heavy
def test_a_second_of_the_soak():
    process = run_python("-m", "tests.soak", str(1 / 60))
    assert process.stderr == ""
    assert process.stdout.splitlines()[-1].startswith("passed")


def test_hang_fails_with_a_dump():
    def stuck(dice):
        gate.recv_ok()

    with Chan() as gate, pytest.raises(AssertionError, match=r"(?s)stuck hangs.*goroutine \d+ \["):
        run_round(1, [stuck], limit=BRIEF)


def test_lost_and_duplicated_items_are_named():
    with pytest.raises(AssertionError, match=r"lost \[1\], duplicated \[2\]"):
        run_round(1, [lambda dice: check_items([0, 2, 2], range(3))])


def log_of(memory_after):
    log = MemoryLog()
    for rounds in range(1, 5000):
        log.note(rounds, lambda rounds=rounds: memory_after(rounds))
    return log


def test_warming_up_counts_as_flat():
    assert "500 -> 500" in log_of(lambda rounds: (min(rounds, 500), 0)).check()


@pytest.mark.parametrize(
    "leak", [lambda rounds: (rounds / 100, 0), lambda rounds: (0, rounds)], ids=["10 kB", "block"]
)
def test_small_leak_in_each_round_is_not_flat(leak):
    with pytest.raises(AssertionError, match="not flat"):
        log_of(leak).check()
