"""Steps that fill or flag missing values."""

from typing import Any

import numpy as np

from ringfold.estimators.features import Features, Origin, Transformer
from ringfold.estimators.graph import Value
from ringfold.tables import UNKNOWN, is_missing


def _missing(features: Features, marker: Any) -> Value:
    """1 for each feature that holds the `marker` of a missing value."""
    graph, value = features.graph, features.cells()
    texts = {at: own.column for at, own in enumerate(features.origins) if own.is_text}
    if marker is None or isinstance(marker, str):
        # Among numbers, None has become NaN, and no text is found.
        flags = value.apply("is_nan") * float(marker is None)
        keys = [features.key(at, marker) for at in texts]
        return flags.replaced([*texts], value[[*texts]].apply("equal", keys)) if texts else flags
    if not is_missing(marker):
        if texts:
            raise graph.unsupported(f"looks for the number {marker} in a column of text")
        dtype = np.float32 if features.dtype == np.float32 else np.float64
        for place in {own.column for own in features.origins if own.column is not None}:
            graph.markers[place].add(float(dtype(marker)))
        return value.rounded_as(dtype).apply("equal", np.array(marker, dtype))
    flags = value.apply("is_nan")
    if not isinstance(marker, float | np.floating):
        # pandas.NA stands for None too, which another step may have made a category.
        for at, column in texts.items():
            if column is not None and (key := graph.known_code(column, None)) != UNKNOWN:
                flags = flags.replaced([at], flags[at] + value[at].apply("equal", key))
    return flags


def _fill(features: Features, position: int, fill: Any) -> float:
    """The number of a fill. A text is listed in the Table only if an encoder knows it."""
    origin = features.origins[position]
    if not origin.is_text:
        # Among numbers, an encoder knows a text as little as it knows NaN.
        return np.nan if isinstance(fill, str | None) else float(fill)
    if origin.column is None or not isinstance(fill, str | None):
        raise features.graph.unsupported(
            f"fills with {fill!r}, which mixes texts and numbers; give it a fill_value that suits"
        )
    return features.graph.known_code(origin.column, fill)


def _simple(step: Any, features: Features) -> Features:
    out, graph = features.after(step), features.graph
    kept = [
        at
        for at, fill in enumerate(step.statistics_)
        if step.keep_empty_features or fill is None or not is_missing(fill)
    ]
    fills = step.statistics_[kept].astype(getattr(step, "_fill_dtype", step.statistics_.dtype))
    if out.dtype == np.float32:
        fills = fills.astype(np.float32)
    leaves_none = isinstance(step.missing_values, float | np.floating)
    keys = [_fill(features, at, fill) for at, fill in zip(kept, fills, strict=True)]
    if step.strategy != "constant":
        pairs = zip((features.origins[at] for at in kept), keys, strict=True)
        graph.fills |= {own.column: key for own, key in pairs if own.column is not None}
    flags = _missing(features, step.missing_values)
    value = flags[kept].where(graph.constant(keys, "fill"), features.value[kept])
    origins = [features.origins[at]._replace(is_filled=leaves_none) for at in kept]
    if step.add_indicator and len(flagged := step.indicator_.features_):
        value = graph.join([value, flags[flagged]])
        origins += [Origin(is_discrete=True)] * len(flagged)
    return Features(value, origins, out.sample)


def _indicator(step: Any, features: Features) -> Features:
    flags = _missing(features, step.missing_values)[step.features_]
    return Features(flags, [Origin(is_discrete=True)] * len(flags), features.after(step).sample)


TRANSFORMERS: dict[str, Transformer] = {"SimpleImputer": _simple, "MissingIndicator": _indicator}
