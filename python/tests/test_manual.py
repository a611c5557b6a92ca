"""Programs that follow the manual work: today's manual, and that of the release."""

import os
import re
import subprocess
import sys

import pytest
from manual import names, rust
from manual.pages import ROOT, Manual
from manual.scripts import scripts

RELEASE = "5b18351"
# The release's manual shows these names, which its own crate did not have.
MISPRINTS = {
    "Backend::new": "ringfold::runtime::OperationBackend::new",
    "offer_backends": "offer_operation_backends",
    "add_backend": "add_operation_backend",
    "ringfold::compiler::analyses": "ringfold::ir",
    "`Device::region`": "The device",
}
# Its words in code that are Python's, Rust's or another library's, or that are variants.
OTHERS = """Attention Clone ColumnTransformer Debug Device ExportedProgram False None Total True
TypeError dynamo opset_version sep Heavy InOrder Light Return Values Yield"""

TODAY, RELEASED = Manual.today(), Manual.at(RELEASE, MISPRINTS)
needs_release = pytest.mark.skipif(not RELEASED, reason=f"git's history lacks {RELEASE}")
both = pytest.mark.parametrize(
    "manual", [TODAY, pytest.param(RELEASED, marks=needs_release)], ids=["today", RELEASE]
)
pytestmark = pytest.mark.skipif("RINGFOLD_BIN" not in os.environ, reason="RINGFOLD_BIN is not set")


@pytest.fixture(scope="module")
def passed():
    """The scripts that have passed, each with the data that it had, so that none runs twice."""
    return set()


@pytest.mark.parametrize(
    ("manual", "script"),
    [
        pytest.param(manual, script, marks=marks, id=f"{manual.name}/{name}")
        for manual in filter(None, [TODAY, RELEASED])
        for name, script, marks in scripts(manual)
    ],
)
def test_the_script_runs(manual, script, passed, tmp_path):
    digits = "examples/digits/"
    data = {p: d for p, d in manual.files.items() if p.startswith(digits) and p[-3:] != ".md"}
    if (key := (script, *sorted(data.items()))) in passed:
        return
    (tmp_path / digits).mkdir(parents=True)
    for path, content in (data | {"script.py": script.encode()}).items():
        (tmp_path / path).write_bytes(content)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, check=True)
    passed.add(key)


@both
def test_no_block_is_in_a_language_that_goes_untried(manual):
    # The npm package's own tests run the blocks of JavaScript.
    tried, shown = {"python", "py", "sh", "rust", "js"}, {"", "text", "mlir"}
    assert [each.place for each in manual.blocks() if each.language not in tried | shown] == []


@both
def test_the_rust_blocks_compile(manual, tmp_path):
    blocks = [block for block in manual.blocks() if block.language == "rust"]
    assert blocks
    rust.type_check(blocks, tmp_path)


@needs_release
def test_the_released_rust_example_runs(tmp_path):
    (source,) = RELEASED.texts(".rs").values()
    rust.run(source, tmp_path)


@both
def test_the_names_exist(manual, tmp_path):
    lacking = names.python_paths(manual) | names.members(manual, tmp_path)
    lacking |= names.flags(manual) | names.passes(manual)
    assert sorted(lacking) == []


@needs_release
def test_the_released_types_and_keywords_exist(tmp_path):
    lacking = names.types(RELEASED, tmp_path) | names.keywords(RELEASED)
    assert sorted(lacking - set(OTHERS.split())) == []


def test_a_name_that_does_not_exist_is_found(tmp_path):
    page = """`rf.compile`, `rf.ir.gone`, `rf.capture`, `model.run`, `model.gone`, `model.on(x)`
`Model::load`, `Model::lost`, `ringfold::ir::{Program, Gone}`, `--threads`, `--gone`
`ringfold run --json --force`, `ringfold gone`, the pass `gone-pass`, the pass `calibrate`"""
    manual = Manual("made up", {"command-line.md": page.encode()})
    assert names.python_paths(manual) == {"rf.ir.gone", "rf.capture"}
    assert names.members(manual, tmp_path) == {"Model::gone", "Model::lost", "ringfold::ir::Gone"}
    assert names.flags(manual) == {"--gone", "run --force", "gone"}
    assert names.passes(manual) == {"gone-pass"}


def test_the_package_exports_only_what_the_manual_shows():
    code = re.findall(r"`+([^`]+)`+", "\n".join(TODAY.texts(".md").values()))
    shown = set(re.findall(r"\w+", " ".join(code)))
    assert {name for name, _ in names.EXPORTS} - shown == {"__version__"}


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = [page for page in TODAY.texts(".md") if page.startswith("docs/")]
    assert [page for page in pages if f"({page})" not in readme] == []
