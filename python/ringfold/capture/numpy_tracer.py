"""Traces a function of operators and NumPy functions by calling it on `Traced` values."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ringfold.capture.arguments import Arguments, named_array
from ringfold.capture.element_types import element_type, is_integral
from ringfold.capture.examples import Examples
from ringfold.capture.interception import Interception
from ringfold.capture.recording import Observer
from ringfold.capture.tape import Place, Tape, is_users
from ringfold.capture.traced import Traced
from ringfold.capture.values import Structure


class NumpyTracer:
    """A source that takes NumPy arrays: of the examples' types, or else all of float64."""

    frontend = "numpy"

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, examples: Examples, as_given: bool
    ) -> None:
        self._function, self._arguments, self._as_given = function, arguments, as_given
        self._numbers = [
            type(value) if as_given and type(value) in (int, float) else None
            for value in examples.first
        ]
        self.types: Sequence[str] = [self._type(name) for name in examples.types]

    @classmethod
    def choices(
        cls, function: Callable[..., Any], arguments: Arguments, examples: Examples
    ) -> list[NumpyTracer]:
        """The ways to call the source. Each is for a source that fails in those before it."""
        return [cls(function, arguments, examples, as_given) for as_given in (True, False)]

    def _type(self, name: str | None) -> str:
        is_known = is_integral(name) or name in ("float16", "float32")
        return str(name) if self._as_given and is_known else "float64"

    def record(
        self, tape: Tape, inputs: Sequence[Traced], observe: Observer | None
    ) -> tuple[list[Any], Structure, None]:
        """Traces the source onto `tape`: its results and their nesting. There is no other graph."""
        for x, name, number in zip(inputs, self.types, self._numbers, strict=True):
            x.dtype, x.is_number, x.is_array = np.dtype(number or name), bool(number), not number
            tape.note_type(x.value, x.dtype.name, tape.locate(), can_wrap=False)
        if tape.intercepted:
            intercept = Interception(tape.intercepted)
            arguments = copy.copy(self._arguments)
            arguments.statics = intercept(arguments.statics)
            with _observing_lines(observe):
                results = intercept.original(arguments.invoke(intercept(self._function), inputs))
        else:
            results = self.call(inputs, observe)
        return Structure.flatten(results), Structure(results), None

    def convert(self, values: Sequence[Any]) -> list[Any]:
        """Copies of `values`, as arrays. Python's numbers stay what they are."""

        def converted(name: str, traced_type: str, value: Any) -> Any:
            if self._as_given and type(value) in (int, float):
                return value
            own = self._type(element_type(value))
            dtype = own if is_integral(own) or is_integral(traced_type) else traced_type
            is_own = isinstance(value, np.ndarray) and value.dtype.name == dtype
            return np.array(value if is_own else named_array(name, value), dtype, subok=True)

        return [*map(converted, self._arguments.names, self.types, values)]

    def call(self, values: Sequence[Any], observe: Observer | None = None) -> Any:
        """The source's own results."""
        with _observing_lines(observe):
            return self._arguments.invoke(self._function, values)


@contextmanager
def _observing_lines(observe: Observer | None) -> Iterator[None]:
    """Tells `observe` each line of the user's code that has run, with the variables after it."""
    if observe is None:
        yield
        return

    def enter(frame: FrameType, event: str, argument: Any) -> Any:
        line = None

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line
            if line is not None and event in ("line", "return"):
                returned = {"the value returned": argument} if event == "return" else {}
                observe(Place(frame.f_code.co_filename, line), {**frame.f_locals, **returned})
            line = frame.f_lineno
            return step

        return step if is_users(frame) else None

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        yield
    finally:
        sys.settrace(before)
