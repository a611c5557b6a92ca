"""The three sizes of the soak. A smaller one takes the first plans of each family."""

import math
from typing import NamedTuple


class Minimums(NamedTuple):
    """What a run must reach, so that it cannot pass by refusing to compile."""

    plans: int
    rows: int
    bootstrapping: int


class Preset(NamedTuple):
    """The number of plans that each family draws."""

    counts: dict[str, int]
    minimums: Minimums

    def plans(self) -> list[tuple[str, int]]:
        """The families are interleaved, so that a run which is stopped has seen them all."""
        plans = [(name, number) for name, count in self.counts.items() for number in range(count)]
        return sorted(plans, key=lambda plan: plan[1] / self.counts[plan[0]])


FULL = {
    "power": 260,
    "smooth": 180,
    "relu": 170,
    "max": 50,
    "norm": 60,
    "division": 70,
    "softmax": 24,
    "tail": 45,
    "comparison": 21,
    "ranks": 9,
    "whole": 21,
    "sharp": 52,
    "composite": 12,
    "two-layers": 30,
    "torch": 32,
    "convolution": 30,
    "attention": 36,
    "logistic": 36,
    "perceptron": 36,
    "classifier": 8,
    "trees": 24,
    "bootstrap": 21,
    "deep": 2,
    "toy-bootstrap": 40,
}
SLICE = {
    "power": 4,
    "smooth": 3,
    "relu": 3,
    "max": 2,
    "norm": 1,
    "division": 2,
    "tail": 1,
    "whole": 1,
    "sharp": 1,
    "convolution": 1,
    "logistic": 1,
    "perceptron": 1,
    "toy-bootstrap": 2,
}

SIZES = {
    "slice": Preset(SLICE, Minimums(plans=16, rows=500, bootstrapping=0)),
    "ten-minutes": Preset(
        {name: math.ceil(count / 3) for name, count in FULL.items()},
        Minimums(plans=330, rows=6_000, bootstrapping=6),
    ),
    "full": Preset(FULL, Minimums(plans=1_000, rows=20_000, bootstrapping=20)),
}
