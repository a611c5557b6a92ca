"""Real ONNX exports, run in the clear on the command line, against the library that wrote them."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import skl2onnx
import torch
from onnx_models import ESTIMATORS, TORCH_MODELS, Function, estimator, torch_model

RINGFOLD = os.environ.get("RINGFOLD_BIN", "ringfold")

pytestmark = pytest.mark.filterwarnings("ignore")


def ringfold(model, data):
    command = [RINGFOLD, "run", model, "--input", data, "--backend", "clear", "--json"]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=300)


def outputs(model, data):
    done = ringfold(model, data)
    assert done.returncode == 0, done.stderr
    return [np.array(output) for output in json.loads(done.stdout)["outputs"]]


def one_call(folder, x):
    (folder / "x.json").write_text(json.dumps({"x": x.tolist()}))
    return folder / "x.json"


def rows(folder, x):
    np.save(folder / "x.npy", x)
    return folder / "x.npy"


def export(model, x, folder, **options):
    path = folder / "model.onnx"
    torch.onnx.export(model, (x,), path, input_names=["x"], verbose=False, **options)
    return path


def assert_close(found, expected, label=""):
    """The other side computes with 32-bit floats."""
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=label)


def exports():
    least = {"recent": 14, "attention": 14}
    for name in TORCH_MODELS:
        for opset in (9, 11, 13, 17, 20):
            if opset >= least.get(name, 0):
                yield pytest.param(name, False, opset, id=f"{name}-script-{opset}")
        for opset in 18, 23:
            yield pytest.param(name, True, opset, id=f"{name}-dynamo-{opset}")


@pytest.mark.parametrize(("name", "dynamo", "opset"), list(exports()))
def test_torch_export(name, dynamo, opset, tmp_path):
    model, x = torch_model(name)
    path = export(model, x, tmp_path, dynamo=dynamo, opset_version=opset)
    expected = model(x)
    expected = expected if isinstance(expected, tuple) else (expected,)
    found = outputs(path, one_call(tmp_path, x))
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.shape == theirs.shape, f"output {index}"
        assert_close(ours, theirs.detach(), f"output {index}")


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["mlp", "residual", "attention"])
def test_dynamic_batch(name, dynamo, tmp_path):
    model, x = torch_model(name)
    axes = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    path = export(model, x, tmp_path, dynamo=dynamo, **axes)
    x = torch.randn(5, *x.shape[1:])
    expected = torch.cat(model(x)) if name == "attention" else model(x)
    [found] = outputs(path, rows(tmp_path, x.numpy()))
    assert_close(found.reshape(5, -1), expected.detach().reshape(5, -1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_export(name, tmp_path):
    model, x, expected = estimator(name)
    onnx.save(skl2onnx.to_onnx(model, x), tmp_path / "model.onnx")
    [found] = outputs(tmp_path / "model.onnx", rows(tmp_path, x))
    assert_close(found.reshape(len(x), -1), expected.reshape(len(x), -1))


def test_external_weights(tmp_path):
    model, x = torch_model("residual")
    path = export(model, x, tmp_path, dynamo=False)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    data = one_call(tmp_path, x)
    assert_close(outputs(path, data)[0], model(x).detach())
    (tmp_path / "w").unlink()
    done = ringfold(path, data)
    assert done.returncode == 1
    assert "beside the model" in done.stderr


def test_unsupported_operators_come_together_with_their_lines(tmp_path):
    def forward(x):
        y = torch.linalg.det(x)
        return y.isinf()

    x = torch.ones(2, 3, 3)
    path = export(Function(forward).eval(), x, tmp_path, dynamo=True)
    done = ringfold(path, one_call(tmp_path, x))
    assert done.returncode == 1
    first = forward.__code__.co_firstlineno
    for line, operator in enumerate(["Det", "IsInf"], first + 1):
        [fault] = [text for text in done.stderr.splitlines() if f" {operator}: " in text]
        assert f"test_onnx.py:{line}" in fault
