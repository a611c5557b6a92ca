"""Steps that rank distances to fitted points: k-means and nearest neighbours."""

from typing import Any

import numpy as np

from ringfold.capture.values import Array
from ringfold.estimators import links
from ringfold.estimators.features import Answer, Decider, Features, Predictor, Transformer
from ringfold.estimators.graph import Value

_ORDERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "l1": 1, "cityblock": 1, "chebyshev": np.inf}


def dense(points: Any) -> Array:
    """Fitted `points` as an array of float64."""
    return np.asarray(points.toarray() if hasattr(points, "toarray") else points, np.float64)


def squared_distances(
    value: Value, points: Array, factor: float = 1.0, is_relative: bool = False
) -> Value:
    """`factor` times the squared distance to each point, less a common term if `is_relative`.

    It is |u|² - 2 u·p + |p|² around the points' centre, where the three terms are smallest.
    """
    # The offset keeps whole numbers from being taken for such. Their ties would not be refused.
    centre = points.mean(0) + points.std(0) / (1000 * np.pi)
    own, points = value - value.graph.constant(centre, "centre"), points - centre
    partial = own.linear(-2 * factor * points, factor * (points**2).sum(1))
    return partial if is_relative else partial + own.square().sum(keepdims=True) * factor


def _note_tie(distances: Value, count: int) -> None:
    """Rounding decides a row whose last neighbour is as near as the next point."""

    def distance_from_tie() -> Value:
        ranked = distances.apply("sort")
        return (ranked[count] - ranked[count - 1]) / (ranked[len(ranked) - 1] - ranked[0])

    distances.graph.ties.append(distance_from_tie)


def _cluster(step: Any, features: Features, method: str) -> Answer:
    distances = squared_distances(features.numbers(), dense(step.cluster_centers_), 1.0, True)
    if len(distances) > 1:
        _note_tie(distances, 1)
    return Answer(distances.apply("arg_sort", count=1).reshape())


def _cluster_distances(step: Any, features: Features) -> Features:
    differences = features.numbers() - features.graph.constant(step.cluster_centers_, "centres")
    return features.after(step).mixed(differences.square().sum().apply("sqrt"))


def _order(step: Any, features: Features) -> float:
    """The p of the Minkowski distance."""
    metric, options = step.effective_metric_, step.effective_metric_params_
    if metric == "minkowski" and options.get("w") is None:
        return float(options["p"])
    if callable(metric) or metric not in _ORDERS:
        raise features.graph.unsupported(
            f"has the metric {metric!r}; only Minkowski distances without weights are supported"
        )
    return _ORDERS[metric]


def _powers(value: Value, points: Array, order: float) -> Value:
    """The distance to each point, to the power `order` if that is finite."""
    differences = value - value.graph.constant(points, "points")
    if order == 2:
        return differences.square().sum()
    sizes = differences.apply("abs")
    if np.isinf(order):
        return sizes.apply("max", axes=[-1])
    return (sizes if order == 1 else sizes.apply("power", order)).sum()


def _weights(ranked: Value, order: float) -> Value:
    """1 / distance for the neighbours' `ranked` powers, times the least so that 0 does no harm."""
    ratios = (ranked[0] + links.NEGLIGIBLE) / (ranked[np.arange(1, len(ranked))] + links.NEGLIGIBLE)
    if order not in (1, np.inf):
        ratios = ratios.apply("sqrt") if order == 2 else ratios.apply("power", 1 / order)
    return ranked.graph.join([ranked.graph.constant([1.0]), ratios])


def _neighbours(step: Any, features: Features, method: str) -> Answer:
    if step.weights not in ("uniform", "distance", None):
        raise features.graph.unsupported("has weights of its own; use 'uniform' or 'distance'")
    value, points, count = features.numbers(), dense(step._fit_X), step.n_neighbors
    order, is_uniform = _order(step, features), step.weights != "distance" or count == 1
    if method == "predict":
        targets = dense(step._y).reshape(len(points), -1)
    else:
        targets = np.eye(len(step.classes_))[step._y]
    if is_uniform and order == 2:
        distances = squared_distances(value, points, is_relative=True)
    else:
        distances = _powers(value, points, order)
    if count < len(points):
        _note_tie(distances, count)
    if is_uniform:
        mean = distances.apply("among_first", count=count).linear(targets.T / count)
    else:
        positions = distances.apply("arg_sort", count=count)
        nearest = features.graph.constant(targets, "targets").apply("take", positions)
        weights = _weights(distances.apply("take", positions), order)
        mean = weights.apply("matmul", nearest) / weights.sum(keepdims=True)
    if method == "predict":
        return links.squeezed(mean) if step._y.ndim == 1 else Answer(mean)
    can_tie = is_uniform and count > 1 and (len(mean) > 2 or count % 2 == 0)
    return Answer(mean, (lambda: first_of_most(mean, count)) if can_tie else None)


def first_of_most(shares: Value, votes: int) -> Decider:
    """The class with the most of `shares`, which count in steps of 1 / `votes`; the first in a tie."""
    return Decider(shares - np.arange(len(shares)) / (len(shares) * votes), "largest")


TRANSFORMERS: dict[str, Transformer] = dict.fromkeys(
    ["KMeans", "MiniBatchKMeans"], _cluster_distances
)
PREDICTORS: dict[str, Predictor] = {
    **dict.fromkeys(["KMeans", "MiniBatchKMeans"], _cluster),
    **dict.fromkeys(["KNeighborsClassifier", "KNeighborsRegressor"], _neighbours),
}
