"""Calls without a translation: their `torch.call`, their handlers and their refusal."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ringfold.arrays import as_array
from ringfold.capture.declarations import Shape
from ringfold.capture.element_types import fits, is_integral
from ringfold.capture.tape import KeptCall, Tape
from ringfold.capture.traced import Traced, emit, find_traced
from ringfold.capture.values import Array, is_torch_tensor, map_leaves
from ringfold.errors import InputError, UnsupportedError

# The keyword that tells the handler of public calls which of them it is asked for.
_SITE = "ringfold.site"
_IS_PROBING = ContextVar("ringfold_probing", default=False)


def keep(
    target: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    shape: Shape,
    result: int | None = None,
) -> Traced:
    """Adds a `torch.call` of `target`, which `function` computes on arrays.

    Arrays are its operands. Of several results, the keyword `result` says which this one is.
    """
    operands: list[Any] = []

    def is_operand(value: Any) -> bool:
        return isinstance(value, Traced | np.ndarray) or is_torch_tensor(value)

    def describe(value: Any) -> dict[str, Any]:
        if is_operand(value):
            operands.append(value)
            return {"kind": "ssa", "operand": len(operands) - 1}
        if isinstance(value, tuple | list):
            kind = "tuple" if isinstance(value, tuple) else "list"
            return {"kind": kind, "items": [describe(item) for item in value]}
        is_json = isinstance(value, str | int | None) or (
            isinstance(value, float) and math.isfinite(value)
        )
        return {"kind": "literal", "value": value if is_json else str(value)}

    def evaluate(arrays: Sequence[Array]) -> Any:
        rest = iter(arrays)

        def filled(value: Any) -> Any:
            if not is_operand(value):
                return value
            array = next(rest)
            if not isinstance(value, Traced):
                return value
            is_exact = is_integral(value.dtype.name) and fits(array, value.dtype.name)
            return array.astype(value.dtype) if is_exact else array

        given, keywords = map_leaves(filled, (list(args), dict(kwargs)))
        results = function(*given, **keywords)
        return results if result is None else results[result]

    positional = [describe(value) for value in args]
    keywords = [[name, describe(value)] for name, value in kwargs.items()]
    live = find_traced(operands)
    tape, is_secret = live[0].tape, any(value.is_secret for value in live)
    if result is not None:
        keywords.append(["result", describe(result)])
    if not is_secret:
        keywords.append([_SITE, describe(len(tape.kept))])
    tape.kept.append(KeptCall(target, tape.locate(), is_secret, shape, evaluate))
    return emit("call", *operands, target=target, args=positional, kwargs=keywords, shape=[*shape])


@contextmanager
def probing() -> Iterator[None]:
    """Lets a public call that fails give NaN, for the compiler, which makes up calls of its own."""
    token = _IS_PROBING.set(True)
    try:
        yield
    finally:
        _IS_PROBING.reset(token)


def public_handlers(tape: Tape) -> dict[str, Callable[..., Array]]:
    """Handlers for the targets that see public values only. They call what the source called."""
    kept = tape.kept

    def handler(operation: Any, operands: Sequence[Any], workspace: object) -> Array:
        arguments = json.loads(operation.attributes["fhelium.call.arguments"])
        site = dict(arguments["kwargs"]["entries"])[_SITE]["value"]
        call: KeptCall = kept[site]
        try:
            return as_array(call.evaluate([as_array(operand) for operand in operands]))
        except (IndexError, RuntimeError, TypeError, ValueError) as fault:
            if _IS_PROBING.get():
                return np.full(call.shape, np.nan)
            reason = str(fault).partition("\n")[0]
            raise InputError(f"{call.place}: {call.target} fails on this call: {reason}") from fault

    secret = {call.target for call in kept if call.is_secret}
    return {call.target: handler for call in kept if call.target not in secret}


def refuse_unhandled(
    kept: Sequence[KeptCall], handled: Collection[str], others: Sequence[str] = ()
) -> None:
    """Raises one error for all calls on secrets that have no handler, and for `others`."""
    faults = [
        f"{call.place}: {call.target} is not supported on secrets"
        for call in kept
        if call.is_secret and call.target not in handled
    ]
    way_out = (
        "Write them with supported operations, or with rf.elementwise; or lower them with a pass, "
        'or bind handlers in workspace["torch_handlers"].'
    )
    lines = list(dict.fromkeys([*others, *faults]))
    if lines:
        count = "1 operation" if len(lines) == 1 else f"{len(lines)} operations"
        listed = "".join(f"\n  {line}" for line in lines)
        ending = f"\n{way_out}" if faults else ""
        raise UnsupportedError(f"{count} cannot be compiled:{listed}{ending}")
