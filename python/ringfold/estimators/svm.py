"""Support vector machines as libsvm evaluates them, with one machine for each pair of classes."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from ringfold.capture.values import Array
from ringfold.estimators import links
from ringfold.estimators.distances import dense, first_of_most, squared_distances
from ringfold.estimators.features import Answer, Decider, Features, Predictor
from ringfold.estimators.graph import Value

# What is left of the error of Newton's iteration for the coupled probabilities.
_RESIDUAL = 1e-5


def _dual_weights(step: Any) -> Array:
    """For each machine, the weight of every support vector."""
    stored = dense(step.dual_coef_)
    if len(stored) == 1:
        return stored
    owners = np.repeat(np.arange(len(step.n_support_)), step.n_support_)
    pairs = combinations(range(len(step.n_support_)), 2)
    return np.array([stored[j - 1] * (owners == i) + stored[i] * (owners == j) for i, j in pairs])


def _decisions(step: Any, features: Features) -> Value:
    """The value of each machine."""
    if step.kernel not in ("linear", "rbf", "poly", "sigmoid"):
        raise features.graph.unsupported(
            f"has the kernel {step.kernel!r}; use 'rbf', 'poly', 'sigmoid' or 'linear'"
        )
    value, vectors, weights = features.numbers(), dense(step.support_vectors_), _dual_weights(step)
    if step.kernel == "linear" or not len(vectors):
        return value.linear(weights @ vectors, step.intercept_)
    if step.kernel == "rbf":
        kernel = squared_distances(value, vectors, step._gamma).apply("function", name="decay")
    else:
        inner = value.linear(step._gamma * vectors, step.coef0)
        kernel = (
            inner.apply("tanh") if step.kernel == "sigmoid" else inner.apply("power", step.degree)
        )
    return kernel.linear(weights, step.intercept_)


def _sides(count: int) -> tuple[Array, Array]:
    """For each of `count` classes, 1 for the machines where it is the first, and the second."""
    first, second = np.eye(count)[np.transpose([*combinations(range(count), 2)])]
    return first.T, second.T


def _coupled(wins: Value, count: int) -> Value:
    """The probabilities p that fit the pairs' `wins` best (Wu, Lin and Weng's second method).

    They minimise pᵀQp, the sum of (r_ji p_i - r_ij p_j)², so they are a multiple of A⁻¹1 for
    A = Q + 11ᵀ. The eigenvalues of A lie in [1 / (k + 1), 2k - 1]. With E = I - cA, Newton's
    iteration gives A⁻¹ = c (I + E)(I + E²)(I + E⁴)..., at one level for each factor.
    """
    graph, (first, second) = wins.graph, _sides(count)
    low, high = 1 / (count + 1), 2 * count - 1
    factor = 2 / (low + high)

    def outer(left: Array, right: Array) -> Array:
        return (left[:, None] * right).reshape(count * count, -1)

    # A pair with r = r_ij adds (1 - r)² to Q_ii, r² to Q_jj, and r² - r to Q_ij and Q_ji.
    own, across = outer(first, first), outer(first, second) + outer(second, first)
    weights = np.c_[-2 * own - across, own + outer(second, second) + across]
    offsets = np.eye(count).ravel() - factor * (own.sum(1) + 1)
    error = graph.join([wins, wins.square()]).linear(-factor * weights, offsets)
    error = error.reshape(count, count)
    solution = error.sum() * factor + factor
    for _ in range(math.ceil(math.log2(math.log(_RESIDUAL) / math.log(1 - factor * low))) - 1):
        error = error.apply("matmul", error)
        solution = solution + error.apply("matmul", solution)
    return solution / solution.sum(keepdims=True)


def _probabilities(step: Any, decisions: Value) -> Answer:
    count = len(step.classes_)
    # libsvm stops once its gradient is under e = 0.005 / k. For its distance d from the limit,
    # with S the sum of the positive d_i, that gives S² / (k - 1) <= dᵀQd <= 2eS.
    decisions.graph.slack = 0.01 * (count - 1) / count + (count > 2) * 10 * _RESIDUAL
    slopes, offsets = step._probA, step._probB
    if count == 2:
        # scikit-learn has turned the sign of a lone machine.
        return links.probabilities(decisions * -slopes + offsets)
    return Answer(_coupled((decisions * -slopes - offsets).apply("sigmoid"), count))


def _votes(decisions: Value, count: int) -> Value:
    first, second = _sides(count)
    decisions.graph.ties.append(lambda: decisions)
    return decisions.apply("greater", 0.0).linear(first - second, second.sum(1))


def _against_rest(decisions: Value, votes: Value) -> Value:
    """The votes, with the summed decisions squeezed into (-1/3, 1/3) to break their ties."""
    first, second = _sides(len(votes))
    return votes + decisions.linear(first - second).apply("function", name="softsign") / 3.0


def _classifier(step: Any, features: Features, method: str) -> Answer:
    decisions, count = _decisions(step, features), len(step.classes_)
    if count == 2 and method == "decision_function":
        return links.squeezed(decisions)
    is_ranked = method == "decision_function" and step.decision_function_shape == "ovr"
    ranked_votes = _votes(decisions, count) if is_ranked else None

    def decider() -> Decider:
        # None is larger than 1 or than the other result, so none widens the default tolerance.
        if count == 2:
            largest = np.abs(step.decision_function(features.sample)).max()
            return Decider(decisions * 0.5 ** math.frexp(largest)[1], "sign")
        votes = _votes(decisions, count) if ranked_votes is None else ranked_votes
        if step.break_ties:
            return Decider(_against_rest(decisions, votes) / count, "largest")
        if ranked_votes is not None:
            # The other result is as large as the votes, and a quotient would take one more level.
            return first_of_most(votes - (count - 2) / 2, 1)
        return first_of_most(votes / (count - 1), count - 1)

    if ranked_votes is not None:
        return Answer(_against_rest(decisions, ranked_votes), None if step.break_ties else decider)
    if method == "decision_function":
        return Answer(decisions, decider)
    return _probabilities(step, decisions)._replace(decider=decider)


def _regressor(step: Any, features: Features, method: str) -> Answer:
    return links.squeezed(_decisions(step, features))


PREDICTORS: dict[str, Predictor] = {
    **dict.fromkeys(["SVC", "NuSVC"], _classifier),
    **dict.fromkeys(["SVR", "NuSVR"], _regressor),
}
