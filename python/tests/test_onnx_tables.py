"""Models of tables as ONNX files, on the command line, against ONNX Runtime and their libraries."""

import csv
import json
import os
import subprocess

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    discriminant_analysis,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

RINGFOLD = os.environ.get("RINGFOLD_BIN", "ringfold")
LEARNING = "ai.onnx.ml"

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3)).astype("f4")
HOLED = np.where(RNG.random(X.shape) < 0.15, np.nan, X).astype("f4")
TWO = np.where(X[:, 0] + X[:, 1] + RNG.normal(0, 0.4, 90) > 0, 7, 3)
THREE = np.array(["low", "mid", "top"])[np.digitize(X[:, 0] + 0.3 * X[:, 2], [-0.5, 0.5])]
AMOUNT = X @ [1.0, 2, 3]
FRAME = pd.DataFrame(
    {
        "city": RNG.choice(["Oslo", "New York", "NA", "Lima, Peru"], 90),
        "age": 40 + 10 * HOLED[:, 0],
        "plan": RNG.choice(["basic", "gold", ""], 90),
        "rooms": RNG.integers(1, 4, 90),
        "income": HOLED[:, 1],
    }
)
CHOICE = np.where(FRAME.city == "Oslo", "stay", np.where(FRAME.age > 42, "=leave", "ask, later"))


def ringfold(*words, status=0):
    done = subprocess.run([RINGFOLD, *words], check=False, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def run(model, data, *flags, backend="clear", status=0):
    words = ["run", model, "--input", data, "--backend", backend, "--json", *flags]
    return json.loads(ringfold(*words, status=status).stdout)


def save(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def export(fitted, x, folder, **options):
    name = type(fitted).__name__
    types = [("X", FloatTensorType([None, x.shape[1]]))]
    if name.startswith("XGB"):
        return save(onnxmltools.convert_xgboost(fitted, initial_types=types), folder)
    if name.startswith("LGBM"):
        return save(onnxmltools.convert_lightgbm(fitted, initial_types=types), folder)
    return save(skl2onnx.to_onnx(fitted, x[:1], **options), folder)


def table(x, folder, name="x.csv"):
    if isinstance(x, pd.DataFrame):
        x.to_csv(folder / name, index=False)
    else:
        np.savetxt(folder / name, x, delimiter=",")
    return folder / name


def oracle(path, x):
    """ONNX Runtime's outputs, with a ZipMap as a matrix."""
    session = onnxruntime.InferenceSession(path)
    if isinstance(x, pd.DataFrame):
        types = {"tensor(float)": "f4", "tensor(int64)": "i8", "tensor(string)": object}
        feed = {own.name: x[[own.name]].to_numpy(types[own.type]) for own in session.get_inputs()}
    else:
        feed = {session.get_inputs()[0].name: x.astype("f4")}
    found = session.run(None, feed)
    return [np.array([[*row.values()] for row in it]) if type(it) is list else it for it in found]


def assert_close(found, expected, error=2e-5):
    found, expected = np.array(found, float), np.array(expected, float)
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=error * scale, rtol=0)


def assert_labels(found, expected, scores=None):
    """Only a tie among `scores` may leave a label in doubt."""
    for at, (own, right) in enumerate(zip(found, expected, strict=True)):
        is_tie = scores is not None and np.ptp(np.sort(scores[at])[-2:]) < 1e-5
        assert own == right or (own is None and is_tie), at


CLASSIFIERS = {
    "logistic": linear_model.LogisticRegression(),
    "ridge": linear_model.RidgeClassifier(),
    "linear svm": svm.LinearSVC(),
    "svm with a linear kernel": svm.SVC(kernel="linear"),
    "radial svm": svm.SVC(),
    "sigmoid svm": svm.NuSVC(kernel="sigmoid", coef0=0.2),
    "svm with probabilities": svm.SVC(kernel="poly", coef0=1, probability=True, random_state=0),
    "mlp": neural_network.MLPClassifier((4,), max_iter=30, random_state=0),
    "gaussian bayes": naive_bayes.GaussianNB(),
    "bernoulli bayes": naive_bayes.BernoulliNB(),
    "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
    "qda": discriminant_analysis.QuadraticDiscriminantAnalysis(),
    "neighbours": neighbors.KNeighborsClassifier(3),
    "manhattan neighbours": neighbors.KNeighborsClassifier(3, metric="manhattan"),
    "calibrated": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    "tree": tree.DecisionTreeClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(5, random_state=0),
    "extra trees": ensemble.ExtraTreesClassifier(5, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    "histograms": ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1, n_jobs=1),
}


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, y, tmp_path):
    fitted, x = clone(CLASSIFIERS[name]).fit(X[:60], y[:60]), X[60:]
    path = export(fitted, X, tmp_path)
    found, (labels, scores) = run(path, table(x, tmp_path)), oracle(path, x)
    # LIBSVM stops its iteration for probabilities early.
    assert_close(found["outputs"][0], scores, 0.005 if "probabilities" in name else 2e-5)
    assert found["classes"] == fitted.classes_.tolist()
    assert_labels(found["labels"], labels.ravel(), scores)
    assert_labels(found["labels"], fitted.predict(x), scores)


