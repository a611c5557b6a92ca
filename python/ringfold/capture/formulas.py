"""Rules that NumPy and torch share."""

from __future__ import annotations

import inspect
import math
import string
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ringfold.capture.element_types import digits, limits
from ringfold.capture.traced import Traced, emit, find_traced

Rule = Callable[..., Any]

# Functions of booleans, which are 0 or 1. Intervals show that of each result too.
LOGIC: dict[str, Rule] = {
    **dict.fromkeys("logical_not bitwise_not invert".split(), lambda x: 1 - x),
    **dict.fromkeys("logical_and bitwise_and __and__ minimum fmin".split(), lambda x, y: x * y),
    **dict.fromkeys(
        "logical_or bitwise_or __or__ add maximum fmax".split(), lambda x, y: 1 - (1 - x) * (1 - y)
    ),
    **dict.fromkeys("logical_xor bitwise_xor __xor__".split(), lambda x, y: (x - y) ** 2),
}


def apply_rule(rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of `rule`, or `NotImplemented` if it does not take these arguments."""
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    return rule(*args, **kwargs)


def function(name: str, x: Any, *parameters: Any) -> Any:
    """The function of one number that any library calls `name`."""
    if find_traced(parameters):
        return NotImplemented
    given = [float(each) for each in parameters if each is not None]
    return emit("function", x, name=name, parameters=given)


def rounded(x: Traced, element_type: str) -> Traced:
    """`x`, rounded as in the source if it is a sum with a constant that swallows fractions."""
    step, kept = x.tape.steps[x.value], digits(element_type)
    terms = [x.tape.steps[each] for each in step.operands if step.op in ("add", "subtract")]
    sizes = [np.abs(term.detail) for term in terms if term.op == "constant" and kept < 53]
    is_large = any(np.any((size >= 2**kept) & np.isfinite(size)) for size in sizes)
    return emit("round_large", x, digits=kept) if is_large else x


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


def norm(x: Traced, order: float, axes: Any, keepdims: bool) -> Any:
    """The p-norm over `axes`."""
    return reduce("norm", x, axes, keepdims, order=float(order)) if order else NotImplemented


def tensordot(a: Any, b: Any, own: Any, other: Any) -> Traced:
    """The sums of products over the axes `own` of `a` and `other` of `b`."""
    rank = np.ndim(a)
    lhs, rhs = [*string.ascii_letters[:rank]], [*string.ascii_letters[rank : rank + np.ndim(b)]]
    for i, j in zip(own, other, strict=True):
        rhs[j] = lhs[i]
    return emit("einsum", a, b, equation=f"{''.join(lhs)},{''.join(rhs)}")


def inner(a: Any, b: Any) -> Any:
    """The sums of products over the last axes."""
    return tensordot(a, b, [-1], [-1]) if np.ndim(a) and np.ndim(b) else a * b


def _angle(y: Any, x: Any) -> Any:
    """By the half-angle formula, which fails only on the cut along the negative axis."""
    if not isinstance(x, Traced) and np.all(np.greater(x, 0)):
        return np.arctan(y / x)
    return 2 * np.arctan(y / (np.hypot(x, y) + x))


def _copy_sign(x: Any, sign: Any) -> Any:
    if not isinstance(sign, Traced):
        return abs(x) * np.copysign(1.0, sign)
    return abs(x) * (1 - 2 * emit("greater", 0, sign)) if sign.is_secret else NotImplemented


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


_LOG_2 = math.log(2)
# Functions of two numbers, by their names in NumPy and torch.
BINARY: dict[str, Rule] = {
    **dict.fromkeys(["maximum", "fmax"], partial(emit, "maximum")),
    **dict.fromkeys(["minimum", "fmin"], partial(emit, "minimum")),
    **dict.fromkeys(["power", "pow", "float_power"], partial(emit, "power")),
    **dict.fromkeys(["arctan2", "atan2"], _angle),
    **dict.fromkeys(["xlog1py", "special_xlog1py"], lambda x, y: x * np.log1p(y)),
    "xlogy": lambda x, y: x * np.log(y),
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "logaddexp": partial(emit, "log_add_exp"),
    "logaddexp2": lambda x, y: emit("log_add_exp", x * _LOG_2, y * _LOG_2) / _LOG_2,
    "ldexp": lambda x, exponent: x * 2.0**exponent,
    "copysign": _copy_sign,
}
