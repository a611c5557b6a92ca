"""`rf.compile`: brings any source and its examples to the native compiler."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from ringfold import _core
from ringfold.arrays import holds_numbers
from ringfold.batches import Rows
from ringfold.capture.arguments import (
    Arguments,
    NameBinder,
    batch_array,
    calls_in,
    is_batch,
    named_array,
)
from ringfold.capture.comparison import results_on_frames
from ringfold.capture.declarations import Inputs, InputSpec, Shape, by_name
from ringfold.capture.element_types import fits, is_integral
from ringfold.capture.examples import Example
from ringfold.capture.integer_ranges import check_integers
from ringfold.capture.kept_calls import probing, refuse_unhandled
from ringfold.capture.result import CaptureResult, examples_for, trace, unknown_shape
from ringfold.capture.tape import capturing
from ringfold.capture.values import Array, Structure
from ringfold.columns import cells, in_order, is_frame, names_of
from ringfold.conventions import Convention, stored_form
from ringfold.errors import InputError
from ringfold.estimators import is_estimator, translate
from ringfold.methods import Methods
from ringfold.model import Flooding, Model
from ringfold.passes import PassLike
from ringfold.progress import progress
from ringfold.tables import Table, cell_array


class _Predictor(Protocol):
    def predict(self, rows: Any, /) -> Any: ...


class _Transformer(Protocol):
    def transform(self, rows: Any, /) -> Any: ...


Source: TypeAlias = (
    Callable[..., Any]
    | _Predictor
    | _Transformer
    | str
    | os.PathLike[str]
    | _core.Program
    | _core.Compilation
    | CaptureResult
)

# Reading PyTorch's own files can run code, so that is left to whoever trusts them.
_NO_SOURCES = {
    ".rf": "it is compiled already, so read it with rf.load",
    ".pt2": "read it with torch.export.load, and compile what that gives",
    **dict.fromkeys([".pt", ".pth"], "load the module with torch, and compile that"),
}


def compile(
    source: Source,
    examples: Any = None,
    *,
    inputs: Inputs = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    tolerance: float | None = None,
    margin: float | None = None,
    gap: float | None = None,
    share: str | Iterable[str] = (),
    security: int = 128,
    parameters: _core.Parameters | None = None,
    compatible_with: Model | str | os.PathLike[str] | None = None,
    headroom: int = 0,
    batch_size: int | None = None,
    memory_limit: float | str | None = None,
    pipeline: Iterable[PassLike] | None = None,
    workspace: Mapping[str, Any] | None = None,
    entry: str = "main",
    flooding: Flooding | tuple[int, int] | Mapping[str, int] | None = None,
) -> Model:
    """Compiles `source` to run on encrypted data like `examples`.

    Args:
        source: A `torch.nn.Module` or `ExportedProgram`, a function, a fitted model of
            scikit-learn, XGBoost or LightGBM, the path of an `.mlir` or `.onnx` file, a Program, a
            `CaptureResult` or a Compilation.
        examples: A list of calls, each an array or a tuple of arrays; the model then takes one
            call. Or one array whose first axis is the batch; the model then takes any number of
            rows, and a source that mixes its rows is refused. A data frame's columns are from then
            on matched by name. A fitted model's examples are always rows, and may hold text and
            missing values.
        inputs: `rf.message()`, `rf.plaintext()` or `rf.static(value)` for each argument that is not
            encrypted, by name.
        ranges: The `(low, high)` of arguments, by name. Without examples every argument needs one,
            and a shape in `inputs`, and there must be a tolerance.
        tolerance: The largest absolute error of any output. The default is a thousandth of the
            examples' largest output.
        margin: The factor by which ranges that are measured on the examples are widened.
        gap: The least difference that a comparison must tell apart. A nearer pair is right, or
            refused. The default follows from the examples, and is 1 for integers.
        share: Shell patterns for the names of weights that the client file may hold, such as
            `["*embeddings*"]`. Work that needs no other weight may then move to the client.
        security: 128, 192 or 256 bits.
        parameters: CKKS parameters to use in place of the compiler's choice.
        compatible_with: An earlier Model, or the path of its client file. The keys that were made
            for it serve this model too, or a `ToleranceError` says what they lack.
        headroom: Spare levels, each with spare bits, for later models that are to be
            compatible with this one. They cost time.
        batch_size: How many rows share the ciphertexts of one run. The default is 1.
        memory_limit: The most that a server may take, in bytes or as text such as "8GB". Keys and
            weights beyond it are loaded on demand, and a plan that cannot fit is refused.
        pipeline: The passes to run in place of `rf.default_pipeline()`.
        workspace: Materials, handlers and resources.
        entry: The function of a Program to compile.
        flooding: `rf.Flooding(statistical_bits, decryptions)`, for results that will be shared. Its
            noise counts in the tolerance.

    Raises:
        UnsupportedError: It lists every operation that cannot run on secrets, with its line. Or
            it names where the source and its Program differ, or where an integer can wrap.
        ToleranceError: It names the costliest operation, and the best tolerance that can be met.
    """
    methods, earlier = None, _plan_of(compatible_with)
    if is_estimator(source):
        translation = translate(source, examples)
        source, examples = translation.compilation, translation.examples
        methods = translation.methods
    elif callable(source):
        source = trace(source, examples, inputs=inputs)
    elif isinstance(source, CaptureResult) and inputs is not None:
        raise InputError("this source is traced already; give inputs= to rf.trace")
    if isinstance(source, CaptureResult):
        compilation = source._compilation if pipeline is None else source.compilation
        arguments = source._arguments
        structure = source._recording.structure
    else:
        compilation, structure = _load(source, examples, inputs, entry), None
        arguments = _arguments_of(compilation, inputs)
    workspace = _merged(compilation, workspace)
    if isinstance(source, CaptureResult) and pipeline is None:
        refuse_unhandled(source._recording.tape.kept, workspace.get("torch_handlers", ()))

    rows, calls, columns = None, [], names_of(examples)
    single = cells({name: arguments.specs[name].shape for name in arguments.names})
    table = Table.from_json(compilation._table)
    if table is not None and table.names and len(arguments.names) == 1:
        examples = in_order(examples, table.names, may_rename=True)
        columns = names_of(examples) or table.names
    shapes = (
        [] if table is None else [arguments.specs[name].shape or () for name in arguments.names]
    )
    convention = Convention(arguments, structure, None, None, columns, single, {}, table, shapes)
    if convention.has_cells(examples):
        ordered = in_order(examples, list(single), may_rename=True)
        calls, columns = convention.cell_calls(ordered), names_of(ordered)
    elif is_batch(examples):
        # An estimator's examples are numbers already.
        if table is not None and methods is None and hasattr(examples, "__array__"):
            examples = table.numbers(examples, 0, shapes[0] if len(shapes) == 1 else None)
        batch = batch_array("the batch of examples", examples)
        rows = _rows(source, compilation, workspace, arguments, (examples, batch))
        calls = rows.split(batch)
    elif examples is not None:
        examples = [in_order(row, columns) for row in examples] if columns else examples
        calls = [convention.call(*call).arrays for call in calls_in(examples)]
    elif isinstance(source, CaptureResult):
        for name in arguments.names:
            if arguments.specs[name].shape is None:
                raise unknown_shape(name, arguments.specs[name])
    typed = _typed_as(source, examples) if isinstance(source, CaptureResult) else None
    integer_types = {} if typed is None else typed._integer_types
    with progress("compiling") as update, probing():
        compiled = _core.compile(
            compilation,
            calls,
            ranges=ranges,
            tolerance=tolerance,
            margin=margin,
            gap=gap,
            share=[share] if isinstance(share, str) else list(share),
            security=security,
            parameters=parameters,
            compatible_with=earlier,
            headroom=headroom,
            batch_size=batch_size,
            pipeline=pipeline,
            workspace=workspace,
            entry=None if entry == "main" else entry,
            memory_limit=None if memory_limit is None else str(memory_limit),
            flooding=_flooding(flooding),
            convention=stored_form(arguments, structure, rows, columns, integer_types, methods),
            progress=update,
        )
    if typed is not None:
        check_integers(typed._recording.tape, compiled.inputs)
    methods = methods or Methods.of_table(table)
    convention = replace(
        convention, rows=rows, columns=columns, integer_types=integer_types, methods=methods
    )
    return Model(compiled, source if isinstance(source, CaptureResult) else compilation, convention)


def _plan_of(earlier: object) -> _core.Plan | None:
    if earlier is None:
        return None
    if isinstance(earlier, Model):
        return earlier._compiled.plan
    if not isinstance(earlier, str | os.PathLike):
        kind = type(earlier).__name__
        raise InputError(f"compatible_with= takes a Model or a client file's path, not a {kind}")
    return _core.Plan.load(earlier, False, [])


def _typed_as(source: CaptureResult, examples: Any) -> CaptureResult:
    """A capture for the element types of `examples`, if `source` computes the same."""
    arguments = source._recording.arguments
    if examples is None or (is_batch(examples) and len(arguments.names) != 1):
        return source
    kinds = [
        [name if is_integral(name) else None for name in types]
        for types in (source._given_types, examples_for(arguments, examples).types)
    ]
    if kinds[0] == kinds[1]:
        return source
    declared = {name: replace(spec, shape=None) for name, spec in source.inputs.items()}
    again = trace(source.function, examples, inputs=declared)
    if source._integer_types or again._integer_types:
        traced, given = (", ".join(each._recording.tracer.types) for each in (source, again))
        raise InputError(
            f"the source was traced for {traced} and treats {given} differently; "
            "give these examples to rf.trace too"
        )
    return again


def _flooding(given: Any) -> tuple[int, int] | None:
    if given is None:
        return None
    try:
        bits, decryptions = Flooding(**given) if isinstance(given, Mapping) else given
        return operator.index(bits), operator.index(decryptions)
    except (TypeError, ValueError):
        raise InputError(
            f"flooding= takes rf.Flooding(statistical_bits, decryptions), not {given!r}"
        ) from None


def _load(source: Source, examples: Any, inputs: Inputs, entry: str) -> _core.Compilation:
    """A Compilation of our own, for a source that is a Program already."""
    if isinstance(source, str | os.PathLike):
        if way_out := _NO_SOURCES.get(os.path.splitext(os.fsdecode(source))[1].lower()):
            raise InputError(f"{os.fsdecode(source)} is not IR text or ONNX; {way_out}")
        declared = by_name(inputs, []) if isinstance(inputs, Mapping) else {}
        shapes = {name: spec.shape for name, spec in declared.items() if spec.shape is not None}
        if not os.fsdecode(source).lower().endswith(".onnx"):
            return _core.load_source(source, entry=entry)
        # The reader refuses secret indices, so it must know the public inputs.
        roles = {name: spec.role for name, spec in declared.items() if spec.role != "static"}
        found = _example_shapes(source, examples)
        return _core.load_source(source, shapes=shapes, examples=found, roles=roles, entry=entry)
    if isinstance(source, _core.Program):
        return _core.Compilation(source.clone(), entry=entry)
    if hasattr(source, "predict"):
        raise InputError(
            f"a {type(source).__name__} is no model of scikit-learn, XGBoost or LightGBM; "
            "write it to an .onnx file, and give that file's path"
        )
    if not isinstance(source, _core.Compilation):
        raise InputError(
            "the source must be a torch.nn.Module, a function, a fitted estimator, a path, "
            f"a Program, a CaptureResult or a Compilation, not a {type(source).__name__}"
        )
    compilation = source.clone()
    if entry != "main":
        compilation.entry = entry
    return compilation


def _arguments_of(compilation: _core.Compilation, inputs: Inputs) -> Arguments:
    """The arguments of a Program, whose roles are changed to those that `inputs` declares."""
    names = [argument.name for argument in compilation.arguments]
    binder = NameBinder(names, inputs)
    for name, spec in binder.declared.items():
        if spec.role == "static":
            raise InputError(f"{name} is an argument of a Program; only tracing makes one static")
        compilation.set_role(name, spec.role)
    specs = {
        each.name: InputSpec("encrypted" if each.role == "encrypted" else "message", each.shape)
        for each in compilation.arguments
    }
    return Arguments(binder, specs)


def _example_shapes(path: str | os.PathLike[str], examples: Any) -> dict[str, Shape]:
    """The shape of each input in the examples, where an ONNX file leaves an axis open."""
    if examples is None or not (names := _core.dynamic_inputs(path)):
        return {}
    if is_frame(examples):
        return {names[0]: (len(examples.columns),)} if len(names) == 1 else {}
    if is_batch(examples):
        numbers = _without_text(examples) if hasattr(examples, "__array__") else examples
        row = batch_array("the batch of examples", numbers).shape[1:]
        return dict.fromkeys(names, row) if len(names) == 1 else {}
    arguments = Arguments(NameBinder(names, None), dict.fromkeys(names, InputSpec("encrypted")))
    first, *others = (
        [own.shape for own in map(named_array, names, map(_without_text, arguments.values(*call)))]
        for call in calls_in(examples)
    )
    for index, shapes in enumerate(others, 1):
        for name, expected, shape in zip(names, first, shapes, strict=True):
            if shape != expected:
                raise InputError(
                    f"{name} has the shape {expected} in example 0 and {shape} in example {index}; "
                    "a model is compiled for one size of each dynamic axis, so pad the examples"
                )
    return dict(zip(names, first, strict=True))


def _without_text(given: Any) -> Any:
    """Numbers in the shape of `given` if it holds text, which only the file's Table can read."""
    if holds_numbers(given) or given is None:
        return given
    return np.zeros(cell_array(given).shape)


