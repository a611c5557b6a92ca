"""The Python code of the README and the manual runs, block after block, and their links resolve."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("benchmarks", "crates", "docs", "examples")
PAGES = sorted([*ROOT.glob("*.md"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.md"))])


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(
        r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL
    )


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def links(page):
    """The file and the anchor of each relative link or image, beside its text."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)", text, re.MULTILINE):
        parts = urlsplit(link)
        if not parts.scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            yield link, target.resolve(), unquote(parts.fragment)


def broken_links(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_every_link_resolves():
    assert {name_of(page): broken for page in PAGES if (broken := broken_links(page))} == {}


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `rf.jit` way\n```\n# Comment\n[a](code.md)\n```\n`[a](span.md)` [a](https://a.b/c)\n"
        "[a](#the-rfjit-way) [`a`](a.md#comment) ![a\nb](gone.svg)\n\n[a]: b.md\n"
    )
    assert broken_links(page) == ["a.md#comment", "gone.svg", "b.md"]


def test_the_readme_lists_every_page():
    listed = {target for _, target, _ in links(ROOT / "README.md")}
    assert [name_of(page) for page in (ROOT / "docs").rglob("*.md") if page not in listed] == []


@pytest.mark.parametrize("page", [name_of(p) for p in PAGES if "```python" in p.read_text("utf-8")])
def test_the_code_runs(page, tmp_path):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks), encoding="utf-8")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)
