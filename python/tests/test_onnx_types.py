"""ONNX models compute in their declared types, against ONNX Runtime and PyTorch, or are refused."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from test_onnx import assert_close, export, one_call, outputs, ringfold

import ringfold as rf

pytestmark = pytest.mark.filterwarnings("ignore")

LARGEST = np.iinfo(np.int64).max
ONE = np.float64([1])


def node(text, **attributes):
    """A node from text such as `y = Add x w`, where `_` is an input that is left out."""
    output, _, operator, *inputs = text.split()
    return helper.make_node(operator, [n.strip("_") for n in inputs], [output], **attributes)


def cast(text, dtype):
    return node(text, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def save(folder, x, nodes, declared=None, axes=None, **weights):
    """A model of an input like `x`, whose outputs are the names that start with `y`."""
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    results = [onnx.ValueInfoProto(name=n.output[0]) for n in nodes if n.output[0][0] == "y"]
    if declared is not None:
        results = [helper.make_tensor_value_info("y", element, declared)]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", element, axes or x.shape)],
        results,
        [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def runtime(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})


def check(path, x, atol=0.0):
    found = outputs(path, one_call(path.parent, x.astype(float)))
    for index, (ours, theirs) in enumerate(zip(found, runtime(path, x), strict=True)):
        assert ours.shape == theirs.shape, f"output {index}"
        np.testing.assert_allclose(ours, theirs.astype(float), 0, atol, err_msg=f"output {index}")


def refusal(path, x):
    done = ringfold(path, one_call(path.parent, x.astype(float)))
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize(("mode", "scale", "side"), [("bilinear", 0.7, 10), ("nearest", 1 / 3, 9)])
def test_scales_are_single_precision(mode, scale, side, tmp_path):
    net, x = torch.nn.Upsample(scale_factor=scale, mode=mode), torch.rand(1, 1, side, side)
    model = rf.compile(export(net, x, tmp_path, dynamo=False), [x], tolerance=1e-3)
    np.testing.assert_allclose(model.run(x), net(x), rtol=0, atol=1e-3)


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "half_pixel_symmetric"])
@pytest.mark.parametrize(
    "way", ["linear", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
)
def test_every_scale_picks_the_pixels_of_onnx_runtime(coordinates, way, tmp_path):
    mode = {"mode": way} if way == "linear" else {"nearest_mode": way}
    scales = [*np.arange(1, 30) / 10, 1 / 3, 2 / 3, 4 / 3, 5 / 3, 1 / 6, 1 / 7]
    for width in 9, 10, 15, 21:
        weights = {f"s{i}": np.float32([1, s]) for i, s in enumerate(scales) if s * width >= 1}
        nodes = [
            node(f"y{name} = Resize x _ {name}", coordinate_transformation_mode=coordinates, **mode)
            for name in weights
        ]
        x = np.arange(width, dtype=np.float32)[None]
        check(save(tmp_path, x, nodes, **weights), x, atol=1e-5)


# The nodes that fold to `v`, and their constants.
FOLDED = {
    "floor of a product": (["p = Mul a b", "v = Floor p"], np.float32(10), np.float32(0.7)),
    "ceiling of a quotient": (["p = Div a b", "v = Ceil p"], np.float32(0.3), np.float32(0.1)),
    "truncated product": (["p = Mul a b", ("v = Cast p", "i8")], np.float32(10), np.float32(0.7)),
    "truncation": (["p = Mul a b", ("v = Cast p", "i1")], np.float32([-1.9, 1.9]), np.float32(1)),
    "absorbed term": (["p = Add a b", "v = Greater p a"], np.float32(1), np.float32(1e-9)),
    "cast like a float": (["p = CastLike a b", "v = Equal p b"], np.float64(0.1), np.float32(0.1)),
    "cast like a byte": (["v = CastLike a b"], np.int64([300, -1]), np.uint8(0)),
    "wrapped sum": (["v = Add a b"], np.uint8([200, 3]), np.uint8(100)),
    "wrapped difference": (["v = Sub a b"], np.uint32([1, 3]), np.uint32(2)),
    "wrapped product": (["v = Mul a b"], np.int32([2**30, -(2**30) - 1]), np.int32(6)),
    "wrapped, then halved": (["p = Mul a b", "v = Div p b"], np.int8([100, -7]), np.int8(2)),
    "quotient": (["v = Div a b"], np.int64([7, -7, 2**53 - 1]), np.int64(2)),
    "large, but ordered": (["v = Min a b"], np.int64([LARGEST, 3]), np.int64(5)),
    "large, but unequal": (["v = Equal a b"], np.int64([2**60, 3]), np.int64(3)),
}
INEXACT, TOP = "exact only below 2^53", np.int64(2**53 + 1)
NOT_FOLDED = {
    "difference": (["v = Sub a b"], TOP, np.int64(2**53 - 1), INEXACT),
    "remainder": (["v = Mod a b"], TOP, np.int64(2), INEXACT),
    "equality": (["v = Equal a b"], TOP, TOP - 1, INEXACT),
    "order": (["v = Greater a b"], TOP, TOP - 1, INEXACT),
    "product": (["v = Mul a b"], np.int32(2**30 + 1), np.int32(2**30 + 1), INEXACT),
    "partial sum": (["v = MatMul a b"], [2**40 + 1, -(2**40)], [2**40 + 1, 2**40 + 2], INEXACT),
    "narrowing": ([("v = Cast a", "i4")], TOP, 0, INEXACT),
    "range": (["v = Range a a b"], TOP, np.int64(1), INEXACT),
    "division by zero": (["v = Div a b"], np.int64(1), np.int64(0), "inf, which is no int64"),
    "float past a byte": ([("v = Cast a", "u1")], np.float32(256), 0, "the range of uint8"),
    "NaN": ([("v = Cast a", "i8")], np.float32("nan"), 0, "the range of int64"),
}


def folding(folder, steps, a, b):
    nodes = [node(step) if isinstance(step, str) else cast(*step) for step in steps]
    return save(folder, ONE, [*nodes, cast("w = Cast v", "f8"), node("y = Mul x w")], a=a, b=b)


@pytest.mark.parametrize("name", FOLDED)
def test_constants_fold_in_their_types(name, tmp_path):
    check(folding(tmp_path, *FOLDED[name]), ONE)


@pytest.mark.parametrize("name", NOT_FOLDED)
def test_constants_that_would_fold_wrongly_are_refused(name, tmp_path):
    *model, cause = NOT_FOLDED[name]
    assert cause in refusal(folding(tmp_path, *model), ONE)


def test_halves_are_rounded_after_each_node(tmp_path):
    a, b = np.float16([2048, 1]), np.float16(1)
    path = folding(tmp_path, ["p = Add a b", "v = Sub p a"], a, b)
    assert outputs(path, one_call(tmp_path, ONE))[0].tolist() == (a + b - a).tolist()


def test_large_integers_are_no_outputs_and_meet_no_input(tmp_path):
    x = np.int64([-5])
    for step in "y = Identity a", "y = Add x a":
        assert INEXACT in refusal(save(tmp_path, x, [node(step)], a=TOP), x)
    x = np.int64([TOP])
    assert INEXACT in refusal(save(tmp_path, x, [node("y = Sub x a")], a=TOP - 2), x)


@pytest.mark.parametrize(("end", "step"), [(LARGEST, 1), (-LARGEST, -1), (-LARGEST - 1, -2)])
def test_the_extremes_of_int64_end_a_slice(end, step, tmp_path):
    nodes = [
        cast("same = Cast end", "i8"),
        node("list = Unsqueeze same zero"),
        node("pair = Concat list two", axis=0),
        node("chosen = Where mask pair zero"),
        node("ends = Gather chosen zero"),
        node("y = Slice x two ends zero step"),
    ]
    x = np.arange(5.0)
    weights = {"end": end, "zero": [0], "two": [2], "step": [step], "mask": [True, False]}
    check(save(tmp_path, x, nodes, **weights), x)


# A node, its constant, an input for which it is right, and one for which it wraps.
WRAPPING = {
    "sum": (node("v = Add x a"), np.uint8(100), np.uint8([0, 155]), np.uint8([0, 156])),
    "difference": (node("v = Sub x a"), np.uint8(2), np.uint8([2, 9]), np.uint8([1, 9])),
    "square": (node("v = Mul x x"), 0, np.int32([-9, 46340]), np.int32([-9, 46341])),
    "negative": (node("v = Neg x"), 0, np.int8([-127, 127]), np.int8([-128, 0])),
    "narrowing": (cast("v = Cast x", "i1"), 0, np.int64([-128, 127]), np.int64([0, 128])),
    "sign": (cast("v = Cast x", "u4"), 0, np.int32([0, 5]), np.int32([-1, 5])),
}


@pytest.mark.parametrize("name", WRAPPING)
def test_integer_arithmetic_is_right_or_refused(name, tmp_path):
    step, a, sound, wrapping = WRAPPING[name]
    path = save(tmp_path, sound, [step, cast("y = Cast v", "f8")], a=a)
    check(path, sound)
    assert "model.onnx (v): for this input" in refusal(path, wrapping)

    def compiled(x):
        return rf.compile(path, [sound], ranges={"x": (int(x.min()), int(x.max()))}, tolerance=0.4)

    np.testing.assert_allclose(compiled(sound).simulate(sound), runtime(path, sound)[0], 0, 0.4)
    with pytest.raises(rf.RangeError, match=r"\(v\): within the bounds .* cannot hold"):
        compiled(np.concatenate([sound, wrapping]))


def test_a_margin_ends_with_the_type_of_the_input(tmp_path):
    x = np.uint8([[0, 100], [255, 7]])
    nodes = [node("t = Sub top x"), cast("f = Cast t", "f4"), node("y = Div f scale")]
    path = save(tmp_path, x, nodes, axes=["N", 2], top=np.uint8(255), scale=np.float32(255))
    np.testing.assert_allclose(rf.compile(path, x).run(x), runtime(path, x)[0], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "step",
    [node("y = ReduceMean x"), node("y = Gemm x a", alpha=0.5)],
    ids=lambda step: step.op_type,
)
def test_no_input_is_truncated(step, tmp_path):
    x = np.int32([[3]])
    assert "would have to be rounded" in refusal(save(tmp_path, x, [step], a=x), x)


def test_declared_output_shapes_are_checked(tmp_path):
    x, nodes = np.ones((1, 3)), [node("y = Neg x")]
    for declared in [1, 3], ["rows", None], []:
        check(save(tmp_path, x, nodes, declared), x)
    for declared, axes in [*itertools.product([[3], [1, 4]], [None, ["N", 3]]), ([2, 3], None)]:
        cause = f"(output y): the file declares the shape {declared}, but its nodes give [1, 3]"
        assert cause in refusal(save(tmp_path, x, nodes, declared, axes), x)
    # Only the input's batch axis was made dynamic after the export.
    check(save(tmp_path, x, nodes, [8, 3], ["N", 3]), x)


def test_unused_initializers_may_hold_anything(tmp_path):
    unused = {"a": np.float32([np.nan, -np.inf]), "b": np.array(["text"]), "c": np.complex64([1j])}
    x = np.float32([1, 2])
    path = save(tmp_path, x, [node("dead = Mul x a"), node("y = Neg x")], **unused)
    model = onnx.load(path)
    model.graph.initializer.append(TensorProto(name="d", data_type=99, dims=[-1]))
    onnx.save(model, path)
    assert_close(outputs(path, one_call(tmp_path, x))[0], -x)
    np.testing.assert_allclose(rf.compile(path, [x]).simulate(x), -x, rtol=0, atol=2e-3)
