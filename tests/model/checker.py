"""A model checker for the core: it runs a small program under every schedule with up to two preemptions.

Method

loader.py makes a private copy of ftgo/_core from its source, on the words, locks and clock of supplier.py.
stepwise.py turns each function into a generator, so a model thread is no OS thread and a run is deterministic.

A scenario builds its state, calls `spawn` and `run_threads`, and asserts on what is left. A run fails on any
exception, on a thread that can never go on, or after too many steps. No state is saved: a schedule is the list of
steps at which it departs from the default (stay on this thread; when that stops, take the first that can run), and
each is run from the start. Every run queues the schedules that depart once more, at a later step. Those with fewer
preemptions go first, so a report shows one of the simplest. Leaving a thread that could go on is a preemption, and
so is a deadline that passes while another thread could run. Any other switch is free.

A step is an operation on a word, taking a lock, `grant`, `await_permit`, an access to a slot of a ring or a batch,
or an access to one of the plain fields in loader.UNLOCKED_FIELDS. Preempting before a step is the same as
preempting after it unless it *conflicts*: another thread uses the same place, one of the two writes, and they hold
no lock in common. So such schedules are put by until some run shows a conflict.

Limits

- Memory is sequentially consistent. `publish` is a `store`, so a missing fence is not found.
- Any other plain field, list or dict is read and written together with the step before it. So is the second half
  of `field += 1`, and all of a constructor, a property or a comprehension.
- The clock moves only when a scenario or a deadline moves it, and reading it is no step. Deadlines beyond HORIZON
  never pass, so that an idle M's retirement cannot hide a lost wake-up.
- The C code, the compiler and the tracer are not run. Nor are signals, finalizers, the poller or the monitor's loop.
- Nothing is proved of more threads, operations or preemptions than a scenario has.
"""

import sys
import traceback
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from tests.model.stepwise import finish

PREEMPTIONS = 2
# Half of an idle M's life.
HORIZON = 500_000_000
# Far from 0, which the core takes for "no time noted".
EPOCH = 10**12
# A run that takes more is taken for a livelock.
MOST_STEPS = 5000
# A search that needs more has outgrown the time that these tests have. It fails rather than stop short.
MOST_SCHEDULES = 200_000
# Each thread numbers its own objects, so that their labels depend little on the schedule.
LABELS_PER_THREAD = 10_000


class Violation(Exception):
    """A schedule that breaks a scenario."""


class Thread:
    def __init__(self, index, name, daemon=False):
        self.index, self.name, self.daemon = index, name, daemon
        self.body = self.machine = None
        # While it is stopped: whether it can go on, and when it will anyway.
        self.is_ready = always
        self.deadline = None
        self.locks = ()
        self.last_label = (index + 1) * LABELS_PER_THREAD
        self.time_spun = 0
        self.has_stepped = self.is_tied = False

    def new_label(self):
        self.last_label += 1
        return self.last_label


def always():
    return True


class Run:
    """The state of the schedule that is being run."""

    def __init__(self):
        self.reset(None, (), 0, None)

    def reset(self, search, schedule, preemptions, log):
        self.search, self.schedule, self.preemptions, self.log = search, schedule, preemptions, log
        self.thread = Thread(0, "scenario")
        self.threads, self.spawned, self.generators, self.labels, self.objects = [], 0, [], {}, {}
        self.switches = dict(schedule)
        self.replay_until = schedule[-1][0] if schedule else 0
        self.now, self.steps = EPOCH, 0
        self.exploring = self.over = False
        self.error = self.successor = None

    def fail(self, error):
        """Ends the run in a way that no handler in the core can catch."""
        self.error, self.over = self.error or error, True
        raise GeneratorExit

    def step(self, place, writes, may_stop=True):
        """Called before each step. Returns whether the thread is preempted here."""
        if self.over:
            raise GeneratorExit
        if not self.exploring:
            return False
        thread = self.thread
        self.steps = steps = self.steps + 1
        if self.log is not None:
            self.log.append((thread.name, core_position()))
        had_stepped, thread.has_stepped = thread.has_stepped, True
        if steps <= self.replay_until or self.successor is not None:
            # In code that cannot be suspended, the preemption is put off to the next step.
            self.successor = self.switches.pop(steps, self.successor)
            return self.successor is not None
        if steps > MOST_STEPS:
            self.fail(AssertionError("livelock"))
        access = place, thread.index, writes, thread.locks
        if access not in self.search.known:
            self.search.learn(access)
        # Preempting a thread before its first step is the same as not having chosen it.
        if self.preemptions < PREEMPTIONS and had_stepped and may_stop:
            for other in self.threads:
                if other is not thread and (other.deadline is not None or self.can_run(other)):
                    self.search.offer(access, self.departure(other), self.preemptions + 1)
        return False

    def departure(self, thread):
        return (*self.schedule, (self.steps, thread.index))

    def can_run(self, thread):
        return thread.is_ready() or (thread.deadline is not None and thread.deadline <= self.now)

    def choose(self):
        """The next thread to run, or None if none ever can."""
        if not self.exploring:
            return next(filter(self.can_run, self.threads), None)
        index, self.successor = self.successor, None
        if index is None:  # A free switch counts as a step, so that a schedule can name it.
            self.steps += 1
            index = self.switches.pop(self.steps, None)
        if index is not None:
            return next(thread for thread in self.threads if thread.index == index)
        ready = [thread for thread in self.threads if self.can_run(thread)]
        sleepers = [thread for thread in self.threads if thread.deadline is not None and thread not in ready]
        if not ready:
            return min(sleepers, key=lambda thread: thread.deadline, default=None)
        if self.steps > self.replay_until:
            for other in ready[1:]:
                self.search.queue(self.departure(other), self.preemptions)
            for other in sleepers if self.preemptions < PREEMPTIONS else ():
                self.search.queue(self.departure(other), self.preemptions + 1)
        return ready[0]

    def drive(self, exploring):
        own, self.exploring = self.thread, exploring
        while (thread := self.choose()) is not None:
            if not self.can_run(thread):
                self.now = thread.deadline
            self.thread, thread.is_ready, thread.deadline = thread, always, None
            try:
                next(thread.body)
            except StopIteration:
                assert not thread.locks, f"{thread.name} ended with a lock held"
                self.threads.remove(thread)
        self.thread, self.exploring = own, False

    def close(self):
        # Left to the collector, their `finally` blocks would run in the middle of another schedule.
        self.over = True
        for generator in self.generators:
            generator.close()
        self.over = False


