"""What a user says about an argument: its role, and its shape where there is no example."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ringfold.errors import InputError

Role: TypeAlias = Literal["encrypted", "message", "plaintext", "static"]
Shape: TypeAlias = tuple[int, ...]


class _NoValue:
    """Stands for a value that was not given, since None is a value."""


NO_VALUE: Any = _NoValue


@dataclass(frozen=True)
class InputSpec:
    """An argument's role, with its shape or, if it is static, its value."""

    role: Role
    shape: Shape | None = None
    value: Any = NO_VALUE

    def __repr__(self) -> str:
        if self.value is not NO_VALUE:
            return f"{self.role}({self.value!r})"
        return f"{self.role}({'' if self.shape is None else f'shape={self.shape}'})"


Inputs: TypeAlias = Mapping[str, InputSpec] | Sequence[InputSpec] | None


def encrypted(shape: int | Sequence[int] | None = None, *, slots: int | None = None) -> InputSpec:
    """Declares a secret argument. `slots=n` means `shape=(n,)`; examples make both needless."""
    return InputSpec("encrypted", _shape(shape, slots))


def message(shape: int | Sequence[int] | None = None, *, slots: int | None = None) -> InputSpec:
    """Declares a public argument: the server sees it, and it may differ from call to call."""
    return InputSpec("message", _shape(shape, slots))


def plaintext(shape: int | Sequence[int] | None = None, *, slots: int | None = None) -> InputSpec:
    """Declares a public argument whose type in the Program is a plaintext."""
    return InputSpec("plaintext", _shape(shape, slots))


def static(value: Any = NO_VALUE) -> InputSpec:
    """Declares a Python value that is fixed while tracing. Without `value`, the call gives it."""
    return InputSpec("static", value=value)


def _shape(shape: Any, slots: int | None) -> Shape | None:
    if shape is not None and slots is not None:
        raise InputError("give shape= or slots=, not both")
    given = slots if shape is None else shape
    if given is None:
        return None
    try:
        extents = tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))
    except TypeError:
        extents = (0,)
    if 0 in extents or any(extent < 0 for extent in extents):
        raise InputError(f"a shape is made of positive whole numbers, and {given!r} is not")
    return extents


def by_name(inputs: Inputs, names: Sequence[str]) -> dict[str, InputSpec]:
    """The declarations in `inputs`, which may also be listed in the order of `names`."""
    if isinstance(inputs, Sequence) and len(inputs) <= len(names):
        inputs = dict(zip(names, inputs, strict=False))
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"inputs= maps arguments ({', '.join(names)}) to their declarations")
    for name, spec in (inputs or {}).items():
        if not isinstance(spec, InputSpec):
            raise InputError(
                f"the input {name!r} is declared as {spec!r}; "
                "use rf.encrypted(), rf.message(), rf.plaintext() or rf.static(value)"
            )
    return dict(inputs or {})
