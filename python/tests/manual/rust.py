"""Asks rustc and rustdoc about the `ringfold` crate, as scripts/build left it beside the command."""

import json
import os
import re
import subprocess
from pathlib import Path

# Blocks are fragments: each becomes the body of a function with these imports and arguments.
IMPORTS = """
use ringfold::ckks::{Chebyshev, Ciphertext, Engine, EvaluationKeys};
use ringfold::dialects::tensor::UserFunction;
use ringfold::interp::{Flow, Interpreter, MethodTable, Profiler, standard_tables};
use ringfold::ir::pass::{self, Compilation, PassResult};
use ringfold::ir::rewrite::{Rule, walk};
use ringfold::ir::{Bindings, Datum, Op, OpRef, Program, Result, Value};
use ringfold::runtime::{CkksDatum, Workspace, link};
type Run = fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>>;
"""
ARGUMENTS = """
program: Program, mut compilation: Compilation, mut workspace: Workspace, bindings: Bindings,
engine: Engine, keys: EvaluationKeys, ciphertext: Ciphertext, tensor: ringfold::Tensor,
mut builder: ringfold::dialects::TensorBuilder, rotate: Run, run_region: Run
"""
MODULES = """ckks ckks::gpu ckks::rns compiler data dialects dialects::tensor distributed files
interp ir ir::pass ir::passes ir::rewrite onnx runtime trace"""


def _run(tool, source, folder, *flags):
    built = Path(os.environ["RINGFOLD_BIN"]).resolve().parent
    crates = [f"--extern={name}={built}/lib{name}.rlib" for name in ("ringfold", "ringfold_ir")]
    (folder / "manual.rs").write_text(source, encoding="utf-8")
    command = [tool, "--edition=2024", f"-Ldependency={built}/deps", *crates, *flags, "manual.rs"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stderr


def type_check(blocks, folder):
    functions = []
    for index, block in enumerate(blocks):
        body = re.sub(r"(?m)^# .*", "", block.text).replace("= ...;", "= Vec::new();")
        x = "Ciphertext" if "from_ciphertext" in body else "Value"
        result = "std::result::Result<(), Box<dyn std::error::Error>>"
        head = f"// {block.place}\nfn block{index}({ARGUMENTS}, x: {x}) -> {result}"
        functions.append(f"{head} {{\n{body}\nOk(())\n}}")
    flags = ["--crate-type=lib", "--emit=metadata", "--cap-lints=allow"]
    _run("rustc", "\n".join([IMPORTS, *functions]), folder, *flags)


def run(source, folder):
    _run("rustc", source, folder, "--test")
    subprocess.run([folder / "manual"], check=True)


def unresolved(names, folder):
    """Those of `names` that rustdoc cannot link to: as a whole path, or from any public module."""
    modules = ["ringfold", *(f"ringfold::{module}" for module in MODULES.split())]
    lines = [
        (name, path)
        for name in names
        for path in ([name] if name.startswith("ringfold::") else [f"{m}::{name}" for m in modules])
    ]
    source = "".join(f"//! [`{path}`]\n" for _, path in lines) + "extern crate ringfold;"
    faults = map(json.loads, _run("rustdoc", source, folder, "--error-format=json").splitlines())
    broken = {
        fault["spans"][0]["line_start"]
        for fault in faults
        if fault["message"].startswith("unresolved link")
    }
    return set(names) - {name for line, (name, _) in enumerate(lines, 1) if line not in broken}
