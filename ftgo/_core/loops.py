"""Waits from asyncio. It is imported on first use, by a program that has then imported asyncio itself."""

import asyncio
import sys
from typing import Any, Self
from weakref import WeakValueDictionary, finalize

from ftgo._core.arguments import seconds_of
from ftgo._core.awaiting import LOOP_WAITER, begin_wait, end_wait, give_up, is_over, post_to, take_back
from ftgo._core.channel import LOOP_END
from ftgo._core.hooks import hooks
from ftgo._core.mailbox import Mailbox


class Bridge:
    """One loop's waits. Only the loop refers to it, through its reader, so it goes when the loop is closed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.mailbox = Mailbox()
        self.futures: dict[object, asyncio.Future[bool]] = {}
        finalize(self, retire, self.mailbox, self.futures).atexit = False
        loop.add_reader(self.mailbox.fileno(), self.deliver)

    def deliver(self) -> None:
        for waiter in self.mailbox.collect():
            future = self.futures.get(waiter)
            if future is not None and is_over(waiter) and not future.done():
                future.set_result(True)


def retire(mailbox: Mailbox, futures: dict[object, asyncio.Future[bool]]) -> None:
    """A closed loop's tasks never run again, so nothing must be handed to them."""
    mailbox.retire()
    while futures:
        take_back(futures.popitem()[0])


bridges: WeakValueDictionary[int, Bridge] = WeakValueDictionary()


def expire(futures: dict[object, asyncio.Future[bool]], waiter: object, future: asyncio.Future[bool]) -> None:
    if not future.done() and give_up(waiter):
        del futures[waiter]
        future.set_result(False)


async def wait_in_loop(source: object, operation: object, value: object, timeout: object, ctx: object) -> Any:
    seconds = None if timeout is None else seconds_of(timeout, "timeout")
    waiter = begin_wait(source, operation, value, None if seconds else seconds, ctx)
    if type(waiter) is not LOOP_WAITER:
        return waiter
    timer = None
    try:
        loop = asyncio.get_running_loop()
        bridge = bridges.get(id(loop)) or bridges.setdefault(id(loop), Bridge(loop))
        futures, future, waits = bridge.futures, loop.create_future(), post_to(bridge.mailbox, waiter)
        del bridge
    except BaseException:
        take_back(waiter)
        raise
    if waits:
        futures[waiter] = future
        try:
            if seconds:
                timer = loop.call_later(seconds, expire, futures, waiter, future)
            if not await future:
                raise TimeoutError("timed out")
        except BaseException as error:
            # A waiter that has expired is no longer this wait's, and may already be another's.
            if (
                futures.get(waiter) is future
                and take_back(waiter)
                and isinstance(error, asyncio.CancelledError)
            ):
                return cancel_later(error)
            raise
        finally:
            if futures.get(waiter) is future:
                del futures[waiter]
            if timer is not None:
                timer.cancel()
    return end_wait(waiter)


def cancel_later(error: asyncio.CancelledError) -> None:
    """For a send that was taken just as it was cancelled: it succeeds, and the task's next await is cancelled."""
    task = asyncio.current_task()
    # A task that is only this send has no next await, and would end as cancelled although it has sent.
    if task is not None and getattr(task.get_coro(), "cr_code", None) is not wait_in_loop.__code__:
        task.uncancel()
        task.cancel(*error.args[:1])


class AsyncItems:
    def __init__(self, source: object, operation: object) -> None:
        self._source, self._operation = source, operation

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await wait_in_loop(self._source, self._operation, None, None, None)
        if item is LOOP_END:
            raise StopAsyncIteration
        return item


hooks.loops = sys.modules[__name__]
