"""Runs `torch.export` on a source, without changing it, and notes the user's line on each node."""

from __future__ import annotations

import contextlib
import io
import logging
import operator
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ringfold.capture.arguments import holds_torch
from ringfold.capture.tape import Place, is_users_fault, place_of_fault, user_place
from ringfold.capture.torch_constants import Constants, is_transformed
from ringfold.capture.torch_state import restoring_modules
from ringfold.capture.torch_substitutes import SUBSTITUTES
from ringfold.capture.traced import NeedsNumpy
from ringfold.capture.values import Structure, leaves
from ringfold.errors import Error, InputError, UnsupportedError

EVAL_HINT = "Call model.eval() first."
# Tracing in torch uses state of the whole process.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
_READS = set("__array__ __bool__ __float__ __index__ __int__ item numpy tolist".split())
# The shapes that these give depend on values.
_READS |= {"argwhere", "nonzero", "unique"}
_AUTOGRAD = torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward
_IN_PLACE = {"__setitem__", *(f"__i{op}__" for op in ("add", "sub", "mul", "truediv", "pow"))}


class _NeedsAutograd(BaseException):
    """The source differentiates or uses `torch.func`, which `torch.export` alone cannot follow."""


class _Watch(TorchFunctionMode):
    """Sees each torch call of the source. torch itself keeps only lines inside a `forward`."""

    def __init__(self, constants: Constants, calls: list[tuple[Place, str]]) -> None:
        self._constants, self._calls = constants, calls
        self._mode: Any = get_proxy_mode()
        self._differentiated: Place | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        is_autograd = func in _AUTOGRAD or (is_transformed() and holds_torch(args))
        if is_autograd and self._mode.pre_dispatch:
            raise _NeedsAutograd
        place, name = user_place(), getattr(func, "__name__", "")
        result, index = self._run(func, name, args, kwargs or {}, place), None
        if isinstance(result, torch.Tensor) and not is_transformed():
            index = len(self._calls)
            self._calls.append((place, name))
        self._mark(self._differentiated or place, index)
        self._differentiated = None
        for part in leaves(result) if not self._mode.pre_dispatch else ():
            if (step := getattr(part, "grad_fn", None)) and not step.metadata:
                step.metadata["place"] = place
                step.register_prehook(lambda _: self._differentiate(place))
        return result

    def _differentiate(self, place: Place) -> None:
        """Gives the operators of a backward pass the line of the call that they differentiate."""
        self._mark(self._differentiated or place, None)
        self._differentiated = place

    def _mark(self, place: Place, index: int | None) -> None:
        for node in reversed(self._mode.tracer.graph.nodes):
            if "ringfold" in node.meta.get("custom", {}):
                break
            mark = place.file, place.line, index, bool(self._differentiated), str(node.target)
            node.meta["custom"] = {"ringfold": mark}

    def _run(self, func: Any, name: str, args: Sequence[Any], kwargs: Any, place: Place) -> Any:
        written = _written(name, args, kwargs, place)
        is_read = name in _READS or (name == "where" and len(args) + len(kwargs) == 1)
        if is_read and self._constants.covers(args):
            value = self._constants.evaluate(func, args, kwargs)
            if value is not NotImplemented:
                return value
        if name in ("numpy", "__array__"):
            raise NeedsNumpy(f"{place}: torch cannot trace a tensor through NumPy; use one of them")
        if getattr(func, "__self__", None) is torch.Tensor.data:
            if name != "__get__":
                raise UnsupportedError(
                    f"{place}: torch cannot trace an assignment to .data; assign to the variable"
                )
            func = torch.Tensor.detach
        func = SUBSTITUTES.get(func, func)
        if name == "masked_select" and len(args) == 2 and args[0].shape == args[1].shape:
            func, name = torch.Tensor.__getitem__, "__getitem__"
        if name in ("__getitem__", "__setitem__"):
            args = (args[0], self._without_masks(args[1]), *args[2:])
        result = func(*args, **kwargs)
        if written:
            self._constants.forget()
        else:
            self._constants.note(func, args, kwargs, result)
        return result

    def _without_masks(self, key: Any) -> Any:
        """An index with positions for each constant mask, since torch cannot count its ones."""

        def positions(part: Any) -> Any:
            is_tensor = isinstance(part, torch.Tensor)
            if (
                is_tensor
                and part.dtype == torch.bool
                and part.ndim
                and self._constants.covers(part)
            ):
                mask = self._constants.evaluate(torch.Tensor.numpy, [part], {})
            elif isinstance(part, np.ndarray) or (isinstance(part, list) and _is_flags(part)):
                mask = np.asarray(part)
            else:
                return [part]
            if mask is NotImplemented or mask.dtype != bool or not mask.ndim:
                return [part]
            return [torch.tensor(axis.tolist(), dtype=torch.int64) for axis in mask.nonzero()]

        parts = key if isinstance(key, tuple) else (key,)
        found = [each for part in parts for each in positions(part)]
        return key if all(map(operator.is_, found, parts)) else tuple(found)


def _is_flags(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, bool) for item in items)


def _written(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], place: Place
) -> list[torch.Tensor]:
    """The tensors that a call writes to. One that outlives the trace is refused."""
    if name == "batch_norm" and kwargs.get("training") and args[1] is not None:
        raise UnsupportedError(f"{place}: this batch norm is in training mode. {EVAL_HINT}")
    operator = name.partition(".")[0]
    is_method = operator.endswith("_") and not operator.endswith("__") and name != "requires_grad_"
    writes_first = is_method or name in _IN_PLACE or kwargs.get("inplace")
    targets = leaves([args[:1] if writes_first else (), kwargs.get("out")])
    tensors = [target for target in targets if isinstance(target, torch.Tensor)]
    if not all(is_fake(tensor) for tensor in tensors):
        raise UnsupportedError(
            f"{place}: {name} changes a tensor that outlives the call, and a compiled model "
            f"keeps no state. If the model is in training mode: {EVAL_HINT}"
        )
    return tensors


