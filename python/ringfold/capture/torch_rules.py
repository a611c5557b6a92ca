"""What each ATen operator means on traced values. Constants arrive as NumPy arrays.

One rule serves all overloads of a name, and has the schema's parameters. A call that does not fit
its rule, or for which the rule gives `NotImplemented`, is kept as it is; so is a result that the
rule gives as `None`, such as the indices of a maximum. A rule may also ask, by keyword, for the
`element_type` of its result, and whether it `has_booleans` among its operands.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from ringfold import _core
from ringfold.capture import formulas, torch_gradients, torch_layers
from ringfold.capture.formulas import Rule, clamp, function, reduce
from ringfold.capture.traced import Traced, emit, reshaped, traced

# The first operand in the result's shape.
RESHAPES = set(
    "_reshape_alias _to_copy _unsafe_view alias atleast_1d atleast_2d atleast_3d clone contiguous "
    "detach detach_ positive conj conj_physical _conj_physical "
    "flatten lift_fresh_copy ravel real reshape reshape_as resolve_conj resolve_neg "
    "squeeze squeeze_copy to type_as unflatten unsqueeze unsqueeze_copy view view_as view_copy "
    "dropout feature_dropout alpha_dropout feature_alpha_dropout".split()
)
# The operand that is repeated to the result's shape.
BROADCASTS = {
    "expand": 0,
    "expand_copy": 0,
    "expand_as": 0,
    "broadcast_to": 0,
    "copy": 1,
    "fill": 1,
}
# The operand of which only the shape and the type count.
SHAPE_ONLY = {
    **dict.fromkeys("empty_like full_like ones_like zeros_like copy fill zero".split(), 0),
    **dict.fromkeys("new_empty new_full new_ones new_zeros".split(), 0),
    **dict.fromkeys("expand_as reshape_as type_as view_as".split(), 1),
}
_OPERATORS = {
    name.removeprefix("aten::").partition(".")[0] for name in torch._C._dispatch_get_all_op_names()
}
_FUNCTIONS = [name for name in _OPERATORS if name.strip("_") == name and _core.is_function(name)]


def _scaled(x: Any, factor: Any) -> Any:
    return x if not isinstance(factor, Traced) and factor == 1 else x * factor


def _add(x: Any, y: Any, alpha: Any = 1) -> Any:
    return x + _scaled(y, alpha)


def _subtract(x: Any, y: Any, alpha: Any = 1) -> Any:
    return x - _scaled(y, alpha)


def _divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    return x / y if rounding_mode is None else NotImplemented


def _add_product(x: Any, lhs: Any, rhs: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = _scaled(lhs @ rhs, alpha)
    return product + (np.zeros(np.shape(x)) if beta == 0 else _scaled(x, beta))


def _reduction(op: str, x: Traced, dim: Any = None, keepdim: bool = False) -> Traced:
    return reduce(op, x, dim, keepdim)


def _extreme(op: str, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """`max(x)`, `max(x, dim)` with its indices, or `max(x, other)`."""
    if isinstance(dim, Traced | np.ndarray):
        return emit({"max": "maximum", "min": "minimum"}[op], x, dim)
    return reduce(op, x) if dim is None else (reduce(op, x, dim, keepdim), None)


def _spread(
    is_root: bool,
    with_mean: bool,
    x: Traced,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: float | None = None,
) -> Any:
    """`var`, `std`, `var_mean` or `std_mean`."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = float(unbiased if correction is None else correction)
    variance = reduce("variance", x, dim, keepdim, correction=correction)
    spread = emit("sqrt", variance) if is_root else variance
    return (spread, reduce("mean", x, dim, keepdim)) if with_mean else spread


