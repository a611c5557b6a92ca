"""Functions that NumPy and torch share, written with the tensor operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ringfold.capture.element_types import limits
from ringfold.capture.traced import Traced, emit, numbered, reshaped, take, traced
from ringfold.errors import LimitError

# The compiler's limit for one linear operation.
_MOST_PRODUCTS = 2**27

# Functions of one number, by the name that both libraries use.
UNARY: dict[str, Callable[..., Any]] = {
    **{
        name: partial(emit, name)
        for name in ("exp", "log", "sqrt", "reciprocal", "tanh", "sin", "cos")
    },
    "absolute": partial(emit, "abs"),
    "negative": partial(emit, "negate"),
    "positive": lambda x: x.copy(),
    "square": lambda x: x * x,
    "expm1": lambda x: emit("exp", x) - 1,
    "exp2": lambda x: emit("exp", x * math.log(2)),
    "log1p": lambda x: emit("log", x + 1),
    "log2": lambda x: emit("log", x) / math.log(2),
    "log10": lambda x: emit("log", x) / math.log(10),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
}
# Functions of booleans, which are 0 or 1.
LOGIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys("logical_not bitwise_not invert".split(), lambda x: 1 - x),
    **dict.fromkeys("logical_and bitwise_and __and__ minimum fmin".split(), lambda x, y: x * y),
    **dict.fromkeys(
        "logical_or bitwise_or __or__ add maximum fmax".split(), lambda x, y: x + y - x * y
    ),
    **dict.fromkeys("logical_xor bitwise_xor __xor__".split(), lambda x, y: x + y - 2 * (x * y)),
}


def inverted(x: Traced, element_type: str) -> Any:
    """`~x` for an integral type."""
    return sum(limits(element_type)) - x


def mapped(name: str, function: Callable[[Any], Any], x: Traced) -> Traced:
    """A continuous `function` of each element, which the compiler samples and fits."""

    def sample(points: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(points)

    x.tape.locate()
    return Traced(x.tape, x.tape.map(name, sample, x.value))


def reduce(op: str, x: Traced, axes: Any = None, keepdims: bool = False, **more: Any) -> Traced:
    """The reduction `op` over one axis, several, or with `None` all."""
    return emit(op, x, axes=[] if axes is None else np.ravel(axes), keepdims=bool(keepdims), **more)


def clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    """`x` between bounds, each a number, an array or `None`."""
    if any(np.ndim(bound) or isinstance(bound, Traced) for bound in (low, high)):
        raised = x if low is None else np.maximum(x, low)
        return raised if high is None else np.minimum(raised, high)
    low, high = (None if bound is None else float(bound) for bound in (low, high))
    low, high = None if low == -math.inf else low, None if high == math.inf else high
    return x.copy() if low is None and high is None else emit("clamp", x, min=low, max=high)


def vector_norm(x: Traced, order: float, axes: Any, keepdims: bool) -> Any:
    """The p-norm over `axes`."""
    if order == 0:
        return NotImplemented
    if math.isinf(order):
        return reduce("max" if order > 0 else "min", emit("abs", x), axes, keepdims)
    sizes = x if order % 2 == 0 else emit("abs", x)
    if order == 1:
        return reduce("sum", sizes, axes, keepdims)
    total = reduce("sum", sizes**order, axes, keepdims)
    return emit("sqrt", total) if order == 2 else total ** (1 / order)


def product(x: Traced, axes: Any = None, keepdims: bool = False) -> Traced:
    """The product over `axes`, as a tree of the least depth."""
    if x.ndim == 0:
        return x.copy()
    chosen = range(x.ndim) if axes is None else [axis % x.ndim for axis in np.ravel(axes)]
    shape = [1 if axis in chosen else extent for axis, extent in enumerate(x.shape)]
    kept = [extent for axis, extent in enumerate(shape) if keepdims or axis not in chosen]
    if not x.size:
        return traced(x.tape, np.ones(kept))
    order = np.moveaxis(numbered(x.shape), list(chosen), range(len(chosen)))
    rest = take(x, order.reshape(-1, math.prod(shape)))
    while len(rest) > 1:
        half = len(rest) // 2
        pairs = rest[:half] * rest[half : 2 * half]
        rest = emit("concatenate", pairs, rest[-1:]) if len(rest) % 2 else pairs
    return reshaped(rest, kept)


def cumulative_sum(x: Any, axis: int) -> Any:
    """The running sums along `axis`."""
    if x.ndim == 0:
        return x.copy()
    length = x.shape[axis]
    if x.size * length > _MOST_PRODUCTS:
        if not x.is_secret:
            return NotImplemented
        raise LimitError(
            f"{x.tape.locate()}: running sums of {length} elements take {x.size * length} products "
            "here; the limit for one linear operation is 2^27. Sum them in shorter parts."
        )
    return np.moveaxis(np.moveaxis(x, axis, -1) @ np.tri(length, dtype=np.bool_).T, -1, axis)


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def covariance(
    parts: Sequence[Any], correction: float = 1, fweights: Any = None, aweights: Any = None
) -> Any:
    """The covariances of the rows of `parts`, with frequencies and weights for the columns.

    This and `correlation` use only what arrays and torch's tensors have in common.
    """
    x = _joined(parts)
    given = [each for each in (fweights, aweights) if each is not None]
    if not given:
        centred = x - x.mean(1)[:, None]
        return (centred @ centred.T / max(x.shape[1] - correction, 0)).squeeze()
    weights = math.prod(given[1:], start=given[0])
    total = weights.sum()
    centred = x - (x @ weights / total)[:, None]
    lost = correction if aweights is None else correction * (weights @ aweights) / total
    return (centred * weights @ centred.T / (total - lost)).squeeze()


def correlation(parts: Sequence[Any]) -> Any:
    """The correlations of the rows of `parts`. Each part has its own root, and so its own units."""
    centred = [x - x.mean(1)[:, None] for x in parts]
    x, scales = _joined(centred), _joined([(x * x).mean(1) ** -0.5 for x in centred])
    return (x @ x.T / x.shape[1] * (scales[:, None] * scales)).squeeze()


def blend(mask: Traced, x: Any, y: Any) -> Any:
    """`x` where a public `mask` is 1, and `y` where it is 0."""
    return NotImplemented if mask.is_secret else mask * x + (1 - mask) * y


def log_sum_exp(x: Any, y: Any) -> Any:
    """`log(exp(x) + exp(y))`."""
    return y + emit("softplus", x - y, threshold=40.0)
