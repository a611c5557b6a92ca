"""Models that scikit-learn trains on its bundled data sets, written in NumPy or as torch modules."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from case import Array, Data, Function, Random, pick
from formulas import KINKS, SMOOTH, Formula, softmax
from sklearn import datasets, ensemble
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from tables import HELD_OUT_ROWS
from torch import nn
from torch_layers import Network, linear

LOADERS = {
    "breast-cancer": datasets.load_breast_cancer,
    "wine": datasets.load_wine,
    "iris": datasets.load_iris,
    "digits": datasets.load_digits,
    "diabetes": lambda: datasets.load_diabetes(scaled=False),
}


class Step(NamedTuple):
    """One function, in both libraries."""

    numpy: Function
    torch: nn.Module


STEPS = {
    "relu": Step(KINKS["ReLU"], nn.ReLU()),
    "tanh": Step(SMOOTH["tanh"], nn.Tanh()),
    "logistic": Step(SMOOTH["written-out sigmoid"], nn.Sigmoid()),
    "softmax": Step(softmax, nn.Softmax(-1)),
    "identity": Step(lambda h: h, nn.Identity()),
}


def split(random: Random, names: Sequence[str]) -> tuple[Data, Array]:
    """One of the data sets in a new order, and the targets of its examples."""
    name = pick(random, names)
    loaded = LOADERS[name]()
    order = random.permutation(len(loaded.data))
    count = min(pick(random, (100, 200, 420, 420)), 3 * len(order) // 4)
    rows = np.asarray(loaded.data[order], float)
    return Data(name, rows[:count], rows[count:][:HELD_OUT_ROWS]), loaded.target[order][:count]


def trees(random: Random, data: Data, targets: Array) -> Any:
    """A small ensemble of one of scikit-learn's four kinds."""
    kind = pick(random, ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"))
    task = "Regressor" if data.name == "diabetes" else "Classifier"
    settings = {
        "max_iter" if kind.startswith("Hist") else "n_estimators": pick(random, (1, 5, 20)),
        "max_depth": pick(random, (1, 3, 6)),
        "random_state": int(random.integers(2**31)),
    }
    return getattr(ensemble, kind + task)(**settings).fit(data.examples, targets)


def logistic(random: Random, data: Data, targets: Array) -> Formula:
    """The probability of the first class or, for ten classes, their scores."""
    is_binary = data.name != "digits"
    fitted = _fit(LogisticRegression(), data, targets == 0 if is_binary else targets)
    step = "logistic" if is_binary else "identity"
    return _written(
        random, data, "LogisticRegression", [fitted.coef_.T], [fitted.intercept_], [step]
    )


def perceptron(
    random: Random, data: Data, targets: Array, units: int, gives_probabilities: bool
) -> Formula:
    """One hidden layer of `units`, and then scores or probabilities."""
    activation = pick(random, ("relu", "relu", "tanh"))
    kind = MLPRegressor if data.name == "diabetes" else MLPClassifier
    if kind is MLPRegressor:
        targets = (targets - targets.mean()) / targets.std()
    estimator = kind(
        hidden_layer_sizes=(units,),
        activation=activation,
        learning_rate_init=0.01,
        max_iter=50,
        random_state=int(random.integers(2**31)),
    )
    fitted = _fit(estimator, data, targets)
    steps = [activation, fitted.out_activation_ if gives_probabilities else "identity"]
    return _written(random, data, kind.__name__, fitted.coefs_, fitted.intercepts_, steps)


def _fit(estimator: Any, data: Data, targets: Any) -> Any:
    mean, deviation = data.standardizer()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return estimator.fit((data.examples - mean) / deviation, targets)


def _written(
    random: Random,
    data: Data,
    estimator: str,
    weights: Sequence[Array],
    biases: Sequence[Array],
    steps: Sequence[str],
) -> Formula:
    """The fitted layers, with the scaler before them, so that the model takes raw columns."""
    mean, deviation = data.standardizer()
    layers = list(zip(weights, biases, steps, strict=True))
    name = f"{estimator} ({', '.join(f'{len(bias)} {step}' for _, bias, step in layers)})"
    if random.random() < 0.25:
        modules = [part for w, b, step in layers for part in (linear(w, b), STEPS[step].torch)]
        return Formula(f"torch {name}", Network(mean, deviation, modules), weights[0])

    def function(x: Any) -> Any:
        h = ((x - mean) / deviation) @ weights[0] + biases[0]
        for index in range(1, len(layers)):
            h = STEPS[steps[index - 1]].numpy(h)
            h = h @ weights[index] + biases[index]
        return STEPS[steps[-1]].numpy(h)

    return Formula(name, function, weights[0])
