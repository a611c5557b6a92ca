"""A softmax under a constant mask, in each spelling and from both of PyTorch's ONNX exporters."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import Function
from test_onnx import assert_close, export
from test_onnx_types import runtime
from torch import nn

import ringfold as rf

pytestmark = pytest.mark.filterwarnings("ignore")

TOLERANCE = 1e-2
FUTURE = torch.ones(3, 3).triu(1).bool()
FILLS = [-torch.inf, -1e9, torch.finfo(torch.float32).min]


def added(fill, hidden=FUTURE):
    return torch.zeros(3, 3).masked_fill(hidden, fill)


def check(network, rows, folder, **options):
    """Against ONNX Runtime, since an exporter may write the lowest float where torch has -inf."""
    path = export(network.eval(), rows[:1], folder, **options)
    model = rf.compile(path, rows, tolerance=TOLERANCE)
    expected = np.concatenate([runtime(path, row.numpy())[0] for row in rows.split(1)])
    found = model.simulate(rows)
    assert_close(model.reference(rows), expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("fill", FILLS)
def test_hidden_scores_take_no_part(fill, dynamo, tmp_path):
    """They are far larger than the others. The last two masks hide a whole row, unless by -inf."""
    whole = FUTURE | torch.tensor([[False], [fill > -torch.inf], [False]])
    bias, whole_bias = added(fill), added(fill, whole)

    def forward(x):
        tame = x.masked_fill(FUTURE, 0)
        spellings = [
            x.masked_fill(FUTURE, fill),
            x.masked_fill(torch.ones(3, 3).tril() == 0, fill),
            torch.where(~FUTURE, x, fill),
            x + bias,
            F.pad(tame[..., :2], (0, 1), value=fill),
            x / 2 + torch.full((3, 3), fill).triu(1),
            x.masked_fill(whole, fill),
            tame + whole_bias,
        ]
        return torch.stack([scores.softmax(-1) for scores in spellings], 1)

    torch.manual_seed(0)
    rows = torch.randn(16, 3, 3) + 300 * FUTURE
    check(Function(forward), rows, tmp_path, dynamo=dynamo)


def test_a_masked_softmax_runs_encrypted(tmp_path):
    torch.manual_seed(0)
    network = Function(lambda x: (x + added(-torch.inf)).softmax(-1)).eval()
    rows = torch.randn(16, 3, 3) / 2 + 300 * FUTURE
    model = rf.compile(export(network, rows[:1], tmp_path, dynamo=False), rows, tolerance=TOLERANCE)
    np.testing.assert_allclose(model.run(rows[:1]), network(rows[:1]), rtol=0, atol=TOLERANCE)


def attend(**mask):
    def forward(x):
        heads = x.unflatten(2, (2, 2)).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, **mask)

    return Function(forward)


def multihead(mask, **options):
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    return Function(lambda x, layer: layer(x, x, x, attn_mask=mask, **options)[0], layer)


def encoder():
    layer = nn.TransformerEncoderLayer(4, 2, 4, activation="gelu", batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    return Function(lambda x, layer: layer(x, src_mask=mask, is_causal=True), layer)


LAYERS = {
    "causal": lambda: attend(is_causal=True),
    "boolean": lambda: attend(attn_mask=~FUTURE),
    "hidden row": lambda: attend(attn_mask=FUTURE),
    "added": lambda: attend(attn_mask=added(-1e9)),
    "multihead boolean": lambda: multihead(FUTURE),
    "multihead float": lambda: multihead(added(-torch.inf), need_weights=False),
    "encoder": encoder,
}


def layers():
    """From operator set 23 on, attention is one operator. Each dynamo export takes a second."""
    quick = {("boolean", 20), ("multihead boolean", 20), ("added", 23), ("encoder", 23)}
    for name in LAYERS:
        yield name, False, 17
        for opset in 20, 23:
            marks = () if (name, opset) in quick else pytest.mark.slow
            yield pytest.param(name, True, opset, marks=marks)


@pytest.mark.parametrize(("name", "dynamo", "opset"), list(layers()))
def test_attention_layers(name, dynamo, opset, tmp_path):
    torch.manual_seed(0)
    check(LAYERS[name](), torch.randn(16, 3, 4) / 2, tmp_path, dynamo=dynamo, opset_version=opset)
