"""How far a source's own rounding may take its values from those of its Program.

A Program computes in float64, and its source may do so in float32 or float16. A difference in the
last third of the digits is always rounding. Cancellation can leave more, and that is estimated by
Monte Carlo arithmetic: the tape is run with a random relative error in every value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ringfold import _core
from ringfold.capture.element_types import epsilon
from ringfold.capture.replay import Values, replay
from ringfold.capture.tape import JUMPS, MOVES, Step, Tape
from ringfold.capture.values import Array

Places = NDArray[np.intp]

_DISTURBED_RUNS = 4
# On the largest change that those runs show.
_SAFETY_FACTOR = 8


def _largest(array: Array) -> float:
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


class Rounding:
    """The rounding of the source of `tape`, in one call.

    Without `has_integers`, the source gets real numbers where it was traced with integers.
    """

    def __init__(self, tape: Tape, arguments: Sequence[Array], has_integers: bool = True) -> None:
        self._tape, self._arguments = tape, arguments
        self._integers = {each.value for each in tape.integers if has_integers}
        self._epsilon = max(tape.epsilon, 0 if has_integers else epsilon("float32"))

    @cached_property
    def exact(self) -> Values:
        """Every value, as the Program computes it."""
        return replay(self._tape, self._arguments)

    def differences(self, value: _core.TensorValue, ours: Array, theirs: Array) -> Places:
        """The places where `value` differs between Program and source by more than rounding."""

        def beyond(allowed: float) -> Places:
            with np.errstate(all="ignore"):
                return np.argwhere(~np.isclose(ours, theirs, 0, allowed, equal_nan=True))

        digits = self._epsilon ** (2 / 3) * _largest(ours)
        if not len(places := beyond(digits)):
            return places
        return beyond(digits + _SAFETY_FACTOR * self._changes[value])

    @cached_property
    def _changes(self) -> dict[_core.TensorValue, float]:
        """The furthest that random rounding moves each value."""
        random = np.random.default_rng(0)

        def disturb(value: _core.TensorValue, array: Array) -> Array:
            step = self._tape.steps[value]
            # Whole constants are indices and exponents too.
            is_whole = step.op == "constant" and np.array_equal(array, np.round(array))
            if is_whole or step.op in MOVES | JUMPS or value in self._integers:
                return array
            return array * (1 + self._error(step) * random.uniform(-1, 1, array.shape))

        changes = dict.fromkeys(self.exact, 0.0)
        for _ in range(_DISTURBED_RUNS):
            for value, array in replay(self._tape, self._arguments, disturb).items():
                with np.errstate(all="ignore"):
                    changes[value] = max(changes[value], _largest(array - self.exact[value]))
        return changes

    def _error(self, step: Step) -> float:
        """The relative error of one step. Sums of half precision are accumulated in float32."""
        terms = 0
        shapes = [self._tape.steps[operand].shape for operand in step.operands]
        if step.op in ("sum", "mean", "variance"):
            terms = math.prod(shapes[0]) // max(math.prod(step.shape), 1)
        elif step.op in ("matmul", "linear"):
            terms = shapes[0][-1]
        elif step.op in ("einsum", "cumulative_sum", "norm"):
            terms = max(max(shape, default=0) for shape in shapes)
        return self._epsilon / 2 + terms * min(self._epsilon, epsilon("float32")) / 8
