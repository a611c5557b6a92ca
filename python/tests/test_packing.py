"""Tensors that lie in many ciphertexts, encrypted in a small ring, against NumPy and PyTorch."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from deployed import apart
from torch import nn

import ringfold as rf

BACKEND = os.environ.get("RINGFOLD_TEST_BACKEND")
TOLERANCE = 1e-4
RNG = np.random.default_rng(0)
A, B, C = RNG.uniform(-0.3, 0.3, (3, 20, 20))
STACK = RNG.uniform(-0.3, 0.3, (3, 20, 9))
ORDER = RNG.permutation(300)


def attention(x):
    q, k, v = ((x @ w).reshape(-1, 2, 10).transpose(1, 0, 2) for w in (A, B, C))
    return ((q @ k.transpose(0, 2, 1)) @ v).transpose(1, 0, 2).reshape(x.shape)


FUNCTIONS = {
    "matrix on the right": (lambda x: (x * x) @ A, (23, 20)),
    "matrix on the left": (lambda x: A @ (x * x), (20, 23)),
    "batch of matrices": (lambda x: np.einsum("bik,bkj->bji", x * x, STACK), (3, 7, 20)),
    "tall matrix": (lambda x: np.vstack([A, B, C] * 5) @ (x * x), (20,)),
    "secret matrices": (lambda x: (x @ A) @ (x @ B).transpose(0, 2, 1), (3, 11, 20)),
    "attention": (attention, (13, 20)),
    "reduction and broadcast": (lambda x: x * (x * x).mean(1, keepdims=True), (5, 9, 7)),
    "transposition": (lambda x: (x * x).T + x, (19, 19)),
    "irregular": (lambda x: (x * x)[ORDER] * x, (300,)),
    "watched function": (lambda x: np.tanh((x @ A) ** 2) @ B, (11, 20)),
}
LAYERS = {
    "strided": lambda: nn.Conv2d(4, 6, 3, 2, 1),
    "grouped and dilated": lambda: nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2),
    "transposed": lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
    "pixel shuffle": lambda: nn.PixelShuffle(2),
    "pixel unshuffle": lambda: nn.Sequential(nn.ZeroPad2d((0, 0, 1, 0)), nn.PixelUnshuffle(2)),
    "pool": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
}


class Squared(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x * x) ** 2


def tiled(source, shape, **options):
    """The model in a ring of 128 slots, and an input that it has not seen."""
    *examples, x = np.random.default_rng(1).uniform(-1, 1, (25, *shape))
    small = rf.Parameters.insecure(log_n=8, levels=12, scale_bits=42)
    options = {"tolerance": TOLERANCE, "parameters": small} | options
    model = rf.compile(
        source, np.stack(examples) if "batch_size" in options else examples, **options
    )
    assert re.search(r"in \d+ x \d+ slots", str(model.explain()))
    return model, x


@pytest.fixture(scope="module")
def attending():
    return tiled(attention, (13, 20))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_right_on_many_ciphertexts(name):
    function, shape = FUNCTIONS[name]
    model, x = tiled(function, shape)
    np.testing.assert_allclose(apart(model, x), function(x), 0, TOLERANCE)
    if BACKEND:
        np.testing.assert_allclose(model.run(x, backend=BACKEND), function(x), 0, TOLERANCE)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_right_on_many_ciphertexts(name):
    torch.manual_seed(0)
    module = Squared(LAYERS[name]()).double().eval()
    model, x = tiled(module, (1, 4, 9, 10))
    expected = module(torch.tensor(x)).detach()
    np.testing.assert_allclose(apart(model, x), expected, 0, TOLERANCE)
    if BACKEND:
        np.testing.assert_allclose(model.run(x, backend=BACKEND), expected, 0, TOLERANCE)


@pytest.mark.parametrize("kernel", [3, 4, 5])
def test_a_large_max_pool_compares_tap_by_tap_before_its_relu(kernel):
    module = nn.Sequential(nn.ReLU(), nn.MaxPool1d(kernel, 2, 1)).eval()
    *examples, x = torch.rand(9, 1, 2, 1100, generator=torch.Generator().manual_seed(0)) - 0.6
    model = rf.compile(module, examples, tolerance=0.3)
    np.testing.assert_allclose(model.simulate(x), module(x), 0, 0.3)
    fits = next(it for it in model.compilation.reports if it.name == "approximate-functions")
    assert sum("relu" in str(decision) for decision in fits.decisions) == kernel


def test_samples_share_tiles():
    function, shape = FUNCTIONS["matrix on the right"]
    model, x = tiled(function, shape, batch_size=4)
    rows = np.stack([x, -x / 2, x[::-1], x / 3, x[:, ::-1]])
    np.testing.assert_allclose(apart(model, rows), function(rows), 0, TOLERANCE)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_split_a_tiled_model(ranks):
    # The work must outweigh the messages.
    weights = np.random.default_rng(4).uniform(-0.1, 0.1, (100, 100))

    def function(x):
        return ((x * x) @ weights) ** 2

    wide = rf.Parameters.insecure(log_n=11, levels=6, scale_bits=42)
    model, x = tiled(function, (40, 100), parameters=wide)
    client = model.client()

    def serve(group):
        server = model.server(client.evaluation_keys, group=group, partition="model")
        return server.run(client.encrypt(x) if group.rank == 0 else None)

    results = rf.distributed.on_threads(ranks, serve)[0]
    np.testing.assert_allclose(client.decrypt(results), function(x), 0, TOLERANCE)
    assert all("receive" in share.program.to_text() for share in model.partition(ranks))


def test_a_tiled_model_is_saved_explained_and_debugged(attending, tmp_path):
    model, x = attending
    model.save(tmp_path / "model.rf")
    loaded = rf.load(tmp_path / "model.rf")
    client = rf.load_client(tmp_path / "model.client.json", insecure=True)
    results = loaded.server(client.evaluation_keys).run(client.encrypt(x))
    np.testing.assert_allclose(client.decrypt(results), attention(x), 0, TOLERANCE)
    np.testing.assert_allclose(loaded.simulate(x), attention(x), 0, TOLERANCE)
    assert loaded.report == model.report
    errors = [layer.measured_error for layer in loaded.debug(x).layers]
    assert 0 < max(error or 0 for error in errors) < TOLERANCE


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_file_holds_weights_once_in_their_type_and_a_server_maps_them(dtype, tmp_path):
    random, path = np.random.default_rng(2), tmp_path / "search.rf"
    vectors = random.uniform(-0.1, 0.1, (20_000, 32)).astype(dtype)
    *queries, query = random.uniform(-1, 1, (9, 32))
    rf.compile(lambda x: vectors @ x, queries, tolerance=1e-3).save(path)
    assert vectors.nbytes < path.stat().st_size < 1.1 * vectors.nbytes
    model = rf.load(path)
    if sys.platform == "linux":
        assert "(deleted)" in Path("/proc/self/maps").read_text()
    with path.open("r+b") as file:
        file.seek(vectors.nbytes // 2)
        file.write(bytes(1000))
    with pytest.raises(rf.Error, match="damaged"):
        rf.load(path)
    # What becomes of the file is nothing to a model that has been loaded.
    path.write_bytes(b"")
    np.testing.assert_allclose(apart(model, query), vectors @ query, 0, 1e-3)


def test_a_layout_on_a_type_is_kept():
    layout = "4=4:1 8=2:t1,4:4 period=16"
    text = f"""
