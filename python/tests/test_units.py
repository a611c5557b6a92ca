"""Functions whose elements differ in size, as columns in different units do."""

import re

import numpy as np
import pytest
import torch
from onnx_models import Function

import ringfold as rf

ON_THE_SERVER = rf.default_pipeline().without("cut-client-parts")
UNITS = np.array([1000.0, 1.0, 0.001])
POSITIVE = np.random.default_rng(0).uniform(1, 2, (72, 3))
NORMAL = np.random.default_rng(1).normal(size=(72, 3))
TABLES = np.random.default_rng(0).normal([50, 0.1], [10, 0.03], (65, 100, 2))


def scales(model):
    """How many scales each function has got."""
    return {
        decision.subject.removeprefix("units of "): int(decision.choice.split()[0])
        for decision in model.explain().decisions
        if decision.subject.startswith("units of ")
    }


def assert_within(model, found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=model.report.tolerance, strict=True)


def checked(function, rows, **options):
    model = rf.compile(function, rows[:64], **options)
    assert_within(model, model.simulate(rows[64:]), function(rows[64:]))
    return model


def standardized(t):
    return (t - t.mean(0)) / t.std(0)


def test_columns_are_standardized_with_client_and_server_apart():
    model = rf.compile(standardized, list(TABLES[:64]), tolerance=1e-3)
    assert set(scales(model).values()) == {2}
    client = model.client()
    result = model.server(client.evaluation_keys).run(client.encrypt(TABLES[64]))
    assert_within(model, client.decrypt(result), standardized(TABLES[64]))


def test_torch_normalizes_columns():
    module = Function(lambda t: (t - t.mean(0)) * torch.rsqrt(t.var(0) + 1e-5)).eval()
    tables = torch.tensor(TABLES)
    model = rf.compile(module, list(tables[:64]), tolerance=1e-3)
    assert scales(model) == {"rsqrt": 2}
    assert_within(model, np.asarray(model.simulate(tables[64])), module(tables[64]).numpy())


SMOOTH = {
    "sqrt": lambda x: np.sqrt(x) / np.sqrt(UNITS),
    "reciprocal": lambda x: UNITS / x,
    "power": lambda x: x**-1.5 * UNITS**1.5,
    "log": np.log,
}


@pytest.mark.parametrize("name", SMOOTH)
def test_each_column_gets_its_scale(name):
    assert scales(checked(SMOOTH[name], POSITIVE * UNITS, tolerance=1e-3)) == {name: 3}


def test_divisors_may_differ_in_sign():
    model = checked(lambda x: 1 / x, POSITIVE * [1, -1, 1], tolerance=1e-3)
    assert scales(model) == {"reciprocal": 3}


def test_a_divisor_that_changes_its_sign_is_refused_in_its_own_units():
    rows = np.column_stack([POSITIVE[:, 0] * 1000, NORMAL[:, 0]])
    with pytest.raises(rf.RangeError, match=f"one sign.*{rows.max():.4g}"):
        rf.compile(lambda x: 1 / x, rows)


def test_axes_along_which_sizes_are_alike_share_their_scales():
    images = np.random.default_rng(2).uniform(1, 2, (72, 3, 4, 4)) * UNITS[:, None, None]
    assert scales(checked(np.log, images, tolerance=1e-3)) == {"log": 3}


KINKS = {"clamp": lambda x: np.maximum(x, 0), "abs": np.abs}


@pytest.mark.parametrize("name", KINKS)
def test_small_columns_are_lifted_at_a_kink_if_the_outputs_need_them(name):
    units = np.array([30.0, 1.0, 0.03])
    model = checked(lambda x: KINKS[name](x) / units, NORMAL * units, tolerance=0.2)
    assert scales(model) == {name: 3}


def test_small_columns_that_hardly_reach_the_outputs_are_not_lifted():
    assert scales(checked(lambda x: np.abs(x).sum(-1), NORMAL * UNITS, tolerance=100)) == {}


def test_a_modest_spread_at_a_kink_keeps_the_plan():
    units = np.array([1.0, 0.5, 0.2])
    assert scales(checked(lambda x: np.abs(x) / units, NORMAL * units, tolerance=0.2)) == {}


def test_sampling_noise_is_no_unit():
    rows = np.random.default_rng(3).lognormal(size=(12, 200))
    assert scales(rf.compile(np.log, rows, tolerance=0.1)) == {}


def test_few_examples_keep_the_common_scale():
    assert scales(rf.compile(np.log, POSITIVE[:4] * [30, 1, 1], tolerance=0.01)) == {}


def test_a_declared_range_is_served_in_full():
    model = rf.compile(np.log, POSITIVE * [30, 1, 1], ranges={"x": (1, 60)}, tolerance=0.01)
    assert scales(model) == {}
    row = np.array([[1.0, 60, 60]])
    assert_within(model, model.simulate(row), np.log(row))


def test_a_column_that_was_constant_keeps_the_room_of_the_largest():
    rows = POSITIVE * [1000, 1, 0] + [0, 0, 300]
    model = checked(lambda x: np.log(x + 1), rows, tolerance=1e-3, pipeline=ON_THE_SERVER)
    assert scales(model) == {"log": 3}
    row = np.array([[1500, 1.5, 500]])
    assert_within(model, model.simulate(row), np.log(row + 1))


def test_held_out_rows_with_a_heavy_tail_are_accepted():
    spreads, units = np.array([0.1, 0.5, 0.1, 0.3]), np.array([1e3, 1, 1e-2, 10])
    rows = np.random.default_rng(4).lognormal(0, spreads, (900, 4)) * units
    model = rf.compile(
        lambda x: np.log(2 * x), rows[:400], tolerance=0.01, batch_size=512, pipeline=ON_THE_SERVER
    )
    assert scales(model) == {"log": 4}
    assert_within(model, model.simulate(rows[400:]), np.log(2 * rows[400:]))


def test_each_neuron_between_two_layers_has_its_own_interval_at_no_level():
    random = np.random.default_rng(0)
    first = random.normal(size=(6, 32)) * np.geomspace(0.3, 1, 32)
    last, rows = random.normal(size=(32, 3)), random.normal(size=(264, 6))

    def network(x):
        return np.maximum(x @ first, 0) @ last

    model = rf.compile(network, rows[:200], tolerance=0.3)
    assert list(scales(model).values()) == [32]
    depth = int(re.search(r"at depth (\d+)", str(model.explain())).group(1))
    assert model.report.levels == depth + 2
    np.testing.assert_allclose(model.simulate(rows[200:]), network(rows[200:]), 0, 0.3)
