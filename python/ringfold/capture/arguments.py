"""Matches calls to a source's parameters, and tells its inputs from its static values."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import numpy as np

from ringfold.arrays import as_array
from ringfold.capture.declarations import NO_VALUE, Inputs, InputSpec, by_name
from ringfold.capture.values import Array, is_torch_module, is_torch_tensor, leaves, map_leaves
from ringfold.errors import InputError

BATCH_HINT = (
    "A bare array of examples is a batch, and is compiled for one row. "
    "If it is one whole argument, pass it in a list: [x]."
)


def signature_of(function: Any) -> inspect.Signature:
    """The signature of a function or of a module's `forward`; `(*args)` where Python has none."""
    try:
        return inspect.signature(function.forward if is_torch_module(function) else function)
    except ValueError:
        return inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL)])


@dataclass(frozen=True)
class Call:
    """One call: a float64 array for each input, and whether torch tensors were given."""

    arrays: list[Array]
    as_torch: bool


class Binder:
    """A signature with its declarations. The items of `*args` are named `args_0`, `args_1`..."""

    def __init__(self, signature: inspect.Signature, inputs: Inputs) -> None:
        self.signature = signature
        self.declared = by_name(inputs, list(signature.parameters))
        self._fixed = {
            name: spec.value for name, spec in self.declared.items() if spec.value is not NO_VALUE
        }

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name. Static ones with a declared value may be left out."""
        given = self._match(args, kwargs)
        named: dict[str, Any] = {}
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                named.update((f"{name}_{i}", item) for i, item in enumerate(given.get(name, ())))
            elif parameter.kind is Parameter.VAR_KEYWORD:
                named.update(sorted(given.get(name, {}).items()))
            elif name in given or name in self._fixed:
                named[name] = given.get(name, self._fixed.get(name))
            elif name in self.declared:
                named[name] = parameter.default
        self.check_declared(list(named))
        return named

    def _match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Binds to the whole signature, or without its static values if that fits better."""
        parameters = self.signature.parameters
        omitted = self._fixed.keys() - kwargs.keys()
        rest = [parameter for name, parameter in parameters.items() if name not in omitted]
        matches, faults = [], []
        for signature in (self.signature, self.signature.replace(parameters=rest)):
            try:
                matches.append(signature.bind(*args, **kwargs).arguments)
            except TypeError as fault:
                faults.append(fault)
        if not matches:
            raise InputError(f"the source takes ({', '.join(parameters)}): {faults[0]}")
        is_shifted = any(
            type(matches[0][name]) is not type(self._fixed[name])
            for name in omitted & matches[0].keys()
        )
        return matches[-1 if is_shifted else 0]

    def check_declared(self, names: Sequence[str]) -> None:
        """Refuses a declaration of anything but `names`."""
        if strays := [repr(name) for name in self.declared if name not in names]:
            known = ", ".join(dict.fromkeys([*self.signature.parameters, *names]))
            raise InputError(f"inputs= names {', '.join(strays)}, but the arguments are: {known}")

    def is_static(self, name: str, value: object) -> bool:
        """Whether `value` is fixed while tracing: it is declared so, or it holds no numbers."""
        if name in self.declared:
            return self.declared[name].role == "static"
        if isinstance(value, str | bytes | bool | None):
            return True
        # An array inside a dict must not turn public because nobody declared it.
        has_array = any(hasattr(leaf, "__array__") for leaf in leaves(value))
        is_data = has_array or isinstance(value, Sequence)
        return not (is_data or hasattr(value, "__float__") or isinstance(value, complex))

    def invoke(self, function: Callable[..., Any], named: Mapping[str, Any]) -> Any:
        """Calls `function` with arguments that are named as `bind` names them."""
        rest = dict(named)
        bound = self.signature.bind_partial()
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                items: list[Any] = []
                while f"{name}_{len(items)}" in rest:
                    items.append(rest.pop(f"{name}_{len(items)}"))
                bound.arguments[name] = tuple(items)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                bound.arguments[name] = rest
            elif name in rest:
                bound.arguments[name] = rest.pop(name)
        return function(*bound.args, **bound.kwargs)


