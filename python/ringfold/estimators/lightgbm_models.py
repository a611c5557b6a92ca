"""LightGBM's boosters and their wrappers, read from the model's own text.

LightGBM compares in float64. That text ends at the best iteration, as its predictions do.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ringfold.estimators import links
from ringfold.estimators.features import Answer, Features, Predictor
from ringfold.estimators.forests import Subset, Tree, in_column, leaf_sums, recoded, set_bits
from ringfold.estimators.graph import Value

# LightGBM takes a number of this size or less for 0.
_ZERO = float(np.float32(1e-35))
# The bits of a node's `decision_type`, whose next two tell what is missing.
_IS_CATEGORICAL, _DEFAULTS_LEFT = 1, 2
_NOTHING_IS_MISSING, _ZERO_IS_MISSING = 0, 1
_LOGISTIC = {"binary", "multiclassova", "cross_entropy"}
_EXPONENTIAL = {"poisson", "gamma", "tweedie"}
_PLAIN = {
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape"),
    *("lambdarank", "rank_xendcg", "custom"),
}


def _entries(block: str) -> dict[str, str]:
    return {line.partition("=")[0]: line.partition("=")[2] for line in block.splitlines()}


def _tree(stored: Mapping[str, str], column: int, width: int, share: float, count: int) -> Tree:
    """One tree over `count` features. A split that takes 0 for missing tests `count` places on."""

    def read(name: str, kind: type = int) -> Any:
        return np.array([*map(kind, stored.get(name, "").split())], kind)

    feature, kinds = read("split_feature"), read("decision_type")
    threshold, leaves = read("threshold", float), read("leaf_value", float)
    ends, words = read("cat_boundaries"), read("cat_threshold")
    is_subset, missing = kinds & _IS_CATEGORICAL != 0, kinds >> 2 & 3
    subsets = {
        int(node): Subset(set_bits(words[ends[at] : ends[at + 1]]), True)
        for node, at in zip(
            np.flatnonzero(is_subset), threshold[is_subset].astype(int), strict=True
        )
    }
    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, beside_zero, threshold)
    goes_left = np.where(missing == _NOTHING_IS_MISSING, threshold > 0, kinds & _DEFAULTS_LEFT != 0)
    feature = feature + count * ((missing == _ZERO_IS_MISSING) & ~is_subset)
    # A negative child is the complement of a leaf's number. Here the leaves follow the splits.
    left, right = (
        np.r_[np.where(own < 0, len(own) + ~own, own), [-1] * len(leaves)]
        for own in (read("left_child"), read("right_child"))
    )
    values = in_column(np.r_[np.zeros(len(feature)), leaves * share], column, width)
    return Tree(feature, threshold, left, right, goes_left & ~is_subset, values, subsets)


def _categories(booster: Any, features: Features) -> dict[int, Sequence[Any]]:
    """The fitted categories of each column that pandas holds so."""
    dtypes = getattr(features.sample, "dtypes", ())
    given = {at: [*own.categories] for at, own in enumerate(dtypes) if own.name == "category"}
    fitted = booster.pandas_categorical
    if fitted is None or not hasattr(features.sample, "dtypes"):
        return {**given}
    if len(fitted) != len(given):
        raise features.graph.unsupported(
            f"was fitted on {len(fitted)} columns of the type category, and the examples have "
            f"{len(given)}; give them the types that it was fitted on"
        )
    return dict(zip(given, fitted, strict=True))


def _without_zeros(features: Features) -> Value:
    """The features with NaN for 0. A mixed feature is 0 only by chance."""
    value = features.numbers()
    exact = [at for at, origin in enumerate(features.origins) if not origin.is_mixed]
    if not exact:
        return value
    own = value[exact]
    negative = own.apply("greater", -_ZERO, or_equal=True).where(np.nan, own)
    return value.replaced(exact, own.apply("greater", _ZERO).where(own, negative))


def _predict(step: Any, features: Features, method: str) -> Answer:
    graph, booster = features.graph, getattr(step, "booster_", step)
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *blocks = map(_entries, text.split("\nTree="))
    if any(block.get("is_linear") == "1" for block in blocks):
        raise graph.unsupported("has linear models in its leaves; fit it without linear_tree")
    objective, *options = header.get("objective", "custom").split()
    if objective not in {*_LOGISTIC, *_EXPONENTIAL, *_PLAIN, "multiclass", "cross_entropy_lambda"}:
        raise graph.unsupported(f"has the objective {objective!r}, which is not supported")
    if objective == "custom" and method == "predict_proba":
        raise graph.unsupported("has an objective of its own, and so no probabilities or labels")
    width, count = int(header["num_tree_per_iteration"]), len(features.origins)
    share = width / len(blocks) if "average_output" in header else 1.0
    share *= float(dict(own.partition(":")[::2] for own in options).get("sigmoid", 1))
    trees = [_tree(block, at % width, width, share, count) for at, block in enumerate(blocks)]
    features = recoded(features, _categories(booster, features))
    value = features.numbers()
    if any((tree.feature >= count).any() for tree in trees):
        value = graph.join([value, _without_zeros(features)])
    scores = leaf_sums(features, trees, value, "towards_zero")
    if objective == "multiclass" or (method == "predict_proba" and objective == "binary"):
        return links.probabilities(scores)
    if objective == "cross_entropy_lambda":
        scores = links.softplus(scores)
    elif objective not in _PLAIN:
        scores = scores.apply("sigmoid" if objective in _LOGISTIC else "exp")
    elif "sqrt" in options:
        scores = scores * scores.apply("abs")
    if method == "predict_proba" and width == 1:
        return Answer(links.with_complement(scores))
    return links.squeezed(scores)


PREDICTORS: dict[str, Predictor] = dict.fromkeys(
    ["Booster", "LGBMClassifier", "LGBMRegressor", "LGBMRanker"], _predict
)
