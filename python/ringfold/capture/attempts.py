"""Chooses the tracer and the element types for a source, and says why none serves.

The examples' own types come first. Other types are tried only if the source itself fails on its
examples, as a float32 layer does on integers: it then has no result that a Program could miss.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ringfold.capture.arguments import Arguments, holds_torch
from ringfold.capture.comparison import SourceFails, results_of
from ringfold.capture.examples import Examples
from ringfold.capture.numpy_tracer import NumpyTracer
from ringfold.capture.recording import Tracer
from ringfold.capture.tape import innermost_frame, is_users_fault, package_of, place_of_fault
from ringfold.capture.traced import NeedsNumpy, NeedsTorch
from ringfold.capture.values import is_torch_module
from ringfold.errors import Error, InputError, LimitError, UnsupportedError

T = TypeVar("T")


class _Failure(Exception):
    """A source that was not captured. `raised` is what went wrong, and `error` is for the user."""

    def __init__(self, raised: Exception, error: Exception) -> None:
        super().__init__(raised, error)
        self.raised, self.error = raised, error


def first_capture(
    source: Callable[..., Any],
    arguments: Arguments,
    examples: Examples,
    finish: Callable[[Tracer, Tracer | None], T],
) -> T:
    """Starts with the tracer that the source and its examples suggest; the other may take over.

    `finish` traces. After a change of library it also gets the caller of the examples as they came.
    """
    is_torch = is_torch_module(getattr(source, "__self__", source)) or holds_torch(examples.first)

    def torch_choices() -> Sequence[Tracer]:
        from ringfold.capture.torch_tracer import TorchTracer

        return TorchTracer.choices(source, arguments, examples)

    def numpy_choices() -> Sequence[Tracer]:
        return NumpyTracer.choices(source, arguments, examples)

    own_choices = torch_choices if is_torch else numpy_choices

    def by(choices: Callable[[], Sequence[Tracer]]) -> T:
        own = own_choices()[0] if choices is not own_choices and examples else None
        own = own if own is not None and _runs(own, examples) else None
        return _first_of(choices(), examples, lambda tracer: finish(tracer, own))

    by_torch, by_numpy = partial(by, torch_choices), partial(by, numpy_choices)
    try:
        return _from_torch(by_torch, by_numpy) if is_torch else _from_numpy(by_numpy, by_torch)
    except _Failure as failure:
        raised, error = failure.raised, failure.error
    if error is not raised:
        error.__cause__ = raised
    raise error


def _from_torch(by_torch: Callable[[], T], by_numpy: Callable[[], T]) -> T:
    try:
        return by_torch()
    except NeedsNumpy as fault:
        with suppress(NeedsTorch, _Failure):
            return by_numpy()
        raise UnsupportedError(str(fault)) from None


def _from_numpy(by_numpy: Callable[[], T], by_torch: Callable[[], T]) -> T:
    try:
        return by_numpy()
    except NeedsTorch:
        pass
    except _Failure as failure:
        # Methods such as x.square() and x.sum(dim=0) name no library.
        is_method = isinstance(failure.raised, AttributeError | TypeError)
        is_torchs = package_of(innermost_frame(failure.raised)) == "torch"
        if (
            (is_method or is_torchs)
            and not isinstance(failure.raised, Error)
            and "torch" in sys.modules
        ):
            with suppress(NeedsNumpy, _Failure):
                return by_torch()
        raise
    return by_torch()


def _first_of(
    tracers: Sequence[Tracer],
    examples: Examples,
    finish: Callable[[Tracer], T],
) -> T:
    failures = []
    for tracer in tracers:
        try:
            return finish(tracer)
        except (NeedsTorch, LimitError, UnsupportedError):
            raise
        except SourceFails as failure:
            fault = failure.fault
            what = f"the source fails on {failure.example.label}: {_summary(fault)}"
            failures.append(_Failure(fault, InputError(f"{place_of_fault(fault)}: {what}")))
        except MemoryError as fault:
            raise LimitError(f"{place_of_fault(fault)}: this takes too much memory") from fault
        except Exception as fault:  # noqa: BLE001
            if _runs(tracer, examples):
                what = f"{place_of_fault(fault)}: this cannot be traced: {_summary(fault)}"
                error = fault if isinstance(fault, Error) else UnsupportedError(what)
                raise _Failure(fault, error) from None
            is_own = isinstance(fault, Error) or is_users_fault(fault)
            what = f"{place_of_fault(fault)}: the source fails: {_summary(fault)}"
            failures.append(_Failure(fault, fault if is_own else InputError(what)))
    raise failures[0]


def _runs(tracer: Tracer, examples: Examples) -> bool:
    """Whether the untouched source takes its first example."""
    try:
        results_of(tracer, [*examples.chosen(1), *examples.made_up(tracer.types)][0])
    except SourceFails:
        return False
    return True


def _summary(fault: Exception) -> str:
    return str(fault).partition("\n")[0] or type(fault).__name__
