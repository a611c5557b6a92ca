"""Encoders of categories. Each column is a look-up in a table of the encoder's own results."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from ringfold.capture.values import Array
from ringfold.estimators.features import Features, Origin, Transformer
from ringfold.tables import is_missing


def stranger(categories: Sequence[Any]) -> Any:
    """A value of the same kind as `categories` that is none of them."""
    texts = [each for each in categories if isinstance(each, str)]
    if texts:
        return max(texts, key=len) + "?"
    return 2 * max((abs(float(each)) for each in categories if not is_missing(each)), default=0) + 2


def _encoded(step: Any, position: int, values: Sequence[Any]) -> Array | None:
    """What `step` gives for `values` at `position` and fixed other columns; None if it refuses."""
    rows = np.empty((len(values), len(step.categories_)), object)
    rows[:] = [own[0] for own in step.categories_]
    rows[:, position] = values
    if all(own.dtype.kind in "biuf" for own in step.categories_):
        rows = rows.astype(np.float64)
    try:
        results = step.transform(rows)
    except (TypeError, ValueError):
        return None
    return np.asarray(results.toarray() if hasattr(results, "toarray") else results, np.float64)


def _widths(step: Any, total: int) -> list[int]:
    """How many of the `total` results each column has."""
    count = len(step.categories_)
    if not hasattr(step, "drop_idx_"):
        return [total // count] * count
    rare = getattr(step, "infrequent_categories_", [None] * count)
    dropped = [None] * count if step.drop_idx_ is None else step.drop_idx_
    return [
        len(own) - (0 if merged is None else len(merged) - 1) - (drop is not None)
        for own, merged, drop in zip(step.categories_, rare, dropped, strict=True)
    ]


def _table(step: Any, features: Features, position: int) -> tuple[list[float], Array]:
    """The keys and the rows of the look-up for one column, with the results of all columns."""
    graph, origin = features.graph, features.origins[position]
    listed = list(step.categories_[position])
    known = [each for each in listed if not is_missing(each)]
    keys = [features.key(position, each) for each in known]
    is_text = origin.is_text or any(isinstance(each, str) for each in known)
    has_none = any(each is None for each in listed)
    has_nan = len(known) + has_none < len(listed)
    other = _encoded(step, position, [stranger([*known, ""] if is_text else known)])
    if other is None and origin.column is None and not origin.is_discrete:
        raise graph.unsupported(
            "refuses unknown categories of a computed feature, which a client cannot check; "
            "set its handle_unknown, or encode the column as it is"
        )
    if is_text and (has_none or (other is not None and (has_nan or origin.is_filled))):
        known.append(None)
        keys.append(features.key(position, None))
    # Among numbers, the client sends None as NaN.
    missing = _encoded(step, position, [None if has_none and not (is_text or has_nan) else np.nan])
    rows = _encoded(step, position, known or listed)
    if rows is None:
        raise graph.unsupported(f"refuses its own categories of feature {position}")
    # The client refuses what the encoder does, so any row will do for that.
    last = [rows[:1] if own is None else own for own in (missing, other)]
    return keys, np.concatenate([rows[: len(keys)], *last])


def encode(step: Any, features: Features) -> Features:
    """What the encoder `step` makes of `features`."""
    out, value, parts = features.after(step), features.cells(), []
    step = deepcopy(step).set_output(transform="default")
    ends = np.cumsum([0, *_widths(step, out.sample.shape[1])])
    for position in range(len(step.categories_)):
        keys, rows = _table(step, features, position)
        if ends[position] < ends[position + 1]:
            own = rows[:, ends[position] : ends[position + 1]]
            column = features.origins[position].column
            cell = value[position].rounded_as(
                np.float32 if column in features.graph.singles else None
            )
            parts.append(cell.look_up(keys, own))
    value = features.graph.join(parts)
    return Features(value, [Origin(is_discrete=True)] * len(value), out.sample)


TRANSFORMERS: dict[str, Transformer] = dict.fromkeys(
    ["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"], encode
)
