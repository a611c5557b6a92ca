"""The backward operators that torch does not split into others, and those that have a jump."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from torch.fx import Node

from ringfold.capture.formulas import Rule
from ringfold.capture.traced import Traced, emit, find_traced, traced

# In a backward pass, each of these belongs to a derivative that has a jump.
TESTS = set("eq ge gt le lt ne sgn sign".split())
JUMPS = TESTS | set(
    "_prelu_kernel_backward adaptive_max_pool2d_backward elu_backward "
    "adaptive_max_pool3d_backward hardshrink_backward hardsigmoid_backward hardswish_backward "
    "hardtanh_backward leaky_relu_backward max_pool2d_with_indices_backward softshrink_backward "
    "max_pool3d_with_indices_backward rrelu_with_noise_backward threshold_backward".split()
)


def outcome_at_pole(node: Node, name: str) -> bool | None:
    """The outcome of a test, in a backward pass, for a norm or a deviation of zero.

    The derivative divides by that value, so a model refuses the inputs that have the other outcome.
    """
    tested, bound = [*node.args, None, None][:2]
    source = getattr(getattr(tested, "target", None), "_opname", None)
    is_pole = source in ("linalg_vector_norm", "std") and isinstance(bound, int | float)
    return {"eq": False, "ge": True}.get(name) if is_pole and 0 <= bound <= 1e-8 else None  # type: ignore[operator]


def _convolution(
    gradient: Any,
    x: Any,
    weight: Any,
    bias_shape: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> list[Any]:
    tape = find_traced([gradient, x, weight])[0].tape
    gradient, conv = traced(tape, gradient), partial(emit, "conv", padding=padding, groups=groups)

    def of_argument() -> Any:
        if transposed:
            return cropped(conv(gradient, weight, stride=stride, dilation=dilation), x)
        reach = np.multiply(dilation, np.subtract(weight.shape[2:], 1)) + 1
        left_over = (x.shape[2:] + 2 * np.array(padding) - reach) % stride
        window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return emit("conv_transpose", gradient, weight, output_padding=left_over, **window)

    def of_weight() -> Any:
        """A convolution in which the batch is the channels, and stride and dilation change places."""
        image, kernel = (gradient, x) if transposed else (x, gradient)
        grouped = image.reshape(len(image), groups, -1, *image.shape[2:]).swapaxes(0, 2)
        image = grouped.reshape(len(grouped), -1, *image.shape[2:])
        full = conv(image, kernel.swapaxes(0, 1), stride=dilation, dilation=stride)
        return cropped(full.swapaxes(0, 1), weight)

    def cropped(full: Traced, like: Any) -> Traced:
        return full[tuple(map(slice, like.shape))]

    def of_bias() -> Any:
        return gradient.sum((0, *range(2, gradient.ndim)))

    parts = of_argument, of_weight, of_bias
    return [part() if is_wanted else None for part, is_wanted in zip(parts, wanted, strict=True)]


def _huber(gradient: Any, x: Any, target: Any, reduction: int, delta: float) -> Any:
    slope = np.clip(x - target, -delta, delta)
    return slope * (gradient / slope.size if reduction == 1 else gradient)


RULES: dict[str, Rule] = {
    "convolution_backward": _convolution,
    "huber_loss_backward": _huber,
    "smooth_l1_loss_backward": lambda *args: _huber(*args) / args[4] if args[4] else NotImplemented,
}