OTHERS = {
    "poisson": linear_model.PoissonRegressor(),
    "svr": svm.SVR(),
    "linear svr": svm.SVR(kernel="linear"),
    "neighbours": neighbors.KNeighborsRegressor(3, p=3),
    "forest": ensemble.RandomForestRegressor(5, random_state=0),
    "one leaf": tree.DecisionTreeRegressor(min_samples_split=1000),
    "xgboost": xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
    "k-means": cluster.KMeans(3, random_state=0),
    "bins": preprocessing.KBinsDiscretizer(4, encode="onehot-dense"),
    "binarizer": preprocessing.Binarizer(threshold=0.25),
    "polynomial": preprocessing.PolynomialFeatures(),
}


@pytest.mark.parametrize("name", OTHERS)
def test_regressors_and_transformers(name, tmp_path):
    fitted, x = clone(OTHERS[name]).fit(X[:60], np.abs(AMOUNT[:60])), X[60:]
    path = export(fitted, X, tmp_path)
    found = run(path, table(x, tmp_path))
    assert "labels" not in found
    assert_close(found["outputs"][0], oracle(path, x)[-1])
    method = fitted.transform if hasattr(fitted, "transform") else fitted.predict
    assert_close(found["outputs"][0], method(x))


def test_distances_as_an_operator_of_onnx_runtime(tmp_path):
    fitted = neighbors.KNeighborsRegressor(2).fit(X[:60], AMOUNT[:60])
    path = export(fitted, X, tmp_path, options={"optim": "cdist"})
    assert_close(run(path, table(X[60:], tmp_path))["outputs"][0], fitted.predict(X[60:]))


def beside_thresholds(path, unscale=lambda column, value: value, count=120):
    """Rows with NaN, and with values on the thresholds of the model or a few floats from them."""
    [node] = [own for own in onnx.load(path).graph.node if own.op_type.startswith("TreeEnsemble")]
    own = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    tests = zip(own["nodes_featureids"], own["nodes_values"], own["nodes_modes"], strict=True)
    tests = [(at, value) for at, value, mode in tests if mode != b"LEAF" and abs(value) < 1e9]
    rng = np.random.default_rng(1)
    rows = HOLED[rng.integers(len(HOLED), size=count)].astype(float)
    for row in rows:
        for at, value in (tests[pick] for pick in rng.integers(len(tests), size=4)):
            edge = np.float32(unscale(at, value))
            # Quarters of a step are no float32, and round either way.
            row[at] = float(edge) + float(np.spacing(edge)) * rng.integers(-6, 7) / 4
    return rows


TREES = {
    "forest": ensemble.RandomForestClassifier(3, max_depth=4, random_state=0),
    "histograms": ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=8),
    "xgboost": xgboost.XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1),
    "lightgbm": lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=8, verbose=-1, n_jobs=1),
    "scaled": make_pipeline(
        SimpleImputer(),
        preprocessing.StandardScaler(),
        tree.DecisionTreeRegressor(max_depth=4, random_state=0),
    ),
}


