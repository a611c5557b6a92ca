"""Lets a source hand NumPy a list of traced values, as in `np.mean([a, b, c], axis=0)`.

NumPy offers a call to its arguments, but not to the items of a list, and `np.array` offers none. It
asks each item for a plain array instead. The trace then starts again on a private copy of the source,
whose functions have the same code but find proxies in their globals, closures and attributes. A proxy
of a NumPy function stacks such lists before NumPy sees them.

Only the modules that were on the stack are copied, and only as far as the trace reads them. Nothing
that another thread can reach is replaced, and the Program is compared with the source itself.
"""

from __future__ import annotations

import builtins
import operator
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ringfold.capture.look_ups import look_up
from ringfold.capture.numpy_rules import apply_ufunc, apply_undispatched
from ringfold.capture.traced import find_traced, rearrange
from ringfold.capture.values import map_leaves

# Python tests these by their true class, so no proxy can stand for them.
_EXACT = BaseException, Enum, dict, float, int, list, str, tuple, np.ndarray
_NOT_FORWARDED = set("__class__ __del__ __init__ __init_subclass__ __new__ __prepare__".split())


class _Array(np.ndarray[Any, Any]):
    """A constant whose operators take a list of traced values, and whose index may be traced."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if find_traced(args):
            return apply_ufunc(ufunc, method, args, kwargs)
        args, kwargs = map_leaves(
            lambda x: np.asarray(x) if type(x) is _Array else x, (args, kwargs)
        )
        return _constant(getattr(ufunc, method)(*args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        return look_up(self, key) if find_traced(key) else super().__getitem__(key)

    def take(self, indices: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        if find_traced(indices) and kwargs.get("mode", "raise") == "raise" and not args:
            if axis is None:
                return look_up(self.ravel(), indices)
            return look_up(self, (*[slice(None)] * range(self.ndim)[axis], indices))
        return super().take(indices, axis, *args, **kwargs)

    def dot(self, b: Any, out: Any = None) -> Any:
        return _call(np.dot, self, b, **({} if out is None else {"out": out}))


def _constant(value: Any) -> Any:
    return value.view(_Array) if type(value) is np.ndarray and value.dtype != object else value


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if find_traced([args, kwargs]):
        return apply_undispatched(function, args, kwargs)
    return _constant(function(*args, **kwargs))


def _join(joiner: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`."""
    if not find_traced(key):
        return _constant(joiner[key])
    return rearrange(lambda *parts: joiner[parts], key if isinstance(key, tuple) else [key])


def _is_library_function(value: Any) -> bool:
    if isinstance(getattr(value, "__self__", value), np.ufunc):
        return True
    is_function = isinstance(value, FunctionType | type(np.array) | type(np.sum))
    return is_function and str(value.__module__).startswith(("numpy", "scipy.special"))


class Interception:
    """The copies and proxies of one trace, for the code of `modules`."""

    def __init__(self, modules: Collection[str]) -> None:
        self._modules = modules
        # Each entry holds its original, so that the id is not used again.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._originals: dict[int, Any] = {}
        self._builtins = vars(builtins) | {"__import__": self._import, "super": self._super}

    def __call__(self, value: Any) -> Any:
        """What the copied source finds in place of `value`; the same object each time."""
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value
            self._copies[id(value)] = value, (copy := self._copy(value))
            self._copies[id(copy)] = copy, copy
        return self._copies[id(value)][1]

    def original(self, tree: Any) -> Any:
        """`tree` without proxies."""
        return map_leaves(
            lambda x: self.original(self._originals[id(x)]) if id(x) in self._originals else x, tree
        )

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if callable(value) and _is_library_function(value):
            return self._proxy(value, __call__=partial(_call, value))
        if kind is FunctionType and type(names := value.__globals__) is dict:
            return self._function(value) if names.get("__name__", "") in self._modules else value
        if kind is MethodType:
            return MethodType(self(value.__func__), self(value.__self__))
        if kind is partial:
            return partial(self(value.func), *self(value.args), **self(value.keywords))
        if isinstance(value, tuple | list | dict):
            return self._container(value)
        # Inside a trace, a `@jit` function is an ordinary one.
        if kind.__module__ == "ringfold.specializations" and callable(value):
            return self(value.function)
        if value is np.r_ or value is np.c_:
            return self._proxy(value, __getitem__=partial(_join, value))
        if kind in (ModuleType, SimpleNamespace, super) or self._is_users(kind):
            return self._proxy(value)
        if isinstance(value, type) and self._is_users(value):
            return self._proxy(value, __call__=lambda *a, **k: self(value(*a, **k)))
        return _constant(value)

    def _is_users(self, kind: type) -> bool:
        is_users = any(base.__module__ in self._modules for base in kind.__mro__)
        return is_users and not issubclass(kind, _EXACT)

    def _container(self, container: Any) -> Any:
        items = [*(container.values() if isinstance(container, dict) else container)]
        copies = [*map(self, items)]
        if all(map(operator.is_, items, copies)):
            return container
        if isinstance(container, dict):
            (mapping := container.copy()).update(dict(zip(container, copies, strict=True)))
            return mapping
        return getattr(container, "_make", type(container))(copies)

    def _function(self, function: FunctionType) -> FunctionType:
        names = function.__globals__
        if id(names) not in self._copies:
            lookup = {"__getitem__": lambda own, name: self(dict.__getitem__(own, name))}
            own = type("Globals", (dict,), lookup)(names, __builtins__=self._builtins)
            self._copies[id(names)] = names, own
        closure = function.__closure__ or ()
        new = [cell for cell in closure if id(cell) not in self._copies]
        self._copies |= {id(cell): (cell, CellType()) for cell in new}
        copy = FunctionType(function.__code__, self(names), closure=tuple(map(self, closure)))
        # A function may be in its own closure.
        self._copies[id(function)] = function, copy
        for cell in new:
            with suppress(ValueError):  # The variable has no value yet.
                self(cell).cell_contents = self(cell.cell_contents)
        copy.__defaults__ = self(function.__defaults__)
        copy.__kwdefaults__, copy.__dict__ = self(function.__kwdefaults__), vars(function)
        return copy

    def _proxy(self, target: Any, **own: Callable[..., Any]) -> Any:
        """An object that does what `target` does, and intercepts what its attributes hold."""

        def special(name: str, /, *args: Any, **kwargs: Any) -> Any:
            method = getattr(type(target), name)
            if isinstance(method, FunctionType):
                return self(self(method)(proxy, *args, **kwargs))
            return method(target, *args, **kwargs)

        def attribute(name: str) -> Any:
            return type(target) if name == "__class__" else self(getattr(target, name))

        names = {name for name in dir(type(target)) if name.startswith("__")} - _NOT_FORWARDED
        methods: dict[str, Callable[..., Any]] = {
            name: partial(special, name)
            for name in names
            if callable(getattr(type(target), name, 0))
        }
        methods |= {"__getattribute__": attribute, "__setattr__": partial(setattr, target), **own}
        proxy = type("Proxy", (), {name: staticmethod(each) for name, each in methods.items()})()
        self._originals[id(proxy)] = target
        return proxy

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        return self(__import__(*args, **kwargs))

    def _super(self, *args: Any) -> Any:
        frame = sys._getframe(1)
        args = args or (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return self(super(*(self._originals.get(id(each), each) for each in args)))
