"""Users' values: telling tensors without importing torch, and the nesting of results."""

from __future__ import annotations

import collections
import copy
import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


def is_torch_tensor(value: object) -> bool:
    """Whether `value` is a `torch.Tensor`."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_torch_module(value: object) -> bool:
    """Whether `value` is a `torch.nn.Module`."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def runnable(source: Callable[..., Any]) -> Callable[..., Any]:
    """`source`, or the module of a `torch.export.ExportedProgram`, which cannot be called itself."""
    exported = getattr(sys.modules.get("torch.export"), "ExportedProgram", ())
    held: Any = source
    return held.module() if isinstance(source, exported) else source


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` of each leaf, through tuples, lists, dicts and dataclasses."""
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        if hasattr(tree, "n_fields"):  # What torch.max(x, dim) and its like return.
            return type(tree)(items)
        if hasattr(tree, "_fields"):
            return type(tree)(*items)
        return items if isinstance(tree, list) else tuple(items)
    if isinstance(tree, dict):
        mapping = copy.copy(tree)
        for key, item in tree.items():
            mapping[key] = map_leaves(function, item)
        return mapping
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        record = copy.copy(tree)
        for field in dataclasses.fields(tree):
            object.__setattr__(record, field.name, map_leaves(function, getattr(tree, field.name)))
        return record
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """The leaves of `tree`, in order."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


class Structure:
    """How a source nests its results. `None` and strings are part of it, and are no results."""

    def __init__(self, results: Any) -> None:
        self._template = map_leaves(lambda leaf: ... if _is_result(leaf) else leaf, results)

    @staticmethod
    def flatten(results: Any) -> list[Any]:
        """The results in order."""
        return [leaf for leaf in leaves(results) if _is_result(leaf)]

    def rebuild(self, arrays: Iterable[Array], as_torch: bool) -> Any:
        """`arrays` nested as the source nests them."""
        # Results that were loaded may reach a process that has no torch.
        torch = sys.modules.get("torch") if as_torch else None
        rest = iter(arrays) if torch is None else map(torch.from_numpy, arrays)
        return map_leaves(lambda leaf: next(rest) if leaf is ... else leaf, self._template)

    def to_json(self) -> Any:
        """The nesting as plain data."""
        return _describe(self._template)

    @classmethod
    def from_json(cls, stored: Any, results: int) -> Structure:
        """Reads `to_json`, which must have a place for each of `results`."""
        template = _restore(stored)
        if len(cls.flatten(template)) != results:
            raise ValueError("it has other results than the model")
        return cls(template)


def _describe(tree: Any) -> Any:
    if dataclasses.is_dataclass(tree):
        named = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    elif isinstance(tree, tuple) and hasattr(tree, "__match_args__"):
        named = dict(zip(tree.__match_args__, tree, strict=True))
    elif isinstance(tree, tuple | list):
        return ["tuple" if isinstance(tree, tuple) else "list", [*map(_describe, tree)]]
    elif isinstance(tree, dict):
        keys = [key if isinstance(key, str | int | None) else str(key) for key in tree]
        return ["dict", [*map(_describe, tree.values())], keys]
    else:
        return ["result"] if tree is ... else ["constant", tree]
    return ["record", [*map(_describe, named.values())], [*named], type(tree).__name__]


def _restore(stored: Any) -> Any:
    match stored:
        case ["result"]:
            return ...
        case ["constant", str() | None as constant]:
            return constant
        case ["tuple", items]:
            return tuple(map(_restore, items))
        case ["list", items]:
            return [*map(_restore, items)]
        case ["dict", items, keys]:
            return dict(zip(keys, map(_restore, items), strict=True))
        case ["record", items, fields, str() as name]:
            # namedtuple renames every field that is no plain identifier.
            make: Any = collections.namedtuple
            record = make(name if name.isidentifier() else "Results", fields, rename=True)
            return record(*map(_restore, items))
    raise ValueError("it has an unknown kind of result")


def _is_result(leaf: object) -> bool:
    return not isinstance(leaf, str | None)
