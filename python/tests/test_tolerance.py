"""Under default settings, with client and server apart, a result is right or refused."""

import numpy as np
import pytest
from deployed import apart, assert_right, assert_right_or_refused
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import ringfold as rf

PEOPLE = load_diabetes(scaled=False).data


def first_quick(values):
    """`values` as parameters, of which all but the first are slow."""
    first, *rest = values
    return [first, *(pytest.param(value, marks=pytest.mark.slow) for value in rest)]


def layer_on_people(function):
    random = np.random.default_rng(0)
    w, v = random.normal(size=(10, 8)) / 3, random.normal(size=(8, 1))
    return lambda x: function((x - PEOPLE.mean(0)) / PEOPLE.std(0) @ w) @ v


# Ordinary inputs are served.


@pytest.mark.parametrize("seed", first_quick(range(8)))
@pytest.mark.parametrize("width", first_quick([100, 128]))
def test_imaginary_noise_does_not_derail_a_composite_relu(width, seed):
    random, unit = np.random.default_rng(seed), np.geomspace(0.02, 50, 30)
    rows = random.normal(size=(400, 30)) * unit
    w = random.normal(size=(30, width)) * 0.5 / unit[:, None]
    v = random.normal(size=width) * 0.1

    def network(x):
        return np.maximum(x @ w, 0) @ v

    assert_right(rf.compile(network, rows, tolerance=1e-3), network, rows[:1])


@pytest.mark.parametrize("keys", first_quick([1, 6]))
def test_a_maximum_holds_under_fresh_keys(keys):
    random = np.random.default_rng(0)
    examples = [random.choice(np.arange(-110.0, 111), 4, replace=False) for _ in range(64)]
    model = rf.compile(lambda x: x.max(), examples, tolerance=0.25)
    for _ in range(keys):
        assert_right(model, np.max, np.array([12.0, -5, 97, 3]))


@pytest.mark.parametrize("keys", first_quick([2, 8]))
def test_a_relu_of_high_degree_holds_at_zero(keys):
    def relu(x):
        return np.maximum(x, 0)

    inputs = {"x": rf.encrypted(shape=(4,))}
    model = rf.compile(relu, inputs=inputs, ranges={"x": (-900, 900)}, tolerance=0.15)
    for _ in range(keys):
        assert_right(model, relu, np.array([0.0, 0, 300, -800]))


@pytest.mark.parametrize("seed", first_quick(range(4)))
def test_probabilities_hold_near_the_boundary(seed):
    data = load_breast_cancer(return_X_y=True)
    train, test, labels, _ = train_test_split(*data, random_state=seed)
    mean, deviation = train.mean(0), train.std(0)
    net = MLPClassifier(max_iter=500, random_state=0).fit((train - mean) / deviation, labels)
    (w, v), (b, c) = net.coefs_, net.intercepts_

    def probability(x):
        return 0.5 + np.tanh((np.maximum((x - mean) / deviation @ w + b, 0) @ v + c) / 2) / 2

    model = rf.compile(probability, train)
    rows = test[np.argsort(np.abs(probability(test)[:, 0] - 0.5))[:8]]
    np.testing.assert_allclose(model.simulate(rows), probability(rows), 0, model.report.tolerance)


@pytest.mark.parametrize("seed", first_quick([10, 4, 12, 14]))
def test_noise_that_differs_between_repeats_does_not_cancel_in_a_softmax(seed):
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    rows = np.random.default_rng(seed).normal(size=(256, 3)) * 2
    assert_right(rf.compile(softmax, rows, batch_size=256), softmax, rows)


def test_a_sigmoid_may_be_written_out():
    def silu(x):
        return 1 / (1 + np.exp(-x)) * x

    rows = np.random.default_rng(0).uniform(-20, 20, (100, 4))
    assert_right(rf.compile(silu, rows, tolerance=0.01), silu, rows[:1])


@pytest.mark.parametrize("seeds", first_quick([range(12), range(12, 60)]))
def test_the_search_for_parameters_settles_on_few_examples(seeds):
    def function(x):
        return x.mean() * x + x.mean()

    for seed in seeds:
        examples = list(np.random.default_rng(seed).uniform(0.5, 2, (12, 3)))
        assert_right(rf.compile(function, examples), function, examples[0])


def test_a_root_is_not_fitted_down_to_a_zero_that_no_row_nears():
    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    rows = load_breast_cancer().data
    rows = (rows - rows.mean(0)) / rows.std(0)
    model = rf.compile(unit, rows)
    np.testing.assert_allclose(model.simulate(rows[:8]), unit(rows[:8]), 0, model.report.tolerance)


def test_columns_in_two_units_are_standardized():
    def standardized(t):
        return (t - t.mean(0)) / t.std(0)

    tables = np.random.default_rng(0).normal([50, 0.1], [10, 0.03], (64, 100, 2))
    model = rf.compile(standardized, list(tables), tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(tables[0]), standardized(tables[0]), 0, 1e-3)


def test_rare_pixels_are_accepted_once_they_are_standardized():
    digits = np.random.default_rng(0).permutation(load_digits().data)
    rows = (digits - digits.mean(0)) / digits.std(0).clip(1e-9)
    for examples in rows[:1600].reshape(4, 400, 64):
        client = rf.compile(lambda x: x @ np.full(64, 0.1), examples).client()
        low, high = client.inputs[0].bounds
        assert ((rows < low) | (rows > high)).any(1).mean() <= 1 / 500


