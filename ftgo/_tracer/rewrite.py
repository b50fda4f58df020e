"""Makes the twin of a code object.

Each site that could reach a wait gets two constants of its own, which twins.py changes in place: a flag, and
the Caller to use while the flag is set. A call becomes, in effect:

    if flag:
        value = caller(*arguments, target)
        if value is PARK:
            callee = ~PARK
            value = (yield from callee) if callee else ((yield), -WAIT_RESULT)[1]
    else:
        value = target(*arguments)          # the original instruction, which still specialises

Everything is done on the value stack, so the twin has the same locals as the original. All that is added
stands beside the original instruction, inside its `try` range and with its source position. The twin has no
handler that turns StopIteration into RuntimeError, and nothing is ever thrown into it: a wait that fails raises
from the innermost frame once that has been resumed.
"""

import sys
from inspect import CO_GENERATOR
from types import CodeType, FunctionType
from typing import Any

from bytecode import Bytecode, CompilerFlags, ConcreteInstr, Instr, Label
from bytecode.instr import CellVar

from ftgo._core.channel import LOOP_END, next_item
from ftgo._core.monitor import checkpoint
from ftgo._core.native import ATTENTION, PARK, SPREAD, probe_site, set_constant
from ftgo._core.scheduler import WAIT_RESULT, bind_manager, note_manager
from ftgo._tracer.flags import SiteFlags
from ftgo._tracer.guess import is_harmless
from ftgo._tracer.sites import SITES, Site, find_sites

# The most that the added instructions push beyond the original's deepest stack.
EXTRA_STACK = {"CALL": 2, "CALL_KW": 2, "CALL_FUNCTION_EX": 2, "FOR_ITER": 2, "BEFORE_WITH": 2}
WITH_STACK = 6
# RESUME's argument after an await, at which the interpreter runs no handlers or finalizers.
QUIET_RESUME = 3
SPECIAL_METHOD_SLOTS = 2 if sys.version_info >= (3, 14) else 1


class Placeholder:
    """Holds a place among the constants for one that changes."""


def make_twin(function: FunctionType, code: CodeType) -> CodeType:
    return Rewriter(function, code).rewrite()


