"""How a user's call becomes calls of a Program and back, and how that is kept in a model's files.

The stored form is plain JSON. Reading it imports nothing, so a named tuple or a dataclass comes
back as a named tuple of the same name and fields.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.batches import Rows
from ringfold.capture.arguments import Arguments, Call, fingerprint, holds_torch, named_array
from ringfold.capture.declarations import Shape
from ringfold.capture.element_types import fits, limits
from ringfold.capture.values import Array, Structure
from ringfold.columns import by_either_names, calls_of_cells, cells, in_order, is_frame
from ringfold.errors import InputError, RangeError
from ringfold.methods import Methods
from ringfold.tables import Table


class StoredArguments:
    """The arguments of a loaded model. Static ones are known by a hash, and may be left out."""

    def __init__(self, order: Sequence[str], statics: Mapping[str, str | None]) -> None:
        self._order, self._statics = order, statics
        self.names = [name for name in order if name not in statics]

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The arrays of a call, in the order of the Program's arguments."""
        values = self.values(args, kwargs)
        return Call([*map(named_array, self.names, values)], any(map(holds_torch, values)))

    def values(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """What a call gives for each of the Program's arguments."""
        positions = [name for name in self.names if name not in kwargs]
        if len(args) != len(positions):
            positions = [name for name in self._order if name not in kwargs]
        if len(args) > len(positions) or not kwargs.keys() <= set(self._order):
            given = ", ".join([f"{len(args)} by position", *kwargs])
            raise InputError(f"the model takes ({', '.join(self._order)}), and was given {given}")
        named = {**dict(zip(positions, args, strict=False)), **kwargs}
        for name, digest in self._statics.items():
            if name in named and (digest is None or _digest(named[name]) != digest):
                raise InputError(
                    f"{name} is static, and is not known to have been compiled as {named[name]!r}; "
                    "leave it out, or compile again"
                )
        return [named.get(name) for name in self.names]


def _digest(value: Any) -> str | None:
    """A hash of a static value, unless its text has an address and so differs between processes."""
    text = repr(fingerprint(value))
    return None if " at 0x" in text else hashlib.sha256(text.encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class Convention:
    """How a user's call becomes calls of the Program, and their results the user's result.

    Attributes:
        rows: Set where the model always takes a batch.
        optional_rows: Set where a batch is taken, or given back, in place of one call.
        columns: The names of the examples' columns, if they were a table.
        cell_shapes: The arguments, if each is one number, so that a table can give them all.
        integer_types: The type of each argument in which the source treats fractions otherwise.
        table: What turns text and missing values into numbers, for a model of a table.
        shapes: The shape of each argument of such a model.
        methods: What the source offers beside a call.
    """

    arguments: Arguments | StoredArguments
    structure: Structure | None
    rows: Rows | None
    optional_rows: Rows | None = None
    columns: Sequence[str] | None = None
    cell_shapes: Mapping[str, Shape] = field(default_factory=dict)
    integer_types: Mapping[str, str] = field(default_factory=dict)
    table: Table | None = None
    shapes: Sequence[Shape] = ()
    methods: Methods = field(default_factory=Methods)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The arrays of a call, whose columns are matched by name."""
        if self.columns:
            ordered = in_order if self.table is None else self.table.in_order
            args = [ordered(each, self.columns) for each in args]
            kwargs = {name: ordered(each, self.columns) for name, each in kwargs.items()}
        if self.table is None:
            return self.arguments.call(args, kwargs)
        values = self.arguments.values(args, kwargs)
        for value in values:
            self.methods.check_types(value, self.table)
        arrays = map(named_array, self.arguments.names, self.table.arguments(values, self.shapes))
        return Call([*arrays], any(map(holds_torch, values)))

    def cell_calls(self, rows: Any) -> list[list[Array]]:
        """A call for each of `rows`, which have a column for each argument, in their order."""
        numbers = rows if self.table is None else self.table.numbers(rows)
        return calls_of_cells(numbers, self.cell_shapes)

    def has_cells(self, given: Any) -> bool:
        """Whether `given` holds rows with a column for each argument."""
        is_matrix = self.table is not None and getattr(given, "ndim", None) == 2
        return bool(self.cell_shapes) and (is_frame(given) or is_matrix)

    def calls(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[list[Array]], bool, bool]:
        """The calls of the Program, whether they are rows, and whether torch tensors were given."""
        if len(args) == 1 and not kwargs and self.has_cells(args[0]):
            ordered = by_either_names(args[0], self.columns, list(self.cell_shapes))
            return self.cell_calls(ordered), True, False
        call = self.call(args, kwargs)
        for name, array in zip(self.arguments.names, call.arrays, strict=True):
            if name in self.integer_types and not fits(array, self.integer_types[name]):
                raise InputError(
                    f"{name} was traced as {self.integer_types[name]}, and holds other numbers, "
                    "which the source treats differently; compile with examples of their type"
                )
        if self.rows is not None:
            return self.rows.split(*call.arrays), True, call.as_torch
        rows = self.optional_rows if len(call.arrays) == 1 else None
        if rows is not None and (calls := rows.split_if_batch(*call.arrays)):
            return calls, True, call.as_torch
        return [call.arrays], False, call.as_torch

    def result(self, outputs: Sequence[Sequence[Array]], has_rows: bool, as_torch: bool) -> Any:
        """The result. A Program without a Python source gives one array, or a tuple of them."""
        if not outputs:
            raise InputError("these are the results of no call")
        if self.rows is not None:
            arrays = self.rows.join(outputs)
        elif not has_rows and len(outputs) == 1:
            arrays = [*map(np.asarray, outputs[0])]
        elif self.optional_rows is not None:
            arrays = self.optional_rows.join(outputs)
        elif self.cell_shapes:
            name, shape = next(iter(self.cell_shapes.items()))
            arrays = Rows(name, shape, shape[1:]).join(outputs)
        else:
            arrays = [np.stack(results) for results in zip(*outputs, strict=True)]
        if self.methods.hides_last:
            arrays = arrays[:-1]
        structure = self.structure or Structure(arrays[0] if len(arrays) == 1 else tuple(arrays))
        return structure.rebuild(arrays, as_torch)

    @contextmanager
    def shaping_refusals(self, has_rows: bool, as_torch: bool) -> Iterator[None]:
        """Gives the accepted results in a `RangeError` the form that `result` gives."""
        try:
            yield
        except RangeError as refusal:
            # A callback's own error passes through here too, and has its form already.
            if outputs := vars(refusal).pop("_outputs", None):
                refusal.results = self.result(outputs, has_rows, as_torch)
            raise

    @classmethod
    def of_client_file(cls, plan: _core.Plan) -> Convention:
        """As `of_plan`, but a public argument takes only the table's column of the same name."""
        own = cls.of_plan(plan)
        pairs = zip(plan.inputs, own.columns or (), strict=False)
        is_other = any(it.is_public and it.name.lower() != name.lower() for it, name in pairs)
        return replace(own, columns=None) if own.cell_shapes and is_other else own

    @classmethod
    def of_plan(cls, plan: _core.Plan) -> Convention:
        """The convention in a loaded plan. Without one, a model takes one call or a batch."""
        names = [each.name for each in plan.inputs]
        shape: Shape = plan.inputs[0].shape if names else ()
        single = cells({each.name: each.shape for each in plan.inputs})
        table, shapes = Table.from_json(plan.table), [each.shape for each in plan.inputs]
        methods = Methods.of_table(table)
        try:
            stored = json.loads(plan.convention or "{}")
            columns = table.names if table is not None and len(names) == 1 else None
            columns = [*map(str, stored["columns"])] if "columns" in stored else columns
            # The command line notes the columns, and nothing else.
            if set(stored) <= {"columns"}:
                row = shape[1:] if len(shape) > 1 and shape[0] == 1 else shape
                optional = Rows(names[0], shape, row) if names else None
                plain = cls(StoredArguments(names, {}), None, None, optional, columns, single)
                return replace(plain, table=table, shapes=shapes, methods=methods)
            if "methods" in stored:
                methods = Methods.from_json(stored["methods"], len(plan.output_shapes))
            arguments = StoredArguments([*map(str, stored["order"])], dict(stored["statics"]))
            structure = rows = None
            if stored["results"] is not None:
                structure = Structure.from_json(stored["results"], len(plan.output_shapes))
            if stored["rows"] is not None:
                (name,) = arguments.names
                sizes = [*map(math.prod, plan.output_shapes)]
                rows = Rows.from_json(stored["rows"], name, shape, sizes)
            integer_types = dict(stored.get("integer_types", {}))
            for name in integer_types.values():
                limits(name)
            if len(arguments.names) != len(names):
                raise ValueError("it has other arguments than the model")
            # Otherwise a secret that is given by its name could take a public argument's place.
            if arguments.names != names and any(each.is_public for each in plan.inputs):
                raise ValueError("it names the arguments otherwise than the model")
        except (KeyError, IndexError, TypeError, ValueError) as fault:
            raise InputError(f"the file's calling convention is malformed: {fault!r}") from None
        own = cls(arguments, structure, rows, None, columns, single, integer_types)
        return replace(own, table=table, shapes=shapes, methods=methods)


def stored_form(
    arguments: Arguments,
    structure: Structure | None,
    rows: Rows | None,
    columns: Sequence[str] | None,
    integer_types: Mapping[str, str],
    methods: Methods | None = None,
) -> str:
    """The JSON that `Convention.of_plan` reads. It holds no static value, only their hashes."""
    return json.dumps(
        {
            "order": list(arguments.specs),
            "statics": {name: _digest(value) for name, value in arguments.statics.items()},
            "results": None if structure is None else structure.to_json(),
            "rows": None if rows is None else rows.to_json(),
        }
        | ({"columns": columns} if columns else {})
        | ({"integer_types": integer_types} if integer_types else {})
        | ({} if methods is None else {"methods": methods.to_json()})
    )
