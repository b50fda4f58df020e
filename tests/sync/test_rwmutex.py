import random

import pytest

from ftgo import Chan, go, runtime
from ftgo.atomic import Int32
from ftgo.sync import RWMutex
from tests.support import parked, results, run_script
from tests.sync.support import attempt, contend, hold, is_free, raised, scaled


def test_readers_hold_it_together():
    rw, gate = RWMutex(), Chan()

    def read():
        with rw.reader:
            gate.send(None)

    readers = [parked(read) for _ in range(10)]
    assert (rw.reader.locked(), is_free(rw.reader), is_free(rw)) == (True, True, False)
    for _ in readers:
        gate.recv(timeout=0)
    results(readers)
    assert (rw.reader.locked(), is_free(rw)) == (False, True)


@pytest.mark.parametrize("side", ["writer", "reader"])
def test_unlocking_the_wrong_side_raises_and_changes_nothing(side):
    rw = RWMutex()
    right, wrong = (rw, rw.reader) if side == "writer" else (rw.reader, rw)
    assert isinstance(raised(wrong.unlock), RuntimeError)
    with right:
        waiter = parked(hold, wrong)
        assert isinstance(raised(wrong.unlock), RuntimeError)
        assert not is_free(wrong)
    waiter.result()
    assert is_free(rw)


def test_writers_are_alone_while_waiters_give_up():
    rw, readers, writers = RWMutex(), Int32(), Int32()

    def work(number):
        chance = random.Random(number)
        for _ in range(scaled(1500)):
            side, count = (rw, writers) if chance.random() < 0.3 else (rw.reader, readers)
            if attempt(side.lock, chance):
                count.add(1)
                if chance.random() < 0.3:
                    runtime.gosched()
                inside = writers.load(), readers.load()
                count.add(-1)
                side.unlock()
                assert inside == (1, 0) if side is rw else inside[0] == 0

    contend(work)
    assert is_free(rw)


def test_readers_and_writers_take_turns():
    rw, order = RWMutex(), []

    def enter(side, name):
        with side:
            order.append(name)

    with rw.reader:
        arrivals = [(rw, "first"), (rw.reader, "read"), (rw, "second"), (rw.reader, "read")]
        waiters = [parked(enter, *arrival) for arrival in arrivals]
        assert not go(rw.reader.try_lock).result()
    results(waiters)
    assert order == ["first", "read", "read", "second"]


def test_second_read_lock_behind_a_writer_is_a_deadlock():
    source = """
        from ftgo.sync import RWMutex
        from tests.support import parked
        rw, gate = RWMutex(), Chan()
        def read_twice():
            with rw.reader:
                gate.recv()
                rw.reader.lock()  # second read
        def write():
            rw.lock()  # write
        reader, writer = parked(read_twice), parked(write)
        gate.send(None)
        try:
            reader.wait()  # main
        except ftgo.Deadlock as error:
            print(error)
    """
    text = run_script(source).stdout
    assert text.startswith("all goroutines are asleep - deadlock!")
    assert all(f"# {wait}" in text for wait in ("second read", "write", "main"))
