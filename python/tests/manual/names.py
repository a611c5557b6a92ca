"""Finds the names that a manual shows and today's build lacks."""

import inspect
import os
import re
import subprocess
from functools import cache

import ringfold as rf
from manual import rust

MODULES = (rf, rf.ir, rf.interp, rf.distributed)
EXPORTS = [(name, getattr(module, name)) for module in MODULES for name in module.__all__]
CLASSES = [(name, value) for name, value in EXPORTS if inspect.isclass(value)]
# The manual calls a value by its class's name in lower case, or by one of these.
VARIABLES = {"op": "Operation", "store": "ArtifactStore", "interp": "Interpreter"}
# After `model.`, these are a file's extension or torch's method.
NO_MEMBERS = {"rf", "onnx", "mlir", "safetensors", "py", "rs", "client", "eval"}


def _code(manual):
    return manual.spans() | {block.text for block in manual.blocks()}


def _found(pattern, texts):
    return {match for text in texts for match in re.findall(pattern, text)}


def _is_exported(dotted):
    value = rf
    for name in dotted.split(".")[1:]:
        if name not in (value.__all__ if inspect.ismodule(value) else dir(value)):
            return False
        value = getattr(value, name)
    return True


def python_paths(manual):
    """As in `rf.ir.parse`."""
    texts = _code(manual) | set(manual.texts(".py").values())
    return {name for name in _found(r"(?<![\w.])rf(?:\.\w+)+", texts) if not _is_exported(name)}


def members(manual, folder):
    """As in `ringfold::ir::load`, `Limits::with_steps`, and `model.run` in either language."""
    paths = _found(r"\bringfold(?:::\w+)+", _code(manual))
    paths |= _found(r"(?<![\w:])(?:[A-Z]\w+|onnx|pass)(?:::\w+)+", manual.spans())
    for module, items in _found(r"\b(ringfold::[\w:]*)\{(.*?)\}", _code(manual)):
        paths |= {(module + item).removesuffix("::self") for item in items.split(", ")}
    for owner, member in _found(r"(?<![\w./])(\w+)\.([a-zA-Z]\w*)", manual.spans()):
        owner = VARIABLES.get(owner, owner[0].upper() + owner[1:])
        classes = [value for name, value in CLASSES if name == owner]
        if classes and member not in NO_MEMBERS and not any(hasattr(c, member) for c in classes):
            paths.add(f"{owner}::{member}")
    # rustdoc finds a method of another crate's trait only under that trait.
    paths = {re.sub(r"^Datum::from_", "CkksDatum::from_", path) for path in paths}
    return rust.unresolved(sorted(paths), folder)


def types(manual, folder):
    """As in `KeyFile`: a capitalized word alone, which either language may have."""
    words = _found(r"^[A-Z][a-z]\w+$", manual.spans())
    return rust.unresolved(sorted(words - dict(EXPORTS).keys()), folder)


def keywords(manual):
    """As in `batch_size=`."""
    methods = [method for _, owner in CLASSES for _, method in inspect.getmembers(owner)]
    known = set()
    for function in [*(value for _, value in EXPORTS), *methods]:
        try:
            known |= inspect.signature(function).parameters.keys()
        except (TypeError, ValueError):
            continue
    spans = (span for span in manual.spans() if not span.startswith(("--", "ringfold ")))
    return _found(r"\b([a-z_]+)=", spans) - known


@cache
def _output(*words):
    return subprocess.check_output([os.environ["RINGFOLD_BIN"], *words], text=True)


def flags(manual):
    """Each flag of a command line, and each that the command's own page shows alone."""
    pattern = r"(?<![\w-])--?[a-z][\w-]*"
    commands = re.findall(r"(?m)^  (?!help)([a-z]+) ", _output("--help"))
    known = {command: _found(pattern, [_output(command, "--help")]) for command in commands}
    lines = _found(r"(?m)(?:^|(?<!import) )ringfold ([a-z]+)( .*|$)", _code(manual))
    lacking = {command for command, _ in lines} - known.keys()
    for command, rest in lines:
        lacking |= {f"{command} {f}" for f in _found(pattern, [rest]) - known.get(command, set())}
    (page,) = (text for path, text in manual.prose().items() if path.endswith("command-line.md"))
    return lacking | _found(r"`(--[\w-]+)", [page]) - set().union(*known.values())


def passes(manual):
    """Those in a table of passes, after the word "pass", and on a command line."""
    pages = manual.prose().values()
    rows = _found(r"(?m)^\| Pass \|.*\n((?:\|.*\n)+)", pages)
    shown = _found(r"`([a-z-]+)`", _found(r"(?m)^\|(.*?)\|", rows))
    shown |= _found(r"\bpass `([a-z-]+)`", pages)
    shown |= _found(r"[a-z-]{2,}", _found(r"--(?:passes|pipeline) ([a-z,-]+)", _code(manual)))
    return shown - _found(r"(?m)^\s*([a-z-]+)", [_output("opt", "--list-passes")]) - {"default"}