def test_a_pixel_that_the_examples_leave_dark_may_be_faintly_lit():
    def layer(x):
        return np.tanh((x[:, 1:] - x[:, 1:].mean(-1, keepdims=True)) / 16 + x[:, :1] * 3)

    rows = np.random.default_rng(0).integers(0, 17, (400, 4)) * [0.0, 1, 1, 1]
    model, lit = rf.compile(layer, rows, tolerance=0.05, batch_size=8), rows[:8].copy()
    lit[::2, 0] = 1
    assert_right(model, layer, lit)


# A proved plan serves every input within the bounds.


def assert_as_reported(model, function, x):
    check = assert_right if model.report.ranges == "proved" else assert_right_or_refused
    check(model, function, x)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_power_at_the_corner_of_its_weights(seed):
    random = np.random.default_rng(seed)
    w = random.normal(size=256) / 16

    def power(x):
        return (x @ w) ** 4

    model = rf.compile(power, random.uniform(-1, 1, (100, 256)), ranges={"x": (-1, 1)})
    assert_as_reported(model, power, np.tile(np.sign(w), (6, 1)))


def test_a_distance_with_every_term_at_its_kink():
    random = np.random.default_rng(0)
    centre = random.uniform(-0.5, 0.5, 1024)

    def distance(x):
        return np.sum(np.abs(x - centre))

    model = rf.compile(distance, list(random.uniform(-1, 1, (200, 1024))), ranges={"x": (-1, 1)})
    assert_as_reported(model, distance, centre)


def test_a_shallow_model_is_proved_and_serves_its_corners():
    w = np.random.default_rng(0).normal(size=(6, 2))

    def layer(x):
        return np.tanh(x @ w)

    inputs = {"x": rf.encrypted(shape=(1, 6))}
    model = rf.compile(layer, inputs=inputs, ranges={"x": (-1, 1)}, tolerance=0.05)
    assert model.report.ranges == "proved"
    for corner in np.vstack([np.sign(w.T), -np.sign(w.T)]):
        assert_right(model, layer, corner[None])


def test_a_function_that_is_only_sampled_is_never_proved():
    inputs = {"x": rf.encrypted(shape=(4,))}
    options = {"inputs": inputs, "ranges": {"x": (-3, 3)}, "tolerance": 0.01}
    assert rf.compile(lambda x: np.tanh(x), **options).report.ranges == "proved"
    own = rf.elementwise(np.tanh)
    assert rf.compile(lambda x: own(x), **options).report.ranges == "measured"


# An unusual input is right or refused.


@pytest.mark.parametrize("batch", [1, 2])
def test_a_single_output_that_wraps(batch):
    function = layer_on_people(np.square)
    # With a declared range no column has bounds of its own, which would refuse these rows sooner.
    for ranges in None, {"x": (0, 600)}:
        model = rf.compile(function, PEOPLE[:300], batch_size=batch, ranges=ranges)
        for first in range(300, 320):
            rows = PEOPLE[first : first + batch].copy()
            rows[0, 7] = min(rows[0, 7] * 100, 590)
            assert_right_or_refused(model, function, rows)


def test_an_outlier_in_a_narrow_column():
    function = layer_on_people(np.tanh)
    model = rf.compile(function, PEOPLE[:300])
    for value in [*np.arange(7, 15), 600]:
        row = PEOPLE[400:401].copy()
        row[0, 8] = value
        assert_right_or_refused(model, function, row)


def test_a_norm_below_its_interval():
    def unit(x):
        return x / np.sqrt((x * x).sum(-1, keepdims=True))

    digits = load_digits().data
    with pytest.raises(rf.RangeError):
        apart(rf.compile(unit, digits[:1000]), digits[1500:1501] / 16)


def test_a_variance_below_its_interval_within_a_declared_range():
    def normalized(x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5)

    inputs = {"x": rf.encrypted(shape=(16,))}
    model = rf.compile(normalized, inputs=inputs, ranges={"x": (0, 1)}, tolerance=0.01)
    assert_right_or_refused(model, normalized, 0.5 + np.random.default_rng(0).uniform(0, 0.01, 16))


def test_one_odd_row_is_named_and_costs_no_other():
    def function(x):
        return 1 / (1 + x.var(-1, keepdims=True)) + 1 / (x * x).sum(-1, keepdims=True)

    rows = np.random.default_rng(0).normal(size=(100, 8))
    model, given = rf.compile(function, rows), rows[10:16].copy()
    given[3] *= 1e-3
    assert assert_right_or_refused(model, function, given) == [3]


def test_a_factor_that_the_examples_keep_small_cannot_magnify_a_fit():
    def gate(x):
        return (x[..., 0] - x[..., 1]) * np.tanh(x[..., 2])

    level, gap, gain = np.random.default_rng(0).normal(size=(3, 200))
    rows = np.c_[level, level + gap / 100, gain]
    model = rf.compile(gate, rows)
    assert_right(model, gate, rows[:2])
    for row in [1, 0, 0.05], [1, -1, 0.02], [3, -3, 0.003], [1, 0.7, 0.1]:
        assert_right_or_refused(model, gate, np.array([row], float))
