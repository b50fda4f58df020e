"""A private copy of the core, from its source, with the model's supplier and perhaps a planted fault."""

import ast
import builtins
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import ftgo._core
from tests.model import supplier
from tests.model.checker import run
from tests.model.stepwise import HELPERS, compile_stepwise

FOLDER = Path(ftgo._core.__file__).parent
PREFIX = "ftgo._core."

# Plain fields that one thread reads or writes while another may write them. Each access is a step.
UNLOCKED_FIELDS = frozenset(
    {
        *("held", "receivers", "senders", "is_closed", "count"),
        *("machine", "processor", "watcher", "waker", "waiter", "monitor_asleep"),
        *("ticks", "nudged", "new_alarm", "must_yield", "fresh", "winner", "now"),
    }
)

# What stands in for a module's own globals. Batches are small so that a few nodes reach the pool.
OVERRIDES = {
    "nodes": {"BATCH": 2},
    "run_queue": {"FIRST_SLOTS": 2},
    "waiting": {"sched_yield": supplier.relax},
    "scheduler": {
        "threading": SimpleNamespace(
            current_thread=SimpleNamespace, gettrace=supplier.nothing, getprofile=supplier.nothing
        )
    },
}


@cache
def compile_module(name, source):
    filename = str(FOLDER / f"{name}.py")
    if name == "declare":  # A decorator is applied with no call to rewrite.
        return compile(source, filename, "exec")
    return compile_stepwise(ast.parse(source), filename, UNLOCKED_FIELDS)


def read_source(name, fault):
    source = (FOLDER / f"{name}.py").read_text()
    if fault is None or fault.module != name:
        return source
    if (found := source.count(fault.old)) != 1:
        raise LookupError(f"{name}.py has {fault.old!r} {found} times: move the planted fault with the code")
    return source.replace(fault.old, fault.new)


def missing(name, *args):
    raise NotImplementedError(f"tests/model/supplier.py has no {name}")


class Native:
    def __init__(self, core):
        self.Primitive = partial(supplier.primitive, core)

    def __getattr__(self, name):
        return getattr(supplier, name, partial(missing, name))


class Core:
    """Has each module of the core as an attribute."""

    def __init__(self, fault=None):
        self.fault = fault
        self.native = self.words = Native(self)
        self.builtins = {**vars(builtins), **HELPERS, "_touch_": supplier.touch, "__import__": self.import_}
        run.reset(None, (), 0, None)
        run.thread.last_label = 0
        # Before any run, so that these words are numbered apart from its own.
        for name in ("control", "selecting", "timers"):
            self.load(name)
        self.lasting_words = list(run.objects.values())

    def import_(self, name, *args):
        return self.load(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else __import__(name, *args)

    def load(self, name):
        if name not in vars(self):
            module = ModuleType(f"model.{name}")
            module.store = supplier.store  # For planted faults.
            module.__builtins__, module.__file__ = self.builtins, str(FOLDER / f"{name}.py")
            exec(compile_module(name, read_source(name, self.fault)), vars(module))
            for key, value in OVERRIDES.get(name, {}).items():
                getattr(module, key)  # One that has been renamed must not go unnoticed.
                setattr(module, key, value)
            setattr(self, name, module)
        return getattr(self, name)

    def reset(self):
        """Puts back all that a run can change."""
        for word in self.lasting_words:
            word.bits = 0
            if isinstance(word, self.nodes.NodePool):
                word.__init__(word.kind)
        self.state.sched.__init__()
        self.probes.probes.__init__()
        self.scopes.SCOPES.clear()
        self.waitable.IDLE_COUNTS.clear()
