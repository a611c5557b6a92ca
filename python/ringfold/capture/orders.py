"""Rules for the functions of secrets that jump: comparisons, logic, rounding, ranks and look-ups.

NumPy and torch share them. They serve only where an operand is secret, since the library itself is
the better judge of a tie between public numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ringfold.capture.formulas import LOGIC, Rule, reduce
from ringfold.capture.traced import Traced, emit, reshaped


def _is_boolean(x: Any) -> bool:
    if isinstance(x, Traced):
        return x.dtype.kind == "b" or x.value in x.tape.booleans
    return np.asarray(x).dtype.kind == "b"


def truth(x: Any) -> Any:
    """1 where `x` is not 0."""
    if not isinstance(x, Traced):
        return np.not_equal(x, 0) * 1.0
    return x.copy() if _is_boolean(x) else 1 - emit("equal", x, 0)


def _greater(x: Any, y: Any, or_equal: bool = False) -> Traced:
    return emit("greater", x, y, or_equal=or_equal)


def _equal(x: Any, y: Any) -> Any:
    if _is_boolean(x) and _is_boolean(y):
        return 1 - LOGIC["logical_xor"](truth(x), truth(y))
    return emit("equal", x, y)


def _logical(name: str, *operands: Any) -> Any:
    return LOGIC[name](*map(truth, operands))


def whole(mode: str, x: Any, decimals: int = 0) -> Any:
    """`x`, rounded in this mode."""
    if decimals == 0:
        return emit("round", x, mode=mode)
    if decimals > 0:
        return emit("round", x * 10.0**decimals, mode=mode) / 10.0**decimals
    return emit("round", x / 10.0**-decimals, mode=mode) * 10.0**-decimals


def quotient(mode: str, x: Any, y: Any) -> Any:
    """`x / y`, rounded in this mode."""
    return whole(mode, emit("divide", x, y))


def _rest(mode: str, x: Any, y: Any) -> Any:
    return x - quotient(mode, x, y) * y


def _step(x: Any, at_zero: Any) -> Any:
    if not isinstance(x, Traced):
        return np.greater(x, 0) + np.equal(x, 0) * at_zero
    sign = emit("sign", x)
    return (sign + 1) / 2 + (at_zero - 0.5) * (1 - sign * sign)


def _is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: Any = None) -> Any:
    return _greater(atol + rtol * abs(b) if rtol else atol, abs(a - b), or_equal=True)


def along(x: Traced, axis: Any) -> tuple[Traced, int]:
    """`x` with the axes that `axis` names, or all, merged into one; and that one."""
    if np.ndim(axis) == 0 and axis is not None and x.ndim:
        return x, int(np.lib.array_utils.normalize_axis_index(axis, x.ndim))
    if axis is None or not x.ndim:
        return reshaped(x, [x.size]), 0
    last = np.moveaxis(cast(Any, x), axis, range(-len(axis), 0))
    kept = last.shape[: x.ndim - len(axis)]
    return reshaped(last, [*kept, x.size // max(math.prod(kept), 1)]), len(kept)


def as_reduced(result: Traced, x: Traced, axis: Any, keepdims: bool) -> Traced:
    """`result` in the shape of a reduction of `x`."""
    axes = axis if x.ndim else None
    return reshaped(result, np.broadcast_to(False, x.shape).any(axes, keepdims=keepdims).shape)


def extreme_position(descending: bool, x: Traced, axis: Any = None, keepdims: bool = False) -> Any:
    """`argmax` or `argmin`."""
    rows, merged = along(x, axis)
    found = emit("arg_sort", rows, axis=merged, descending=descending, count=1)
    return as_reduced(found, x, axis, keepdims)


def at_rank(op: str, x: Traced, axis: int, rank: int) -> Traced:
    """What "sort" or "arg_sort" gives at one position of `axis`."""
    options = {"count": rank + 1} if op == "arg_sort" else {}
    return emit("slice", emit(op, x, axis=axis, **options), axis=axis, start=rank, stop=rank + 1)


def quantile(x: Any, share: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """With linear interpolation between ranks."""
    if isinstance(share, Traced) or not isinstance(x, Traced) or not x.size:
        return NotImplemented
    if np.any(np.less(share, 0) | np.greater(share, 1)):
        raise ValueError("a quantile must lie in [0, 1]")
    rows, merged = along(x, axis)
    ordered, parts = emit("sort", rows, axis=merged), []
    for place in np.ravel(share) * (rows.shape[merged] - 1):
        low, high = (
            emit("slice", ordered, axis=merged, start=rank, stop=rank + 1)
            for rank in (math.floor(place), math.ceil(place))
        )
        part = low + place % 1 * (high - low) if place % 1 else low
        parts.append(as_reduced(part, x, axis, keepdims))
    return reshaped(emit("stack", *parts), [*np.shape(share), *parts[0].shape])


def every(x: Traced, axis: Any = None, keepdims: bool = False) -> Any:
    """`all`."""
    return truth(x) if axis == () else reduce("product", truth(x), axis, keepdims)


def some(x: Traced, axis: Any = None, keepdims: bool = False) -> Any:
    """`any`."""
    return truth(x) if axis == () else 1 - reduce("product", 1 - truth(x), axis, keepdims)


def count_nonzero(x: Traced, axis: Any = None, keepdims: bool = False) -> Any:
    """The number of elements that are not 0."""
    return reduce("sum", truth(x), axis, keepdims)


def bucket(x: Any, edges: Any, counts_equal: bool) -> Any:
    """How many of the `edges` lie under each element of `x`."""
    if np.ndim(edges) != 1:
        return NotImplemented
    return reduce("sum", _greater(np.expand_dims(x, -1), edges, counts_equal), -1)


def select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    """The choice of the first condition that holds."""
    for condition, choice in reversed([*zip(conditions, choices, strict=True)]):
        default = np.where(condition, choice, default)
    return default


# Functions of each element, by their names in NumPy and torch.
ELEMENTWISE: dict[str, Rule] = {
    **dict.fromkeys(["greater", "gt"], lambda x, y: _greater(x, y)),
    **dict.fromkeys(["greater_equal", "ge"], lambda x, y: _greater(x, y, or_equal=True)),
    **dict.fromkeys(["less", "lt"], lambda x, y: _greater(y, x)),
    **dict.fromkeys(["less_equal", "le"], lambda x, y: _greater(y, x, or_equal=True)),
    **dict.fromkeys(["equal", "eq"], _equal),
    **dict.fromkeys(["not_equal", "ne"], lambda x, y: 1 - _equal(x, y)),
    **{
        f"logical_{name}": partial(_logical, f"logical_{name}") for name in "and or xor not".split()
    },
    **dict.fromkeys(["sign", "sgn"], partial(emit, "sign")),
    **dict.fromkeys(["round", "rint"], partial(whole, "nearest")),
    **dict.fromkeys(["trunc", "fix"], partial(whole, "towards_zero")),
    "floor": partial(whole, "down"),
    "ceil": partial(whole, "up"),
    "frac": lambda x: x - whole("towards_zero", x),
    "floor_divide": partial(quotient, "down"),
    "remainder": partial(_rest, "down"),
    "fmod": partial(_rest, "towards_zero"),
    "heaviside": _step,
    "signbit": lambda x: _greater(0, x),
    "isclose": _is_close,
}
# The integral results of these fit their type, whatever the operands are.
FITTING = {*ELEMENTWISE, "all", "any", "isin"} - {"round", "rint", "trunc", "fix", "floor", "ceil"}
