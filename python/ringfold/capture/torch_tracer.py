"""The two things that are asked of torch: to trace a source, and to run it on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from ringfold.capture.arguments import Arguments, named_array
from ringfold.capture.element_types import element_type, fits, is_integral, name_of
from ringfold.capture.examples import Examples
from ringfold.capture.recording import Observer
from ringfold.capture.tape import Tape, user_place
from ringfold.capture.torch_constants import is_transformed
from ringfold.capture.torch_export import LOCK, export, owner_of
from ringfold.capture.torch_graph import read
from ringfold.capture.traced import Traced
from ringfold.capture.values import Structure, is_torch_tensor


class TorchTracer:
    """A source, with the type of tensor that each of its inputs has."""

    frontend = "torch.export"

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        types: Sequence[str],
        like: torch.Tensor,
        as_given: bool,
    ) -> None:
        self._function, self._arguments, self.types = function, arguments, types
        self._device, self._real, self._as_given = like.device, name_of(like.dtype), as_given

    @classmethod
    def choices(
        cls, function: Callable[..., Any], arguments: Arguments, examples: Examples
    ) -> list[TorchTracer]:
        """The ways to call the source. Each is for a source that fails in those before it.

        Tensors have their own types at first. Real numbers in any other form take the weights'.
        """
        owner = owner_of(function)
        weights = [*owner.parameters(), *owner.buffers()] if owner is not None else []
        tensors = [value for value in [*weights, *examples.first] if is_torch_tensor(value)]
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(()))
        real = name_of(like.dtype)
        own = [
            str(name) if is_integral(name) or is_torch_tensor(value) else real
            for name, value in zip(examples.types, examples.first, strict=True)
        ]
        # Public whole numbers may be indices or masks.
        is_index = [
            is_integral(name) and arguments.specs[argument].role != "encrypted"
            for name, argument in zip(own, arguments.names, strict=True)
        ]
        mixed = [name if kept else real for name, kept in zip(own, is_index, strict=True)]
        wide = ["float64" if name == real else name for name in mixed]
        ways = dict.fromkeys(map(tuple, [mixed, [real] * len(own), wide]))
        others = [cls(function, arguments, types, like, False) for types in ways]
        return [cls(function, arguments, own, like, True), *others]

    def record(
        self, tape: Tape, inputs: Sequence[Traced], observe: Observer | None
    ) -> tuple[list[Any], Structure, str]:
        """Traces the source onto `tape`: its results, their nesting, and the graph as code."""
        tensors = [
            torch.zeros(x.shape, dtype=getattr(torch, name), device=self._device)
            for x, name in zip(inputs, self.types, strict=True)
        ]
        with LOCK:
            exported, structure, calls = export(self._function, self._invoke, tensors)
            results, of_calls = read(exported, tape, inputs)
        if observe is not None:
            for index, (place, name) in enumerate(calls):
                observe(place, {f"the result of {name}": of_calls.get(index)})
        return results, structure, exported.graph_module.code.strip()

    def convert(self, values: Sequence[Any]) -> list[Any]:
        """Copies of `values`, as tensors."""

        def converted(name: str, traced_type: str, value: Any) -> torch.Tensor:
            own, array = element_type(value), named_array(name, value)
            if self._as_given and is_integral(own):
                traced_type = str(own)
            elif is_integral(traced_type) and not fits(array, traced_type):
                traced_type = self._real
            if not is_torch_tensor(value):
                value = torch.tensor(np.array(value, own, order="C") if is_integral(own) else array)
            copy: torch.Tensor = value.detach().clone()
            return copy.to(self._device, getattr(torch, traced_type))

        return [*map(converted, self._arguments.names, self.types, values)]

    def call(self, values: Sequence[Any], observe: Observer | None = None) -> Any:
        """The source's own results."""
        with LOCK, torch.no_grad(), _Observed(observe) if observe else nullcontext():
            results = self._invoke(*values)
        if any(isinstance(result, FakeTensor) for result in Structure.flatten(results)):
            raise RuntimeError("it has cached a tensor of the trace; call it once before tracing")
        return results

    def _invoke(self, *tensors: torch.Tensor) -> Any:
        return self._arguments.invoke(self._function, tensors)


class _Observed(TorchFunctionMode):
    """Tells an observer of each torch call that gives a tensor."""

    def __init__(self, observe: Observer) -> None:
        self._observe = observe

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not is_transformed():
            self._observe(user_place(), {f"the result of {getattr(func, '__name__', '')}": result})
        return result
