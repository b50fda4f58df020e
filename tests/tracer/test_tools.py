"""What debuggers, profilers and coverage tools see of a goroutine."""

import pytest

from tests.support import run_script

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


def test_profile_names_the_users_functions():
    source = f"""{PROGRAM}
        import cProfile
        def profiled():
            profile = cProfile.Profile()
            profile.enable()
            outer()
            profile.disable()
            profile.create_stats()
            return sorted(key[1:] for key in profile.stats if key[0] == __file__ and key[1] < 10)
        print(go(profiled).result())
    """
    assert run_script(source).stdout == "[(2, 'inner'), (5, 'outer')]\n"


def test_debugger_steps_through_the_users_lines():
    source = """
        import io, pdb
        def debugged(number):
            ftgo.time.sleep(0.001)
            debugger.set_trace()
            number += 1
            number *= 2
            return number
        commands = io.StringIO("until 7\\np 'number', number\\ncontinue\\n")
        debugger = pdb.Pdb(stdin=commands, stdout=sys.stdout, nosigint=True, readrc=False)
        print("result", go(debugged, 1).result())
    """
    output = run_script(source).stdout
    expected = ["script.py(7)debugged()", "-> number *= 2", "('number', 2)", "result 4"]
    assert [part for part in expected if part not in output] == []
