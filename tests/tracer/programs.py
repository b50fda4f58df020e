"""A seeded generator of programs that mix Python's control flow with waits.

Every program ends, since loops are finite and a function calls only those defined before it. It records
what it does through `note`, so that two runs can be compared step by step.
"""

import contextlib
import random
import sys
import textwrap
import warnings

ERRORS = ["KeyError", "ValueError", "StopIteration", "GeneratorExit"]
CAUGHT = [*ERRORS, "Exception", "BaseException", "(KeyError, ValueError)"]
VARIABLES = ["a", "b", "c"]
FUNCTIONS = 3


def indent(block):
    return textwrap.indent(block, "    ")


class Writer:
    """`exits` is the statements that may leave the block being written."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.callable = []

    def pick(self, *options):
        return self.random.choice(options)

    def expression(self, depth=2):
        """Source for an integer."""
        if depth == 0:
            return self.pick(*VARIABLES, str(self.random.randrange(5)))
        template = self.pick(
            "wait({})",
            "wait({})",
            "note({})",
            "({} + {}) % 7",
            "({} if {} else {})",
            "({} and {} or {})",
            "int({} < {} <= {})",
            "(6 // (({} + 1) % 4))",
            "wait(value={})",
            "max(*[{}, {}], **{{'key': abs}})",
            "sum([wait(x) + {} for x in range(2) if {}])",
            "len({{wait(x): {} for x in stream(2)}})",
            "len({{a + {} for a in range(2)}})",
            "sum(wait(x) + {} for x in range(2))",
            "(lambda x, y={}: wait(x + y))({})",
            "len(f'{{wait(a)}}{{b:>{{wait(2)}}}}')",
            *[f"{name}({{}}, {{}})" for name in self.callable],
        )
        return template.format(*[self.expression(self.random.randrange(depth)) for _ in range(3)])

    def block(self, depth, exits):
        return indent("\n".join(self.statement(depth, exits) for _ in range(self.random.randint(1, 2))))

    def statement(self, depth, exits):
        if depth == 0 or self.random.random() < 0.2:
            return self.simple(exits)
        compounds = [self.branch, self.loop, self.handle, self.handle, self.handle_group, self.manage]
        return self.pick(*compounds, self.match, self.closure)(depth - 1, exits)

    def simple(self, exits):
        value, error = self.expression(), self.pick(*ERRORS)
        ending = self.pick(
            f"raise {error}({value})",
            f"raise {error}(wait(a)) from {self.pick('None', 'OSError(wait(b))', 'sys.exception()')}",
            f"raise ExceptionGroup('group', [KeyError({value}), ValueError(wait(c))])",
            "if sys.exception(): raise",
            *[f"return {value}" if word == "return" else word for word in exits],
        )
        return self.pick(
            f"{self.pick(*VARIABLES)} = {value}",
            f"{self.pick(*VARIABLES)} += wait(1)",
            f"a, (b, *_) = {value}, [wait(c), a]",
            f"note((c := wait(b)) + {value})",
            "note((wait(0), repr(sys.exception())))",
            "note(sorted(locals()))",
            f"if {self.expression(1)}:\n{indent(ending)}",
            ending,
        )

    def branch(self, depth, exits):
        return f"if {self.expression()}:\n{self.block(depth, exits)}\nelse:\n{self.block(depth, exits)}"

    def loop(self, depth, exits):
        head = self.pick(
            "for b in range(wait(2)):",
            "for c in stream(2):",
            f"turns{depth} = [0, 1, 1]\nwhile wait(turns{depth}.pop()):",
        )
        otherwise = self.pick("", f"\nelse:\n{self.block(0, exits)}")
        return f"{head}\n{self.block(depth, sorted({*exits, 'break', 'continue'}))}{otherwise}"

    def handle(self, depth, exits):
        catch = f"except {self.pick(*CAUGHT)}{self.pick('', ' as error')}:"
        clauses = self.pick([catch], ["finally:"], [catch, "finally:"], [catch, "else:", "finally:"])
        return "\n".join(f"{head}\n{self.block(depth, exits)}" for head in ["try:", *clauses])

    def handle_group(self, depth, exits):
        handlers = [
            f"except* {kind} as group:\n    note(repr(wait(group)))\n{self.block(depth, [])}"
            for kind in self.random.sample(["KeyError", "ValueError", "Exception"], 2)
        ]
        return "\n".join([f"try:\n{self.block(depth, exits)}", *handlers])

    def manage(self, depth, exits):
        managers = ["suppress(KeyError)", "nullcontext(wait(a)) as b", "Chan()", "Manager(wait(a) % 2) as c"]
        chosen = self.random.sample(managers, self.random.randint(1, 2))
        return f"with {', '.join(chosen)}:\n{self.block(depth, exits)}"

    def match(self, depth, exits):
        value = self.expression(1)
        subject = self.pick(value, f"[{value}, wait(b)]", f"{{'key': {value}}}")
        patterns = ["0 | 1", "int(c) if wait(c) > 2", "[a, *_] if wait(a)", "{'key': b}"]
        cases = [f"case {p}:\n{self.block(depth, exits)}" for p in [*self.random.sample(patterns, 2), "_"]]
        return f"match {subject}:\n" + indent("\n".join(cases))

    def closure(self, depth, exits):
        body = self.block(depth, ["return"])
        head = f"def inner{depth}(c, *, b=wait(b)):\n    nonlocal a"
        return f"{head}\n{body}\n    return wait(b)\nc = inner{depth}({self.expression(1)})"

    def program(self):
        functions = []
        for number in range(FUNCTIONS):
            name = "main" if number == FUNCTIONS - 1 else f"function{number}"
            body = self.block(3 if name == "main" else 2, ["return"])
            result = self.expression()
            functions.append(f"def {name}(a, b):\n    c = wait(1)\n{body}\n    return {result}\n")
            self.callable.append(name)
        return "\n".join(functions)


def generate(seed):
    return Writer(seed).program()


def load(seed, log, **waits):
    """Return the program's `main`. `waits` supplies `wait(value)`, `stream(count)` and `Chan`."""
    wait = waits["wait"]

    def note(value):
        log.append(repr(value))
        return value

    class Manager:
        def __init__(self, swallows):
            self.swallows = swallows

        def __enter__(self):
            return note(wait(1))

        def __exit__(self, kind, error, trace):
            note((wait(kind), sys.exception()))
            return self.swallows

    namespace = {"sys": sys, "note": note, "Manager": Manager, **waits}
    namespace.update(suppress=contextlib.suppress, nullcontext=contextlib.nullcontext)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # `return` in `finally`
        exec(compile(generate(seed), f"program{seed}.py", "exec"), namespace)
    return namespace["main"]
