"""scikit-learn's decision trees, forests and gradient boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ringfold.estimators import encoders, links
from ringfold.estimators.features import Answer, Features, Predictor
from ringfold.estimators.forests import Subset, Tree, in_column, leaf_sums, set_bits
from ringfold.estimators.graph import Value


def _tree(fitted: Any, values: Any) -> Tree:
    own = fitted.tree_
    children = own.children_left, own.children_right
    return Tree(own.feature, own.threshold, *children, own.missing_go_to_left, values)


def _sums(features: Features, trees: Sequence[Tree]) -> Value:
    """These trees compare a float32 with a float64."""
    return leaf_sums(features, trees, features.numbers().rounded_as(np.float32))


def _forest(step: Any, features: Features, method: str) -> Answer:
    members = getattr(step, "estimators_", [step])
    if method == "predict":
        trees = [_tree(own, own.tree_.value[:, :, 0] / len(members)) for own in members]
        return links.squeezed(_sums(features, trees))
    trees = [_tree(own, own.tree_.value[:, 0] / len(members)) for own in members]
    return Answer(_sums(features, trees))


def _boosted(step: Any, features: Features, method: str) -> Answer:
    if step.init not in (None, "zero"):
        raise features.graph.unsupported("starts from an estimator of its own; leave out init=")
    width = step.estimators_.shape[1]
    trees = [
        _tree(own, in_column(step.learning_rate * own.tree_.value[:, 0, 0], column, width))
        for (_, column), own in np.ndenumerate(step.estimators_)
    ]
    start = step._raw_predict_init(np.zeros((1, step.n_features_in_), np.float32))[0]
    scores = _sums(features, trees) + features.graph.constant(start, "bias")
    if method != "predict_proba":
        return links.squeezed(scores)
    return links.probabilities(scores * 2.0 if step.loss == "exponential" else scores)


def _histogram_tree(predictor: Any, column: int, width: int) -> Tree:
    nodes = predictor.nodes
    subsets = {
        int(at): Subset(set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][at]]), True)
        for at in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"])
    }
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    tests = nodes["feature_idx"], nodes["num_threshold"]
    values = in_column(nodes["value"], column, width)
    return Tree(*tests, left, nodes["right"], nodes["missing_go_to_left"], values, subsets)


def _categories_first(step: Any, features: Features) -> Features:
    """The features as the trees number them: the encoded categories, and then the others."""
    if step._preprocessor is None:
        return features
    encoder = step._preprocessor.named_transformers_["encoder"]
    encoded = encoders.encode(encoder, features.select(np.flatnonzero(step.is_categorical_)))
    if step.is_categorical_.all():
        return encoded
    others = features.select(np.flatnonzero(~step.is_categorical_))
    value = features.graph.join([encoded.value, others.value])
    return Features(value, [*encoded.origins, *others.origins], features.sample)


def _histogram_boosted(step: Any, features: Features, method: str) -> Answer:
    features = _categories_first(step, features)
    trees = [
        _histogram_tree(predictor, column, len(iteration))
        for iteration in step._predictors
        for column, predictor in enumerate(iteration)
    ]
    start = features.graph.constant(np.ravel(step._baseline_prediction), "bias")
    scores = leaf_sums(features, trees, features.numbers()) + start
    if method == "predict_proba":
        return links.probabilities(scores)
    is_logarithmic = method == "predict" and type(step._loss.link).__name__ == "LogLink"
    return links.squeezed(scores.apply("exp") if is_logarithmic else scores)


PREDICTORS: dict[str, Predictor] = {
    family + task: predictor
    for family, predictor in {
        **dict.fromkeys(["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"], _forest),
        "GradientBoosting": _boosted,
        "HistGradientBoosting": _histogram_boosted,
    }.items()
    for task in ("Classifier", "Regressor")
}
