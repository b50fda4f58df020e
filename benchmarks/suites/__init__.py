"""Each package here is a suite: its `SUITE` describes workloads that its `on_<runtime>` modules do."""

import pkgutil
from importlib import import_module

from benchmarks.model import Suite


def load_suites() -> dict[str, Suite]:
    return {
        found.name: import_module(f"{__name__}.{found.name}").SUITE
        for found in pkgutil.iter_modules(__path__)
    }
