"""What each NumPy function means on traced arrays.

A rule has NumPy's own parameter names. A call that does not fit its rule, or for which the rule
gives `NotImplemented`, is kept as it is.
"""

from __future__ import annotations

import functools
import re
import string
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.arrays import as_array
from ringfold.capture import formulas, numpy_orders, orders
from ringfold.capture.element_types import is_integral
from ringfold.capture.formulas import Rule, apply_rule, reduce
from ringfold.capture.kept_calls import keep
from ringfold.capture.numpy_types import is_call_on_integers, sampled, typed
from ringfold.capture.tape import check_size, user_place
from ringfold.capture.traced import (
    Traced,
    emit,
    find_traced,
    rearrange,
    reshaped,
    traced,
)
from ringfold.capture.values import leaves, map_leaves
from ringfold.errors import UnsupportedError

_REDUCTIONS: dict[str, Rule] = {
    "add": np.sum,
    "multiply": np.prod,
    "maximum": np.max,
    "minimum": np.min,
    "logical_and": np.all,
    "logical_or": np.any,
}
_ACCUMULATIONS: dict[str, Rule] = {"add": np.cumsum, "multiply": np.cumprod}
_UFUNCS: dict[str, Rule] = {
    **formulas.BINARY,
    **{name: partial(emit, name) for name in "add subtract multiply divide matmul".split()},
    **dict.fromkeys(["positive", "conjugate"], Traced.copy),
    "rel_entr": lambda x, y: x * (np.log(x) - np.log(y)),
    "kl_div": lambda x, y: x * (np.log(x) - np.log(y)) - x + y,
    "vecdot": partial(emit, "einsum", equation="...i,...i"),
    "matvec": partial(emit, "einsum", equation="...ij,...j"),
    "vecmat": partial(emit, "einsum", equation="...i,...ij"),
}
# SciPy's other ufuncs are continuous, and are fitted by sampling.
_SCIPY_JUMPS = {"gammasgn", "round", "bdtr", "bdtrc", "nbdtr", "nbdtrc", "pdtr", "pdtrc"}


def apply_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of `ufunc.method(*args, **kwargs)`."""
    name, args = ufunc.__name__, [*map(_stacked, args)]
    out, *others = kwargs.pop("out", [None])
    if method == "at" or not isinstance(out, Traced | None):
        raise UnsupportedError(
            f"{user_place()}: a plain array cannot take a traced value in place. "
            "Write a = a + x in place of a += x, or start from np.zeros_like(x)."
        )
    if out is not None and "where" in kwargs or any(each is not None for each in others):
        raise UnsupportedError(f"{user_place()}: numpy.{name} cannot write so; assign its result")
    function = getattr(ufunc, method)
    if not find_traced(args):
        result = function(*args, **kwargs)
    else:
        is_logic = method == "__call__" and _is_logic(name, args, kwargs)
        translate = partial(_translate_ufunc, ufunc, method, args, kwargs)
        jumps = method == "__call__" and name in orders.ELEMENTWISE and _has_secret(args)
        if is_logic:
            operands = [x if isinstance(x, Traced) else as_array(x) for x in args]
            translate = partial(formulas.LOGIC[name], *operands)
        elif jumps and not _without_dtype(kwargs):
            translate = partial(orders.ELEMENTWISE[name], *args)
        elif is_call_on_integers(args):
            translate = partial(_keep_ufunc, ufunc, method, args, kwargs)
        fits = is_logic or name in orders.FITTING
        result = typed(translate, function, args, kwargs, can_wrap=not fits, jumps=jumps)
    if out is None:
        return result
    # What a reduction leaves is a scalar in NumPy, and `+=` binds a new one.
    if out.ndim == 0 and not out.is_array:
        return result
    dtype = result.dtype if isinstance(result, Traced) else np.result_type(result)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"numpy.{name} cannot write {dtype} into an array of {out.dtype}")
    out[...] = result
    return out


def _has_secret(tree: Any) -> bool:
    return any(x.is_secret for x in find_traced(tree))


def _is_logic(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the source applies a function of booleans to booleans alone."""

    def is_boolean(x: Any) -> bool:
        if isinstance(x, Traced):
            return x.dtype.kind == "b" and not x.tape.is_in_rule
        return not find_traced(x) and np.asarray(x).dtype.kind == "b"

    return name in formulas.LOGIC and not kwargs and all(map(is_boolean, args))


