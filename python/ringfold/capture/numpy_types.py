"""The element type of what a NumPy call gives. NumPy itself says, for operands full of ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ringfold.capture.element_types import is_integral
from ringfold.capture.formulas import rounded
from ringfold.capture.tape import user_place
from ringfold.capture.traced import Traced, find_traced
from ringfold.capture.values import map_leaves


def sampled(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of `function` with ones in place of each traced value."""

    def ones(value: Any) -> Any:
        if not isinstance(value, Traced):
            holds_traced = isinstance(value, np.ndarray) and find_traced(value)
            return np.array(map_leaves(ones, value.tolist())) if holds_traced else value
        one = value.dtype.type(1)
        return one.item() if value.is_number else np.broadcast_to(one, value.shape)

    with np.errstate(all="ignore"):
        return function(*map_leaves(ones, args), **map_leaves(ones, dict(kwargs)))


def typed(
    translate: Callable[[], Any],
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    can_wrap: bool,
    jumps: bool = False,
) -> Any:
    """The result of `translate`, in the type that `function(*args, **kwargs)` gives.

    Unless the function `jumps`, that of doubles is taken to be a double.
    """
    live = find_traced([args, kwargs])
    tape = live[0].tape
    if tape.is_in_rule:
        return translate()
    tape.is_in_rule = True
    try:
        result = translate()
    finally:
        tape.is_in_rule = False
    is_double = all(x.dtype == np.float64 and not x.is_number for x in live)
    if not isinstance(result, Traced) or any(result is x for x in live):
        return result
    if tape.steps[result.value].op == "call" and result.value not in [x.value for x in live]:
        return result
    names_type = any(isinstance(each, type | str | np.dtype) for each in [*args, *kwargs.values()])
    if is_double and not names_type and not jumps:
        result.dtype = np.dtype(np.float64)
        return result
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc) and all(map(_is_number, args)):
        # Python's integers never wrap, and their negative powers are fractions.
        is_fraction = ufunc is np.power and not isinstance(args[1], Traced) and args[1] < 0
        result.dtype = np.result_type(0.5 if is_fraction else sampled(function, args, kwargs))
        result.is_number = True
        return result
    dtype = np.result_type(sampled(function, args, kwargs))
    result = rounded(result, dtype.name)
    result.dtype = dtype
    tape.note_type(result.value, result.dtype.name, user_place(), can_wrap)
    return result


def _is_number(value: Any) -> bool:
    return value.is_number if isinstance(value, Traced) else type(value) in (int, float)


def is_call_on_integers(args: Sequence[Any]) -> bool:
    """Whether `args` are public integers that follow from a kept call, whose range is unknown."""
    live = find_traced(args)
    if live[0].tape.is_in_rule:
        return False
    return all(is_integral(x.dtype.name) and not x.is_secret for x in live) and any(
        x.tape.follows_call(x.value) for x in live
    )
