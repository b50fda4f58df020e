"""What py-spy shows of a program that this test starts."""

import json
import re
import shutil
import sys
import sysconfig

import pytest

from tests.support import REWRITING, run_script

PY_SPY = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")

pytestmark = [
    pytest.mark.skipif(sys.version_info < (3, 14), reason="py-spy cannot read 3.13t"),
    pytest.mark.skipif(not PY_SPY, reason="needs py-spy"),
]

PROGRAM = """
    import json, subprocess
    from tests.support import bound, parked, settle, until

    def crunch(spinning):
        spinning.append(True)
        while True:
            pass

    def light_worker(orders, spinning):
        if orders.recv():
            crunch(spinning)

    def bound_worker(orders):
        orders.recv()

    orders, spinning = Chan(), []
    for order in (False, False, True):  # The first runs give it its twin.
        settle()
        before = runtime.stats().bound_waits
        parked(light_worker, orders, spinning)
        light = runtime.stats().bound_waits == before
        if order:
            parked(bound, bound_worker, Chan())
        orders.send(order)
    until(lambda: spinning)

    command = [os.environ["PY_SPY"], "dump", "--json", "--pid", str(os.getpid())]
    spy = subprocess.run(command, capture_output=True, text=True)
    print(json.dumps([light, spy.stdout, spy.stderr]), flush=True)
    os._exit(0)
"""


def test_dump_names_goroutines_and_their_threads():
    light, dump, complaint = json.loads(run_script(PROGRAM, env={"PY_SPY": PY_SPY}).stdout)
    if re.search("permission denied|not permitted", complaint, re.IGNORECASE):
        pytest.skip("ptrace is not permitted")
    assert dump, complaint

    stacks = {
        tuple(frame["name"] for frame in thread["frames"] if frame["filename"].endswith("script.py")): thread
        for thread in json.loads(dump)
    }
    assert light == REWRITING
    assert stacks.keys() >= {("crunch", "light_worker"), ("bound_worker",)}
    names = {stacks["crunch", "light_worker"]["thread_name"], stacks["bound_worker",]["thread_name"]}
    assert len(names) == 2
    assert all(re.fullmatch(r"ftgo-M\d+", name) for name in names)
