# pyright: strict
"""A user's program that runs, and that both checkers must pass at their strictest."""

import asyncio
from datetime import timedelta
from typing import assert_type

import ftgo
from ftgo import Chan, Goroutine, Receiver, Sender, atomic, context, go, net, runtime, select, sync, time


def square(numbers: Receiver[int], squares: Sender[int], *, label: str) -> str:
    with squares:
        for number in numbers:
            assert_type(number, int)
            squares.send(number * number)
    return label


def shout(number: int) -> str:
    return f"{number}!"


def channels() -> None:
    numbers, squares = Chan[int](), Chan[int](10)
    worker = go(square, numbers.receiver, squares.sender, label="done")
    assert_type(worker, Goroutine[str])
    with numbers:
        numbers.send(2, timeout=timedelta(minutes=1))
        numbers.send(3, timeout=60)
        assert_type(select(numbers.sending(4), None, timeout=60.0)[0], int)
    assert_type(squares.recv(), int)
    assert_type(list(squares), list[int])
    assert_type(worker.result(), str)
    select(worker, squares.receiver, time.after(1), context.background(), ftgo.DEFAULT)


def groups() -> None:
    with context.with_timeout(context.background(), 60) as ctx, sync.ErrGroup(ctx, limit=2) as group:
        group.go(shout, 1)
        time.sleep(0, ctx=group.ctx)
    with sync.WaitGroup() as waiting:
        waiting.go(shout, 1)
    assert_type(list(ftgo.map(shout, range(3))), list[str])
    with ftgo.Executor() as executor:
        assert_type(executor.submit(shout, 1).result(), str)


def shared_state() -> None:
    lock = sync.RWMutex()
    with sync.Mutex(), lock.reader, sync.Semaphore(1), runtime.lock_os_thread():
        assert_type(atomic.Int64(0).add(1), int)
    assert_type(atomic.Value("a").load(), str)
    assert_type(sync.Once().do(shout, 1), str)
    assert_type(sync.Pool(bytearray).get(), bytearray)
    assert_type(sync.SingleFlight().do("key", lambda: shout(1)), tuple[str, bool])
    assert_type(runtime.stats().goroutines, int)

    ages = sync.Map[str, int]()
    ages["a"] = 1
    assert_type(ages["a"], int)
    assert_type(ages.get("a"), int | None)
    assert_type(ages.get("a", 0), int)
    assert_type(ages.load_or_store("b", 2), tuple[int, bool])
    assert_type(ages.setdefault("c", 3), int)
    assert_type(ages.pop("a"), int)
    assert_type(ages.pop("a", None), int | None)


def network() -> None:
    with net.listen("127.0.0.1:0") as listener:
        assert_type(listener, net.Listener)


async def from_asyncio() -> None:
    numbers = Chan[int](1)
    await numbers.asend(1)
    assert_type(await numbers.arecv(), int)
    assert_type(await go(shout, 1), str)


channels()
groups()
shared_state()
network()
asyncio.run(from_asyncio())
