"""What debuggers, profilers and coverage tools see of a goroutine."""

import json
import re
import sys

import pytest

from tests.support import REWRITING, run_script

# Lines 2 to 10 of each script.
PROGRAM = """
        def inner(number):
            ftgo.time.sleep(0.001)
            return number
        def outer():
            total = 0
            for number in range(3):
                total += inner(number)
            return total
        [go(outer).result() for _ in range(2)]
"""


@pytest.mark.parametrize("install", ["settrace", "monitoring"])
def test_line_events_cover_the_users_lines(install):
    source = f"""{PROGRAM}
        lines = []
        def on_line(code, line):
            if code.co_name in ("inner", "outer"):
                lines.append(line)
        def trace(frame, event, _):
            if event == "line":
                on_line(frame.f_code, frame.f_lineno)
            return trace
        if {install == "settrace"}:
            threading.settrace_all_threads(trace)
        else:
            sys.monitoring.use_tool_id(1, "coverage")
            sys.monitoring.register_callback(1, sys.monitoring.events.LINE, on_line)
            sys.monitoring.set_events(1, sys.monitoring.events.LINE)
        go(outer).result()
        print(sorted(set(lines)))
    """
    assert run_script(source).stdout == "[3, 4, 6, 7, 8, 9]\n"


@pytest.mark.compiled  # cProfile has one stack for all threads, and would see the interpreted scheduler on it.
@pytest.mark.parametrize("start", ["go(outer).result()", "outer()"])
def test_profile_counts_each_call_once(start):
    source = f"""{PROGRAM}
        import cProfile
        def profiled():
            with cProfile.Profile() as profile:
                {start}
            profile.create_stats()
            rows = [(*key[1:], row[1]) for key, row in profile.stats.items() if key[0] == __file__]
            return sorted(row for row in rows if row[0] < 10)
        print(go(profiled).result())
        before = runtime.stats().bound_waits
        go(outer).result()
        print(runtime.stats().bound_waits - before)
    """
    counts, bound_afterwards = run_script(source).stdout.splitlines()
    assert counts == "[(2, 'inner', 3), (5, 'outer', 1)]"
    assert int(bound_afterwards) == (0 if REWRITING else 3)


def debug(commands, start):
    source = f"""{PROGRAM}
        import io, pdb
        def debugged():
            inner(0)
            debugger.set_trace()
            total = outer()
            return total * 2
        def caller():
            doubled = debugged()
            return doubled + 1
        debugger = pdb.Pdb(stdin=io.StringIO({commands!r}), stdout=sys.stdout, nosigint=True, readrc=False)
        print("result", {start})
    """
    return re.findall(r"script.py(\(\d+\)\w+)|(--\w+--|result \d+|\('total.*)", run_script(source).stdout)


def test_debugger_steps_as_on_a_plain_thread():
    commands = (
        "until 16\nstep\nnext\nnext\nnext\nstep\nreturn\nnext\nreturn\nnext\np 'total', total\ncontinue\n"
    )
    stops = debug(commands, "go(caller).result()")
    assert stops == debug(commands, "caller()")
    assert {("(2)inner", ""), ("", "--Return--"), ("", "('total', 3)"), ("", "result 7")} <= set(stops)


MEASURED = """
import ftgo.time
from ftgo import Chan

def pick(number):
    with Chan():
        ftgo.time.sleep(0.001)
    if number > 5:
        return "never"
    return number

def measured():
    channel = Chan(3)
    with channel:
        for number in range(3):
            channel.send(pick(number))
    for number in channel:
        try:
            number and pick(number)
        except KeyError:
            number = None
    while number:
        number -= pick(1)
        if number == 1:
            break
    return [pick(each) for each in range(2)]
"""


@pytest.mark.light
@pytest.mark.parametrize("core", ["pytrace", "ctrace", "sysmon"][: 2 + (sys.version_info >= (3, 14))])
def test_coverage_reports_the_same_lines_and_branches(tmp_path, core):
    if core == "ctrace" and sys.version_info < (3, 14):
        pytest.importorskip("coverage.tracer", reason="recent wheels for 3.13t have no C tracer")

    def report(call):
        source = f"""
            import coverage, json
            sys.path.append({str(tmp_path)!r})
            cover = coverage.Coverage(data_file=None, branch=True, include="*/sample.py", config_file=False)
            with cover.collect():
                from sample import measured
                {call}
            cover.json_report(outfile={str(tmp_path / "report.json")!r})
            print(runtime.stats().twins)
        """
        twins = int(run_script(source, env={"COVERAGE_CORE": core}).stdout)
        [file] = json.loads((tmp_path / "report.json").read_text())["files"].values()
        return twins, file

    (tmp_path / "sample.py").write_text(MEASURED)
    _, expected = report("measured()")
    twins, seen = report("[go(measured).result() for _ in range(3)]")
    assert twins == 0 if core == "pytrace" else twins >= 2  # A tracer in Python counts as a debugger.
    assert expected["missing_lines"] == [9, 20, 21]
    assert seen == expected


def test_faulthandler_shows_the_users_frames():
    source = """
        import faulthandler
        def inner():
            ftgo.time.sleep(0.001)
            faulthandler.dump_traceback(sys.stdout, all_threads=False)
        def outer():
            inner()
        [go(outer).result() for _ in range(2)]
    """
    frames = re.findall(r'script.py", line (\d+) in (\w+)', run_script(source).stdout)
    assert frames == [("5", "inner"), ("7", "outer")] * 2