!x = !fhelium_semantic.secret<{{shape = [4, 8], layout = "{layout}"}}>
!y = !fhelium_semantic.secret<{{}}>
func.func @main(%x: !x) -> !y {{
  %y = "ringfold_tensor.sum"(%x) {{axes = [1]}} : (!x) -> !y
  return %y : !y
}}"""
    *examples, x = np.random.default_rng(3).uniform(-1, 1, (9, 4, 8))
    model = rf.compile(rf.ir.parse(text), examples, tolerance=TOLERANCE)
    assert "from 32 values, strided, in 2 x 16 slots" in str(model.explain())
    np.testing.assert_allclose(apart(model, x), x.sum(1), 0, TOLERANCE)
    with pytest.raises(rf.InputError, match="each stride to pass"):
        rf.compile(rf.ir.parse(text.replace("4:4 period", "4:2 period")), examples)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_a_model_too_large_for_the_memory_is_refused_with_its_layer():
    code = """
import resource, numpy as np, ringfold as rf
def outer(x):
    return (x[:, None] * x).sum(0)
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
try:
    rf.compile(outer, [np.ones(8000)])
except rf.LimitError as refusal:
    print(refusal)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert re.search(r"<string>:4.*would take about [\d.]+ GB of memory", printed), printed


def test_terms_that_repeat_in_a_nest_are_added():
    text = """
!x = !fhelium_semantic.secret<{shape = [2]}>
!p = !fhelium_semantic.public<{}>
func.func @main(%x: !x) -> !x {
  %one = "fhelium.constant"() {fhelium.literal = "1.0"} : () -> !p
  %y = "ringfold_tensor.linear_nest"(%x, %one)
    {loops = "out=2:1 in=2:1 run=2:0:0:0", shape = [2]} : (!x, !p) -> !x
  return %y : !x
}"""
    model = rf.compile(rf.ir.parse(text), list(RNG.uniform(-1, 1, (8, 2))), tolerance=TOLERANCE)
    np.testing.assert_allclose(apart(model, np.array([0.25, 0.5])), [0.5, 0], 0, TOLERANCE)


def test_compiling_tells_its_progress(monkeypatch):
    seen = []
    shown = contextlib.nullcontext(lambda done, step: seen.append((done, step)))
    monkeypatch.setattr("ringfold.compiler.progress", lambda _: shown)
    rf.compile(lambda x: x @ A, list(B))
    shares, steps = zip(*seen, strict=True)
    assert list(shares) == sorted(shares) and shares[0] < 0.1 and 0.9 < shares[-1] <= 1
    assert {"calibrate", "choose-ring", "split-tiles"} <= set(steps)
