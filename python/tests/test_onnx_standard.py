"""The ONNX standard's own operator tests and element types: each gives its result, or is refused."""

import numpy as np
import onnx
import onnx_suite
import pytest
from onnx import TensorProto, helper, numpy_helper
from test_onnx import one_call, outputs

pytestmark = pytest.mark.filterwarnings("ignore")

NOT_REAL = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


@pytest.mark.parametrize(
    ("stride", "least"), [(5, 230), pytest.param(1, 1206, marks=pytest.mark.slow)]
)
def test_backend_cases(stride, least, tmp_path):
    judged = [onnx_suite.judge(case, tmp_path) for case in [*onnx_suite.cases()][::stride]]
    assert not onnx_suite.failures(run for _, runs in judged for run in runs)
    assert sum(verdict == onnx_suite.RIGHT for verdict, _ in judged) >= least


def test_the_suite_notices_a_wrong_result(tmp_path):
    x, y = (helper.make_tensor_value_info(n, TensorProto.INT32, [1]) for n in "xy")
    model = helper.make_model(helper.make_graph([helper.make_node("Neg", "x", "y")], "g", [x], [y]))
    for expected, verdict in ([-5000], "right"), ([-5001], "wrong"), ([[-5000]], "wrong"):
        case = onnx_suite.Case("neg", model, [np.int32([5000])], [np.int32(expected)])
        assert onnx_suite.judge(case, tmp_path)[0] == verdict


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
