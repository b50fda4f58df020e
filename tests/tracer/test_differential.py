"""Twins against the oracle, FTGO_REWRITE=0. FTGO_PROGRAMS sets how many programs are generated."""

import ast
import json
import os

import pytest

from tests.support import run_python
from tests.tracer.programs import generate

PROGRAMS = int(os.environ.get("FTGO_PROGRAMS", "60"))

# Each test sets FTGO_REWRITE itself, so a pass with rewriting off would only repeat it.
pytestmark = pytest.mark.light


def run_corpus(rewrite, *arguments):
    env = {"FTGO_REWRITE": rewrite, "PYTHONHASHSEED": "0"}
    process = run_python("-m", "tests.tracer.differential", *arguments, env=env)
    assert process.stderr == ""
    return json.loads(process.stdout)


def compare(*arguments):
    """Check that forced and default rewriting match the oracle, and return the forced outcomes."""
    oracle = run_corpus("0", *arguments)
    assert not any(outcome["twins"] for outcome in oracle.values())
    assert sum("'frames'" in str(outcome["seen"]) for outcome in oracle.values()) >= 20, "too few failures"
    for rewrite in (None, "all"):
        outcomes = run_corpus(rewrite, *arguments)
        for name, expected in oracle.items():
            assert outcomes[name]["seen"] == expected["seen"], f"{name} with FTGO_REWRITE={rewrite}"
    return outcomes


def test_standard_library():
    outcomes = compare("library")
    assert len({line.partition("(")[0] for line, outcome in outcomes.items() if outcome["twins"]}) >= 100


def test_generated_programs():
    outcomes = compare("programs", "0", str(PROGRAMS))
    first_runs = list(outcomes.values())[::3]
    assert all(outcome["twins"] for outcome in first_runs)
    assert sum(outcome["bound"] == 0 for outcome in outcomes.values()) > len(outcomes) / 4


def test_programs_use_every_construct():
    kinds = {type(node) for seed in range(PROGRAMS) for node in ast.walk(ast.parse(generate(seed)))}
    wanted = "Try TryStar With Match ListComp SetComp DictComp GeneratorExp Lambda Nonlocal While For Break"
    assert set(wanted.split()) - {kind.__name__ for kind in kinds} == set()
