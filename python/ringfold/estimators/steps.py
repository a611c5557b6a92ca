"""Finds the translation of each step, and walks the steps that hold others.

Steps are known by their library and the name of their class, so no library is imported to find one.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ringfold.errors import Error, InputError
from ringfold.estimators import (
    bayes,
    distances,
    encoders,
    imputers,
    lightgbm_models,
    linear,
    projections,
    scalers,
    svm,
    trees,
    xgboost_models,
)
from ringfold.estimators.calibration import calibrated
from ringfold.estimators.features import Answer, Decider, Features, Predictor, Transformer
from ringfold.estimators.graph import Graph

_Kind = TypeVar("_Kind")

# What a subclass may define without changing what a fitted step computes.
_HARMLESS = {"fit", "partial_fit", "fit_transform", "fit_predict", "score", "get_params"}
_HARMLESS |= {"set_params", "get_feature_names_out", "get_metadata_routing"}


def _library_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def library_class(step: object) -> type | None:
    """The nearest class of `step` that one of the three libraries defines."""
    return next((own for own in type(step).__mro__ if _library_of(own) in _PREDICTORS), None)


def _overridden(step: object, base: type) -> list[str]:
    """The methods of `base` that the class of `step`, or `step` itself, replaces."""
    order = type(step).__mro__
    names = {name for own in order[: order.index(base)] for name in vars(own)}
    # scikit-learn gives each subclass its own setters of metadata.
    names = {name for name in names if not name.startswith("__") and not name.endswith("_request")}
    names |= {name for name, own in vars(step).items() if callable(own)}
    methods = {name for name in names if hasattr(type(getattr(base, name, None)), "__get__")}
    return sorted(methods - _HARMLESS)


def _check_fitted(graph: Graph, step: Any) -> None:
    if hasattr(step, "num_trees"):
        is_fitted = step.num_trees() > 0
    elif hasattr(step, "num_boosted_rounds"):
        try:
            is_fitted = step.num_boosted_rounds() > 0
        except ValueError:
            is_fitted = False
    else:
        validation = importlib.import_module("sklearn.utils.validation")
        try:
            validation.check_is_fitted(step)
            is_fitted = True
        except validation.NotFittedError:
            is_fitted = False
    if not is_fitted:
        raise InputError(f"{graph.step} is not fitted; call fit first")


@contextmanager
def _entered(
    step: Any, graph: Graph, name: str | None, known: Mapping[str, Mapping[str, _Kind]]
) -> Iterator[_Kind]:
    """Gives the translation of `step` among the `known`, while the Graph is at that step."""
    with graph.at(graph.path if name is None else (*graph.path, name), type(step).__name__):
        base = library_class(step)
        found = None if base is None else known.get(_library_of(base), {}).get(base.__name__)
        if base is None or found is None:
            raise graph.unsupported("is not supported; the manual lists the steps that are")
        if replaced := _overridden(step, base):
            raise graph.unsupported(
                f"replaces {', '.join(replaced)} of {base.__name__}, and such code cannot be read"
            )
        # A pipeline leaves it to its steps, so that the error names the one at fault.
        if base.__name__ not in ("Pipeline", "FeatureUnion"):
            _check_fitted(graph, step)
        try:
            yield found
        except Error:
            raise
        except (KeyError, TypeError, ValueError) as fault:
            raise InputError(f"{graph.step} fails on the examples: {fault}") from fault


def _check_width(step: Any, features: Features) -> None:
    given = len(features.origins)
    if (wanted := getattr(step, "n_features_in_", given)) != given:
        raise InputError(f"{features.graph.step} takes {wanted} columns, and is given {given}")


def transform(step: Any, features: Features, name: str | None = None) -> Features:
    """What `step` makes of `features`. Its `name` is that within the current step."""
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return features
    with _entered(step, features.graph, name, {"sklearn": _TRANSFORMERS}) as translate:
        _check_width(step, features)
        return translate(step, features)


def answer(step: Any, features: Features, method: str, name: str | None = None) -> Answer:
    """What the `method` of `step` gives for `features`."""
    graph = features.graph
    with _entered(step, graph, name, _PREDICTORS) as translate:
        _check_width(step, features)
        if method != "predict" and translate not in _WRAPPERS:
            _check_classes(graph, step, features)
        found, path = translate(step, features, method), graph.path
    if (decider := found.decider) is None:
        return found

    def located() -> Decider:
        with graph.at(path, type(step).__name__):
            return decider()

    return found._replace(decider=located)


def _check_classes(graph: Graph, step: Any, features: Features) -> None:
    if isinstance(step.classes_, list) or np.ndim(step.predict(features.sample[:1])) > 1:
        raise graph.unsupported("gives several labels for a row; fit a classifier for each")
    if len(step.classes_) < 2:
        raise graph.unsupported("was fitted on one class, so it has nothing to decide")


def _all_but_last(step: Any, features: Features) -> Features:
    for name, inner in step.steps[:-1]:
        features = transform(inner, features, name)
    return features


def _pipeline(step: Any, features: Features) -> Features:
    name, last = step.steps[-1]
    return transform(last, _all_but_last(step, features), name)


def _pipeline_answer(step: Any, features: Features, method: str) -> Answer:
    name, last = step.steps[-1]
    return answer(last, _all_but_last(step, features), method, name)


def _side_by_side(
    step: Any, features: Features, branches: Sequence[tuple[str, Any, Features]]
) -> Features:
    parts = []
    for name, inner, given in branches:
        part = transform(inner, given, name)
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            factor = np.float32(weight) if part.dtype == np.float32 else weight
            part = part.mapped((part.numbers() * factor).rounded_as(part.dtype))
        parts.append(part)
    if not parts:
        raise features.graph.unsupported("drops every column")
    value = features.graph.join([part.value for part in parts])
    origins = [origin for part in parts for origin in part.origins]
    return Features(value, origins, features.after(step).sample)


def _is_dropped(step: object) -> bool:
    return isinstance(step, str) and step == "drop"


def _columns(step: Any, features: Features) -> Features:
    positions = step._transformer_to_input_indices
    branches = [
        (name, inner, features.select(positions[name]))
        for name, inner, _ in step.transformers_
        if not _is_dropped(inner) and len(positions[name])
    ]
    return _side_by_side(step, features, branches)


def _union(step: Any, features: Features) -> Features:
    kept = [(name, own, features) for name, own in step.transformer_list if not _is_dropped(own)]
    return _side_by_side(step, features, kept)


def _best(step: Any, features: Features) -> Any:
    if not hasattr(step, "best_estimator_"):
        raise InputError(f"{features.graph.step} has no best estimator; fit it with refit=True")
    return step.best_estimator_


def _frozen(step: Any, features: Features) -> Any:
    return step.estimator


def _held(inner: Callable[[Any, Features], Any]) -> tuple[Transformer, Predictor]:
    """The translations of a step that leaves all to the one that `inner` finds in it."""
    return (
        lambda step, features: transform(inner(step, features), features),
        lambda step, features, method: answer(inner(step, features), features, method),
    )


def _eliminated(step: Any, features: Features, method: str) -> Answer:
    return answer(step.estimator_, transform(step, features), method, "estimator")


def _calibrated(step: Any, features: Features, method: str) -> Answer:
    members = []
    for fold, fitted in enumerate(step.calibrated_classifiers_):
        has_scores = hasattr(fitted.estimator, "decision_function")
        method = "decision_function" if has_scores else "predict_proba"
        inner = answer(fitted.estimator, features, method, f"fold{fold}")
        members.append(calibrated(fitted, inner, method))
    if len(members) == 1:
        return members[0]
    return Answer(sum((own.value for own in members[1:]), members[0].value) / len(members))


_SEARCHES = ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"]
_HOLDERS = {**dict.fromkeys(_SEARCHES, _held(_best)), "FrozenEstimator": _held(_frozen)}
_HOLDERS["RANSACRegressor"] = _held(lambda step, _: step.estimator_)
_WRAPPERS = {_pipeline_answer, *(own for _, own in _HOLDERS.values())}
_TRANSFORMERS: dict[str, Transformer] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _columns,
    "FeatureUnion": _union,
    **{name: own for name, (own, _) in _HOLDERS.items()},
    **scalers.TRANSFORMERS,
    **imputers.TRANSFORMERS,
    **encoders.TRANSFORMERS,
    **projections.TRANSFORMERS,
    **distances.TRANSFORMERS,
}
_PREDICTORS: dict[str, dict[str, Predictor]] = {
    "sklearn": {
        "Pipeline": _pipeline_answer,
        "CalibratedClassifierCV": _calibrated,
        **dict.fromkeys(["RFE", "RFECV"], _eliminated),
        **{name: own for name, (_, own) in _HOLDERS.items()},
        **linear.PREDICTORS,
        **bayes.PREDICTORS,
        **svm.PREDICTORS,
        **distances.PREDICTORS,
        **trees.PREDICTORS,
    },
    "xgboost": xgboost_models.PREDICTORS,
    "lightgbm": lightgbm_models.PREDICTORS,
}
