"""How an event loop hears that its waits have ended.

`call_soon_threadsafe` was rejected: it would run Python code, which can raise or be interrupted, in the middle of
waking a chain of waiters, and it makes a system call for each.
"""

from __future__ import annotations

from collections import deque
from os import EFD_CLOEXEC, EFD_NONBLOCK, close, eventfd, eventfd_read, eventfd_write
from typing import Any, Final, final

from ftgo._core.native import immortal
from ftgo._core.nodes import Waiter
from ftgo._core.state import sched
from ftgo._core.words import Word, add, store, swap

__all__ = ["Mailbox"]

# By number. A waiter holds only the number, in `since`, because its waker may read that after it has been reused.
MAILBOXES: Final[dict[int, Any]] = immortal({})


@final
class Mailbox(Word):
    """Its word says that the descriptor has been made readable, or is about to be."""

    number: int
    descriptor: int
    letters: deque[Waiter]

    def __init__(self) -> None:
        self.descriptor = -1
        self.descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
        self.letters = deque()
        self.number = add(sched.mailbox_ids, 1)
        MAILBOXES[self.number] = self

    def fileno(self) -> int:
        return self.descriptor

    def collect(self) -> list[Any]:
        """The waiters that may have ended since the last call. Call it when the descriptor is readable."""
        eventfd_read(self.descriptor)
        store(self, 0)
        return [self.letters.popleft() for _ in range(len(self.letters))]

    def retire(self) -> None:
        MAILBOXES.pop(self.number, None)

    def __del__(self) -> None:
        if self.descriptor > 0:
            close(self.descriptor)


def post(waiter: Waiter) -> None:
    mailbox: Mailbox | None = MAILBOXES.get(waiter.since)
    if mailbox is not None:
        mailbox.letters.append(waiter)
        if not swap(mailbox, 1):
            eventfd_write(mailbox.descriptor, 1)
