"""Random programs in NumPy.

Each step has a line of its own, since a line is what `Model.debug` calls a layer.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from case import Array, Data, Function, Random, pick


class Formula(NamedTuple):
    """A function of rows, and the weights that it meets them with."""

    name: str
    function: Function
    weights: Array


POWERS: dict[str, Function] = {
    "square": lambda h: h * h,
    "cube": lambda h: h**3,
    "fourth power": lambda h: h**4,
    "sixth power": lambda h: h**6,
    "quadratic": lambda h: 0.125 * h * h + 0.5 * h + 0.25,
    "quintic": lambda h: np.polyval([0.002, 0, -0.03, 0, 0.25, 0.5], h),
    "product of neighbours": lambda h: h * np.roll(h, 1, axis=-1),
}
SMOOTH: dict[str, Function] = {
    "tanh": lambda h: np.tanh(h),
    "written-out sigmoid": lambda h: 1 / (1 + np.exp(-h)),
    "SiLU": lambda h: h * (0.5 + np.tanh(h / 2) / 2),
    "softplus": lambda h: np.logaddexp(h, 0),
    "exp": lambda h: np.exp(h / 2),
    "sine": lambda h: np.sin(h),
    "cosine": lambda h: np.cos(h),
    "arctangent": lambda h: np.arctan(h),
}
KINKS: dict[str, Function] = {
    "ReLU": lambda h: np.maximum(h, 0),
    "leaky ReLU": lambda h: np.maximum(h, 0) * 0.9 + 0.1 * h,
    "abs": lambda h: np.abs(h),
    "clip": lambda h: np.clip(h, -1, 1),
    "minimum with 1/2": lambda h: np.minimum(h, 0.5),
}
EXTREMES: dict[str, Function] = {
    "max": lambda h: h.max(-1, keepdims=True),
    "min": lambda h: h.min(-1, keepdims=True),
    "maximum of neighbours": lambda h: np.maximum(h, np.roll(h, 1, axis=-1)),
    "max of pairs": lambda h: h.reshape(len(h), -1, 2).max(-1),
}
NORMS: dict[str, Function] = {
    "length": lambda h: np.linalg.norm(h, axis=-1, keepdims=True),
    "deviation": lambda h: h.std(-1, keepdims=True),
    "unit vector": lambda h: h / np.sqrt((h * h).sum(-1, keepdims=True)),
    "RMS norm": lambda h: h * ((h * h).mean(-1, keepdims=True) + 0.1) ** -0.5,
    "layer norm": lambda h: (h - h.mean(-1)[:, None]) / np.sqrt(h.var(-1)[:, None] + 1e-5),
}
QUOTIENTS: dict[str, Function] = {
    "h / (4 + h^2)": lambda h: h / (4 + h * h),
    "inverse energy": lambda h: 1 / (h * h).sum(-1, keepdims=True),
    "1 / (1 + variance)": lambda h: 1 / (1 + h.var(-1, keepdims=True)),
    "ratio of columns": lambda h: np.roll(h, 1, axis=-1) / (h + 8),
    "log": lambda h: np.log(h + 8),
    "power -1.5": lambda h: (h + 8) ** -1.5,
    "power 0.3": lambda h: (h + 8) ** 0.3,
}


def softmax(h: Any) -> Any:
    """As people write it when they expect no overflow."""
    powers = np.exp(h)
    return powers / powers.sum(-1, keepdims=True)


SOFTMAXES: dict[str, Function] = {
    "softmax": lambda h: softmax(h / 2),
    "log-sum-exp": lambda h: np.log(np.exp(h / 2).sum(-1, keepdims=True)),
}

# Each is invertible, so the client computes it where nothing follows.
TAILS: dict[str, Function] = {
    "sigmoid": lambda h: 1 / (1 + np.exp(-2 * h)),
    "tanh, doubled": lambda h: 2 * np.tanh(h) - 1,
    "exp": lambda h: np.exp(h / 2),
    "log of a square": lambda h: np.log(h * h + 0.5),
    "log-softmax": lambda h: np.log(softmax(h / 2)),
}
JUMPS: dict[str, Function] = {
    "threshold": lambda h: (h > 0.5) * 1.0,
    "sign": lambda h: np.sign(h),
    "where": lambda h: np.where(h >= 0, h + 1, -h / 2),
    "band": lambda h: ((h > -0.5) & ~(h > 1)) * 1.0,
    "round": lambda h: np.round(h / 2),
    "floor": lambda h: np.floor(h / 2),
}
RANKS: dict[str, Function] = {
    "argmax": lambda h: h.argmax(-1)[:, None],
    "argmin": lambda h: h.argmin(-1)[:, None],
    "argsort": lambda h: np.argsort(h, axis=-1, kind="stable"),
    "median": lambda h: np.median(h, axis=-1, keepdims=True),
}
# Of whole numbers, where ties are common and must be exact.
WHOLE: dict[str, Function] = {
    "equal neighbours": lambda x: (x == np.roll(x, 1, axis=-1)) * 1.0,
    "at least its neighbour": lambda x: (x >= np.roll(x, 1, axis=-1)) * 1.0,
    "sign of a difference": lambda x: np.sign(x - np.roll(x, 1, axis=-1)),
    "thirds": lambda x: x // 3,
    "count over 2": lambda x: (x > 2).sum(-1, keepdims=True),
}


def dense(random: Random, inputs: int, outputs: int) -> Array:
    """Weights that keep the variance of independent inputs."""
    return np.asarray(random.normal(size=(inputs, outputs)) / np.sqrt(inputs))


def layer(random: Random, data: Data, steps: dict[str, Function], units: Sequence[int]) -> Formula:
    """One of `steps` between two dense layers, either of which may be left out.

    Some programs return the step's argument as a second result.
    """
    name, (mean, deviation) = pick(random, list(steps)), data.standardizer()
    step, width, hidden = steps[name], len(mean), pick(random, units)
    is_direct = width in units and random.random() < 0.4
    first = np.eye(width) if is_direct else dense(random, width, hidden)
    bias = random.normal(size=hidden) * pick(random, (0, 0.3))
    outputs = step(random.uniform(1, 2, (1, first.shape[1]))).shape[1]
    has_head = outputs > 1 and random.random() < 0.6
    last = dense(random, outputs, pick(random, (1, 1, 2, 3)))
    has_two_results = random.random() < 0.2

    def function(x: Any) -> Any:
        z = x if data.name == "standardized" else (x - mean) / deviation
        h = z if is_direct else z @ first + bias
        y = step(h)
        y = y @ last if has_head else y
        return (y, h.mean(-1)) if has_two_results else y

    parts = [f"dense {hidden}"] * (not is_direct) + [name] + [f"dense {last.shape[1]}"] * has_head
    return Formula(", ".join(parts) + ", two results" * has_two_results, function, first)


def attention(random: Random, data: Data, tokens: int) -> Formula:
    """Products of secret matrices, with the columns of a row as `tokens` of equal width."""
    mean, deviation = data.standardizer()
    width, units = len(mean) // tokens, pick(random, (3, 8, 10))
    query, key, value = (dense(random, width, units) for _ in range(3))
    name = pick(random, ("scores", "products", "squares", "tanh"))
    step = (POWERS | SMOOTH).get(name.removesuffix("s"), lambda scores: scores)

    def function(x: Any) -> Any:
        z = ((x - mean) / deviation).reshape(-1, tokens, width)
        scores = (z @ query) @ (z @ key).transpose(0, 2, 1) / units
        y = scores if name == "scores" else step(scores) @ (z @ value) / tokens
        return y.reshape(len(x), -1)

    return Formula(f"{tokens} tokens, dense {units}, {name}", function, np.tile(query, (tokens, 1)))


def unscaled(random: Random, data: Data, steps: dict[str, Function]) -> Formula:
    """One of `steps` on the columns as they come, whatever their units."""
    name = pick(random, list(steps))

    def function(x: Any) -> Any:
        return steps[name](x)

    return Formula(f"unscaled {name}", function, np.eye(data.examples.shape[1]))


def chain(random: Random, data: Data, steps: Sequence[tuple[str, Function]], units: int) -> Formula:
    """Each of `steps` after a dense layer, which gives its argument unit variance on the examples."""
    mean, deviation = data.standardizer()
    seen, layers = (data.examples - mean) / deviation, []
    for _, step in steps:
        weights = dense(random, seen.shape[1], units)
        weights /= (seen @ weights).std(0)
        layers.append((weights, -(seen @ weights).mean(0), step))
        seen = step(seen @ weights + layers[-1][1])

    def function(x: Any) -> Any:
        h = (x - mean) / deviation
        for weights, bias, step in layers:
            h = h @ weights + bias
            h = step(h)
        return h

    name = ", ".join(f"dense {units}, {name}" for name, _ in steps)
    return Formula(name, function, layers[0][0])
