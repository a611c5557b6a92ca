"""Proves that a source's integers neither wrap nor truncate, for any arguments within the bounds.

A Program computes with real numbers. It is right about integer arithmetic wherever each result is
whole and fits its type. The proof keeps an interval for each element.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ringfold import _core
from ringfold.capture.element_types import limits
from ringfold.capture.replay import run_step
from ringfold.capture.tape import JUMPS, MOVES, Integer, Step, Tape
from ringfold.capture.values import Array
from ringfold.errors import UnsupportedError

Interval = tuple[Array, Array]

# No result of these falls when an operand rises.
_RISING = MOVES | set(
    "adaptive_max_pool add clamp cumulative_sum max max_pool maximum min minimum sum".split()
)
# These have their extremes at the ends of their operands, or where the first is zero.
_CORNERS = set("abs absolute multiply neg negative power relu square subtract where".split())
# These are sums of products, with one factor from each operand but a bias.
_MULTILINEAR = {"conv", "conv_transpose", "einsum", "linear", "matmul"}
# The guard holds what is rounded near to the examples, on which the source was seen not to wrap.
_ROUNDED = 2.0**30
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
        interval: Interval | None
        with np.errstate(all="ignore"):
            if step.op in JUMPS:
                interval = _after_jump(step, tape, intervals)
            else:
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
        is_rounded = max(-low, high) == _ROUNDED
        way_out = "or clamp what is rounded" if is_rounded else "or narrow the bounds with ranges="
        raise UnsupportedError(
            f"{note.place}: this {note.type} result can wrap: it may span [{low:.6g}, {high:.6g}] "
            f"within the bounds of the arguments, and the type holds [{least}, {most}]. "
            f"{_WAY_OUT}, {way_out}."
        )


def _after_jump(
    step: Step, tape: Tape, intervals: Mapping[_core.TensorValue, Interval | None]
) -> Interval:
    source, low, high = tape.steps[step.operands[0]], 0.0, 1.0
    if step.op == "sign":
        low = -1.0
    elif step.op == "arg_sort":
        high = source.shape[step.detail.get("axis", -1)] - 1.0
    elif step.op == "round":
        if (whole := intervals.get(step.operands[0])) is not None:
            return whole
        low, high = -_ROUNDED, _ROUNDED
        if source.op == "clamp":
            ends = source.detail["min"], source.detail["max"]
            low, high = (
                own if end is None else end for own, end in zip((low, high), ends, strict=True)
            )
        elif source.op == "divide":
            above, below = map(intervals.get, source.operands)
            if above is not None and below is not None and np.all(below[0] * below[1] > 0):
                quotients = [a / b for a in above for b in below]
                low, high = np.min(quotients), np.max(quotients)
    least, most = np.full(step.shape, low), np.full(step.shape, high)
    if step.op == "round":
        return run_step(step, [least]), run_step(step, [most])
    return least, most


def _interval(step: Step, given: Sequence[Interval | None]) -> Interval | None:
    operands = [interval for interval in given if interval is not None]
    if step.op == "constant":
        array = run_step(step, [])
        return (array, array) if np.array_equal(array, np.round(array)) else None
    if len(operands) < len(given):
        return None
    op = step.detail["name"] if step.op == "function" else step.op
    if op in ("take", "take_along") and not np.array_equal(*operands[1]):
        return np.full(step.shape, operands[0][0].min()), np.full(step.shape, operands[0][1].max())
    if op in _RISING - _CORNERS:
        lows, highs = zip(*operands, strict=True)
        return run_step(step, lows), run_step(step, highs)
    if op in _MULTILINEAR:
        count = len(operands) if op == "einsum" else 2
        return _multilinear(step, operands[:count], operands[count:])
    if op in ("product", "cumulative_product"):
        low, high = operands[0]
        most = run_step(step, [np.maximum(-low, high)])
        return (run_step(step, [low]) if np.all(low >= 0) else -most), most
    if op not in _CORNERS or (op == "power" and np.any(operands[1][0] < 0)):
        return None
    (low, high), *rest = operands
    firsts = [low, high, np.asarray(np.clip(0, low, high))]
    if len(rest) == 1 and len(set(step.operands)) == 1:
        corners = [run_step(step, [first, first]) for first in firsts]
    else:
        corners = [run_step(step, ends) for ends in itertools.product(firsts, *rest)]
    least, most = np.min(corners, axis=0), np.max(corners, axis=0)
    if step.op == "power" and np.any((low < 0) & (rest[0][0] < rest[0][1])):
        # The sign alternates with the exponent.
        most = np.maximum(most, -least)
        least = -most
    return np.asarray(least), np.asarray(most)


def _multilinear(step: Step, factors: Sequence[Interval], bias: Sequence[Interval]) -> Interval:
    """Sums of products, with each factor split into its positive and its negative part."""
    zeros = [np.zeros_like(low) for low, _ in factors]
    ends = [run_step(step, [*zeros, *(each[end] for each in bias)]) for end in (0, 1)]
    for signs in itertools.product((1, -1), repeat=len(factors)):
        # The smallest and the largest size of each part.
        sizes = [np.maximum(s * np.array(f[::s]), 0) for s, f in zip(signs, factors, strict=True)]
        sign = math.prod(signs)
        for end, size in enumerate((0, 1)[::sign]):
            ends[end] = ends[end] + sign * run_step(step, [each[size, ...] for each in sizes])
    return np.asarray(ends[0]), np.asarray(ends[1])
