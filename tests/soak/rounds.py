"""Runs every workload at once, round after round, and watches for hangs and for growing memory."""

import argparse
import faulthandler
import gc
import os
import sys
import threading
import time
from pathlib import Path
from random import Random
from statistics import median

from ftgo import go, runtime
from tests.soak.workloads import WORKLOADS, hear_of_failure
from tests.support import until

# Seconds after which a round has hung. One takes well under a second on an idle machine.
ROUND_LIMIT = 120
# Caches, twins and the pools of Gs and Ms are still filling during the first rounds.
FEWEST_ROUNDS_TO_JUDGE = 200
# The growth that counts as flat. The allocators keep freed pages, so resident memory is the coarser measure.
ALLOWANCES = {"resident MB": 16, "Python blocks": 2000}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_memory():
    gc.collect()
    return resident_megabytes(), sys.getallocatedblocks()


class MemoryLog:
    """Keeps evenly spaced samples, and few enough that it is no leak itself."""

    def __init__(self):
        self.samples = []
        self.stride = 1

    def note(self, rounds, measure=measure_memory):
        if rounds % self.stride == 0:
            self.samples.append(measure())
            if len(self.samples) == 64:
                del self.samples[::2]
                self.stride *= 2

    def check(self):
        """Compares the last quarter of the run with the second, and says what it found."""
        quarter = len(self.samples) // 4
        findings = []
        for column, (name, allowance) in enumerate(ALLOWANCES.items()):
            values = [sample[column] for sample in self.samples]
            early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
            findings.append(f"{name} {early:,.0f} -> {late:,.0f}")
            assert late - early <= allowance, f"memory is not flat: {findings[-1]}"
        return ", ".join(findings)


def run_round(seed, workloads=WORKLOADS, limit=ROUND_LIMIT):
    """Returns the number of operations. The seed fixes the workloads' choices, though not the schedule."""
    deadline = time.monotonic() + limit
    before = runtime.num_goroutine()
    running = {each.__name__: go(each, Random(f"{seed} {each.__name__}")) for each in workloads}
    operations = 0
    for name, goroutine in running.items():
        try:
            goroutine.wait(timeout=deadline - time.monotonic())
        except TimeoutError:
            raise AssertionError(f"{name} hangs\n\n{runtime.stats()}\n\n{runtime.dump()}") from None
        operations += goroutine.result()
    try:
        until(lambda: runtime.num_goroutine() <= before)
    except AssertionError:
        raise AssertionError(f"goroutines were left behind\n\n{runtime.dump()}") from None
    return operations


def soak(seconds, seed):
    start = time.monotonic()
    memory, dice = MemoryLog(), Random(seed)
    rounds = operations = reports = 0
    elapsed = 0
    while not rounds or elapsed < seconds:
        rounds += 1
        # For a hang so deep that the main thread cannot make a dump.
        faulthandler.dump_traceback_later(2 * ROUND_LIMIT, exit=True)
        runtime.gomaxprocs(dice.choice([1, 2, 4, runtime.num_cpu()]))
        try:
            operations += run_round(f"{seed} {rounds}")
        except BaseException as error:
            error.add_note(f"In round {rounds} with seed {seed}, on {runtime.gomaxprocs()} Ps.")
            raise
        memory.note(rounds)
        elapsed = time.monotonic() - start
        if elapsed >= min(seconds, reports * max(1, seconds / 30)):
            reports += 1
            print(
                f"{elapsed:6.0f} s {rounds:8,} rounds {operations:14,} operations {resident_megabytes():7.1f} MB"
                f" {memory.samples[-1][1]:9,} blocks {runtime.stats().threads:4} threads",
                flush=True,
            )
    faulthandler.cancel_dump_traceback_later()
    verdict = (
        f"flat memory ({memory.check()})"
        if rounds >= FEWEST_ROUNDS_TO_JUDGE
        else "too few rounds to judge memory"
    )
    print(f"passed: no hang, no lost or duplicated item, {verdict}")


def main():
    parser = argparse.ArgumentParser(prog="ci/soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not __debug__:
        parser.error("the checks are assertions, so run it without -O or PYTHONOPTIMIZE")
    faulthandler.enable()
    threading.excepthook = hear_of_failure
    soak(options.minutes * 60, options.seed)
