"""A softmax under a constant mask: hidden scores take no part, and a result is right or refused."""

import numpy as np
import pytest
import torch
from scipy import special

import ringfold as rf

SEEN = np.tri(4, dtype=bool)
BLIND = SEEN & (np.arange(4) > 0)
ROWS = np.random.default_rng(0).uniform(-1, 1, (41, 4, 4))
LOWEST = float(np.finfo(np.float32).min)
TOLERANCE = 0.02


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def checked(function, rows=ROWS, oracle=None, tolerance=TOLERANCE):
    model = rf.compile(function, list(rows[:-1]), tolerance=tolerance)
    expected = np.asarray((oracle or function)(rows[-1]))
    np.testing.assert_allclose(model.simulate(rows[-1]), expected, 0, model.report.tolerance)
    return model


def causal(x):
    return special.softmax(np.where(SEEN, x, -np.inf), -1)


SPELLINGS = {
    "selected": lambda x: softmax(np.where(SEEN, x, -np.inf)),
    "selected, finite": lambda x: softmax(np.where(SEEN, x, -1e4)),
    "added": lambda x: softmax(x + np.where(SEEN, 0, -1e9)),
    "lowest, then scaled": lambda x: softmax((2 * x + (1 - SEEN) * LOWEST) / 2),
    "lowest double": lambda x: softmax(x + (1 - SEEN) * np.finfo(float).min),
    "multiplied and added": lambda x: softmax(x * SEEN + (1 - SEEN) * -65504),
    "no maximum": lambda x: (e := np.exp(x + np.where(SEEN, 0, -np.inf))) / e.sum(1)[:, None],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_vast_hidden_score_changes_nothing(name):
    model = checked(SPELLINGS[name], np.where(SEEN, ROWS, 1e6 * ROWS), causal)
    (decision,) = (each for each in model.explain().decisions if each.subject == "softmax")
    assert decision.choice == "0 squarings"


def test_a_mask_on_the_exponentials():
    function = lambda x: (e := np.exp(x) * SEEN) / e.sum(1, keepdims=True)
    checked(function, np.where(SEEN, ROWS, 300 * ROWS))


def test_large_biases_keep_the_sigmoid_of_two_classes():
    model = checked(lambda x: softmax(x + np.array([200, 100])), ROWS[:, 0, :2] + [0, 100])
    assert "sigmoid" in {decision.subject for decision in model.explain().decisions}


def test_encrypted_with_hidden_weights_of_zero():
    rows = np.where(SEEN, ROWS, 1e3 * ROWS)
    model = checked(SPELLINGS["added"], rows)
    client = model.client()
    found = client.decrypt(model.server(client.evaluation_keys).run(client.encrypt(rows[-1])))
    np.testing.assert_allclose(found, causal(rows[-1]), 0, TOLERANCE)
    assert np.abs(found[~SEEN]).max() < TOLERANCE / 10


def test_a_score_that_outgrows_its_mask_is_refused():
    gains = np.array([1, 1, 1, 900])
    function = lambda x: softmax(x * gains + np.array([0, 0, 0, -1e4]))
    rows = ROWS[:, 0]
    model = rf.compile(function, list(rows), ranges={"x": (-20, 20)}, tolerance=TOLERANCE)
    for lead in (0, 3, 8, 10, 11, 11.2, 12, 20):
        x = np.array([0.1, -0.2, 0.3, lead])
        try:
            np.testing.assert_allclose(model.simulate(x), function(x), 0, TOLERANCE)
        except rf.RangeError:
            assert lead > 3


def test_a_mask_that_the_examples_outgrow_is_only_a_number():
    checked(lambda x: softmax(x + [0, 0, 70, 0] * x + [0, 0, -70, 0]), np.abs(ROWS[:, 0]) + 0.1)
    with pytest.raises(rf.LimitError, match="too near to the size of the mask"):
        checked(lambda x: softmax(x + (1 - SEEN) * -1e4), np.where(SEEN, ROWS, 2e4 * ROWS))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("low", [-1e4, -1e9, LOWEST])
def test_a_row_that_a_finite_mask_hides_whole_is_as_in_the_source(low, dtype):
    mask = torch.tensor(np.where(BLIND, 0, low), dtype=dtype)
    checked(lambda x: torch.softmax(x + mask, -1), torch.tensor(ROWS, dtype=dtype))


def test_a_row_that_minus_infinity_hides_whole():
    rows, blind = torch.tensor(ROWS), torch.tensor(BLIND)
    function = lambda x: torch.softmax(x.masked_fill(~blind, -np.inf), -1)
    checked(lambda x: function(x).nan_to_num(0.25), rows)
    checked(lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x, blind), rows)
    with pytest.raises(rf.RangeError, match="hides a whole row"):
        checked(function, rows)


def test_log_softmax():
    rows, hidden = torch.tensor(ROWS * 3), torch.tensor(~SEEN)
    under = lambda x, low: torch.log_softmax(x.masked_fill(hidden, low), -1)
    checked(lambda x: under(x, -np.inf).masked_fill(hidden, 0), rows)
    checked(lambda x: torch.logsumexp(x.masked_fill(hidden, -np.inf), -1), rows)
    assert checked(lambda x: under(x, -1e9), rows, tolerance=None).report.tolerance < 0.01
    with pytest.raises(rf.RangeError, match="a mask hides a score of a log-softmax"):
        checked(lambda x: under(x, -np.inf), rows)
