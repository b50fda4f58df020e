"""Turns the core's Python files into one C file, with Cython.

The files are plain annotated Python. They are joined into a single module so that calls between them are
direct and can be inlined, and their annotations are restated as Cython's types:

- A class that has no base, or a base in the core, becomes an extension type with its annotated fields.
- A function becomes a C function unless its file lists it in `__all__`. So does a method, unless its class is
  listed and its name is public.
- In fields, C functions and annotated variables, `int` is 64 bits and `Small` 32, and `bool` and `float` are
  C's. Any annotation but those, `list`, `tuple` and the core's classes means "any object".
- A final class gets its own copy of the public methods that it inherits, because the interpreter specialises a
  call of a C method only for that method's exact class.
- An annotated module variable is a C variable, which Python cannot import. A small `Final[int]` is also written out
  where it is used, so that the C compiler can fold it.
- A short C function is declared inline.
- The instances of an `everlasting` class are immortal from birth, so references of that type are not counted.
- `cast` is not checked, and `assert` is dropped.

Declarations in .pxd files were rejected: they state every signature a second time, and leave a call through a
pointer at every file boundary.
"""

import ast
import re
from copy import deepcopy
from pathlib import Path

from Cython.Compiler.Main import CompilationOptions, compile_single

CORE = Path("ftgo/_core")
DECLARATIONS = CORE / "c" / "inline.pxd"
C_TYPES = {"int": "cython.longlong", "bool": "cython.bint", "float": "cython.double", "Small": "cython.int"}
CLASS_DECORATORS = {"final": "cython.final", "everlasting": "cython.no_gc"}
# The most lines that a function may have and be declared inline.
SHORT = 22
DIRECTIVES = {
    "language_level": 3,
    "freethreading_compatible": True,
    "infer_types": True,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def listed(module: ast.Module, name: str) -> list[str]:
    """The literal list that `module` assigns to `name`."""
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return list(ast.literal_eval(node.value))
    return []


class Typer(ast.NodeTransformer):
    """Restates one file in Cython's pure-Python syntax."""

    def __init__(self, classes: set[str], constants: dict[str, int], exported: list[str]) -> None:
        self.classes = classes
        self.constants = constants
        self.exported = exported
        self.owner: str | None = None
        self.may_inline = True

    def c_type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.BinOp(left=left, right=ast.Constant(value=None)):
                return "object" if ast.unparse(left) in C_TYPES else self.c_type(left)
            case ast.Subscript(value=ast.Name(id="Final"), slice=inner) | ast.Subscript(value=inner):
                return self.c_type(inner)
            case ast.Constant(value=str(text)):
                return self.c_type(expression(text))
            case ast.Name(id=name) if name in self.classes or name in ("list", "tuple"):
                return name
            case ast.Name(id=name):
                return C_TYPES.get(name, "object")
        return "object"

    def annotation(self, annotation: ast.expr | None) -> ast.expr:
        name = self.c_type(annotation)
        return expression(name if name == "object" or "." in name else f"typing.Optional[{name}]")

    def statement(self, node: ast.stmt) -> ast.AST:
        if isinstance(node, ast.AnnAssign) and node.value:
            target, value = ast.unparse(node.target), ast.unparse(node.value)
            if ast.unparse(node.annotation) == "Final[int]" and isinstance(node.value, ast.Constant):
                self.constants[target] = ast.literal_eval(node.value)
            return ast.parse(f"{target} = cython.declare({self.c_type(node.annotation)}, {value})").body[0]
        return self.visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        if node.name not in self.classes:
            return node
        node.type_params = []
        node.bases = [expression(self.c_type(base)) for base in node.bases]
        names = [CLASS_DECORATORS[ast.unparse(decorator)] for decorator in node.decorator_list]
        node.decorator_list = [expression(name) for name in (*names, "cython.cclass")]
        if "cython.no_gc" in names:
            node.body += ast.parse("def __cinit__(self): immortal(self)").body
        self.owner, self.may_inline = node.name, "cython.final" in names
        self.generic_visit(node)
        self.owner, self.may_inline = None, True
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        special = node.name.endswith("__")
        public = (self.owner or node.name) in self.exported and not node.name.startswith("_")
        in_c = not (special or public)
        node.type_params = []
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = (
                    self.annotation(argument.annotation) if in_c and argument.annotation else None
                )
        if in_c and ast.unparse(node.returns or node) == "None":
            # False is cheaper to return than a reference to None.
            node.returns = expression("bool")
            for inner in ast.walk(node):
                if isinstance(inner, ast.Return):
                    inner.value = expression("False")
        returns = self.c_type(node.returns)
        node.returns = self.annotation(node.returns) if in_c else None
        self.generic_visit(node)
        if in_c:
            node.decorator_list.append(expression("cython.cfunc"))
            if self.may_inline and (node.end_lineno or 0) - node.lineno < SHORT:
                node.decorator_list.append(expression("cython.inline"))
            if returns in C_TYPES.values():
                node.decorator_list.append(
                    expression(f"cython.exceptval(-1, check={returns != 'cython.bint'})")
                )
        else:  # An instance made with __new__ alone has None in its fields.
            node.decorator_list.append(expression("cython.nonecheck(True)"))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = self.annotation(node.annotation)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        value = self.constants.get(node.id)
        # Cython would make a Python object of a larger literal.
        if value is None or abs(value) >= 2**31:
            return node
        return expression(f"cython.cast(cython.longlong, {value})")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node.func) == "cast":
            node.func, node.args[0] = expression("cython.cast"), expression(self.c_type(node.args[0]))
        return node


