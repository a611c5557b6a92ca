"""The rules for torch's layers: linear maps, convolutions, pools, normalizations and attention."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ringfold.capture.formulas import reduce
from ringfold.capture.numpy_rules import Rule
from ringfold.capture.traced import Traced, emit, find_traced, rearrange, reshaped, traced


def by_channel(vector: Any, x: Any) -> Any:
    """`vector` shaped to broadcast along axis 1 of `x`."""
    return np.reshape(vector, (-1, *[1] * (np.ndim(x) - 2)))


def _each(counts: Any, rank: int) -> list[int]:
    """One count for each spatial axis."""
    return [int(count) for count in np.broadcast_to(counts, rank)]


def _bilinear(x: Any, y: Any, weight: Any, bias: Any = None) -> Any:
    halves = np.tensordot(x, weight, ([-1], [1]))
    products = np.sum(halves * np.expand_dims(y, -2), -1)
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
    """A convolution with the flipped kernel, of `x` with zeros between its elements."""
    inputs, outputs, *kernel = np.shape(weight)
    rank = len(kernel)
    stride, padding, extra, dilation = (
        np.array(_each(counts, rank)) for counts in (stride, padding, output_padding, dilation)
    )

    def spread(array: Any) -> Any:
        extents = (np.array(array.shape[-rank:]) - 1) * stride + 1
        wide: Any = np.zeros((*array.shape[:-rank], *extents), array.dtype)
        wide[(..., *(slice(None, None, step) for step in stride))] = array
        return wide

    grouped = np.reshape(weight, (groups, inputs // groups, outputs, *kernel)).swapaxes(1, 2)
    flipped = np.flip(grouped.reshape(-1, inputs // groups, *kernel), tuple(range(-rank, 0)))
    edge = dilation * (np.array(kernel) - 1) - padding
    tape = find_traced([x, weight, bias])[0].tape
    wide = emit("pad", rearrange(spread, [traced(tape, x)]), before=edge, after=edge + extra)
    return _conv(wide, flipped, bias, dilation=dilation, groups=groups)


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


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * by_channel(weight, x)
    return x if bias is None else x + by_channel(bias, x)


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
        axes = [0, *range(2, x.ndim)]
        centred = x - reduce("mean", x, axes, True)
        variance = reduce("mean", centred * centred, axes, True)
        return _affine(centred * emit("rsqrt", variance + epsilon), weight, bias)
    if weight is None and bias is not None:
        weight = np.ones(np.shape(bias))
    return emit("batch_norm", x, mean, variance, weight, bias, epsilon=epsilon)


def _frozen_batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    return _batch_norm(x, weight, bias, mean, variance, False, *rest)


def _native_batch_norm(x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    statistics: list[Any] = [None, None] if isinstance(rest[0], bool) else []
    return _batch_norm(x, weight, bias, *statistics, *rest)


def _layer_norm(
    x: Any,
    shape: list[int],
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-5,
    cudnn: bool = False,
) -> Traced:
    if weight is None and bias is not None:
        weight = np.ones(shape)
    return emit("layer_norm", x, weight, bias, rank=len(shape), epsilon=epsilon)


def _group_norm(
    x: Any,
    groups: int,
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-5,
    cudnn: bool = False,
) -> Any:
    if not isinstance(x, Traced):
        return NotImplemented
    normal = emit("layer_norm", x.reshape(len(x), groups, -1), epsilon=epsilon)
    return _affine(reshaped(normal, x.shape), weight, bias)


def _instance_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, own: bool, *rest: Any
) -> Any:
    if own:
        return _group_norm(x, x.shape[1], weight, bias, rest[1])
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
) -> Any:
    if enable_gqa:
        heads = np.shape(query)[-3]
        key, value = (np.repeat(each, heads // np.shape(each)[-3], -3) for each in (key, value))
    scale = np.shape(query)[-1] ** -0.5 if scale is None else scale
    scores = query @ np.swapaxes(key, -1, -2) * scale
    if isinstance(mask, Traced) or not isinstance(scores, Traced):
        return NotImplemented
    seen = np.tri(*scores.shape[-2:], dtype=np.bool_) if is_causal else np.ones((1, 1), bool)
    if mask is not None and mask.dtype == bool:
        seen = seen & mask
    elif mask is not None:
        seen = seen & (mask > -math.inf)
        finite = np.where(mask > -math.inf, mask, 0)
        scores = scores + finite if finite.any() else scores
    if seen.all():
        return emit("softmax", scores) @ value
    # No polynomial reaches minus infinity, so hidden keys are taken out of the sum instead.
    weights = emit("softmax", scores) * seen
    total, is_blind = weights.sum(-1, keepdims=True), ~seen.any(-1, keepdims=True)
    # torch gives zeros for a query that sees no key.
    return weights / (total + is_blind if is_blind.any() else total) @ value


RULES: dict[str, Rule] = {
    "linear": lambda x, weight, bias=None: emit("linear", x, weight, bias),
    "bilinear": _bilinear,
    "convolution": _convolution,
    "batch_norm": _batch_norm,
    "native_batch_norm": partial(_first_of, 3, _native_batch_norm),
    "_native_batch_norm_legit": partial(_first_of, 3, _native_batch_norm),
    "_native_batch_norm_legit_no_training": partial(_first_of, 3, _frozen_batch_norm),
    "layer_norm": _layer_norm,
    "native_layer_norm": partial(_first_of, 3, _layer_norm),
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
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
