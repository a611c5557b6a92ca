"""`Traced`, the stand-in for an array while a function is traced, and what adds operations.

Views behave as NumPy's do. A view knows its root and the places of its elements there; a write
gives the root a new value, and a view reads its places again when it is next used.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ringfold import _core
from ringfold.arrays import as_weights
from ringfold.capture.declarations import Shape
from ringfold.capture.element_types import is_integral
from ringfold.capture.tape import Tape, check_size, is_users, user_modules, user_place
from ringfold.capture.values import leaves, map_leaves
from ringfold.errors import InputError, UnsupportedError

# Methods that are the NumPy function of the same name.
_METHODS = frozenset(
    "all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min nonzero prod "
    "ravel repeat round squeeze std sum swapaxes take trace var".split()
)


class NeedsTorch(Exception):
    """The function calls torch, so torch must trace it."""


class NeedsNumpy(UnsupportedError):
    """The function hands a tensor to NumPy, which torch cannot follow."""


class NeedsInterception(BaseException):
    """NumPy wants a traced value as a plain array, for code in `modules`. No source may catch it."""

    def __init__(self, modules: frozenset[str]) -> None:
        self.modules = modules


class Traced(NDArrayOperatorsMixin):
    """An array whose shape and element type are known, and whose numbers are not.

    Attributes:
        is_number: Whether it stands for one of Python's numbers, whose type yields to an array's.
        is_array: Whether it is an array even if it has no axes. A NumPy scalar takes no writes.
    """

    dtype: np.dtype[Any] = np.dtype(np.float64)
    is_number = False
    is_array = False

    def __init__(self, tape: Tape, value: _core.TensorValue) -> None:
        self.tape = tape
        self.shape: Shape = tuple(tape.builder.shape(value))
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self._value = value
        self._root: Traced | None = None
        self._places: NDArray[np.int64] | None = None
        self._writes = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` asks for, so that the user's code takes its branch for arrays."""
        is_array = (self.shape or self.is_array) and is_users(sys._getframe(1))
        return np.ndarray if is_array else Traced

    @property
    def value(self) -> _core.TensorValue:
        """The value that holds its elements now."""
        if self._root is not None and self._writes != self._root._writes:
            self._value, self._writes = take(self._root, self.places).value, self._root._writes
        return self._value

    @property
    def places(self) -> NDArray[np.int64]:
        """The place of each element in the root, counted from 1."""
        if self._places is None:
            self._places = numbered(self.shape)
        return self._places

    @property
    def is_secret(self) -> bool:
        """Whether it depends on an encrypted argument."""
        return self.tape.builder.role(self.value) == "encrypted"

    def viewed(self, result: Traced, places: Any) -> Traced:
        """`result`, which has the elements at `places`: a view, if `places` is one of ours."""
        result.dtype = self.dtype
        if np.may_share_memory(places, self.places):
            result.is_array = True
            result._root = self if self._root is None else self._root
            result._places, result._writes = places, result._root._writes
        return result

    def __getitem__(self, key: Any) -> Traced:
        if find_traced(key):
            from ringfold.capture.look_ups import look_up

            return look_up(self, key)
        places = self.places[self._public_index(key)]
        return self.viewed(take(self, numbered(self.shape)[key]), places)

    def __setitem__(self, key: Any, item: Any) -> None:
        if isinstance(key, Traced) and key.dtype.kind == "b" and np.size(item) == 1:
            mask = reshaped(key, [*key.shape, *[1] * (self.ndim - key.ndim)])
            key, item = ..., emit("where", mask, reshaped(self._stored(item), ()), self)
            item.dtype = self.dtype
        places = np.ravel(chosen := self.places[self._public_index(key)])
        root = self if self._root is None else self._root
        item = self._stored(item)
        # As in NumPy, the item may have spare leading axes of extent 1.
        spare = max(item.ndim - np.ndim(chosen), 0)
        sources = numbered(item.shape, root.size).reshape(item.shape[spare:])
        indices = numbered((root.size,))
        indices[places - 1] = np.broadcast_to(sources, np.shape(chosen)).ravel()
        root._value = take_from([root, item], indices.reshape(root.shape)).value
        root._writes += 1

    def _stored(self, item: Any) -> Traced:
        """`item` as NumPy converts it on its way into this array."""
        if isinstance(item, Traced):
            return item.astype(self.dtype, copy=False)
        if find_traced(item):
            items = item.tolist() if isinstance(item, np.ndarray) else item
            return traced(self.tape, map_leaves(self._stored, items))
        is_real = self.dtype == np.float64
        return traced(self.tape, item if is_real else np.asarray(item).astype(self.dtype))

    def _public_index(self, key: Any) -> Any:
        if any(isinstance(part, Traced) for part in leaves(key)):
            self._refuse(
                "the index of a write cannot depend on an argument",
                "Use np.where, or declare it with rf.static().",
            )
        if isinstance(key, tuple):
            grids = [part for part in key if isinstance(part, np.ndarray) and part.dtype != bool]
            check_size(np.broadcast_shapes(*(grid.shape for grid in grids)), user_place())
        return key

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Traced({'secret' if self.is_secret else 'public'}, shape={self.shape})"

    def _refuse(self, what: str, way_out: str) -> NoReturn:
        raise UnsupportedError(f"{user_place()}: {what}. {way_out}")

    def __bool__(self) -> NoReturn:  # noqa: PLE0304
        if self.is_secret:
            self._refuse(
                "a secret cannot steer a branch: the server never sees its value",
                "Use np.where, and & or | in place of `and` or `or`.",
            )
        self._refuse("a branch cannot depend on an argument", "Declare it with rf.static().")

    def __float__(self) -> NoReturn:
        self._refuse(
            "a traced value cannot become a Python number, or go into a plain array",
            "Use NumPy's functions in place of math's, or rf.elementwise for one of your own; "
            "build arrays with np.stack or np.zeros_like, and declare counts with rf.static().",
        )

    __int__ = __index__ = __float__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        # numpy.polynomial's classes convert their argument only to scale and shift it.
        is_scaled = sys._getframe(1).f_code.co_name == "mapdomain"
        if not is_scaled and not (modules := user_modules()) <= self.tape.intercepted:
            raise NeedsInterception(modules)
        if (self.shape and not is_scaled) or dtype not in (None, object):
            self._refuse(
                "a traced value cannot become a plain array",
                "Use it as it is, and join several with np.stack or np.concatenate.",
            )
        holder = np.empty((), dtype=object)
        holder.fill(self)
        return holder

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        from ringfold.capture.numpy_rules import apply_ufunc

        return apply_ufunc(ufunc, method, args, kwargs)

    def __array_function__(
        self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        from ringfold.capture.numpy_rules import apply_function

        return apply_function(function, args, kwargs)

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NeedsTorch

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS:
            raise AttributeError(f"a traced array has no attribute {name!r}")
        return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        """As `numpy.ndarray.reshape`."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        """As `numpy.ndarray.transpose`."""
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Any:
        """The axes in reverse order."""
        return self.transpose()

    @property
    def mT(self) -> Any:
        """The last two axes in reverse order."""
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Traced:
        """The array itself."""
        return self

    @property
    def imag(self) -> Any:
        """Zeros."""
        return np.zeros_like(self)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    def sort(self, *args: Any, **kwargs: Any) -> None:
        """As `numpy.ndarray.sort`."""
        self[...] = np.sort(self, *args, **kwargs)

    def __round__(self, ndigits: int | None = None) -> Any:
        return np.round(self, ndigits or 0)

    def conj(self) -> Traced:
        """The array itself."""
        return self

    conjugate = conj

    def fill(self, value: Any) -> None:
        """As `numpy.ndarray.fill`."""
        self[...] = value

    def flatten(self, order: Any = "C") -> Any:
        """As `numpy.ndarray.flatten`."""
        return np.ravel(self, order).copy()

    def copy(self, order: Any = "C") -> Traced:
        """The same elements, which later writes to this array do not reach."""
        result = Traced(self.tape, self.value)
        result.dtype, result.is_array = self.dtype, self.is_array
        return result

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Traced:
        return self.copy()

    def astype(self, dtype: Any, *, copy: bool = True, **options: Any) -> Traced:
        """As `numpy.ndarray.astype`. A public real number cannot become an integer or a boolean."""
        dtype = np.dtype(dtype)
        if dtype == self.dtype and not self.is_number:
            return self.copy() if copy else self
        rounds = dtype.kind == "b" or not is_integral(self.dtype.name)
        if dtype.kind != "f" and (rounds and not self.is_secret or not is_integral(dtype.name)):
            self._refuse(f"this value cannot be rounded to {dtype}", "Keep it real.")
        if dtype.kind == "b":
            result = emit("subtract", 1, emit("equal", self, 0))
        elif dtype.kind != "f" and rounds:
            result = emit("round", self, mode="towards_zero")
        else:
            result = self.copy()
        result.dtype, result.is_array = dtype, self.is_array
        self.tape.note_type(result.value, dtype.name, user_place(), can_wrap=dtype.kind != "b")
        return result


def numbered(shape: Shape, after: int = 0) -> NDArray[np.int64]:
    """The numbers that follow `after`, in `shape`."""
    return np.arange(after + 1, after + 1 + math.prod(shape), dtype=np.int64).reshape(shape)


def find_traced(tree: Any) -> list[Traced]:
    """The traced values in `tree`, and in its arrays of objects."""
    found = []
    for leaf in leaves(tree):
        if isinstance(leaf, np.ndarray) and leaf.dtype == object:
            found += find_traced(leaf.tolist())
        elif isinstance(leaf, Traced):
            found.append(leaf)
    return found


def traced(tape: Tape, operand: Any) -> Traced:
    """`operand` on `tape`: itself, a stack of its traced items, or a constant."""
    if isinstance(operand, Traced):
        if operand.tape is not tape or tape.is_finished:
            raise InputError(f"{user_place()}: this value is left over from another trace")
        return operand
    place = tape.locate()
    if not find_traced(operand):
        try:
            return Traced(tape, tape.constant(operand, as_weights(operand)))
        except InputError as fault:
            raise InputError(f"{place}: {fault}") from None
    items = operand.tolist() if isinstance(operand, np.ndarray) else operand
    return traced(tape, items) if isinstance(items, Traced) else emit("stack", *items)


def emit(op: str, *operands: Any, **attributes: Any) -> Traced:
    """Adds the tensor operation `op`. At least one operand is traced; any `None` is left out."""
    tape = find_traced(operands)[0].tape
    values = [traced(tape, operand).value for operand in operands if operand is not None]
    tape.locate()
    return Traced(tape, tape.apply(op, values, attributes))


def reshaped(x: Traced, shape: Sequence[int]) -> Traced:
    """A copy of `x` in `shape`."""
    return x.copy() if x.shape == tuple(shape) else emit("reshape", x, shape=shape)


def take(x: Traced, indices: Any) -> Traced:
    """The elements of `x` at `indices`, which count from 1; 0 gives a zero."""
    indices = np.asarray(indices)
    check_size(indices.shape, x.tape.locate())
    if np.array_equal(indices.ravel(), numbered((x.size,))):
        return reshaped(x, indices.shape)
    table = np.atleast_1d(indices - 1)
    gathered = emit("gather", x, Traced(x.tape, x.tape.table("indices", table)))
    return reshaped(gathered, indices.shape)


def take_from(pieces: Sequence[Traced], indices: Any) -> Traced:
    """As `take`, from `pieces` laid end to end. Those that give no element are left out."""
    check_size(np.shape(indices), pieces[0].tape.locate())
    indices = np.asarray(indices).astype(np.int64)
    used, start = [], 0
    for piece in pieces:
        if np.any((indices > start) & (indices <= start + piece.size)):
            used.append(piece)
            start += piece.size
        else:
            indices = np.where(indices > start, indices - piece.size, indices)
    if len(used) <= 1:
        return take(used[0] if used else pieces[0], indices)
    return take(emit("concatenate", *(reshaped(piece, [piece.size]) for piece in used)), indices)


def rearrange(move: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`move(*operands)`, for a function that only moves elements and fills in zeros.

    It runs on the elements' numbers, so its own library gives every rule and every error.
    """
    tape = find_traced(operands)[0].tape
    pieces = [traced(tape, operand) for operand in operands]
    starts = np.cumsum([0, *(piece.size for piece in pieces)])
    moved = move(*(numbered(p.shape, int(start)) for p, start in zip(pieces, starts, strict=False)))
    if isinstance(moved, tuple | list):
        return type(moved)(take_from(pieces, part) for part in moved)
    return take_from(pieces, moved)