def join_sources() -> str:
    names = listed(ast.parse((CORE / "__init__.py").read_text()), "COMPILED_MODULES")
    modules = [ast.parse((CORE / f"{name}.py").read_text()) for name in names]
    declarations = DECLARATIONS.read_text()
    classes = set(re.findall(r"ctypedef class [\w.]+\.(\w+)", declarations))
    inlined = classes | set(re.findall(r'(\w+) "ftgo_', declarations))
    add_definitions(modules, classes, set(inlined))
    copy_inherited(modules)
    lines = [
        "import cython, importlib, typing",
        f"from cython.cimports.inline import {', '.join(sorted(inlined))}",
    ]
    imported = set(inlined)
    constants: dict[str, int] = {}
    for module in modules:
        typer = Typer(classes, constants, listed(module, "__all__"))
        for node in module.body[1:]:
            if isinstance(node, ast.ImportFrom):
                if node.module == "__future__" or str(node.module).removeprefix("ftgo._core.") in names:
                    continue
                # As C variables, imported names need no look-up.
                for alias in node.names:
                    if (name := alias.asname or alias.name) in imported:
                        continue
                    imported.add(name)
                    lines.append(
                        f"{name} = cython.declare(object, importlib.import_module({node.module!r}).{alias.name})"
                    )
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                lines.append(ast.unparse(ast.fix_missing_locations(typer.statement(node))))
    return "\n".join(lines) + "\n"


def add_definitions(modules: list[ast.Module], classes: set[str], defined: set[str]) -> None:
    """Adds to `classes` those that become extension types, and checks that no name is defined twice."""
    for node in (node for module in modules for node in module.body):
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AnnAssign):
            name = ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else node.name
            if name in defined:
                raise NameError(f"the core's files share one namespace, and two of them define {name}")
            defined.add(name)
        if isinstance(node, ast.ClassDef) and all(
            ast.unparse(base).partition("[")[0] in classes for base in node.bases
        ):
            classes.add(node.name)