def _translate_ufunc(
    ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    name, options = ufunc.__name__, _without_dtype(kwargs)
    is_plain = method == "__call__" and not options
    if is_plain and name == "invert" and is_integral(args[0].dtype.name):
        return formulas.inverted(args[0], args[0].dtype.name)
    if is_plain and (result := _call_ufunc(ufunc, args)) is not NotImplemented:
        return result
    if method == "accumulate" and name in _ACCUMULATIONS:
        return _ACCUMULATIONS[name](*args, **{"axis": 0, **options})
    if method == "reduce" and name in _REDUCTIONS:
        return _REDUCTIONS[name](*args, **{"axis": 0, **options})
    if method == "outer" and not options:
        lhs, rhs = args
        return ufunc(np.reshape(lhs, (*np.shape(lhs), *[1] * np.ndim(rhs))), rhs)
    return _keep_ufunc(ufunc, method, args, kwargs)


def _call_ufunc(ufunc: np.ufunc, args: Sequence[Any]) -> Any:
    name, (x, *others) = ufunc.__name__, find_traced(args)
    if name in _UFUNCS:
        return _UFUNCS[name](*args)
    if ufunc.nin == 1 and _core.is_function(name):
        return formulas.function(name, x)
    is_scipys = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    real = any(kinds.endswith("->" + "d" * ufunc.nout) for kinds in ufunc.types)
    is_unary = not others and all(each is x or not np.ndim(each) for each in args)
    if not (is_scipys and real and is_unary) or name in _SCIPY_JUMPS:
        return NotImplemented

    def sample(index: int, points: Any) -> Any:
        return leaves(ufunc(*(points if each is x else each for each in args)))[index]

    parts = tuple(formulas.mapped(name, partial(sample, i), x) for i in range(ufunc.nout))
    return parts if ufunc.nout > 1 else parts[0]


def _keep_ufunc(
    ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    target = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _keep(f"numpy.{target}", getattr(ufunc, method), args, kwargs)


def apply_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of `function(*args, **kwargs)`."""
    target = f"{function.__module__}.{function.__name__}"
    name = target.removeprefix("numpy.")
    args, kwargs = _stack_arguments(name, args, kwargs)
    if kwargs.get("out") is not None or name in _WRITERS:
        raise UnsupportedError(f"{user_place()}: {target} cannot write in place; assign its result")
    if name in _QUESTIONS:
        return sampled(function, args, kwargs)
    if name in _SIZES:
        shape = apply_rule(_SIZES[name], args, kwargs)
        check_size(() if shape is NotImplemented else shape, user_place())
    if name.startswith("atleast_") and len(args) > 1:
        return tuple(map(function, args))
    if name in _MOVES and args and not find_traced((args[1:], kwargs)):
        return _move(lambda array: function(array, *args[1:], **kwargs), args[0])
    if name == "einsum" and _is_einsum_view(args, kwargs):
        return _move(partial(function, args[0]), args[1])
    if name == "astype":
        return args[0].astype(*args[1:], **kwargs)
    jumps = name in numpy_orders.RULES and _has_secret([args, kwargs])

    def translate() -> Any:
        result, options = NotImplemented, _without_dtype(kwargs)
        if jumps:
            result = apply_rule(numpy_orders.RULES[name], args, options)
        elif name in _JOINS and args:
            result = rearrange(lambda *parts: function(parts, *args[1:], **options), list(args[0]))
        elif name in _FUNCTIONS:
            result = apply_rule(_FUNCTIONS[name], args, options)
        return _keep(target, function, args, kwargs) if result is NotImplemented else result

    fits = name in orders.FITTING or name == "where" and isinstance(args[0], Traced)
    return typed(translate, function, args, kwargs, can_wrap=not fits, jumps=jumps)


def apply_undispatched(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of a call that NumPy or SciPy would not hand to its traced values."""
    name = str(getattr(function, "__module__", "")).removeprefix("numpy").lstrip(".")
    name = f"{name}.{function.__name__}".lstrip(".")
    args, kwargs = _stack_arguments(name, args, kwargs)
    result = NotImplemented
    if rule := _UNDISPATCHED.get(re.sub(r"\._\w+", "", name)):
        result = apply_rule(rule, args, kwargs)
    return function(*args, **kwargs) if result is NotImplemented else result


def _stacked(value: Any) -> Any:
    """One traced array for a list or a tuple that holds traced values; anything else as it is."""
    if not isinstance(value, list | tuple | np.ndarray) or not (live := find_traced(value)):
        return value
    return typed(partial(traced, live[0].tape, value), np.array, [value], {}, can_wrap=False)


def _stack_arguments(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    def stacked(key: int | str, value: Any) -> Any:
        if key == "out" or name == "block":
            return value
        is_several = name in _TAKE_SEVERAL and key in (0, "arrays", "tup", "p")
        is_several |= name == "select" and key in (1, "condlist", "choicelist")
        if is_several and isinstance(value, list | tuple):
            return [*map(_stacked, value)]
        return _stacked(value)

    given = [stacked(*each) for each in enumerate(args)]
    return given, {key: stacked(key, value) for key, value in kwargs.items()}


def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **storage: Any
) -> Any:
    if not isinstance(object, Traced) or np.dtype(dtype).kind == "O":
        return NotImplemented
    is_new = bool(copy) or not (object.shape or object.is_array)
    result = object.astype(object.dtype if dtype is None else dtype, copy=is_new)
    result.is_array = True
    return result[(None,) * (ndmin - result.ndim)] if result.ndim < ndmin else result


def _as_array(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> Any:
    return _array(a, dtype, copy=options.pop("copy", None), **options)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(fill_value, shape), dtype)


def _softmax(op: str, x: Traced, axis: int | None = None) -> Any:
    if axis is None:
        return reshaped(emit(op, x.ravel()), x.shape)
    return emit(op, x, axis=axis) if np.ndim(axis) == 0 else NotImplemented


def _block(arrays: Any) -> Any:
    def move(*parts: Any) -> Any:
        rest = iter(parts)
        return np.block(map_leaves(lambda _: next(rest), arrays))

    return rearrange(move, leaves(arrays))


def _variables(m: Any, y: Any, rowvar: bool) -> list[Any]:
    """The operands of `cov`, with a row for each variable."""
    if np.ndim(m) > 2 or np.ndim(y) > 2:
        raise ValueError("cov takes arrays of at most two axes")
    parts = [np.atleast_2d(m if rowvar else np.transpose(m))]
    if y is not None:
        y = np.atleast_2d(y)
        parts.append(y if rowvar or len(y) == 1 else y.T)
    return parts


def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    correction = int(not bias) if ddof is None else ddof
    weights = (w if isinstance(w, Traced | None) else as_array(w) for w in (fweights, aweights))
    return formulas.covariance(_variables(m, y, rowvar), correction, *weights)


def _is_einsum_view(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether `einsum` has one operand and sums nothing, so that it gives a view."""
    if len(args) != 2 or not isinstance(args[0], str) or kwargs.keys() - {"optimize"}:
        return False
    places = args[1].places if isinstance(args[1], Traced) else None
    return places is not None and np.may_share_memory(np.einsum(args[0], places), places)


def _without_dtype(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name != "dtype"}


def _keep(target: str, function: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Keeps a call. Its shapes and types are those that it gives on sample numbers."""
    random = np.random.default_rng(0)

    def sample(value: Any) -> Any:
        if not isinstance(value, Traced):
            return value
        numbers = random.uniform(0.25, 0.75, value.shape) + is_integral(value.dtype.name)
        return np.asarray(numbers).astype(value.dtype)

    def kept(part: Any, index: int | None = None) -> Traced:
        result = keep(target, function, args, kwargs, np.shape(part), index)
        if np.asarray(part).dtype.kind in "biuf":
            result.dtype = np.asarray(part).dtype
        result.tape.note_type(result.value, result.dtype.name, user_place())
        return result

    with np.errstate(all="ignore"):
        results = function(*map_leaves(sample, args), **map_leaves(sample, dict(kwargs)))
    if not isinstance(results, tuple | list):
        return kept(results)
    parts = iter(range(len(results)))
    return map_leaves(lambda part: kept(part, next(parts)), results)


def _move(move: Rule, x: Any) -> Any:
    """A function that moves the elements of `x`. Its results are views where NumPy's are."""
    moved, places = rearrange(move, [x]), move(x.places)
    if isinstance(moved, Traced):
        return x.viewed(moved, places)
    return type(moved)(map(x.viewed, moved, places))


def _transpose(a: Traced, axes: Any = None) -> Traced:
    places = a.places.transpose(axes)
    return a.viewed(emit("permute", a, axes=range(a.ndim)[::-1] if axes is None else axes), places)


def _roll(a: Traced, shift: Any, axis: Any = None) -> Traced:
    for count, along in np.broadcast(shift, axis):
        a = emit("roll", a, shift=count, dimension=along)
    return a


def _pad(array: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return rearrange(partial(np.pad, pad_width=pad_width, mode=mode), [array])
    if mode != "constant":
        return NotImplemented
    return rearrange(
        lambda inner, fill: np.pad(inner, pad_width, constant_values=fill), [array, constant_values]
    )


def _join(op: str, arrays: Sequence[Any], axis: int | None = 0) -> Traced:
    parts = [np.ravel(part) for part in arrays] if axis is None else list(arrays)
    return emit(op, *parts, axis=axis or 0)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    return emit("take", np.ravel(a) if axis is None else a, indices, axis=axis or 0)


def _running(op: str, a: Traced, axis: int | None = None) -> Traced:
    return emit(op, a.ravel() if axis is None or not a.ndim else a, axis=axis or 0)


def _reduction(op: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return a.copy() if axis == () else reduce(op, a, axis, keepdims)


def _variance(a: Traced, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return NotImplemented if axis == () else reduce("variance", a, axis, keepdims, correction=ddof)


def _deviation(a: Traced, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


def _average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.shape(weights) != np.shape(a):
        return np.moveaxis(a, axis or 0, -1) @ weights / np.sum(weights)
    return np.sum(a * weights, axis) / np.sum(weights, axis)


def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or ord == "fro":
        return formulas.norm(x, 2, axis, keepdims)
    is_vector = (x.ndim if axis is None else np.size(axis)) == 1
    return formulas.norm(x, ord, axis, keepdims) if is_vector else NotImplemented


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    own, other = (range(-axes, 0), range(axes)) if np.ndim(axes) == 0 else map(np.ravel, axes)
    return formulas.tensordot(a, b, own, other)


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return emit("multiply", a, b)
    return emit("matmul", a, b) if np.ndim(b) <= 2 else formulas.tensordot(a, b, [-1], [-2])


def _einsum(*args: Any, optimize: Any = False) -> Traced:
    if isinstance(args[0], str):
        return emit("einsum", *args[1:], equation=args[0])
    # Each operand is followed by the numbers of its axes, and those of the result may come last.
    labels: dict[Any, str] = {...: "...", **dict(enumerate(sorted(string.ascii_letters)))}
    *terms, last = ("".join(map(labels.__getitem__, each)) for each in (*args[1::2], args[-1]))
    return emit("einsum", *args[:-1:2], equation=",".join(terms) + f"->{last}" * (len(args) % 2))


def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    signal, kernel = (a, v) if len(a) >= len(v) else (v, a)
    taps = len(kernel)
    padding = {"full": [taps - 1], "same": [taps // 2, (taps - 1) // 2], "valid": [0]}[mode]
    weight = np.reshape(np.flip(kernel), (1, 1, -1))
    return emit("conv", np.reshape(signal, (1, -1)), weight, padding=padding)[0]


def _diff(a: Traced, n: int = 1, axis: int = -1) -> Traced:
    for _ in range(n):
        a = emit("slice", a, axis=axis, start=1) - emit("slice", a, axis=axis, stop=-1)
    return a


def _polyval(p: Any, x: Any) -> Any:
    first, *rest = p
    total = first if rest else first + 0 * x
    for coefficient in rest:
        total = total * x + coefficient
    return total


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return formulas.clamp(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _filled(a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    extents = a.shape if shape is None else shape
    check_size(np.ravel(extents).tolist(), user_place())
    result = traced(a.tape, np.zeros(extents) + fill_value).copy()
    result.is_array = True
    return result


def _like(fill_value: int) -> Rule:
    return lambda a, dtype=None, *, shape=None: _filled(a, fill_value, shape=shape)


def _repeated(a: Any, repeats: Any, axis: int | None = None) -> list[int]:
    along = np.size(a) if axis is None else np.shape(a)[axis]
    return [np.size(a) // max(along, 1), int(np.broadcast_to(repeats, along).sum())]


def _diagonal_matrix(v: Any, k: int = 0) -> list[int]:
    return [np.size(v) + abs(k)] * 2 if np.ndim(v) == 1 else []


def _padded(array: Any, pad_width: Any, mode: Any = None, **options: Any) -> Any:
    if isinstance(pad_width, dict):
        return NotImplemented
    return np.broadcast_to(pad_width, (np.ndim(array), 2)).sum(axis=1) + np.shape(array)


_WRITERS = {"copyto", "put", "put_along_axis", "place", "putmask", "fill_diagonal"}
# Functions that read no element.
_QUESTIONS = set("can_cast common_type iscomplexobj isrealobj ndim result_type shape size".split())
# Factors of the size of a result that may be far larger than its operand.
_SIZES: dict[str, Rule] = {
    "diag": _diagonal_matrix,
    "kron": lambda a, b: [np.size(a), np.size(b)],
    "pad": _padded,
    "repeat": _repeated,
    "resize": lambda a, new_shape: np.ravel(new_shape),
    "tile": lambda A, reps: [np.size(A), *np.ravel(reps)],
}
_MOVES = set(
    "array_split atleast_1d atleast_2d atleast_3d broadcast_to delete diag diagonal dsplit "
    "expand_dims flip fliplr flipud hsplit matrix_transpose moveaxis ravel repeat reshape resize "
    "rollaxis rot90 split squeeze swapaxes take take_along_axis tile tril triu unstack vsplit "
    "lib.stride_tricks.sliding_window_view".split()
)
_JOINS = {"hstack", "vstack", "dstack", "column_stack"}
# Functions whose first argument is a list of arrays, and not one array.
_TAKE_SEVERAL = {*_JOINS, "concatenate", "stack", "linalg.multi_dot", "polyval", "select"}
_UNDISPATCHED: dict[str, Rule] = {
    "array": _array,
    **dict.fromkeys(["asarray", "asanyarray", "asarray_chkfinite"], _as_array),
    "ascontiguousarray": partial(_as_array, ndmin=1),
    "full": _full,
    "take": lambda a, indices, axis=None: (
        _take(np.array(a), indices, axis) if isinstance(a, list | tuple) else NotImplemented
    ),
    "scipy.special.softmax": partial(_softmax, "softmax"),
    "scipy.special.log_softmax": partial(_softmax, "log_softmax"),
    "scipy.special.logsumexp": partial(_reduction, "log_sum_exp"),
}
_FUNCTIONS: dict[str, Rule] = {
    **{name: partial(_reduction, name) for name in ("sum", "mean", "max", "min")},
    "amax": partial(_reduction, "max"),
    "amin": partial(_reduction, "min"),
    "var": _variance,
    "std": _deviation,
    "average": _average,
    "prod": partial(_reduction, "product"),
    "cumsum": partial(_running, "cumulative_sum"),
    "cumprod": partial(_running, "cumulative_product"),
    "sinc": partial(formulas.function, "sinc"),
    "i0": partial(formulas.function, "i0"),
    "nan_to_num": lambda x, *, nan=0.0: emit("replace_nan", x, value=float(nan)),
    "take": _take,
    "trace": lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2).sum(-1),
    "linalg.norm": _norm,
    "dot": _dot,
    "vdot": lambda a, b: np.ravel(a) @ np.ravel(b),
    "inner": formulas.inner,
    "outer": lambda a, b: np.reshape(a, (-1, 1)) * np.ravel(b),
    "tensordot": _tensordot,
    "einsum": _einsum,
    "convolve": _convolve,
    "diff": _diff,
    "cov": _cov,
    "corrcoef": lambda x, y=None, rowvar=True: formulas.correlation(_variables(x, y, rowvar)),
    "linalg.multi_dot": lambda arrays: functools.reduce(_dot, arrays),
    "block": _block,
    "polyval": _polyval,
    "clip": _clip,
    "transpose": _transpose,
    "roll": _roll,
    "pad": _pad,
    "where": lambda condition, x, y: emit("where", condition, x, y),
    "concatenate": partial(_join, "concatenate"),
    "stack": partial(_join, "stack"),
    "append": lambda arr, values, axis=None: _join("concatenate", [arr, values], axis),
    "zeros_like": _like(0),
    "empty_like": _like(0),
    "ones_like": _like(1),
    "full_like": _filled,
    "copy": lambda a, order="K": a.copy(),
    "real": lambda val: val,
    "imag": lambda val: val.imag,
}
