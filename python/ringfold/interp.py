"""One interpreter, many meanings.

An operation's meaning is a method in a table, and tables are chosen by an ordered list of keys.
The key "main" stands for all of Ringfold's own meanings and the workspace's handlers.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ringfold import _core
from ringfold._core import Block, Compilation, Frame, Operation, Profiler, Program, Type
from ringfold.capture import CaptureResult
from ringfold.dialect import Dialect, OperationSpec
from ringfold.errors import ExecutionError, InputError

__all__ = [
    "Frame",
    "Interpreter",
    "InterpreterError",
    "MethodTable",
    "Profiler",
    "ReturnValue",
    "Successor",
    "Tracer",
    "WrapException",
    "YieldValue",
    "impl",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Pattern: TypeAlias = Type | str | type | None
_Tables: TypeAlias = "MethodTable | type[MethodTable] | Dialect | Profiler | Iterable[_Tables]"


InterpreterError = ExecutionError


class WrapException(Exception):
    """From a method: end the run, and have `eval` raise `exception`. Raising that directly does too."""

    def __init__(self, exception: BaseException) -> None:
        super().__init__(exception)
        self.exception = exception


class _Flow:
    """Values that a method passes to somewhere other than its operation's results."""

    def __init__(self, *values: Any) -> None:
        self.values = values

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.values)} values>"


class ReturnValue(_Flow):
    """From a method: leave the function, with `values`."""


class YieldValue(_Flow):
    """From a method: leave the region, and give `values` to the method that ran it."""


class Successor(_Flow):
    """From a method: go to `block`, with `values` as its arguments."""

    def __init__(self, block: Block, *values: Any) -> None:
        super().__init__(*values)
        self.block = block


def impl(operation: str | OperationSpec, *types: _Pattern) -> Callable[[_Function], _Function]:
    """Marks `method(self, interp, frame, op)` as the meaning of an operation.

    `operation` is a name, a spec, "dialect.*" or "*". With `types`, the method is only for
    operations whose first operands match: each is a Type or its text, the name of an open type,
    `int`, `float`, or None for any. The narrowest method of a key wins.

    The method returns a tuple of results, a Successor, a ReturnValue or a YieldValue.
    """
    name = operation.name if isinstance(operation, OperationSpec) else operation
    if not isinstance(name, str):
        raise InputError(f"impl takes an operation's name or spec, found {type(name).__name__}")

    def mark(method: _Function) -> _Function:
        try:
            inspect.signature(method).bind("self", "interp", "frame", "op")
        except TypeError:
            raise InputError(f"the method of {name} must take (self, interp, frame, op)") from None
        vars(method).setdefault("_implements", []).append((name, types))
        return method

    return mark


class MethodTable:
    """A set of methods, marked with `impl`, under one `key`.

    Set `observing` if they only wrap `frame.next()`: an operation that has no other method is then
    reported before the run.
    """

    key = "main"
    observing = False

    def _methods(self) -> Iterator[tuple[str, Sequence[_Pattern], Callable[..., Any]]]:
        for attribute, member in inspect.getmembers(type(self), inspect.isfunction):
            for name, types in getattr(member, "_implements", ()):
                yield name, types, getattr(self, attribute)


@dataclass(frozen=True)
class TraceEvent:
    """One operation that has run, with what it took and what it gave."""

    operation: Operation
    operands: tuple[Any, ...]
    results: tuple[Any, ...]


class Tracer(MethodTable):
    """An overlay that shows each TraceEvent to `watch`, or else keeps them all in `events`."""

    observing = True

    def __init__(self, watch: Callable[[TraceEvent], object] | None = None) -> None:
        self.key = f"tracer {id(self)}"
        self.events: list[TraceEvent] = []
        self._watch = watch or self.events.append

    @impl("*")
    def _trace(self, interp: Interpreter, frame: Frame, op: Operation) -> Any:
        flow = frame.next()
        self._watch(TraceEvent(op, frame.operands, flow if isinstance(flow, tuple) else ()))
        return flow


class Interpreter:
    """Runs Programs with `tables`: method tables, dialects with their tables, and profilers.

    Each operation takes the method under the first of `keys` that has one; a subclass may set
    `keys`. A table under a key before "main" can replace a built-in operation. With an engine in
    the workspace the run is on ciphertexts, and otherwise secrets are plain arrays.
    """

    keys: Sequence[str] = ("main",)

    def __init__(
        self,
        *tables: _Tables,
        keys: Sequence[str] | None = None,
        workspace: Mapping[str, Any] | None = None,
        max_steps: int | None = None,
    ) -> None:
        self.keys = tuple(self.keys if keys is None else keys)
        self.workspace = workspace
        self.max_steps = max_steps
        self._tables: tuple[tuple[str, MethodTable], ...] = ()
        self._profilers: tuple[Profiler, ...] = ()
        self._add(tables)

    def _add(self, given: _Tables, key: str | None = None) -> None:
        if isinstance(given, type) and issubclass(given, MethodTable):
            given = given()
        if isinstance(given, MethodTable):
            self._tables += ((key or given.key, given),)
            if isinstance(given, Tracer):
                self.keys = (given.key, *self.keys)
        elif isinstance(given, Profiler):
            self._profilers += (given,)
        elif isinstance(given, Dialect):
            for own_key, table in given.tables:
                self._add(table, own_key)
        elif isinstance(given, Iterable) and not isinstance(given, str):
            for one in given:
                self._add(one)
        else:
            raise InputError(f"expected a MethodTable or a Dialect, found {type(given).__name__}")

    def overlay(self, *tables: _Tables) -> Interpreter:
        """A copy of this interpreter that asks `tables` before all others, the last one first."""
        other = copy.copy(self)
        other._add(tables)
        added = [table for _, table in other._tables[len(self._tables) :]]
        keys = [f"overlay {len(self._tables) + index}" for index in range(len(added))]
        other._tables = (*self._tables, *zip(keys, added, strict=True))
        other.keys = (*reversed(keys), *self.keys)
        return other

    def eval(
        self,
        program: Program | Operation | Compilation | CaptureResult,
        /,
        *args: Any,
        entry: str | None = None,
    ) -> Any:
        """Runs the function `entry`, and gives its result, or a tuple if it has not just one.

        Every operation that has no method is reported before any is run. A Compilation brings its
        entry and its materials, and its workspace if this interpreter has none. A function of a
        Program is its own entry.
        """
        if isinstance(program, Operation) and program.name == "func.func":
            entry, program = entry or program.symbol_name, program.program
        if isinstance(program, CaptureResult):
            program = program.compilation
        if isinstance(program, Program):
            program = Compilation(program)
        if not isinstance(program, Compilation):
            raise InputError(f"expected a Program or a Compilation, found {type(program).__name__}")
        methods = [
            (key, table.observing, name, types, functools.partial(method, self))
            for key, table in self._tables
            for name, types, method in table._methods()
        ]
        keys = list(dict.fromkeys(self.keys))
        try:
            return _core.interpret(
                program, entry, args, keys, methods, self._profilers, self.workspace, self.max_steps
            )
        except WrapException as wrapped:
            raise wrapped.exception.with_traceback(wrapped.__traceback__) from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with keys {list(self.keys)}>"
