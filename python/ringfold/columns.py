"""The names of a table's columns, which a model keeps from its examples.

Features in another order give a wrong answer that nothing later can notice, so a table that has
names is matched by them.
"""

from collections.abc import Sequence
from typing import Any

from ringfold.errors import InputError


def names_of(table: object) -> list[str] | None:
    """The names of a data frame's columns, if they are texts that tell them apart."""
    names = list(getattr(table, "columns", ())) if hasattr(table, "__array__") else []
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_names else None


def in_order(table: Any, wanted: Sequence[str]) -> Any:
    """The `wanted` columns of `table`. One without those names is taken by position."""
    names = names_of(table) or []
    lacking = [name for name in wanted if name not in names]
    if not lacking:
        return table[list(wanted)]
    for place, name in enumerate(wanted):
        if name in names and names.index(name) != place:
            raise InputError(
                f"the model's column {place + 1} is {name!r}, which the table has elsewhere; "
                f"to be matched by name, it also needs {', '.join(map(repr, lacking))}"
            )
    return table
