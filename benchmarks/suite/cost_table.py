"""Measures the cost table of this processor, and checks predictions on models outside the fit.

It times the suite's models, and fits the seconds for each kind of work in `report.work` by least
relative squares, with no negative entry. `RINGFOLD_INSTRUCTIONS` selects an instruction set. It
exits with status 1 if the table that is built in is off by over 30% on one of the other models.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from encrypted_runs import Deployment
from networks import cases
from numpy.typing import NDArray
from torch import Tensor, nn

import ringfold as rf

MOST_ERROR = 0.3
KINDS = ("transforms", "products", "bootstraps", "encoding", "key_bytes", "plaintext_bytes")


@dataclass(frozen=True)
class Timing:
    report: rf.Report
    seconds: float

    def work(self) -> NDArray[np.float64]:
        return np.array([self.report.work[kind] for kind in KINDS])


class Square(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Gram(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x @ x.transpose(-1, -2) / x.shape[-1]


class Scores(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (x.T[:, None, :] @ x.T[:, :, None]).flatten() / len(x)


Network = tuple[Callable[[], nn.Module], tuple[int, ...]]
# What the suite lacks: bootstraps, weights that are not kept, and tensors of many ciphertexts.
FITTED: dict[str, Network] = {
    "deep": (
        lambda: nn.Sequential(*(each for _ in range(24) for each in (nn.Linear(8, 8), nn.Tanh()))),
        (8,),
    ),
    "on demand": (lambda: nn.Sequential(Square(), nn.Linear(2048, 2048)), (4, 2048)),
    "scores": (Scores, (32, 16384)),
    "tall": (lambda: nn.Linear(256, 60_000), (256,)),
    "tokens": (lambda: nn.Sequential(nn.Linear(256, 512), Square(), nn.Linear(512, 64)), (96, 256)),
    "gram": (lambda: nn.Sequential(nn.Linear(64, 64), Gram()), (4, 96, 64)),
}
CHECKED: dict[str, Network] = {
    "autoencoder": (
        lambda: nn.Sequential(nn.Linear(900, 300), nn.SiLU(), nn.Linear(300, 900)),
        (900,),
    ),
    "depthwise": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 24, 3, 2, 1),
            Square(),
            nn.Conv2d(24, 24, 3, 1, 1, groups=24),
            Square(),
            nn.Conv2d(24, 40, 1),
        ),
        (1, 3, 48, 48),
    ),
    "signal": (
        lambda: nn.Sequential(
            nn.Conv1d(4, 16, 5, dilation=2),
            nn.GELU(),
            nn.AdaptiveAvgPool1d(4),
            nn.Flatten(),
            nn.Linear(64, 3),
            nn.Sigmoid(),
        ),
        (1, 4, 500),
    ),
    "covariance": (lambda: nn.Sequential(nn.Linear(100, 80), Square(), Gram()), (2, 60, 100)),
    "encoder": (
        lambda: nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True),
        (1, 8, 16),
    ),
}


def timing(model: rf.Model, rows: Tensor) -> Timing:
    """The median of several stretches of runs, since a shared machine's speed drifts."""
    deployment = Deployment(model)
    deployment.run(rows)
    stretches = 3 if model.report.predicted_seconds < 2 else 1
    seconds = statistics.median(deployment.server_seconds(rows) for _ in range(stretches))
    return Timing(model.report, seconds)


def compiled(networks: dict[str, Network]) -> Iterator[tuple[str, rf.Model, Tensor]]:
    for name, (build, shape) in networks.items():
        torch.manual_seed(0)
        *examples, unseen = torch.randn(33, *shape)
        limit = "200MB" if name == "on demand" else None
        yield name, rf.compile(build().eval(), examples, tolerance=0.02, memory_limit=limit), unseen


def suite() -> Iterator[tuple[str, rf.Model, Tensor]]:
    for name, case in cases().items():
        torch.manual_seed(0)
        trained = case.train()
        tolerance, rows = case.tolerance(trained), trained.examples
        model = rf.compile(trained.module, rows, tolerance=tolerance, batch_size=case.batch_size)
        yield name, model, trained.held_out[: model.report.batch_size]


def fitted(timings: list[Timing]) -> NDArray[np.float64]:
    """The best of the fits to each subset of the kinds that has no negative entry."""
    shares = np.array([each.work() / each.seconds for each in timings])
    units = np.maximum(shares.max(axis=0), 1)
    tables: list[NDArray[np.float64]] = []
    for chosen in itertools.product([0, 1], repeat=len(KINDS)):
        tables.append(np.linalg.lstsq(shares * chosen / units, np.ones(len(shares)))[0] / units)
    usable = (table for table in tables if table.min() >= 0)
    return min(usable, key=lambda table: float(np.square(shares @ table - 1).sum()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fit nothing")
    parser.add_argument("--most-log-n", type=int, default=17, help="leave out larger rings")
    options = parser.parse_args()
    torch.set_num_threads(1)

    def timed(models: Iterable[tuple[str, rf.Model, Tensor]]) -> dict[str, Timing]:
        chosen = (each for each in models if each[1].report.log_n <= options.most_log_n)
        return {name: timing(model, rows) for name, model, rows in chosen}

    if not options.check:
        timings = timed(itertools.chain(suite(), compiled(FITTED)))
        table = fitted(list(timings.values()))
        print(*(f"{kind}: {each:.3g}" for kind, each in zip(KINDS, table, strict=True)), sep="\n")
        for name, each in timings.items():
            print(f"{name}: {each.seconds:.3g} s, fitted {each.work() @ table:.3g} s")
    errors = []
    for name, each in timed(compiled(CHECKED)).items():
        predicted = each.report.predicted_seconds
        errors.append(predicted / each.seconds - 1)
        print(f"{name}: {each.seconds:.3g} s, predicted {predicted:.3g} s, {errors[-1]:+.0%}")
    return int(max(map(abs, errors)) > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
