"""Rewrites source so that any call can be suspended.

A function that makes a call becomes a generator, and a call that returns a generator is delegated to. Code that
cannot yield (a module or class body, a constructor, a property, a lambda, a comprehension) runs such a generator to
its end instead. Nothing is reordered, and line numbers stay as they were.
"""

import ast
import inspect
from types import GeneratorType


def finish(result):
    if type(result) is not GeneratorType:
        return result
    try:
        while True:
            if next(result):
                raise AssertionError("deadlock, in code that the model cannot suspend")
    except StopIteration as stop:
        return stop.value


# The globals that rewritten code needs. One that names `fields` also needs `_touch_`.
HELPERS = {"_type_": type, "_generator_": GeneratorType, "_finish_": finish}


def name(identifier, context=ast.Load):
    return ast.Name(identifier, context())


class Rewriter(ast.NodeTransformer):
    def __init__(self, fields):
        self.fields, self.may_yield = fields, False

    def within(self, node, may_yield):
        outer, self.may_yield = self.may_yield, may_yield
        self.generic_visit(node)
        self.may_yield = outer
        return node

    def visit_FunctionDef(self, node):
        marks = {ast.unparse(decorator) for decorator in node.decorator_list}
        is_implicit = node.name.startswith("__") or "property" in marks
        return self.within(node, not is_implicit or "waits" in marks)

    def visit_without_yields(self, node):
        return self.within(node, False)

    visit_ClassDef = visit_Lambda = visit_without_yields
    visit_ListComp = visit_SetComp = visit_DictComp = visit_without_yields

    def visit_GeneratorExp(self, node):
        # As a list, it cannot be mistaken for a call to delegate to.
        return self.visit(ast.copy_location(ast.ListComp(node.elt, node.generators), node))

    def visit_ExceptHandler(self, node):
        # GeneratorExit ends a run, and must get through.
        if isinstance(node.type, ast.Name) and node.type.id == "BaseException":
            node.type.id = "Exception"
        return self.generic_visit(node)

    def visit_Call(self, node):
        if isinstance(node.func, ast.Name) and node.func.id == "cast":
            return self.visit(node.args[1])
        return self.delegate(self.generic_visit(node))

    def visit_Attribute(self, node):
        self.generic_visit(node)
        if node.attr in self.fields and self.may_yield:
            arguments = [node.value, ast.Constant(node.attr), ast.Constant(isinstance(node.ctx, ast.Store))]
            node.value = self.delegate(ast.copy_location(ast.Call(name("_touch_"), arguments, []), node))
        return node

    def delegate(self, call):
        if not self.may_yield:
            return ast.copy_location(ast.Call(name("_finish_"), [call], []), call)
        kind = ast.Call(name("_type_"), [ast.NamedExpr(name("_result_", ast.Store), call)], [])
        test = ast.Compare(kind, [ast.Is()], [name("_generator_")])
        return ast.copy_location(ast.IfExp(test, ast.YieldFrom(name("_result_")), name("_result_")), call)


def compile_stepwise(tree, filename, fields=frozenset()):
    """`_touch_(owner, field, writes)` is called before each access to one of `fields`, and returns the owner."""
    return compile(ast.fix_missing_locations(Rewriter(fields).visit(tree)), filename, "exec")


def stepwise(function):
    """Rewrites a top-level function of a test, so that it can call the model's core."""
    lines, first = inspect.getsourcelines(function)
    tree = ast.increment_lineno(ast.parse("".join(lines)), first - 1)
    tree.body[0].decorator_list = []
    function.__globals__.update(HELPERS)
    made = {}
    exec(compile_stepwise(tree, function.__code__.co_filename), function.__globals__, made)
    return made[function.__name__]
