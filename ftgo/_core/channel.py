"""Channels.

Receivers queue only while the buffer is empty, and senders only while it is full. A value goes straight to a
waiting receiver, and a receiver that makes room moves the first waiting sender's value in, so that nobody
overtakes and a woken goroutine is already done.
"""

from __future__ import annotations

from types import GenericAlias, TracebackType
from typing import TYPE_CHECKING, Any, Final, Self, cast, final

from ftgo._core.arguments import whole_number
from ftgo._core.declare import waits
from ftgo._core.errors import ChanClosed, ChanFailed, GoroutineExit
from ftgo._core.markers import BLOCKED, CLOSED, EXHAUSTED
from ftgo._core.native import Detour, current_machine, disown, exchange, has_finalizer, immortal
from ftgo._core.nodes import Node, Waiter
from ftgo._core.waitable import Cancellation, Operation, Waitable, append_node, remove_node
from ftgo._core.waiting import as_cancellation, in_loop, wait_bound, wait_on
from ftgo._core.words import acquire, release

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Coroutine, Iterator

    from ftgo._core.arguments import Duration
    from ftgo._core.contexts import Context
    from ftgo._core.state import Machine

__all__ = ["LOOP_END", "Chan", "Items", "Receiver", "Sender", "Sending", "Steps", "View", "next_item"]

LOOP_END = EXHAUSTED

# A buffer starts with this many slots and doubles. Above the second size, it halves when a quarter full.
FIRST_BUFFER: Final[int] = 4
KEPT_BUFFER: Final[int] = 256


