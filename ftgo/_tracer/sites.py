"""Finds the places in a code object where a wait can begin, by following its value stack."""

import dis
from types import CodeType
from typing import NamedTuple

CALLS = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX"})
SITES = CALLS | {"FOR_ITER", "BEFORE_WITH", "WITH_EXCEPT_START"}
NO_FALL_THROUGH = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
# These leave whatever is then on top of the stack as it was.
KEEP_TOP = frozenset(
    {"GET_ITER", "NOP", "EXTENDED_ARG", "NOT_TAKEN", "FOR_ITER", "LIST_APPEND", "SET_ADD", "MAP_ADD"}
)

# Where a value came from: a root and then steps, as in ("global", "time", "sleep") or ("?", "append").
# The step "()" is a call.
type Origin = tuple[str, ...]
UNKNOWN: Origin = ("?",)
CONSTANT: Origin = ("constant",)
# The slot that leads to the manager of a `with` block: on 3.13 its bound __exit__, and on 3.14 itself.
MANAGER: Origin = ("manager",)


class Site(NamedTuple):
    opname: str
    # What is called or iterated.
    origin: Origin
    # The managers of the enclosing `with` blocks, counted from the top of the stack that the instruction leaves,
    # as COPY counts. For a loop, that is the stack with the next item on it.
    managers: tuple[int, ...]


def find_sites(code: CodeType) -> list[Site]:
    """One Site for each instruction named in SITES, in order."""
    listing = dis.Bytecode(code)
    instructions = list(listing)
    position = {instruction.offset: index for index, instruction in enumerate(instructions)}
    covering = {
        offset: entry
        for entry in listing.exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }
    stacks: dict[int, tuple[Origin, ...]] = {}
    found: dict[int, Site] = {}
    pending: list[tuple[int, tuple[Origin, ...]]] = [(0, ())]
    while pending:
        index, stack = pending.pop()
        if index in stacks:
            known = stacks[index]
            stack = tuple(old if old == new else UNKNOWN for old, new in zip(known, stack, strict=True))
            if stack == known:
                continue
        stacks[index] = stack
        instruction = instructions[index]
        if entry := covering.get(instruction.offset):
            pending.append((position[entry.target], stack[: entry.depth] + (UNKNOWN,) * (1 + entry.lasti)))
        if instruction.jump_target is not None:
            pending.append((position[instruction.jump_target], step(instruction, stack, jump=True)))
        after = step(instruction, stack, jump=False)
        if instruction.opname not in NO_FALL_THROUGH:
            pending.append((index + 1, after))
        if instruction.opname in SITES:
            managers = tuple(len(after) - slot for slot, origin in enumerate(after) if origin == MANAGER)
            origin = stack[len(after) - 1] if instruction.opname in CALLS else stack[-1]
            found[index] = Site(instruction.opname, origin, managers)
    return [
        found.get(index, Site(instruction.opname, CONSTANT, ()))
        for index, instruction in enumerate(instructions)
        if instruction.opname in SITES
    ]


def step(instruction: dis.Instruction, before: tuple[Origin, ...], jump: bool) -> tuple[Origin, ...]:
    """The stack after an instruction."""
    name, argument = instruction.opname, instruction.argval
    effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)
    stack = list(before[: len(before) + effect]) + [UNKNOWN] * effect
    if name == "SWAP":
        stack[-1], stack[-argument] = stack[-argument], stack[-1]
    elif name == "COPY":
        stack[-1] = before[-argument]
    elif name == "LOAD_GLOBAL":
        stack[len(before)] = ("global", argument)
    elif name == "LOAD_ATTR":
        stack[len(before) - 1] = (*before[-1], argument)
    elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
        stack[-1] = CONSTANT
    elif name in CALLS:
        stack[-1] = (*stack[-1], "()")
    elif name == "LOAD_SUPER_ATTR":
        stack[len(before) - 3 :] = [UNKNOWN] * (3 + effect)
    elif name == "STORE_FAST_LOAD_FAST":
        stack[-1] = UNKNOWN
    elif name == "BEFORE_WITH":
        stack[-2] = MANAGER
    elif name == "LOAD_SPECIAL":
        stack[-2:] = UNKNOWN, MANAGER if instruction.argrepr == "__exit__" else UNKNOWN
    elif effect > 0:
        # It may have replaced the old top too, unless it only loads.
        if before and not name.startswith(("LOAD_", "PUSH_NULL", "FOR_ITER")) and before[-1] != MANAGER:
            stack[len(before) - 1] = UNKNOWN
    elif (
        stack
        and stack[-1] != MANAGER
        and name not in KEEP_TOP
        and not name.startswith(("STORE", "POP", "JUMP"))
    ):
        stack[-1] = UNKNOWN
    return tuple(stack)