class _Source(torch.nn.Module):
    """Gives any source the form that torch exports: tensors in, a flat tuple out."""

    def __init__(self, owner: torch.nn.Module | None, run: Callable[..., Any]) -> None:
        super().__init__()
        self.source = owner
        self.run = run
        # Hidden in a function, or torch would trace these too.
        real = self.weights()
        self.constants: Callable[[], Constants] = lambda: Constants(
            (traced, real[name]) for name, traced in self.weights().items()
        )

    def weights(self) -> dict[str, torch.Tensor]:
        """The parameters and buffers, by path."""
        named = self.named_parameters(remove_duplicate=False)
        return {**dict(named), **dict(self.named_buffers(remove_duplicate=False))}

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.run(self.constants(), *tensors)


def owner_of(function: Callable[..., Any]) -> torch.nn.Module | None:
    """The module that `function` is, or is a method of."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keeps torch's notes on its own internals, and its dumps of partial graphs, off the screen."""
    names = ["torch.fx.experimental.symbolic_shapes", "torch._subclasses.fake_tensor"]
    were_disabled = {logger: logger.disabled for logger in map(logging.getLogger, names)}
    for logger in were_disabled:
        logger.disabled = True
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()) as printed:
            warnings.simplefilter("ignore")
            yield
        print(printed.getvalue(), end="", file=sys.stderr)
    finally:
        for logger, was_disabled in were_disabled.items():
            logger.disabled = was_disabled


def export(
    function: Callable[..., Any], run: Callable[..., Any], tensors: Sequence[torch.Tensor]
) -> tuple[ExportedProgram, Structure, list[tuple[Place, str]]]:
    """The graph of `run(*tensors)`, which calls `function`, and the nesting of its results.

    The list has the place and the name of each torch call that gave a tensor.
    """
    owner, structures = owner_of(function), []
    calls: list[tuple[Place, str]] = []
    if owner is not None and any(isinstance(m, torch.jit.ScriptModule) for m in owner.modules()):
        raise UnsupportedError("torch.export cannot read TorchScript; pass the original module")

    def flat(constants: Constants, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with _Watch(constants, calls):
            results = run(*given)
        structures.append(Structure(results))
        return tuple(
            result if isinstance(result, torch.Tensor) else _as_tensor(result)
            for result in Structure.flatten(results)
        )

    try:
        with quietly(), torch.no_grad(), restoring_modules(owner):
            source = _Source(owner, flat)
            try:
                with restoring_modules(owner):
                    exported = torch.export.export(source, tuple(tensors), strict=False)
            except _NeedsAutograd:
                calls.clear()
                graph = _below_autograd(source, tensors)
                exported = torch.export.export(graph, tuple(tensors), strict=False)
    except GuardOnDataDependentSymNode as fault:
        raise UnsupportedError(
            f"{place_of_fault(fault)}: a Python branch, count or number depends on the values of "
            "an input, which are not known while tracing, and for a secret never are. Use "
            "torch.where or torch.clamp; declare options with rf.static()."
        ) from None
    except (IndexError, RuntimeError, ValueError) as fault:
        if isinstance(fault, Error) or is_users_fault(fault):
            raise
        reason = str(fault).partition("\n")[0]
        raise InputError(f"{place_of_fault(fault)}: torch cannot trace this: {reason}") from fault
    return exported, structures[-1], calls


def _below_autograd(source: _Source, tensors: Sequence[torch.Tensor]) -> torch.fx.GraphModule:
    """The operators that run once autograd and `torch.func` have done their work."""

    def run(*given: torch.Tensor) -> Any:
        return source.run(Constants(()), *given)

    # The fused kernels of attention and of recurrent layers have no decomposition of their backward.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
        graph: torch.fx.GraphModule = make_fx(run, None, "fake", True)(*tensors)
    paths = {id(weight): path for path, weight in source.weights().items()}
    graph.add_module("source", source.source)
    for node in graph.graph.find_nodes(op="get_attr"):
        if (path := paths.get(id(getattr(graph, node.target, None)))) is not None:
            delattr(graph, node.target)
            node.target = path
    graph.recompile()
    return graph


def _as_tensor(result: Any) -> Any:
    if isinstance(result, torch.SymFloat | torch.SymInt):
        number: Any = result
        return torch.zeros((), dtype=torch.float64) + number
    return torch.as_tensor(result, dtype=torch.float64)


def short_name(path: str) -> str:
    """The path of a module or a tensor, as the user's model names it."""
    return "" if path == "source" else path.removeprefix("source.")


def place_of(node: Node) -> Place:
    """The user's line that made `node`, and the innermost module around it."""
    file, line, *_ = node.meta.get("custom", {}).get("ringfold") or user_place()
    paths = [short_name(path) for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return Place(file, line, paths[-1] or None if paths else None)


def call_of(node: Node) -> int | None:
    """The position, in the list that `export` gives, of the call that made `node`."""
    index: int | None = node.meta.get("custom", {}).get("ringfold", [None] * 3)[2]
    return index


def is_backward(node: Node) -> bool:
    """Whether a backward pass made `node`."""
    return bool(node.meta.get("custom", {}).get("ringfold", [None] * 4)[3])


def origin_of(node: Node) -> str:
    """The operator that the source called, of which `node` may be a part."""
    return str(node.meta.get("custom", {}).get("ringfold", [node.target])[-1])
