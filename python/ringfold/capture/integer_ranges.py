"""Proves that a source's integers neither wrap nor truncate, for any arguments within the bounds.

A Program computes with real numbers. It is right about integer arithmetic wherever each result is
whole and fits its type. The proof keeps an interval for each element.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ringfold import _core
from ringfold.capture.element_types import limits
from ringfold.capture.replay import run_step
from ringfold.capture.tape import MOVES, Integer, Step, Tape
from ringfold.capture.values import Array
from ringfold.errors import UnsupportedError

Interval = tuple[Array, Array]

# No result of these falls when an operand rises.
_RISING = MOVES | set(
    "adaptive_max_pool add clamp max max_pool maximum min minimum relu sum".split()
)
# These have their extremes at the ends of their operands, or where the first is zero.
_CORNERS = {"abs", "multiply", "negate", "power", "subtract"}
_BILINEAR = {"conv", "linear", "matmul"}
_WAY_OUT = "Convert to floats first"


def check_integers(tape: Tape, inputs: Sequence[_core.Input]) -> None:
    """Refuses the first integer result that can differ from the real one within these bounds."""
    if not any(each.can_wrap for each in tape.integers):
        return
    needed = {each.value for each in tape.integers if each.can_wrap}
    for value, step in reversed(tape.steps.items()):
        if value in needed and step.op != "call":
            needed.update(step.operands)
    notes: dict[_core.TensorValue, list[Integer]] = {value: [] for value in needed}
    for note in tape.integers:
        notes.get(note.value, []).append(note)
    bounds = iter(inputs)
    # `None` stands for a value that may be no whole number.
    intervals: dict[_core.TensorValue, Interval | None] = {}
    for value, step in tape.steps.items():
        given = _bounds(next(bounds)) if step.op == "input" else None
        if value not in needed:
            continue
        with np.errstate(all="ignore"):
            interval = _interval(step, [intervals.get(operand) for operand in step.operands])
        for note in notes[value]:
            if note.can_wrap:
                _check(note, interval)
            else:
                interval = _within(interval or given, note, step)
        intervals[value] = interval


def _bounds(given: _core.Input) -> Interval:
    low, high = np.transpose(given.column_bounds or [given.bounds])
    shape = [-1 if axis == given.column_axis else 1 for axis in range(len(given.shape))]
    return np.ceil(low).reshape(shape), np.floor(high).reshape(shape)


def _within(interval: Interval | None, note: Integer, step: Step) -> Interval:
    """The interval of a value that is known to fit its type."""
    # A kept call gives 64 bits for indices and counts, which are far smaller.
    is_index = step.op == "call" and note.type.endswith("64")
    least, most = map(float, limits(note.type.replace("64", "32") if is_index else note.type))
    low, high = (
        np.broadcast_to(np.clip(end, least, most), step.shape) for end in interval or (least, most)
    )
    return low, high


def _check(note: Integer, interval: Interval | None) -> None:
    if interval is None:
        raise UnsupportedError(
            f"{note.place}: this result is truncated to {note.type}, and a Program computes with "
            f"real numbers. {_WAY_OUT}."
        )
    least, most = limits(note.type)
    low, high = float(interval[0].min(initial=most)), float(interval[1].max(initial=least))
    if not least <= low <= high <= most and interval[0].size:
        raise UnsupportedError(
            f"{note.place}: this {note.type} result can wrap: it may span [{low:.6g}, {high:.6g}] "
            f"within the bounds of the arguments, and the type holds [{least}, {most}]. "
            f"{_WAY_OUT}, or narrow the bounds with ranges=."
        )


def _interval(step: Step, given: Sequence[Interval | None]) -> Interval | None:
    operands = [interval for interval in given if interval is not None]
    if step.op == "constant":
        array = run_step(step, [])
        return (array, array) if np.array_equal(array, np.round(array)) else None
    if len(operands) < len(given):
        return None
    if step.op in _RISING:
        lows, highs = zip(*operands, strict=True)
        return run_step(step, lows), run_step(step, highs)
    if step.op in _BILINEAR:
        return _bilinear(step, *operands)
    if step.op not in _CORNERS or (step.op == "power" and np.any(operands[1][0] < 0)):
        return None
    (low, high), *rest = operands
    firsts = [low, high, np.asarray(np.clip(0, low, high))]
    if len(set(step.operands)) < len(step.operands):
        corners = [run_step(step, [first, first]) for first in firsts]
    else:
        corners = [run_step(step, ends) for ends in itertools.product(firsts, *rest)]
    least, most = np.min(corners, axis=0), np.max(corners, axis=0)
    if step.op == "power" and np.any((low < 0) & (rest[0][0] < rest[0][1])):
        # The sign alternates with the exponent.
        most = np.maximum(most, -least)
        least = -most
    return np.asarray(least), np.asarray(most)


def _bilinear(step: Step, a: Interval, b: Interval, *bias: Interval) -> Interval:
    """Sums of products, with each factor split into its positive and its negative part."""

    def end(own: int) -> Array:
        other, up, down = 1 - own, np.maximum, np.minimum
        terms = [
            [up(a[own], 0), up(b[own], 0), *(each[own] for each in bias)],
            [down(a[other], 0), down(b[other], 0)],
            [up(a[other], 0), down(b[own], 0)],
            [down(a[own], 0), up(b[other], 0)],
        ]
        return np.asarray(sum(run_step(step, term) for term in terms))

    return end(0), end(1)