def _merged(source: _core.Compilation, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """The user's own workspace; or a copy of it, if the source's has entries to add."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"a workspace is a mapping, not a {type(given).__name__}")
    if given is None or given is source.workspace:
        return source.workspace
    # The native compiler falls back on the source's own materials.
    own = {
        key: entry
        for key, entry in source.workspace.items()
        if not (key == "materials" and entry is source.material_bindings)
        and not (isinstance(entry, dict) and not entry)
    }
    tables = own.keys() & given.keys() & {"materials", "resources", "handlers", "torch_handlers"}
    return {**own, **given, **{key: {**own[key], **given[key]} for key in tables}} if own else given


def _rows(
    source: Source,
    compilation: _core.Compilation,
    workspace: Mapping[str, Any],
    arguments: Arguments,
    given: tuple[Any, Array],
) -> Rows:
    """The convention for a batch, as it was `given` and as numbers. Its rows must not be mixed."""
    examples, batch = given
    if len(arguments.names) != 1:
        raise InputError(
            f"a bare array is a batch for one argument, but the source takes "
            f"{', '.join(arguments.names)}; give the examples as a list of tuples"
        )
    (name,), one_row = arguments.names, (1, *batch.shape[1:])
    shape = arguments.specs[name].shape
    rows = Rows(name, one_row if shape is None else shape, batch.shape[1:])
    if shape is None:
        reference = _core.Reference(compilation, workspace=workspace)
        rows.check_independent(lambda part: reference.run([part]), batch)
    elif isinstance(source, CaptureResult) and shape == one_row:
        tracer = source._recording.tracer
        (element_type,) = tracer.types
        is_whole = is_integral(element_type) and fits(batch, element_type)

        def evaluate(part: Array) -> list[Any]:
            own = np.round(part).astype(element_type) if is_whole else part
            if is_frame(examples) and hasattr(examples, "iloc"):
                frame = Example("the batch", [type(examples)(own, columns=examples.columns)])
                if (results := results_on_frames(tracer, frame)) is not None:
                    return results
            return Structure.flatten(tracer.call(tracer.convert([own])))

        with capturing():
            rows.check_independent(evaluate, batch, source._recording.tape.epsilon)
    return rows
