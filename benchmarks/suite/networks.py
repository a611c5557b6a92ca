"""The suite's models: plain PyTorch modules that know nothing of encryption, and their training.

Each function trains one from the current state of PyTorch's generator, in a few seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import data_sets
import torch
from data_sets import Split
from torch import Tensor, nn

EXAMPLES = 200


@dataclass(frozen=True)
class Trained:
    """A module, the training samples that calibrate it, and samples that it has never seen."""

    module: nn.Module
    examples: Tensor
    held_out: Tensor
    accuracy: float
    """The share of all held-out samples that it classifies rightly in the clear."""


class Square(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Residual(nn.Module):
    """ResNet's basic block: two convolutions, two batch norms and two ReLUs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.branch(x))


class Similarity(nn.Module):
    """The inner products of a query with each row of `vectors`."""

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.vectors = nn.Parameter(vectors, requires_grad=False)

    def forward(self, query: Tensor) -> Tensor:
        return query @ self.vectors.T


def _share_right(answers: Tensor, data: Split) -> float:
    return float((answers == data.held_out_labels).double().mean())


def _descend(module: nn.Module, data: Split, epochs: int, rate: float) -> None:
    """Minimises the cross entropy of `module`'s logits; one logit means two classes."""
    optimizer = torch.optim.Adam(module.parameters(), rate)
    for _ in range(epochs):
        order = torch.randperm(len(data.training))
        for batch in order.reshape(-1, 100):
            logits = module(data.training[batch])
            if logits.shape[1] == 1:
                logits = nn.functional.pad(logits, (1, 0))
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(logits, data.training_labels[batch])
            )
            optimizer.step()
    module.eval().requires_grad_(False)


def _classifier(data: Split, *layers: nn.Module, epochs: int, rate: float = 3e-3) -> Trained:
    module = nn.Sequential(*layers)
    _descend(module, data, epochs, rate)
    accuracy = _share_right(module(data.held_out).argmax(1), data)
    return Trained(module, data.training[:EXAMPLES], data.held_out, accuracy)


def logistic() -> Trained:
    """Logistic regression. It is fitted on standardised features, and then takes the raw ones."""
    data = data_sets.breast_cancer()
    mean, deviation = data.training.mean(0), data.training.std(0)
    standardised = Split.after(400, (data.training - mean) / deviation, data.training_labels)
    linear = nn.Linear(30, 1)
    _descend(linear, standardised, epochs=50, rate=2e-2)
    linear.weight.div_(deviation)
    linear.bias.sub_(linear.weight @ mean)
    module = nn.Sequential(linear, nn.Sigmoid()).eval()
    accuracy = _share_right(module(data.held_out)[:, 0] > 0.5, data)
    return Trained(module, data.training, data.held_out, accuracy)


def two_relus() -> Trained:
    """A 784-128-64-10 network on MNIST."""
    return _classifier(
        data_sets.mnist(),
        *(nn.Flatten(), nn.Linear(784, 128), nn.ReLU()),
        *(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)),
        epochs=5,
    )


def tenseal() -> Trained:
    """The network of TenSEAL's MNIST tutorial."""
    return _classifier(
        data_sets.mnist(),
        *(nn.Conv2d(1, 4, 7, stride=3), Square(), nn.Flatten()),
        *(nn.Linear(256, 64), Square(), nn.Linear(64, 10)),
        epochs=5,
    )


def lola() -> Trained:
    """LoLA on MNIST, in the form that Orion benchmarks."""
    return _classifier(
        data_sets.mnist(),
        *(nn.Conv2d(1, 5, 2, stride=2), nn.BatchNorm2d(5), Square(), nn.Flatten()),
        *(nn.Linear(980, 100), nn.BatchNorm1d(100), Square(), nn.Linear(100, 10)),
        epochs=4,
    )


