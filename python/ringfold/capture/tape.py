"""The record of one capture: a native `TensorBuilder`, its constants and the calls it keeps."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ringfold import _core
from ringfold.capture.declarations import Shape
from ringfold.capture.element_types import epsilon, is_integral
from ringfold.capture.values import Array
from ringfold.errors import LimitError

_LIBRARIES = frozenset({"ringfold", "torch", "numpy", *sys.stdlib_module_names})
_HELD: ContextVar[list[object] | None] = ContextVar("ringfold_capture", default=None)
MOST_ELEMENTS = 2**28
# The operations that only move elements.
MOVES = set("broadcast concatenate gather pad permute reshape roll slice stack take where".split())
MOVES |= {"sort", "take_along"}
# The operations that give whole numbers, whatever they are given.
JUMPS = set("arg_sort equal greater one_hot round sign".split())


class Place(NamedTuple):
    """A line of the user's code, with the name of the module that runs there."""

    file: str
    line: int
    label: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" ({self.label})" if self.label else "")


def package_of(frame: FrameType) -> str:
    """The package whose code `frame` runs."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_users(frame: FrameType) -> bool:
    """Whether `frame` runs the user's code, and not a library's."""
    package = package_of(frame)
    is_generated = frame.f_code.co_filename == "<string>" and package != "__main__"
    return package not in _LIBRARIES and not is_generated


def user_place() -> Place:
    """The innermost line of the user's code on the stack."""
    frame = sys._getframe()
    while frame.f_back is not None and not is_users(frame):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def user_modules() -> frozenset[str]:
    """The modules of the user's code on the stack."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_users(frame))
    return frozenset(frame.f_globals.get("__name__", "") for frame in frames)


def place_of_fault(fault: BaseException) -> Place:
    """The innermost line of the user's code that `fault` came through."""
    frames = traceback.walk_tb(fault.__traceback__)
    places = [Place(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame)]
    return places[-1] if places else user_place()


def innermost_frame(fault: BaseException) -> FrameType:
    """The frame that raised `fault`."""
    return [frame for frame, _ in traceback.walk_tb(fault.__traceback__)][-1]


def is_users_fault(fault: BaseException) -> bool:
    """Whether the user's own code raised `fault`."""
    return is_users(innermost_frame(fault))


def check_size(shape: Sequence[int], place: Place) -> None:
    """Refuses a tensor that no Program may hold, before memory is spent on it."""
    if (count := math.prod(map(int, shape))) > MOST_ELEMENTS:
        raise LimitError(f"{place}: this takes a tensor of {count} elements; the limit is 2^28")


def is_capturing() -> bool:
    """Whether this thread is inside a source that is being traced."""
    return _HELD.get() is not None


def hold(value: object) -> None:
    """Keeps `value` alive until the capture that is under way, if one is, has ended."""
    if (held := _HELD.get()) is not None:
        held.append(value)


@contextmanager
def capturing() -> Iterator[None]:
    """Marks this thread as inside a source, where a `@jit` function is an ordinary one."""
    token = _HELD.set([])
    try:
        yield
    finally:
        _HELD.reset(token)


@dataclass(frozen=True)
class KeptCall:
    """A call that has no translation, and stands in the Program as `torch.call`."""

    target: str
    place: Place
    is_secret: bool
    shape: Shape
    evaluate: Callable[[Sequence[Array]], Any]


class Step(NamedTuple):
    """What gives one value.

    `detail` is the array of a "constant", the function of a "map", the `KeptCall` of a "call",
    and the attributes of any other operation.
    """

    op: str
    operands: Sequence[_core.TensorValue]
    shape: Shape
    detail: Any


class Integer(NamedTuple):
    """A value that the source holds in an integral type. Unless it `can_wrap`, it fits that."""

    value: _core.TensorValue
    type: str
    place: Place
    can_wrap: bool


