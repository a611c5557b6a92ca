"""Makes the native module refuse an argument of the wrong type with an `InputError`.

PyO3 converts arguments before any of our code runs, and raises Python's own errors when it cannot.
Those alone have no frame below the call: what a user's callback raises has the callback's, and
passes through as it is. The package imports this module first.

Python lets nothing wrap a native constructor, so those convert their arguments themselves.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ringfold import _core
from ringfold.errors import Error, InputError


def _guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (OverflowError, TypeError, ValueError) as fault:
            below = fault.__traceback__ and fault.__traceback__.tb_next
            if below or isinstance(fault, Error):
                raise
            details = "".join(f", {note}" for note in getattr(fault, "__notes__", ()))
            raise InputError(f"{name}: {fault}{details}") from None

    call.__module__, call.__qualname__ = _core.__name__, name
    return call


def _guard_class(kind: type) -> None:
    setattr(kind, "__setattr__", _guarded(kind.__setattr__, f"{kind.__name__}.__setattr__"))  # noqa: B010
    for name, member in list(vars(kind).items()):
        full = f"{kind.__name__}.{name}"
        if name.startswith("_"):
            continue
        if isinstance(member, staticmethod):
            setattr(kind, name, staticmethod(_guarded(member.__func__, full)))
        elif inspect.ismethoddescriptor(member):
            setattr(kind, name, _guarded(member, full))


for _name, _member in list(vars(_core).items()):
    if isinstance(_member, type):
        _guard_class(_member)
    elif inspect.isbuiltin(_member):
        setattr(_core, _name, _guarded(_member, _name))
