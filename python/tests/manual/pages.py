"""The files of a manual, and the code on its pages."""

import io
import re
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PATHS = ["README.md", "SECURITY.md", "docs", "examples", "crates/ringfold/examples"]
FENCE = re.compile(r"^```(.*)\n((?s:.*?))^```", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """A fenced block, or one command of a shell block."""

    page: str
    line: int
    language: str
    text: str

    @property
    def place(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True, eq=False)
class Manual:
    """The pages and the examples of one commit, as bytes by path."""

    name: str
    files: dict

    @classmethod
    def today(cls):
        found = (path for each in PATHS for path in [ROOT / each, *(ROOT / each).rglob("*")])
        kept = sorted(path for path in found if path.is_file() and path.suffix != ".pyc")
        return cls("today", {str(path.relative_to(ROOT)): path.read_bytes() for path in kept})

    @classmethod
    def at(cls, commit, corrections):
        """The manual of `commit` with `corrections` to its pages, or None if history lacks it."""
        if subprocess.call(["git", "cat-file", "-e", commit], cwd=ROOT):
            return None
        data = subprocess.check_output(["git", "archive", commit, *PATHS], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            files = {
                each.name: archive.extractfile(each).read() for each in archive if each.isfile()
            }
        for page in (path for path in files if path.endswith(".md")):
            for wrong, right in corrections.items():
                files[page] = files[page].replace(wrong.encode(), right.encode())
        return cls(commit, files)

    def texts(self, suffix):
        return {path: data.decode() for path, data in self.files.items() if path.endswith(suffix)}

    def blocks(self):
        for page, text in self.texts(".md").items():
            for found in FENCE.finditer(text):
                line, language, body = text.count("\n", 0, found.start(2)) + 1, *found.groups()
                if language != "sh":
                    yield Block(page, line, language.removesuffix(",ignore"), body)
                    continue
                for command in re.finditer(r"^[^#\n](?:\\\n|.)*", body, re.MULTILINE):
                    words = re.sub(r"\\\n| #.*", " ", command[0]).split()
                    offset = body.count("\n", 0, command.start())
                    yield Block(page, line + offset, language, " ".join(words))

    def prose(self):
        """The pages without their blocks. A table that compares names keeps only Ringfold's."""
        pages = {page: FENCE.sub("", text) for page, text in self.texts(".md").items()}
        return {
            page: re.sub(r"(?m)^\|.*?\|", "|", text) if page.endswith("names.md") else text
            for page, text in pages.items()
        }

    def spans(self):
        """The inline code of all pages."""
        return {span for text in self.prose().values() for span in re.findall(r"`([^`]+)`", text)}
