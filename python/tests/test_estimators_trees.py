"""Compiled trees pick the library's leaf on their thresholds and beside them."""

import estimator_cases as cases
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import ringfold as rf

ROWS = 10_000
EDGES = 800
QUICK = [
    *("a forest behind float32 scalers", "histograms behind a scaler"),
    *("XGBoost behind a scaler", "LightGBM with zeros"),
]


def float_columns(x):
    if isinstance(x, np.ndarray):
        return list(range(x.shape[1]))
    return [at for at, dtype in enumerate(x.dtypes) if dtype.kind == "f"]


def with_cells(x, rows, columns, values):
    """The `rows` of `x`, each with one of `values` in one of `columns`."""
    if isinstance(x, np.ndarray):
        changed = x[rows]
        changed[np.arange(len(rows)), columns] = values
        return changed
    changed = x.iloc[rows].reset_index(drop=True)
    for at in np.unique(columns):
        changed.isetitem(at, np.where(columns == at, values, changed.iloc[:, at]))
    return changed


def edges(source, x, rng):
    """Rows, columns and two neighbouring floats, between which the library changes its result.

    They are found by bisection on the library alone, so they lie behind any scalers.
    """
    places = float_columns(x)
    numbers = np.asarray(x if isinstance(x, np.ndarray) else x.iloc[:, places])
    rows, which = rng.integers(len(x), size=4 * EDGES), rng.integers(len(places), size=4 * EDGES)
    columns = np.array(places)[which]
    low, high = np.sort(np.nan_to_num(numbers[rng.integers(len(x), size=(2, len(rows))), which]), 0)

    def results(values):
        return cases.expected(source, with_cells(x, rows, columns, values)).reshape(len(rows), -1)

    kept = np.flatnonzero((results(low) != results(high)).any(1))[:EDGES]
    rows, columns, low, high = rows[kept], columns[kept], low[kept], high[kept]
    first = results(low)
    while (is_open := np.nextafter(low, high) < high).any():
        # Halving would take a thousand steps to reach the floats around 0.
        middle = np.where((low < 0) & (0 < high), 0, low / 2 + high / 2).astype(low.dtype)
        by_bits = (np.abs(low).view(f"i{low.itemsize}") >> 1) + (
            np.abs(high).view(f"i{low.itemsize}") >> 1
        )
        by_bits = by_bits.view(low.dtype) * np.sign(middle)
        middle = np.where((low < by_bits) & (by_bits < high), by_bits, middle)
        is_same = (results(middle) == first).all(1)
        low, high = (
            np.where(is_open & is_same, middle, low),
            np.where(is_open & ~is_same, middle, high),
        )
    return rows, columns, low, high


def hard_rows(source, x, takes_missing):
    rng = np.random.default_rng(1)
    rows, columns, low, high = edges(source, x, rng)
    assert len(rows) > 100
    down, up = np.array([-np.inf, np.inf], low.dtype)
    single = low.astype(np.float32)
    odd = [0.0, -0.0, 1e30, -1e30, 1e-35, -1e-35, 1e-45, -0.5, 2.5] + [np.nan] * 3 * takes_missing
    values = [
        *(low, high, np.nextafter(low, down), np.nextafter(high, up)),
        *(
            single,
            np.nextafter(single, np.float32("inf")),
            np.nextafter(single, -np.float32("inf")),
        ),
        rng.choice(odd, len(rows)),
    ]
    values = np.resize(np.concatenate(values).astype(low.dtype), ROWS)
    # Each edge comes first in the row where it decides, and then in others.
    others = rng.integers(len(x), size=ROWS - 8 * len(rows))
    return with_cells(x, np.r_[np.tile(rows, 8), others], np.resize(columns, ROWS), values)


@pytest.mark.parametrize("name", cases.slow_but(cases.TREES, QUICK))
def test_trees_are_exact_on_and_beside_their_thresholds(name):
    source, x, _ = cases.fitted(name)
    rows = hard_rows(source, x, takes_missing="boost" not in name)
    model = rf.compile(source, x, batch_size=256, tolerance=1e-4)
    np.testing.assert_allclose(model.simulate(rows), cases.expected(source, rows), 0, 1e-4)


def test_a_tree_without_a_split_gives_its_leaf():
    x = np.arange(8.0).reshape(4, 2)
    source = DecisionTreeRegressor().fit(x, np.full(4, 3.0))
    np.testing.assert_allclose(rf.compile(source, x).run(x), 3, 0, 3e-3)


@pytest.mark.parametrize("name", ["histograms of categories", "LightGBM on categories"])
def test_an_unknown_category_goes_where_the_library_sends_it(name):
    source, x, held_out = cases.fitted(name)
    towns = pd.Categorical(np.resize(["Oslo", "Porto", None, "Graz"], len(held_out)))
    rooms = pd.Categorical(np.resize([2, 7, 10], len(held_out)))
    rows = held_out.assign(town=towns, rooms=rooms)
    model = rf.compile(source, x, batch_size=64)
    expected = cases.expected(source, rows)
    np.testing.assert_allclose(model.simulate(rows), expected, 0, model.report.tolerance)


def test_xgboost_keeps_its_own_order_of_categories_and_refuses_others():
    source, x, held_out = cases.fitted("XGBoost on categories")
    model = rf.compile(source, x.assign(town=x.town.cat.reorder_categories(cases.TOWNS[::-1])))
    expected = cases.expected(source, held_out)
    np.testing.assert_allclose(model.reference(held_out.astype(object)), expected, 0, 1e-5)
    with pytest.raises(rf.RangeError, match='"town" holds a category that the model does not know'):
        model.client().encrypt(held_out.assign(town="Oslo"))
