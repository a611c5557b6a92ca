"""Turns a manual's Python blocks, command lines and examples into scripts for the tests to run.

A page's blocks form one script. Those that cannot run with the others form further scripts, with
the marks that say why. So every block is run, or is reported as skipped. A `py` block is a fragment,
which runs apart from the page's `python` blocks, after a prelude.
"""

import os
import re
from collections import defaultdict

import pytest

BACKEND = os.environ.get("RINGFOLD_TEST_BACKEND")
SLOW = (pytest.mark.slow,)
GPU = (*SLOW, pytest.mark.skipif(not BACKEND, reason="RINGFOLD_TEST_BACKEND is not set"))


def _skip(reason):
    return (pytest.mark.skip(reason=reason),)


# The first pattern that a block's page and text match gives its marks.
MARKS = {
    r"contributing\.md|fuzz": _skip("a command for developers"),
    r"browser\.md ": _skip("it builds the npm package and leaves servers running; see js/tests"),
    r" pip install": _skip("it installs packages"),
    r"performance\.md (?!ringfold)": _skip("a benchmark of a release build"),
    r"resnet20/run\.py": _skip("it needs trained weights and many minutes"),
    r" (torchrun|mpiexec) ": _skip("it needs several hosts or GPUs; see test_two_hosts.py"),
    r"ringfold bench (bootstrap|--backend)": _skip("it takes minutes and gigabytes"),
    r"cargo run --example": _skip("the example is run by a test of its own"),
    r"ringfold bench": SLOW,
    r'backend[ ="]+(cuda|opencl)': GPU,
}

MODEL = """
import numpy as np
import ringfold as rf

x = np.random.default_rng(0).uniform(-1, 1, (8, 4))
model = rf.compile(lambda x: x * x - x, x)
client, parameters = model.client(), model.parameters
keys = client.evaluation_keys
"""
ONE_RANK = """
import os

os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="localhost", MASTER_PORT="0")
x = client.encrypt(x)
"""
ONNX = """
import onnx.parser

text = '''<ir_version: 8, opset_import: ["": 17]>
    square (float[N, 4] x) => (float[N, 4] y) { y = Mul(x, x) }'''
onnx.save(onnx.parser.parse_model(text), "model.onnx")
np.save("samples.npy", x)
"""
PIPELINE = """
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

rows = pd.DataFrame({"plan": ["free", "paid"] * 4, "years": range(8)}).astype({"years": "float32"})
churn = ["yes", "no"] * 4
columns = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
pipeline = make_pipeline(columns, LogisticRegression()).fit(rows, churn)
with open("pipeline.onnx", "wb") as file:
    file.write(to_onnx(pipeline, rows).SerializeToString())
rows.assign(churn=churn).to_csv("train.csv", index=False)
rows.to_csv("customers.csv", index=False)
"""
REQUEST = 'model.save("model.rf"), keys.save("eval.keys"), client.encrypt(x).save("x.ct")'
# A server runs until the script ends, on a free port, which then stands for the manual's.
ADDRESS = "http://127.0.0.1:8000"
SERVE = """
import atexit, os, subprocess

_server = subprocess.Popen({!r}, shell=True, stdout=subprocess.PIPE, text=True)
atexit.register(_server.terminate)
os.environ["SERVED"] = _server.stdout.readline().split()[1].rpartition("/")[0]
"""

# What a block that matches takes for granted.
PRELUDES = {
    r"^py .*model\.": MODEL,
    r"^py .*from_torch": ONE_RANK,
    r"^sh .*model\.onnx": MODEL + ONNX,
    r"^sh .*pipeline\.onnx": PIPELINE,
    r"^sh .*compiled\.mlir": MODEL + 'model.program.save("compiled.mlir")',
    r"^sh ringfold eval .*--backend": MODEL + REQUEST,
}


def _obstacle(block):
    text = f"{block.page} {block.text}"
    return next((pattern for pattern in MARKS if re.search(pattern, text)), None)


def _script(block):
    text = f"{block.language} {block.text}"
    parts = [code for pattern, code in PRELUDES.items() if re.search(pattern, text, re.DOTALL)]
    code = re.sub(r"\b(cuda|opencl)\b", BACKEND, block.text) if BACKEND else block.text
    if block.language == "sh":
        command = re.sub(r"^(ringfold|cargo run --release --) ", '"$RINGFOLD_BIN" ', code)
        command = command.replace(ADDRESS, "$SERVED")
        code = f"import subprocess\nsubprocess.run({command!r}, shell=True, check=True)"
        if block.text.startswith("ringfold serve "):
            code = SERVE.format(f"exec {command} --port 0")
    return "\n".join([*parts, code.replace(f'"{ADDRESS}', 'os.environ["SERVED"] + "')])


def scripts(manual):
    """The name, the text and the marks of each script."""
    groups = defaultdict(list)
    for block in manual.blocks():
        if block.language in ("python", "py", "sh"):
            groups[block.page, _obstacle(block), block.language == "py"].append(block)
    for (page, obstacle, _), blocks in groups.items():
        lines = ",".join(str(block.line) for block in blocks)
        yield f"{page}:{lines}", "\n".join(map(_script, blocks)), MARKS.get(obstacle, ())
    for path, text in manual.texts(".py").items():
        if path.startswith("examples/resnet20/"):
            yield path, text, MARKS[r"resnet20/run\.py"]
        else:
            yield path, text, SLOW if path.endswith("train.py") else ()
