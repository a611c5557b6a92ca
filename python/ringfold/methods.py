"""What a model has of its source's methods, and how its results become labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfold import _core
from ringfold.capture.values import Array
from ringfold.columns import is_frame
from ringfold.errors import InputError, RangeError
from ringfold.tables import Table, columns_of

_LABEL_TYPES = {"str", "object", "bool", "float16", "float32", "float64"}
_LABEL_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
# The most samples that a message lists.
_MOST_NAMED = 10


@dataclass(frozen=True)
class Methods:
    """What the source offers beside a call.

    Attributes:
        names: Which of `predict` and `predict_proba` it has.
        label_type: The element type of its labels or its clusters, if that is known.
        hides_last: Whether the last result only decides the label, and is left out of `run`.
        singles: The columns whose examples were float32, if the rows' types can change a leaf.
    """

    names: Sequence[str] = ()
    label_type: str | None = None
    hides_last: bool = False
    singles: Sequence[int] | None = None

    @classmethod
    def of_table(cls, table: Table | None) -> Methods:
        """Those of a source that is a Program: it predicts if it has classes."""
        return cls(["predict"] if table is not None and table.classes else [])

    def to_json(self) -> dict[str, Any]:
        """As plain data."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Any, results: int) -> Methods:
        """Reads `to_json`, for a model with so many `results`."""
        singles = None if stored["singles"] is None else [*map(int, stored["singles"])]
        names = [*map(str, stored["names"])]
        own = cls(names, stored["label_type"], bool(stored["hides_last"]), singles)
        if own.label_type not in (None, *_LABEL_TYPES) or results <= own.hides_last:
            raise ValueError("its methods do not suit the model")
        return own

    def check_types(self, rows: Any, table: Table) -> None:
        """Refuses floats of another width than the examples', which the source rounds otherwise."""
        if self.singles is None or not (is_frame(rows) or getattr(rows, "ndim", 0) == 2):
            return
        given = columns_of(rows if is_frame(rows) else np.asarray(rows))
        for at, (column, cells) in enumerate(zip(table.columns, given, strict=False)):
            wanted = "float32" if at in self.singles else "float64"
            if column.texts is None and cells.dtype.kind == "f" and cells.dtype != wanted:
                raise InputError(
                    f"{column.label(at)} is {cells.dtype}, in which the source scales it otherwise "
                    f"than the examples and may take other leaves; convert it to {wanted}, or "
                    "compile with examples of its type"
                )

    def classes(self, table: Table | None) -> NDArray[Any] | None:
        """The classes of `table`, in the type of the source's labels."""
        if table is None or table.classes is None:
            return None
        names = table.classes["names"]
        try:
            return np.array(names, self.label_type)
        except (OverflowError, TypeError, ValueError):
            raise InputError(f"the file's classes are not of the type {self.label_type}") from None


def labels_of(
    plan: _core.Plan, classes: NDArray[Any], outputs: Callable[[], Sequence[Sequence[Array]]]
) -> NDArray[Any]:
    """The label of each row of what `outputs` gives.

    Raises:
        RangeError: Rows are refused, or the tolerance leaves their labels in doubt.
    """
    refusal = None
    try:
        rows = outputs()
    except RangeError as fault:
        refusal, rows = fault, vars(fault).pop("_outputs", None) or []
        if not rows:
            raise
    positions = plan.labels(np.concatenate([np.ravel(row[-1]) for row in rows]))
    labels: NDArray[Any] = classes[[position or 0 for position in positions]]
    unknown = [row for row, position in enumerate(positions) if position is None]
    if refusal is None and not unknown:
        return labels
    messages = [] if refusal is None else [str(refusal)]
    refused = set() if refusal is None else set(refusal.samples)
    if doubtful := [row for row in unknown if row not in refused]:
        named = ", ".join(map(str, doubtful[:_MOST_NAMED]))
        more = f" and {len(doubtful) - _MOST_NAMED} more" if len(doubtful) > _MOST_NAMED else ""
        messages.append(
            f"sample{'s' * (len(doubtful) > 1)} {named}{more}: the best classes are within the "
            "tolerance of each other, so the label is in doubt. Decide from the scores, or "
            "compile with a smaller tolerance"
        )
    doubt = RangeError("\n".join(messages))
    doubt.samples = sorted({*refused, *unknown})
    is_number = labels.dtype.kind in "iuf" and np.abs(classes).max() <= 2**53
    doubt.results = labels.astype(np.float64 if is_number else object)
    doubt.results[doubt.samples] = np.nan
    raise doubt
