"""Linear and generalized linear models, and the perceptrons that stack them."""

from typing import Any

import numpy as np

from ringfold.estimators import links
from ringfold.estimators.features import Answer, Features, Predictor

_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "logistic": "sigmoid", "exp": "exp"}


def _regressor(step: Any, features: Features, method: str) -> Answer:
    scores = features.numbers().linear(step.coef_, step.intercept_)
    return Answer(scores.reshape(*np.shape(step.predict(features.sample[:1]))[1:]))


def _generalized(step: Any, features: Features, method: str) -> Answer:
    scores = features.numbers().linear(step.coef_, step.intercept_)
    is_logarithmic = type(step._base_loss.link).__name__ == "LogLink"
    return links.squeezed(scores.apply("exp") if is_logarithmic else scores)


def _classifier(step: Any, features: Features, method: str) -> Answer:
    scores = features.numbers().linear(step.coef_, step.intercept_)
    if method == "decision_function":
        return links.squeezed(scores)
    loss = getattr(step, "loss", None)
    if loss == "modified_huber":
        if len(scores) > 1 and step.decision_function(features.sample).max(1).min() <= -1:
            raise features.graph.unsupported(
                "gives every class 0 on an example, where its probabilities jump; "
                "use loss='log_loss', or calibrate it"
            )
        return Answer(links.normalized(scores.apply("clamp", min=-1.0, max=1.0) * 0.5 + 0.5))
    return links.one_against_rest(scores) if loss == "log_loss" else links.probabilities(scores)


def _perceptron(step: Any, features: Features, method: str) -> Answer:
    value = features.numbers()
    for layer, (weight, bias) in enumerate(zip(step.coefs_, step.intercepts_, strict=True)):
        if layer and step.activation != "identity":
            value = value.apply(_ACTIVATIONS[step.activation])
        value = value.linear(weight.T, bias)
    if method == "predict_proba":
        return links.probabilities(value)
    last = step.out_activation_
    return links.squeezed(value if last == "identity" else value.apply(_ACTIVATIONS[last]))


_REGRESSORS = """
    LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV LassoLars
    LassoLarsCV LassoLarsIC MultiTaskLasso MultiTaskLassoCV MultiTaskElasticNet
    MultiTaskElasticNetCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge
    ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor
    PassiveAggressiveRegressor LinearSVR
"""
_CLASSIFIERS = """
    LogisticRegression LogisticRegressionCV RidgeClassifier RidgeClassifierCV SGDClassifier
    Perceptron PassiveAggressiveClassifier LinearSVC LinearDiscriminantAnalysis
"""

PREDICTORS: dict[str, Predictor] = {
    **dict.fromkeys(_REGRESSORS.split(), _regressor),
    **dict.fromkeys(_CLASSIFIERS.split(), _classifier),
    **dict.fromkeys(["PoissonRegressor", "GammaRegressor", "TweedieRegressor"], _generalized),
    **dict.fromkeys(["MLPClassifier", "MLPRegressor"], _perceptron),
}
