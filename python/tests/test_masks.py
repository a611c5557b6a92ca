"""A softmax under a constant mask, in all its spellings. Hidden scores take no part in it."""

import math

import numpy as np
import pytest
import scipy.special
import torch
import torch.nn.functional as F
from torch import nn

import ringfold as rf
from ringfold.capture.values import leaves

torch.set_num_threads(1)
torch.manual_seed(0)
pytestmark = pytest.mark.filterwarnings("ignore")
TOLERANCE = 1e-2
HIDDEN = torch.ones(3, 3, dtype=torch.bool).triu(1)
MASK = HIDDEN.numpy()
FILLS = {"-inf": -math.inf, "-1e9": -1e9, "lowest": torch.finfo(torch.float32).min}


def added(fill):
    return torch.zeros(3, 3).masked_fill(HIDDEN, fill)


def assigned(x, key, fill):
    x = x * 1
    x[key] = fill
    return x


def less_maximum(x):
    return x - x.amax(-1, keepdim=True)


def less_total(x):
    return x - x.logsumexp(-1, keepdim=True)


def divided_last(powers):
    return powers @ torch.tensor([[1.0], [0.5], [-0.5]]) / powers.sum(-1, keepdim=True)


def written_out(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


IN_TORCH = {
    "masked_fill": lambda x, fill: x.masked_fill(HIDDEN, fill).softmax(-1),
    "where, then scaled": lambda x, fill: (torch.where(~HIDDEN, x, fill) / 2).softmax(-1),
    "added": lambda x, fill: (x + added(fill)).softmax(-1),
    "in place": lambda x, fill: (x * 1).masked_fill_(HIDDEN, fill).softmax(-1),
    "assigned": lambda x, fill: assigned(x, HIDDEN, fill).softmax(-1),
    "less its maximum": lambda x, fill: less_maximum(x.masked_fill(HIDDEN, fill)).softmax(-1),
    "held to the lowest float": lambda x, fill: torch.max(
        x + added(fill), torch.tensor(FILLS["lowest"])
    ).softmax(-1),
    "exp of a log-softmax": lambda x, fill: (x + added(fill)).log_softmax(-1).exp(),
    "less its log-sum-exp": lambda x, fill: less_total(x.masked_fill(HIDDEN, fill)).exp(),
    "divided last": lambda x, fill: divided_last((x + added(fill)).exp()),
    "assigned to a slice": lambda x, fill: assigned(x, np.s_[:1, 1:], fill)[:1].softmax(-1),
}
IN_NUMPY = {
    "np.where": lambda x, fill: written_out(np.where(MASK, fill, x)),
    "added to an array": lambda x, fill: scipy.special.softmax(x + added(fill).numpy(), -1),
    "assigned to an array": lambda x, fill: written_out(assigned(x, MASK, fill)),
}


def check(source, calls, run=rf.Model.simulate):
    model = rf.compile(source, calls[1:], tolerance=TOLERANCE)
    with torch.no_grad():
        expected = [each for each in leaves(source(calls[0])) if each is not None]
    found = [each for each in leaves(run(model, calls[0])) if each is not None]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, TOLERANCE, equal_nan=False)


def draw(*shape):
    return 2 * torch.rand(33, *shape, generator=torch.Generator().manual_seed(0)) - 1


def scores():
    """Those that are hidden are so large that they would take all of a softmax."""
    return draw(3, 3) * torch.where(HIDDEN, 300, 1)


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("name", IN_TORCH | IN_NUMPY)
def test_huge_hidden_scores_change_nothing(name, fill):
    spelling, calls = (
        (IN_TORCH[name], scores()) if name in IN_TORCH else (IN_NUMPY[name], scores().numpy())
    )
    check(lambda x: spelling(x, FILLS[fill]), [*calls])


def test_a_masked_softmax_runs_encrypted():
    check(lambda x: x.masked_fill(HIDDEN, -math.inf).softmax(-1), [*scores()], rf.Model.run)


ATTENTION = {
    "boolean": {"attn_mask": ~HIDDEN},
    "causal": {"is_causal": True},
    "a query that sees no key": {"attn_mask": HIDDEN.T},
    **{name: {"attn_mask": added(fill)} for name, fill in FILLS.items()},
}


@pytest.mark.parametrize("name", ATTENTION)
def test_scaled_dot_product_attention(name):
    # With these keys, the queries are the scores.
    keys, values = torch.eye(3), torch.randn(3, 2)
    calls = [*scores()]
    check(lambda x: F.scaled_dot_product_attention(x, keys, values, **ATTENTION[name]), calls)


PADDING = torch.tensor([[False, False, True]])
HEADS = {
    "attn_mask": {"attn_mask": HIDDEN},
    "attn_mask of floats": {"attn_mask": added(-1e9)},
    "key_padding_mask": {"key_padding_mask": PADDING},
    "both": {"attn_mask": HIDDEN, "key_padding_mask": PADDING},
}


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("name", HEADS)
def test_multihead_attention(name, need_weights):
    # With booleans, torch takes its fast path for this layer.
    layer = nn.MultiheadAttention(4, 2, batch_first=True).eval()
    check(lambda x: layer(x, x, x, need_weights=need_weights, **HEADS[name]), [*draw(1, 3, 4)])


@pytest.mark.parametrize(
    "options",
    [
        {"src_mask": nn.Transformer.generate_square_subsequent_mask(3), "is_causal": True},
        {"src_key_padding_mask": PADDING},
    ],
    ids=["causal", "padded"],
)
def test_an_encoder_layer(options):
    layer = nn.TransformerEncoderLayer(8, 2, 4, activation="gelu", batch_first=True).eval()
    check(lambda x: layer(x, **options), [*draw(1, 3, 8)])


def test_a_large_constant_that_cancels_is_no_mask():
    def recent(t):
        return ((t - 1.7e9) / 1e6).softmax(-1)

    times = 1.7e9 + 1e6 * torch.randn(48, 3)
    model = rf.compile(recent, times[:40], tolerance=TOLERANCE)
    expected = recent(times[40:]).numpy()
    assert np.ptp(expected) > 0.3
    assert np.abs(model.simulate(times[40:]) - expected).max() <= TOLERANCE


def test_scores_of_a_hidden_row_must_stay_small_enough_to_be_rounded_away():
    mask = torch.tensor([[0.0, 0.0, -1e9], [-1e9, -1e9, -1e9]])

    def padded(x):
        return (x + mask).softmax(-1)

    rows = torch.rand(40, 2, 3)
    model = rf.compile(padded, rows, tolerance=TOLERANCE, ranges={"x": (-200, 200)}, batch_size=1)
    client = model.client()
    server = model.server(client.evaluation_keys)
    x = torch.rand(1, 2, 3)
    result = client.decrypt(server.run(client.encrypt(x)))
    assert np.abs(result - padded(x).numpy()).max() <= TOLERANCE
    x[0, 1, 0] = 70
    assert padded(x)[0, 1, 0] > 0.99
    with pytest.raises(rf.RangeError):
        client.decrypt(server.run(client.encrypt(x)))
    rows[:, 1] *= 25
    with pytest.raises(rf.ToleranceError, match="depends on a rounding"):
        rf.compile(padded, rows, tolerance=TOLERANCE)