@pytest.mark.parametrize("backend", ["clear", "simulate"])
@pytest.mark.parametrize("name", TREES)
def test_trees_are_exact_on_their_thresholds(name, backend, tmp_path):
    model = clone(TREES[name])
    fitted = model.fit(HOLED, (TWO == 7).astype(int) if is_classifier(model) else AMOUNT)
    path = export(fitted, HOLED, tmp_path)
    if name == "scaled":
        rows = beside_thresholds(path, lambda at, x: x * fitted[1].scale_[at] + fitted[1].mean_[at])
    else:
        rows = beside_thresholds(path)
    found = run(path, table(rows, tmp_path), "--tolerance", "1e-4", backend=backend)
    assert_close(found["outputs"][0], oracle(path, rows)[-1], 1e-4)


def test_splits_on_categories(tmp_path):
    x = np.c_[RNG.integers(0, 8, 300), RNG.normal(size=300)].astype("f4")
    y = np.isin(x[:, 0], [1, 4, 6]) + 0.1 * x[:, 1]
    options = {"min_data_per_group": 5, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
    fitted = lightgbm.LGBMRegressor(n_estimators=2, num_leaves=4, **options)
    path = export(fitted.fit(x, y, categorical_feature=[0]), x, tmp_path)
    rows = np.r_[x[:20], [[np.nan, 0], [9, 1]]]
    for backend in "clear", "simulate":
        found = run(path, table(rows, tmp_path), "--tolerance", "1e-4", backend=backend)
        assert_close(found["outputs"][0], fitted.predict(rows), 1e-4)


def single(op_type, folder, inputs=TensorProto.FLOAT, width=2, version=3, **attributes):
    """A model of one operator of ai.onnx.ml."""
    node = helper.make_node(op_type, ["x"], ["y"], domain=LEARNING, **attributes)
    x = helper.make_tensor_value_info("x", inputs, [None, width])
    graph = helper.make_graph([node], "g", [x], [helper.make_empty_tensor_value_info("y")])
    sets = [helper.make_opsetid("", 19), helper.make_opsetid(LEARNING, version)]
    return save(helper.make_model(graph, opset_imports=sets, ir_version=9), folder)


GRID = np.array([[a, b] for a in (-1, 0, 0.5, 1, 2, np.nan) for b in (0, 1, 2, np.nan)])


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_every_mode_of_a_branch(aggregate, tmp_path):
    modes = [f"BRANCH_{own}" for own in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")] * 2
    count = len(modes)
    path = single(
        "TreeEnsembleRegressor",
        tmp_path,
        n_targets=1,
        aggregate_function=aggregate,
        base_values=[0.5],
        nodes_treeids=np.repeat(range(count), 3),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=np.repeat([0, 1], 3 * count // 2),
        nodes_modes=[own for mode in modes for own in (mode, "LEAF", "LEAF")],
        nodes_values=[1.0, 0, 0] * count,
        nodes_truenodeids=[2, 0, 0] * count,
        nodes_falsenodeids=[1, 0, 0] * count,
        nodes_missing_value_tracks_true=np.repeat([0, 1], 3 * count // 2),
        target_treeids=np.repeat(range(count), 2),
        target_nodeids=[1, 2] * count,
        target_ids=[0, 0] * count,
        target_weights=[own * 2.0**at for at in range(count) for own in (-1, 1)],
    )
    assert_close(run(path, table(GRID, tmp_path))["outputs"][0], oracle(path, GRID)[0], 1e-7)


def test_the_ensemble_of_version_five(tmp_path):
    def tensor(values, dtype="f4"):
        return numpy_helper.from_array(np.array(values, dtype))

    path = single(
        "TreeEnsemble",
        tmp_path,
        version=5,
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], "u1"),
        nodes_featureids=[0, 1, 1],
        nodes_splits=tensor([0, 1, 0]),
        membership_values=tensor([0.5, 2, np.nan, 1, np.nan]),
        nodes_missing_value_tracks_true=[1, 1, 0],
        nodes_trueleafs=[0, 1, 1],
        nodes_truenodeids=[1, 0, 3],
        nodes_falseleafs=[1, 1, 1],
        nodes_falsenodeids=[2, 1, 0],
        leaf_targetids=[0, 1, 0, 1],
        leaf_weights=tensor([1, 2, 0.25, 0.5]),
    )
    assert_close(run(path, table(GRID, tmp_path))["outputs"][0], oracle(path, GRID)[0])


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Imputer", {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": np.nan}),
        ("LabelEncoder", {"keys_floats": [0.5, np.nan, 2.0], "values_int64s": [4, 5, 6]}),
        ("OneHotEncoder", {"cats_int64s": [2, 0]}),
    ],
)
def test_encoders_of_numbers(op_type, attributes, tmp_path):
    path = single(op_type, tmp_path, version=4, **attributes)
    assert_close(run(path, table(GRID, tmp_path))["outputs"][0], oracle(path, GRID)[0])


