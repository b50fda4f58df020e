"""Start-up and exit, each in a process of its own."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from tests.support import output_of, run_script

# FTGO_EXIT_RUNS=1000 gives the long version of the exit test.
EXIT_RUNS = int(os.environ.get("FTGO_EXIT_RUNS", "3"))


def test_import_starts_nothing_and_the_gil_stays_off():
    source = """
        print(len(sys._current_frames()), "bytecode" in sys.modules, sys._is_gil_enabled())
        print(go(lambda: ftgo.time.sleep(0.001) or sys._is_gil_enabled()).result())
    """
    process = run_script(source, env={"PYTHON_GIL": None})
    assert (process.stdout, process.stderr) == ("1 False False\nFalse\n", "")


def test_pure_setting_selects_the_interpreted_core():
    source = """
        go(int).wait()
        files = [m.__file__ for name, m in sys.modules.items() if name.startswith("ftgo._core.")]
        print(sum(not file.endswith(".py") for file in files) <= 1 < len(files))
    """
    assert run_script(source, env={"FTGO_PURE": "1"}).stdout == "True\n"


def test_works_with_the_gil_on():
    source = """
        channel = Chan()
        def produce(number):
            ftgo.time.sleep(0.001)
            for _ in range(100):
                select(channel.sending(number))
        for number in range(10):
            go(produce, number)
        print(sys._is_gil_enabled(), go(lambda: sum([channel.recv() for _ in range(1000)])).result())
    """
    assert run_script(source, env={"PYTHON_GIL": "1"}).stdout == "True 4500\n"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_survives_an_extension_that_turns_the_gil_on(tmp_path):
    extension = """
        #include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "needs_gil"};
        PyMODINIT_FUNC PyInit_needs_gil(void) { return PyModule_Create(&definition); }
    """
    library, headers = tmp_path / "needs_gil.so", sysconfig.get_path("include")
    command = ["cc", "-shared", "-fPIC", "-I", headers, "-o", library, "-xc", "-"]
    subprocess.run(command, input=extension, text=True, check=True)
    source = f"""
        import warnings
        from tests.support import results, spin_until, until
        warnings.filterwarnings("ignore", "The global interpreter lock")
        sys.path.append({str(tmp_path)!r})
        runtime.gomaxprocs(2)
        stop, channel, meeting = [], Chan(), threading.Barrier(5)
        goroutines = [go(spin_until, lambda: stop) for _ in range(3)] + [go(channel.recv)]
        until(lambda: runtime.stats().preemptions)
        print(sys._is_gil_enabled())
        import needs_gil
        print(sys._is_gil_enabled(), sorted(results(go(meeting.wait) for _ in range(5))))
        go(lambda: (ftgo.time.sleep(0.001), channel.send("item"), stop.append(True)))
        print(results(goroutines)[-1])
    """
    assert output_of(source, env={"PYTHON_GIL": None}) == "False\nTrue [0, 1, 2, 3, 4]\nitem\n"


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3)])
@pytest.mark.timeout(120 + EXIT_RUNS)
def test_exit_abandons_goroutines_silently(ending, status):
    source = f"""
        runtime.gomaxprocs(4)
        started = Chan()
        def abandoned(wait, *args):
            try:
                started.send(None)
                wait(*args)
            finally:
                print("finally ran")
        def spin():
            while True:
                pass
        def chatter(channel):
            while True:
                select(channel, channel.sending(None))
        shared = Chan()
        waits = [
            (Chan().recv,), (select,), (ftgo.time.sleep, 3600), (list, Chan()),
            (time.sleep, 3600), (spin,), (chatter, shared), (chatter, shared),
        ]
        for wait in waits:
            go(abandoned, *wait)
            started.recv()
        ftgo.time.after_func(3600, print, "timer ran")
        print("main ended")
        {ending}
    """
    for _ in range(EXIT_RUNS):
        process = run_script(source, status=status)
        assert (process.stdout, process.stderr) == ("main ended\n", "")


@pytest.mark.timeout(120 + EXIT_RUNS)
def test_exit_while_goroutines_print_and_are_preempted():
    source = """
        from tests.support import bound, spin_until, until
        runtime.gomaxprocs(2)
        def babble():
            while True:
                print(end=".", flush=True)
        def respawn():
            go(respawn)
        def locked():
            with runtime.lock_os_thread():
                select()
        for task in [(locked,), (babble,), (bound, babble), (respawn,), *[(bound, spin_until, bool)] * 3]:
            go(*task)
        until(lambda: runtime.stats().preemptions > 3)
        sys.exit(7)
    """
    for _ in range(EXIT_RUNS):
        assert set(output_of(source, status=7)) <= {"."}


def test_exit_while_a_daemon_thread_is_starting_or_ending():
    # Either holds this lock for a moment, and the interpreter may stop it there for good.
    source = """
        held = threading.Event()
        def hold():
            with threading._active_limbo_lock:
                held.set()
                time.sleep(1000)
        go(int).wait()
        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        print("main ended")
    """
    assert output_of(source) == "main ended\n"


@pytest.mark.parametrize("first", ["", "go(int).wait()"], ids=["cold", "started"])
def test_exit_handlers_can_use_goroutines(first):
    source = f"""
        import atexit
        atexit.register(lambda: print(go(lambda: ftgo.time.sleep(0.001) or "served").result()))
        {first}
    """
    assert output_of(source) == "served\n"


def test_exception_in_main_sets_the_status():
    process = run_script("go(select); go(lambda: 1 / 0).result()", status=1)
    assert process.stderr.count("ZeroDivisionError") == 1


def test_sys_exit_in_a_goroutine_ends_only_that_goroutine():
    assert run_script("go(sys.exit, 5).wait(); print('alive')").stdout == "alive\n"


def test_goroutines_serve_a_thread_that_outlives_main():
    source = """
        def late():
            threading.main_thread().join()
            print(go(abs, -1).result())
        go(int).wait()
        threading.Thread(target=late).start()
    """
    assert run_script(source).stdout == "1\n"


def test_unreachable_goroutines_are_not_collected():
    source = """
        import gc
        from tests.support import settle
        def forgotten():
            try:
                Chan().recv()
            finally:
                print("finally ran")
        for _ in range(20):
            go(forgotten)
        settle()
        gc.collect()
        print(runtime.num_goroutine())
    """
    process = run_script(source)
    assert (process.stdout, process.stderr) == ("20\n", "")
