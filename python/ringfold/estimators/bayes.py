"""Naive Bayes and quadratic discriminants: the softmax of each class's log-likelihood."""

from typing import Any

import numpy as np

from ringfold.estimators import links
from ringfold.estimators.features import Answer, Features, Predictor
from ringfold.estimators.graph import Value
from ringfold.estimators.scalers import binarized


def _posterior(scores: Value, method: str) -> Answer:
    if len(scores) == 2:
        scores = scores[1] - scores[0]
    return links.squeezed(scores) if method == "decision_function" else links.probabilities(scores)


def _log_priors(priors: Any, features: Features) -> Any:
    if not np.all(priors > 0):
        raise features.graph.unsupported("has a class whose prior is 0")
    return np.log(priors)


def _gaussian(step: Any, features: Features, method: str) -> Answer:
    graph, variances = features.graph, step.var_.astype(np.float64)
    offsets = _log_priors(step.class_prior_, features) - np.log(2 * np.pi * variances).sum(1) / 2
    centred = features.numbers() - graph.constant(step.theta_, "centres")
    standard = centred * graph.constant((2 * variances) ** -0.5, "scales")
    return _posterior(offsets - standard.square().sum(), method)


def _quadratic(step: Any, features: Features, method: str) -> Answer:
    value, parts = features.numbers(), []
    for mean, rotation, variances in zip(step.means_, step.rotations_, step.scalings_, strict=True):
        centred = value - features.graph.constant(mean, "centre")
        standard = centred.linear((rotation * (2 * variances) ** -0.5).T)
        parts.append(standard.square().sum(keepdims=True))
    volumes = np.array([np.log(own).sum() for own in step.scalings_])
    offsets = _log_priors(step.priors_, features) - volumes / 2
    return _posterior(offsets - features.graph.join(parts), method)


def _multinomial(step: Any, features: Features, method: str) -> Answer:
    scores = features.numbers().linear(step.feature_log_prob_, step.class_log_prior_)
    return _posterior(scores, method)


def _complement(step: Any, features: Features, method: str) -> Answer:
    return _posterior(features.numbers().linear(step.feature_log_prob_), method)


def _bernoulli(step: Any, features: Features, method: str) -> Answer:
    value = features.numbers() if step.binarize is None else binarized(features, step.binarize)
    absent = np.log(1 - np.exp(step.feature_log_prob_))
    scores = value.linear(step.feature_log_prob_ - absent, step.class_log_prior_ + absent.sum(1))
    return _posterior(scores, method)


def _categorical(step: Any, features: Features, method: str) -> Answer:
    value, scores = features.numbers(), features.graph.constant(step.class_log_prior_, "bias")
    if np.any(np.asarray(features.sample, np.float64) % 1):
        raise features.graph.unsupported(
            "is given fractions, which it cuts off; give it categories"
        )
    for position, table in enumerate(step.feature_log_prob_):
        origin, cell = features.origins[position], value[position]
        # The library drops a fraction. A client refuses one, where the feature is a cell.
        if origin.column is None or origin.is_filled:
            cell = cell.apply("round", mode="towards_zero")
        keys = [features.key(position, category) for category in range(table.shape[1])]
        scores = scores + cell.look_up(keys, np.concatenate([table.T, table.T[[0, 0]]]))
    return _posterior(scores, method)


PREDICTORS: dict[str, Predictor] = {
    "GaussianNB": _gaussian,
    "MultinomialNB": _multinomial,
    "ComplementNB": _complement,
    "BernoulliNB": _bernoulli,
    "CategoricalNB": _categorical,
    "QuadraticDiscriminantAnalysis": _quadratic,
}
