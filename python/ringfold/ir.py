"""The Program: its text, its editing, its dialects and its analyses."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias

from ringfold import _core
from ringfold._core import (
    Attribute,
    Block,
    Builder,
    Location,
    Operation,
    Program,
    Type,
    Value,
    analyze_evaluation_key_requirements,
    analyze_requirements,
    analyze_value_states,
    inventory_program,
    value_type,
)
from ringfold.capture.declarations import encrypted
from ringfold.dialect import Dialect, OperationSpec
from ringfold.errors import InputError, LimitError
from ringfold.reports import PassResult

__all__ = [
    "DEFAULT_OPERATION_SPECS",
    "Attribute",
    "Block",
    "Builder",
    "Dialect",
    "Location",
    "Operation",
    "OperationSpec",
    "Program",
    "Type",
    "Value",
    "analyze_evaluation_key_requirements",
    "analyze_requirements",
    "analyze_value_states",
    "inventory_program",
    "load",
    "parse",
    "rewrite",
    "value_role",
    "value_type",
]

parse = Program.parse
load = Program.load

DEFAULT_OPERATION_SPECS: Mapping[str, OperationSpec] = MappingProxyType(_core.operation_specs())
"""The spec of every built-in operation, by name."""

Rule: TypeAlias = Callable[[Operation, Builder], Value | Operation | Sequence[Value] | bool | None]


def value_role(value: Value) -> str | None:
    """The role of `value`, or None for a type that has none."""
    if not isinstance(value, Value):
        raise InputError(f"expected a Value, found {type(value).__name__}")
    return value.role


def _shaped(source: object, entry: str, shapes: object) -> _core.Compilation:
    """A copy of `source` whose arguments have `shapes`, for `Engine.evaluation_keys`."""
    if isinstance(source, Program):
        source = _core.Compilation(source, entry=entry)
    if not isinstance(source, _core.Compilation) or not isinstance(shapes, Mapping):
        raise InputError("shapes= maps the arguments of a Program or a Compilation to their shapes")
    copy = source.clone()
    values = copy.program.function(copy.entry).regions[0][0].arguments
    named = {each.name: value for each, value in zip(copy.arguments, values, strict=True)}
    for name, shape in shapes.items():
        if name not in named:
            raise InputError(f"shapes= names {name!r}, but the arguments are: {', '.join(named)}")
        named[name].type = named[name].type.with_state(shape=[*(encrypted(shape).shape or ())])
    copy.program.update_signatures()
    return copy


class Attributes(MutableMapping[str, Any]):
    """An operation's attributes or properties. Setting and deleting edit the Program.

    Values are as in `Attribute.value`. A list or a dict that is read is a copy.
    """

    def __init__(self, operation: Operation, properties: bool) -> None:
        self._operation = operation
        self._properties = properties

    @property
    def exact(self) -> dict[str, Attribute]:
        """Every entry as it is written, with its type."""
        return self._operation._entries(self._properties)

    def __getitem__(self, key: str) -> Any:
        return self.exact[key].value

    def __setitem__(self, key: str, value: Any) -> None:
        self._operation._store(self._properties, key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self.exact:
            raise KeyError(key)
        self._operation._store(self._properties, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.exact)

    def __len__(self) -> int:
        return len(self.exact)

    def __repr__(self) -> str:
        return repr(dict(self))


def rewrite(program: Program, *rules: Rule, max_rounds: int = 32) -> PassResult:
    """Applies `rules` to every operation of `program`, in place, until none matches.

    `rule(op, builder)` gets a builder that stands before `op`. It returns None or False if it does
    not match, the values or the operation that replace `op`, or True if it has made its own edits.
    """
    if not isinstance(program, Program):
        raise InputError(f"rewrite takes a Program, such as compilation.program, not {program!r}")
    changes = 0
    for _ in range(max_rounds):
        before = changes
        for op in program.walk()[1:]:
            for rule in rules:
                if op.is_erased:
                    break
                outcome = rule(op, Builder.before(op))
                if outcome is None or outcome is False:
                    continue
                if outcome is not True:
                    op.replace_with(outcome)
                changes += 1
        if changes == before:
            return PassResult.changed(changes, program)
    raise LimitError(f"the rules still match after {max_rounds} rounds; one may undo another")
