"""ONNX models whose dynamic axes take their sizes from the examples."""

import json
import subprocess

import numpy as np
import pytest
import torch
from onnx_models import Function
from test_onnx import RINGFOLD, assert_close, export, one_call, outputs, ringfold, rows

import ringfold as rf

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", params=[False, True], ids=["script", "dynamo"])
def pooled(request, tmp_path_factory):
    """A network of sequences, exported with its batch and its length open, and 6 rows of 5 steps."""
    torch.manual_seed(0)
    network = Function(lambda x, layer: layer(x).sum(1) / x.shape[1], torch.nn.Linear(4, 2)).eval()
    axes = {0: "rows", 1: "steps"}
    options = {"dynamic_shapes": (axes,)} if request.param else {"dynamic_axes": {"x": axes}}
    folder = tmp_path_factory.mktemp("axes")
    path = export(network, torch.ones(2, 3, 4), folder, dynamo=request.param, **options)
    x = torch.randn(6, 5, 4)
    return path, x.numpy(), network(x).detach().numpy()


def test_rows_or_calls_size_the_axes(pooled):
    path, x, expected = pooled
    found = rf.compile(path, x, tolerance=1e-3).simulate(x)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
    found = rf.compile(path, [x[:3], x[3:]], tolerance=1e-3).simulate(x[3:])
    np.testing.assert_allclose(found, expected[3:], rtol=0, atol=1e-3)


def test_examples_that_leave_an_axis_open_are_refused(pooled):
    path, x, _ = pooled
    for examples, cause in [
        (None, r'axis 1 \("steps"\) is dynamic'),
        (x[0], r"an example of the shape \[4\] does not settle"),
        ([x[:1], x[:1, :2]], r"\(1, 5, 4\) in example 0 and \(1, 2, 4\) in example 1"),
    ]:
        with pytest.raises(rf.InputError, match=cause):
            rf.compile(path, examples, ranges={"x": (-9, 9)}, tolerance=1e-3)


def test_data_files_size_the_axes(pooled, tmp_path):
    path, x, expected = pooled
    np.savetxt(tmp_path / "x.csv", x.reshape(6, -1), delimiter=",")
    for data in rows(tmp_path, x), one_call(tmp_path, x), tmp_path / "x.csv":
        assert_close(outputs(path, data)[0].reshape(6, 2), expected)
    command = [RINGFOLD, "compile", path, "-o", tmp_path / "m.rf"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert 'axis 1 ("steps") is dynamic' in done.stderr
    subprocess.run([*command, "--examples", rows(tmp_path, x)], check=True, capture_output=True)
    assert_close(outputs(tmp_path / "m.rf", rows(tmp_path, x))[0].reshape(6, 2), expected)
    assert "the model takes 20" in ringfold(tmp_path / "m.rf", rows(tmp_path, x[:, :2])).stderr


def test_inputs_agree_on_a_named_axis(tmp_path):
    class Product(torch.nn.Module):
        def forward(self, a, b):
            return a @ b

    path, a, b = tmp_path / "m.onnx", np.ones((1, 3)), np.arange(6.0).reshape(3, 2)
    names = {"input_names": ["a", "b"], "dynamic_axes": {"a": {1: "k"}, "b": {0: "k"}}}
    torch.onnx.export(Product(), (torch.ones(1, 5), torch.ones(5, 2)), path, dynamo=False, **names)
    model = rf.compile(path, [{"b": b, "a": a}], tolerance=1e-2)
    np.testing.assert_allclose(model.simulate(a, b), a @ b, rtol=0, atol=1e-2)
    (tmp_path / "x.json").write_text(json.dumps({"a": a.tolist(), "b": b[:2].tolist()}))
    cause = '(input b): its axis 0 ("k") is given as 2, but as 3 for the input a'
    assert cause in ringfold(path, tmp_path / "x.json").stderr


def test_the_steps_of_a_recurrent_layer_are_no_batch(tmp_path):
    torch.manual_seed(0)
    network, x = Function(lambda x, layer: layer(x)[0], torch.nn.RNN(3, 2)), torch.randn(2, 1, 3)
    path = export(network.eval(), x, tmp_path, dynamo=False, dynamic_axes={"x": {0: "steps"}})
    assert_close(rf.compile(path, [x], tolerance=1e-2).reference(x), network(x).detach())
    with pytest.raises(rf.InputError, match="does not settle"):
        rf.compile(path, x)
