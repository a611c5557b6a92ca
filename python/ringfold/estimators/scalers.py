"""Steps that map each column by itself.

A tree behind them must see the library's own bits, so each follows the library's arithmetic
operation by operation, and rounds where that does.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ringfold.columns import is_frame
from ringfold.estimators.features import Features, Origin, Transformer
from ringfold.estimators.graph import Value
from ringfold.tables import columns_of

# NumPy's functions that a FunctionTransformer may hold, with their operations.
_FUNCTIONS = {np.log: "log", np.exp: "exp", np.sqrt: "sqrt", np.abs: "abs", np.tanh: "tanh"}


def _affine(step: Any, features: Features, centre: Any, scale: Any) -> tuple[Features, Value]:
    out, graph = features.after(step), features.graph
    value = features.numbers().rounded_as(out.dtype)
    if centre is not None:
        value = (value - graph.constant(centre, "centre")).rounded_as(out.dtype)
    if scale is not None and features.is_sparse:
        value = (value * graph.constant(1 / scale, "scale")).rounded_as(out.dtype)
    elif scale is not None:
        value = (value / graph.constant(scale, "scale")).rounded_as(out.dtype)
    return out, value


def _standard(step: Any, features: Features) -> Features:
    dtype = features.after(step).dtype
    centre = step.mean_.astype(dtype) if step.with_mean else None
    scale = step.scale_ if step.with_std else None
    if scale is not None and not features.is_sparse:
        scale = scale.astype(dtype)
    out, value = _affine(step, features, centre, scale)
    return out.mapped(value)


def _robust(step: Any, features: Features) -> Features:
    out, value = _affine(step, features, step.center_, step.scale_)
    return out.mapped(value)


def _max_abs(step: Any, features: Features) -> Features:
    out, value = _affine(step, features, None, step.scale_)
    is_clipped = getattr(step, "clip", False)
    return out.mapped(value.apply("clamp", min=-1.0, max=1.0) if is_clipped else value)


def _min_max(step: Any, features: Features) -> Features:
    out, graph = features.after(step), features.graph
    value = features.numbers().rounded_as(out.dtype)
    value = (value * graph.constant(step.scale_, "scale")).rounded_as(out.dtype)
    value = (value + graph.constant(step.min_, "offset")).rounded_as(out.dtype)
    if step.clip:
        low, high = np.array(step.feature_range, out.dtype).tolist()
        value = value.apply("clamp", min=low, max=high)
    return out.mapped(value)


def binarized(features: Features, threshold: Any) -> Value:
    """1 for each feature above `threshold`. NumPy takes a Python float in the array's own type."""
    dtype = np.result_type(features.dtype, threshold) if features.dtype == np.float32 else float
    return (
        features.compared().numbers().rounded_as(dtype).apply("greater", np.array(threshold, dtype))
    )


def _binarizer(step: Any, features: Features) -> Features:
    origins = [Origin(is_discrete=True)] * len(features.origins)
    return Features(binarized(features, step.threshold), origins, features.after(step).sample)


def _bins(step: Any, features: Features) -> Features:
    out = features.after(step)
    value, parts = features.compared().numbers().rounded_as(out.dtype), []
    for position, edges in enumerate(step.bin_edges_):
        # A constant column has one bin, and an edge that nothing reaches stands for none.
        inner = edges[1:-1] if len(edges) > 2 else [np.finfo(np.float64).max]
        passed = value[position].apply("greater", inner, or_equal=True)
        if step.encode == "ordinal":
            parts.append(passed.sum(keepdims=True))
        else:
            # A value is in a bin if it has passed the lower edge, and not the upper one.
            bins = np.eye(len(inner) + 1)[: len(edges) - 1]
            parts.append(passed.linear(np.diff(bins), bins[:, 0]))
    value = features.graph.join(parts)
    return Features(value, [Origin(is_discrete=True)] * len(value), out.sample)


def _function(step: Any, features: Features) -> Features:
    if step.func is None:
        return features.after(step)
    if step.kw_args or not any(step.func is own for own in (np.log1p, np.square, *_FUNCTIONS)):
        known = ", ".join(own.__name__ for own in (np.log1p, np.square, *_FUNCTIONS))
        name = getattr(step.func, "__name__", step.func)
        raise features.graph.unsupported(f"calls {name}; it may only call NumPy's {known}")
    out = features.after(step)
    value = features.numbers().rounded_as(out.dtype)
    if step.func is np.log1p:
        value = value.apply("function", name="log1p")
    else:
        value = value.square() if step.func is np.square else value.apply(_FUNCTIONS[step.func])
    out = out.mapped(value.rounded_as(out.dtype))
    is_exact = step.func in (np.abs, np.square, np.sqrt) and out.dtype != np.float16
    if is_exact or all(own.dtype not in (np.float16, np.float32) for own in _parts(out)):
        return out
    return replace(out, origins=[own._replace(is_rough=True) for own in out.origins])


def _parts(features: Features) -> list[Any]:
    """The arrays that make up the sample, each of one type."""
    return columns_of(features.sample) if is_frame(features.sample) else [features.sample]


def _selector(step: Any, features: Features) -> Features:
    # The client file must not tell which columns are left out, so all count as used.
    features.cells()
    kept = features.select(step.get_support(indices=True))
    return Features(kept.value, kept.origins, features.after(step).sample)


TRANSFORMERS: dict[str, Transformer] = {
    "StandardScaler": _standard,
    "RobustScaler": _robust,
    "MaxAbsScaler": _max_abs,
    "MinMaxScaler": _min_max,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _bins,
    "FunctionTransformer": _function,
    **dict.fromkeys(["SelectKBest", "SelectPercentile", "GenericUnivariateSelect"], _selector),
    **dict.fromkeys(["SelectFpr", "SelectFdr", "SelectFwe", "VarianceThreshold"], _selector),
    **dict.fromkeys(["SelectFromModel", "SequentialFeatureSelector", "RFE", "RFECV"], _selector),
}
