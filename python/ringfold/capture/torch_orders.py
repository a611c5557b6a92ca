"""The rules for torch's comparisons, ranks and look-ups of secrets.

A result that a source may well not use, such as the indices of a maximum, is given as a function.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ringfold.capture import orders
from ringfold.capture.formulas import Rule, reduce
from ringfold.capture.look_ups import look_up
from ringfold.capture.traced import Traced, emit, find_traced, reshaped


def _extreme(op: str, x: Traced, dim: Any, keepdim: bool = False) -> Any:
    if not isinstance(dim, int):
        return NotImplemented
    position = partial(orders.extreme_position, op == "max", x, dim, keepdim)
    return partial(reduce, op, x, dim, keepdim), position


def _sort(x: Traced, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    return tuple(partial(emit, op, x, axis=dim, descending=descending) for op in _RANKINGS)


def _top(x: Traced, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    def values() -> Traced:
        if k == 1:
            return reduce("max" if largest else "min", x, dim, keepdims=True)
        return emit("slice", emit("sort", x, axis=dim, descending=largest), axis=dim, stop=k)

    return values, partial(emit, "arg_sort", x, axis=dim, descending=largest, count=k)


def _kth(x: Traced, k: int, dim: Any = -1, keepdim: bool = False) -> Any:
    def part(op: str) -> Traced:
        return orders.as_reduced(orders.at_rank(op, *orders.along(x, dim), k - 1), x, dim, keepdim)

    return tuple(partial(part, op) for op in _RANKINGS)


def _median(x: Traced, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _kth(x, (x.size + 1) // 2, None)[0]()
    return _kth(x, (x.shape[dim] + 1) // 2, dim, keepdim)


def _quantile(
    x: Any, q: Any, dim: Any = None, keepdim: bool = False, interpolation: str = "linear"
) -> Any:
    return orders.quantile(x, q, dim, keepdim) if interpolation == "linear" else NotImplemented


def _divide(x: Any, y: Any, rounding_mode: str) -> Any:
    mode = {"floor": "down", "trunc": "towards_zero"}.get(rounding_mode)
    return NotImplemented if mode is None else orders.quotient(mode, x, y)


def _search(
    edges: Any, x: Any, out_int32: bool = False, right: bool = False, side: Any = None
) -> Any:
    return orders.bucket(x, edges, right or side == "right")


def _gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if not isinstance(index, Traced):
        return NotImplemented
    # The other axes of the index may be the shorter.
    extents = [None if axis == dim % index.ndim else n for axis, n in enumerate(index.shape)]
    whole = all(n in (None, own) for n, own in zip(extents, np.shape(x), strict=True))
    return emit("take_along", x if whole else x[tuple(map(slice, extents))], index, axis=dim)


def _take_along(x: Any, index: Any, dim: int | None = None) -> Any:
    if not isinstance(index, Traced):
        return NotImplemented
    if dim is None:
        return emit("take", np.ravel(x), reshaped(index, [index.size]))
    return emit("take_along", x, index, axis=dim)


def _index(x: Any, indices: list[Any]) -> Any:
    if not find_traced(indices):
        return NotImplemented

    def part(index: Any) -> Any:
        is_real = isinstance(index, np.ndarray) and index.dtype != bool
        return slice(None) if index is None else index.astype(int) if is_real else index

    return look_up(x, tuple(map(part, indices)))


def _put(x: Any, indices: list[Any], value: Any, accumulate: bool = False) -> Any:
    """`x[mask] = value`, for one number."""
    mask, *others = indices
    is_mask = isinstance(mask, Traced) and mask.value in mask.tape.booleans
    if others or accumulate or not is_mask or np.size(value) != 1:
        return NotImplemented
    mask = reshaped(mask, [*mask.shape, *[1] * (np.ndim(x) - mask.ndim)])
    return emit("where", mask, np.reshape(value, ()), x)


def _reduction(rule: Rule, x: Traced, dim: Any = None, keepdim: bool = False) -> Any:
    return rule(x, dim, keepdim)


_RANKINGS = "sort", "arg_sort"
RULES: dict[str, Rule] = {
    **orders.ELEMENTWISE,
    "argmax": partial(_reduction, partial(orders.extreme_position, True)),
    "argmin": partial(_reduction, partial(orders.extreme_position, False)),
    **{op: partial(_extreme, op) for op in ("max", "min")},
    "sort": _sort,
    "argsort": lambda x, dim=-1, descending=False, stable=None: _sort(x, dim, descending)[1](),
    "topk": _top,
    "kthvalue": _kth,
    "median": _median,
    "quantile": _quantile,
    **dict.fromkeys(["div", "divide"], _divide),
    "all": partial(_reduction, orders.every),
    "any": partial(_reduction, orders.some),
    "count_nonzero": partial(_reduction, orders.count_nonzero),
    "searchsorted": _search,
    "bucketize": lambda x, edges, out_int32=False, right=False: _search(edges, x, right=right),
    "threshold": lambda x, low, value: (
        NotImplemented if low == value else emit("where", emit("greater", x, low), x, value)
    ),
    "one_hot": lambda x, count: emit("one_hot", x, count=count),
    "gather": _gather,
    "take_along_dim": _take_along,
    **dict.fromkeys(["index", "_unsafe_index"], _index),
    "index_put": _put,
}