class Rewriter:
    def __init__(self, function: FunctionType, code: CodeType) -> None:
        self.function = function
        self.code = code
        self.output: list[Any] = []
        self.location: Any = None
        self.placeholders: list[tuple[Placeholder, Placeholder]] = []
        self.attention = Placeholder()
        self.extra_stack = 1
        # A manager's own __exit__ is still inside its block.
        self.exiting_manager = (
            code.co_varnames[0] if code.co_name == "__exit__" and code.co_argcount else None
        )

    def rewrite(self) -> CodeType:
        code = self.code
        # The library confuses a free variable with a comprehension's local of the same name.
        renamed = code.replace(co_freevars=tuple(f"free {name}" for name in code.co_freevars))
        source = Bytecode.from_code(renamed, conserve_exception_block_stackdepth=True)
        sites = iter(find_sites(code))
        started = False
        for item in source:
            if not isinstance(item, Instr):
                self.output.append(item)
                continue
            self.location = item.location
            if self.exiting_manager and item.name.startswith(("STORE_FAST", "STORE_DEREF", "DELETE_")):
                self.check_manager_kept(item)
            if item.name == "RESUME" and not started:
                started = True
                self.emit("POP_TOP")  # The None that a generator is first sent.
            elif item.name == "JUMP_BACKWARD":
                self.emit_checkpoint()
            elif item.name in SITES and not is_harmless(site := next(sites), self.function):
                self.emit_site(item, site)
                continue
            self.output.append(item)
        source[:] = self.output
        source.argnames = list(code.co_varnames)  # Keeps every local in its slot.
        source.flags = CompilerFlags(code.co_flags | CO_GENERATOR)
        return self.assemble(source)

    def check_manager_kept(self, item: Instr) -> None:
        names: Any = item.arg if isinstance(item.arg, tuple) else (getattr(item.arg, "name", item.arg),)
        if self.exiting_manager in names[: 1 if item.name == "STORE_FAST_LOAD_FAST" else 2]:
            raise NotImplementedError("__exit__ lets go of its manager")

    def assemble(self, source: Bytecode) -> CodeType:
        concrete = source.to_concrete_bytecode(compute_exception_stack_depths=False)
        constants = list(concrete.consts)
        index_of = {id(value): index for index, value in enumerate(constants)}
        callers = {index_of[id(flag)]: index_of[id(caller)] for flag, caller in self.placeholders}
        flags = SiteFlags()
        offset = 0
        for instruction in concrete:
            assert isinstance(instruction, ConcreteInstr)
            if instruction.name == "LOAD_CONST" and instruction.arg in callers:
                flags.add(offset, instruction.arg, callers[instruction.arg])
                constants[instruction.arg], constants[callers[instruction.arg]] = True, probe_site
            offset += instruction.size
        if (attention := index_of.get(id(self.attention))) is not None:
            constants[attention] = None
        concrete.consts = [*constants, flags]
        concrete.freevars = list(self.code.co_freevars)
        twin = concrete.to_code(
            self.code.co_stacksize + self.extra_stack, compute_exception_stack_depths=False
        )
        if attention is not None:  # Only now, for CPython swaps a new code object's numbers for equal ones.
            set_constant(twin, attention, ATTENTION)
        layout = ("co_varnames", "co_cellvars", "co_freevars")
        if any(getattr(twin, name) != getattr(self.code, name) for name in layout):
            raise ValueError("the twin's locals are not laid out as the original's")
        return twin

    def emit(self, *steps: str | Label | tuple[str, object]) -> None:
        for step in steps:
            if isinstance(step, Label):
                self.output.append(step)
            else:
                arguments: Any = (step,) if isinstance(step, str) else step
                self.output.append(Instr(*arguments, location=self.location))

    def emit_checkpoint(self) -> None:
        onward = Label()
        self.extra_stack = max(self.extra_stack, 2)
        self.emit(("LOAD_CONST", self.attention), "TO_BOOL", ("POP_JUMP_IF_FALSE", onward))
        self.emit(("LOAD_CONST", checkpoint), "PUSH_NULL", ("CALL", 0), "POP_TOP", onward)

    def emit_site(self, original: Instr, site: Site) -> None:
        flag, caller = Placeholder(), Placeholder()
        self.placeholders.append((flag, caller))
        self.extra_stack = max(self.extra_stack, EXTRA_STACK.get(original.name, WITH_STACK))
        if site.managers or self.exiting_manager:
            self.extra_stack = max(self.extra_stack, 3)
        plain, done = Label(), Label()
        count: Any = original.arg
        last = self.output[-1]
        # On 3.14, a NULL stands for the keywords of f(*a).
        null_keywords = (
            original.name == "CALL_FUNCTION_EX" and isinstance(last, Instr) and last.name == "PUSH_NULL"
        )
        if null_keywords:
            self.output.pop()
        self.emit(("LOAD_CONST", flag), ("POP_JUMP_IF_FALSE", plain))
        load_caller = ("LOAD_CONST", caller)
        match original.name:
            case "CALL":
                self.emit(load_caller, ("SWAP", count + 3), ("CALL", count + 1))
            case "CALL_KW":
                self.emit(load_caller, ("SWAP", count + 4), ("SWAP", 2), ("CALL_KW", count + 1))
            case "CALL_FUNCTION_EX":
                parts = 1 if null_keywords or count == 0 else 2
                self.emit(load_caller, ("SWAP", parts + 3), ("LOAD_CONST", SPREAD), ("CALL", parts + 2))
            case "FOR_ITER":
                self.emit(load_caller, ("COPY", 2), ("LOAD_CONST", next_item), ("CALL", 1))
            case "BEFORE_WITH":
                usual = Label()
                self.emit(("LOAD_CONST", bind_manager), ("COPY", 2), ("CALL", 0))
                self.emit(
                    ("COPY", 1), ("POP_JUMP_IF_NOT_NONE", usual), "POP_TOP", ("JUMP_FORWARD", plain), usual
                )
                self.emit(
                    ("SWAP", 2), "POP_TOP", ("UNPACK_SEQUENCE", 2), load_caller, ("SWAP", 2), ("CALL", 0)
                )
            case "WITH_EXCEPT_START":
                self.emit_exit_call(caller)
        if original.name == "FOR_ITER":
            got_item = Label()
            self.emit_suspension(site, got_item)
            self.emit(
                got_item, ("COPY", 1), ("LOAD_CONST", LOOP_END), ("IS_OP", 0), ("POP_JUMP_IF_FALSE", done)
            )
            # The original instruction leaves the loop, given an iterator that is certain to be empty.
            self.emit("POP_TOP", "POP_TOP", ("LOAD_CONST", ()), "GET_ITER")
        else:
            self.emit_suspension(site, done)
            self.emit(("JUMP_FORWARD", done))
        self.emit(plain, *["PUSH_NULL"] * null_keywords)
        self.output += [original, done]

    def emit_exit_call(self, caller: Placeholder) -> None:
        """Calls __exit__(type(error), error, error.__traceback__). The error is on top, and __exit__ lower down."""
        self.emit(("LOAD_CONST", caller), ("COPY", 5) if SPECIAL_METHOD_SLOTS == 2 else "PUSH_NULL")
        self.emit(("LOAD_CONST", type), ("COPY", 4), ("CALL", 0))
        self.emit(("COPY", 4), ("COPY", 1), ("LOAD_ATTR", (False, "__traceback__")))
        self.emit(("COPY", 8 + SPECIAL_METHOD_SLOTS), ("CALL", 4))

    def emit_suspension(self, site: Site, done: Label) -> None:
        """Turns a PARK on top of the stack into the value that it stands for."""
        callee, send, returned = Label(), Label(), Label()
        self.emit(("COPY", 1), ("LOAD_CONST", PARK), ("IS_OP", 0), ("POP_JUMP_IF_FALSE", done))
        self.emit("UNARY_INVERT", ("COPY", 1), ("POP_JUMP_IF_NOT_NONE", callee))
        self.emit_yield(site, 0)
        self.emit("POP_TOP", ("LOAD_CONST", WAIT_RESULT), "UNARY_NEGATIVE", ("JUMP_FORWARD", done))
        self.emit(callee, ("LOAD_CONST", None), send, ("SEND", returned))
        self.emit_yield(site, 1)
        self.emit(("JUMP_BACKWARD_NO_INTERRUPT", send), returned, "END_SEND")

    def emit_yield(self, site: Site, delegating: int) -> None:
        """Yields the top of the stack, having shown the scheduler each manager that the site is inside."""
        loads: list[tuple[str, object]] = [("COPY", slot + delegating + 1) for slot in site.managers]
        if name := self.exiting_manager:
            loads.append(
                ("LOAD_DEREF", CellVar(name)) if name in self.code.co_cellvars else ("LOAD_FAST_CHECK", name)
            )
        for load in loads:
            self.emit(("LOAD_CONST", note_manager), load, ("CALL", 0), "POP_TOP")
        self.emit(("YIELD_VALUE", delegating), ("RESUME", QUIET_RESUME))