def lenet(fashion_mnist: Path) -> Trained:
    """LeNet-5 on Fashion-MNIST, with SiLU and average pooling."""
    return _classifier(
        data_sets.fashion_mnist(fashion_mnist),
        *(nn.Conv2d(1, 6, 5, padding=2), nn.SiLU(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.SiLU(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.SiLU(), nn.Linear(120, 84), nn.SiLU(), nn.Linear(84, 10)),
        epochs=2,
        rate=5e-3,
    )


def relu_lenet(fashion_mnist: Path) -> Trained:
    """LeNet-5 on Fashion-MNIST, with ReLU and max pooling. It needs bootstraps."""
    return _classifier(
        data_sets.fashion_mnist(fashion_mnist),
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
        epochs=2,
        rate=5e-3,
    )


def twelve_relus() -> Trained:
    """Twelve hidden layers of 64 ReLUs, on 8x8 digits. It needs bootstraps."""
    hidden = [layer for _ in range(12) for layer in (nn.Linear(64, 64), nn.ReLU())]
    for layer in hidden[::2]:
        assert isinstance(layer, nn.Linear)
        nn.init.kaiming_normal_(layer.weight)
    return _classifier(data_sets.digits(), nn.Flatten(), *hidden, nn.Linear(64, 10), epochs=10)


def max_pool() -> Trained:
    """A convolution, a 2x2 max pool and a linear layer, on 8x8 digits."""
    return _classifier(
        data_sets.digits(),
        *(nn.Conv2d(1, 8, 3, padding=1), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 10)),
        epochs=20,
        rate=1e-2,
    )


def residual() -> Trained:
    """A residual block between a convolution and a pooled linear layer, on 8x8 digits."""
    return _classifier(
        data_sets.digits(),
        *(nn.Conv2d(1, 8, 3, padding=1), Residual(8)),
        *(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(128, 10)),
        epochs=8,
        rate=1e-2,
    )


def similarity(fashion_mnist: Path) -> Trained:
    """Cosines with 10,000 Fashion-MNIST images, each embedded by its 384 principal components.

    The examples are embeddings of 200 test images, and the other 800 are held out.
    """
    data = data_sets.fashion_mnist(fashion_mnist)
    pixels = data.training.flatten(1)
    mean, components = pixels.mean(0), torch.linalg.eigh(pixels.T.cov()).eigenvectors[:, -384:]

    def embed(images: Tensor) -> Tensor:
        return nn.functional.normalize((images.flatten(1) - mean) @ components)

    module, queries = Similarity(embed(data.training)).eval(), embed(data.held_out)
    accuracy = _share_right(data.training_labels[module(queries).argmax(1)], data)
    return Trained(module, queries[:EXAMPLES], queries[EXAMPLES:], accuracy)


@dataclass(frozen=True)
class Case:
    """A model of the suite, and how it is run."""

    train: Callable[[], Trained]
    samples: int
    """How many of the held-out samples run encrypted."""
    batch_size: int | None = None
    relative_tolerance: float | None = None
    """A share of the largest output over the examples, in place of the default tolerance."""

    def tolerance(self, trained: Trained) -> float | None:
        """The absolute tolerance, or `None` for the default."""
        if self.relative_tolerance is None:
            return None
        return self.relative_tolerance * float(trained.module(trained.examples).abs().max())


def cases(fashion_mnist: Path = data_sets.DEBIAN_FASHION_MNIST) -> dict[str, Case]:
    """The suite, by name."""
    return {
        "logistic": Case(logistic, samples=169, batch_size=169),
        "two-relus": Case(two_relus, samples=16, batch_size=16),
        "tenseal": Case(tenseal, samples=32),
        "lola": Case(lola, samples=32),
        "lenet": Case(lambda: lenet(fashion_mnist), samples=24, relative_tolerance=0.01),
        "max-pool": Case(max_pool, samples=32, batch_size=32),
        "residual": Case(residual, samples=16, batch_size=16),
        "similarity": Case(lambda: similarity(fashion_mnist), samples=8),
    }


def deep_cases(fashion_mnist: Path = data_sets.DEBIAN_FASHION_MNIST) -> dict[str, Case]:
    """Models that need bootstraps, and take a minute each."""
    return {
        "twelve-relus": Case(twelve_relus, samples=16, batch_size=16),
        "relu-lenet": Case(lambda: relu_lenet(fashion_mnist), samples=1),
    }
