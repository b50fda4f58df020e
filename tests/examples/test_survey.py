import os
import re
from pathlib import Path

import pytest

from tests.examples.support import complaint_of, output_of


def test_survey_ranks_imports_and_functions(tmp_path: Path) -> None:
    (tmp_path / "package").mkdir()
    (tmp_path / "notes.txt").write_text("import this\n")
    (tmp_path / "a.py").write_text("import os.path, os, json\nfrom .sibling import x\ndef short(): pass\n")
    (tmp_path / "package" / "b.py").write_text(
        "from os import sep\nclass C:\n    async def long(self):\n        a = 1\n        return a\n"
    )

    *report, timing = output_of("survey.py", tmp_path).splitlines()

    assert [" ".join(line.split()) for line in report if line] == [
        f"{tmp_path}: 2 files, 8 lines, 2 functions",
        "Imported by the most files:",
        "2 os",
        "1 json",
        "Longest functions, in lines:",
        "3 long package/b.py:3",
        "1 short a.py:3",
    ]
    assert re.fullmatch(r"Time: [\d.]+ s on 1 P, [\d.]+ s on 2 Ps \([\d.]+x\)", timing)


@pytest.mark.parametrize("procs", [1, 4])
def test_survey_counts_each_file_once_when_the_channels_fill(tmp_path: Path, procs: int) -> None:
    for number in range(300):
        (tmp_path / f"module{number}.py").write_text("import os\n")

    assert ": 300 files, 300 lines, 0 functions" in output_of("survey.py", tmp_path, procs=procs)


def test_survey_reads_what_python_reads(tmp_path: Path) -> None:
    (tmp_path / "windows.py").write_bytes(b"\xef\xbb\xbfimport os\r\nx = 1\r\n")
    (tmp_path / "latin.py").write_bytes(b"# coding: latin-1\nx = '\xe9'\n")
    (tmp_path / "warns.py").write_bytes(b"x = '\\d'")
    (tmp_path / "empty.py").touch()

    output = output_of("survey.py", tmp_path)

    assert ": 4 files, 5 lines" in output
    assert "Skipped" not in output


def test_survey_reports_and_skips_what_it_cannot_parse(tmp_path: Path) -> None:
    (tmp_path / "good.py").write_text("x = 1\n")
    (tmp_path / "syntax.py").write_text("x = 1\ndef (:\n")
    (tmp_path / "binary.py").write_bytes(b"\x00\xff\xfe")
    (tmp_path / "undeclared.py").write_bytes(b"x = '\xe9'\n")
    (tmp_path / "deep.py").write_text("-" * 100_000 + "1")
    (tmp_path / "dangling.py").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.py")

    output = output_of("survey.py", tmp_path)

    assert ": 1 files, 1 lines" in output
    skipped = dict(re.findall(r"^  (\w+)\.py: (.+)$", output, re.MULTILINE))
    assert skipped.keys() == {"syntax", "binary", "undeclared", "deep", "dangling", "pipe"}
    assert "line 2" in skipped["syntax"]


@pytest.mark.parametrize(
    ("name", "status", "complaint"), [("missing", 2, "is not a folder"), (".", 1, "no .py files")]
)
def test_survey_says_when_there_is_nothing_to_survey(
    tmp_path: Path, name: str, status: int, complaint: str
) -> None:
    assert complaint in complaint_of("survey.py", tmp_path / name, status=status)
