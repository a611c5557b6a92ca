"""What goes into a step of a pipeline, and what comes out."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ringfold.errors import InputError
from ringfold.estimators.graph import Graph, Value


class Origin(NamedTuple):
    """Where one feature comes from.

    Attributes:
        column: The column of the table, while the feature is that column's cell or a fill for it.
        is_text: Whether the feature is the number of a text.
        is_filled: Whether an imputer has replaced NaN in it, and has left Python's None.
        is_discrete: Whether it has only a few values, as a bin or an encoded category has.
        is_mixed: Whether several columns went into it, so that its last bits are not the library's.
        is_rough: Whether NumPy has approximated it in a narrow float, in a way of its own.
    """

    column: int | None = None
    is_text: bool = False
    is_filled: bool = False
    is_discrete: bool = False
    is_mixed: bool = False
    is_rough: bool = False


@dataclass(frozen=True)
class Features:
    """One row between two steps.

    Attributes:
        value: The vector in the Program.
        sample: The examples as the library has them here. They show its types and its sparsity.
    """

    value: Value
    origins: Sequence[Origin]
    sample: Any

    @property
    def graph(self) -> Graph:
        """The Graph that it belongs to."""
        return self.value.graph

    @property
    def is_sparse(self) -> bool:
        """Whether the library has a sparse matrix here."""
        return hasattr(self.sample, "toarray")

    @property
    def dtype(self) -> Any:
        """The element type of the library's array."""
        return self.sample.dtype if self.is_sparse else np.asarray(self.sample[:1]).dtype

    def cells(self) -> Value:
        """The vector, for a step that takes text too."""
        self.graph.used.update(own.column for own in self.origins if own.column is not None)
        return self.value

    def numbers(self) -> Value:
        """The vector, for a step that takes only numbers."""
        for origin in self.origins:
            if origin.is_text and origin.column is not None:
                raise InputError(
                    f"{self.graph.step} takes numbers, but {self.graph.labels[origin.column]} "
                    "holds text; encode it in an earlier step"
                )
        return self.cells()

    def compared(self) -> Features:
        """These, for a step with thresholds, to which the last bit of a number matters."""
        if any(own.is_rough for own in self.origins):
            raise self.graph.unsupported(
                "compares what NumPy computed in float32 or float16, whose last bits are its own; "
                "give the examples and the rows as float64"
            )
        self.graph.follows_types |= any(
            own.column is None and not (own.is_discrete or own.is_mixed) for own in self.origins
        )
        return self

    def select(self, positions: Any) -> Features:
        """The features at `positions`."""
        positions = list(positions)
        table = self.sample.iloc if hasattr(self.sample, "iloc") else self.sample
        origins = [self.origins[at] for at in positions]
        return Features(self.value[positions], origins, table[:, positions])

    def after(self, step: Any) -> Features:
        """These, with the sample that `step` makes of this one."""
        return replace(self, sample=step.transform(self.sample.copy()))

    def mapped(self, value: Value) -> Features:
        """With `value`, each of whose elements is a function of the feature in its place."""
        origins = [
            own._replace(column=None, is_text=False, is_filled=False) for own in self.origins
        ]
        return Features(value, origins, self.sample)

    def mixed(self, value: Value) -> Features:
        """With `value`, whose elements are functions of several features."""
        return Features(value, [Origin(is_mixed=True)] * len(value), self.sample)

    def key(self, position: int, category: object) -> float:
        """The number that the feature at `position` has for `category`, which the Table then lists."""
        graph, origin = self.graph, self.origins[position]
        if isinstance(category, str | None) and origin.column is not None:
            return graph.code(origin.column, None if category is None else str(category))
        is_number = isinstance(category, numbers.Real | np.bool_)
        exact: Any = category.item() if isinstance(category, np.generic) else category
        if not is_number or origin.is_text or float(exact) != exact:
            raise graph.unsupported(
                f"has the category {category!r}; those of a column must be all texts, "
                "or all numbers that a float64 holds"
            )
        if origin.column is not None:
            graph.numbers[origin.column].add(float(exact))
        return float(exact)


class Decider(NamedTuple):
    """A result that gives a classifier's label by a `rule` of the Table."""

    value: Value
    rule: str


class Answer(NamedTuple):
    """What one method of a predictor gives for a row.

    Attributes:
        decider: Adds what gives the label, where that is not the class with the best `value`.
        logits: The scores whose softmax `value` is, if it is one.
    """

    value: Value
    decider: Callable[[], Decider] | None = None
    logits: Value | None = None


# These take a fitted step and its input. A predictor also takes the name of a method.
Transformer: TypeAlias = Callable[[Any, Features], Features]
Predictor: TypeAlias = Callable[[Any, Features, str], Answer]
