"""The Table of a model: what its columns take, and how their cells become a Program's numbers.

A missing value is NaN. A text is its position among its column's categories, or `UNKNOWN`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ringfold.capture.arguments import holds_torch, named_array
from ringfold.capture.declarations import Shape
from ringfold.capture.values import Array
from ringfold.columns import in_order, is_frame, names_of
from ringfold.errors import InputError

UNKNOWN = -1.0
Text: TypeAlias = str | None


def is_missing(cell: object) -> bool:
    """Whether `cell` is None, NaN, or one of pandas' marks for a missing value."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def cell_array(given: Any) -> NDArray[Any]:
    """`given` as an array of numbers, or else of objects: NumPy would make texts of them all."""
    if holds_torch(given):
        return named_array("the table", given)
    if np.ma.is_masked(given):
        raise InputError("an array has masked elements; fill them first, as with NaN")
    if hasattr(given, "toarray"):
        raise InputError(
            "a sparse matrix does not tell whether it leaves out 0 or a missing value; "
            "give an array, with NaN for what is missing"
        )
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError("the rows of the table have different lengths") from None
    return array if array.dtype.kind in "biuf" else np.array(given, object)


def columns_of(table: Any) -> list[NDArray[Any]]:
    """The columns of a frame or of a matrix, each in its own type."""
    if hasattr(table, "iloc"):
        return [cell_array(column) for _, column in table.items()]
    return [cell_array(table[name]) for name in table.columns] if is_frame(table) else [*table.T]


@dataclass(frozen=True)
class Column:
    """One element of an argument, as the native `Column` describes it."""

    name: str = ""
    texts: Sequence[Text] | None = None
    numbers: Sequence[float] = ()
    is_closed: bool = False
    takes_missing: bool = False
    is_unbounded: bool = False
    is_single: bool = False

    @property
    def is_ignored(self) -> bool:
        """Whether it takes anything, and tells nothing apart but a missing value."""
        return self.texts == [] and self.takes_missing and not self.is_closed

    def label(self, position: int) -> str:
        """What an error calls it."""
        return f"the column {self.name!r}" if self.name else f"column {position}"

    @cached_property
    def _codes(self) -> dict[Text, float]:
        return {text: float(at) for at, text in enumerate(self.texts or ())}

    def _code(self, cell: object) -> float:
        if isinstance(cell, str):
            return self._codes.get(cell, UNKNOWN)
        if cell is None:
            return self._codes.get(None, math.nan)
        return math.nan if is_missing(cell) else UNKNOWN

    def encode(self, cells: NDArray[Any], position: int) -> Any:
        """The number of each of `cells`."""
        if self.texts is not None:
            return [*map(self._code, cells)]
        if cells.dtype.kind in "biuf":
            return cells
        numbers = []
        for row, cell in enumerate(cells):
            try:
                if not is_missing(cell) and not isinstance(cell, Real | Decimal | np.bool_):
                    raise TypeError
                numbers.append(math.nan if is_missing(cell) else float(cell))
            except (OverflowError, TypeError):
                raise InputError(
                    f"row {row}: {self.label(position)} takes numbers, and holds {cell!r}"
                ) from None
        return numbers


@dataclass(frozen=True)
class Table:
    """The columns of all arguments in order, and a classifier's `names` and `rule`."""

    columns: Sequence[Column]
    classes: Mapping[str, Any] | None = None
    slack: float = 0.0

    @classmethod
    def from_json(cls, text: str | None) -> Table | None:
        """Reads what the native module has checked."""
        if text is None:
            return None
        stored = json.loads(text)
        return cls(**stored | {"columns": [Column(**own) for own in stored["columns"]]})

    def to_json(self) -> dict[str, Any]:
        """The form that `TensorBuilder.set_table` takes."""
        return asdict(self)

    @property
    def names(self) -> list[str] | None:
        """The names of the columns, if they tell them apart."""
        names = [column.name for column in self.columns]
        return names if all(names) and len(set(names)) == len(names) else None

    def in_order(self, given: Any, names: Sequence[str]) -> Any:
        """The columns of `given` that have these `names`. One that is ignored may be absent.

        Beside what `columns.in_order` takes, it takes a list of rows that are mappings.
        """
        ignored = [name for name, own in zip(names, self.columns, strict=False) if own.is_ignored]
        if isinstance(given, Mapping):
            raise InputError(
                "a table is a frame, an array or a list of rows; for one row, pass [row]"
            )
        if isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
            for at, row in enumerate(given):
                if lacking := [name for name in names if name not in row and name not in ignored]:
                    raise InputError(f"row {at} has no column {lacking[0]!r}")
            return [[row.get(name) for name in names] for row in given]
        present = names_of(given) if ignored and hasattr(given, "assign") else None
        if present and (absent := [name for name in ignored if name not in present]):
            given = given.reindex(columns=[*present, *absent])
        return in_order(given, names)

    def numbers(self, given: Any, start: int = 0, row: Shape | None = None) -> Array:
        """The cells of `given` as numbers. Each `row` fills the columns from `start`, or all."""
        row = (len(self.columns),) if row is None else row
        columns = self.columns[start : start + math.prod(row)]
        cells = given if is_frame(given) else cell_array(given)
        shape = tuple(cells.shape)
        extents, wanted = ([own for own in each if own != 1] for each in (shape, row))
        if wanted and extents[-len(wanted) :] != wanted and extents[-1:] != [len(columns)]:
            raise InputError(
                f"the table has the shape {shape}, but the model takes rows of "
                f"{len(columns)} column{'s' * (len(columns) != 1)}"
            )
        if not is_frame(cells) or shape[1] != len(columns):
            cells = cell_array(cells).reshape(-1, len(columns))
        numbers = np.empty(cells.shape)
        for at, (column, own) in enumerate(zip(columns, columns_of(cells), strict=True)):
            numbers[:, at] = column.encode(own, start + at)
        return numbers.reshape(shape)

    def arguments(self, values: Sequence[Any], shapes: Sequence[Shape]) -> list[Array | None]:
        """The numbers of each argument, which has one of `shapes` for each row."""
        starts = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        return [
            None if value is None and math.prod(shape) != 1 else self.numbers(value, start, shape)
            for value, start, shape in zip(values, starts, shapes, strict=False)
        ]
