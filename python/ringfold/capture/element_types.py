"""Element types, by the names that NumPy and torch share: "uint8", "bool", "float32", "bfloat16".

A Program computes with real numbers whatever the types are. They decide what the source does, how
far its own rounding may take it, and where its integers wrap.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ringfold.capture.values import Array, is_torch_tensor

_EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def name_of(dtype: Any) -> str:
    """The name of a NumPy or torch type."""
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def element_type(value: Any) -> str | None:
    """The type of an array's elements. Python's numbers and lists have none, and count as real."""
    if is_torch_tensor(value):
        return name_of(value.dtype)
    if not hasattr(value, "__array__"):
        return None
    dtype = np.asarray(value).dtype
    return dtype.name if dtype.kind in "biuf" else None


def is_integral(name: str | None) -> bool:
    """Whether `name` is a type of integers or of booleans."""
    return name is not None and name.startswith(("int", "uint", "bool"))


def common_type(names: Iterable[str | None]) -> str | None:
    """The type to trace an argument with, whose examples have the types `names`."""
    distinct = list(dict.fromkeys(names))
    reals = [name for name in distinct if not is_integral(name)]
    return reals[0] if reals else np.result_type(*map(str, distinct)).name


def limits(name: str) -> tuple[int, int]:
    """The least and the greatest value of an integral type."""
    return (0, 1) if name == "bool" else (int(np.iinfo(name).min), int(np.iinfo(name).max))


def fits(array: Array, name: str) -> bool:
    """Whether the integral type `name` holds every number of `array`."""
    low, high = limits(name)
    return bool(np.all((array == np.round(array)) & (array >= low) & (array <= high)))


def digits(name: str | None) -> int:
    """The binary digits of a type, or of float64 if the type does not round."""
    return 1 - int(math.log2(epsilon(name)))


def epsilon(name: str | None) -> float:
    """The gap between 1 and the next number of a type, or of float64 if the type does not round."""
    return _EPSILONS.get(name or "", _EPSILONS["float64"])
