"""The calls on which a source is compared with its Program: real examples, and made-up ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfold.capture.arguments import Arguments, named_array
from ringfold.capture.element_types import common_type, element_type, is_integral
from ringfold.capture.values import Array, is_torch_tensor


@dataclass(frozen=True)
class Example:
    """A value for each input, as the user gave it, and what messages call them."""

    label: str
    values: Sequence[Any]
    is_made_up: bool = False


class _Rows(Sequence[Sequence[Any]]):
    """A batch as calls of one row each."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: Any) -> Any:
        return [getattr(self._batch, "iloc", self._batch)[index : index + 1]]


class Examples:
    """The calls that a source is captured for. There may be none.

    Attributes:
        types: The element type of each input, over all calls.
        first: The values of the first call.
    """

    def __init__(
        self, arguments: Arguments, calls: Sequence[Sequence[Any]] = (), batch: Array | None = None
    ) -> None:
        self._arguments, self._calls, self._batch = arguments, calls, batch
        self.first: Sequence[Any] = calls[0] if calls else [None] * len(arguments.names)
        typed = [self.first] if batch is not None or not calls else calls
        signatures = [tuple(map(element_type, call)) for call in typed]
        self.types = [common_type(names) for names in zip(*signatures, strict=True)]
        self._one_of_each_type = {each: index for index, each in enumerate(signatures)}.values()

    def __len__(self) -> int:
        return len(self._calls)

    @classmethod
    def of_batch(cls, arguments: Arguments, given: Any, batch: Array) -> Examples:
        """The rows of `given`, whose numbers are `batch`."""
        own = given if is_torch_tensor(given) or hasattr(given, "iloc") else np.asarray(given)
        return cls(
            arguments, _Rows(own if hasattr(own, "iloc") or element_type(own) else batch), batch
        )

    @classmethod
    def of_calls(
        cls, arguments: Arguments, calls: Sequence[tuple[Sequence[Any], Mapping[str, Any]]]
    ) -> Examples:
        """The calls with these positional and keyword arguments."""
        return cls(arguments, [arguments.values(*call) for call in calls])

    def chosen(self, count: int) -> Iterator[Example]:
        """The first and the extreme calls, and an even spread of `count`.

        A call of the wrong shape, or one that is not finite, is left for the compiler to refuse.
        """
        if not self._calls:
            return
        spread = np.linspace(0, len(self._calls) - 1, count).round().astype(int).tolist()
        shapes = [self._arguments.specs[name].shape for name in self._arguments.names]
        for index in sorted({*spread, *self._one_of_each_type, *self._extremes()}):
            arrays = self._arrays(self._calls[index])
            if [array.shape for array in arrays] == shapes and all(
                np.isfinite(array).all() for array in arrays
            ):
                yield Example(f"example {index}", self._calls[index])

    def _arrays(self, values: Sequence[Any]) -> list[Array]:
        return [*map(named_array, self._arguments.names, values)]

    def _extremes(self) -> list[int]:
        """The calls that hold the least and the greatest number of each input."""
        if self._batch is not None:
            places = [self._batch.argmin(), self._batch.argmax()] if self._batch.size else []
            return [int(place) // self._batch[0].size for place in places]
        ends = [
            [(-array.min(initial=np.inf), array.max(initial=-np.inf)) for array in arrays]
            for arrays in map(self._arrays, self._calls)
        ]
        return [*map(int, np.argmax(ends, axis=0).flat)]

    def made_up(self, types: Sequence[str], keeps_integers: bool = True) -> Iterator[Example]:
        """Calls near the first, so that zeros or equal numbers there hide no difference."""
        random, label = np.random.default_rng(0), "a made-up example"
        specs = [self._arguments.specs[name] for name in self._arguments.names]
        if not self._calls:
            for low in (-1, 0.25):
                yield Example(label, [random.uniform(low, 1, s.shape or ()) for s in specs], True)
            return

        def near(array: Array, name: str) -> Any:
            if is_integral(name) and keeps_integers:
                return random.permutation(array.ravel()).reshape(array.shape).astype(name)
            return np.asarray(random.uniform(0.5, 1, array.shape) * (array if array.any() else 1))

        yield Example(label, [*map(near, self._arrays(self.first), types)], True)
