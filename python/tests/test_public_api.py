"""The check of the public API fails on each kind of break, and passes what breaks nothing."""

import importlib.util
import itertools
import subprocess
import sys

import pytest

import ringfold as rf
from public_api import command_line, python, rust, rustdoc, snapshot

CRATES = """
mod place {
    #[derive(Clone)]
    pub struct Key { pub depth: u8, secret: u8 }
    impl Key {
        pub fn cut(&self, depth: u8) -> Part { Part }
        #[doc(hidden)]
        pub fn for_bindings(&self) {}
    }
    pub struct Part;
    impl Part { pub fn size(&self) -> usize { 0 } }
}
pub use place::{Key, Part};
pub struct Point { pub x: f64 }
pub enum Closed { A, B(u8) }
#[non_exhaustive]
pub enum Open { First, Second }
pub trait Pass { fn run(&self); fn name(&self) {} }
pub fn free() {}
---
pub mod all { pub use inner::*; pub struct Part; }
pub use inner::Key as Renamed;
impl inner::Pass for Own { fn run(&self) {} }
pub struct Own(u8);
"""
PACKAGE = """
__all__ = ["Model", "load"]
class Fault(Exception): ...
class Report:
    def __init__(self):
        self.levels = 1
class _Base:
    def save(self, path): ...
class Model(_Base):
    def __init__(self, source): ...
    def __len__(self): ...
    @property
    def report(self) -> Report: ...
def load(path, *, entry="main"): ...
"""
HELP = """
Usage: tool [OPTIONS] <COMMAND>

Commands:
  run   Run it
  help  Print this message
---
Usage: tool run [OPTIONS] --input <DATA> <MODEL>

Arguments:
  <MODEL>  The model

Options:
      --input <DATA>  The input [env: TOOL_INPUT=]
  -j, --json          Print JSON, as --input does not
      --set <SET>     The set [default: S] [possible values: S, M]

Compilation:
      --backend <BACKEND>
          Where to run

          Possible values:
          - cpu:   Encrypted
          - clear: Not encrypted
"""


def edited(text, edits):
    for old, new, *_ in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def of_rust(folder, recorded, edits=()):
    sources = dict(zip(("inner", "outer"), edited(CRATES, edits).split("---"), strict=True))
    for name, source in sources.items():
        (folder / f"{name}.rs").write_text(source)
    check = "rustc --edition=2024 --crate-type=lib --emit=metadata --cap-lints=allow inner.rs"
    subprocess.run(check.split(), cwd=folder, check=True)
    flags = ["--edition=2024", "--extern=inner=libinner.rmeta"]
    crates = {name: rustdoc.document(folder, name, [f"{name}.rs", *flags]) for name in sources}
    return rust.interface(crates, "outer", recorded)


def of_python(folder, recorded, edits=()):
    (folder / "sample.py").write_text(edited(PACKAGE, edits))
    spec = importlib.util.spec_from_file_location("sample", folder / "sample.py")
    sys.modules["sample"] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        return python.interface(module, recorded)
    finally:
        del sys.modules["sample"]


def of_command(folder, recorded, edits=()):
    pages = edited(HELP, edits).split("---")
    program = f"import sys; print({pages!r}[len(sys.argv) - 2])"
    return command_line.interface([sys.executable, "-Sc", program], "tool")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    readers = (of_rust, of_python, of_command)
    return {read: read(tmp_path_factory.mktemp("original"), set()) for read in readers}


@pytest.fixture
def change(originals, tmp_path, capsys):
    """Records the original, and gives the snapshot and the interface after an edit."""

    def make(read, edits):
        path = tmp_path / "snapshot.txt"
        assert snapshot.hold(path, originals[read], bless=True)
        capsys.readouterr()
        recorded = {name for name, _ in originals[read]}
        return path, read(tmp_path, recorded, edits)

    return make


