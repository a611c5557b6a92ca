"""The names of a table's columns, which a model keeps from its examples.

Features in another order give a wrong answer that nothing later can notice, so a table or a row
that has names is matched by them, by the rules for the header of a CSV file.
"""

import math
from collections.abc import Mapping, Sequence
from keyword import iskeyword
from typing import Any

from ringfold import _core
from ringfold.capture.arguments import named_array
from ringfold.capture.declarations import Shape
from ringfold.capture.values import Array
from ringfold.errors import InputError


def is_frame(table: object) -> bool:
    """Whether `table` is a data frame."""
    return hasattr(table, "columns") and hasattr(table, "__array__")


def _labels(given: Any) -> list[str]:
    """The labels of a data frame's columns, or of a Series. One that is no text is empty."""
    labels = given.columns if is_frame(given) else given.index if hasattr(given, "iloc") else ()
    return [label if isinstance(label, str) else _joined(label) for label in labels]


def _joined(label: object) -> str:
    levels = label if isinstance(label, tuple) else ()
    return " ".join(level for level in levels if isinstance(level, str)).strip()


def names_of(examples: object) -> list[str] | None:
    """The names of the columns of a frame, or of a list of its rows, if they tell them apart."""
    if isinstance(examples, list):
        names = _labels(examples[0]) if examples else []
    else:
        names = _labels(examples) if is_frame(examples) else []
    return names if names and all(names) and len(set(names)) == len(names) else None


def in_order(given: Any, wanted: Sequence[str], may_rename: bool = False) -> Any:
    """The `wanted` columns of a table, a row or a list of rows; all of them if they have no names.

    Other names are refused, unless none is wanted and they `may_rename` the columns.
    """
    if hasattr(given, "_fields"):
        places = _core.column_places(_field_names(given._fields, wanted), wanted, may_rename)
        return given if places is None else [given[place] for place in places]
    if isinstance(given, list | tuple):
        is_named = given and (hasattr(given[0], "iloc") or hasattr(given[0], "_fields"))
        return [in_order(row, wanted, may_rename) for row in given] if is_named else given
    labels = _labels(given)
    has_levels = getattr(getattr(given, "columns", None), "nlevels", 1) > 1
    places = _core.column_places(labels, wanted, may_rename or has_levels) if labels else None
    if places is None:
        # Levels of a MultiIndex may hold the names, in an order that position would get wrong.
        if has_levels:
            raise InputError(
                f"the table has several rows of names; give it one, with {wanted[0]!r}"
            )
        return given
    if hasattr(given, "iloc"):
        return given.iloc[:, places] if given.ndim == 2 else given.iloc[places]
    return given[[labels[place] for place in places]]


def _field_names(fields: Sequence[str], wanted: Sequence[str]) -> Sequence[str]:
    """A named tuple's fields. `_2` is how `itertuples` writes a name that is no identifier."""
    if len(fields) != len(wanted):
        return fields
    pairs = enumerate(zip(fields, wanted, strict=True))
    return [
        name if own == f"_{i}" and (iskeyword(name) or not name.isidentifier()) else own
        for i, (own, name) in pairs
    ]


def by_either_names(table: Any, columns: Sequence[str] | None, arguments: Sequence[str]) -> Any:
    """`table` in order, by the names of the examples' `columns` or by those of the `arguments`."""
    labels = set(_labels(table))
    if columns and (labels >= set(columns) or not labels >= set(arguments)):
        return in_order(table, columns)
    return in_order(table, arguments)


def cells(shapes: Mapping[str, Shape | None]) -> dict[str, Shape]:
    """`shapes`, if they are of several arguments of one number each, which name their columns."""
    single = {name: own for name, own in shapes.items() if own is not None and math.prod(own) == 1}
    return single if len(single) == len(shapes) > 1 else {}


def calls_of_cells(table: Any, shapes: Mapping[str, Shape]) -> list[list[Array]]:
    """A call for each row of `table`, which has a column for each argument, in their order."""
    rows = named_array("the table", table)
    if rows.shape[1] != len(shapes) or not len(rows):
        raise InputError(
            f"the table has {len(rows)} rows of {rows.shape[1]} columns, "
            f"but the model takes rows of {', '.join(shapes)}"
        )
    return [[row[i : i + 1].reshape(own) for i, own in enumerate(shapes.values())] for row in rows]
