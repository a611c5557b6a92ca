"""NumPy's indexing, where a part of the key is traced."""

from __future__ import annotations

from typing import Any

import numpy as np

from ringfold.capture.element_types import is_integral
from ringfold.capture.tape import check_size, user_place
from ringfold.capture.traced import Traced, emit, find_traced, numbered, take, traced
from ringfold.errors import UnsupportedError


def look_up(table: Any, key: Any) -> Traced:
    """`table[key]`."""
    parts = [*key] if isinstance(key, tuple) else [key]
    tape, place = find_traced(parts)[0].tape, user_place()
    if any(isinstance(part, slice) and find_traced([part.start, part.stop]) for part in parts):
        raise UnsupportedError(f"{place}: a slice cannot depend on an argument")
    for index in find_traced(parts):
        if index.dtype.kind == "b":
            raise UnsupportedError(
                f"{place}: the shape that a mask selects depends on its values. Use np.where."
            )
        if not is_integral(index.dtype.name) and not tape.is_in_rule:
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
    source = traced(tape, table)
    was_in_rule, tape.is_in_rule = tape.is_in_rule, True
    try:
        result = _look_up(source, [traced(tape, x) if find_traced(x) else x for x in parts])
    finally:
        tape.is_in_rule = was_in_rule
    result.dtype = table.dtype
    return result


def _axes(part: Any) -> int:
    """The number of axes that one part of a key indexes."""
    if part is None or part is ...:
        return 0
    is_mask = not isinstance(part, Traced | slice) and np.asarray(part).dtype == bool
    return np.ndim(part) if is_mask else 1


def _look_up(table: Traced, parts: list[Any]) -> Traced:
    spare = table.ndim - sum(map(_axes, parts))
    if spare < 0:
        raise IndexError(f"too many indices for an array of {table.ndim} axes")
    for at in [at for at, part in enumerate(parts) if part is ...][:1]:
        parts[at : at + 1] = [slice(None)] * spare
    live = {at: part for at, part in enumerate(parts) if isinstance(part, Traced)}
    if sum(not isinstance(part, slice | None) for part in parts) == 1:
        [(at, index)] = live.items()
        return emit("take", table[(*parts[:at], slice(None), *parts[at + 1 :])], index, axis=at)

    # Each element of the result has a candidate for every value of the traced indices.
    zeros = [np.zeros(x.shape, int) if isinstance(x, Traced) else x for x in parts]
    places = numbered(table.shape)
    candidates, indices = np.asarray(places[tuple(zeros)]), []
    for at, index in live.items():
        axis = sum(map(_axes, parts[:at]))
        check_size([candidates.size, table.shape[axis]], user_place())
        stride = places.strides[axis] // places.itemsize
        candidates = candidates[..., None] + stride * np.arange(table.shape[axis])
        numbers = numbered((index.size, *[1] * (table.ndim - axis - 1)))
        shape = [index.size if own == axis else extent for own, extent in enumerate(table.shape)]
        key = (*zeros[:at], numbered(index.shape) - 1, *zeros[at + 1 :])
        indices.append(take(index, np.broadcast_to(numbers, shape)[key]))
    result = take(table, candidates)
    for index in reversed(indices):
        index = index.reshape(*index.shape, *[1] * (result.ndim - index.ndim))
        result = emit("take_along", result, index, axis=-1)[..., 0]
    return result