def test_texts_in_one_input(tmp_path):
    mapped = {"cats_strings": ["b", "a"], "cats_int64s": [5, 9], "default_int64": 2}
    path = single("CategoryMapper", tmp_path, TensorProto.STRING, **mapped)
    (tmp_path / "x.csv").write_text("a;b\nc;a\nx;y\nb;\n")
    assert run(path, tmp_path / "x.csv")["outputs"] == [[[9, 5], [2, 9], [2, 2], [5, 2]]]
    (tmp_path / "x.json").write_text('{"x": [["b", null], ["?", "a"]]}')
    assert run(path, tmp_path / "x.json")["outputs"] == [[[5, 2], [2, 9]]]


def pipeline(last, unknown="ignore"):
    filled = SimpleImputer(missing_values="", strategy="most_frequent")
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["age", "income"]),
        (preprocessing.OneHotEncoder(handle_unknown=unknown), ["city"]),
        (make_pipeline(filled, preprocessing.OrdinalEncoder()), ["plan"]),
        (preprocessing.OneHotEncoder(drop="first"), ["rooms"]),
    )
    return make_pipeline(steps, last).fit(FRAME, CHOICE)


@pytest.mark.parametrize(
    "last",
    [linear_model.LogisticRegression(), tree.DecisionTreeClassifier(max_depth=3, random_state=0)],
    ids=["logistic", "tree"],
)
def test_a_frame_is_served_encrypted(last, tmp_path):
    fitted = pipeline(last)
    rows = pd.concat([FRAME[:2], FRAME[FRAME.age.isna()][:1].assign(city="Paris", plan="")])
    path, data = export(fitted, FRAME, tmp_path), table(rows[rows.columns[::-1]], tmp_path)
    assert_close(run(path, data)["outputs"][0], fitted.predict_proba(rows))

    def at(name):
        return tmp_path / name

    client, secret = at("m.client.json"), ["--secret-key", at("secret")]
    keys, examples = ["--evaluation-keys", at("keys")], table(FRAME, tmp_path, "examples.csv")
    ringfold("compile", path, "-o", at("m.rf"), "--examples", examples, "--batch-size", "4")
    path.unlink()
    ringfold("keygen", client, *secret, *keys)
    said = ringfold("encrypt", client, *secret, "--input", data, "-o", at("x.ct")).stderr
    assert 'column "city" has an unknown category in 1 row, first "Paris" on line 4' in said
    ringfold("eval", at("m.rf"), *keys, "--input", at("x.ct"), "-o", at("y.ct"))
    decrypt = ["decrypt", client, *secret, "--input", at("y.ct")]
    found = json.loads(ringfold(*decrypt, "--json", "--labels", "-o", at("y.csv")).stdout)
    assert_close(found["outputs"][0], fitted.predict_proba(rows), 1e-3)
    assert found["labels"] == fitted.predict(rows).tolist()
    written = [row for [row] in csv.reader(at("y.csv").read_text().splitlines())]
    assert written == [label.replace("=", "'=") for label in fitted.predict(rows)]
    assert f'sample 0: class "{found["labels"][0]}"' in ringfold(*decrypt).stdout
    shown = ringfold("inspect", client).stdout
    assert '"plan": one of "", "basic", "gold"; may be missing' in shown
    assert '"=leave", "ask, later", "stay"' in shown


