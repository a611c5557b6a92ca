"""Calls whose arguments come from several parties: some from each client, and public ones from the server."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ringfold import _core
from ringfold._core import Encrypted
from ringfold.capture.values import Array
from ringfold.columns import is_frame
from ringfold.conventions import Convention
from ringfold.errors import InputError


def encrypted(value: object, source: str) -> Encrypted:
    """`value`, if it is what `source` returns."""
    if not isinstance(value, Encrypted):
        raise InputError(f"this takes what {source} returns, not a {type(value).__name__}")
    return value


def client_calls(
    plan: _core.Plan, convention: Convention, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[list[Array]], bool, bool]:
    """As `Convention.calls`, but the client file cannot pick columns to send in the clear."""
    calls, has_rows, as_torch = convention.calls(args, kwargs)
    # A frame for several arguments is matched by those arguments' names.
    if convention.columns and len(args) + len(kwargs) >= len(plan.inputs):
        values = convention.arguments.values(args, kwargs)
        for at, (each, value) in enumerate(zip(plan.inputs, values, strict=True)):
            if each.is_public and sum(call[at].size for call in calls) < math.prod(np.shape(value)):
                raise InputError(f"{each.name} is public, so give it only its own columns")
    return calls, has_rows, as_torch


class Parties:
    """Reads what one party gives of a model's arguments."""

    def __init__(self, plan: _core.Plan, convention: Convention) -> None:
        self._plan, self._convention = plan, convention

    def calls(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[_core.Plan, list[list[Array]], bool, bool]:
        """The plan for the arguments that a client gives, and their `Convention.calls`."""
        if args or not (named := self._some_of(kwargs)):
            return self._plan, *client_calls(self._plan, self._convention, args, kwargs)
        plan, own = self._part(named)
        return plan, *client_calls(plan, own, [*named.values()], {})

    def requests(self, given: Sequence[object], public: Mapping[str, Any]) -> list[Encrypted]:
        """The requests that a server was `given`, and one for each of its own arguments."""
        requests = [encrypted(each, "client.encrypt") for each in given]
        for name, value in public.items():
            if isinstance(value, Encrypted):
                raise InputError(f"give the request for {name} by position: it names its arguments")
            calls, has_rows, _ = self._part({name: value})[1].calls([value], {})
            requests.append(self._plan.public(name, [call[0] for call in calls], has_rows))
        return requests

    def _some_of(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments in `kwargs`, unless they make a whole call, with the source's defaults."""
        arguments = self._convention.arguments
        named = {name: kwargs[name] for name in arguments.names if name in kwargs}
        if len(named) == len(arguments.names):
            return {}
        if len(named) < len(kwargs):
            # This refuses an unknown name, and a static value that was not compiled.
            arguments.values((), dict.fromkeys(arguments.names) | dict(kwargs))
        try:
            is_whole = all(value is not None for value in arguments.values((), kwargs))
        except InputError:
            is_whole = False
        return {} if is_whole else named

    def _part(self, named: Mapping[str, Any]) -> tuple[_core.Plan, Convention]:
        """The plan and the convention for the `named` arguments alone."""
        plan = self._plan.only([*named])
        own = replace(Convention.of_plan(plan), integer_types=self._convention.integer_types)
        others = {each.name.lower() for each in self._plan.inputs if each.name not in named}
        for name, value in named.items():
            given = (
                [*map(str, value.columns)] if is_frame(value) else [str(getattr(value, "name", ""))]
            )
            if not own.columns and name not in given and others.intersection(map(str.lower, given)):
                raise InputError(
                    f"{name} was given the columns {given}, which name another argument"
                )
        return plan, own
