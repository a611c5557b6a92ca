"""Random programs as torch modules: the layers that NumPy lacks, convolutions and pools."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from case import Array, Data, Random, pick
from formulas import Formula, dense
from torch import Tensor, nn

LAYERS: dict[str, Callable[[int], nn.Module]] = {
    "GELU": lambda _: nn.GELU(),
    "ELU": lambda _: nn.ELU(),
    "Hardswish": lambda _: nn.Hardswish(),
    "ReLU6": lambda _: nn.ReLU6(),
    "LeakyReLU": lambda _: nn.LeakyReLU(0.1),
    "LayerNorm": lambda units: nn.LayerNorm(units),
    "Softmax": lambda _: nn.Softmax(-1),
    "LogSoftmax": lambda _: nn.LogSoftmax(-1),
}


class Square(nn.Module):
    """The activation of networks that were designed for encryption."""

    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Network(nn.Module):
    """Layers in turn, in float64, on standardized columns."""

    def __init__(self, mean: Array, deviation: Array, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.from_numpy(mean))
        self.deviation = nn.Parameter(torch.from_numpy(deviation))
        self.layers = nn.Sequential(*layers)
        self.double().eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layers((x - self.mean) / self.deviation)
        return result


def linear(weights: Array, bias: Array) -> nn.Linear:
    """The layer `x @ weights + bias`."""
    layer = nn.Linear(*weights.shape)
    layer.weight = nn.Parameter(torch.tensor(weights.T).contiguous())
    layer.bias = nn.Parameter(torch.tensor(bias))
    return layer


def named_layer(random: Random, data: Data) -> Formula:
    """One of `LAYERS` after a dense layer."""
    name = pick(random, list(LAYERS))
    units = pick(random, (2, 3, 4)) if "Softmax" in name else 8
    weights = dense(random, data.examples.shape[1], units)
    layers = [linear(weights, random.normal(size=units) * 0.3), LAYERS[name](units)]
    return Formula(f"torch Linear {units}, {name}", Network(*data.standardizer(), layers), weights)


def as_images(data: Data, channels: int, side: int) -> Data:
    """The rows of `data` as square images."""
    shape = (-1, channels, side, side)
    return replace(
        data, examples=data.examples.reshape(shape), held_out=data.held_out.reshape(shape)
    )


def convolution(random: Random, images: Data) -> Formula:
    """A convolution with an activation and an average pool, or with a max pool."""
    channels, filters, size = images.examples.shape[1], pick(random, (1, 2)), pick(random, (2, 3))
    first = nn.Conv2d(channels, filters, size, padding=size // 3, bias=False)
    kernel = dense(random, channels * size * size, filters).T.reshape(first.weight.shape)
    first.weight = nn.Parameter(torch.tensor(kernel))
    rest: Sequence[nn.Module] = pick(
        random,
        [
            [Square(), nn.AvgPool2d(2)],
            [nn.AvgPool2d(2), Square()],
            [nn.Tanh(), nn.AdaptiveAvgPool2d(1)],
            [nn.ReLU(), nn.AvgPool2d(2)],
            [nn.MaxPool2d((1, 2))],
        ],
    )
    network = Network(*images.standardizer(), [first, *rest, nn.Flatten()])
    pixels = images.examples[0].size
    basis = torch.from_numpy(np.eye(pixels).reshape(images.examples[:1].repeat(pixels, 0).shape))
    name = ", ".join([f"torch Conv2d {size}x{size}", *(type(each).__name__ for each in rest)])
    return Formula(name, network, first(basis).flatten(1).numpy())
