"""The families of plans: what each draws, and how many runs it can afford.

A plan's time follows its depth. So most families keep to one function and a loose tolerance, and
those that are deep on purpose send their rows in few, full ciphertexts.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import formulas
import numpy as np
import torch_layers
import trained
from case import Case, Data, Function, Random, pick
from formulas import (
    EXTREMES,
    JUMPS,
    KINKS,
    NORMS,
    POWERS,
    QUOTIENTS,
    RANKS,
    SMOOTH,
    SOFTMAXES,
    TAILS,
    WHOLE,
    Formula,
)
from tables import draw_counts, draw_table

import ringfold as rf

ANY_BATCH = (1, 2, 8, 32, 64, 128, 256, 512)
WIDE_BATCH = (32, 128, 512)


@dataclass(frozen=True)
class Effort:
    """The encrypted runs of one plan.

    Attributes:
        ordinary: The most runs of examples, and as many of held-out rows.
        resent: Runs of one special input, of those that were refused together.
        edges: Runs of one row at the edge of the accepted bounds.
        odd: Runs of one odd row. Every other one has ordinary neighbours.
        batches_odd: Whether the remaining odd rows are sent too, in one run.
        debug: Debug runs, each under a key of its own.
        ties: Runs of rows on either side of a jump in the results.
    """

    ordinary: int
    resent: int
    edges: int
    odd: int
    batches_odd: bool
    debug: int
    ties: int = 0


THOROUGH = Effort(ordinary=2, resent=5, edges=2, odd=4, batches_odd=True, debug=2)
LIGHT = Effort(ordinary=1, resent=3, edges=1, odd=2, batches_odd=False, debug=1)
MINIMAL = Effort(ordinary=1, resent=1, edges=0, odd=1, batches_odd=False, debug=1)
# A series that is evaluated side by side sums its copies, so the slots of one run hold few
# independent errors, and those near a kink outweigh the rest.
POOLED = replace(MINIMAL, debug=12)
TIED = replace(MINIMAL, resent=0, ties=1)


class Family(NamedTuple):
    """`draw` makes a case from the generator of its plan."""

    draw: Callable[[Random], Case]
    effort: Effort


def generator(family: str, number: int) -> Random:
    """All the randomness of a plan, but for its keys."""
    return np.random.default_rng([zlib.crc32(family.encode()), number])


def _case(
    random: Random,
    formula: Formula,
    data: Data,
    shares: Sequence[float | None],
    batches: Sequence[int] = ANY_BATCH,
) -> Case:
    share, batch_size = pick(random, shares), pick(random, batches)
    return Case(formula.name, formula.function, data, formula.weights, share, batch_size)


def _one_step(
    steps: dict[str, Function],
    units: Sequence[int],
    shares: Sequence[float | None],
    unscaled: float = 0.0,
) -> Callable[[Random], Case]:
    """A family with one of `steps` in each plan. The share `unscaled` of them take raw columns."""

    def draw(random: Random) -> Case:
        if random.random() < unscaled:
            data = draw_table(random, max(pick(random, units), 2))
            return _case(random, formulas.unscaled(random, data, steps), data, shares)
        data = draw_table(random, max(units) if steps is NORMS else pick(random, (2, 3, 4, 6, 8)))
        return _case(random, formulas.layer(random, data, steps, units), data, shares)

    return draw


def _sharp(random: Random) -> Case:
    """A kink at a tolerance that takes a degree in the hundreds, or a composite sign."""
    steps, units = pick(random, [(KINKS, (4, 8)), (KINKS, (4, 8)), (EXTREMES, (2,))])
    case = _one_step(steps, units, (None, None, 3e-4, 1e-4), unscaled=0.3)(random)
    return replace(case, batch_size=pick(random, WIDE_BATCH))


def _composite(random: Random) -> Case:
    """Composite signs that magnify noise most: many stages under a wide sum, or two in a row."""
    if random.random() < 0.3:
        data = draw_table(random, 4)
        formula = formulas.unscaled(random, data, {"max": EXTREMES["max"]})
        return _case(random, formula, data, (2e-3, 4e-3), (1, 32))
    data = draw_table(random, 30)
    formula = formulas.layer(random, data, {"ReLU": KINKS["ReLU"]}, (64, 100, 128))
    return _case(random, formula, data, (3e-4, 1e-4), (1, 32))


def _comparing(steps: dict[str, Function], units: Sequence[int]) -> Callable[[Random], Case]:
    """Comparisons are deep, so their rows travel in wide batches."""

    def draw(random: Random) -> Case:
        case = _one_step(steps, units, (None, 0.01))(random)
        return replace(case, batch_size=pick(random, (64, 128)))

    return draw


def _whole(random: Random) -> Case:
    data = draw_counts(random, pick(random, (2, 4)))
    return _case(random, formulas.unscaled(random, data, WHOLE), data, (None,), WIDE_BATCH)


def _two_layers(random: Random) -> Case:
    data, steps = draw_table(random, pick(random, (3, 4, 8))), [*(POWERS | SMOOTH | KINKS).items()]
    chosen = [pick(random, steps), ("square", POWERS["square"])][:: pick(random, (1, -1))]
    return _case(random, formulas.chain(random, data, chosen, 4), data, (0.02, 0.05))


def _torch(random: Random) -> Case:
    data = draw_table(random, pick(random, (4, 8)))
    return _case(random, torch_layers.named_layer(random, data), data, (0.02, 0.05))


def _convolution(random: Random) -> Case:
    channels, side = pick(random, [(1, 4), (2, 4), (1, 6)])
    data = torch_layers.as_images(draw_table(random, channels * side * side), channels, side)
    return _case(random, torch_layers.convolution(random, data), data, (0.02, 0.05), (1, 16, 64))


def _attention(random: Random) -> Case:
    """A wide batch leaves a sample so few slots that each tensor takes several ciphertexts."""
    tokens, width = pick(random, (4, 5, 8)), pick(random, (3, 4, 6))
    data = draw_table(random, tokens * width)
    return _case(
        random, formulas.attention(random, data, tokens), data, (0.01, 0.03), (1, 256, 512, 1024)
    )


def _logistic(random: Random) -> Case:
    data, targets = trained.split(random, ("breast-cancer", "breast-cancer", "wine", "digits"))
    return _case(random, trained.logistic(random, data, targets), data, (None, 0.01, 0.03))


def _perceptron(random: Random) -> Case:
    data, targets = trained.split(random, list(trained.LOADERS))
    formula = trained.perceptron(random, data, targets, pick(random, (4, 8, 16)), False)
    return _case(random, formula, data, (0.01, 0.03), (1, 32, 128))


def _classifier(random: Random) -> Case:
    data, targets = trained.split(random, ("breast-cancer", "breast-cancer", "wine", "iris"))
    formula = trained.perceptron(random, data, targets, pick(random, (8, 16, 100)), True)
    return _case(random, formula, data, (None, 0.02, 0.05), (128,))


def _trees(random: Random) -> Case:
    data, targets = trained.split(random, ("breast-cancer", "wine", "iris", "diabetes"))
    fitted = trained.trees(random, data, targets)
    method = getattr(fitted, "predict_proba", fitted.predict)
    weights = np.zeros((data.examples.shape[1], 1))
    share, batch_size = pick(random, (None, None, 1e-4)), pick(random, (4, 32, 64, 128))
    return Case(type(fitted).__name__, method, data, weights, share, batch_size, estimator=fitted)


def _deeper_than(random: Random, parameters: rf.Parameters) -> Case:
    """Layers that need one bootstrap or two under `parameters`, before a function or a product."""
    data = draw_table(random, pick(random, (2, 4)), may_hide_examples=False)
    fitted = pick(random, [(name, (SMOOTH | KINKS)[name]) for name in ("tanh", "sine", "ReLU")])
    square = ("quadratic", POWERS["quadratic"])
    steps = pick(random, [[square, fitted], [fitted, square], [square] * 4])
    case = _case(random, formulas.chain(random, data, steps, 2), data, (0.02, 0.05), (16, 64))
    return replace(case, parameters=parameters)


def _bootstrap(random: Random) -> Case:
    """The least secure ring that bootstraps. Pinning few levels forces a bootstrap early."""
    bits = pick(random, (14, 16))
    return _deeper_than(random, rf.Parameters(16, 7, 38, bootstrap=True, bootstrap_bits=bits))


def _deep(random: Random) -> Case:
    """So many layers that the compiler chooses to bootstrap, and sizes the parameters for it."""
    data = draw_table(random, 4, may_hide_examples=False)
    steps = [("tanh", SMOOTH["tanh"])] * 11
    return _case(random, formulas.chain(random, data, steps, 4), data, (0.05,), (64,))


def _toy_bootstrap(random: Random) -> Case:
    """The same circuit in an insecure ring, at a sixtieth of the work."""
    return _deeper_than(random, rf.Parameters.insecure(10, 7, 38, bootstrap=True))


FAMILIES = {
    "power": Family(_one_step(POWERS, (1, 2, 4, 8), (None, None, 1e-2, 1e-5)), THOROUGH),
    "smooth": Family(_one_step(SMOOTH, (1, 2, 4, 8), (None, 0.01, 0.03)), LIGHT),
    "relu": Family(_one_step(KINKS, (1, 2, 4, 8), (0.02, 0.05), unscaled=0.2), LIGHT),
    "max": Family(_one_step(EXTREMES, (2, 2, 2, 4), (0.03, 0.1), unscaled=0.3), LIGHT),
    "norm": Family(_one_step(NORMS, (8, 16), (None, 0.01, 0.03, 0.03), unscaled=0.3), LIGHT),
    "division": Family(_one_step(QUOTIENTS, (6, 8), (None, 0.01, 0.03)), LIGHT),
    "softmax": Family(_one_step(SOFTMAXES, (2, 3, 4), (None, 0.02, 0.05)), LIGHT),
    "tail": Family(_one_step(TAILS, (2, 3, 4), (None, 0.01, 0.03)), LIGHT),
    "comparison": Family(_comparing(JUMPS, (1, 2)), TIED),
    "ranks": Family(_comparing(RANKS, (2, 3, 3)), TIED),
    "whole": Family(_whole, MINIMAL),
    "sharp": Family(_sharp, MINIMAL),
    "composite": Family(_composite, POOLED),
    "two-layers": Family(_two_layers, LIGHT),
    "torch": Family(_torch, LIGHT),
    "convolution": Family(_convolution, LIGHT),
    "attention": Family(_attention, MINIMAL),
    "logistic": Family(_logistic, LIGHT),
    "perceptron": Family(_perceptron, LIGHT),
    "classifier": Family(_classifier, MINIMAL),
    "trees": Family(_trees, replace(TIED, debug=6)),
    "bootstrap": Family(_bootstrap, MINIMAL),
    "deep": Family(_deep, MINIMAL),
    "toy-bootstrap": Family(_toy_bootstrap, THOROUGH),
}
