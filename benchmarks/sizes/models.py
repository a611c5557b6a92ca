"""Real-sized models, as their users write them in PyTorch or NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Call = tuple[Any, ...]


@dataclass(frozen=True)
class Case:
    """A source with its examples, and a call that it has not seen."""

    source: Any
    examples: list[Call]
    unseen: Call
    tolerance: float | None
    weight_bytes: int = 0
    """Of its weights as float32, where the size of its file matters."""

    def expected(self) -> Any:
        with torch.no_grad():
            return np.asarray(self.source(*self.unseen))


def _case(source: Any, draw: Callable[[], Call], count: int, tolerance: float | None) -> Case:
    return Case(source, [draw() for _ in range(count)], draw(), tolerance)


def _heads(x: Tensor, heads: int) -> Tensor:
    return x.reshape(len(x), heads, -1).transpose(0, 1)


class Scores(nn.Module):
    """The queries, the keys and the scores of BERT-base's attention."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(768, 768), nn.Linear(768, 768)

    def forward(self, x: Tensor) -> Tensor:
        return _heads(self.query(x), 12) @ _heads(self.key(x), 12).transpose(1, 2) / 8


def scores() -> Case:
    return _case(Scores().eval(), lambda: (torch.randn(128, 768),), 8, 0.01)


class OddProducts(nn.Module):
    """Products of values that the client cannot lay out, since dense layers give them."""

    def __init__(self) -> None:
        super().__init__()
        self.left, self.right = nn.Linear(70, 70), nn.Linear(90, 90)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        product: Tensor = self.left(a) @ self.right(b)
        return product


def odd_products() -> Case:
    def draw() -> Call:
        return torch.randn(3, 50, 70), torch.randn(3, 70, 90)

    return _case(OddProducts().eval(), draw, 8, 0.01)


def _units(generator: np.random.Generator, *shape: int) -> Any:
    vectors = generator.standard_normal(shape, dtype=np.float32)
    for rows in np.array_split(np.atleast_2d(vectors), 64):
        rows /= np.linalg.norm(rows, axis=-1, keepdims=True)
    return vectors


def search(rows: int = 1_000_000) -> Case:
    generator = np.random.default_rng(0)
    vectors = _units(generator, rows, 384)
    calls = [(_units(generator, 384),) for _ in range(33)]
    return Case(lambda query: vectors @ query, calls[:-1], calls[-1], 0.001, vectors.nbytes)


def secret_search() -> Case:
    generator = np.random.default_rng(0)

    def draw() -> Call:
        return _units(generator, 50_000, 128), _units(generator, 128)

    return _case(lambda vectors, query: vectors @ query, draw, 4, 0.001)


class Block(nn.Module):
    """A block of BERT with squares for its functions, and factors that keep its values in size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        heads = x.shape[1] // 64
        q, k, v = (_heads(layer(x), heads) for layer in (self.query, self.key, self.value))
        weights = (q @ k.transpose(1, 2) / 8).square() / len(x)
        x = 0.9 * x + self.out((weights @ v).transpose(0, 1).reshape(x.shape))
        result: Tensor = 0.9 * x + self.down(self.up(x).square())
        return result


def bert(blocks: int = 12, tokens: int = 128) -> Case:
    source = nn.Sequential(*(Block(768) for _ in range(blocks))).eval()
    return _case(source, lambda: (torch.randn(tokens, 768),), 8, 0.01)


def resnet18(images: Path) -> Case:
    """On CIFAR-10 images, enlarged to 224 x 224."""
    import timm

    source = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pixels = torch.tensor(np.loadtxt(images, delimiter=",")[:33, 1:]).float()
    pixels = pixels.reshape(-1, 32, 32, 3).permute(0, 3, 1, 2) / 255
    pixels = nn.functional.interpolate(pixels, 224, mode="bicubic")
    mean, deviation = (torch.tensor(source.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = (pixels.clamp(0, 1) - mean[:, None, None]) / deviation[:, None, None]
    calls = [(image[None],) for image in pixels]
    return Case(source, calls[:-1], calls[-1], 0.5)


def cases(images: Path) -> dict[str, Callable[[], Case]]:
    """Each by name. They draw from torch's generator, which the caller seeds."""
    return {
        "scores": scores,
        "odd-products": odd_products,
        "search": search,
        "search-tenth": partial(search, 100_000),
        "secret-search": secret_search,
        "resnet18": partial(resnet18, images),
        "bert": bert,
        "bert-1": partial(bert, 1),
        "bert-10": partial(bert, 10),
        "bert-1-short": partial(bert, 1, 32),
        "bert-1-long": partial(bert, 1, 320),
    }
