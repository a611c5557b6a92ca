"""Pipelines of Ringfold's passes and the user's own."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, overload

import numpy as np

from ringfold import _core
from ringfold._core import Compilation, Pass, Program
from ringfold.arrays import as_array, holds_numbers
from ringfold.capture.result import CaptureResult
from ringfold.errors import InputError
from ringfold.ir import Rule, rewrite
from ringfold.reports import Diagnostic, PassResult


class NamedPass(Protocol):
    """A pass. It may assume a valid Program, and must leave a valid one."""

    @property
    def name(self) -> str:
        """Its name in pipelines and reports."""

    def run(self, compilation: Compilation, /) -> Any:
        """Edits `compilation`, and returns a PassResult, a Program, a count of changes or None."""


PassLike: TypeAlias = str | NamedPass | Callable[[Compilation], Any] | Rule


@dataclass(frozen=True)
class _FunctionPass:
    name: str
    function: Callable[[Compilation], Any]

    def run(self, compilation: Compilation) -> Any:
        return self.function(compilation)


def _is_rule(function: Callable[..., Any]) -> bool:
    """Whether `function` needs two arguments, as a rule does, where a pass takes one."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    return 2 == sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )


def _named(given: Any) -> NamedPass:
    if isinstance(given, str):
        return Pass(given.strip())
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class; a pipeline takes an instance of it")
    name = getattr(given, "name", None) or getattr(given, "__name__", type(given).__name__)
    if callable(getattr(given, "run", None)):
        named: NamedPass = given if hasattr(given, "name") else _FunctionPass(name, given.run)
        return named
    if callable(given) and _is_rule(given):
        return _FunctionPass(name, lambda compilation: rewrite(compilation.program, given))
    if callable(given):
        return _FunctionPass(name, given)
    raise InputError(
        f"a pass is a name, a function, or an object with name and run; found {type(given).__name__}"
    )


def _steps(given: Any) -> Sequence[NamedPass]:
    is_default = isinstance(given, str) and given.strip() == "default"
    return _core.default_passes() if is_default else [_named(given)]


def _apply(step: NamedPass, compilation: Compilation) -> PassResult:
    """Runs a Python pass for the native pipeline, and leaves its Program in `compilation`."""
    result = step.run(compilation)
    if isinstance(result, Compilation):
        if result is not compilation:
            compilation.material_bindings.update(result.material_bindings)
        result = result.program
    if result is None or isinstance(result, Program):
        result = PassResult(result)
    elif isinstance(result, int):
        result = PassResult.changed(result)
    elif not isinstance(result, PassResult):
        raise InputError(
            f"the pass {step.name!r} returned {type(result).__name__}; "
            "return a PassResult, a Program, a count of changes or None"
        )
    if result.program is not None:
        compilation.program = result.program
    remarks = (Diagnostic(one) if isinstance(one, str) else one for one in result.diagnostics)
    checked: PassResult = replace(result, diagnostics=tuple(remarks))
    return checked


def _derived(materials: Mapping[str, Any]) -> dict[str, Any]:
    """The materials that Ringfold's passes have made."""
    return {symbol: materials[symbol] for symbol in materials if symbol.startswith("ringfold/")}


def _is_same(new: Any, old: Any) -> bool:
    is_numeric = isinstance(old, float | int) or holds_numbers(old)
    return is_numeric and np.array_equal(new, as_array(old), equal_nan=True)


def _rename_changed(
    result: Compilation, before: Mapping[str, Any], shared: Mapping[str, Any]
) -> set[str]:
    """Gives a symbol of its own to each material that a pass changed and the workspace also has.

    The workspace's materials come first in a run, and the source still needs them as they were.
    Returns their old symbols.
    """
    bindings, renamed = result.material_bindings, {}
    for symbol in bindings.keys() & shared.keys():
        new, olds = bindings[symbol], (before.get(symbol), shared[symbol])
        if isinstance(new, np.ndarray | float | int) and not any(
            _is_same(new, old) for old in olds
        ):
            names = (f"ringfold/{symbol}/{count}" for count in itertools.count())
            renamed[symbol] = next(n for n in names if n not in shared and n not in bindings)
    bindings.update({new: bindings[old] for old, new in renamed.items()})
    for op in result.program.walk() if renamed else ():
        if op.name == "fhelium.material.ref" and op.attributes.get("symbol") in renamed:
            op.attributes["symbol"] = renamed[op.attributes["symbol"]]
    return set(renamed)


