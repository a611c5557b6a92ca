"""What the element types in an exported graph say of a node: whether real arithmetic gives it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ringfold.capture.formulas import LOGIC
from ringfold.capture.orders import FITTING
from ringfold.capture.torch_rules import RULES, SHAPE_ONLY
from ringfold.capture.traced import Traced
from ringfold.capture.values import leaves


def _operands(node: Node, name: str) -> list[Any]:
    """The tensors and numbers that `node` computes with, as torch traced them."""
    args = [arg for index, arg in enumerate(node.args) if index != SHAPE_ONLY.get(name)]
    examples = map_arg([*args, *node.kwargs.values()], lambda operand: operand.meta.get("val"))

    def flat(items: Any) -> list[Any]:
        if isinstance(items, list | tuple):
            return [leaf for item in items for leaf in flat(item)]
        return [items]

    return flat(examples)


def _is_boolean(operand: Any) -> bool:
    return isinstance(operand, bool) or getattr(operand, "dtype", None) == torch.bool


def _is_fraction(operand: Any) -> bool:
    if isinstance(operand, torch.Tensor):
        return operand.is_floating_point() or operand.is_complex()
    return isinstance(operand, torch.SymFloat) or isinstance(operand, float) and operand % 1 != 0


def is_exact(node: Node, name: str, live: Sequence[Traced]) -> bool:
    """Whether real arithmetic gives `node`, unless an integer wraps: it rounds no fraction."""
    result = next((part for part in leaves(node.meta.get("val")) if part is not None), None)
    if not isinstance(result, torch.Tensor):
        return isinstance(result, torch.SymFloat)
    if result.is_floating_point() or result.is_complex():
        return result.is_floating_point()
    operands = _operands(node, name)
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    is_cast = any(tensor.dtype != result.dtype for tensor in tensors)
    # Nothing is known of the range of what a kept call gives, so torch goes on computing with it.
    follows_call = any(x.tape.follows_call(x.value) for x in live)
    if (is_cast or name in RULES) and follows_call and not any(x.is_secret for x in live):
        return False
    if result.dtype == torch.bool:
        return not is_cast
    return not any(map(_is_fraction, operands))


def is_logic(node: Node, name: str) -> bool:
    """Whether `node` is a function of booleans alone."""
    return name in LOGIC and all(map(_is_boolean, _operands(node, name)))


def has_booleans(node: Node, name: str) -> bool:
    """Whether an operand of `node` is a tensor of booleans."""
    return any(getattr(each, "dtype", None) == torch.bool for each in _operands(node, name))


def can_wrap(node: Node, name: str) -> bool:
    """Whether an integral result of `node` may leave its type. A choice of operands cannot."""
    is_boolean = getattr(node.meta.get("val"), "dtype", None) == torch.bool
    return not is_boolean and name not in ("where", "masked_fill", *FITTING)
