"""What a family draws: a source, its data, and the options that it is compiled with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

import ringfold as rf

Array: TypeAlias = NDArray[np.float64]
Random: TypeAlias = np.random.Generator
Function: TypeAlias = Callable[[Any], Any]
Choice = TypeVar("Choice")


def pick(random: Random, choices: Sequence[Choice]) -> Choice:
    """One of `choices`. Repeat one to make it likelier."""
    return choices[int(random.integers(len(choices)))]


def by_row(results: Any, rows: int) -> Array:
    """One result or a tuple of them, as a table with all the numbers of a row side by side."""
    parts = results if isinstance(results, tuple) else (results,)
    return np.hstack([np.asarray(part, float).reshape(rows, -1) for part in parts])


@dataclass(frozen=True)
class Data:
    """Rows from one distribution.

    Attributes:
        declared: The range that the compiler is told, if any. All rows lie in it.
        shows_examples: Whether the compiler sees the examples, and not only the declared range.
    """

    name: str
    examples: Array
    held_out: Array
    declared: tuple[float, float] | None = None
    shows_examples: bool = True

    def standardizer(self) -> tuple[Array, Array]:
        """The mean of each column, and its deviation, or 1 for a constant column."""
        deviation = self.examples.std(0)
        return self.examples.mean(0), np.where(deviation > 0, deviation, 1.0)


@dataclass(frozen=True)
class Case:
    """One program to compile.

    Attributes:
        source: A NumPy function or a torch module of any number of rows. It is the oracle too.
        weights: Those of its first layer, a column for each unit. Their signs give the corners.
        share: The tolerance, as a share of the examples' largest output; `None` for the default.
        cuts: Whether the client may get a prologue and an epilogue.
        estimator: What is compiled in the place of `source`, which is then one of its methods.
    """

    name: str
    source: Function
    data: Data
    weights: Array
    share: float | None
    batch_size: int
    parameters: rf.Parameters | None = None
    cuts: bool = True
    estimator: Any = None

    def expected(self, rows: Array) -> Array:
        """What NumPy or PyTorch makes of `rows`."""
        given = torch.from_numpy(rows) if isinstance(self.source, torch.nn.Module) else rows
        with np.errstate(all="ignore"), torch.no_grad():
            return by_row(self.source(given), len(rows))

    def compile(self) -> rf.Model:
        """The model. Without examples it takes one row at a time, and needs a named tolerance."""
        data = self.data
        largest = float(np.abs(self.expected(data.examples)).max())
        ranges = {"x": data.declared} if data.declared else None
        cuts = self.cuts or self.estimator is not None
        pipeline = None if cuts else rf.default_pipeline().without("cut-client-parts")
        if not data.shows_examples:
            return rf.compile(
                self.source,
                inputs={"x": rf.encrypted(shape=(1, *data.examples.shape[1:]))},
                ranges=ranges,
                tolerance=(self.share or 1e-3) * largest,
                parameters=self.parameters,
                pipeline=pipeline,
            )
        return rf.compile(
            self.source if self.estimator is None else self.estimator,
            data.examples,
            ranges=ranges,
            tolerance=self.share and self.share * largest,
            batch_size=self.batch_size,
            parameters=self.parameters,
            pipeline=pipeline,
        )

    def __str__(self) -> str:
        data = self.data
        examples = f"{len(data.examples)} examples" if data.shows_examples else "no examples"
        declared = ", declared in [{:g}, {:g}]".format(*data.declared) if data.declared else ""
        tolerance = f"{self.share:g} of the output" if self.share else "the default tolerance"
        shape = "x".join(map(str, data.examples.shape[1:]))
        return f"{self.name} on {shape} {data.name} values{declared}, {examples}, {tolerance}"
