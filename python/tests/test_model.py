"""`rf.compile`: its sources, its examples, and the Model, Client and Server that it gives."""

import io
import time
from collections import OrderedDict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import ringfold as rf
from ringfold import progress

torch.set_num_threads(1)
DIGITS = Path(__file__).parents[2] / "examples" / "digits"
RANDOM = np.random.default_rng(0)
W, ROWS = RANDOM.normal(size=(3, 4)), RANDOM.uniform(-1, 1, (6, 4))
Pair = namedtuple("Pair", "first second")


def dense(x):
    return (x @ W.T) ** 2


def assert_within(model, found, expected):
    expected = np.asarray(expected, np.float64)
    np.testing.assert_allclose(found, expected, rtol=0, atol=model.report.tolerance, strict=True)


@pytest.fixture(scope="module")
def model():
    return rf.compile(dense, ROWS)


@pytest.mark.parametrize("backend", ["cpu", "clear", "simulate"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_batch_model_takes_any_number_of_rows(model, backend, count):
    assert model.inputs[0].shape == (1, 4)
    assert_within(model, model.run(ROWS[:count], backend=backend), dense(ROWS[:count]))


def test_rows_share_ciphertexts():
    model = rf.compile(dense, ROWS, batch_size=4)
    assert model.report.batch_size >= 4
    assert_within(model, model.run(ROWS), dense(ROWS))


def test_results_are_torch_where_torch_went_in(model):
    assert isinstance(model.simulate(ROWS), np.ndarray)
    assert model.simulate(torch.tensor(ROWS, dtype=torch.float32)).dtype == torch.float64


def test_lists_integers_and_strided_arrays_are_accepted(model):
    tensors = list(torch.tensor(ROWS, requires_grad=True))
    assert_within(model, model.simulate(tensors), dense(ROWS))
    for rows in ([[1, 0, 0, -1]], np.float32(ROWS), ROWS[::2, ::-1]):
        assert_within(model, model.simulate(rows), dense(np.float64(rows)))


def test_a_module_takes_arrays_of_another_type():
    layer = nn.Linear(4, 2)
    model = rf.compile(layer, ROWS)
    assert_within(model, model.run(ROWS[:2]), layer(torch.tensor(ROWS[:2]).float()).detach())


@pytest.mark.parametrize(
    "function",
    [lambda x: x.sum(1).squeeze(), lambda x: W @ x.T, lambda x: x.reshape(-1), lambda x: x[:, 0]],
)
@pytest.mark.parametrize("count", [1, 3])
def test_rows_are_joined_as_the_source_joins_them(function, count):
    model = rf.compile(function, ROWS)
    assert_within(model, model.simulate(ROWS[:count]), function(ROWS[:count]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(),
        lambda x: x - x.mean(0),
        lambda x: x / len(x),
        lambda x: x @ x.T,
        lambda x: x.cumsum(0),
        lambda x: x.reshape(1, 4),
    ],
)
@pytest.mark.parametrize("rows", [ROWS, torch.ones(1, 4), np.zeros((2, 4))])
def test_a_source_that_mixes_rows_is_refused(function, rows):
    with pytest.raises(rf.InputError, match=r"mixes the rows.*\[x\]"):
        rf.compile(function, rows)


@pytest.mark.parametrize("function", [lambda x: W @ x, lambda x: np.roll(x, 1), lambda x: x[2]])
def test_a_bare_vector_is_a_batch(function):
    with pytest.raises(rf.InputError, match=r"pass it in a list: \[x\]"):
        rf.compile(function, ROWS[0])


def test_results_keep_their_structure():
    def function(x):
        return {"pair": Pair(x + 1, [x.sum(), 2]), "none": None}

    for x in (ROWS[0], torch.tensor(ROWS[0])):
        model = rf.compile(function, [x])
        result = model.run(x)
        assert result["none"] is None and type(result["pair"].first) is type(x)
        assert_within(model, result["pair"].first, x + 1)
        assert_within(model, result["pair"].second, [x.sum(), 2])


def test_arguments_may_be_public_static_named_or_many():
    def function(power, x, *terms, gain=1.0, mode="plain"):
        return gain * x**power + sum(terms) * (mode == "plain")

    x, y = ROWS[:2]
    inputs = {"power": rf.static(2), "terms_0": rf.message()}
    model = rf.compile(function, [(x, y, y)], inputs=inputs)
    assert_within(model, model.run(y, x, x), function(2, y, x, x))
    assert_within(model, model.run(2, y, x, x), function(2, y, x, x))
    with pytest.raises(rf.InputError, match="traced as 2, not 3"):
        model.run(3, y, x, x)
    with pytest.raises(rf.InputError, match="gain was not given"):
        model.run(2, y, x, x, gain=2)
    named = rf.compile(function, [{"power": 2, "x": x, "gain": 3}], inputs={"power": rf.static()})
    assert_within(named, named.run(x=y, gain=2), 2 * y**2)


def test_ranges_stand_for_examples():
    model = rf.compile(dense, inputs={"x": rf.encrypted(4)}, ranges={"x": (-1, 1)}, tolerance=1e-3)
    assert_within(model, model.run(ROWS[0]), dense(ROWS[0]))
    with pytest.raises(rf.RangeError):
        model.run(ROWS[0] + 2)


def test_a_program_may_come_in_any_form():
    path, materials = DIGITS / "model.mlir", load_file(DIGITS / "model.safetensors")
    rows = np.loadtxt(DIGITS / "test.csv", delimiter=",")[:8]
    model = rf.compile(path, rows)
    expected = model.reference(rows[:2])
    assert expected.argmax(1).tolist() == np.loadtxt(DIGITS / "labels.csv")[:2].tolist()
    assert_within(model, model.run(rows[:2]), expected)
    for other in (
        rf.compile(str(path), list(rows)),
        rf.compile(rf.ir.load(path), list(rows), workspace={"materials": materials}),
        rf.compile(model.source, list(rows)),
    ):
        assert_within(other, other.simulate(pixels=rows[1]), expected[1])


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_file_takes_rows_or_calls(tmp_path):
    layer, rows, path = nn.Linear(4, 2), torch.tensor(ROWS).float(), tmp_path / "layer.onnx"
    names = {"input_names": ["in.1"], "dynamic_axes": {"in.1": {0: "rows"}}}
    torch.onnx.export(layer, (rows,), path, dynamo=False, **names)
    for examples in (rows, [rows[:3], rows[3:]]):
        model = rf.compile(path, examples)
        assert_within(model, model.run(rows[:3]), layer(rows[:3]).detach())


def test_inputs_change_the_roles_of_a_program():
    captured = rf.trace(lambda x, w: x * w, [(ROWS[0], ROWS[1])])
    model = rf.compile(captured.program, [(ROWS[0], ROWS[1])], inputs={"w": rf.message()})
    assert [each.role for each in model.source.arguments] == ["encrypted", "message"]
    assert [each.role for each in captured.compilation.arguments] == ["encrypted"] * 2
    assert_within(model, model.run(ROWS[1], ROWS[0]), ROWS[0] * ROWS[1])


def test_a_workspace_replaces_one_material():
    layer = nn.Linear(4, 3)
    model = rf.compile(layer, ROWS, workspace={"materials": {"weight": W}})
    assert_within(model, model.simulate(ROWS), ROWS @ W.T + layer.bias.detach().numpy())


def test_a_users_pass_sees_the_users_workspace():
    class Note:
        name = "note"

        def run(self, compilation):
            compilation.workspace["seen"] = True
            return rf.PassResult(compilation.program)

    workspace = {}
    model = rf.compile(dense, ROWS, pipeline=[Note(), *rf.default_pipeline()], workspace=workspace)
    assert workspace["seen"]
    assert_within(model, model.simulate(ROWS), dense(ROWS))


def test_explanations_name_the_modules():
    model = rf.compile(nn.Sequential(OrderedDict(first=nn.Linear(4, 2), last=nn.Tanh())), ROWS)
    for explanation in (model.explain(), model.debug(ROWS[:1])):
        assert "first" in str(explanation) and "last" in explanation.to_html()
    with pytest.raises(rf.InputError, match="one row, not 6"):
        model.debug(ROWS)


def test_a_client_and_a_server_share_the_work(model):
    client, stranger = model.client(), model.client()
    server = model.server(client.evaluation_keys)
    results = server.run(client.encrypt(torch.tensor(ROWS[:2])))
    assert_within(model, client.decrypt(results).numpy(), dense(ROWS[:2]))
    with pytest.raises(rf.KeyMismatchError):
        stranger.decrypt(results)
    with pytest.raises(rf.KeyMismatchError):
        server.run(stranger.encrypt(ROWS[:1]))


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (
            lambda m: m.run(ROWS, backend="tpu"),
            rf.UnsupportedError,
            "'tpu'.*cpu, cuda, opencl, clear, simulate",
        ),
        (lambda m: m.run(ROWS[0]), rf.InputError, r"\(rows, 4\)"),
        (lambda m: m.run(ROWS[:0]), rf.InputError, "at least one row"),
        (lambda m: m.run(), rf.InputError, r"takes \(x\)"),
        (lambda m: m.run("text"), rf.InputError, "^x: "),
        (lambda m: m.run(ROWS * 100), rf.RangeError, "planned range"),
        (lambda m: m.run(ROWS * np.nan), rf.RangeError, "NaN"),
        (lambda m: m.server(m.client()), rf.InputError, "client.evaluation_keys"),
        (lambda m: m.client().decrypt(ROWS), rf.InputError, "server.run"),
        (lambda m: rf.compile(lambda x, d: x, [(1, {"a": ROWS})]), rf.InputError, "^d: "),
        (lambda m: rf.compile(3, ROWS), rf.InputError, "not a int"),
        (lambda m: rf.compile(dense, []), rf.InputError, "empty"),
        (lambda m: rf.compile(dense, 3.0), rf.InputError, "list of calls"),
        (lambda m: rf.compile(dense, [ROWS, ROWS[:2]]), rf.InputError, "example 1"),
        (lambda m: rf.compile(lambda x: None, [ROWS]), rf.InputError, "returns no array"),
    ],
)
def test_misuse_is_named(model, misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse(model)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.01)
    with progress.progress("running", 5) as update:
        update(2)
        deadline = time.monotonic() + (30 if is_terminal else 0.1)
        while "2 of 5" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert ("running [########            ] 2 of 5" in stream.getvalue()) == is_terminal
    assert stream.getvalue().endswith(" \r") == is_terminal
