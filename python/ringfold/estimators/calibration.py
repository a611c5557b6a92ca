"""The maps of `CalibratedClassifierCV` from one classifier's scores to probabilities."""

from typing import Any

import numpy as np

from ringfold.estimators import links
from ringfold.estimators.features import Answer
from ringfold.estimators.graph import Value

# What scikit-learn adds to a probability before it takes the logarithm.
_LEAST = 1e-12


def _isotonic(calibrator: Any, score: Value) -> Value:
    """A rising broken line, as a sum of ramps."""
    knots, heights = calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float)
    rising = np.flatnonzero(np.diff(heights))
    if not len(rising):
        return score.linear([0.0], heights[0])
    ramps: Value = (score - knots[rising]) / np.diff(knots)[rising]
    ramps = ramps.apply("clamp", min=0.0, max=1.0)
    return ramps.linear(np.diff(heights)[rising], heights[0])


def _logarithms(inner: Answer) -> Value:
    """`log(p + _LEAST)` less a common term, from the logits where there are any."""
    if inner.logits is None:
        return (inner.value + _LEAST).apply("log")
    if len(inner.logits) == 1:
        exact = -links.softplus(inner.logits * np.array([1.0, -1.0]))
    else:
        exact = inner.logits.apply("log_softmax")
    return links.softplus(exact - np.log(_LEAST))


def calibrated(fitted: Any, inner: Answer, method: str) -> Answer:
    """The probabilities of one `fitted` member, whose classifier's `method` gave `inner`."""
    graph, scores, calibrators = inner.value.graph, inner.value.reshape(-1), fitted.calibrators
    if len(fitted.estimator.classes_) != len(fitted.classes):
        raise graph.unsupported("has a fold that lacks a class; fit it with stratified folds")
    if fitted.method == "temperature":
        factor = float(calibrators[0].beta_)
        if method == "predict_proba":
            return links.probabilities(_logarithms(inner) * factor)
        # A lone score s stands for the two logits -s and s.
        return links.probabilities(scores * (2 * factor if len(scores) == 1 else factor))
    scores = scores[1] if len(scores) == 2 else scores[np.arange(len(calibrators))]
    if fitted.method == "sigmoid":
        slopes, offsets = np.transpose([(own.a_, own.b_) for own in calibrators])
        return links.one_against_rest(scores * -slopes - offsets)
    parts = [_isotonic(own, scores[at]) for at, own in enumerate(calibrators)]
    return Answer(links.normalized(graph.join(parts)))
