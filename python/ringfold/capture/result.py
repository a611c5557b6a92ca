"""`rf.trace`: captures a source, and keeps what it found beside the Program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ringfold import _core
from ringfold.arrays import as_array
from ringfold.capture.arguments import (
    BATCH_HINT,
    Arguments,
    Binder,
    batch_array,
    calls_in,
    fingerprint,
    holds_torch,
    is_batch,
    named_array,
    signature_of,
)
from ringfold.capture.attempts import first_capture
from ringfold.capture.comparison import Comparison
from ringfold.capture.declarations import NO_VALUE, Inputs, InputSpec, Shape, encrypted, static
from ringfold.capture.element_types import is_integral
from ringfold.capture.examples import Examples
from ringfold.capture.kept_calls import public_handlers
from ringfold.capture.open_shapes import PROBES, erase_shapes
from ringfold.capture.recording import Recording, Tracer
from ringfold.capture.tape import capturing, place_of_fault
from ringfold.capture.values import Structure, runnable
from ringfold.errors import Error, InputError, UnsupportedError
from ringfold.workspace import Workspace


class CaptureResult:
    """A traced source: its Program, and what belongs to this capture and not to the Program.

    Attributes:
        function: The module or function that was traced.
        signature: Its signature.
        inputs: The declaration of each argument, with its shape or static value.
        frontend: `"torch.export"` or `"numpy"`.
        graph_source: The exported graph as Python code; from the NumPy tracer, the Program's text.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        tracer: Tracer,
        as_given: Tracer | None = None,
        examples: Examples | None = None,
    ) -> None:
        examples = Examples(arguments) if examples is None else examples
        recording = Recording(arguments, tracer)
        tape = recording.tape
        if as_given is not None:
            Comparison(recording, as_given).check(examples)
        comparison = Comparison(recording, recording.tracer)
        comparison.check(examples)

        self.function = function
        self.signature: inspect.Signature = arguments.binder.signature
        self.inputs: dict[str, InputSpec] = dict(arguments.specs)
        self.frontend: str = recording.tracer.frontend
        self._compilation: _core.Compilation = recording.compilation
        self._compilation.workspace = Workspace({"torch_handlers": public_handlers(tape)})
        self.graph_source: str = recording.graph_source or self.program.to_text()
        self._arguments, self._recording, self._given_types = arguments, recording, examples.types
        types = dict(zip(arguments.names, recording.tracer.types, strict=True))
        self._integer_types = {name: each for name, each in types.items() if is_integral(each)}
        # Integer examples may stand for real numbers, where the source treats both alike.
        if self._integer_types and comparison.holds_for_fractions(examples):
            self._integer_types = {}

    @cached_property
    def compilation(self) -> _core.Compilation:
        """The Program with its materials, ready for a pipeline or for `rf.compile`."""
        # Arrays for Python are a second copy of every weight, so they are made only when asked for.
        self._compilation.workspace["materials"] = self._compilation.material_bindings
        return self._compilation

    @property
    def program(self) -> _core.Program:
        """The captured Program."""
        return self._compilation.program

    @property
    def workspace(self) -> MutableMapping[str, Any]:
        """The workspace. Its `"materials"` are the float64 snapshots of the constants."""
        return self.compilation.workspace

    def reference(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the source itself, in the clear, and gives its results in float64."""
        values, tracer = self._arguments.values(args, kwargs), self._recording.tracer
        with capturing():
            results = tracer.call(tracer.convert(values))
        arrays = map(as_array, Structure.flatten(results))
        return Structure(results).rebuild(arrays, holds_torch(values))

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        inputs = ", ".join(f"{name}={spec!r}" for name, spec in self.inputs.items())
        return f"CaptureResult({name}({inputs}), by {self.frontend})"


def trace(
    source: Callable[..., Any], examples: Any = None, *, inputs: Inputs = None
) -> CaptureResult:
    """Captures a `torch.nn.Module` or a function as a Program. The source is not changed.

    The source is then called on copies of the examples, and refused if the Program differs from it.

    Args:
        source: PyTorch traces a module, and a function that is given torch tensors or calls torch.
            Ringfold's own tracer takes any other function.
        examples: As for `rf.compile`. They give the shapes and the element types. Without them,
            `inputs` gives the shapes; a source that suits vectors of any length needs none.
        inputs: Declarations by argument name. Arguments without one are encrypted.
    """
    if not callable(source):
        raise InputError(f"rf.trace takes a module or a function, not a {type(source).__name__}")
    source = runnable(source)
    binder = Binder(signature_of(source), inputs)
    if examples is None:
        return _from_declarations(source, binder)
    if not is_batch(examples):
        named = binder.bind(*calls_in(examples)[0])
        for name, spec in binder.declared.items():
            if spec.value is not NO_VALUE and fingerprint(spec.value) != fingerprint(named[name]):
                raise InputError(f"{name} is declared {spec!r}, but its example is {named[name]!r}")
        arguments = Arguments(binder, _specs(binder, named))
        return run_tracer(source, arguments, examples_for(arguments, examples))
    row = batch_array("the batch of examples", examples)[:1]
    arguments = Arguments(binder, _specs(binder, binder.bind([row], {})))
    try:
        return run_tracer(source, arguments, examples_for(arguments, examples))
    except UnsupportedError:
        raise
    except (InputError, IndexError, RuntimeError, ValueError) as fault:
        where = "" if isinstance(fault, Error) else f"{place_of_fault(fault)}: "
        raise InputError(
            f"{where}{fault}\nThe source was given the shape {row.shape}. {BATCH_HINT}"
        ) from fault


def capture(source: Callable[..., Any], binder: Binder, named: Mapping[str, Any]) -> CaptureResult:
    """Traces `source` for the call `named`."""
    arguments = Arguments(binder, _specs(binder, named))
    values = [named[name] for name in arguments.names]
    return run_tracer(source, arguments, Examples(arguments, [values]))


def examples_for(arguments: Arguments, examples: Any) -> Examples:
    """A user's `examples`, which are a batch or calls."""
    if is_batch(examples):
        return Examples.of_batch(arguments, examples, batch_array("the batch", examples))
    return Examples.of_calls(arguments, calls_in(examples))


def run_tracer(
    source: Callable[..., Any], arguments: Arguments, examples: Examples
) -> CaptureResult:
    """Traces `source`, and compares it with its Program on `examples`."""
    if not arguments.names:
        raise InputError("the source has no argument but static ones")
    finish = partial(CaptureResult, source, arguments, examples=examples)
    return first_capture(source, arguments, examples, finish)


def _specs(binder: Binder, named: Mapping[str, Any]) -> dict[str, InputSpec]:
    specs = {}
    for name, value in named.items():
        spec = binder.declared.get(name, encrypted())
        if binder.is_static(name, value):
            specs[name] = static(value)
            continue
        shape = named_array(name, value).shape
        if spec.shape is not None and shape not in (spec.shape, (1, *spec.shape)):
            raise InputError(f"{name} is declared with the shape {spec.shape}, but has {shape}")
        specs[name] = replace(spec, shape=shape)
    return specs


def _declared_specs(binder: Binder) -> dict[str, InputSpec]:
    specs: dict[str, InputSpec] = {}
    for name, parameter in binder.signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            others = binder.declared.keys() - binder.signature.parameters.keys()
            specs |= {name: spec for name, spec in binder.declared.items() if name in others}
        elif name in binder.declared or parameter.default is parameter.empty:
            specs[name] = binder.declared.get(name, encrypted())
    binder.check_declared(list(specs))
    return specs


def _from_declarations(source: Callable[..., Any], binder: Binder) -> CaptureResult:
    """Traces without examples. An argument without a shape has that of the others, or any."""
    specs = _declared_specs(binder)
    for name, spec in specs.items():
        if spec.role == "static" and spec.value is NO_VALUE:
            raise InputError(f"nothing is known of the value of {name}; use rf.static(value)")
    lacking = [name for name, spec in specs.items() if spec.role != "static" and spec.shape is None]
    shapes = {spec.shape for spec in specs.values() if spec.shape is not None}

    def at(shape: Shape) -> CaptureResult:
        filled = {name: replace(specs[name], shape=shape) for name in lacking}
        arguments = Arguments(binder, specs | filled)
        return run_tracer(source, arguments, Examples(arguments))

    if not lacking or len(shapes) == 1:
        return at(min(shapes, default=()))
    if not shapes:
        with suppress(IndexError, InputError, TypeError, ValueError):
            first, second = map(at, PROBES)
            text = erase_shapes(first.compilation, PROBES[0])
            if text is not None and text == erase_shapes(second.compilation, PROBES[1]):
                first.inputs, first._arguments = dict(specs), Arguments(binder, specs)
                return first
    raise unknown_shape(lacking[0], specs[lacking[0]])


def unknown_shape(name: str, spec: InputSpec) -> InputError:
    """The error for an argument whose shape is needed."""
    return InputError(
        f"nothing is known of the shape of {name}; "
        f'give examples, or inputs={{"{name}": rf.{spec.role}(shape=...)}}'
    )