class NameBinder(Binder):
    """The binder of a Program's arguments, whose names need not be Python's identifiers."""

    def __init__(self, names: Sequence[str], inputs: Inputs) -> None:
        super().__init__(inspect.Signature(), by_name(inputs, names))
        self._names = names
        self.check_declared(names)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name."""
        if len(args) > len(self._names) or kwargs.keys() != set(self._names[len(args) :]):
            given = ", ".join([f"{len(args)} by position", *kwargs])
            raise InputError(f"the model takes ({', '.join(self._names)}), and was given {given}")
        return {**dict(zip(self._names, args, strict=False)), **kwargs}


class Arguments:
    """The arguments that a source was captured with. Every later call must have the same."""

    def __init__(self, binder: Binder, specs: dict[str, InputSpec]) -> None:
        self.binder = binder
        self.specs = specs
        self.statics = {name: spec.value for name, spec in specs.items() if spec.role == "static"}
        self.names = [name for name in specs if name not in self.statics]
        # This one knows the static values that the first call gave.
        self._complete = Binder(binder.signature, specs) if self.statics else binder

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The arrays of a call, in the order of the Program's arguments."""
        values = self.values(args, kwargs)
        return Call([*map(named_array, self.names, values)], any(map(holds_torch, values)))

    def values(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """What a call gives for each of the Program's arguments."""
        if not kwargs and len(args) == len(self.names):
            return list(args)
        named = self._complete.bind(args, kwargs)
        for name, value in named.items():
            if name not in self.specs:
                raise InputError(f"{name} was not given when the source was traced; trace it again")
            if name in self.statics and fingerprint(value) != fingerprint(self.statics[name]):
                raise InputError(
                    f"{name} is static, and was traced as {self.statics[name]!r}, not {value!r}; "
                    "compile again, or use @rf.jit"
                )
        return [named.get(name) for name in self.names]

    def invoke(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """Calls `function` with a value for each input, and with the static values."""
        return self.binder.invoke(
            function, self.statics | dict(zip(self.names, inputs, strict=True))
        )


def holds_torch(value: object) -> bool:
    """Whether `value` is a torch tensor, or a list of them."""
    return any(map(is_torch_tensor, leaves(value)))


def named_array(name: str, value: Any) -> Array:
    """`value` in float64, or an error that names it."""
    if value is None:
        raise InputError(f"there is no value for the argument {name}")
    try:
        return as_array(map_leaves(as_array, value) if holds_torch(value) else value)
    except InputError as fault:
        raise InputError(f"{name}: {fault}") from None


def fingerprint(value: Any) -> object:
    """A key that is equal for static values that trace alike."""
    if isinstance(value, np.ndarray) or is_torch_tensor(value):
        array = as_array(value)
        return str(value.dtype), array.shape, array.tobytes()
    if isinstance(value, tuple | list):
        return type(value), tuple(map(fingerprint, value))
    if isinstance(value, dict):
        return dict, fingerprint(list(value.items()))
    if isinstance(value, set):
        return set, frozenset(value)
    if isinstance(value, Hashable):
        return type(value), value
    # Such an object may be changed in place, so its fields count and its identity does not.
    return type(value), fingerprint(vars(value)) if hasattr(value, "__dict__") else repr(value)


def is_batch(examples: object) -> bool:
    """Whether `examples` is a bare array, whose first axis holds rows."""
    return not isinstance(examples, list | tuple | Mapping | None)


def calls_in(examples: Any) -> list[tuple[tuple[Any, ...], Mapping[str, Any]]]:
    """The positional and keyword arguments of each call. A lone tuple or dict is one call."""
    if isinstance(examples, list) and not examples:
        raise InputError("the list of examples is empty")
    return list(map(_split_call, examples if isinstance(examples, list) else [examples]))


def _split_call(call: Any) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    if isinstance(call, Mapping):
        return (), call
    return call if isinstance(call, tuple) else (call,), {}


def batch_array(name: str, examples: Any) -> Array:
    """The rows of a bare array."""
    if not hasattr(examples, "__array__"):
        kind = type(examples).__name__
        is_path = isinstance(examples, str | os.PathLike)
        way_out = "; read the file with pandas.read_csv or numpy.load" if is_path else ""
        raise InputError(
            f"examples must be a list of calls or an array of rows, not a {kind}{way_out}"
        )
    array = named_array(name, examples)
    if not array.shape or not len(array):
        raise InputError(f"{name} has the shape {array.shape}, and so no rows. {BATCH_HINT}")
    return array
