"""The rules for NumPy's ranks, tests and look-ups of secrets, with NumPy's parameter names."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ringfold.capture import orders
from ringfold.capture.formulas import Rule
from ringfold.capture.traced import Traced, emit


def _sort(op: str, a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    rows, axis = orders.along(a, axis)
    return emit(op, rows, axis=axis)


def _reduction(rule: Rule, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return rule(a, axis, keepdims)


def _quantile(whole: float, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return orders.quantile(a, np.divide(q, whole), axis, keepdims)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if not isinstance(bins, Traced) and np.size(bins) and bins[0] > bins[-1]:
        return len(bins) - orders.bucket(x, bins, not right)
    return orders.bucket(x, bins, not right)


def _is_in(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    if isinstance(test_elements, Traced):
        return NotImplemented
    found = np.sum(emit("equal", element[..., None], np.unique(test_elements)), -1)
    return 1 - found if invert else found


def _take_along(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    return emit("take_along", np.ravel(arr) if axis is None else arr, indices, axis=axis or 0)


RULES: dict[str, Rule] = {
    **{name: orders.ELEMENTWISE[name] for name in ("round", "fix", "isclose")},
    "around": orders.ELEMENTWISE["round"],
    "argmax": partial(_reduction, partial(orders.extreme_position, True)),
    "argmin": partial(_reduction, partial(orders.extreme_position, False)),
    "all": partial(_reduction, orders.every),
    "any": partial(_reduction, orders.some),
    "count_nonzero": partial(_reduction, orders.count_nonzero),
    "sort": partial(_sort, "sort"),
    "argsort": partial(_sort, "arg_sort"),
    "median": lambda a, axis=None, *, keepdims=False: orders.quantile(a, 0.5, axis, keepdims),
    "quantile": partial(_quantile, 1),
    "percentile": partial(_quantile, 100),
    "digitize": _digitize,
    "searchsorted": lambda a, v, side="left": orders.bucket(v, a, side == "right"),
    "select": lambda condlist, choicelist, default=0: orders.select(condlist, choicelist, default),
    "isin": _is_in,
    "take_along_axis": _take_along,
}