RUST_BREAKS = [
    ("pub fn free", "fn free", "REMOVED: outer::all::free"),
    ("depth: u8)", "depth: u16)", "CHANGED: outer::Renamed::cut"),
    ("pub depth", "depth", "REMOVED: outer::Renamed.depth"),
    ("#[derive(Clone)]", "", "CHANGED: outer::Renamed"),
    ("Own(u8)", "Own(std::rc::Rc<u8>)", "CHANGED: outer::Own"),
    ("pub fn size", "#[doc(hidden)] pub fn size", "REMOVED: (inner)::Part::size"),
    ("First, ", "", "REMOVED: outer::all::Open::First"),
    ("A, ", "A, C, ", "CHANGED: outer::all::Closed"),
    ("pub x: f64", "pub x: f64, y: f64", "REMOVED: outer::all::Point"),
    ("fn name(&self) {}", "fn name<T>(&self) {}", "REMOVED: outer::all::Pass"),
]
MORE_RUST_BREAKS = [
    ("impl inner::Pass", "// ", "CHANGED: outer::Own"),
    ("fn name(&self) {}", "fn name(&self);", "CHANGED: outer::all::Pass"),
    ("pub use inner::Key as Renamed;", "", "REMOVED: outer::Renamed"),
]
OTHER_BREAKS = [
    (of_python, ', "load"]', "]", "REMOVED: sample.load"),
    (of_python, "def save", "def _save", "REMOVED: sample.Model.save"),
    (of_python, "__len__", "_len", "REMOVED: sample.Model.__len__"),
    (of_python, "self, source", "self, program", "CHANGED: sample.Model"),
    (of_python, 'entry="main"', "entry", "CHANGED: sample.load"),
    (of_python, "self.levels", "self.depth", "REMOVED: (Report).levels"),
    (of_command, "  run   Run it\n", "", "REMOVED: tool run"),
    (of_command, "--json  ", "--as-json", "REMOVED: tool run --json"),
    (of_command, "-j, ", "    ", "REMOVED: tool run --json"),
    (of_command, "S, M", "S", "REMOVED: tool run --set M"),
    (of_command, "- clear:", "- plain:", "REMOVED: tool run --backend clear"),
    (of_command, "default: S", "default: M", "CHANGED: tool run --set"),
    (of_command, "] --input", "] --set <SET> --input", "CHANGED: tool run"),
]
ADDITIONS = {
    of_rust: [
        ("First, ", "First, Third, "),
        ("(Clone)", "(Clone, Debug)"),
        ("fn name(&self) {}", "fn name(&self) {} fn more(&self) {}"),
        ("pub struct Own", "pub use inner::{Part, Point}; pub struct Own"),
    ],
    of_python: [
        ('entry="main"', 'entry="main", more=1'),
        ('"load"]', '"load", "Report", "Fault"]'),
    ],
    of_command: [("S, M", "S, M, L"), ("] --input <DATA>", "]")],
}
PRIVATE_CHANGES = {
    of_rust: [("place", "elsewhere"), ("pub fn for_bindings", "fn f"), ("depth: u8)", "to: u8)")],
    of_python: [("_Base", "_Other")],
    of_command: [("Where to run", "The back end")],
}


@pytest.mark.parametrize(
    ("read", "edits"),
    [
        (of_rust, RUST_BREAKS),
        (of_rust, MORE_RUST_BREAKS),
        *((read, [edit]) for read, *edit in OTHER_BREAKS),
    ],
)
def test_a_break_is_named_and_cannot_be_blessed(change, capsys, read, edits):
    path, found = change(read, edits)
    before = path.read_text()
    assert not snapshot.hold(path, found)
    assert {named for _, _, named in edits} <= set(capsys.readouterr().out.splitlines())
    assert not snapshot.hold(path, found, bless=True)
    assert path.read_text() == before
    assert snapshot.hold(path, found, accept=True)
    assert snapshot.hold(path, found)


@pytest.mark.parametrize(("read", "edits"), ADDITIONS.items())
def test_an_addition_fails_until_it_is_blessed(change, read, edits):
    path, found = change(read, edits)
    assert not snapshot.hold(path, found)
    assert snapshot.hold(path, found, bless=True)
    assert snapshot.hold(path, found)


@pytest.mark.parametrize(("read", "edits"), PRIVATE_CHANGES.items())
def test_what_is_private_may_change(change, read, edits):
    assert snapshot.hold(*change(read, edits))


def test_a_signature_is_kept_only_if_every_call_still_binds_alike():
    signatures = "|a|b|a, b|b, a|a, b=...|a=..., b=...|a, /|b, /|a, /, b|a, *, b|a, *, b=...|*, a"
    signatures += "|a, *rest|a, b=..., *rest|a, **more"
    functions = {each: eval(f"lambda {each}: locals()") for each in signatures.split("|")}
    keywords = [(), "a", "b", "ab", "ac"]
    calls = [(range(n), {name: name for name in names}) for n in range(4) for names in keywords]

    def bound(signature, args, kwargs):
        try:
            given = functions[signature](*args, **kwargs)
        except TypeError:
            return None
        # The name of a parameter that is only positional is not the caller's business.
        return {name: value for name, value in given.items() if value not in (..., (), {})}

    for old, new in itertools.product(functions, repeat=2):
        pairs = [(bound(old, *call), bound(new, *call)) for call in calls]
        pairs = [(was, now) for was, now in pairs if was is not None]
        if "/" in old:
            alike = all(now is not None for _, now in pairs)
        else:
            alike = all(was == now for was, now in pairs)
        assert snapshot.keeps(f"def({old})", f"def({new})") == alike, (old, new)


def test_native_classes_are_listed_with_their_parameters():
    found = python.interface(rf, set())
    assert ("ringfold.Engine.relinearize", "method(a)") in found
    assert ("ringfold.ir.Location", "def(file, line, column=...)") in found
    assert ("ringfold.Ciphertext.levels", "attribute") in found
    assert ("ringfold.Report.log_n", "attribute") in found
    assert ("ringfold.static", "def(value=...)") in found
