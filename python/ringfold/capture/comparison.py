"""Calls the untouched source, and refuses a Program that gives other results.

A tracer runs a source on stand-ins, which the source can tell from arrays. Where the results
differ, both are run once more step by step, to name the first place where they part.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.arrays import as_array
from ringfold.capture.examples import Example, Examples
from ringfold.capture.kept_calls import public_handlers
from ringfold.capture.recording import Observer, Recording, Tracer
from ringfold.capture.rounding import Rounding
from ringfold.capture.tape import Place, capturing, user_place
from ringfold.capture.traced import Traced
from ringfold.capture.values import Array, Structure
from ringfold.errors import UnsupportedError

# The examples of one comparison together compute about this many numbers.
_WORK = 2**19
_WORK_OF_A_STEP = 500
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 2, 64


class SourceFails(Exception):
    """The source itself raises `fault` on a real example."""

    def __init__(self, example: Example, fault: Exception) -> None:
        super().__init__(example, fault)
        self.example, self.fault = example, fault


def results_of(tracer: Tracer, example: Example, observe: Observer | None = None) -> list[Array]:
    """What the untouched source gives for `example`."""
    if observe is None and (results := results_on_frames(tracer, example)) is not None:
        return results
    values = tracer.convert(example.values)
    try:
        return _called(tracer, values, observe)
    except Exception as fault:
        raise SourceFails(example, fault) from fault


def results_on_frames(tracer: Tracer, example: Example) -> list[Array] | None:
    """The results for pandas objects as they are, if `example` has any and the source takes them."""
    if not any(hasattr(value, "iloc") for value in example.values):
        return None
    pairs = zip(example.values, tracer.convert(example.values), strict=True)
    values = [given.copy() if hasattr(given, "iloc") else array for given, array in pairs]
    with suppress(Exception):
        return _called(tracer, values, None)
    return None


def _called(tracer: Tracer, values: Sequence[Any], observe: Observer | None) -> list[Array]:
    with capturing(), np.errstate(all="ignore"):
        results = tracer.call(values, observe)
    return [as_array(result).copy() for result in Structure.flatten(results)]


class Comparison:
    """A recording, ready to be compared with its source as `tracer` calls that."""

    def __init__(self, recording: Recording, tracer: Tracer) -> None:
        self._recording, self._tracer, self._tape = recording, tracer, recording.tape
        # The Program gives no meaning to a kept call on a secret, but the tape does.
        self._program = None
        if not any(call.is_secret for call in self._tape.kept):
            workspace = {"torch_handlers": public_handlers(self._tape)}
            self._program = _core.Reference(recording.compilation, workspace=workspace)

    def check(self, examples: Examples) -> None:
        """Refuses a difference on as many of `examples` as are cheap, or on a made-up one."""
        work = sum(math.prod(step.shape) + _WORK_OF_A_STEP for step in self._tape.steps.values())
        count = min(max(_WORK // work, _FEWEST_EXAMPLES), _MOST_EXAMPLES)
        for example in [*examples.chosen(count), *examples.made_up(self._tracer.types)]:
            try:
                difference = self._difference(example)
            except SourceFails:
                if example.is_made_up:
                    continue
                raise
            if difference:
                raise self._refusal(example, difference)

    def holds_for_fractions(self, examples: Examples) -> bool:
        """Whether the Program is right too where real numbers take the place of integers."""
        made_up = examples.made_up(self._tracer.types, keeps_integers=False)
        try:
            return not any(self._difference(example, has_integers=False) for example in made_up)
        except SourceFails:
            return False

    def _arguments(self, example: Example) -> list[Array]:
        return [*map(as_array, self._tracer.convert(example.values))]

    def _difference(self, example: Example, has_integers: bool = True) -> str | None:
        expected, arguments = results_of(self._tracer, example), self._arguments(example)
        results, rounding = self._recording.results, Rounding(self._tape, arguments, has_integers)
        if len(expected) != len(results):
            return f"the source gives {len(expected)} results, and the Program {len(results)}"
        if self._program is None:
            found = [rounding.exact[result] for result in results]
        else:
            found = [*map(np.asarray, self._program.run(arguments))]
        # A made-up example may lie outside the domain of the source.
        if example.is_made_up and not all(np.isfinite(x).all() for x in [*found, *expected]):
            return None
        for index, (result, ours, theirs) in enumerate(zip(results, found, expected, strict=True)):
            name = "the result" if len(results) == 1 else f"result {index}"
            if difference := _described(name, rounding, result, ours, theirs):
                return difference
        return None

    def _refusal(self, example: Example, difference: str) -> UnsupportedError:
        if self._tracer is not self._recording.tracer:
            return UnsupportedError(
                f"{user_place()}: the source treats NumPy arrays and torch tensors differently, and "
                f"only {self._recording.tracer.frontend} can trace it. On {example.label}, "
                f"{difference}. Give the examples in the form that it computes with."
            )
        if results_on_frames(self._tracer, example) is not None:
            return UnsupportedError(
                f"{user_place()}: on {example.label}, {difference}.\nA Program computes as NumPy "
                "does with real numbers, while pandas aligns by label and has other defaults, such "
                "as ddof=1. Spell out what you mean, or give the examples as arrays."
            )
        first, second = (results_of(self._tracer, example) for _ in range(2))
        if len(first) != len(second) or not all(
            np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True)
        ):
            cause = (
                "The source gives other results each time that it is called, and a compiled model "
                "draws no random numbers and keeps no state. Pass such values as arguments."
            )
        else:
            cause = (
                "A Program computes with real numbers, which do not wrap or overflow, and follows "
                "no test of an argument's class or memory order. Convert integers to floats first, "
                "and assign results in place of writing through an alias."
            )
        place, how = _Parting(self._recording, self._arguments(example)).find(self._tracer, example)
        return UnsupportedError(
            f"{place}: the source and its Program part here{f', where {how}' if how else ''}. "
            f"On {example.label}, {difference}.\n{cause}"
        )


def _described(
    name: str, rounding: Rounding, value: _core.TensorValue, ours: Array, theirs: Array
) -> str | None:
    """How `value` differs between the Program and the source, if it does."""
    if ours.shape != theirs.shape:
        return f"{name} has the shape {theirs.shape} in the source and {ours.shape} in the Program"
    if not len(places := rounding.differences(value, ours, theirs)):
        return None
    at = tuple(map(int, places[0]))
    where = f" at {list(at)}" if at else ""
    return f"{name}{where} is {theirs[at]:.8g} in the source and {ours[at]:.8g} in the Program"


class _Parting:
    """The search for the first place where a source does other than it did while it was traced."""

    def __init__(self, recording: Recording, arguments: Sequence[Array]) -> None:
        steps: list[tuple[Place, dict[str, _core.TensorValue]]] = []

        def note(place: Place, named: Mapping[str, Any]) -> None:
            live = {name: each for name, each in named.items() if isinstance(each, Traced)}
            steps.append((place, {name: each.value for name, each in live.items()}))

        tape = Recording(recording.arguments, recording.tracer, note).tape
        self._steps, self._rounding = iter(steps), Rounding(tape, arguments)
        self._place = user_place()
        self._how: str | None = None

    def find(self, tracer: Tracer, example: Example) -> tuple[Place, str | None]:
        """That place and what differs there; or else the source's last place."""
        results_of(tracer, example, self._observe)
        return self._place, self._how

    def _observe(self, place: Place, named: Mapping[str, Any]) -> None:
        if self._how is not None:
            return
        traced_place, values = next(self._steps, (None, {}))
        if traced_place != place:
            instead = "the trace ends" if traced_place is None else f"the trace to {traced_place}"
            self._how = f"the source goes on to {place} and {instead}"
            return
        self._place = place
        for name, value in values.items():
            if self._how is None and hasattr(named.get(name), "dtype"):
                ours, theirs = self._rounding.exact[value], as_array(named[name])
                self._how = _described(name, self._rounding, value, ours, theirs)
