"""The Program of an estimator while it is built, with NumPy's notation for its values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.capture.declarations import Shape
from ringfold.capture.tape import user_place
from ringfold.errors import UnsupportedError
from ringfold.tables import UNKNOWN, Text

ARGUMENT = "x"


class Graph:
    """A builder for one row, with what the steps have found out about the table's columns.

    A text's number is its position among all texts of its column, which are known only when every
    step has been seen. So a first Graph collects them in `texts`, and a second is given them.

    Attributes:
        labels: What errors call each column.
        texts: The categories of each column of text, by its position.
        numbers: The categories of each column of numbers.
        singles: The columns whose examples are float32.
        fills: The fitted number that an imputer gives each column.
        follows_types: Whether a threshold follows arithmetic that the library does in the rows' type.
        markers: The numbers that stand for a missing value in each column.
        closed: The columns that take only their categories, whatever the library lets through.
        used: The columns that a step reads.
        slack: How far the library's results may be from the exact ones.
        ties: Each gives relative distances from a tie, at which rounding decides the result.
    """

    def __init__(self, labels: Sequence[str], known: Mapping[int, Sequence[Text]]) -> None:
        self.builder = _core.TensorBuilder()
        self.labels = labels
        self.texts: dict[int, set[Text]] = defaultdict(set)
        self.numbers: dict[int, set[float]] = defaultdict(set)
        self.singles: Sequence[int] = ()
        self.fills: dict[int, float] = {}
        self.follows_types = False
        self.markers: dict[int, set[float]] = defaultdict(set)
        self.closed: set[int] = set()
        self.used: set[int] = set()
        self.slack = 0.0
        self.ties: list[Callable[[], Value]] = []
        self.path: tuple[str, ...] = ()
        self._kind = ""
        self._place = user_place()
        self._codes = {at: {text: i for i, text in enumerate(own)} for at, own in known.items()}
        self.row = Value(self, self.builder.input(ARGUMENT, "encrypted", [len(labels)]))

    @property
    def step(self) -> str:
        """What errors call the current step."""
        return f"the step {'/'.join(self.path)!r} ({self._kind})" if self.path else self._kind

    @contextmanager
    def at(self, path: tuple[str, ...], kind: str) -> Iterator[None]:
        """Puts what is added meanwhile down to the step at `path`, whose class is `kind`."""
        outer = self.path, self._kind
        self._locate(path, kind)
        try:
            yield
        finally:
            self._locate(*outer)

    def _locate(self, path: tuple[str, ...], kind: str) -> None:
        self.path, self._kind = path, kind
        self.builder.set_location(self._place.file, self._place.line, "/".join(path) or kind)

    def unsupported(self, cause: str) -> UnsupportedError:
        """The error for the current step. The `cause` goes on from its name."""
        return UnsupportedError(f"{self.step} {cause}")

    def code(self, column: int, text: Text) -> float:
        """The number of `text`, which is from now on a category of `column`."""
        self.texts[column].add(text)
        return self.known_code(column, text)

    def known_code(self, column: int, text: Text) -> float:
        """The number of `text`, if some step makes it a category of `column`."""
        return float(self._codes.get(column, {}).get(text, UNKNOWN))

    def constant(self, array: Any, name: str = "constant") -> Value:
        """A public value, whose material is named after the current step."""
        array = np.array(array.toarray() if hasattr(array, "toarray") else array, np.float64)
        if not array.ndim and np.isfinite(array):
            return Value(self, self.builder.number(float(array)))
        symbol = ".".join([*self.path, name])
        return Value(self, self.builder.constant(symbol, np.atleast_1d(array).copy(order="C")))

    def apply(self, op: str, *operands: Any, **attributes: Any) -> Value:
        """Adds a tensor operation. An operand that is no Value is a constant."""
        values = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        return Value(self, self.builder.apply({"op": op, **attributes}, [v.own for v in values]))

    def join(self, parts: Sequence[Value]) -> Value:
        """Vectors, one after another."""
        return parts[0] if len(parts) == 1 else self.apply("concatenate", *parts)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a Graph."""

    graph: Graph
    own: _core.TensorValue

    # NumPy then leaves `array * value` to `__rmul__`.
    __array_ufunc__ = None

    @property
    def shape(self) -> Shape:
        """Its extents."""
        return self.graph.builder.shape(self.own)

    def __len__(self) -> int:
        return self.shape[0]

    def apply(self, op: str, *others: Any, **attributes: Any) -> Value:
        """Adds an operation whose first operand this is."""
        return self.graph.apply(op, self, *others, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("subtract", other)

    def __rsub__(self, other: Any) -> Value:
        return self.graph.apply("subtract", other, self)

    def __mul__(self, other: Any) -> Value:
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("divide", other)

    def __neg__(self) -> Value:
        return self.apply("negate")

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, positions: Any) -> Value:
        """The elements of the flattened tensor at `positions`, in the shape of those."""
        positions = np.atleast_1d(positions)
        if len(self.shape) == 1 and np.array_equal(positions, np.arange(len(self))):
            return self
        return self.apply("gather", self.graph.constant(positions, "positions"))

    def reshape(self, *shape: int) -> Value:
        """The same elements in another shape."""
        return self if shape == self.shape else self.apply("reshape", shape=shape)

    def sum(self, keepdims: bool = False) -> Value:
        """The sums along the last axis."""
        return self.apply("sum", axes=[-1], keepdims=keepdims)

    def square(self) -> Value:
        """The square of each element."""
        return self * self

    def linear(self, weight: Any, bias: Any = 0.0) -> Value:
        """`weight @ self + bias`, for a vector. A `weight` of one axis is one row."""
        weight = np.atleast_2d(weight.toarray() if hasattr(weight, "toarray") else weight)
        operands = [self.graph.constant(weight, "weight")]
        if np.any(bias):
            bias = np.broadcast_to(np.ravel(bias), len(weight))
            operands.append(self.graph.constant(bias, "bias"))
        return self.apply("linear", *operands)

    def where(self, yes: Any, no: Any) -> Value:
        """`yes` where this is not 0, and otherwise `no`."""
        return self.apply("where", yes, no)

    def rounded_as(self, dtype: Any) -> Value:
        """Each element as an array of `dtype` would hold it, if that is float32."""
        return self.apply("round_single") if dtype == np.float32 else self

    def replaced(self, positions: Sequence[int], others: Value) -> Value:
        """This vector with `others` at `positions`."""
        if len(positions) == len(self):
            return others[np.argsort(positions)]
        order = np.arange(len(self))
        order[list(positions)] = len(self) + np.arange(len(positions))
        return self.graph.join([self, others])[order]

    def look_up(self, keys: Sequence[float], rows: Any) -> Value:
        """For this one number, its row of `rows`: one for each key, one for NaN, one for the rest."""
        rest = len(keys) + 1
        position = rest - self.apply("is_nan")
        if len(keys):
            matches = self.apply("equal", self.graph.constant(keys, "categories"))
            position = position + (matches * (np.arange(len(keys)) - rest)).sum(keepdims=True)
        return self.graph.constant(rows, "table").apply("take", position).reshape(-1)
