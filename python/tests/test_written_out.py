"""Sigmoids, softmaxes and their kin that are written with exponentials are fitted whole."""

import numpy as np
import pytest
import torch
from onnx_models import Function
from scipy.special import erf, erfc

import ringfold as rf

WIDE = np.random.default_rng(0).uniform(-20, 20, (72, 4))
NARROW = WIDE / 20
COLUMNS = np.array([0.5, 1.0, 1.5, 0.75])
FITTED = {"exp", "log", "reciprocal", "relu", "sigmoid", "silu", "softplus", "tanh", "erf", "sqrt"}
FITTED |= {"clamp", "elu", "gelu", "gelu_tanh", "hardswish", "leaky_relu", "mish", "rsqrt"}


def decided(model, subjects):
    return [decision for decision in model.explain().decisions if decision.subject in subjects]


def fitted(model):
    return sorted(decision.subject for decision in decided(model, FITTED))


def formulas(model):
    return [decision.choice for decision in decided(model, {"formula"})]


def assert_within(model, found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=model.report.tolerance, strict=True)


def checked(function, rows, tolerance=0.02):
    pipeline = rf.default_pipeline().without("cut-client-parts")
    model = rf.compile(function, rows[:64], tolerance=tolerance, pipeline=pipeline)
    assert_within(model, model.simulate(rows[64:]), function(rows[64:]))
    return model


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def log_sum_exp(x):
    top = x.max(-1, keepdims=True)
    return top + np.log(np.exp(x - top).sum(-1, keepdims=True))


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def tanh_of_gap(a, b):
    return (np.exp(a - b) - np.exp(b - a)) / (np.exp(a - b) + np.exp(b - a))


ONE_FUNCTION = {
    "plain": ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    "turned": ("sigmoid", lambda x: np.exp(x) / (np.exp(x) + 1)),
    "logistic": ("sigmoid", lambda x: 3 / (2 + 5 * np.exp(0.7 * x - 1))),
    "negative": ("sigmoid", lambda x: 3 / (-2 - np.exp(x))),
    "by column": ("sigmoid", lambda x: COLUMNS / (COLUMNS + np.exp(-COLUMNS * (x - COLUMNS)))),
    "reciprocal": ("sigmoid", lambda x: np.reciprocal(np.exp(-x) + 1)),
    "power": ("sigmoid", lambda x: (1 + np.exp(-x)) ** -1),
    "product": ("sigmoid", lambda x: (1 + np.exp(x)) ** -1 * np.exp(x)),
    "base ten": ("sigmoid", lambda x: 1 / (1 + 10 ** (-x / 4))),
    "two scores": ("sigmoid", lambda x: np.exp(x[:, :2]) / (np.exp(x[:, :2]) + np.exp(x[:, 2:]))),
    "one column": ("sigmoid", lambda x: np.exp(x[:, 0]) / (1 + np.exp(x[:, 0]))),
    "two limits": ("sigmoid", lambda x: (2 + 3 * np.exp(x)) / (1 + np.exp(x))),
    "gate": ("sigmoid", lambda x: x[:, :1] / (1 + np.exp(-x))),
    "shifted gate": ("sigmoid", lambda x: (x + 1) / (1 + np.exp(-x))),
    "silu": ("silu", lambda x: x / (1 + np.exp(-x))),
    "swish": ("silu", lambda x: 2 * x * np.exp(1.702 * x) / (1 + np.exp(1.702 * x))),
    "tanh": ("tanh", lambda x: (np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x))),
    "tanh of 2x": ("tanh", lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)),
    "tanh turned": ("tanh", lambda x: (1 - np.exp(x) ** 2) / (1 + np.exp(x) ** 2)),
    "tanh of 1/e": ("tanh", lambda x: (np.exp(x) - 1 / np.exp(x)) / (np.exp(x) + 1 / np.exp(x))),
    "tanh of a gap": ("tanh", lambda x: tanh_of_gap(x[:, 0], x[:, 1])),
    "softplus": ("softplus", lambda x: np.log(1 + np.exp(x))),
    "log1p": ("softplus", lambda x: np.log1p(np.exp(-2 * x)) / 2),
    "log of two": ("softplus", lambda x: np.log(2 * np.exp(x[:, :2]) + np.exp(x[:, 2:]))),
    "log of sigmoid": ("softplus", lambda x: np.log(2 / (1 + np.exp(-x)))),
    "gelu": ("gelu", lambda x: 0.5 * x * (1 + erf(x / np.sqrt(2)))),
    "gelu, rounded": ("gelu", lambda x: x * erfc(-0.7 * x) / 2),
    "gelu by tanh": ("gelu_tanh", lambda x: x / 2 * (1 + np.tanh(0.8 * x * (1 + 0.04 * x * x)))),
    "mish": ("mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    "hard-swish": ("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "over a root": ("rsqrt", lambda x: x / np.sqrt(x * x + 50)),
    "chosen maximum": ("relu", lambda x: np.where(x[:, 0] > x[:, 1], x[:, 0], x[:, 1]) / 10),
    "chosen slopes": ("leaky_relu", lambda x: np.where(x <= 1, (x - 1) / 50, (x - 1) / 10)),
    "chosen elu": ("elu", lambda x: np.where(x > 0, x, 1.5 * np.expm1(x)) / 4),
}


@pytest.mark.parametrize("name", ONE_FUNCTION)
def test_a_formula_is_fitted_as_one_function(name):
    whole, function = ONE_FUNCTION[name]
    assert fitted(checked(function, WIDE)) == [whole]


