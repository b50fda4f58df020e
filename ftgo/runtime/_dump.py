"""The text of `dump()`, and of the errors and warnings that quote it."""

import linecache
import os
import signal
import threading
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

from ftgo._core.census import snapshot
from ftgo._core.places import (
    CORE_FOLDER,
    PACKAGE_FOLDER,
    describe_place,
    in_standard_library,
    line_of,
)

type Place = tuple[CodeType, int]

# A group names this many of its goroutines. A deeper stack than twice the second number loses its middle.
NAMED = 5
STACK_ENDS = 12
HIDDEN_FOLDERS = CORE_FOLDER, os.path.dirname(__file__) + os.sep


class Row(NamedTuple):
    number: int  # 0 for a plain thread.
    state: str
    bound_because: str | None
    stack: list[Place]  # Outermost first.
    started_at: Place | None
    ident: int  # Of its thread; 0 if it has none.


def dump() -> str:
    """Every goroutine's state, stack and `go()` site, with equal ones grouped, and the threads that wait in ftgo."""
    return describe(take_rows())


def dump_on_signal(number: int = signal.SIGQUIT) -> None:
    """From now on, that signal prints `dump()` to standard error, and the program goes on. For the main thread."""
    signal.signal(number, print_dump)


def print_dump(number: int, frame: object) -> None:
    # Not print(): the main thread may be in the middle of one.
    with open(2, "w", closefd=False, errors="backslashreplace") as stream:
        stream.write(f"{dump() or 'no goroutines'}\n\n")


def take_rows() -> list[Row]:
    return [Row._make(row) for row in snapshot()]


def describe(rows: list[Row]) -> str:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        # By identity: hashing a code object reads all of it.
        places = (*row.stack, row.started_at) if row.started_at else row.stack
        thread = 0 if row.number else row.ident
        groups[thread, row.state, row.bound_because, *[(id(code), at) for code, at in places]].append(row)
    ordered = sorted(groups.values(), key=lambda group: (group[0].number != 0, -len(group), group[0].number))
    return "\n\n".join(map(describe_group, ordered))


def describe_group(group: list[Row]) -> str:
    row = group[0]
    if not row.number:
        names = {thread.ident: thread.name for thread in threading.enumerate()}
        who = (
            "main thread"
            if row.ident == threading.main_thread().ident
            else f"thread {names.get(row.ident)!r}"
        )
    elif len(group) == 1:
        who = f"goroutine {row.number}"
    else:
        numbers = sorted(member.number for member in group)
        who = f"{len(group)} goroutines ({', '.join(map(str, numbers[:NAMED]))}{', ...' * (len(group) > NAMED)})"
    lines = [f"{who} [{row.state}]" + (f", bound: {row.bound_because}" if row.bound_because else "") + ":"]
    stack = own_frames(row)
    for depth, (code, offset) in enumerate(stack):
        if STACK_ENDS <= depth < len(stack) - STACK_ENDS:
            if depth == STACK_ENDS:
                lines.append(f"  ... {len(stack) - 2 * STACK_ENDS} more frames")
            continue
        lines.append(f"  {describe_place(code, offset)}")
        if source := linecache.getline(code.co_filename, line_of(code, offset) or 0).strip():
            lines.append(f"    {source}")
    if row.started_at:
        lines.append(f"  started by go() at {describe_place(*row.started_at)}")
    return "\n".join(lines)


def own_frames(row: Row) -> list[Place]:
    """Its stack, without the frames that interpret the core or that make this text."""
    return [place for place in row.stack if not place[0].co_filename.startswith(HIDDEN_FOLDERS)]


def place_of(row: Row) -> str:
    """The innermost place in a stack that is in neither ftgo nor the standard library, or else the `go()` site."""
    for code, offset in reversed(own_frames(row)):
        if not in_standard_library(code) and not code.co_filename.startswith(PACKAGE_FOLDER):
            return describe_place(code, offset)
    return describe_place(*row.started_at) if row.started_at else "no Python frame"
