"""The names of a table's columns, which a model keeps from its examples.

Features in another order give a wrong answer that nothing later can notice, so a table that has
names is matched by them, as the command line matches the header of a CSV file.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ringfold.capture.arguments import named_array
from ringfold.capture.declarations import Shape
from ringfold.capture.values import Array
from ringfold.errors import InputError


def _texts(labels: Any) -> list[str] | None:
    names = list(labels)
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_names else None


def names_of(table: object) -> list[str] | None:
    """The names of a data frame's columns, if they are texts that tell them apart."""
    return _texts(getattr(table, "columns", ())) if hasattr(table, "__array__") else None


def _labels(given: Any) -> list[str]:
    """The names in a data frame, or in one of its rows."""
    is_row = getattr(given, "ndim", 0) == 1 and hasattr(given, "iloc")
    return (_texts(given.index) if is_row else names_of(given)) or []


def _plain(name: str) -> str:
    return "".join(c if c.isalnum() else "_" for c in name.strip().lower())


def _found(names: Sequence[str], wanted: Sequence[str]) -> list[str | None]:
    """Each of `wanted` among `names`. Case and punctuation count only among rivals."""
    alike: dict[str, list[str]] = {}
    for name in set(names) - set(wanted):
        alike.setdefault(_plain(name), []).append(name)
    exact = set(names)

    def one(name: str) -> str | None:
        rivals = [name] if name in exact else alike.pop(_plain(name), [])
        return rivals[0] if len(rivals) == 1 else None

    return list(map(one, wanted))


def in_order(table: Any, wanted: Sequence[str]) -> Any:
    """The `wanted` columns of `table`, or of its rows. Without those names they go by position."""
    if isinstance(table, list | tuple):
        return [in_order(row, wanted) if hasattr(row, "iloc") else row for row in table]
    names = _labels(table)
    if not names:
        return table
    found = _found(names, wanted)
    lacking = [name for name, own in zip(wanted, found, strict=True) if own is None]
    if not lacking:
        return table[found]
    for place, own in enumerate(found):
        if own is not None and names.index(own) != place:
            raise InputError(
                f"the model's column {place + 1} is {wanted[place]!r}, which the table has elsewhere; "
                f"to be matched by name, it also needs {', '.join(map(repr, lacking))}"
            )
    return table


def cells(shapes: Mapping[str, Shape | None]) -> dict[str, Shape]:
    """`shapes`, if they are of several arguments of one number each, which name their columns."""
    single = {name: own for name, own in shapes.items() if own is not None and math.prod(own) == 1}
    return single if len(single) == len(shapes) > 1 else {}


def calls_of_cells(table: Any, shapes: Mapping[str, Shape]) -> list[list[Array]]:
    """A call for each row of `table`, which has a column for each argument."""
    rows = named_array("the table", in_order(table, list(shapes)))
    if rows.shape[1] != len(shapes) or not len(rows):
        raise InputError(
            f"the table has {len(rows)} rows of {rows.shape[1]} columns, "
            f"but the model takes rows of {', '.join(shapes)}"
        )
    return [[row[i : i + 1].reshape(own) for i, own in enumerate(shapes.values())] for row in rows]
