"""What PyTorch's operator samples leave out: element types, masks, odd scales and writes in place."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import nn


def idioms():
    """A source and its one argument, by name."""
    torch.manual_seed(0)
    x, image = torch.randn(4, 6), torch.randn(1, 2, 10, 9)
    pixels, counts = torch.tensor([[0, 100, 200, 255]], dtype=torch.uint8), torch.tensor([7, -7, 3])
    hidden = torch.ones(4, 4, dtype=torch.bool).triu(1)
    lowest = hidden * torch.finfo(torch.float32).min
    encoder = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True).eval()
    attend = F.scaled_dot_product_attention

    def written(write):
        return lambda x: (y := x * 1, write(y))[0]

    table = {
        "scaled if uint8": (lambda x: x if x.is_floating_point() else x / 255, pixels),
        "uint8 to float": (lambda x: x.float() / 255, pixels),
        "uint8 wraps": (lambda x: x + 100, pixels),
        "sum of masks": (lambda x: x + x, pixels > 0),
        "constant takes integer type": (lambda x: x * torch.tensor(2.5).type_as(x), counts),
        "true division": (lambda x: x / 2, counts),
        "floor division": (lambda x: x // 2, counts),
        "truncating division": (lambda x: torch.div(x, 2, rounding_mode="trunc"), counts),
        "cast to integers": (lambda x: x.long() * 1.0, x),
        "sum as integers": (lambda x: x.sum(dtype=torch.int64), x),
        "write into integers": (lambda x: torch.zeros(4, 6, dtype=torch.long).copy_(x), x),
        "causal": (lambda x: attend(x, x, x, is_causal=True), x),
        "causal, short query": (lambda x: attend(x[:2], x, x, is_causal=True), x),
        "causal, a hidden score is large": (
            lambda x: attend(x, x, x, is_causal=True),
            torch.tensor([[1.0], [800.0]]),
        ),
        "mask of booleans": (lambda x: attend(x, x, x, ~hidden), x),
        "mask of the lowest float": (lambda x: attend(x, x, x, lowest), x),
        "masked_fill -inf": (lambda x: (x @ x.T).masked_fill(hidden, -math.inf).softmax(-1), x),
        "masked_fill -1e9": (lambda x: (x @ x.T).masked_fill(hidden, -1e9).softmax(-1), x),
        "encoder": (lambda x: encoder(x[None]), x),
        "encoder, causal": (lambda x: encoder(x[None], hidden, is_causal=True), x),
        "encoder, padded": (lambda x: encoder(x[None], None, hidden[2:3]), x),
        "rms_norm's default eps": (lambda x: F.rms_norm(x, [6]), x * 1e-4),
        "normalize's eps": (lambda x: F.normalize(x, eps=10.0), x),
        "tanh GELU": (lambda x: F.gelu(x, approximate="tanh"), x.double()),
        "write through a view": (written(lambda y: y.T[1:3].mul_(2)), x),
        "write through data": (written(lambda y: y.data.mul_(2)), x),
        "assign to data": (written(lambda y: setattr(y, "data", y * 2)), x),
        "write to out": (written(lambda y: torch.add(y, 1, out=y)), x),
        "repeated index": (written(lambda y: y.index_put_((counts * 0,), y[1], True)), x),
    }
    modes = [("nearest", None), ("nearest-exact", None), ("area", None), ("bilinear", False)]
    for (mode, corners), scale in itertools.product(
        [*modes, ("bilinear", True)], [0.7, 1 / 3, 1.1]
    ):
        table[f"interpolate {mode} {corners} {scale:.2f}"] = (
            nn.Upsample(scale_factor=scale, mode=mode, align_corners=corners),
            image,
        )
    for ceil, include, divisor in itertools.product([False, True], [False, True], [None, 5]):
        pool = nn.AvgPool2d((3, 2), (3, 2), 1, ceil, include, divisor)
        table[f"{pool} {ceil} {include} {divisor}"] = pool, image
    for mode, padding in itertools.product(
        ["zeros", "reflect", "replicate", "circular"], ["same", 2]
    ):
        layer = nn.Conv2d(2, 2, (4, 3), 1, padding, (1, 2), padding_mode=mode)
        table[f"conv {mode} {padding}"] = layer, image
    return table
