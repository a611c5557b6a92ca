"""From a fitted estimator and its examples to a Program with a Table, checked against the library."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ringfold import _core
from ringfold.capture.values import Array
from ringfold.columns import names_of
from ringfold.errors import InputError, UnsupportedError
from ringfold.estimators import library, steps
from ringfold.estimators.encoders import stranger
from ringfold.estimators.features import Answer, Features, Origin
from ringfold.estimators.graph import Graph
from ringfold.methods import Methods
from ringfold.tables import Column, Table, Text, columns_of

# The most examples, and the most categories of one column, on which the two are compared.
_MOST_ROWS = 256
_MOST_CATEGORIES = 32
# The share of the largest result by which rounding may move one, in float64 and in float32.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-6, 5e-4
# The relative distance from a tie within which rounding may decide a row.
_NEAR_TIE = 1e-5


@dataclass(frozen=True)
class Translation:
    """A Program for one row, with the examples as its numbers and the methods of its source."""

    compilation: _core.Compilation
    examples: Array
    methods: Methods


def is_estimator(source: object) -> bool:
    """Whether `source` is a model of scikit-learn, XGBoost or LightGBM."""
    return steps.library_class(source) is not None


def translate(source: Any, examples: Any) -> Translation:
    """The Program of the fitted `source`.

    Raises:
        InputError: A step is not fitted, or does not take the examples.
        UnsupportedError: A step has no translation, or the Program differs from the source.
    """
    # The library warns of the rows that are made up to learn what it refuses.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return _Translator(source, library.examples_of(source, examples)).translation()


class _Translator:
    def __init__(self, source: Any, examples: Any) -> None:
        self._source, self._examples = source, examples
        self._kind, self._method = type(source).__name__, library.method_of(source)
        self._names = names_of(examples) or [""] * examples.shape[1]
        self._columns = columns_of(examples)
        self._texts: dict[int, list[Text]] = {
            at: []
            for at, cells in enumerate(self._columns)
            if cells.dtype.kind not in "biuf" and any(isinstance(each, str) for each in cells)
        }

    def _build(self, texts: Mapping[int, Sequence[Text]]) -> tuple[Graph, Answer]:
        labels = [Column(name).label(at) for at, name in enumerate(self._names)]
        graph = Graph(labels, texts)
        graph.singles = [at for at, own in enumerate(self._columns) if own.dtype == np.float32]
        origins = [Origin(at, at in texts) for at in range(len(labels))]
        features = Features(graph.row, origins, self._examples)
        if self._method != "transform":
            return graph, steps.answer(self._source, features, self._method)
        features = steps.transform(self._source, features)
        if any(origin.is_text for origin in features.origins):
            raise UnsupportedError(f"the {self._kind} gives text, and a model gives only numbers")
        return graph, Answer(features.cells())

    def translation(self) -> Translation:
        graph, answer = self._build(self._texts)
        if graph.texts:
            # None comes first. The order must not tell which text is a fill.
            for at, own in graph.texts.items():
                self._texts[at] = sorted(own, key=lambda text: (text is not None, text))
            graph, answer = self._build(self._texts)
        results, classes, label_type = [answer.value], None, None
        if self._method in ("predict_proba", "decision_function"):
            rule = "largest" if answer.value.shape else "sign"
            if answer.decider is not None:
                decider, rule = answer.decider()
                results.append(decider)
            names, label_type = self._classes()
            classes = {"names": names, "rule": rule}

        spread = np.linspace(0, len(self._examples) - 1, _MOST_ROWS).astype(int)
        checks = {"the examples": library.rows_at(self._examples, np.unique(spread))}
        try:
            given = library.call(self._source, self._method, self._examples)
        except Exception as fault:
            raise InputError(f"the {self._kind} fails on the examples: {fault}") from fault
        is_single = np.float32 in (given.dtype, *(own.dtype for own in self._columns))
        size = np.abs(np.nan_to_num(given.astype(np.float64), posinf=0, neginf=0)).max()
        rounding = _SINGLE_ROUNDING if is_single else _DOUBLE_ROUNDING
        columns = [self._column(graph, at, checks) for at in range(len(self._names))]
        table = Table(columns, classes, graph.slack)
        graph.builder.set_table(json.dumps(table.to_json()))
        compilation = graph.builder.finish([result.own for result in results])
        numbers = table.numbers(self._examples)
        reference = _core.Reference(compilation)
        for what, rows in checks.items():
            self._compare(reference, table, (what, rows), rounding * size + table.slack)

        if self._method == "predict" and given.dtype.kind in "iu":
            label_type = given.dtype.name
        offered = [name for name in ("predict", "predict_proba") if hasattr(self._source, name)]
        singles = graph.singles if graph.follows_types else None
        methods = Methods(offered, label_type, len(results) > 1, singles)
        return Translation(compilation, numbers, methods)

    def _classes(self) -> tuple[list[Any], str]:
        """The names of the classes, and the type of an array of them."""
        classes = np.asarray(self._source.classes_)
        names = [own.item() if isinstance(own, np.generic) else own for own in classes]
        is_plain = all(isinstance(own, str | int | float) for own in names)
        if classes.dtype.kind not in "biufUO" or not is_plain:
            raise UnsupportedError(
                f"the {self._kind} has the class {classes[0]!r}; "
                "classes must be texts, numbers or booleans"
            )
        return names, "str" if classes.dtype.kind == "U" else classes.dtype.name

    def _column(self, graph: Graph, at: int, checks: dict[str, Any]) -> Column:
        """Asks the library what a column takes, and adds the rows that it took to `checks`."""
        if at not in graph.used:
            return Column(self._names[at], [], takes_missing=True)
        numbers = graph.numbers[at] and graph.numbers[at] | graph.markers[at]
        # An encoder learns a mean or a median as a category, which a client must not see.
        if (fill := graph.fills.get(at)) in numbers and fill not in [*self._columns[at]]:
            numbers = numbers - {fill}
        column = Column(self._names[at], self._texts.get(at), sorted(numbers))

        def takes(what: str, values: Sequence[Any]) -> bool:
            rows = library.varied(self._examples, at, values)
            if library.results_or_none(self._source, self._method, rows) is None:
                return False
            checks[f"{what} in {column.label(at)}"] = rows
            return True

        known: list[Any] = [*(column.numbers if column.texts is None else column.texts)]
        if known:
            takes("the categories", known[:: -(-len(known) // _MOST_CATEGORIES)])
        other = stranger(known if column.texts is None else [*known, ""])
        is_closed = at in graph.closed or (
            bool(known) and not takes("an unknown category", [other])
        )
        if not known and column.texts is None and len(graph.markers[at]) == 1 and not is_closed:
            # As a category, a marker costs only a flag, and lies in no bounds.
            column = replace(column, numbers=[*graph.markers[at]])
        # Among numbers a client sends None as NaN, so the examples say which of the two is meant.
        cells = self._columns[at]
        has_none = column.texts is None and cells.dtype == object and any(c is None for c in cells)
        return replace(
            column,
            is_closed=is_closed,
            takes_missing=takes("NaN", [None if has_none and numbers else np.nan]),
            is_single=bool(numbers) and at in graph.singles,
        )

    def _compare(
        self, reference: _core.Reference, table: Table, check: tuple[str, Any], allowed: float
    ) -> None:
        what, rows = check
        expected = library.call(self._source, self._method, rows).astype(np.float64)
        numbers = table.numbers(rows)
        found = np.array([reference.run([row])[0] for row in numbers])
        if found.shape != expected.shape:
            raise UnsupportedError(
                f"the {self._kind} gives the shape {expected.shape} for {what}, and its Program "
                f"{found.shape}; it has a setting that is not supported"
            )
        is_close = np.isclose(found, expected, _DOUBLE_ROUNDING, allowed, equal_nan=True)
        for row in np.flatnonzero(~is_close.reshape(len(found), -1).all(1)):
            distances = [] if self._ties is None else self._ties.run([numbers[row]])
            # Under encryption, the guard refuses a row that is so near a tie.
            if not any((np.abs(own) < _NEAR_TIE).any() for own in distances):
                raise UnsupportedError(
                    f"for {what}, the {self._kind} gives {expected[row]} where its Program gives "
                    f"{found[row]}; it has a setting that is not supported"
                )

    @cached_property
    def _ties(self) -> _core.Reference | None:
        """A Program for a row's distances from the ties that rounding decides, if there are any."""
        graph, _ = self._build(self._texts)
        distances = [tie().own for tie in graph.ties]
        return _core.Reference(graph.builder.finish(distances)) if distances else None
