"""Turns whatever holds numbers into the arrays that the native module reads."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfold.errors import InputError


def as_numbers(value: Any) -> NDArray[Any]:
    """`value` as a C-ordered array of float64, or of complex128 if it is complex."""
    kind = type(value).__name__
    if hasattr(value, "detach") and hasattr(value, "resolve_conj"):
        # A torch tensor. It may carry a gradient, or have a type that NumPy lacks.
        value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.cdouble() if value.is_complex() else value.double()
    if np.ma.is_masked(value):
        raise InputError("an array has masked elements; fill them first")
    try:
        array = np.asarray(value)
        if array.dtype == object and all(isinstance(item, numbers.Real) for item in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"this {kind} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"expected numbers, found {kind} with elements of type {array.dtype}")
    dtype = np.complex128 if array.dtype.kind == "c" else np.float64
    return np.require(array, dtype, ["C", "A"])


def as_array(value: Any) -> NDArray[np.float64]:
    """`value` as a C-ordered array of float64. It may share memory with `value`."""
    array = as_numbers(value)
    if array.dtype.kind == "c":
        raise InputError("expected real numbers, found complex ones; only an Engine takes those")
    return array


def as_weights(value: Any) -> NDArray[Any]:
    """As `as_array`, but an array of float32 keeps its type, at half the size."""
    is_single = type(value) is np.ndarray and value.dtype == np.float32
    return value if is_single else as_array(value)


def holds_numbers(value: object) -> bool:
    """Whether `value` is an array, a tensor or a list, and of real numbers."""
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        return False
    try:
        as_array(value)
    except InputError:
        return False
    return True