def copy_inherited(modules: list[ast.Module]) -> None:
    methods: dict[str, dict[str, ast.FunctionDef]] = {}
    for module in modules:
        for node in (node for node in module.body if isinstance(node, ast.ClassDef)):
            base = ast.unparse(node.bases[0]).partition("[")[0] if node.bases else ""
            own = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
            methods[node.name] = methods.get(base, {}) | own
            if node.name in listed(module, "__all__") and "final" in map(ast.unparse, node.decorator_list):
                node.body += [
                    deepcopy(method)
                    for name, method in methods[node.name].items()
                    if name not in own
                    and (name == "__exit__" or not name.startswith("_"))
                    and not method.decorator_list
                ]


def check_typed(source: str, c_source: str) -> None:
    """Refuses code that would look up a C field of a local variable by name, and so fail only when it is run."""
    fields = set(re.findall(r"(?m)^    (\w+): [\w.\[\]]+$", source))
    looked_up = set(re.findall(r"[GS]etAttrStr\(__pyx_v_[a-z_]+, [^,)]*__pyx_n_u_(\w+)", c_source))
    if faults := sorted(fields & looked_up):
        raise TypeError(
            f"annotate the variables whose {faults} are used: Cython has not inferred their class"
        )


def skip_counts(source: str, c_source: str) -> str:
    """Drops each change of a reference count whose operand has an everlasting class as its static type.

    Any one may be dropped alone, since it would have done nothing but test the object.
    """
    classes = re.findall(r"@cython.no_gc\n(?:@.*\n)*class (\w+)", source)
    cases = "".join(f"struct __pyx_obj_4ftgo_5_core_8compiled_{name} *: 0, " for name in classes)
    signature, *body = c_source.splitlines()  # Cython overwrites only a file that starts with this.
    lines = [signature, f"#define FTGO_COUNTED(object) _Generic(object, {cases}default: 1)"]
    # What each of Cython's untyped temporaries was last cast from, in this run of statements.
    origins: dict[str, str] = {}
    for line in body:
        if found := re.match(r" +__Pyx_X?DECREF_SET\((__pyx_v_[\w>.-]+), (.*)\);$", line):
            line = f"if (FTGO_COUNTED({found[1]})) {{{line}}} else {{{found[1]} = {found[2]};}}"
        elif found := re.match(r" +__Pyx_X?(?:IN|DE)CREF\((?:\(PyObject \*\))?(__pyx_[\w>.-]+)\);", line):
            line = f"{{if (FTGO_COUNTED({origins.get(found[1], found[1])})) {found[0]}}}{line[found.end() :]}"
        elif re.search(r"^ *(}|__pyx_L\w+:|case |default:)|{$", line):
            origins.clear()
        for temporary, value in re.findall(r"(__pyx_t_\d+) = ([^;]*);", line):
            origins[temporary] = (
                cast[1] if (cast := re.fullmatch(r"\(\(PyObject \*\)(.*)\)", value)) else temporary
            )
        lines.append(line)
    return "\n".join(lines) + "\n"


def translate(folder: Path) -> Path:
    """Writes the joined source and its C translation into `folder`, and returns the path of the latter."""
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "compiled.py"
    source.write_text(join_sources())
    options = CompilationOptions(compiler_directives=DIRECTIVES, include_path=[str(DECLARATIONS.parent)])
    result = compile_single(str(source), options, "ftgo._core.compiled")
    if result.num_errors:
        raise RuntimeError(f"Cython could not compile {source}")
    output = Path(result.c_file)
    check_typed(source.read_text(), output.read_text())
    # Like any C function, the core stays out of tracebacks. Cython has no directive for that.
    text = re.sub(r'(?m)^ +__Pyx_AddTraceback\(".*$', ";", output.read_text())
    text = skip_counts(source.read_text(), text).replace("Py_XDECREF(values[", "__Pyx_XDECREF(values[")
    # Most of what the core counts is immortal, and inline.h has a test for that which the C compiler can merge.
    output.write_text(re.sub(r"(#define __Pyx_X?(?:IN|DE)CREF\(r\)) +Py_(\w+)\(r\)", r"\1 FTGO_\2(r)", text))
    return output
