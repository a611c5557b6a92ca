"""The rules for torch's layers: linear maps, convolutions, pools, normalizations and attention."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ringfold.capture.element_types import digits, epsilon
from ringfold.capture.formulas import Rule
from ringfold.capture.traced import Traced, emit


def by_channel(vector: Any, x: Any) -> Any:
    """`vector` shaped to broadcast along axis 1 of `x`."""
    return np.reshape(vector, (-1, *[1] * (np.ndim(x) - 2)))


def _each(counts: Any, rank: int) -> list[int]:
    """One count for each spatial axis."""
    return [int(count) for count in np.broadcast_to(counts, rank)]


def look_up(table: Any, axis: int, indices: Any) -> Any:
    """As `take`, but a negative index is out of range."""
    if isinstance(indices, Traced) and not indices.is_secret:
        indices = emit("where", emit("greater", 0, indices), np.shape(table)[axis], indices)
    return emit("take", table, indices, axis=axis)


def _bilinear(x: Any, y: Any, weight: Any, bias: Any = None) -> Any:
    products = emit("einsum", x, weight, y, equation="...i,oij,...j->...o")
    return products if bias is None else products + bias


def _conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Traced:
    kernel = np.shape(weight)[2:]
    stride, dilation = _each(stride, len(kernel)), _each(dilation, len(kernel))
    if padding == "same":
        reach = [gap * (taps - 1) for gap, taps in zip(dilation, kernel, strict=True)]
        padding = [total // 2 for total in reach] + [total - total // 2 for total in reach]
    else:
        padding = _each(0 if padding == "valid" else padding, len(kernel))
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return emit("conv", x, weight, bias, **window)


def _conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Traced:
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    counts = {
        name: np.ravel(each) for name, each in {**window, "output_padding": output_padding}.items()
    }
    return emit("conv_transpose", x, weight, bias, **counts, groups=groups)


def _convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Traced:
    if transposed:
        return _conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return _conv(x, weight, bias, stride, padding, dilation, groups)


def _window(rank: int, kernel: Any, stride: Any, padding: Any) -> dict[str, list[int]]:
    counts = {"kernel": kernel, "stride": stride or kernel, "padding": padding}
    return {name: _each(count, rank) for name, count in counts.items()}


def _average_pool(
    rank: int,
    x: Traced,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Any:
    window = _window(rank, kernel, stride, padding)
    if divisor is None:
        options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        return emit("average_pool", x, **window, **options)
    if ceil_mode:
        return NotImplemented
    return emit("average_pool", x, **window) * (math.prod(window["kernel"]) / divisor)


def _max_pool(
    rank: int,
    x: Traced,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Traced:
    window = _window(rank, kernel, stride, padding)
    return emit("max_pool", x, **window, dilation=_each(dilation, rank), ceil_mode=ceil_mode)


def _adaptive_pool(op: str, rank: int, x: Traced, size: Any) -> Traced:
    return emit(op, x, size=_each(size, rank))


def _first_of(count: int, rule: Rule, *args: Any) -> tuple[Any, ...]:
    """For an operator that also gives indices or statistics."""
    return (rule(*args), *[None] * (count - 1))


def _weight(weight: Any, bias: Any) -> Any:
    """Only the last operands of an operation can be left out."""
    return np.ones(np.shape(bias)) if weight is None and bias is not None else weight


def _batch_norm(
    x: Any,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool = False,
) -> Any:
    if training:
        # Without running statistics, a layer uses those of its batch in either mode.
        axes = (0, *range(2, x.ndim))
        centred = x - x.mean(axes, keepdims=True)
        x = centred * emit("rsqrt", (centred * centred).mean(axes, keepdims=True) + epsilon)
        x = x if weight is None else x * by_channel(weight, x)
        return x if bias is None else x + by_channel(bias, x)
    return emit("batch_norm", x, mean, variance, _weight(weight, bias), bias, epsilon=epsilon)


def _frozen_batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    return _batch_norm(x, weight, bias, mean, variance, False, *rest)


def _layer_norm(
    x: Any,
    shape: list[int],
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-5,
    cudnn: bool = False,
) -> Traced:
    return emit("layer_norm", x, _weight(weight, bias), bias, rank=len(shape), epsilon=epsilon)


def _rms_norm(
    x: Any, shape: list[int], weight: Any = None, eps: float | None = None, *, element_type: str
) -> Traced:
    eps = min(epsilon(element_type), epsilon("float32")) if eps is None else eps
    return emit("rms_norm", x, weight, rank=len(shape), epsilon=eps)


def _group_norm(
    x: Any,
    groups: int | None,
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-5,
    cudnn: bool = False,
) -> Any:
    return emit("group_norm", x, _weight(weight, bias), bias, groups=groups, epsilon=epsilon)


def _native_group_norm(x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    batch, channels, space, groups, epsilon = rest
    rows = x.reshape(batch, groups, channels // groups * space)
    statistics = rows.mean(-1), (rows.var(-1) + epsilon) ** -0.5
    return _group_norm(x, groups, weight, bias, epsilon), *statistics


def _instance_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, own: bool, *rest: Any
) -> Any:
    if own:
        return _group_norm(x, None, weight, bias, rest[1])
    return _frozen_batch_norm(x, weight, bias, mean, variance, *rest)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    element_type: str,
    has_booleans: bool,
) -> Traced:
    options = {"scale": scale, "causal": 0 if is_causal else None, "boolean_mask": has_booleans}
    # The kernels for half precision keep their scores in float32.
    kept = max(digits(element_type), digits("float32"))
    return emit("attention", query, key, value, mask, **options, digits=kept)


def _interpolate(
    cubic: float | None, x: Traced, size: Any, align_corners: bool, *scales: Any
) -> Traced:
    """Linear or cubic upsampling. `scales` are one for each axis, or one list of them."""
    rank = x.ndim - 2
    factors: list[Any] = [
        *(scales[0] if scales and isinstance(scales[0], list) else scales),
        *[None] * rank,
    ]
    for axis, old, factor in zip(range(-rank, 0), x.shape[2:], factors, strict=False):
        new = size[axis] if size else math.floor(old * factor)
        if align_corners:
            positions = np.linspace(0, old - 1, new)
        else:
            positions = (np.arange(new) + 0.5) / (factor or new / old) - 0.5
        # The linear kernels copy an axis that keeps its extent, whatever its scale.
        if new != old or cubic:
            x = emit("interpolate", x, axis=axis, positions=positions, cubic=cubic)
    return x


RULES: dict[str, Rule] = {
    "linear": lambda x, weight, bias=None: emit("linear", x, weight, bias),
    "bilinear": _bilinear,
    "convolution": _convolution,
    "batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": partial(_first_of, 3, _frozen_batch_norm),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "native_group_norm": _native_group_norm,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
    "embedding": lambda table, ids, *for_training: look_up(table, 0, ids),
    "upsample_bicubic2d": partial(_interpolate, -0.75),
    **dict.fromkeys(
        ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"],
        partial(_interpolate, None),
    ),
}
for _rank in (1, 2, 3):
    _average = partial(_adaptive_pool, "adaptive_average_pool", _rank)
    _largest = partial(_adaptive_pool, "adaptive_max_pool", _rank)
    RULES |= {
        f"conv{_rank}d": _conv,
        f"conv_transpose{_rank}d": _conv_transpose,
        f"avg_pool{_rank}d": partial(_average_pool, _rank),
        f"max_pool{_rank}d": partial(_max_pool, _rank),
        f"max_pool{_rank}d_with_indices": partial(_first_of, 2, partial(_max_pool, _rank)),
        f"adaptive_avg_pool{_rank}d": _average,
        f"_adaptive_avg_pool{_rank}d": _average,
        f"adaptive_max_pool{_rank}d": partial(_first_of, 2, _largest),
    }
