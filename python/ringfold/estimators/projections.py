"""Steps whose features each come from several columns: projections, norms and monomials."""

from typing import Any

import numpy as np

from ringfold.estimators.features import Features, Origin, Transformer
from ringfold.estimators.graph import Value


def _principal_components(step: Any, features: Features) -> Features:
    weight = step.components_.astype(np.float64)
    if step.whiten:
        scale = np.sqrt(step.explained_variance_)
        weight = weight / np.maximum(scale, np.finfo(scale.dtype).eps)[:, None]
    centred = features.numbers() - features.graph.constant(step.mean_, "centre")
    return features.after(step).mixed(centred.linear(weight))


def _singular_vectors(step: Any, features: Features) -> Features:
    return features.after(step).mixed(features.numbers().linear(step.components_))


def _discriminants(step: Any, features: Features) -> Features:
    out, value = features.after(step), features.numbers()
    if step.solver == "svd":
        value = value - features.graph.constant(step.xbar_, "centre")
    return out.mixed(value.linear(step.scalings_.T[: out.sample.shape[1]]))


def _normalizer(step: Any, features: Features) -> Features:
    order = {"l1": 1.0, "l2": 2.0, "max": np.inf}[step.norm]
    value = features.numbers().apply("normalize", order=order, epsilon=1e-15)
    return features.after(step).mixed(value)


def _products(value: Value, factors: list[list[int]], dtype: Any) -> Value:
    """The product of each list of `factors`, which are equally long. The library starts at the last."""
    columns = np.array(factors).T[::-1]
    product = value[columns[0]]
    for column in columns[1:]:
        product = (product * value[column]).rounded_as(dtype)
    return product


def _polynomial(step: Any, features: Features) -> Features:
    out, graph = features.after(step), features.graph
    value, parts = features.numbers().rounded_as(out.dtype), []
    factors = [np.repeat(np.arange(len(own)), own).tolist() for own in step.powers_]
    # The monomials are listed by degree.
    for degree in sorted({len(own) for own in factors}):
        same = [own for own in factors if len(own) == degree]
        parts.append(_products(value, same, out.dtype) if degree else graph.constant([1.0]))
    origins = [
        Origin(
            is_mixed=len({*own}) > 1 or any(features.origins[at].is_mixed for at in own),
            is_rough=any(features.origins[at].is_rough for at in own),
        )
        for own in factors
    ]
    return Features(graph.join(parts), origins, out.sample)


TRANSFORMERS: dict[str, Transformer] = {
    **dict.fromkeys(["PCA", "IncrementalPCA"], _principal_components),
    "TruncatedSVD": _singular_vectors,
    "LinearDiscriminantAnalysis": _discriminants,
    "Normalizer": _normalizer,
    "PolynomialFeatures": _polynomial,
}
