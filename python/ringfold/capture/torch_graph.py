"""Reads an exported graph onto a tape.

A node's value is a torch tensor or a number while it depends on constants alone, and torch itself
computes it; otherwise it is a `Traced`, and a rule translates the node.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ringfold.arrays import as_array
from ringfold.capture import formulas, orders, torch_orders
from ringfold.capture.element_types import is_integral, name_of
from ringfold.capture.kept_calls import keep, refuse_unhandled
from ringfold.capture.tape import Tape, check_size
from ringfold.capture.torch_elementwise import FUNCTIONS
from ringfold.capture.torch_export import (
    EVAL_HINT,
    call_of,
    is_backward,
    origin_of,
    place_of,
    quietly,
    short_name,
)
from ringfold.capture.torch_gradients import JUMPS, outcome_at_pole
from ringfold.capture.torch_kernels import KERNELS, Call
from ringfold.capture.torch_rules import BROADCASTS, RESHAPES, RULES, SHAPE_ONLY
from ringfold.capture.torch_types import can_wrap, has_booleans, is_exact, is_logic
from ringfold.capture.traced import Traced, emit, find_traced, reshaped
from ringfold.capture.values import leaves, map_leaves
from ringfold.errors import UnsupportedError

# Keywords that say how a real result is stored.
_STORAGE = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_KNOWN = {*RULES, *RESHAPES, *BROADCASTS, *SHAPE_ONLY, *KERNELS, *formulas.LOGIC}
_KNOWN |= {"getitem", "ringfold.elementwise", *torch_orders.RULES}
# These also give the statistics that a backward pass reads. torch leaves them whole by default.
_NORMS = [
    f"native_{kind}_norm{end}" for kind in ("batch", "group", "layer") for end in ("", "_backward")
]
_NORMS.append("_native_batch_norm_legit")
# The value of a node that could not be read, and of all that follows from it.
_LOST = object()
# What orders the operators that have effects, such as printing. It carries nothing.
_TOKEN = object()


def read(
    exported: ExportedProgram, tape: Tape, inputs: Sequence[Traced]
) -> tuple[list[Any], dict[int | None, Any]]:
    """Translates `exported`. It returns its results, and that of each of the source's calls."""
    # The graph has the element types, so rules need not follow them.
    tape.is_in_rule = True
    refuse_unhandled([], (), [*_random_draws(exported.graph)])
    exported = _normalized(exported)
    reader, rest = _Reader(tape), iter(inputs)
    arguments: list[Any] = []
    for spec in exported.graph_signature.input_specs:
        if spec.kind is InputKind.USER_INPUT:
            arguments.append(next(rest))
        elif spec.kind is InputKind.TOKEN:
            arguments.append(_TOKEN)
        else:
            arguments.append(reader.weight(exported, spec.target or ""))
    outputs = list(
        zip(
            exported.graph_signature.output_specs,
            reader.run(exported.graph, arguments),
            strict=True,
        )
    )
    for output, _ in outputs:
        if output.kind not in (
            OutputKind.USER_OUTPUT,
            OutputKind.USER_INPUT_MUTATION,
            OutputKind.TOKEN,
        ):
            raise UnsupportedError(
                f"the model changes {short_name(output.target or 'its state')} when it runs, and "
                f"a compiled model keeps no state. If it is in training mode: {EVAL_HINT}"
            )
    if reader.faults:
        refuse_unhandled(tape.kept, (), reader.faults)
    results = [value for output, value in outputs if output.kind is OutputKind.USER_OUTPUT]
    return results, reader.of_calls


