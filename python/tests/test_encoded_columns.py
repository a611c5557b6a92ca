"""What a table decides on single cells is exact, whatever its batch, its width and its numbers."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from deployed import apart, assert_right
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import ringfold as rf
from ringfold import _core


def compiled(build, examples, columns=None, **options):
    """`build` takes the row, and a function that applies an operation to values and to arrays."""
    builder, width = _core.TensorBuilder(), examples.shape[1]
    row = builder.input("x", "encrypted", [width])
    builder.set_table(json.dumps({"columns": columns or [{"takes_missing": True}] * width}))

    def apply(name, *operands, **attributes):
        values = [
            own
            if isinstance(own, _core.TensorValue)
            else builder.constant("c", np.array(own, "f8"))
            for own in operands
        ]
        return builder.apply({"op": name, **attributes}, values)

    return rf.compile(builder.finish([build(row, apply)]), examples, **options)


def random_trees(random, width, trees, splits, dtype):
    """Each split hangs on a random free branch, so that trees are of all shapes."""
    nodes, roots, free = [], [], []
    for _ in range(trees):
        roots.append(len(nodes))
        branches = []
        for _ in range(splits):
            if branches:
                parent, side = branches.pop(random.integers(len(branches)))
                nodes[parent][side] = len(nodes)
            branches += [(len(nodes), 2), (len(nodes), 3)]
            threshold = dtype(random.normal() * 10.0 ** random.integers(-3, 4))
            nodes.append([random.integers(width), float(threshold), 0, 0, random.integers(2)])
        free += branches
    for leaf, (parent, side) in enumerate(free):
        nodes[parent][side] = -1 - leaf
    return roots, np.array(nodes), random.choice([-2.0, -1, 1, 2], (len(free), 2))


def walked(rows, roots, nodes, leaves):
    def leaf(row, at):
        while at >= 0:
            feature, threshold, left, right, missing = nodes[at]
            value = row[int(feature)]
            at = int(left if (missing if np.isnan(value) else value <= threshold) else right)
        return leaves[-1 - at]

    return np.array([sum(leaf(row, root) for root in roots) for row in rows])


@pytest.mark.parametrize(
    ("width", "trees", "splits", "dtype", "batch"),
    [
        (1, 1, 1, np.float32, 1),
        (3, 40, 12, np.float32, 1),
        (5, 20, 9, np.float64, 4),
        (20, 60, 20, np.float32, 16),
        (2, 30, 10, np.float64, 128),
        (300, 10, 15, np.float32, 2),
        (7, 4, 6, np.float32, 1024),
    ],
)
def test_random_trees_reach_their_leaves(width, trees, splits, dtype, batch):
    random = np.random.default_rng(width)
    tables = random_trees(random, width, trees, splits, dtype)

    def build(row, apply):
        row = apply("round_single", row) if dtype is np.float32 else row
        return apply("tree_ensemble", row, *tables)

    model = compiled(build, random.normal(size=(8, width)), tolerance=0.25, batch_size=batch)
    rows = np.empty((24, width), dtype)
    for column in range(width):
        own = tables[1][tables[1][:, 0] == column, 1].astype(dtype)
        beside = [np.nextafter(own, dtype(way)) for way in (-np.inf, np.inf)]
        odd = [np.nan, 0.0, -0.0, 3e38, -3e38, np.inf, -np.inf]
        rows[:, column] = random.choice(np.concatenate([own, *beside, odd]), len(rows))
    expected = walked(rows.astype("f8"), *tables)
    np.testing.assert_allclose(model.simulate(rows), expected, 0, 0.25)
    if batch in (1, 4):
        np.testing.assert_allclose(apart(model, rows[:batch]), expected[:batch], 0, 0.25)


def test_a_path_may_test_a_hundred_columns():
    count = 100
    nodes = np.array([[at, 0, -1 - at, at + 1, 0] for at in range(count)], "f8")
    nodes[-1, 3] = -1 - count
    tables = [0], nodes, np.arange(count + 1.0)[:, None]
    rows = (np.arange(count) != np.array([[0], [57], [99], [100]])).astype("f8")
    model = compiled(lambda row, apply: apply("tree_ensemble", row, *tables), rows)
    assert model.report.levels == 14
    assert model.inputs[0].bounds == (-np.inf, np.inf)
    np.testing.assert_allclose(model.simulate(rows).ravel(), [0, 57, 99, 100], 0, 0.1)


@pytest.mark.parametrize(
    ("marker", "dtype"), [(-999, "f8"), (1e20, "f8"), (-9999999, "f4"), (-999.9, "f4"), (0, "f8")]
)
def test_a_marker_of_any_size_is_filled_without_digits(marker, dtype):
    x = np.random.default_rng(0).normal(5, 1, (200, 2)).astype(dtype)
    targets, x[::7, 0] = x.sum(1), marker
    steps = SimpleImputer(missing_values=marker), StandardScaler(), Ridge()
    source = make_pipeline(*steps).fit(x, targets)
    model = rf.compile(source, x)
    assert model.report.levels == 1
    assert_right(model, source.predict, np.array([[5, marker], [marker, 4], [6, 6]], dtype))
    # A file or a list spells the marker in float64.
    expected = source.predict(np.array([[marker, 4]], dtype))
    np.testing.assert_allclose(apart(model, [[marker, 4]]), expected, 0, model.report.tolerance)


def test_numbers_far_from_zero_keep_their_offsets_and_their_narrow_pieces():
    start = 1.7e9 + 60
    examples = start + np.random.default_rng(0).uniform(-1000, 1000, (100, 1))

    def build(row, apply):
        own = apply("round_single", apply("replace_nan", apply("subtract", row, [start])))
        inside = apply("multiply", apply("greater", own, [0]), apply("greater", [300], own))
        return apply("concatenate", own, apply("where", inside, [0], own))

    found = compiled(build, examples).simulate(start + np.array([[10], [250], [500], [np.nan]]))
    np.testing.assert_allclose(found, [[10, 0], [250, 0], [500, 500], [0, 0]], 0, 1)


@pytest.mark.parametrize(
    ("build", "columns", "cause"),
    [
        (lambda x, apply: apply("is_nan", apply("log", apply("sum", x))), None, "several columns"),
        (lambda x, apply: apply("equal", x, [1]), [{"numbers": [1, 1]}] * 2, "a category twice"),
        (
            lambda x, apply: apply("tree_ensemble", x, [0, 0], [[0, 0, -1, -1, 0]], [[1]]),
            None,
            "twice",
        ),
        (
            lambda x, apply: apply("tree_ensemble", x, [0], [[0, 0, 0, -1, 0]], [[1]]),
            None,
            "damaged",
        ),
    ],
)
def test_what_has_no_exact_form_is_refused(build, columns, cause):
    with pytest.raises(rf.Error, match=cause):
        compiled(build, np.array([[1.0, 2], [3, 4]]), columns)


def test_a_missing_value_that_would_reach_the_server_is_refused():
    model = compiled(lambda x, apply: apply("add", x, [1]), np.array([[1.0, 2], [3, 4]]))
    with pytest.raises(rf.RangeError, match="column 1 of x is missing"):
        model.client().encrypt(np.array([[1, np.nan]]))


def test_trees_that_give_their_examples_nothing_take_a_tolerance_from_their_leaves():
    x = np.random.default_rng(0).normal(size=(200, 3))
    targets = np.where(x[:, 0] > 1.5, 1000 + 100 * x[:, 1], 0)
    source = DecisionTreeRegressor().fit(x, targets)
    model = rf.compile(source, x[targets == 0][:10])
    assert 0.5 <= model.report.tolerance <= 1.5
    assert_right(model, source.predict, x[targets > 0][:1])


def test_categories_of_float32_and_of_booleans_with_none_need_only_flags():
    rows = {"dose": np.float32([0.1, 0.2, 0.3] * 10), "smoker": [True, False, None] * 10}
    x = pd.DataFrame(rows)
    steps = OneHotEncoder(handle_unknown="ignore"), Ridge(1e-6)
    source = make_pipeline(*steps).fit(x, [1, 2, 5] * 10)
    model = rf.compile(source, x)
    assert model.report.levels == 1
    found = apart(model, [[0.1, True], [0.3, None]])
    np.testing.assert_allclose(found, [1, 5], 0, model.report.tolerance)


def test_an_empty_cell_of_text_is_missing_and_not_an_unknown_category(tmp_path):
    x = pd.DataFrame({"kind": [np.nan, "x", "x", "y"] * 30, "size": 1.0})
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((make_pipeline(*steps), ["kind"]), remainder="passthrough")
    source = make_pipeline(columns, Ridge(1e-6)).fit(x, [10, 1, 1, -5] * 30)
    rf.compile(source, x).save(tmp_path / "model.rf")
    x[:4].to_csv(tmp_path / "rows.csv", index=False)
    command = "-m ringfold run model.rf --input rows.csv --output found.npy"
    subprocess.run([sys.executable, *command.split()], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), [4, 4, 4, -5], 0, 0.005)


def test_a_column_without_a_name_is_refused_where_the_others_have_one():
    x = pd.DataFrame(np.eye(3), columns=["a", "", "b"])
    with pytest.raises(rf.InputError, match="column 1 has no name"):
        rf.compile(Ridge().fit(x, [1, 2, 3]), x)


def test_a_mean_that_an_encoder_learns_is_no_category_of_the_client(tmp_path):
    x = np.random.default_rng(0).integers(0, 4, (200, 1)).astype("f8")
    targets, x[::7] = x[:, 0] ** 2, np.nan
    source = make_pipeline(SimpleImputer(), OneHotEncoder(), Ridge()).fit(x, targets)
    model = rf.compile(source, x)
    model.save(tmp_path / "model.rf")
    table = json.loads((tmp_path / "model.client.json").read_text())["table"]
    assert table["columns"][0]["numbers"] == [0, 1, 2, 3]
    assert_right(model, source.predict, np.array([[np.nan], [2]]))


@pytest.mark.parametrize(("own", "other"), [("float64", "float32"), ("float32", "float64")])
def test_rows_that_the_source_would_round_otherwise_are_refused(own, other):
    x = np.random.default_rng(0).normal(5, 2, (100, 2)).round(1).astype(own)
    source = make_pipeline(StandardScaler(), XGBRegressor(n_estimators=2)).fit(x, x[:, 0])
    model = rf.Model.from_bytes(rf.compile(source, x).to_bytes())
    with pytest.raises(rf.InputError, match=f"column 0 is {other}.* convert it to {own}"):
        model.simulate(x[:1].astype(other))
    found = model.simulate(x[:8].tolist())
    np.testing.assert_allclose(found, source.predict(x[:8]), 0, model.report.tolerance)


def test_a_logarithm_before_trees_is_exact_in_float64_and_otherwise_refused():
    x = np.random.default_rng(0).integers(1, 200, (100, 2)) / 10
    source = make_pipeline(FunctionTransformer(np.log1p), XGBRegressor(n_estimators=2))
    model = rf.compile(source.fit(x, x[:, 0]), x[:8], batch_size=32)
    np.testing.assert_allclose(model.simulate(x), source.predict(x), 0, model.report.tolerance)
    for dtype in ("float32", "uint8"):
        with pytest.raises(rf.UnsupportedError, match=r"xgbregressor.*as float64"):
            rf.compile(source.fit(x.astype(dtype), x[:, 0]), x.astype(dtype))


def test_float32_beside_a_narrow_integer_is_scaled_as_float32():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"f": random.normal(5, 2, 400).round(1), "s": random.integers(0, 20, 400)})
    x = x.astype({"f": "float32", "s": "int16"})
    source = make_pipeline(StandardScaler(), XGBRegressor(n_estimators=4))
    model = rf.compile(source.fit(x, random.normal(size=400)), x, batch_size=64)
    np.testing.assert_allclose(model.simulate(x), source.predict(x), 0, model.report.tolerance)


def test_only_a_tie_for_the_last_neighbour_is_refused():
    points = np.array([[0.1], [0.1], [0.5], [2.3], [2.9], [4.2]])
    source = KNeighborsClassifier(3).fit(points, [0, 1, 1, 0, 0, 1])
    model = rf.compile(source, np.linspace(0, 4, 40)[:, None], gap=0.01)
    np.testing.assert_allclose(model.simulate([[0.15]]), [[1 / 3, 2 / 3]], 0, 1e-3)
    with pytest.raises(rf.RangeError):
        model.simulate([[1.2]])