class Pipeline(Sequence[NamedPass]):
    """An ordered tuple of passes. It never changes: each method returns a new pipeline.

    A pass is the name of one of Ringfold's, an object with `name` and `run(compilation)`, a
    function of the compilation, or a rule `(op, builder)` as `rf.ir.rewrite` takes it. A str of
    names with commas between them is a pipeline too, and the name `default` stands for the default
    pipeline.
    """

    def __init__(self, passes: Iterable[PassLike] | str = ()) -> None:
        if isinstance(passes, str):
            passes = [name for name in passes.split(",") if name.strip()]
        if not isinstance(passes, Iterable):
            raise InputError(f"expected a sequence of passes, found {type(passes).__name__}")
        self._passes = tuple(step for given in passes for step in _steps(given))

    @property
    def passes(self) -> tuple[NamedPass, ...]:
        """The passes, in order."""
        return self._passes

    @property
    def names(self) -> tuple[str, ...]:
        """Their names."""
        return tuple(step.name for step in self._passes)

    def run(self, compilation: Compilation | Program | CaptureResult) -> Compilation:
        """Runs the passes on a copy of `compilation`, and verifies the Program after each.

        The result has one more report for each pass, and the same workspace object, whose
        "materials" gain those that the passes made or changed, under new symbols. The workspace's "parameters", or those of
        its "engine", pin the parameters.
        """
        if isinstance(compilation, Program):
            compilation = Compilation(compilation)
        elif isinstance(compilation, CaptureResult):
            compilation = compilation.compilation
        if not isinstance(compilation, Compilation):
            raise InputError(f"expected a Compilation, found {type(compilation).__name__}")
        materials = compilation.workspace.get("materials", {})
        if not isinstance(materials, MutableMapping):
            return _core.run_passes(self, compilation)
        # The passes see what earlier runs derived, so that they give no symbol a second meaning.
        source = compilation.clone()
        source.material_bindings.update(_derived(materials) | source.material_bindings)
        result = _core.run_passes(self, source)
        changed = _rename_changed(result, source.material_bindings, materials)
        made = _derived(result.material_bindings)
        if derived := {symbol: made[symbol] for symbol in made if symbol not in changed}:
            result.workspace.setdefault("materials", materials).update(derived)
        return result

    def then(self, *passes: PassLike) -> Pipeline:
        """This pipeline with `passes` at its end."""
        return Pipeline((*self, *passes))

    def insert_before(self, name: str, *passes: PassLike) -> Pipeline:
        """This pipeline with `passes` just before the first pass called `name`."""
        index = self._find(name)
        return Pipeline((*self[:index], *passes, *self[index:]))

    def insert_after(self, name: str, *passes: PassLike) -> Pipeline:
        """This pipeline with `passes` just after the first pass called `name`."""
        index = self._find(name) + 1
        return Pipeline((*self[:index], *passes, *self[index:]))

    def replace(self, name: str, *passes: PassLike) -> Pipeline:
        """This pipeline with `passes` in the place of every pass called `name`."""
        self._find(name)
        return Pipeline(new for old in self for new in (passes if old.name == name else (old,)))

    def without(self, name: str) -> Pipeline:
        """This pipeline without any pass called `name`."""
        return self.replace(name)

    def _find(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"there is no pass {name!r} in {self!r}")
        return self.names.index(name)

    @overload
    def __getitem__(self, index: int) -> NamedPass: ...
    @overload
    def __getitem__(self, index: slice) -> Pipeline: ...
    def __getitem__(self, index: int | slice) -> NamedPass | Pipeline:
        return Pipeline(self._passes[index]) if isinstance(index, slice) else self._passes[index]

    def __len__(self) -> int:
        return len(self._passes)

    def __add__(self, others: Iterable[PassLike]) -> Pipeline:
        return self.then(*Pipeline(others))

    def __radd__(self, others: Iterable[PassLike]) -> Pipeline:
        return Pipeline(others).then(*self)

    def __repr__(self) -> str:
        return f"Pipeline({','.join(self.names)!r})"


def default_pipeline() -> Pipeline:
    """The passes that take a Program from any level to CKKS operations with exact states."""
    return Pipeline(_core.default_passes())
