"""Rows: how a batch becomes calls of a program for one row, and their results one result."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfold.arrays import as_array
from ringfold.capture.arguments import BATCH_HINT
from ringfold.capture.declarations import Shape
from ringfold.capture.values import Array
from ringfold.errors import InputError

# The most rows that the source is run on at once, and the most that are compared one by one.
_MOST_ROWS = 257
_COMPARED_ROWS = 8
# Rows that are made up, so that few or equal examples hide no mixing.
_MADE_UP_ROWS = 3
# What every version of NumPy allows.
_MOST_AXES = 32


@dataclass(frozen=True)
class _Join:
    """The results of rows, each in `shape`, are joined along `axis`."""

    shape: Shape
    axis: int = 0


class Rows:
    """The batch of a model whose one argument has `shape`, and whose rows have `row_shape`."""

    def __init__(self, name: str, shape: Shape, row_shape: Shape) -> None:
        if math.prod(shape) != math.prod(row_shape) or not (
            len(row_shape) <= 1 or _squeezed(shape) == _squeezed(row_shape)
        ):
            if len(shape) > 1 and _squeezed(shape[1:]) == _squeezed(row_shape):
                way_out = (
                    "If its first axis is a batch, export it for one row, or leave that open. "
                )
            else:
                way_out = "Leave out any column that is no input. " if len(row_shape) == 1 else ""
            raise InputError(
                f"{name} has the shape {shape}, but a row has {row_shape}. {way_out}{BATCH_HINT}"
            )
        self._name, self._shape, self._row_shape = name, shape, row_shape
        self._joins: list[_Join] | None = None

    def split(self, batch: Array) -> list[list[Array]]:
        """One call for each row."""
        if batch.ndim == 0 or batch.shape[1:] != self._row_shape or not len(batch):
            expected = ", ".join(["rows", *map(str, self._row_shape)])
            raise InputError(
                f"{self._name} has the shape {batch.shape}, but the model takes a batch of the "
                f"shape ({expected}) with at least one row; for one row of x, pass x[i:i + 1]"
            )
        return [[row] for row in batch.reshape(-1, *self._shape)]

    def split_if_batch(self, array: Array) -> list[list[Array]]:
        """One call for each row of `array`, or none if it is one call or no batch."""
        rows = array.shape[1:]
        fits = _squeezed(rows) in (_squeezed(self._shape), [math.prod(self._shape)])
        if array.shape == self._shape or not array.ndim or not fits:
            return []
        return [[row] for row in array.reshape(-1, *self._shape)]

    def to_json(self) -> dict[str, Any]:
        """The shape of a row, and the shape and the axis of each join."""
        joins = [[join.shape, join.axis] for join in self._joins] if self._joins else None
        return {"shape": self._row_shape, "joins": joins}

    @classmethod
    def from_json(cls, stored: Any, name: str, shape: Shape, sizes: Sequence[int]) -> Rows:
        """Reads `to_json`, for results that have `sizes` elements for each row."""
        rows = cls(name, shape, _shape(stored["shape"]))
        if stored["joins"] is not None:
            rows._joins = [
                _Join(_shape(own), operator.index(axis)) for own, axis in stored["joins"]
            ]
            for join, size in zip(rows._joins, sizes, strict=True):
                if math.prod(join.shape) != size or not 0 <= join.axis < len(join.shape):
                    raise ValueError(f"a result cannot be joined as {join}")
        return rows

    def join(self, outputs: Sequence[Sequence[Array]]) -> list[Array]:
        """The results of the batch, from those of its rows."""
        if self._joins is not None and len(outputs) == 1:
            return [np.asarray(result) for result in outputs[0]]
        joins = self._joins or [self._default_join(np.shape(result)) for result in outputs[0]]
        return [
            np.concatenate([np.reshape(row[index], join.shape) for row in outputs], join.axis)
            for index, join in enumerate(joins)
        ]

    def _default_join(self, shape: Shape) -> _Join:
        """A program of fixed shapes has an axis for rows only if its argument has a spare one."""
        has_axis = self._shape[:1] == shape[:1] == (1,) and self._shape != self._row_shape
        return _Join(shape if has_axis else (1, *shape))

    def check_independent(
        self, evaluate: Callable[[Array], Sequence[Any]], batch: Array, epsilon: float = 0
    ) -> None:
        """Refuses a source whose results for a batch are not those of its rows, joined.

        `evaluate` runs the source on any number of rows. This also finds the axis of each join.
        `epsilon` is that of the least precise type that the source computes in.
        """
        batch = np.concatenate([batch[:_MOST_ROWS], _made_up(batch)])
        chosen = np.unique(np.linspace(0, len(batch) - 1, _COMPARED_ROWS).astype(int))
        with np.errstate(all="ignore"):
            singles = [evaluate(batch[row : row + 1]) for row in chosen]
            try:
                together = evaluate(batch)
            except Exception as fault:
                raise _mixed(f"it fails on {len(batch)} rows at once ({fault})") from fault
        if len(together) != len(singles[0]):
            raise _mixed("the number of its results depends on the number of rows")
        joins = []
        for index, result in enumerate(together):
            whole, parts = as_array(result), [as_array(single[index]) for single in singles]
            join = _join_of(parts[0].shape, whole.shape, len(batch))
            if join is None:
                shapes = f"{parts[0].shape} for one row and {whole.shape} for {len(batch)}"
                raise _mixed(f"result {index} has the shape {shapes}")
            pieces = np.split(whole, len(batch), join.axis)
            allowed = _rounding(epsilon) * np.abs(whole[np.isfinite(whole)]).max(initial=0)
            for row, part in zip(chosen, parts, strict=True):
                if not np.allclose(pieces[row].ravel(), part.ravel(), 0, allowed, equal_nan=True):
                    raise _mixed(f"result {index} of a row depends on the other rows")
            joins.append(join)
        self._joins = joins


def _shape(stored: Any) -> Shape:
    shape = tuple(map(operator.index, stored))
    if len(shape) > _MOST_AXES or any(extent < 0 for extent in shape):
        raise ValueError(f"{shape} is no shape")
    return shape


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _mixed(why: str) -> InputError:
    return InputError(f"the source mixes the rows of its batch: {why}. {BATCH_HINT}")


def _made_up(batch: Array) -> Array:
    """Rows near the first, which keep its signs and so stay in the domain of most functions."""
    factors = np.random.default_rng(0).uniform(0.5, 1, (_MADE_UP_ROWS, *batch.shape[1:]))
    return factors * (batch[0] if batch[0].any() else 1.0)


def _join_of(one: Shape, many: Shape, rows: int) -> _Join | None:
    """How `rows` results of the shape `one` make the shape `many`; `one` may have been squeezed."""
    for axis, extent in enumerate(many):
        shape = (*many[:axis], extent // rows, *many[axis + 1 :])
        if extent % rows == 0 and (shape == one or list(one) == _squeezed(shape)):
            return _Join(shape, axis)
    return None


def _rounding(epsilon: float) -> float:
    """The share of its largest element by which the order of summation may move a result."""
    return min(max(1000 * epsilon, 1e-5), 5e-2)
