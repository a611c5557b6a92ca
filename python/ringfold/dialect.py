"""Dialects and operation specs that a user defines."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar, overload

if TYPE_CHECKING:
    from ringfold._core import Operation
    from ringfold.interp import MethodTable

_Table = TypeVar("_Table", bound="type[MethodTable]")


@dataclass(frozen=True)
class OperationSpec:
    """What is known of an operation, apart from how it runs. A count of None admits any number.

    Passes remove and merge only operations whose effect is "pure". The traits are "terminator",
    "isolated", "commutative" and "graph". `verifier(op)` is part of structural verification, and
    `validator(op)` of readiness; each returns what is wrong, or None. Readiness also checks the
    roles, of which the last stands for all further values: "any", "encrypted", "public",
    "plaintext", "key", "residues", "group" or "index".
    """

    name: str
    operands: int | None = None
    results: int | None = None
    effect: Literal["pure", "rng-write", "mutation", "opaque"] = "opaque"
    family: str = "extension"
    summary: str = ""
    regions: int | None = 0
    traits: tuple[str, ...] = ()
    verifier: Callable[[Operation], str | None] | None = None
    validator: Callable[[Operation], str | None] | None = None
    operand_roles: tuple[str, ...] = ()
    result_roles: tuple[str, ...] = ()


class Dialect:
    """A namespace with its operations, its open types and its method tables.

    Names are written in full, as in "my.twice". A Program learns of a dialect through `dialects=`
    or `Program.register`, and an Interpreter takes it for its tables.
    """

    def __init__(
        self, name: str, operations: Iterable[OperationSpec] = (), types: Iterable[str] = ()
    ) -> None:
        self.name = name
        self.operations = tuple(operations)
        self.types = tuple(types)
        self.tables: list[tuple[str, type[MethodTable]]] = []

    @overload
    def register(self, table: _Table, /, *, key: str | None = None) -> _Table: ...
    @overload
    def register(self, /, *, key: str | None = None) -> Callable[[_Table], _Table]: ...
    def register(
        self, table: _Table | None = None, /, *, key: str | None = None
    ) -> _Table | Callable[[_Table], _Table]:
        """A class decorator that adds a MethodTable under `key`, or else under its own."""

        def add(table: _Table) -> _Table:
            self.tables.append((key or table.key, table))
            return table

        return add if table is None else add(table)

    def __repr__(self) -> str:
        return f"<Dialect {self.name} of {len(self.operations)} operations>"
