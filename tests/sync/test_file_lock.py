"""What a FileLock does between objects and between processes."""

import os
import subprocess
import sys

import pytest

from ftgo.context import Canceled
from ftgo.sync import FileLock
from tests.support import BRIEF, ROOT, parked, run_script
from tests.sync.support import cancellable, hold, is_free, raised

HOLDER = (
    "import sys, ftgo.sync; lock = ftgo.sync.FileLock(sys.argv[1]); lock.lock(); print(flush=True); input()"
)


def test_objects_for_one_file_exclude_each_other(tmp_path):
    path, link = tmp_path / "lock", tmp_path / "link"
    link.symlink_to(path)
    with FileLock(path):
        assert not is_free(FileLock(str(path)))
        assert is_free(FileLock(tmp_path / "other"))
        waiter = parked(hold, FileLock(link))
    waiter.result()


def test_excludes_another_process(tmp_path):
    lock = FileLock(path := tmp_path / "lock")
    source = f"import ftgo.sync; print(ftgo.sync.FileLock({str(path)!r}).try_lock())"
    with lock:
        assert run_script(source).stdout == "False\n"
    assert run_script(source).stdout == "True\n"


def test_is_freed_when_its_holder_is_killed(tmp_path):
    lock, ctx = FileLock(path := tmp_path / "lock"), cancellable()
    command = [sys.executable, "-c", HOLDER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as holder:
        assert holder.stdout.readline() == b"\n"
        assert not lock.try_lock()
        assert isinstance(raised(lock.lock, timeout=BRIEF), TimeoutError)
        leaving, staying = parked(raised, lock.lock, ctx=ctx), parked(hold, lock)
        ctx.cancel()
        assert isinstance(leaving.result(), Canceled)
        holder.kill()
        staying.result()
    assert is_free(lock)


def test_keeps_the_contents_and_leaks_no_descriptor(tmp_path):
    (path := tmp_path / "lock").write_text("contents")
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        with FileLock(path):
            assert not FileLock(path).try_lock()
    assert len(os.listdir("/proc/self/fd")) - before < 10
    assert path.read_text() == "contents"


def test_failure_to_open_leaves_it_usable(tmp_path):
    lock = FileLock(tmp_path / "folder" / "lock")
    for take in (lock.lock, lock.try_lock):
        with pytest.raises(FileNotFoundError):
            take()
    (tmp_path / "folder").mkdir()
    assert is_free(lock)
