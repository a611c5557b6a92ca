"""The ONNX standard's own operator tests and element types: each gives its result, or is refused."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from test_onnx import one_call, outputs, ringfold

pytestmark = pytest.mark.filterwarnings("ignore")

NOT_REAL = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


def is_plain(array):
    """Whether JSON carries it, and 64-bit floats can be compared with it."""
    return (
        isinstance(array, np.ndarray | np.generic)
        and array.dtype in (np.float32, np.float64, np.int32, np.int64, np.bool_)
        and array.size > 0
        and np.isfinite(array).all()
    )


def standard_cases():
    """Each case, with all inputs but the first stored in its model; that input; and its results."""
    for case in collect_testcases(None):
        inputs, expected = case.data_sets[0]
        if not inputs or not all(map(is_plain, [inputs[0], *expected])):
            continue
        if not all(isinstance(array, np.ndarray | np.generic) for array in inputs):
            continue
        graph = case.model.graph
        for info, array in zip(graph.input[1:], inputs[1:], strict=False):
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), info.name))
        yield case, inputs[0], expected


def test_operators(tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "x.json"
    passed = 0
    for case, x, expected in standard_cases():
        name, model = case.name, case.model
        onnx.save(model, path)
        data.write_text(json.dumps({model.graph.input[0].name: x.astype(float).tolist()}))
        done = ringfold(path, data)
        assert done.returncode in (0, 1), f"{name}: {done.stderr}"
        if done.returncode == 0:
            for ours, theirs in zip(json.loads(done.stdout)["outputs"], expected, strict=True):
                assert np.shape(ours) == theirs.shape, name
                np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=1e-5, err_msg=name)
            passed += 1
    assert passed >= 700


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", sorted(set(TensorProto.DataType.keys()) - NOT_REAL))
def test_element_types(name, raw, tmp_path):
    code = TensorProto.DataType.Value(name)
    numbers = np.array([0, 1, -1, 0.5, -1.5, 2, 3, 6, 2**-9])
    if name.startswith("U") or name == "FLOAT8E8M0":
        numbers = np.abs(numbers) + (name == "FLOAT8E8M0")
    numbers = numbers.astype(helper.tensor_dtype_to_np_dtype(code))
    if raw:
        weight = numpy_helper.from_array(numbers, "w")
    else:
        weight = helper.make_tensor("w", code, numbers.shape, numbers)
    x, y = (helper.make_tensor_value_info(n, TensorProto.DOUBLE, numbers.shape) for n in "xy")
    nodes = [
        helper.make_node("Cast", ["w"], ["v"], to=TensorProto.DOUBLE),
        helper.make_node("Mul", ["x", "v"], ["y"]),
    ]
    graph = helper.make_graph(nodes, "types", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, tmp_path / "model.onnx")
    [found] = outputs(tmp_path / "model.onnx", one_call(tmp_path, np.ones(numbers.shape)))
    assert found.tolist() == numpy_helper.to_array(weight).astype(float).tolist()


def test_a_remainder_has_the_sign_of_its_divisor_and_stays_exact(tmp_path):
    a, b = np.array([3, -3, 3, -6, 2**53 - 2]), np.array([5, 5, -5, 3, 2**53 - 1])
    x, y = (helper.make_tensor_value_info(n, TensorProto.DOUBLE, a.shape) for n in "xy")
    nodes = [
        helper.make_node("Mod", ["a", "b"], ["m"]),
        helper.make_node("Cast", ["m"], ["v"], to=TensorProto.DOUBLE),
        helper.make_node("Mul", ["x", "v"], ["y"]),
    ]
    weights = [numpy_helper.from_array(a, "a"), numpy_helper.from_array(b, "b")]
    graph = helper.make_graph(nodes, "mod", [x], [y], weights)
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    [found] = outputs(tmp_path / "model.onnx", one_call(tmp_path, np.ones(a.shape)))
    assert found.tolist() == (a % b).tolist()
