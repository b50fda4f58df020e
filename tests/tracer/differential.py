"""Runs a corpus in goroutines and prints every outcome as JSON, to compare settings of FTGO_REWRITE.

python -m tests.tracer.differential library
python -m tests.tracer.differential programs FIRST_SEED COUNT
"""

import ast
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from ftgo import Chan, go, runtime
from tests.support import pause
from tests.tracer import programs
from tests.tracer.support import describe

SAMPLES = {
    "TEXT": "Every goroutine waits its turn, and none of them holds a thread for long.",
    "SOURCE": "'doc'\ndef f(a, *b, c=1):\n  with a as d:\n    return [e for e in b if e > c] or f'{d!r}'\n",
    "DATA": {"name": "é", "sizes": [1, 2.5, None], "nested": {"pair": (True, "x" * 30)}},
    "NUMBERS": [3, 1, 4, 1, 5, 9, 2, 6],
    "pause": pause,
}


def outcome(fn, *args, **kwargs):
    """What the call does as a goroutine, and what it cost."""
    before = runtime.stats()
    try:
        value = go(fn, *args, **kwargs).result()
        seen = repr(list(value) if isinstance(value, Iterator) else value)
    except BaseException as error:
        seen = describe(error, skip=1)
    after = runtime.stats()
    return {
        "seen": json.loads(re.sub(r"0x[0-9a-f]+", "", json.dumps(seen))),
        "twins": after.twins - before.twins,
        "bound": after.bound_waits - before.bound_waits,
    }


def prepare(line):
    """Evaluate the function and its arguments here, so that the goroutine's entry is the library's."""
    namespace = {**SAMPLES, "partial": partial}
    for name in re.findall(r"(?<![\w.])[a-z]\w+(?:\.\w+)+", re.sub(r"\"[^\"]*\"", "", line)):
        with suppress(ImportError):  # Not every dotted name starts with a module.
            pkgutil.resolve_name(name)
            package = name.partition(".")[0]
            namespace[package] = sys.modules[package]
    call = ast.parse(line, mode="eval").body
    deferred = ast.Call(ast.Name("partial", ast.Load()), [call.func, *call.args], call.keywords)
    return eval(ast.unparse(deferred), namespace)


def run_library():
    lines = Path(__file__).with_name("library_calls.txt").read_text(encoding="utf-8").splitlines()
    calls = {line: prepare(line) for line in lines if not line.startswith("#")}
    return {line: outcome(call.func, *call.args, **call.keywords) for line, call in calls.items()}


def produce(channel, count):
    for number in range(count):
        channel.send(pause(number))
    channel.close()


def stream(count):
    channel = Chan(count)
    go(produce, channel, count)
    return channel


def run_programs(first, count):
    """Each runs several times: which sites are known to wait changes from one run to the next."""
    outcomes = {}
    for seed in range(int(first), int(first) + int(count)):
        log = []
        main = programs.load(seed, log, wait=pause, stream=stream, Chan=Chan)
        for arguments in [(0, 1), (3, 2), (1, 0)]:
            result = outcome(main, *arguments)
            outcomes[f"seed {seed}, main{arguments}"] = {**result, "seen": [result["seen"], *log]}
            log.clear()
    return outcomes


if __name__ == "__main__":
    json.dump({"library": run_library, "programs": run_programs}[sys.argv[1]](*sys.argv[2:]), sys.stdout)
