"""What is traced in place of the torch functions whose own code gives no usable graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn import functional

from ringfold.capture import formulas
from ringfold.capture.values import leaves, map_leaves


def _rows(x: torch.Tensor) -> torch.Tensor:
    if x.ndim > 2:
        raise ValueError("cov takes a tensor of at most two axes")
    rows: torch.Tensor = torch.atleast_2d(x)  # type: ignore[no-untyped-call]
    return rows.to(torch.result_type(x, 1.0))


def _cov(input: Any, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Any:
    x = _rows(input)
    weights = (each if each is None else each.to(x.dtype) for each in (fweights, aweights))
    return formulas.covariance([x], correction, *weights)


def _tensor(make: Callable[..., Any], data: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(data, list | tuple) or not any(map(is_fake, leaves(data))):
        return make(data, *args, **options)

    def stacked(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return torch.stack([*map(stacked, item)])
        return (
            item.detach().reshape(()) if isinstance(item, torch.Tensor) else make(item, dtype=dtype)
        )

    sample = map_leaves(lambda x: x.dtype if isinstance(x, torch.Tensor) else make(x).dtype, data)
    dtype = (args[0] if args else options.get("dtype")) or functools.reduce(
        torch.promote_types, leaves(sample)
    )
    return stacked(data).to(dtype)


def _logistic_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Any:
    if size_average is not None or reduce is not None:
        reduction = torch.nn._reduction.legacy_get_string(size_average, reduce)
    slope = functional.softplus(-input, threshold=40)
    slope = slope if pos_weight is None else slope * (1 + (pos_weight - 1) * target)
    losses = (1 - target) * input + slope
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else getattr(losses, reduction)()


SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    # torch's own test the values of their operands.
    **dict.fromkeys([torch.cov, torch.Tensor.cov], _cov),
    **dict.fromkeys(
        [torch.corrcoef, torch.Tensor.corrcoef], lambda input: formulas.correlation([_rows(input)])
    ),
    # These read the numbers out of a list of tensors.
    **{make: functools.partial(_tensor, make) for make in (torch.tensor, torch.as_tensor)},
    # torch writes this with comparisons in a graph that has a write in place.
    functional.softshrink: lambda input, lambd=0.5: input - input.clamp(-lambd, lambd),
    # `torch.func` writes this with a clamp, whose derivative has a jump.
    functional.binary_cross_entropy_with_logits: _logistic_loss,
}