def _norm(x: Traced, order: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    return formulas.norm(x, 2 if order is None else order, dim, keepdim)


def _prelu(x: Any, weight: Any) -> Any:
    slope = torch_layers.by_channel(weight, x) if np.size(weight) > 1 else np.reshape(weight, ())
    return emit("prelu", x, slope)


def _running(op: str, x: Traced, dim: int) -> Traced:
    return emit(op, x, axis=dim) if x.ndim else x


def _index_select(x: Any, dim: int, index: Any) -> Any:
    return torch_layers.look_up(x, dim, np.atleast_1d(index)) if np.ndim(x) else x


def _index(x: Any, indices: list[Any]) -> Any:
    *leading, last = indices
    is_one = all(each is None for each in leading)
    return emit("take", x, last, axis=len(leading)) if is_one else NotImplemented


def _loss(elements: Any, reduction: int) -> Any:
    return (elements.copy, elements.mean, elements.sum)[reduction]()


def _huber(x: Any, target: Any, reduction: int = 1, delta: float = 1.0) -> Any:
    slope = clamp(x - target, -delta, delta)
    return _loss(slope * (x - target - slope / 2), reduction)


def _smooth_l1(x: Any, target: Any, reduction: int = 1, beta: float = 1.0) -> Any:
    return _huber(x, target, reduction, beta) / beta if beta else _loss(abs(x - target), reduction)


def _softmax(op: str, x: Traced, dim: int, dtype: object = None) -> Traced:
    return emit(op, x, axis=dim)


def _transpose(x: Traced, first: int = 0, second: int = -1) -> Traced:
    if x.ndim < 2:
        return x
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return emit("permute", x, axes=axes)


def _pixel_shuffle(x: Traced, factor: int) -> Traced:
    *batch, _, height, width = x.shape
    planes = reshaped(x, [math.prod(x.shape[:-2]) // factor**2, factor, factor, height, width])
    moved = emit("permute", planes, axes=[0, 3, 1, 4, 2])
    return reshaped(moved, [*batch, x.shape[-3] // factor**2, height * factor, width * factor])


def _pixel_unshuffle(x: Traced, factor: int) -> Traced:
    *batch, channels, height, width = x.shape
    rows, columns = height // factor, width // factor
    blocks = reshaped(x, [math.prod(batch) * channels, rows, factor, columns, factor])
    moved = emit("permute", blocks, axes=[0, 2, 4, 1, 3])
    return reshaped(moved, [*batch, channels * factor**2, rows, columns])


def _slice(x: Traced, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if isinstance(start, Traced) or isinstance(end, Traced):
        return NotImplemented
    chosen = range(x.shape[dim])[start:end:step]
    if len(chosen) == x.shape[dim]:
        return x
    return emit("slice", x, axis=dim, start=chosen.start, stop=chosen.stop, step=step)


def _select(x: Traced, dim: int, index: Any) -> Any:
    if isinstance(index, Traced):
        return NotImplemented
    start = index % x.shape[dim]
    return reshaped(_slice(x, dim, start, start + 1), np.delete(x.shape, dim).tolist())


def _pad(x: Traced, pad: list[int], mode: str = "constant", value: float | None = None) -> Any:
    if not math.isfinite(value or 0):
        inside = _pad(traced(x.tape, np.ones(x.shape)), pad)
        return emit("where", inside, _pad(x, pad), value)
    return emit("pad", x, before=pad[-2::-2], after=pad[::-2], mode=mode, value=float(value or 0))


def _concatenate(tensors: list[Any], dim: int = 0) -> Any:
    # torch lets an empty vector stand beside tensors of any shape.
    parts = [part for part in tensors if np.size(part)] or tensors
    return np.concatenate(parts, dim)


def _same(rule: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, Rule] = {
    **{name: partial(function, name) for name in _FUNCTIONS},
    **formulas.BINARY,
    **torch_layers.RULES,
    **torch_gradients.RULES,
    **{name: partial(_reduction, name) for name in ("sum", "mean")},
    "add": _add,
    **_same(_subtract, "sub subtract"),
    "rsub": lambda x, y, alpha=1: _subtract(y, x, alpha),
    **_same(partial(emit, "multiply"), "mul multiply"),
    **_same(_divide, "div divide true_divide truediv"),
    "addcmul": lambda x, a, b, value=1: _add(x, a * b, value),
    "addcdiv": lambda x, a, b, value=1: _add(x, a / b, value),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    **_same(partial(emit, "matmul"), "matmul mm bmm mv dot vdot linalg_matmul"),
    **_same(_add_product, "addmm addmv baddbmm"),
    **_same(np.outer, "outer ger"),
    "inner": formulas.inner,
    "tensordot": formulas.tensordot,
    "einsum": lambda equation, operands, path=None: emit("einsum", *operands, equation=equation),
    "trace": lambda x: x.trace(),
    "amax": partial(_reduction, "max"),
    "amin": partial(_reduction, "min"),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "var": partial(_spread, False, False),
    "std": partial(_spread, True, False),
    "var_mean": partial(_spread, False, True),
    "std_mean": partial(_spread, True, True),
    **_same(_norm, "norm linalg_vector_norm"),
    "dist": lambda x, y, order=2: _norm(x - y, order),
    "cdist": lambda x, y, order=2, mode=None: _norm(
        x[..., None, :] - y[..., None, :, :], order, -1
    ),
    "prod": partial(_reduction, "product"),
    **_same(partial(_reduction, "log_sum_exp"), "logsumexp special_logsumexp"),
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
    "cumsum": partial(_running, "cumulative_sum"),
    "cumprod": partial(_running, "cumulative_product"),
    "huber_loss": _huber,
    "smooth_l1_loss": _smooth_l1,
    **_same(clamp, "clamp clip clamp_min"),
    "clamp_max": lambda x, high: clamp(x, None, high),
    "hardtanh": lambda x, low=-1, high=1: clamp(x, low, high),
    "relu6": lambda x: clamp(x, 0, 6),
    "threshold": lambda x, low, value: clamp(x, low) if low == value else NotImplemented,
    "rrelu": lambda x, lower=1 / 8, upper=1 / 3: function("leaky_relu", x, (lower + upper) / 2),
    "prelu": _prelu,
    "_prelu_kernel": partial(emit, "prelu"),
    "gelu": lambda x, approximate="none": emit("gelu", x, tanh=approximate == "tanh"),
    **_same(lambda n, x: function("polygamma", x, n), "polygamma special_polygamma"),
    "log_sigmoid_forward": lambda x: (function("log_sigmoid", x), x),
    "nan_to_num": lambda x, nan=None: emit("replace_nan", x, value=float(nan or 0)),
    **_same(partial(_softmax, "softmax"), "softmax _softmax special_softmax"),
    "_safe_softmax": lambda *args: emit("replace_nan", _softmax("softmax", *args)),
    **_same(partial(_softmax, "log_softmax"), "log_softmax _log_softmax special_log_softmax"),
    **_same(_transpose, "t transpose swapaxes swapdims"),
    "permute": lambda x, dims: emit("permute", x, axes=dims),
    "slice": _slice,
    "select": _select,
    "roll": lambda x, shifts, dims=(): np.roll(x, shifts, dims or None),
    "pad": _pad,
    "constant_pad_nd": lambda x, pad, value=0: _pad(x, pad, value=value),
    **_same(_concatenate, "cat concat concatenate"),
    "stack": lambda tensors, dim=0: emit("stack", *tensors, axis=dim),
    **_same(lambda x: reshaped(x, ()), "item _local_scalar_dense"),
    "index_select": _index_select,
    **_same(_index, "index _unsafe_index"),
    "where": lambda condition, yes, no: emit("where", condition, yes, no),
    "masked_fill": lambda x, mask, value: emit("where", mask, value, x),
    "scalar_tensor": lambda x: x,
}