@final
class Send(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        if value is CLOSED:
            raise ChanClosed("send on a closed channel") from cast("Chan[Any]", source).cause


@final
class Receive(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        if value is CLOSED:
            cast("Chan[Any]", source)._check_cause()
            raise ChanClosed("receive from a closed channel")
        return value


@final
class ReceiveOk(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        if value is CLOSED:
            cast("Chan[Any]", source)._check_cause()
            return None, False
        return value, True


@final
class Iterate(Operation):
    def conclude(self, source: Waitable | None, value: Any) -> Any:
        if value is not CLOSED:
            return value
        if isinstance(source, Chan):
            channel: Chan[Any] = source
            channel._check_cause()
        return EXHAUSTED


SEND: Final[Operation] = immortal(Send("chan send", True))
RECEIVE: Final[Operation] = immortal(Receive("chan receive"))
RECEIVE_OK: Final[Operation] = immortal(ReceiveOk("chan receive"))
ITERATE: Final[Operation] = immortal(Iterate("receive in a for loop"))


class Chan[T](Waitable):
    """A first-in, first-out channel that holds up to `cap` items. With 0, a send waits for a receiver.

    `ctx` is the default for every wait on it.
    """

    __weakref__: object
    capacity: int
    context: Cancellation | None
    # Guarded by the lock. The items are `count` slots of the ring `buffer`, from `start`.
    senders: Node | None
    buffer: list[Any] | None
    slots: int
    start: int
    count: int
    is_closed: bool
    # The Machine that used it last: see stealing.py.
    user: Machine | None
    cause: BaseException | None
    sender_view: Any
    receiver_view: Any

    def __init__(self, cap: int = 0, *, ctx: Context | None = None) -> None:
        Waitable.__init__(self)
        self.capacity = cap if type(cap) is int and 0 <= cap <= 0x7FFFFFFF else whole_number(cap, "cap", 0)
        self.senders = self.buffer = self.cause = self.sender_view = self.receiver_view = self.user = None
        self.slots = self.start = self.count = 0
        self.is_closed = False
        self.context = None if ctx is None else as_cancellation(ctx)

    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    @property
    def __orig_class__(self) -> object:
        return type(self)

    @__orig_class__.setter
    def __orig_class__(self, alias: object) -> None:
        """`Chan[T]()` sets this, and an AttributeError would cost more than the channel."""

    @waits
    def send(self, value: T, /, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        """Waits for a receiver or for room. Raises ChanClosed if the channel is closed, or closes meanwhile."""
        return wait_on(self, SEND, value, timeout, ctx)  # type: ignore[no-any-return]

    def try_send(self, value: T, /) -> bool:
        """Sends if that takes no wait, and returns whether it did. Raises ChanClosed like `send`."""
        acquire(self)
        try:
            outcome = self._attempt(SEND, value)
        finally:
            self._unlock()
        SEND.conclude(self, outcome)
        return outcome is not BLOCKED

    @waits
    def recv(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> T:
        """Waits for an item. Once the channel is closed and drained, raises ChanClosed or ChanFailed."""
        return wait_on(self, RECEIVE, None, timeout, ctx)  # type: ignore[no-any-return]

    @waits
    def recv_ok(
        self, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> tuple[T | None, bool]:
        """Like `recv`, but returns `(item, True)`, and `(None, False)` in place of raising ChanClosed."""
        return wait_on(self, RECEIVE_OK, None, timeout, ctx)  # type: ignore[no-any-return]

    def asend(
        self, value: T, /, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> Coroutine[Any, Any, None]:
        """`send`, from asyncio."""
        return in_loop().wait_in_loop(self, SEND, value, timeout, ctx)  # type: ignore[no-any-return]

    def arecv(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> Coroutine[Any, Any, T]:
        """`recv`, from asyncio. If it is cancelled, the item stays in the channel."""
        return in_loop().wait_in_loop(self, RECEIVE, None, timeout, ctx)  # type: ignore[no-any-return]

    def __aiter__(self) -> AsyncIterator[T]:
        return in_loop().AsyncItems(self, ITERATE)  # type: ignore[no-any-return]

    def sending(self, value: T, /) -> Sending:
        """A case for `select` that sends `value`."""
        case: Sending = Sending.__new__(Sending)
        case.channel, case.value = self, value
        return case

    def close(self, cause: BaseException | None = None) -> None:
        """Ends the channel for every sender. Raises ChanClosed if it is closed already.

        With a `cause`, receivers get ChanFailed after the last item.
        """
        if not self._close(cause):
            raise ChanClosed("close of a closed channel")

    @property
    def cap(self) -> int:
        return self.capacity

    @property
    def closed(self) -> bool:
        return self.is_closed

    @property
    def sender(self) -> Sender[T]:
        """A view that can only send and close."""
        self._make_views()
        return self.sender_view  # type: ignore[no-any-return]

    @property
    def receiver(self) -> Receiver[T]:
        """A view that can only receive."""
        self._make_views()
        return self.receiver_view  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[T]:
        return Items(self)

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._close(error)

    def __repr__(self) -> str:
        return f"<Chan {self.count}/{self.capacity}{', closed' if self.is_closed else ''} at {id(self):#x}>"

    def _default_context(self) -> Cancellation | None:
        return self.context

    def _make_views(self) -> None:
        if self.receiver_view is None:
            sender, receiver = Sender(self), Receiver(self)
            acquire(self)
            if self.receiver_view is None:
                self.sender_view = sender
                self.receiver_view = receiver
            release(self)

    def _close(self, cause: object) -> bool:
        if cause is not None and not isinstance(cause, BaseException):
            raise TypeError(f"cause must be an exception or None, not {type(cause).__name__}")
        if isinstance(cause, ChanFailed) and cause.__cause__ is not None:
            cause = cause.__cause__
        elif isinstance(cause, GoroutineExit):
            cause = None
        unsent = []
        acquire(self)
        was_open = not self.is_closed
        if was_open:
            self.cause = cause
            self.is_closed = True
            while self._serve_receiver(CLOSED):
                pass
            while (node := self._next_sender()) is not None:
                unsent.append(node.value)  # To be dropped after the lock.
                self._hand_over(node, CLOSED)
        self._unlock()
        return was_open

    def _check_cause(self) -> None:
        if self.cause is not None:
            raise ChanFailed(f"the channel's sender failed with {type(self.cause).__name__}") from self.cause

    def _may_be_ready(self, operation: Operation) -> bool:
        if operation.sending:
            return self.is_closed or self.count < self.capacity or self.receivers is not None
        return has_item(self)

    def _attempt(self, operation: Operation, value: Any) -> Any:
        m = cast("Machine | None", current_machine())
        if m is not self.user and m is not None:
            m.crossings += 1
            self.user = m
        if operation.sending:
            if self.is_closed:
                return CLOSED
            # A loop's items would otherwise come back to it to be dropped. For a plain thread that costs less.
            if has_finalizer(value) or (m is not None and m.for_loop):
                disown(value)
            if self.receivers is None or not self._serve_receiver(value):
                if self.count >= self.capacity:
                    return BLOCKED
                self._store(value, False)
            return None
        # Only _undo() can leave more items than the capacity.
        sender: Node | None = None
        if self.senders is not None and self.count <= self.capacity:
            sender = self._next_sender()
        if self.count:
            assert self.buffer is not None
            value = exchange(self.buffer, self.start, None)
            self.start = (self.start + 1) & (self.slots - 1)
            self.count -= 1
            if sender is not None:
                self._store(sender.value, False)
            elif self.slots > KEPT_BUFFER and self.count * 4 < self.slots:
                self._resize(self.slots // 2)
        elif sender is not None:
            value = sender.value
        else:
            return CLOSED if self.is_closed else BLOCKED
        if sender is not None:
            self._hand_over(sender, None)
        return value

    def _undo(self, operation: Operation, value: Any) -> None:
        if not operation.sending and value is not CLOSED and not self._serve_receiver(value):
            self._store(value, True)

    def _selected(self, value: Any, index: object) -> tuple[Any, Any, bool]:
        if value is CLOSED:
            self._check_cause()
            return index, None, False
        return index, value, True

    def _enqueue(self, node: Node) -> None:
        assert node.operation is not None
        if node.operation.sending:
            if has_finalizer(node.value):
                disown(node.value)
            self.senders = append_node(self.senders, node)
        else:
            self.receivers = append_node(self.receivers, node)

    def _dequeue(self, node: Node) -> None:
        assert node.operation is not None
        if node.operation.sending:
            self.senders = remove_node(self.senders, node)
        else:
            self.receivers = remove_node(self.receivers, node)

    def _next_sender(self) -> Node | None:
        while (node := self.senders) is not None:
            if self._claim_first(node):
                return node
        return None

    def _store(self, value: Any, at_front: bool) -> None:
        if self.count == self.slots:
            self._resize(max(FIRST_BUFFER, self.slots * 2))
        assert self.buffer is not None
        if at_front:
            self.start = (self.start - 1) & (self.slots - 1)
        exchange(self.buffer, self.start if at_front else (self.start + self.count) & (self.slots - 1), value)
        self.count += 1

    def _resize(self, slots: int) -> None:
        buffer: list[Any] = [None] * slots
        for offset in range(self.count):
            assert self.buffer is not None
            exchange(buffer, offset, exchange(self.buffer, (self.start + offset) & (self.slots - 1), None))
        self.buffer, self.slots, self.start = buffer, slots, 0


def has_item(channel: Chan[Any]) -> bool:
    return channel.count > 0 or channel.senders is not None or channel.is_closed


@final
class Sending:
    """The case of a `select` that `Chan.sending` makes."""

    channel: Chan[Any]
    value: Any


@final
class Items[T]:
    """The iterator of a channel or a ticker."""

    source: Waitable

    def __init__(self, source: Waitable) -> None:
        self.source = source

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        item = wait_on(self.source, ITERATE, None, None, None)
        if isinstance(item, Waiter):
            item = wait_bound(item)
        if item is EXHAUSTED:
            raise StopIteration
        return item  # type: ignore[no-any-return]


class Steps[T]:
    """An iterator on a plain function that may wait, lightly in a `for` loop, and that returns LOOP_END at the end.

    A subclass may override `step` instead of giving a function.
    """

    function: Any

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function

    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    @property
    def step(self) -> Callable[[], object]:
        return self.function  # type: ignore[no-any-return]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        item = self.step()
        if item is EXHAUSTED:
            raise StopIteration
        return item  # type: ignore[return-value]


@waits
def next_item(iterator: Any) -> Any:
    """One step of a `for` loop in a twin: the next item of any iterator, or EXHAUSTED."""
    if type(iterator) is Items:
        items: Items[Any] = iterator
        return wait_on(items.source, ITERATE, None, None, None)
    if isinstance(iterator, Steps):
        return Detour((iterator.step,))
    return next(iterator, EXHAUSTED)


class View[T]:
    """What the two one-way views of a channel share."""

    channel: Chan[Any]

    def __init__(self, channel: Chan[T]) -> None:
        if channel is None:
            raise TypeError("a view comes from a channel's .sender or .receiver")
        self.channel = channel

    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    @property
    def cap(self) -> int:
        return self.channel.capacity

    @property
    def closed(self) -> bool:
        return self.channel.is_closed

    def __len__(self) -> int:
        return self.channel.count

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> Any:
        return self.channel.__reduce__()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.channel!r}>"


@final
class Sender[T](View[T]):
    """The sending half of a `Chan`, with the same methods."""

    @waits
    def send(self, value: T, /, *, timeout: Duration | None = None, ctx: Context | None = None) -> None:
        return wait_on(self.channel, SEND, value, timeout, ctx)  # type: ignore[no-any-return]

    def try_send(self, value: T, /) -> bool:
        return self.channel.try_send(value)

    def asend(
        self, value: T, /, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> Coroutine[Any, Any, None]:
        """`send`, from asyncio."""
        return in_loop().wait_in_loop(self.channel, SEND, value, timeout, ctx)  # type: ignore[no-any-return]

    def sending(self, value: T, /) -> Sending:
        return self.channel.sending(value)

    def close(self, cause: BaseException | None = None) -> None:
        self.channel.close(cause)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.channel._close(error)


@final
class Receiver[T](View[T]):
    """The receiving half of a `Chan`, with the same methods."""

    @waits
    def recv(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> T:
        return wait_on(self.channel, RECEIVE, None, timeout, ctx)  # type: ignore[no-any-return]

    @waits
    def recv_ok(
        self, *, timeout: Duration | None = None, ctx: Context | None = None
    ) -> tuple[T | None, bool]:
        return wait_on(self.channel, RECEIVE_OK, None, timeout, ctx)  # type: ignore[no-any-return]

    def arecv(self, *, timeout: Duration | None = None, ctx: Context | None = None) -> Coroutine[Any, Any, T]:
        """`recv`, from asyncio. If it is cancelled, the item stays in the channel."""
        return in_loop().wait_in_loop(self.channel, RECEIVE, None, timeout, ctx)  # type: ignore[no-any-return]

    def __aiter__(self) -> AsyncIterator[T]:
        return in_loop().AsyncItems(self.channel, ITERATE)  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[T]:
        return Items(self.channel)
