"""Operators whose meaning is read off torch's own kernel, which so gives every rule and every error.

One that moves elements runs on their numbers, a linear one on a basis, and a function of one number
on the points that the compiler samples. Constants arrive as tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ringfold.arrays import as_array
from ringfold.capture.formulas import mapped
from ringfold.capture.tape import check_size
from ringfold.capture.traced import Traced, emit, find_traced, numbered, rearrange, reshaped, traced
from ringfold.capture.values import leaves, map_leaves

aten = torch.ops.aten


class Call:
    """A call of an ATen operator, with its arguments under the names of its schema."""

    def __init__(self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.target, formal = target, target._schema.arguments
        self.named = {each.name: each.default_value for each in formal if each.has_default_value()}
        self.named |= dict(zip((each.name for each in formal), args, strict=False), **kwargs)

    def run(self, /, **replaced: Any) -> Any:
        """The kernel's results as arrays, with some arguments replaced."""
        given, formal = self.named | replaced, self.target._schema.arguments
        args = [given[each.name] for each in formal if not each.kwarg_only]
        kwargs = {each.name: given[each.name] for each in formal if each.kwarg_only}
        return map_leaves(as_array, self.target(*args, **kwargs))

    def others(self, *names: str) -> list[Any]:
        """The arguments but those with these names."""
        return [value for name, value in self.named.items() if name not in names]


ToArray = Callable[[Any], Any]


def _move(names: Sequence[str], call: Call, array: ToArray) -> Any:
    if find_traced(call.others(*names)) or call.named.get("reduce"):
        return NotImplemented
    data = {name: call.named[name] for name in names if name in call.named}

    def move(*numbers: Any) -> Any:
        rest = iter(numbers)

        def stand_in(value: Any) -> Any:
            tensor = torch.tensor(next(rest), dtype=torch.float64)
            return tensor if isinstance(value, Traced | torch.Tensor) else tensor.item()

        return call.run(**map_leaves(stand_in, data))

    return rearrange(move, leaves(map_leaves(array, data)))


def _scatter_add(call: Call, array: ToArray) -> Any:
    """`index_put` that accumulates, `index_add` or `scatter_add`: the transpose of a gather."""
    named = call.named
    if "indices" in named and not named["accumulate"]:
        return _move(("self", "values"), call, array)
    if find_traced(call.others("self", "values", "source", "src")):
        return NotImplemented
    x, added = (
        array(named["self"]),
        array(named.get("values", named.get("source", named.get("src")))),
    )
    places = torch.tensor(numbered(x.shape) - 1)
    if "indices" in named:
        places = aten.index(places, named["indices"])
        added = np.broadcast_to(added, places.shape)
    elif "source" in named:
        places = places.index_select(named["dim"], named["index"])
        added = added if named["alpha"] == 1 else added * named["alpha"]
    else:
        places = places.gather(named["dim"], named["index"])
        added = added[tuple(map(slice, places.shape))] if added.ndim else added
    rows, tape = places.numpy().ravel(), find_traced([x, added])[0].tape
    offsets = np.searchsorted(np.sort(rows), np.arange(x.size + 1))
    matrix = offsets, np.argsort(rows, kind="stable"), np.ones(len(rows))
    return x + emit("linear_map", traced(tape, added), *matrix, shape=x.shape) if len(rows) else x


def _function(call: Call, array: ToArray) -> Any:
    """A function with one traced operand, whose others are numbers."""
    name = next(name for name, value in call.named.items() if isinstance(value, Traced))
    if any(isinstance(each, Traced) or np.ndim(each) for each in call.others(name)):
        return NotImplemented
    return mapped(
        call.target._opname, lambda x: call.run(**{name: torch.tensor(x)}), call.named[name]
    )


def _derivative(call: Call, array: ToArray) -> Any:
    """The backward operator of an activation: the gradient times one fitted derivative."""
    operand = "self" if "self" in call.named else "self_or_result"
    gradient, x = call.named["grad_output"], call.named[operand]
    if call.named.get("alpha", 1) * call.named.get("input_scale", 1) != 1:
        return NotImplemented

    def slope(points: Any) -> Any:
        at = torch.as_tensor(points).double()
        unused = {"buffer": torch.exp(-at.abs())} if "buffer" in call.named else {}
        return call.run(grad_output=torch.ones_like(at), **{operand: at}, **unused)

    name = call.target._opname
    return array(gradient) * (mapped(name, slope, x) if isinstance(x, Traced) else slope(x))


def _spatial_backward(rank: int, call: Call, array: ToArray) -> Any:
    """The backward operator of a pool, a pad or an upsampling: one matrix for every channel."""
    gradient, named = call.named["grad_output"], call.named
    shape = named["input_size"] if "input_size" in named else named["self"].shape
    count, extents = math.prod(gradient.shape[-rank:]), shape[-rank:]
    check_size([count, max(count, math.prod(extents))], gradient.tape.locate())
    basis = torch.eye(count, dtype=torch.float64).reshape(count, 1, *gradient.shape[-rank:])
    images = basis.new_zeros(count, 1, *extents)
    matrix = call.run(grad_output=basis, self=images, input_size=images.shape)
    return reshaped(reshaped(gradient, [-1, count]) @ matrix.reshape(count, -1), shape)


def _same(
    rule: Callable[[Call, ToArray], Any], names: str
) -> dict[str, Callable[[Call, ToArray], Any]]:
    return dict.fromkeys(names.split(), rule)


# Each takes the call, and the function that turns a constant into an array.
KERNELS: dict[str, Callable[[Call, ToArray], Any]] = {
    **_same(
        partial(_move, ("self", "input")),
        "_unsafe_index channel_shuffle chunk diag diag_embed diagonal flip fliplr flipud gather "
        "hsplit im2col index mT moveaxis movedim narrow numpy_T "
        "repeat repeat_interleave rot90 split split_with_sizes take take_along_dim "
        "tensor_split tile tril triu unbind unfold unsafe_chunk unsafe_split vsplit "
        "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
        "_upsample_nearest_exact2d _upsample_nearest_exact3d "
        "reflection_pad1d reflection_pad2d reflection_pad3d "
        "replication_pad1d replication_pad2d replication_pad3d",
    ),
    **_same(partial(_move, ("tensors",)), "hstack vstack dstack column_stack"),
    **_same(
        partial(_move, ("self", "src", "source", "value")),
        "select_scatter slice_scatter diagonal_scatter index_fill index_copy scatter",
    ),
    **_same(_scatter_add, "index_put _unsafe_index_put index_add scatter_add"),
    **_same(_function, "igamma igammac special_zeta"),
    # torch's versions of these differ from the true functions in the seventh digit.
    **{
        f"special_{name}": _function
        for name in "airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1".split()
    },
    **{
        f"special_{family}": _function
        for family in "hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l".split()
        + ["legendre_polynomial_p"]
        + [f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"]
    },
    **{
        f"{name}_backward": _derivative
        for name in "elu gelu log_sigmoid mish silu softplus".split()
    },
    **{
        f"{name}{rank}d_backward": partial(_spatial_backward, rank)
        for rank in (1, 2, 3)
        for name in "avg_pool _adaptive_avg_pool upsample_nearest _upsample_nearest_exact "
        "upsample_linear upsample_bilinear upsample_bicubic upsample_trilinear "
        "reflection_pad replication_pad".split()
    },
}