class Tape:
    """Adds operations at the user's current line, or at `place` where a graph gives one.

    Attributes:
        steps: What gives each value, in order.
        booleans: The values that the source holds as booleans.
        epsilon: That of the least precise type that the source computes in.
        is_in_rule: Whether a rule is at work, whose own arithmetic is on real numbers.
        intercepted: The modules whose calls of NumPy are intercepted.
    """

    def __init__(self, intercepted: frozenset[str]) -> None:
        self.intercepted = intercepted
        self.builder = _core.TensorBuilder()
        self.place: Place | None = None
        self.kept: list[KeptCall] = []
        self.steps: dict[_core.TensorValue, Step] = {}
        self.integers: list[Integer] = []
        self.booleans: set[_core.TensorValue] = set()
        self.epsilon = epsilon("float64")
        self.is_in_rule = False
        self.is_finished = False
        self._after_calls: set[_core.TensorValue] = set()
        self._names: dict[int, str] = {}
        # An entry holds its array, so that the id is not used again.
        self._constants: dict[int, tuple[object, Array, _core.TensorValue]] = {}

    def locate(self) -> Place:
        """Sets the builder's location, and returns it."""
        place = self.place or user_place()
        self.builder.set_location(*place)
        return place

    def name(self, array: object, name: str) -> None:
        """Suggests the symbol for the material of `array`, which the caller keeps alive."""
        self._names.setdefault(id(array), name)

    def note_type(
        self, value: _core.TensorValue, name: str, place: Place, can_wrap: bool = True
    ) -> None:
        """Notes that the source holds `value` in the element type `name`."""
        self.epsilon = max(self.epsilon, epsilon(name))
        if name == "bool":
            self.booleans.add(value)
        if is_integral(name):
            is_computed = can_wrap and self.steps[value].op != "call"
            self.integers.append(Integer(value, name, place, is_computed))

    def follows_call(self, value: _core.TensorValue) -> bool:
        """Whether `value` depends on a kept call."""
        return value in self._after_calls

    def _add(
        self, value: _core.TensorValue, op: str, operands: Sequence[_core.TensorValue], detail: Any
    ) -> _core.TensorValue:
        self.steps.setdefault(value, Step(op, operands, self.builder.shape(value), detail))
        if op == "call" or not self._after_calls.isdisjoint(operands):
            self._after_calls.add(value)
        return value

    def input(self, name: str, role: str, shape: Shape) -> _core.TensorValue:
        """Adds an argument."""
        return self._add(self.builder.input(name, role, shape), "input", (), None)

    def constant(self, source: object, array: Array) -> _core.TensorValue:
        """A snapshot of `array`, which holds the numbers of `source`; one for all its uses."""
        if array.ndim == 0:
            return self._add(self.builder.number(float(array)), "constant", (), float(array))
        known = self._constants.get(id(source))
        if known is None or not np.array_equal(known[1], array):
            copy = array.copy()
            value = self.table(self._names.get(id(source), "constant"), copy)
            known = self._constants[id(source)] = source, copy, value
        return known[2]

    def table(self, name: str, array: Any) -> _core.TensorValue:
        """Adds `array`, which nothing may change afterwards."""
        return self._add(self.builder.constant(name, array), "constant", (), array)

    def map(
        self, name: str, function: Callable[[Array], Any], operand: _core.TensorValue
    ) -> _core.TensorValue:
        """Adds `function` of each element."""
        return self._add(self.builder.map(name, function, operand), "map", [operand], function)

    def apply(
        self, op: str, operands: Sequence[_core.TensorValue], attributes: Mapping[str, Any]
    ) -> _core.TensorValue:
        """Adds a tensor operation. A "call" is the latest of `kept`."""
        if op != "call":
            attributes = {name: np.asarray(value).tolist() for name, value in attributes.items()}
        value = self.builder.apply({"op": op, **attributes}, operands)
        return self._add(value, op, operands, self.kept[-1] if op == "call" else attributes)
