"""FTGO_ATOMICS, which chooses the supplier of atomic words."""

from importlib.util import find_spec

import pytest

from tests.support import run_python, run_script

SELECTED = {"FTGO_ATOMICS": "atomics", "FTGO_PURE": None}
REPORT = "try:\n import ftgo\nexcept (ImportError, ValueError) as error:\n print(type(error).__name__, error)"


def test_package_is_not_imported_unless_selected():
    source = "import ftgo.sync, ftgo.atomic; go(int).wait(); print('atomics' in sys.modules)"
    assert run_script(source, env={"FTGO_ATOMICS": None}).stdout == "False\n"


@pytest.mark.skipif(not find_spec("atomics"), reason="needs the extra `atomics`")
def test_selected_package_runs_the_queues_and_locks():
    source = """
        from ftgo.sync import Mutex
        def calls_the_package(fn):
            modules = set()
            sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"].partition(".")[0]))
            fn()
            sys.setprofile(None)
            return "atomics" in modules
        spawning = go(calls_the_package, lambda: go(int)).result()
        print(ftgo._core.PURE, spawning, calls_the_package(Mutex().lock), sys._is_gil_enabled())
    """
    assert run_script(source, env=SELECTED).stdout == "True True True False\n"


def test_missing_package_says_what_to_install():
    text = run_python("-c", "import sys; sys.modules['atomics'] = None\n" + REPORT, env=SELECTED).stdout
    assert text.startswith("ImportError") and "[atomics]" in text


def test_package_that_turns_the_gil_on_says_how_to_keep_it_off(tmp_path):
    (tmp_path / "atomics.py").write_text("import sys; sys._is_gil_enabled = lambda: True")
    source = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n" + REPORT
    text = run_python("-c", source, env=SELECTED).stdout
    assert text.startswith("ImportError") and "PYTHON_GIL=0" in text


def test_unknown_supplier_is_refused():
    assert "FTGO_ATOMICS" in run_python("-c", REPORT, env={"FTGO_ATOMICS": "other"}).stdout
