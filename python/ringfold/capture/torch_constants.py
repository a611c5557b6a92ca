"""The numbers of constants while torch traces, for a source that branches on them or reads them.

torch traces with tensors that hold no numbers, weights included. For each that follows from
constants alone, this keeps the call that made it, and runs that call if Python asks for a value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes

from ringfold.capture.values import leaves, map_leaves


def is_transformed() -> bool:
    """Whether this thread is inside one of `torch.func`'s transforms, such as `grad` or `vmap`."""
    return bool(torch._C._are_functorch_transforms_active())


def _part(call: Callable[[], Any], index: int) -> Any:
    return leaves(call())[index]


class Constants:
    """How to compute each traced tensor that depends on no input."""

    def __init__(self, weights: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
        # Each entry holds its traced tensor, so that the id is not used again.
        self._weights = {id(traced): (traced, real) for traced, real in weights}
        self._recipes: dict[int, tuple[torch.Tensor, Callable[[], Any]]] = {}

    def covers(self, tree: Any) -> bool:
        """Whether every tensor in `tree` is a constant."""
        return all(
            id(leaf) in self._weights or id(leaf) in self._recipes
            for leaf in leaves(tree)
            if is_fake(leaf)
        )

    def note(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        """Remembers a call that gave `result`, if it took constants alone."""
        if is_transformed() or not self.covers([args, kwargs]):
            return
        call = cache(self._deferred(func, args, kwargs))
        for index, leaf in enumerate(leaves(result)):
            if is_fake(leaf) and not self.covers(leaf):
                self._recipes[id(leaf)] = leaf, partial(_part, call, index)

    def forget(self) -> None:
        """After a write in place, which may reach any of them through a view."""
        self._recipes.clear()

    def evaluate(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The real result of a call on constants; `NotImplemented` if it drew random numbers."""
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            state = torch.get_rng_state()
            result = self._deferred(func, args, kwargs)()
            is_random = not torch.equal(state, torch.get_rng_state())
            torch.set_rng_state(state)
        return NotImplemented if is_random else result

    def _deferred(
        self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[[], Any]:
        def maker(leaf: Any) -> Callable[[], Any]:
            if id(leaf) in self._recipes:
                return self._recipes[id(leaf)][1]
            return lambda: self._weights[id(leaf)][1] if id(leaf) in self._weights else leaf

        makers = map_leaves(maker, (args, dict(kwargs)))

        def call() -> Any:
            given, keywords = map_leaves(lambda make: make(), makers)
            return func(*given, **keywords)

        return call