def _name(target: Any) -> str:
    """An ATen operator's name without its overload; another library's has its namespace."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target._schema.name).removeprefix("aten::").replace("::", ".")
    return str(getattr(target, "__name__", target))


def _public_name(target: Any) -> str:
    """The target of a kept call: the function in `torch`, or the operator in `torch.ops`."""
    name = _name(target)
    if not isinstance(target, torch._ops.OpOverload):
        return f"{target.__module__}.{name}"
    if hasattr(torch, name):
        return f"torch.{name}"
    return f"torch.ops.{target._schema.name.replace('::', '.')}"


def _operators(graph: Graph) -> Iterator[tuple[Node, Any]]:
    """The calls of operators, those inside regions too."""
    modules = graph.owning_module.modules() if graph.owning_module is not None else ()
    for module in modules:
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if isinstance(node.target, torch._ops.OpOverload):
                yield node, node.target


def _random_draws(graph: Graph) -> Iterator[str]:
    for node, target in _operators(graph):
        named = Call(target, node.args, node.kwargs).named
        mode = named.get("train", named.get("training"))
        rate = named.get("p", named.get("dropout", named.get("dropout_p")))
        is_random = torch.Tag.nondeterministic_seeded in target.tags or "dropout" in named
        if is_random and mode is not False and rate != 0:
            way_out = EVAL_HINT if mode or "dropout_p" in named else "Pass them as an argument."
            cause = "is in training mode, and draws" if mode else "draws"
            yield f"{place_of(node)}: {_public_name(target)} {cause} random numbers. {way_out}"


def _unknown(exported: ExportedProgram) -> list[Node]:
    """The operators without a rule that depend on an input, and on which a result depends."""
    exported.graph.eliminate_dead_code()
    inputs = exported.graph_signature.user_inputs
    live: set[Node] = set()
    for node in exported.graph.nodes:
        if node.name in inputs or not live.isdisjoint(node.all_input_nodes):
            live.add(node)
    calls = (node for node, _ in _operators(exported.graph) if node in live and node.users)
    return [node for node in calls if _name(node.target) not in _KNOWN]


def _normalized(exported: ExportedProgram) -> ExportedProgram:
    """The graph without writes in place, and with unknown operators split into known ones.

    An operator whose parts are no better known stays whole, so that errors and handlers name it.
    """
    writes = any(
        target._schema.is_mutable and _name(target) != "detach_"
        for _, target in _operators(exported.graph)
    )
    if not writes and not _unknown(exported):
        return exported
    with quietly():
        table = torch.export.default_decompositions().materialize()
        table |= get_decompositions([getattr(torch.ops.aten, name) for name in _NORMS])
        table = {op: parts for op, parts in table.items() if _name(op) not in _KNOWN}
        # It takes entries out of the table that it is given.
        split: ExportedProgram = exported.run_decompositions(dict(table))
        whole = {origin_of(node) for node in _unknown(split)}
        if any(str(op) in whole for op in table):
            split = exported.run_decompositions(
                {op: table[op] for op in table if str(op) not in whole}
            )
    split.graph.eliminate_dead_code()
    return split


class _Reader:
    """Walks a graph once, with a value for each node."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.faults: list[str] = []
        self.of_calls: dict[int | None, Any] = {}
        self._values: dict[Node, Any] = {}
        # Both hold their tensor, so that its id is not used again.
        self._names: dict[int, tuple[torch.Tensor, str]] = {}
        self._arrays: dict[int, tuple[torch.Tensor, Any]] = {}

    def weight(self, exported: ExportedProgram, path: str) -> Any:
        """The parameter, buffer or constant at `path`."""
        weight = (exported.constants if path in exported.constants else exported.state_dict)[path]
        if isinstance(weight, torch.Tensor):
            weight = weight.detach().cpu()
            name = "constant" if "lifted_tensor" in path else short_name(path)
            self._names[id(weight)] = weight, name
        return weight

    def run(self, graph: Graph, arguments: Sequence[Any]) -> Any:
        """The results of `graph`."""
        rest = iter(arguments)
        for node in graph.nodes:
            if node.op == "placeholder":
                self._values[node] = next(rest)
            elif node.op == "get_attr":
                self._values[node] = operator.attrgetter(str(node.target))(graph.owning_module)
            elif node.op == "call_function" and node.users:
                self.tape.place = place_of(node)
                self._values[node] = value = self._call(node)
                if isinstance(value, Traced):
                    self._note_type(node, value)
        return self._arguments(graph.output_node())[0][0]

    def _note_type(self, node: Node, value: Traced) -> None:
        example = _example(node)
        if not isinstance(example, torch.Tensor):
            return
        # A write to a view ends with a node for the whole tensor, which the call does not give.
        if "scatter" not in _name(node.target):
            self.of_calls[call_of(node)] = value
        # A GPU may multiply float32 with the 10 bits of TF32.
        is_tf32 = example.dtype == torch.float32 and example.device.type != "cpu"
        element_type = "float16" if is_tf32 else name_of(example.dtype)
        self.tape.note_type(
            value.value, element_type, place_of(node), can_wrap(node, _name(node.target))
        )

    def _arguments(self, node: Node) -> tuple[list[Any], dict[str, Any]]:
        def plain(value: Any) -> Any:
            if isinstance(value, Node):
                return self._values[value]
            if isinstance(value, torch.device):
                return torch.device("cpu")
            return [plain(item) for item in value] if isinstance(value, list | tuple) else value

        return plain(node.args), {name: plain(value) for name, value in node.kwargs.items()}

    def _call(self, node: Node) -> Any:
        target: Any = node.target
        name, (args, kwargs) = _name(target), self._arguments(node)
        if any(leaf is _LOST for leaf in leaves([args, kwargs])):
            return _LOST
        if name == "getitem":
            part = args[0][args[1]]
            if part is None:
                return self._keep(node.all_input_nodes[0], args[1])
            return part() if isinstance(part, partial | FunctionType) else part
        if name == "with_effects" and not args[1]._schema.returns:
            # It prints or checks, and no result depends on it.
            return _TOKEN, _TOKEN
        if name in ("wrap_with_set_grad_enabled", "wrap_with_autocast"):
            at = next(i for i, arg in enumerate(args) if isinstance(arg, torch.fx.GraphModule))
            return self.run(args[at].graph, args[at + 1 :])
        if name in SHAPE_ONLY and isinstance(args[at := SHAPE_ONLY[name]], Traced):
            args[at] = torch.zeros(args[at].shape, dtype=_example(node.args[at]).dtype)
        if not find_traced([args, kwargs]):
            return self._fold(target, args, kwargs)
        example = node.meta.get("val")
        examples = [part for part in leaves(example) if isinstance(part, torch.Tensor)]
        if isinstance(target, torch._ops.HigherOrderOperator):
            self.faults.append(
                f"{self.tape.place}: {name} is control flow that depends on an input"
            )
            return _LOST
        if any(not isinstance(extent, int) for part in examples for extent in part.shape):
            what = f"the shape that {_public_name(target)} gives depends on the values in a tensor"
            self.faults.append(f"{self.tape.place}: {what}")
            return _LOST
        taken = [source.meta.get("val") for source in node.all_input_nodes]
        largest = max((it.numel() for it in taken if isinstance(it, torch.Tensor)), default=0)
        for part in examples:
            if part.numel() > largest:
                check_size(part.shape, place_of(node))
        if is_backward(node) and (outcome := outcome_at_pole(node, name)) is not None:
            return torch.full(examples[0].shape, outcome)
        live = find_traced([args, kwargs])
        is_secret = any(x.is_secret for x in live)
        if is_secret and not is_backward(node):
            result = self._jump(node, args, kwargs)
            if result is not NotImplemented:
                return result
        result = (
            self._translate(node, args, kwargs) if is_exact(node, name, live) else NotImplemented
        )
        if result is NotImplemented and is_secret and is_backward(node) and name in JUMPS:
            self.faults.append(
                f"{self.tape.place}: the derivative of this call has a jump, which no polynomial "
                "can follow. Use a smooth function, such as GELU, SiLU, softplus or an average pool."
            )
            return _LOST
        if result is NotImplemented:
            return [None] * len(example) if isinstance(example, tuple | list) else self._keep(node)
        if isinstance(result, Traced) and examples:
            return formulas.rounded(result, name_of(examples[0].dtype))
        # A rule may drop its only traced operand, as an empty slice does.
        return map_leaves(
            lambda x: torch.tensor(x).to(examples[0].dtype) if isinstance(x, np.ndarray) else x,
            result,
        )

    def _fold(self, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = target(*args, **kwargs)
        named = [self._names[id(leaf)][1] for leaf in leaves(args) if id(leaf) in self._names]
        if named and isinstance(result, torch.Tensor):
            self._names.setdefault(id(result), (result, named[0]))
        return result

    def _array(self, value: Any) -> Any:
        """A constant as rules take it."""
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._arrays:
            array = value.numpy() if value.dtype == torch.bool else as_array(value)
            self._arrays[id(value)] = value, array
            self.tape.name(array, self._names.get(id(value), (value, "constant"))[1])
        return self._arrays[id(value)][1]

    def _jump(self, node: Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The result of a comparison, a ranking, a look-up or a cast that rounds."""
        name = _name(node.target)
        if name in torch_orders.RULES:
            arguments = map_leaves(self._array, (args, kwargs))
            return formulas.apply_rule(torch_orders.RULES[name], *arguments)
        if name not in ("to", "_to_copy", "type_as"):
            return NotImplemented
        old, new = (name_of(_example(each).dtype) for each in (node.args[0], node))
        if new == "bool":
            return orders.truth(args[0])
        rounds = is_integral(new) and not is_integral(old)
        return orders.whole("towards_zero", args[0]) if rounds else NotImplemented

    def _translate(self, node: Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        target: Any = node.target
        name = _name(target)
        if name in RESHAPES and isinstance(args[0], list):
            return [
                reshaped(x, part.shape) if isinstance(x, Traced) else x.reshape(part.shape)
                for x, part in zip(args[0], _example(node), strict=True)
            ]
        if name in RESHAPES and str(target) != "aten.view.dtype":
            return reshaped(args[0], _example(node).shape)
        if name in BROADCASTS:
            x, shape = args[BROADCASTS[name]], tuple(_example(node).shape)
            return x if x.shape == shape else emit("broadcast", x, shape=shape)
        if name in KERNELS:
            result = KERNELS[name](Call(target, args, kwargs), self._array)
            if result is not NotImplemented:
                return result
        if name == "ringfold.elementwise":
            return FUNCTIONS[args[1]](args[0])
        if is_logic(node, name):
            operands = map_leaves(self._array, args)
            return formulas.LOGIC[name](
                *(x if isinstance(x, Traced) else x * 1.0 for x in operands)
            )
        if name == "bitwise_not":
            return formulas.inverted(args[0], name_of(_example(node).dtype))
        if name not in RULES:
            return NotImplemented
        kwargs = {key: value for key, value in kwargs.items() if key not in _STORAGE}
        asked = inspect.signature(RULES[name]).parameters
        if "element_type" in asked:
            kwargs["element_type"] = name_of(_example(node).dtype)
        if "has_booleans" in asked:
            kwargs["has_booleans"] = has_booleans(node, name)
        return formulas.apply_rule(RULES[name], *map_leaves(self._array, (args, kwargs)))

    def _keep(self, node: Node, result: int | None = None) -> Traced:
        """Keeps the call of `node`, or the part of it that gives one of its results."""
        target: Any = node.target
        args, kwargs = self._arguments(node)
        example = _example(node) if result is None else _example(node)[result]
        formal = map_arg((node.args, node.kwargs), _example)
        shape = tuple(getattr(example, "shape", ()))
        return keep(_public_name(target), _on_arrays(target, formal), args, kwargs, shape, result)


def _example(node: Any) -> Any:
    """The tensor without numbers that torch traced `node` with."""
    return node.meta["val"]


def _on_arrays(target: Any, formal: Any) -> Callable[..., Any]:
    """`target` for arrays that stand where the examples in `formal` do."""

    def restored(value: Any, example: Any) -> Any:
        if isinstance(value, list):
            return [restored(*pair) for pair in zip(value, example, strict=True)]
        if not isinstance(example, torch.Tensor):
            return value.item() if isinstance(value, np.ndarray) else value
        dtype = torch.float64 if example.is_floating_point() else example.dtype
        return torch.as_tensor(value).to(dtype)

    def call(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: restored(value, formal[1][name]) for name, value in kwargs.items()}
        return target(*restored([*args], formal[0]), **keywords)

    return call
