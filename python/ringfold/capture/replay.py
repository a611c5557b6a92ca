"""Runs a tape one step at a time, to see what lies between a Program's arguments and results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.arrays import as_array
from ringfold.capture.tape import Step, Tape
from ringfold.capture.values import Array

Values = dict[_core.TensorValue, Array]


def run_step(step: Step, operands: Sequence[Array]) -> Array:
    """The result of `step`, by the operation's own clear meaning."""
    if step.op == "constant":
        return as_array(step.detail)
    if step.op == "call":
        return as_array(step.detail.evaluate(operands))
    if step.op == "map":
        return as_array(step.detail(operands[0].ravel())).reshape(step.shape)
    builder = _core.TensorBuilder()
    inputs = [builder.input(f"x{i}", "message", each.shape) for i, each in enumerate(operands)]
    result = builder.apply({"op": step.op, **step.detail}, inputs)
    return np.asarray(_core.Reference(builder.finish([result])).run(operands)[0])


def replay(
    tape: Tape,
    arguments: Sequence[Array],
    disturb: Callable[[_core.TensorValue, Array], Any] = lambda _, array: array,
) -> Values:
    """Every value of `tape` for one call. `disturb` may change each before it is used."""
    values: Values = {}
    rest = iter(arguments)
    with np.errstate(all="ignore"):
        for value, step in tape.steps.items():
            operands = [values[operand] for operand in step.operands]
            array = next(rest) if step.op == "input" else run_step(step, operands)
            values[value] = np.asarray(disturb(value, array))
    return values