NORMALIZED = {
    "plain": ("softmax", lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
    "less the maximum": ("softmax", softmax),
    "new axis": ("softmax", lambda x: np.exp(x / 2) / np.exp(x / 2).sum(1)[:, None]),
    "mean": ("softmax", lambda x: 2 * np.exp(x) / np.exp(x).mean(1, keepdims=True) / 8),
    "weighted": ("softmax", lambda x: (e := COLUMNS * np.exp(-x)) / e.sum(1, keepdims=True)),
    "log of it": ("log-softmax", lambda x: np.log(softmax(x))),
    "log form": ("log-softmax", log_softmax),
    "log of sum": ("log-sum-exp", lambda x: np.log(np.exp(x).sum(-1))),
    "log of mean": ("log-sum-exp", lambda x: np.log(np.exp(x).mean(-1))),
    "stable log of sum": ("log-sum-exp", log_sum_exp),
}


@pytest.mark.parametrize("name", NORMALIZED)
def test_a_softmax_is_found_and_takes_no_maximum(name):
    whole, function = NORMALIZED[name]
    model = checked(function, WIDE / 8)
    assert formulas(model)[-1] == whole and "relu" not in fitted(model)


def test_a_softmax_over_two_axes():
    rows = np.random.default_rng(1).normal(size=(72, 2, 3, 2))
    assert formulas(checked(lambda x: softmax(x, (1, 3)), rows)) == ["softmax"]


NEAR_MISSES = {
    "opposite signs": lambda x: 1 / (9 - np.exp(x)),
    "signs by column": lambda x: 1 / (9 + np.array([1, -1, 1, 1]) * np.exp(x)),
    "three terms": lambda x: 1 / (1 + np.exp(x) + np.exp(-x)),
    "a secret term": lambda x: 1 / (3 + x + np.exp(x)),
    "log of a difference": lambda x: np.log(9 - np.exp(x)),
    "other terms above": lambda x: np.exp(2 * x) / np.exp(x).sum(-1, keepdims=True),
    "an epsilon": lambda x: np.exp(x) / (np.exp(x).sum(-1, keepdims=True) + 0.5),
    "other columns": lambda x: np.exp(x[:, :2]) / np.exp(x[:, 2:]).sum(-1, keepdims=True),
    "a gate of another value": lambda x: x * (1 + erf(x + 1)),
    "a gate that never closes": lambda x: x * (2 + erf(x)),
    "other rates": lambda x: (np.exp(x) - np.exp(-2 * x)) / (np.exp(x) + np.exp(-x)),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_stays_as_it_is_written(name):
    assert formulas(checked(NEAR_MISSES[name], NARROW)) == []


def test_a_sum_that_broadcasts_along_the_other_axis_is_no_softmax():
    tables = list(np.random.default_rng(2).uniform(-1, 1, (40, 3, 3)))
    function = lambda t: np.exp(t) / np.exp(t).sum(1)
    model = rf.compile(function, tables, tolerance=0.02)
    assert formulas(model) == []
    assert_within(model, model.simulate(tables[0]), function(tables[0]))


def test_a_shift_that_differs_along_the_axis_is_kept():
    function = lambda x: (e := np.exp(x - x * x)) / e.sum(-1, keepdims=True)
    assert formulas(checked(function, NARROW)) == ["softmax"]


def test_a_secret_that_cancels_leaves_a_secret():
    assert formulas(checked(lambda x: 1 / (1 + np.exp(0 * x)), NARROW)) == []


def test_parts_that_are_used_elsewhere_stay():
    def function(x):
        divisor = 1 + np.exp(-x)
        gate = 1 / divisor
        return x * gate + gate + divisor

    assert fitted(checked(function, NARROW)) == ["exp", "sigmoid"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("through_onnx", [False, True])
def test_torch_and_onnx_spell_them_too(through_onnx, tmp_path):
    module = Function(lambda x: 1 / (1 + torch.exp(-x)) + torch.log1p(x.exp())).eval()
    source, rows = module, torch.tensor(WIDE, dtype=torch.float32)
    if through_onnx:
        source = tmp_path / "model.onnx"
        torch.onnx.export(module, (rows[:1],), source, input_names=["x"], dynamo=False)
    model = rf.compile(source, rows, tolerance=0.02)
    assert fitted(model) == ["sigmoid", "softplus"]
    found = np.asarray(model.simulate(rows[:1]), np.float32)
    assert_within(model, found, module(rows[:1]).numpy())


@pytest.mark.parametrize("function", [lambda x: 1 / (1 + np.exp(-x)) * x, ONE_FUNCTION["tanh"][1]])
def test_encrypted_with_client_and_server_apart(function):
    model = rf.compile(function, WIDE[:64], tolerance=0.01)
    client = model.client()
    result = model.server(client.evaluation_keys).run(client.encrypt(WIDE[64:65]))
    assert_within(model, client.decrypt(result), function(WIDE[64:65]))


def test_a_floor_that_the_examples_reach_is_kept():
    def tiny(x):
        y = 1e-9 * x
        return y / np.maximum(np.sqrt((y * y).sum(-1, keepdims=True)), 1e-8)

    rows = np.random.default_rng(0).uniform(0.5, 1, (48, 4))
    model = rf.compile(tiny, rows[:40], tolerance=1e-2)
    assert np.abs(model.simulate(rows[40:]) - 0.1 * rows[40:]).max() <= 1e-2


def test_a_small_jump_between_large_numbers_is_no_kink():
    rows = 1000000.5 + np.random.default_rng(0).uniform(-1, 1, (40, 4))
    model = rf.compile(lambda x: np.where(x > 1000000.5, x - 1000000.3, 0), rows, tolerance=1e-2)
    assert_within(
        model,
        model.simulate(1000000.5 + np.array([[0.1, -0.1, 1, -1]])),
        np.array([[0.3, 0, 1.2, 0]]),
    )
