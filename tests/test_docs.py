"""The README and docs/: each Python block is a whole program, and each relative link leads somewhere."""

import re
import textwrap
from urllib.parse import unquote, urlsplit

import pytest

from tests.support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def programs():
    """Each is padded, so that a traceback gives its line in the page."""
    for page in PAGES:
        text = read(page)
        for block in FENCED.finditer(text):
            if block["language"] == "python":
                above = text.count("\n", 0, block.start("code"))
                yield pytest.param("\n" * above + textwrap.dedent(block["code"]), id=f"{page.name}:{above}")


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", read(page)))  # `Chan[int](3)` is no link
    return [urlsplit(link) for link in re.findall(r"\]\(([^)\s]+)", prose)]


def test_no_block_is_overlooked():
    assert len(list(programs())) == sum(read(page).count("```py") for page in PAGES) > 0


@pytest.mark.parametrize("program", list(programs()))
def test_block_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "block.py").write_text(program, encoding="utf-8")

    assert run_python("block.py").stderr == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in links(page):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            if link.fragment and target.suffix == ".md":
                assert link.fragment in anchors(target), link.geturl()


def test_the_guide_lists_every_example():
    listed = {link.path for link in links(ROOT / "docs" / "guide.md")}

    assert {f"../examples/{example.name}" for example in ROOT.glob("examples/*.py")} <= listed
