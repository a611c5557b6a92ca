"""What a model of an estimator takes and gives, what its files hold, and what is refused."""

import copy
import json
import pickle
import re
import subprocess
import sys
from functools import cache

import estimator_cases as cases
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import ringfold as rf

ROWS, TARGETS = cases.rows_and_targets()
X, Y = ROWS["plain"], TARGETS["two"]


@cache
def compiled(name="a logistic pipeline"):
    source, x, held_out = cases.fitted(name)
    return rf.compile(source, x), source, held_out


def assert_agrees(model, given, expected):
    np.testing.assert_allclose(model.run(given), expected, 0, model.report.tolerance)


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows[rows.columns[::-1]].assign(extra="anything"),
        lambda rows: rows.drop(columns="name"),
        lambda rows: rows.assign(name=pd.Timestamp("2020-01-01")),
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.astype({"town": "category"}),
        lambda rows: rows.to_numpy(),
        lambda rows: rows.to_numpy().tolist(),
        lambda rows: rows.to_dict("records"),
        lambda rows: [row.iloc[::-1] for _, row in rows.iterrows()],
        lambda rows: list(rows.itertuples(index=False)),
    ],
)
def test_rows_come_in_any_form(form):
    model, source, rows = compiled()
    assert rows.town.isna().any() and rows.age.isna().any()
    assert_agrees(model, form(rows), source.predict_proba(rows))


def test_examples_are_matched_to_the_fitted_names():
    source, x, rows = cases.fitted("a logistic pipeline")
    for examples in (x[x.columns[::-1]].assign(extra=1), x.to_numpy()):
        assert_agrees(rf.compile(source, examples), rows[:2], source.predict_proba(rows[:2]))


def test_unknown_and_missing_text_does_what_the_pipeline_does():
    model, source, rows = compiled()
    rows = rows[:4].assign(town=pd.Series(["Oslo", None, np.nan, ""], rows.index[:4], object))
    expected = source.predict_proba(rows)
    assert_agrees(model, rows, expected)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("rooms", 7, 'the column "rooms" is 7, which is a category that the model does not know'),
        ("rooms", np.nan, 'the column "rooms" is missing'),
        ("owner", np.nan, 'the column "owner" is missing'),
    ],
)
def test_what_the_library_refuses_is_refused_by_column_and_row(column, cell, cause):
    model, source, rows = compiled()
    rows = rows[:3].astype({column: float})
    rows.loc[rows.index[1], column] = cell
    with pytest.raises(ValueError):
        source.predict(rows)
    with pytest.raises(rf.RangeError, match=cause) as refusal:
        model.client().encrypt(rows)
    assert refusal.value.samples == [1]
    with pytest.raises(rf.RangeError, match=cause) as refusal:
        model.predict(rows)
    assert refusal.value.samples == [1]
    assert list(refusal.value.results[::2]) == list(source.predict(rows[::2]))


def test_an_unknown_text_is_refused_where_the_encoder_refuses_it():
    model, _, rows = compiled("a dropped category")
    with pytest.raises(rf.RangeError, match='"town" holds a category that') as refusal:
        model.run(rows[:2].assign(town=["Graz", "Oslo"]))
    assert refusal.value.samples == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="age"), "age"),
        (lambda rows: rows.assign(age=[1, "old"]), "row 1: the column 'age' takes numbers"),
        (lambda rows: rows.to_numpy()[:, :3], r"\(2, 3\), but the model takes rows of 6 columns"),
        (lambda rows: rows.to_numpy()[0], "for one row"),
        (lambda rows: rows[:0], "at least one row"),
        (lambda rows: [[1, 2], [3]], "different lengths"),
        (lambda rows: [{"age": 3}], "row 0 has no column 'town'"),
    ],
)
def test_bad_rows_are_named(change, message):
    model, _, rows = compiled()
    with pytest.raises(rf.InputError, match=message):
        model.run(change(rows[:2]))


