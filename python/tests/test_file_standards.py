"""Corners of ONNX, safetensors and npy that usual writers never reach, against their own readers."""

import itertools
import json
import struct
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
from onnx import TensorProto, helper, numpy_helper
from test_onnx import RINGFOLD, outputs

import ringfold as rf
from ringfold import _core

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)


def one_node(kind, shape, constants=(), opsets=(("", 19),), **attributes):
    """A model whose node takes `x` and then `constants`, of which None is left out."""
    names = ["" if each is None else f"c{index}" for index, each in enumerate(constants)]
    weights = [numpy_helper.from_array(c, n) for c, n in zip(constants, names, strict=True) if n]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    node = helper.make_node(kind, ["x", *names], ["y"], **attributes)
    imports = [helper.make_opsetid(*each) for each in opsets]
    graph = helper.make_graph([node], "one", [x], [y], weights)
    return helper.make_model(graph, opset_imports=imports, ir_version=9)


@pytest.fixture
def ours(tmp_path):
    def run(model, x):
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        return _core.Reference(_core.load_source(tmp_path / "m.onnx")).run([x])[0]

    return run


@pytest.fixture
def agrees(ours):
    def check(kind, shape, *rest, **attributes):
        model, x = one_node(kind, shape, *rest, **attributes), floats(*shape)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        found, (expected,) = ours(model, x), session.run(None, {"x": x})
        assert found.shape == expected.shape, attributes
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=str(attributes))

    return check


def floats(*shape):
    return RNG.uniform(-1, 1, shape).astype("f4")


@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize(coordinates, agrees):
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    modes = [{"mode": "linear"}, *({"nearest_mode": each} for each in roundings)]
    targets = [
        (None, np.float32([2, 0.5])),
        (None, None, np.int64([1, 16])),
        (None, None, np.int64([8, 4])),
    ]
    for mode, target in itertools.product(modes, targets):
        more = {"coordinate_transformation_mode": coordinates, "axes": [2, 3]}
        agrees("Resize", (1, 2, 4, 8), target, **mode, **more)


def test_the_older_forms_of_resizing(agrees):
    scales = np.float32([1, 1, 2, 1.5])
    for mode in ("nearest", "linear"):
        agrees("Upsample", (1, 2, 3, 4), (), [("", 7)], mode=mode, scales=scales.tolist())
        agrees("Upsample", (1, 2, 3, 4), [scales], [("", 9)], mode=mode)
        agrees("Resize", (1, 2, 3, 4), [scales], [("", 10)], mode=mode)
        agrees(
            "Resize",
            (1, 2, 3, 4),
            [floats(0), floats(0), np.int64([1, 2, 6, 8])],
            [("", 11)],
            mode=mode,
        )


