"""`@rf.jit`: a function that compiles itself for the calls that it gets."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from ringfold import _core
from ringfold.capture.arguments import Binder, fingerprint, holds_torch, named_array, signature_of
from ringfold.capture.declarations import Inputs, InputSpec, Shape
from ringfold.capture.element_types import element_type, is_integral
from ringfold.capture.result import CaptureResult, capture
from ringfold.capture.tape import is_capturing
from ringfold.capture.values import Array, runnable
from ringfold.compiler import compile
from ringfold.errors import InputError, RangeError
from ringfold.model import Model, check_backend

# A wider specialization is calibrated on the call that needed it, and on this many before.
_EARLIER_CALLS = 15


@dataclass(frozen=True)
class Condition:
    """What one argument must be for a specialization to serve a call."""

    spec: InputSpec
    bounds: tuple[float, float] | None

    @property
    def shape(self) -> Shape | None:
        """The argument's shape; `None` if it is static."""
        return self.spec.shape


@dataclass(frozen=True, eq=False)
class Specialization:
    """One compilation of a `@jit` function.

    Attributes:
        conditions: For each argument, its role and shape or static value, and its bounds.
        model: The compiled model, which is linked to its keys at its first run.
        capture: The trace that it was compiled from.
    """

    conditions: Mapping[str, Condition]
    model: Model
    capture: CaptureResult = field(repr=False)
    _key: object = field(repr=False)
    _examples: list[tuple[Array, ...]] = field(repr=False)

    @property
    def source(self) -> _core.Compilation:
        """The Compilation that was captured."""
        return self.model.source

    @property
    def transformed(self) -> _core.Compilation:
        """The Compilation that the pipeline made of it."""
        return self.model.compilation


def _form(value: Any, array: Array) -> object:
    """A key that is equal for inputs that trace alike."""
    return array.shape, element_type(value)


def _kept(value: Any, array: Array) -> Array:
    """A copy of an input's numbers, which are still integers if they were."""
    name = element_type(value)
    return array.astype(name if is_integral(name) else array.dtype)


class _Methods(dict["JitFunction", "JitFunction"]):
    """An object's own `@jit` methods. A copy or a pickle of the object starts without them."""

    def __reduce__(self) -> tuple[type[_Methods], tuple[()]]:
        return _Methods, ()


class JitFunction:
    """A function that runs encrypted, with a cache of specializations. Threads may share it."""

    def __init__(
        self, function: Callable[..., Any], inputs: Inputs, backend: str, options: Mapping[str, Any]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.__signature__ = signature_of(function)
        self._inputs, self._backend, self._options = inputs, backend, options
        self._binder = Binder(self.__signature__, inputs)
        self._cache: tuple[Specialization, ...] = ()
        self._locks: dict[int, threading.RLock] = {}

    @property
    def specializations(self) -> tuple[Specialization, ...]:
        """The cache, oldest first."""
        return self._cache

    def clear_cache(self) -> None:
        """Forgets every specialization: the next call takes new snapshots of the constants."""
        with self._lock():
            self._cache = ()

    def _lock(self) -> threading.RLock:
        # A forked child must not wait for a thread that only its parent has.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_capturing():
            return self.function(*args, **kwargs)
        named = self._binder.bind(args, kwargs)
        inputs = {
            name: value for name, value in named.items() if not self._binder.is_static(name, value)
        }
        arrays = {name: named_array(name, value) for name, value in inputs.items()}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise RangeError(f"{name} holds a NaN or an infinity, which cannot be encrypted")
        key = holds_torch(inputs), tuple(
            (name, _form(value, arrays[name]) if name in arrays else fingerprint(value))
            for name, value in named.items()
        )  # fmt: skip
        tried: list[Specialization] = []
        while True:
            chosen, is_new = self._next(key, tried, named, arrays)
            try:
                return chosen.model.run(*inputs.values(), backend=self._backend)
            except RangeError:
                if is_new:
                    raise
                tried.append(chosen)

    def _next(
        self,
        key: object,
        tried: list[Specialization],
        named: Mapping[str, Any],
        arrays: Mapping[str, Array],
    ) -> tuple[Specialization, bool]:
        """The oldest specialization that is left to try, and whether it is new."""

        def cached() -> Specialization | None:
            return next((s for s in self._cache if s._key == key and s not in tried), None)

        if found := cached():
            return found, False
        with self._lock():
            if found := cached():
                return found, False
            traced = tried[-1].capture if tried else capture(self.function, self._binder, named)
            examples = tried[-1]._examples[-_EARLIER_CALLS:] if tried else []
            examples = [*examples, tuple(_kept(named[name], arrays[name]) for name in arrays)]
            model = compile(traced, examples, **self._options)
            bounds = {each.name: each.bounds for each in model.inputs}
            conditions = {n: Condition(spec, bounds.get(n)) for n, spec in traced.inputs.items()}
            self._cache += (Specialization(conditions, model, traced, key, examples),)
            return self._cache[-1], True

    def __get__(self, instance: object, owner: type | None = None) -> JitFunction:
        """As a method, it has a cache for each object, whose attributes are its constants."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        if not hasattr(instance, "__dict__"):
            kind = type(instance).__name__
            raise InputError(
                f"a @jit method keeps its cache in the object, and {kind} has no __dict__"
            )
        with self._lock():
            methods: _Methods = vars(instance).setdefault("_ringfold_jit", _Methods())
            # A shallow copy of the object shares this dictionary with the original.
            if any(getattr(m.function, "__self__", None) is not instance for m in methods.values()):
                methods = vars(instance)["_ringfold_jit"] = _Methods()
            if self not in methods:
                bound = types.MethodType(self.function, instance)
                methods[self] = JitFunction(bound, self._inputs, self._backend, self._options)
            return methods[self]

    def __repr__(self) -> str:
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        return f"<jit {name}, with {len(self._cache)} specializations>"


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a function, a method or a module run encrypted: `@rf.jit` or `@rf.jit(tolerance=...)`.

    It compiles at the first call, and again for new shapes, element types or static values, and for
    a wider range.
    Constants are snapshots from the time of the trace. The options are those of `rf.compile`, and
    `backend`.
    """
    inputs, backend = options.pop("inputs", None), options.pop("backend", "cpu")
    check_backend(backend)
    known = list(inspect.signature(compile).parameters)[2:]
    if strays := [name for name in options if name not in known]:
        raise InputError(f"rf.jit has no option {strays[0]}=; it has backend, {', '.join(known)}")
    if options.get("pipeline") is not None:
        options["pipeline"] = tuple(options["pipeline"])

    def decorate(function: Callable[..., Any]) -> JitFunction:
        if not callable(function):
            raise InputError(
                f"rf.jit takes a function or a module, not a {type(function).__name__}"
            )
        return JitFunction(runnable(function), inputs, backend, options)

    return decorate if function is None else decorate(function)
