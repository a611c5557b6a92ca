"""ONNX's layers, functions and quantized weights, against ONNX Runtime or ONNX's reference."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import Function
from test_onnx import assert_close, export

import ringfold as rf
from ringfold import _core

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)


def floats(*shape):
    return np.asarray(RNG.uniform(-1, 1, shape), "f4")


def typed(numbers, name):
    return np.asarray(numbers).astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))


class Graph:
    """A model of one input `x`, to which nodes are added. The last one gives the outputs."""

    def __init__(self, folder, x, opset=22):
        self.path, self.x, self.opset = folder / "model.onnx", x, opset
        self.nodes, self.weights = [], []

    def add(self, kind, *inputs, outputs=1, **attributes):
        """Each input is a name, an array to store, or None."""
        names = []
        for each in inputs:
            if not isinstance(each, str | None):
                self.weights.append(numpy_helper.from_array(each, f"w{len(self.weights)}"))
                each = self.weights[-1].name
            names.append(each or "")
        results = [f"y{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        element = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        x = helper.make_tensor_value_info("x", element, self.x.shape)
        ys = [onnx.ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph(self.nodes, "g", [x], ys, self.weights)
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=11), self.path)
        return results[0]

    def runtime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self.path, options).run(None, {"x": self.x})

    def reference(self):
        return ReferenceEvaluator(str(self.path)).run(None, {"x": self.x})

    def check(self, expected, tolerance=None):
        """In the clear, and with a `tolerance` compiled too."""
        found = _core.Reference(_core.load_source(self.path)).run([self.x.astype(float)])
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert ours.shape == theirs.shape, f"output {index}"
            assert_close(ours, theirs, f"output {index}")
        if tolerance is not None:
            found = rf.compile(self.path, [self.x], tolerance=tolerance).simulate(self.x)
            found = found if isinstance(found, tuple | list) else [found]
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


FUNCTIONS = {
    **dict.fromkeys(["Acos", "Asin", "Atan", "Atanh", "Asinh", "Cosh", "Sinh", "Tan"], (0, {})),
    **dict.fromkeys(["Expm1", "Log1p", "HardSwish", "Mish", "Softsign", "Selu"], (0, {})),
    "Acosh": (3, {}),
    "Celu": (0, {"alpha": 0.5}),
    "HardSigmoid": (0, {"alpha": 2.0}),
    "Shrink": (0, {"bias": 0.25, "lambd": 0.25}),
    "Swish": (0, {"alpha": -2.0}),
    "ThresholdedRelu": (0, {"alpha": 0.0}),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_one_number(name, tmp_path):
    centre, attributes = FUNCTIONS[name]
    graph = Graph(tmp_path, np.linspace(-0.5, 0.5, 9, dtype="f4") + centre, opset=29)
    graph.add(name, "x", **attributes)
    graph.check(graph.reference(), tolerance=1e-2)


@pytest.mark.parametrize("name", ["Shrink", "ThresholdedRelu"])
def test_a_function_that_jumps_is_a_comparison(name, tmp_path):
    graph = Graph(tmp_path, np.float32([-2, 0.2, 0.7, 1.5]))
    graph.add(name, "x")
    graph.check(graph.runtime(), tolerance=0.01)


PAST = [floats(1, 2, 2, 2), floats(1, 2, 2, 2)]
HIDDEN_ROW = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 0]], bool)
# The inputs after Q, K and V, and the attributes.
ATTENTION = {
    "plain": ([], {"scale": 0.3}),
    "causal": ([], {"is_causal": 1}),
    "boolean": ([HIDDEN_ROW], {"qk_matmul_output_mode": 3}),
    "added": ([np.where(HIDDEN_ROW, floats(3, 3), -np.inf)], {"is_causal": 1}),
    "short mask": ([floats(4, 3, 2)], {"qk_matmul_output_mode": 3}),
    "capped": ([floats(3, 3)], {"softcap": 0.5, "qk_matmul_output_mode": 2}),
    "past": ([None, *PAST], {"is_causal": 1}),
    "padded": ([None, None, None, np.int64([2])], {"is_causal": 1}),
    "window": ([None, *PAST], {"left_window_size": 1, "right_window_size": 0}),
}


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention(name, rank, tmp_path):
    """Four heads of queries share two of keys and values."""
    rest, attributes = ATTENTION[name]
    graph = Graph(tmp_path, floats(1, 3, 8) if rank == 3 else floats(1, 4, 3, 2), opset=25)
    if rank == 3:
        key, value = (graph.add("MatMul", "x", floats(8, 4) / 2) for _ in range(2))
        attributes = {"q_num_heads": 4, "kv_num_heads": 2, **attributes}
    else:
        key, value = (graph.add("Gather", "x", np.int64(at), axis=1) for at in ([3, 0], [1, 2]))
    graph.add("Attention", "x", key, value, *rest, outputs=4, **attributes)
    graph.check(graph.reference(), tolerance=1e-2 if rank == 3 else None)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rank", [3, 4])
def test_rotary_embedding(rank, interleaved, tmp_path):
    graph = Graph(tmp_path, floats(2, 3, 12) if rank == 3 else floats(2, 2, 3, 6), opset=23)
    if rank == 3:
        inputs = floats(5, 2), floats(5, 2), np.int64([[4, 0, 1], [2, 2, 3]])
        attributes = {"num_heads": 2, "rotary_embedding_dim": 4}
    else:
        inputs, attributes = (floats(2, 3, 3), floats(2, 3, 3)), {}
    graph.add("RotaryEmbedding", "x", *inputs, interleaved=interleaved, **attributes)
    graph.check(graph.runtime(), tolerance=1e-3)


BOTH = {"direction": "bidirectional"}
RECURRENT = [
    *((kind, {"direction": "reverse", "clip": 0.4}) for kind in ("RNN", "GRU", "LSTM")),
    *((kind, {**BOTH, "layout": 1}) for kind in ("RNN", "GRU", "LSTM")),
    *((kind, {**BOTH, "lengths": [2, 2, 3, 1]}) for kind in ("RNN", "GRU", "LSTM")),
    ("RNN", {**BOTH, "activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3]}),
    ("GRU", {"linear_before_reset": 1, "lengths": [3, 0, 3, 1]}),
    ("GRU", {**BOTH, "activations": ["HardSigmoid", "Softsign", "Softplus", "Elu"]}),
    ("LSTM", {"input_forget": 1}),
    (
        "LSTM",
        {
            "activations": ["Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.7, 0.5],
            "activation_beta": [1.5, 0.25],
        },
    ),
]


@pytest.mark.parametrize(("kind", "attributes"), RECURRENT)
def test_recurrent_layers(kind, attributes, tmp_path):
    """Three steps of four samples, with biases, initial states and peepholes."""
    attributes = dict(attributes)
    lengths = np.int32(attributes.pop("lengths")) if "lengths" in attributes else None
    ways, rows = 1 + (BOTH.items() <= attributes.items()), 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    layout, states = attributes.get("layout", 0), 1 + (kind == "LSTM")
    graph = Graph(tmp_path, floats(4, 3, 5) if layout else floats(3, 4, 5))
    inputs = [floats(ways, rows, 5), floats(ways, rows, 2), floats(ways, 2 * rows), lengths]
    inputs += [floats(4, ways, 2) if layout else floats(ways, 4, 2) for _ in range(states)]
    inputs += [floats(ways, 6)] * (kind == "LSTM")
    graph.add(kind, "x", *inputs, outputs=1 + states, hidden_size=2, **attributes)
    # ONNX Runtime has no layouts, and the reference little else.
    graph.check(graph.reference() if layout else graph.runtime())


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", [torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
def test_recurrent_layers_of_torch(kind, dynamo, tmp_path):
    torch.manual_seed(0)
    layer = kind(3, 2, bidirectional=kind is torch.nn.RNN, batch_first=True)
    network, rows = Function(lambda x, layer: layer(x)[0], layer).eval(), torch.randn(8, 2, 3)
    model = rf.compile(export(network, rows[:1], tmp_path, dynamo=dynamo), rows, tolerance=1e-2)
    assert_close(model.reference(rows), network(rows).detach())
    np.testing.assert_allclose(model.simulate(rows), network(rows).detach(), rtol=0, atol=1e-2)


# The type of the weights, the shape of the scales, and the attributes.
QUANTIZED = [
    ("INT8", (), {}),
    ("UINT8", (3,), {}),
    ("INT32", (5,), {"axis": -2}),
    ("INT4", (3, 3), {"axis": 0, "block_size": 2}),
    ("UINT4", (5, 2), {"block_size": 2}),
    ("FLOAT8E4M3FN", (1,), {}),
    ("FLOAT8E5M2", (3,), {}),
]


@pytest.mark.parametrize(("name", "scales", "attributes"), QUANTIZED)
def test_quantized_weights(name, scales, attributes, tmp_path):
    graph, least = Graph(tmp_path, floats(1, 5)), 0 if name[0] == "U" else -8
    weights = typed(RNG.integers(least, least + 16, (5, 3)), name)
    zeros = typed(RNG.integers(0, 4, scales), name) if "INT" in name and name != "INT32" else None
    weight = graph.add("DequantizeLinear", weights, floats(*scales), zeros, **attributes)
    graph.add("MatMul", "x", weight)
    graph.check(graph.reference(), tolerance=1e-3)


def test_fake_quantization_is_for_weights_only(tmp_path):
    graph, grid = Graph(tmp_path, floats(1, 5)), (np.float32([0.25, 0.005]), np.int8([1, -3]))
    weights = np.float32([[0.125, 0.375, -0.125, 0.3, 1], floats(5)]).T
    graph.add(
        "MatMul",
        "x",
        graph.add("DequantizeLinear", graph.add("QuantizeLinear", weights, *grid), *grid),
    )
    graph.check(graph.runtime())
    graph.add("QuantizeLinear", "x", np.array(0.1, "f4"))
    with pytest.raises(rf.UnsupportedError, match="only its weights quantized"):
        rf.compile(graph.path, [graph.x])


def test_an_input_of_bytes_is_dequantized(tmp_path):
    graph = Graph(tmp_path, np.uint8([[0, 7], [200, 255]]))
    graph.add("DequantizeLinear", "x", np.float32([0.01, 0.02]), np.uint8([128, 3]))
    graph.check(graph.runtime(), tolerance=1e-3)


def test_scales_of_another_shape_are_refused(tmp_path):
    graph = Graph(tmp_path, floats(2, 3))
    graph.add("Add", "x", graph.add("DequantizeLinear", np.ones((2, 3), "i1"), floats(2)))
    with pytest.raises(rf.InputError, match=r"zero points of the shape \[3\]"):
        rf.compile(graph.path, [graph.x])


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, True), (2, False)])
def test_packed_weights_of_onnx_runtime(bits, has_zeros, tmp_path):
    """Forty columns make two blocks and a half."""
    graph = Graph(tmp_path, floats(2, 40))
    weights = RNG.integers(0, 256, (5, 3, 2 * bits), "u1")
    zeros = RNG.integers(0, 256, (5, -(-3 * bits // 8)), "u1") if has_zeros else None
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "domain": "com.microsoft"}
    graph.add("MatMulNBits", "x", weights, floats(5, 3) / 2**bits, zeros, None, floats(5), **sizes)
    graph.check(graph.runtime(), tolerance=1e-3)


def test_indices_are_public_or_secret(tmp_path):
    class Lookup(torch.nn.Embedding):
        def forward(self, x, ids):
            return x * super().forward(ids)

    network, path = Lookup(5, 2), tmp_path / "m.onnx"
    calls = [(torch.from_numpy(floats(3, 2)), torch.tensor(ids)) for ids in ([0, 4, 1], [3, 3, 2])]
    torch.onnx.export(network, calls[0], path, dynamo=False, input_names=["x", "ids"])
    model = rf.compile(path, calls, inputs={"ids": rf.message()}, tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(*calls[1]), network(*calls[1]).detach(), 0, 1e-3)
    model = rf.compile(path, calls, tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(*calls[1]), network(*calls[1]).detach(), 0, 1e-3)


def test_a_choice_may_be_continuous_or_jump(tmp_path):
    graph, one = Graph(tmp_path, np.float32([-3, 5])), np.float32([1])
    condition = graph.add("Greater", "x", one)
    graph.add("Where", condition, "x", one)
    graph.check(graph.runtime(), tolerance=0.1)
    graph.add("Where", condition, "x", one - 1)
    graph.check(graph.runtime(), tolerance=0.1)


@pytest.mark.parametrize("kind", ["Mul", "Pad"])
def test_an_infinity_that_meets_a_secret_is_refused(kind, tmp_path):
    graph = Graph(tmp_path, floats(2))
    graph.add(kind, "x", *[np.int64([0, 1])] * (kind == "Pad"), np.array(np.inf, "f4"))
    with pytest.raises(rf.Error, match="model.onnx.*inf"):
        rf.compile(graph.path, [graph.x])


def test_integers_of_a_composite_operation_are_proved(tmp_path):
    graph = Graph(tmp_path, np.int32([[1, -2], [3, 4]]))
    sums = graph.add("CumSum", "x", np.array(1))
    graph.add("Einsum", sums, np.int32([2, 3]), equation="ij,j")
    graph.check(graph.runtime(), tolerance=0.1)
