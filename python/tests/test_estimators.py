"""Every kind of estimator agrees with its library on held-out rows."""

import estimator_cases as cases
import numpy as np
import pytest
from deployed import assert_right
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ringfold as rf
from ringfold import _core
from ringfold.estimators import translate
from ringfold.tables import Table

QUICK = [
    *cases.LINEAR,
    *cases.PIPELINES,
    *("a random forest", "boosting", "histograms of categories", "XGBoost on categories"),
    *("LightGBM", "XGBoost's count:poisson", "MLP with tanh", "SVC with probabilities"),
    *("NuSVC with a polynomial kernel", "NuSVR with a sigmoid kernel", "sigmoid calibration"),
]


def assert_labels(labels, source, rows, tolerance):
    """A label is the library's, or else it is refused since the best scores are too near."""
    expected = source.predict(rows)
    try:
        np.testing.assert_array_equal(labels(), expected)
    except rf.RangeError as doubt:
        scores = cases.expected(source, rows)[doubt.samples]
        leads = np.abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores))[:, -1]
        assert 0 < len(leads) < len(rows) and leads.max() <= 4 * tolerance
        kept = np.delete(np.arange(len(rows)), doubt.samples)
        np.testing.assert_array_equal(doubt.results[kept], expected[kept])


@pytest.mark.parametrize("name", cases.CASES)
def test_the_program_is_the_estimator(name):
    source, x, held_out = cases.fitted(name)
    compilation = translate(source, x).compilation
    table, reference = Table.from_json(compilation._table), _core.Reference(compilation)
    found = np.array([reference.run([row])[0] for row in table.numbers(held_out)])
    expected = cases.expected(source, held_out)
    assert found.shape == expected.shape
    # XGBoost sums its leaves in float32.
    is_single = "XGBoost" in name or "single" in cases.CASES[name][1]
    np.testing.assert_allclose(found, expected, 0, (1e-5 if is_single else 1e-9) + table.slack)


@pytest.mark.parametrize("name", cases.slow_but(cases.CASES, QUICK))
def test_an_estimator_agrees_under_encryption(name):
    source, x, held_out = cases.fitted(name)
    model = rf.compile(source, x, **cases.OPTIONS.get(name, {}))
    rows = held_out[: 1 if name in cases.DEEP else 8 if model.report.log_n < 14 else 2]
    client = model.client()
    reply = model.server(client.evaluation_keys).run(client.encrypt(rows))
    found, expected = client.decrypt(reply), cases.expected(source, rows)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, 0, model.report.tolerance)

    for method in ("predict", "predict_proba", "classes_"):
        assert hasattr(model, method) == hasattr(source, method)
    if hasattr(source, "classes_"):
        np.testing.assert_array_equal(client.classes_, source.classes_, strict=True)
        assert_labels(lambda: client.labels(reply), source, rows, model.report.tolerance)


def test_a_kernel_holds_for_distances_of_a_wide_range():
    # Standardized, a pixel that is rarely inked is far from every support vector.
    x, y = load_digits(n_class=4, return_X_y=True)
    source = make_pipeline(StandardScaler(), SVC()).fit(x[:300], y[:300])
    model = rf.compile(source, x[:300])
    found, expected = model.simulate(x[:5]), source.decision_function(x[:5])
    np.testing.assert_allclose(found, expected, 0, model.report.tolerance)


def test_a_wide_relu_is_one_series_in_a_small_ring():
    x, held_out, y, _ = train_test_split(*load_digits(return_X_y=True), random_state=0)
    source = make_pipeline(StandardScaler(), MLPClassifier(random_state=0)).fit(x, y)
    model = rf.compile(source, x)
    assert "a filtered series" in str(model.explain())
    assert model.report.log_n == 15
    least_sure = source.predict_proba(held_out).max(1).argsort()[:2]
    assert_right(model, source.predict_proba, held_out[least_sure])


@pytest.mark.parametrize(
    "name",
    ["SVC, three classes", "SVC that breaks ties", "SVC by pairs", "SVC with three probabilities"]
    + ["neighbours", "k-means"],
)
def test_labels_that_are_not_the_best_score_follow_the_library(name):
    source, x, held_out = cases.fitted(name)
    labels = rf.compile(source, x).predict(held_out, backend="clear")
    np.testing.assert_array_equal(labels, source.predict(held_out), strict=True)


@pytest.mark.parametrize(
    ("name", "tail"),
    [("a logistic pipeline", "softmax"), ("logistic", "sigmoid"), ("Poisson", "exp")],
)
def test_the_client_takes_the_last_function(name, tail):
    source, x, _ = cases.fitted(name)
    model = rf.compile(source, x)
    assert tail in model.explain().epilogue
    assert model.report.levels == 1