def test_a_label_in_doubt_is_not_returned():
    model, source, rows = compiled("logistic")
    rows, weights = rows[:3].copy(), source.coef_[0]
    rows[1] -= source.decision_function(rows)[1] * weights / (weights @ weights)
    with pytest.raises(rf.RangeError, match="sample 1: .* in doubt") as doubt:
        model.predict(rows)
    assert doubt.value.samples == [1] and np.isnan(doubt.value.results[1])
    assert list(doubt.value.results[::2]) == list(source.predict(rows[::2]))


@pytest.mark.parametrize(
    "name",
    ["a logistic pipeline", "logistic", "ridge classifier", "lasso", "PCA"]
    + ["SVC with probabilities"],
)
def test_the_methods_survive_files_and_pickles(name, tmp_path):
    model, source, rows = compiled(name)
    model.save(tmp_path / "model.rf")
    rows = rows[:3]
    for own in (
        rf.load(tmp_path / "model.rf"),
        pickle.loads(pickle.dumps(model)),
        copy.copy(model),
    ):
        for method in ("predict", "predict_proba", "classes_"):
            assert hasattr(own, method) == hasattr(source, method)
        np.testing.assert_array_equal(own.reference(rows), model.reference(rows), strict=True)
        if hasattr(source, "classes_"):
            labels = own.predict(rows, backend="simulate")
            np.testing.assert_array_equal(labels, source.predict(rows), strict=True)
    client = rf.load_client(tmp_path / "model.client.json")
    assert hasattr(client, "classes_") == hasattr(source, "classes_")


def numbers_in(stored):
    if isinstance(stored, dict | list):
        items = stored.values() if isinstance(stored, dict) else stored
        return [number for item in items for number in numbers_in(item)]
    if isinstance(stored, str):
        return [float(own) for own in re.findall(r"\d+\.\d+(?:[eE][-+]?\d+)?", stored)]
    return [abs(stored)] if isinstance(stored, float) else []


def test_the_client_file_has_names_and_no_fitted_number(tmp_path):
    rows, labels = ROWS["people"], TARGETS["words"]
    source = make_pipeline(cases.columns(), cases.small(RandomForestClassifier)).fit(rows, labels)
    rf.compile(source, rows).save(tmp_path / "model.rf")
    text = (tmp_path / "model.client.json").read_text()
    assert all(f'"{name}"' in text for name in [*cases.TOWNS, "low", "middle", "high", "net pay"])
    assert "person" not in text
    (column,) = [own for own in json.loads(text)["table"]["columns"] if own["name"] == "town"]
    assert [own for own in column["texts"] if own] == sorted(cases.TOWNS)

    imputer, scaler = source[0].named_transformers_["numbers"]
    secrets = [*imputer.statistics_, *scaler.mean_, *scaler.scale_]
    for tree in (own.tree_ for own in source[-1].estimators_):
        for at in (0, 1):
            thresholds = tree.threshold[tree.feature == at]
            secrets += [*thresholds, *(thresholds * scaler.scale_[at] + scaler.mean_[at])]
    held = np.array(numbers_in(json.loads(text)))
    assert len(secrets) > 10 and not np.isclose(held[:, None], np.abs(secrets), 1e-5, 0).any()


CLIENT = """
import sys

for name in ("sklearn", "xgboost", "lightgbm", "pandas", "scipy"):
    sys.modules[name] = None
import ringfold as rf

rows = [[35.0, "Graz", None, 2, True, ""], [None, "Oslo", 900, 10, False, ""]]
client = rf.load_client(sys.argv[1] + "/model.client.json")
server = rf.load(sys.argv[1] + "/model.rf").server(client.evaluation_keys)
print(*client.labels(server.run(client.encrypt(rows))), *client.classes_)
"""


