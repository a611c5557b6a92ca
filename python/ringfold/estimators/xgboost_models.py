"""XGBoost's boosters and their wrappers, read from the model's own JSON.

XGBoost computes in float32. A row goes left if its feature is under the threshold.
"""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ringfold.capture.values import Array
from ringfold.estimators import links
from ringfold.estimators.features import Answer, Features, Predictor
from ringfold.estimators.forests import Subset, Tree, in_column, leaf_sums, recoded
from ringfold.estimators.graph import Value

_LOGISTIC = {"binary:logistic", "reg:logistic"}
_EXPONENTIAL = {"count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"}
_SOFTMAX = {"multi:softprob", "multi:softmax"}
_PLAIN = {
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror"),
    *("reg:quantileerror", "binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map"),
}


def _single(numbers: Any) -> Array:
    """The float32 numbers that the JSON writes in their shortest form."""
    return np.array(numbers, np.float32).astype(np.float64)


def _tree(stored: Any, column: int, width: int, weight: float) -> Tree:
    conditions = np.array(stored["split_conditions"], np.float32)
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    if int(stored["tree_param"]["size_leaf_vector"]) <= 1:
        values = in_column(conditions, column, width)
    elif "leaf_weights" in stored:
        # A leaf has the row of its values in place of a right child.
        values = _single(stored["leaf_weights"]).reshape(-1, width)[np.where(left < 0, right, 0)]
    else:
        values = _single(stored["base_weights"]).reshape(-1, width)
    segments = (stored[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    subsets = {
        node: Subset(frozenset(stored["categories"][start : start + size]), False)
        for node, start, size in zip(*segments, strict=True)
    }
    tests = np.array(stored["split_indices"]), _single(np.nextafter(conditions, np.float32("-inf")))
    return Tree(*tests, left, right, np.array(stored["default_left"]), values * weight, subsets)


def _texts(stored: Any, given: Sequence[Any], features: Features) -> Sequence[Any]:
    """The categories of a column of text, which the examples have as `given`."""
    data, offsets = bytes(byte % 256 for byte in stored["values"]), stored["offsets"]
    # XGBoost may count characters for bytes, and then keeps a part of texts that are not ASCII.
    is_as_long = offsets == [0, *np.cumsum([len(str(each)) for each in given])]
    if is_as_long and "".join(map(str, given)).encode().startswith(data):
        return given
    try:
        return [data[start:end].decode() for start, end in pairwise(offsets)]
    except UnicodeDecodeError:
        raise features.graph.unsupported(
            "has kept its categories only in part; give examples with those that it was fitted on"
        ) from None


def _categories(model: Any, features: Features) -> dict[int, Sequence[Any]]:
    """The categories of each column that pandas holds so: the model's, or else the examples'."""
    kept, found = model.get("cats", {}).get("enc", []), {}
    for position, dtype in enumerate(getattr(features.sample, "dtypes", ())):
        if dtype.name == "category":
            own: Sequence[Any] = list(dtype.categories)
            if kept and kept[position]["values"]:
                stored = kept[position]
                own = _texts(stored, own, features) if "offsets" in stored else stored["values"]
                # XGBoost means to refuse any other, but takes many for the next in its order.
                if (column := features.origins[position].column) is not None:
                    features.graph.closed.add(column)
            found[position] = own
    return found


def _with_missing(features: Features, marker: float | None) -> Value:
    """The features in float32, with NaN for `marker` and for what a sparse matrix leaves out."""
    value = features.numbers().rounded_as(np.float32)
    markers = {0.0} if features.is_sparse else set()
    if marker is not None and not np.isnan(marker):
        markers.add(float(np.float32(marker)))
    # A mixed feature has any one value only by chance.
    exact = [at for at, origin in enumerate(features.origins) if not origin.is_mixed]
    for each in sorted(markers) if exact else ():
        value = value.replaced(exact, value[exact].apply("equal", each).where(np.nan, value[exact]))
    return value


def _margins(step: Any, learner: Any, features: Features, width: int) -> Value:
    """The sum of the trees or of the linear terms, without the base score."""
    booster, marker = learner["gradient_booster"], getattr(step, "missing", None)
    if booster["name"] == "gblinear":
        weights = _single(booster["model"]["weights"]).reshape(-1, width)
        value = _with_missing(features, marker)
        return value.apply("is_nan").where(0.0, value).linear(weights[:-1].T, weights[-1])
    model = booster.get("gbtree", booster)["model"]
    count = len(model["trees"])
    # A wrapper stops at the best iteration, and a Booster does not.
    if hasattr(step, "get_booster") and "best_iteration" in learner["attributes"]:
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = _single(booster.get("weight_drop", np.ones(count)))
    trees = [
        _tree(model["trees"][at], model["tree_info"][at], width, weights[at]) for at in range(count)
    ]
    features = recoded(features, _categories(model, features))
    return leaf_sums(features, trees, _with_missing(features, marker), "down")


def _predict(step: Any, features: Features, method: str) -> Answer:
    graph = features.graph
    booster = step.get_booster() if hasattr(step, "get_booster") else step
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in {*_LOGISTIC, *_EXPONENTIAL, *_SOFTMAX, *_PLAIN, "binary:hinge"}:
        raise graph.unsupported(f"has the objective {objective!r}, which is not supported")
    width = max(int(sizes["num_class"]), int(sizes["num_target"]), 1)
    start = _single(json.loads(sizes["base_score"]))
    if objective in _LOGISTIC:
        start = np.log(start / (1 - start))
    elif objective in _EXPONENTIAL:
        start = np.log(start)
    scores = _margins(step, learner, features, width) + graph.constant(start, "bias")
    if method == "predict_proba" and (objective in _SOFTMAX or objective in _LOGISTIC):
        return links.probabilities(scores)
    if objective == "multi:softmax":
        scores = scores.apply("arg_sort", descending=True, count=1)
    elif objective == "multi:softprob":
        scores = scores.apply("softmax")
    elif objective == "binary:hinge":
        scores = scores.apply("greater", 0.0)
    elif objective not in _PLAIN:
        scores = scores.apply("sigmoid" if objective in _LOGISTIC else "exp")
    if method == "predict_proba" and width == 1:
        return Answer(links.with_complement(scores))
    return links.squeezed(scores)


PREDICTORS: dict[str, Predictor] = dict.fromkeys(
    ["Booster", "XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker"],
    _predict,
)
