"""The source as its own library runs it: its examples, its results, and the rows that it refuses."""

import importlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringfold.capture.values import Array
from ringfold.columns import in_order, is_frame, names_of
from ringfold.errors import InputError
from ringfold.tables import cell_array, is_missing

_METHODS = ("predict_proba", "decision_function", "predict")


def method_of(source: object) -> str:
    """The method whose result the model gives."""
    return next((name for name in _METHODS if hasattr(source, name)), "transform")


def _is_native_xgboost(source: object) -> bool:
    return hasattr(source, "inplace_predict")


def call(source: Any, method: str, rows: Any) -> Any:
    """What the library gives for `rows`, as a dense array."""
    if _is_native_xgboost(source):
        matrix = importlib.import_module("xgboost").DMatrix(rows, enable_categorical=True)
        return source.predict(matrix)
    results = getattr(source, method)(rows.copy())
    return results.toarray() if hasattr(results, "toarray") else np.asarray(results)


def results_or_none(source: Any, method: str, rows: Any) -> Array | None:
    """As `call`, but None if the library refuses the rows."""
    try:
        return np.asarray(call(source, method, rows), np.float64)
    # XGBoost's own error is a ValueError, and a category out of range is an IndexError.
    except (IndexError, TypeError, ValueError):
        return None


def _fitted_names(source: Any) -> list[str] | None:
    if _is_native_xgboost(source):
        names = source.feature_names
    elif hasattr(source, "model_to_string"):
        names = source.feature_name()
    else:
        names = getattr(source, "feature_names_in_", None)
    # LightGBM makes up names, and both boosters make texts of a frame's positions.
    if names is None or all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names)):
        return None
    return [str(name) for name in names]


def examples_of(source: Any, examples: Any) -> Any:
    """`examples` as a pandas frame or an array, with the source's columns in its order."""
    if examples is None or isinstance(examples, str) or hasattr(examples, "__fspath__"):
        raise InputError(
            f"a {type(source).__name__} needs examples: a data frame or an array of rows "
            "like those that it was fitted on"
        )
    names = _fitted_names(source)
    if is_frame(examples) and not hasattr(examples, "iloc"):
        examples = _frame({name: np.asarray(examples[name]) for name in examples.columns})
    if not is_frame(examples):
        examples = cell_array(in_order(examples, names) if names else examples)
    if examples.ndim != 2 or not all(examples.shape):
        raise InputError(f"the examples have the shape {examples.shape}, and must be rows")
    if names is None:
        return examples
    if "" in names:
        raise InputError(f"column {names.index('')} has no name, so none can be matched; name it")
    if given := names_of(examples):
        # LightGBM writes an underscore for each space.
        spelled = {re.sub(r"\s", "_", name): name for name in given}
        names = [name if name in given else spelled.get(name, name) for name in names]
        return in_order(examples, names).set_axis(names, axis=1)
    if examples.shape[1] != len(names):
        raise InputError(
            f"the {type(source).__name__} takes {len(names)} columns, "
            f"and the examples have {examples.shape[1]}"
        )
    if is_frame(examples):
        return examples.set_axis(names, axis=1)
    return _frame(dict(zip(names, examples.T, strict=True)))


def _frame(columns: Any) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise InputError("compiling an estimator with named columns needs pandas") from None
    return pandas.DataFrame(columns).infer_objects()


def rows_at(examples: Any, positions: Any) -> Any:
    """Some rows of a frame or of an array."""
    if is_frame(examples):
        return examples.iloc[positions].reset_index(drop=True)
    return examples[positions]


def varied(examples: Any, column: int, values: Sequence[Any]) -> Any:
    """The first example with each of `values` in `column`, in a type that holds them."""
    rows = rows_at(examples, [0] * len(values))
    is_text = any(isinstance(each, str | None) for each in values)
    dtype = rows.dtypes.iloc[column] if is_frame(rows) else rows.dtype
    if dtype.name == "category":
        present = [each for each in values if not is_missing(each)]
        if not is_text:
            present = np.array(present).astype(np.asarray(dtype.categories).dtype).tolist()
        new = [each for each in present if each not in dtype.categories]
        empty = rows.iloc[:, column].cat.add_categories(new) if new else rows.iloc[:, column]
        rows.isetitem(column, type(empty)(values, dtype=object).astype(empty.dtype))
        return rows
    if is_text or dtype.kind not in "biuf":
        dtype = object
    elif dtype != np.float32:
        # Beside float32, the library takes a narrow integer as that too.
        has_singles = is_frame(rows) and any(own == np.float32 for own in rows.dtypes)
        is_narrow = has_singles and isinstance(dtype, np.dtype) and dtype.itemsize <= 2
        dtype = np.float32 if is_narrow else np.float64
    if is_frame(rows):
        rows.isetitem(column, type(rows.iloc[:, column])(values, dtype=dtype))
    else:
        rows = rows.astype(dtype)
        rows[:, column] = values
    return rows