def test_neither_side_needs_the_library(tmp_path):
    model, source, rows = compiled()
    model.save(tmp_path / "model.rf")
    command = [sys.executable, "-c", CLIENT, tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cells = [[35.0, "Graz", None, 2, True, ""], [None, "Oslo", 900, 10, False, ""]]
    expected = source.predict(pd.DataFrame(cells, columns=rows.columns))
    assert printed.split() == [*expected, *source.classes_]


def test_explain_names_the_steps():
    model, _, _ = compiled("monomials")
    assert "polynomialfeatures" in str(model.explain())


class Shifted(StandardScaler):
    def transform(self, x):
        return super().transform(x) + 1


class Named(LogisticRegression):
    def describe(self):
        return "a subclass that computes the same"


def test_a_subclass_that_changes_nothing_compiles():
    source = Named().fit(X, Y)
    assert_agrees(rf.compile(source, X), X[:2], source.predict_proba(X[:2]))


def nested(step):
    columns = make_column_transformer((Pipeline([("inner", step)]), [0, 1]))
    return Pipeline([("first", columns), ("last", LinearRegression())])


@pytest.mark.parametrize(
    ("source", "y", "message"),
    [
        (nested(KNNImputer()), Y, r"'first/pipeline/inner' \(KNNImputer\) is not supported"),
        (nested(Shifted()), Y, r"inner' \(Shifted\) replaces transform of StandardScaler"),
        (nested(FunctionTransformer(np.cbrt)), Y, "inner' .* calls cbrt"),
        (GaussianProcessRegressor(), Y, "GaussianProcessRegressor is not supported"),
        (SVC(kernel=lambda a, b: a @ b.T), Y, "SVC has the kernel"),
        (KNeighborsRegressor(metric="cosine"), Y, "has the metric 'cosine'"),
        (cases.small(RandomForestClassifier), np.c_[Y, 1 - Y], "several labels for a row"),
        (cases.small(lgb.LGBMRegressor, linear_tree=True), Y, "linear models in its leaves"),
        (make_pipeline(StandardScaler(), OneHotEncoder()), Y, "a client cannot check"),
    ],
)
def test_an_unsupported_step_is_named(source, y, message):
    with pytest.raises(rf.UnsupportedError, match=message):
        rf.compile(source.fit(X, y), X)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (LogisticRegression(), "LogisticRegression is not fitted"),
        (xgb.XGBClassifier(), "XGBClassifier is not fitted"),
        (xgb.Booster(), "Booster is not fitted"),
        (lgb.LGBMRegressor(), "LGBMRegressor is not fitted"),
        (GridSearchCV(SVC(), {"C": [1]}), "GridSearchCV is not fitted"),
        (make_pipeline(StandardScaler().fit(X), SVC()), r"'svc' \(SVC\) is not fitted"),
        (make_pipeline(SimpleImputer(), SVC().fit(X, Y)), "'simpleimputer' .* is not fitted"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False).fit(X, Y), "refit=True"),
    ],
)
def test_an_unfitted_step_is_named(source, message):
    with pytest.raises(rf.InputError, match=message):
        rf.compile(source, X)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (None, "needs examples"),
        (X[0], "must be rows"),
        (X[:, :3], "takes 4 columns, and is given 3"),
        (ROWS["gaps"], "fails on the examples: Input X contains NaN"),
        ([[1, 2, "three", 4]], "takes numbers, but column 2 holds text"),
    ],
)
def test_bad_examples_are_named(examples, message):
    with pytest.raises(rf.InputError, match=message):
        rf.compile(LinearRegression().fit(X, Y), examples)


def test_a_program_that_differs_from_its_source_is_refused(monkeypatch):
    source, predict = LinearRegression().fit(X, Y), LinearRegression.predict
    monkeypatch.setattr(LinearRegression, "predict", lambda self, x: predict(self, x) + 0.01)
    with pytest.raises(rf.UnsupportedError, match="for the examples, the LinearRegression gives"):
        rf.compile(source, X)


def test_a_marker_for_missing_values_passes_an_encoder_that_refuses_the_unknown():
    x = np.array([[1], [2], [2], [-1], [5]])
    source = make_pipeline(
        SimpleImputer(missing_values=-1, strategy="most_frequent"), OneHotEncoder()
    ).fit(x)
    assert_agrees(rf.compile(source, x), x, source.transform(x).toarray())
