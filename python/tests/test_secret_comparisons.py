"""Comparisons, ranks and roundings of secrets give NumPy's and PyTorch's results, or are refused."""

import numpy as np
import onnxruntime
import pytest
import torch
from deployed import apart, assert_right_or_refused
from onnx import TensorProto, helper

import ringfold as rf


def floats(*shape):
    return lambda random: random.normal(size=shape)


def whole(low, high, *shape):
    return lambda random: random.integers(low, high, shape)


def tensors(draw):
    return lambda random: torch.tensor(draw(random))


def numbers(results):
    parts = results if isinstance(results, tuple) else (results,)
    return np.concatenate([np.asarray(part, float).ravel() for part in parts])


def masked_write(x):
    y = x.copy()
    y[y < 0] = -1
    return y


CASES = {
    "greater": (lambda x: x > 0.5, floats(4)),
    "where": (lambda x: np.where(x > 0.5, x, -2 * x), floats(4)),
    "masked write": (masked_write, floats(3)),
    "logic": (lambda x, y: (x > 0) & ~(y < 0.3) | (x > 1), floats(2), floats(2)),
    "any": (lambda x: np.any(x > 1), floats(4)),
    "sign": (np.sign, floats(3)),
    "round": (np.round, floats(3)),
    "floor": (np.floor, floats(3)),
    "cast": (lambda x: (2 * x).astype(int), floats(3)),
    "argmin of rows": (lambda x: x.argmin(1), floats(2, 3)),
    "argsort": (np.argsort, floats(4)),
    "sort": (np.sort, floats(5)),
    "median of an even count": (np.median, floats(6)),
    "equal integers": (lambda a, b: a == b, whole(0, 4, 6), whole(0, 4, 6)),
    "at most, with ties": (lambda a, b: a <= b, whole(0, 4, 6), whole(0, 4, 6)),
    "sign of integers": (np.sign, whole(-2, 3, 6)),
    "argmax takes the first of equals": (np.argmax, whole(0, 3, 5)),
    "quotient and remainder": (lambda a: (a // 3, a % 3), whole(-10, 10, 4)),
    "a negative divisor": (lambda a: (a // -2, a % -3), whole(-9, 9, 6)),
    "halves round to even": (lambda a: (np.round(a / 2), np.round(a / 3)), whole(-7, 8, 8)),
    "truncation of quotients": (lambda a: np.trunc(a / 3), whole(-7, 8, 8)),
    "a mean of integers": (lambda a: (np.floor(a.mean(1)), a.mean(1) >= 1), whole(0, 3, 4, 3)),
    "scaled pixels": (lambda a: (a / 255 > 0.2, 0.2 >= a / 255, a * 0.5 == 25.5), whole(49, 54, 6)),
    "a hashed index": (lambda a: np.take([0.3, -1.7, 2.5], a % 3), whole(0, 10, 3)),
    "a computed index": (lambda x: np.take([0.3, -1.7, 2.5], np.argmax(x)), floats(3)),
    "topk": (lambda x: tuple(torch.topk(x, 2)), tensors(floats(4))),
    "torch's lower median": (lambda x: x.median(), tensors(floats(4))),
    "masked_fill": (lambda x: x.masked_fill(x > 1, 0.0), tensors(floats(4))),
}


@pytest.mark.parametrize("name", CASES)
def test_simulated_results_are_the_sources(name):
    (function, *draws), random = CASES[name], np.random.default_rng(0)
    calls = [tuple(draw(random) for draw in draws) for _ in range(44)]
    model = rf.compile(function, calls[:40])
    for call in calls[40:]:
        found, expected = numbers(model.simulate(*call)), numbers(function(*call))
        np.testing.assert_allclose(found, expected, 0, model.report.tolerance)


def test_the_position_of_the_largest_value_under_encryption():
    x = np.array([12, -5, 97, 3])
    model = rf.compile(np.argmax, [x], ranges={"a": (-100, 100)})
    assert apart(model, x) == 2


@pytest.mark.parametrize("function", [lambda x: x > 0.5, lambda x: np.where(x >= 0.5, x, -1 - x)])
def test_a_pair_within_the_gap_is_right_or_refused(function):
    examples, gap = np.random.default_rng(1).uniform(-1, 1, (60, 1)), 0.05
    model = rf.compile(function, examples, gap=gap, batch_size=64)
    distances = gap * np.geomspace(1e-8, 8, 31)
    rows = 0.5 + np.concatenate([[0], distances, -distances])[:, None]
    refused = assert_right_or_refused(model, lambda x: 1.0 * function(x), rows)
    assert 0 in refused
    assert np.abs(rows[refused] - 0.5).max() < gap


def test_a_near_tie_refuses_only_its_own_sample_and_names_the_gap():
    examples = np.random.default_rng(7).normal(size=(40, 2))
    model = rf.compile(lambda x: x > 0, np.r_[examples, [[0, 1]]], gap=0.1, batch_size=2)
    for call in [model.simulate, lambda rows: apart(model, rows)]:
        with pytest.raises(rf.RangeError, match="nearer than the model's gap") as refusal:
            call(np.array([[0, 1], [-0.2, 0.2]]))
        assert refusal.value.samples == [0]
        np.testing.assert_array_equal(refusal.value.results[1], [0, 1])


def test_the_terms_of_several_ties_never_wrap_round_to_a_quiet_guard():
    def bits(a, b, c):
        return (a > 0.1) * 1.0 + (b > 0.1) * 2.0 + (c > 0.1) * 4.0

    calls = [tuple(call) for call in np.random.default_rng(8).uniform(-1, 1, (40, 3, 1))]
    model = rf.compile(bits, calls, gap=0.05)
    client = model.client()
    server = model.server(client.evaluation_keys)
    for last in np.linspace(0.105, 0.125, 6):
        with pytest.raises(rf.RangeError):
            client.decrypt(server.run(client.encrypt([0.1000001], [0.1000001], [last])))


def test_a_test_that_never_holds_on_the_examples_keeps_a_small_tolerance():
    examples = np.random.default_rng(9).uniform(0, 1e6, (50, 2))
    assert rf.compile(lambda x: np.where(x > 1.02e6, 0.9, 0), examples).report.tolerance <= 1e-3


def test_ties_that_do_not_decide_an_argmax_are_no_reason_to_refuse():
    model = rf.compile(
        np.argmax, [np.random.default_rng(seed).normal(size=4) for seed in range(40)]
    )
    assert model.simulate(np.array([0.1, 0.1, 1.5, 0.1])) == 2
    with pytest.raises(rf.RangeError):
        model.simulate(np.array([1.5, 0.1, 1.5, 0.1]))


def test_a_sort_is_right_on_ties():
    model = rf.compile(np.sort, [np.random.default_rng(seed).normal(size=4) for seed in range(40)])
    for x in [np.zeros(4), np.array([1, -1, 1, 1 + 1e-4]), np.array([0.5, 0.501, 0.502, 0.503])]:
        np.testing.assert_allclose(model.simulate(x), np.sort(x), 0, model.report.tolerance)


def test_integers_that_are_compared_must_be_whole():
    examples = np.random.default_rng(2).integers(0, 5, (30, 3))
    model = rf.compile(lambda x: x == 2, examples)
    np.testing.assert_array_equal(apart(model, np.array([[2, 1, 3]])), [[1, 0, 0]])
    with pytest.raises(rf.RangeError, match="whole"):
        model.client().encrypt(np.array([[2.4, 1, 3]]))


def test_equality_of_fractions_is_refused_with_the_reason():
    with pytest.raises(rf.Error, match="needs whole numbers"):
        rf.compile(lambda x: x == 0.5, np.random.default_rng(3).normal(size=(20, 3)))


@pytest.mark.parametrize("gap", [0, -1, float("nan"), float("inf")])
def test_a_gap_is_a_positive_number(gap):
    with pytest.raises(rf.InputError, match="gap"):
        rf.compile(lambda x: x > 0, np.random.default_rng(4).normal(size=(20, 3)), gap=gap)


@pytest.mark.parametrize("function", [np.corrcoef, np.cov, lambda a, b: np.median(a) + 0 * b[0]])
def test_statistics_of_a_hundred_rows(function):
    random = np.random.default_rng(5)
    columns = [random.normal(50, 10, 100) for _ in range(21)]
    calls = [(a, 0.002 * a + random.normal(0, 0.02, 100)) for a in columns]
    model = rf.compile(function, calls[:20], tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(*calls[20]), function(*calls[20]), 0, 1e-3)


HALF = helper.make_node("Constant", [], ["half"], value_float=0.5)
GRAPHS = {
    "Where": [
        HALF,
        helper.make_node("Greater", ["x", "half"], ["high"]),
        helper.make_node("Not", ["high"], ["low"]),
        helper.make_node("Where", ["low", "x", "half"], ["y"]),
    ],
    "ArgMax": [
        helper.make_node("ArgMax", ["x"], ["label"], axis=1),
        helper.make_node("Cast", ["label"], ["y"], to=TensorProto.FLOAT),
    ],
    "TopK": [
        helper.make_node("Constant", [], ["k"], value_ints=[2]),
        helper.make_node("TopK", ["x", "k"], ["y", "positions"]),
    ],
    "Floor": [helper.make_node("Floor", ["x"], ["y"])],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_onnx_gives_what_its_runtime_does(name, tmp_path):
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3])
    graph, path = helper.make_graph(GRAPHS[name], name, [x], [y]), tmp_path / "model.onnx"
    opsets = [helper.make_opsetid("", 18)]
    path.write_bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    )
    rows = np.random.default_rng(6).normal(size=(43, 3)).astype(np.float32)
    model, session = rf.compile(path, rows[:40]), onnxruntime.InferenceSession(path)
    for row in rows[40:, None]:
        (expected,) = session.run(None, {"x": row})
        np.testing.assert_allclose(model.simulate(row), expected, 0, model.report.tolerance)


def test_an_onnx_label_is_left_out_only_beside_its_scores(tmp_path):
    class Best(torch.nn.Module):
        def forward(self, x):
            return (x * 0.3, x.argmax(1)) if self.has_scores else tuple(x.max(1))

    network, rows = Best(), torch.tensor(np.random.default_rng(10).normal(size=(20, 3))).float()
    for network.has_scores in [True, False]:
        torch.onnx.export(network, (rows[:1],), tmp_path / "model.onnx", dynamo=False)
        found, expected = (
            rf.compile(tmp_path / "model.onnx", rows).simulate(rows[:2]),
            network(rows[:2]),
        )
        np.testing.assert_allclose(
            numbers(found), numbers(expected[0] if network.has_scores else expected), atol=0.01
        )