run = Run()


def core_position():
    frame = sys._getframe()
    while Path(frame.f_code.co_filename).name in ("checker.py", "supplier.py", "stepwise.py"):
        frame = frame.f_back
    return frame.f_code.co_name, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class Search:
    def __init__(self):
        # By their number of preemptions.
        self.queued = [[()]] + [[] for _ in range(PREEMPTIONS)]
        self.known, self.conflicting = set(), set()
        self.by_place, self.put_by = defaultdict(list), defaultdict(list)

    def queue(self, schedule, preemptions):
        self.queued[preemptions].append(schedule)

    def offer(self, access, schedule, preemptions):
        if access in self.conflicting:
            self.queue(schedule, preemptions)
        else:
            self.put_by[access].append((schedule, preemptions))

    def learn(self, access):
        place, thread, writes, locks = access
        for other in self.by_place[place]:
            if other[1] != thread and (writes or other[2]) and set(locks).isdisjoint(other[3]):
                for side in access, other:
                    self.conflicting.add(side)
                    for entry in self.put_by.pop(side, ()):
                        self.queue(*entry)
        self.known.add(access)
        self.by_place[place].append(access)

    def __iter__(self):
        while any(self.queued):
            preemptions = next(count for count, queued in enumerate(self.queued) if queued)
            yield self.queued[preemptions].pop(), preemptions


def run_once(scenario, search, schedule, preemptions, log=None):
    """Returns the scenario's outcome, and its error or None."""
    run.reset(search, schedule, preemptions, log)
    try:
        outcome = finish(scenario())
    except (Exception, GeneratorExit) as error:
        return None, run.error or error
    finally:
        run.close()
    if run.switches:
        raise RuntimeError(f"the scenario is not deterministic: it ended before {schedule} did")
    return outcome, None


def explore(scenario):
    """Runs every schedule, or raises. Returns their number, and the set of what the scenario returned."""
    search, outcomes, count = Search(), set(), 0
    for schedule, preemptions in search:
        count += 1
        if count > MOST_SCHEDULES:
            raise RuntimeError(f"the search is not complete after {MOST_SCHEDULES} schedules")
        outcome, error = run_once(scenario, search, schedule, preemptions)
        if error is not None:
            log = []
            run_once(scenario, Search(), schedule, preemptions, log)
            raise Violation(describe(error, count, preemptions, log)) from error
        outcomes.add(outcome)
    return count, outcomes


def describe(error, count, preemptions, log):
    last = traceback.extract_tb(error.__traceback__)[-1:]
    lines = [f"{error!r}", *(f"at: {frame.line}" for frame in last)]
    lines.append(f"Schedule {count}, with {preemptions} preemptions:")
    for name, turn in groupby(log, key=lambda entry: entry[0]):
        positions = [position for _, position in turn]
        functions = [function for function, _ in groupby(function for function, _ in positions)]
        lines.append(f"  {name}: {' '.join(functions[-30:])}, up to {positions[-1][1]}")
    return "\n".join(lines)


# For scenarios.


def spawn(function, *args, daemon=False):
    """Adds a thread. Unless it is a daemon, it has to end."""
    run.spawned += 1
    thread = Thread(run.spawned, f"{function.__name__} {run.spawned}", daemon)
    thread.body = function(*args)
    run.threads.append(thread)
    run.generators.append(thread.body)
    return thread


def settle():
    """Runs the threads so far, in one order only, until they all wait."""
    run.drive(False)


def run_threads():
    """Runs the threads, under the schedule, until none can go on."""
    run.drive(True)
    stuck = [thread.name for thread in run.threads if thread.locks or not thread.daemon]
    assert not stuck, f"deadlock of {stuck}"


def pass_time(nanoseconds):
    run.now += nanoseconds