@pytest.mark.parametrize("backend", ["clear", "simulate"])
def test_a_row_is_refused_by_its_column(backend, tmp_path):
    fitted = pipeline(linear_model.LogisticRegression(), unknown="error")
    rows = FRAME[:30].astype({"rooms": float})
    rows.loc[1, "city"], rows.loc[2, "rooms"], rows.loc[3, "rooms"] = "Paris", 9, np.nan
    words = ["run", export(fitted, FRAME, tmp_path), "--input", table(rows, tmp_path), "--json"]
    done = ringfold(*words, "--backend", backend, status=1)
    found = json.loads(done.stdout)
    assert found["refused"] == [1, 2, 3]
    assert found["labels"][:5] == [
        fitted.predict(rows[:1])[0],
        *[None] * 3,
        fitted.predict(rows[4:5])[0],
    ]
    for cause in '3: the column "city" holds a', '4: the column "rooms" is 9', '"rooms" is missing':
        assert cause in done.stderr


@pytest.mark.parametrize(
    "last", [linear_model.Ridge(), preprocessing.KBinsDiscretizer(3, encode="ordinal")]
)
def test_a_missing_value_needs_a_step_that_takes_it(last, tmp_path):
    path = export(last.fit(X, AMOUNT), X, tmp_path)
    np.save(tmp_path / "x.npy", [[0, 1, 2], [0, np.nan, 2]])
    done = ringfold("run", path, "--input", tmp_path / "x.npy", "--backend", "clear", status=1)
    assert "sample 1: refused" in done.stdout
    assert "column 1 of X is missing" in done.stderr


def test_a_label_in_doubt_is_left_empty(tmp_path):
    fitted = linear_model.LogisticRegression(fit_intercept=False).fit(X, THREE == "top")
    path, data = export(fitted, X, tmp_path), table([[2, 0, 0], [1e-4, 0, 0], [-2, 0, 0]], tmp_path)
    words = ["run", path, "--input", data, "--backend", "simulate", "--tolerance", "0.01"]
    assert "sample 1: the tolerance leaves the class in doubt" in ringfold(*words).stdout
    done = ringfold(*words, "--labels", "-o", tmp_path / "y.csv", status=1)
    assert "in doubt: 1 (line 2)" in done.stderr
    assert (tmp_path / "y.csv").read_text() == '1\n""\n0\n'
    ringfold(*words, "-o", tmp_path / "y.csv")
    assert np.loadtxt(tmp_path / "y.csv", delimiter=",").shape == (3, 2)


def test_a_lone_label_of_text_is_written_as_text(tmp_path):
    fitted = tree.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, THREE)
    model = onnx.load(export(fitted, X, tmp_path))
    del model.graph.output[1]
    words = ["run", save(model, tmp_path), "--input", table(X[:9], tmp_path)]
    for backend in "clear", "simulate":
        ringfold(*words, "--backend", backend, "-o", tmp_path / "y.csv")
        assert (tmp_path / "y.csv").read_text().split() == fitted.predict(X[:9]).tolist()


def test_a_number_may_mark_a_missing_value(tmp_path):
    x = np.nan_to_num(HOLED, nan=-999)
    fitted = make_pipeline(SimpleImputer(missing_values=-999.0), linear_model.Ridge()).fit(
        x, AMOUNT
    )
    path, data = export(fitted, x, tmp_path), table(x, tmp_path)
    found = run(path, data, "--tolerance", "1e-3", backend="simulate")
    assert_close(found["outputs"][0], fitted.predict(x), 1e-3)
