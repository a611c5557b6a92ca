"""One trace of a source, and what is asked of the tracer that makes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ringfold.capture.arguments import Arguments
from ringfold.capture.element_types import is_integral, limits
from ringfold.capture.tape import Place, Tape, capturing
from ringfold.capture.traced import NeedsInterception, Traced, traced
from ringfold.capture.values import Structure
from ringfold.errors import InputError

# Is told each place that a source has just been through, and the arrays that it has there.
Observer = Callable[[Place, Mapping[str, Any]], None]


class Tracer(Protocol):
    """A source, with the element type that each of its inputs is traced with."""

    frontend: str
    types: Sequence[str]

    def record(
        self, tape: Tape, inputs: Sequence[Traced], observe: Observer | None
    ) -> tuple[list[Any], Structure, str | None]:
        """Traces the source onto `tape`: its results, their nesting, and any graph as code."""

    def convert(self, values: Sequence[Any]) -> list[Any]:
        """Copies of a value for each input, in the form that the source takes."""

    def call(self, values: Sequence[Any], observe: Observer | None = None) -> Any:
        """The results of the untouched source, for what `convert` gave."""


class Recording:
    """The tape that `tracer` fills, and the Program that is made of it."""

    def __init__(
        self, arguments: Arguments, tracer: Tracer, observe: Observer | None = None
    ) -> None:
        self.arguments, self.tracer = arguments, tracer
        self.tape = Tape(frozenset())
        while not self.tape.is_finished:
            try:
                self._record(observe)
            except NeedsInterception as need:
                self.tape = Tape(self.tape.intercepted | need.modules)

    def _record(self, observe: Observer | None) -> None:
        arguments, tracer, tape = self.arguments, self.tracer, self.tape
        place, inputs = tape.locate(), []
        for name, element_type in zip(arguments.names, tracer.types, strict=True):
            spec = arguments.specs[name]
            inputs.append(Traced(tape, tape.input(name, spec.role, spec.shape or ())))
            tape.note_type(inputs[-1].value, element_type, place, can_wrap=False)
            if is_integral(element_type):
                tape.builder.set_integer(name, *limits(element_type))
        with capturing():
            results, self.structure, self.graph_source = tracer.record(tape, inputs, observe)
        if not results:
            raise InputError("the source returns no array")
        self.results = [traced(tape, result).value for result in results]
        tape.is_finished = True
        self.compilation = tape.builder.finish(self.results)
