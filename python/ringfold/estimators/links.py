"""How scores become probabilities, in forms whose last steps can move to the client."""

from ringfold.estimators.features import Answer
from ringfold.estimators.graph import Value

# Past this, softplus is its argument to the last bit of a float64.
_LINEAR_FROM = 40.0
# What is added to the terms of a quotient, to give 0 / 0 the library's value.
NEGLIGIBLE = 1e-30


def softplus(scores: Value) -> Value:
    """`log(1 + exp(scores))`."""
    return scores.apply("softplus", threshold=_LINEAR_FROM)


def with_complement(second: Value) -> Value:
    """The probabilities of two classes, from that of the second."""
    return second.graph.join([1.0 - second, second])


def probabilities(scores: Value) -> Answer:
    """The softmax of a score for each class. A lone score is the log-odds of the second of two."""
    if len(scores) == 1:
        return Answer(with_complement(scores.apply("sigmoid")), logits=scores)
    return Answer(scores.apply("softmax"), logits=scores)


def one_against_rest(scores: Value) -> Answer:
    """The sigmoids of `scores` over their sum. As a softmax, it needs no division by a tiny sum."""
    return probabilities(scores if len(scores) == 1 else -softplus(-scores))


def normalized(weights: Value) -> Value:
    """`weights`, which are not negative, over their sum; equal shares if all are 0.

    A lone weight is the probability of the second of two classes.
    """
    if len(weights) == 1:
        return with_complement(weights)
    weights = weights + NEGLIGIBLE
    return weights / weights.sum(keepdims=True)


def squeezed(scores: Value) -> Answer:
    """`scores` as the libraries give them: without an axis if there is only one."""
    return Answer(scores.reshape() if len(scores) == 1 else scores)