def test_transposed_convolutions(agrees):
    paddings = [
        {},
        {"pads": [1, 0, 2, 3], "output_padding": [1, 0]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID"},
        {"output_shape": [8, 10]},
    ]
    for padding, group, dilations in itertools.product(paddings, (1, 2), ([1, 1], [2, 1])):
        constants = [floats(4, 3, 3, 4), floats(3 * group)]
        window = {"strides": [2, 3], "dilations": dilations, "group": group}
        agrees("ConvTranspose", (2, 4, 4, 3), constants, **window, **padding)


def test_the_highest_of_two_imports_counts(ours):
    x = floats(2, 3, 4)
    found = ours(one_node("Softmax", x.shape, opsets=[("", 11), ("", 13)]), x)
    np.testing.assert_allclose(found, torch.tensor(x).softmax(-1), atol=1e-6)


def test_versions_with_other_meanings_are_refused(ours):
    # In set 6 the three slopes are for the channels, and in set 7 for the last axis.
    with pytest.raises(rf.UnsupportedError, match="version_converter"):
        ours(one_node("PRelu", (1, 3, 3), [floats(3)], [("", 6)]), floats(1, 3, 3))
    with pytest.raises(rf.UnsupportedError, match=r"version 6 of ai\.onnx\.ml"):
        ours(one_node("Relu", (3,), opsets=[("", 19), ("ai.onnx.ml", 6)]), floats(3))


def test_no_coordinates_name_the_whole_tensor(ours):
    update = floats(1, 2, 3)
    model = one_node("ScatterND", (2, 3), [np.zeros((1, 0), "i8"), update], [("", 29)])
    np.testing.assert_array_equal(ours(model, floats(2, 3)), update[0])


def test_external_data_needs_no_length(ours, tmp_path):
    weight, x = floats(3), floats(3)
    model = one_node("Add", (3,), [weight])
    (tmp_path / "data").write_bytes(bytes(4) + weight.tobytes() + bytes(8))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data", offset=4)
    model.graph.initializer[0].ClearField("raw_data")
    np.testing.assert_allclose(ours(model, x), x + weight, atol=1e-6)


IDENTITY = "!s = !fhelium_semantic.secret<{}>\nfunc.func @main(%x: !s) -> !s { return %x : !s }"


@pytest.mark.parametrize(
    "name",
    [
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "complex64",
    ],
)
def test_the_types_of_safetensors(name, tmp_path):
    if name == "complex64":
        weight = torch.arange(-2.0, 2).to(torch.complex64)
    else:
        every = torch.arange(256, dtype=torch.uint8)
        weight = every[every.view(getattr(torch, name)).float().isfinite()].view(
            getattr(torch, name)
        )
    (tmp_path / "m.mlir").write_text(IDENTITY)
    safetensors.torch.save_file({"w": weight}, tmp_path / "m.safetensors")
    found = _core.load_source(tmp_path / "m.mlir").material_bindings["w"]
    np.testing.assert_array_equal(found, weight.float())


@pytest.mark.parametrize("kind", ["safetensors", "npz", "json"])
def test_only_a_tensor_that_is_used_must_be_finite_numbers(kind, tmp_path):
    source = rf.trace(lambda x: x * np.array([2.0, 3]), [np.ones(2)]).compilation
    [symbol], path = source.material_bindings, tmp_path / f"weights.{kind}"
    (tmp_path / "m.mlir").write_text(source.program.to_text())

    def load(weights):
        tensors = {symbol: np.array(weights), "mask": np.array([0, -np.inf])}
        if kind == "npz":
            np.savez(path, **tensors, names=["a"], config={"a": 1}, roots=[1j])
        elif kind == "json":
            path.write_text(json.dumps({k: v.tolist() for k, v in tensors.items()} | {"name": "a"}))
        else:
            safetensors.torch.save_file({k: torch.tensor(v) for k, v in tensors.items()}, path)
        return _core.load_source(tmp_path / "m.mlir", materials=path)

    assert _core.Reference(load([5.0, 7])).run([np.ones(2)])[0].tolist() == [5, 7]
    with pytest.raises(rf.InputError, match=rf"weights.{kind}: .*{symbol}.* NaN"):
        load([5.0, np.nan])


def test_explain_keeps_the_external_weights_of_its_model(tmp_path):
    model, weights = one_node("Mul", [300], [np.ones(300, "f4")]), tmp_path / "m.data"
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location=weights.name)
    command = [RINGFOLD, "explain", tmp_path / "m.onnx", "--html", weights]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "the command reads this file" in done.stderr
    assert weights.read_bytes() == np.ones(300, "f4").tobytes()


@pytest.mark.parametrize("descr", ["<i2", "=i2", "i2", "int16", "uint8", "float16", "|b1", "bool"])
@pytest.mark.parametrize(("version", "shape"), [(1, "( 2,2 )"), (2, "(2, 2)"), (3, "(2, 2,)")])
def test_the_spellings_of_an_npy_header(descr, version, shape, tmp_path):
    header = f"{{'shape': {shape}, 'descr': {json.dumps(descr)}, 'fortran_order': True}}\n".encode()
    start = (
        b"\x93NUMPY"
        + bytes([version, 0])
        + struct.pack("<H" if version == 1 else "<I", len(header))
    )
    data = bytes([0, 2, 200, 1, 7, 0, 3, 50])[: 4 * np.dtype(descr).itemsize]
    (tmp_path / "x.npy").write_bytes(start + header + data)
    (tmp_path / "m.mlir").write_text(IDENTITY)
    [found] = outputs(tmp_path / "m.mlir", tmp_path / "x.npy")
    assert found.tolist() == np.load(tmp_path / "x.npy").astype(float).tolist()
