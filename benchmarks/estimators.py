"""Compiles pipelines and trees with their libraries' default settings, and measures them.

Each is fitted on three quarters of a data set of scikit-learn, and runs encrypted on held-out rows,
with a client made from its file. The server's time for a row is the median after a first run, in
reference seconds (see `real_sizes.py`). It exits with status 1 if a result is wrong or a goal is
missed. With `--concrete-python`, Concrete ML and Ringfold also take turns on XGBoost.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from comparison.install import LIBRARIES
from comparison.turns import ONE_THREAD, Worker
from real_sizes import reference_factor

os.environ |= ONE_THREAD

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier

import ringfold as rf

CACHE = Path.home() / ".cache" / "ringfold-peers"
LEAST_SPEED_UP = 50
ROUNDS = 3


class Case(NamedTuple):
    """An estimator, its data, and the most that each figure may be."""

    make: Callable[[], Any]
    data: str
    goals: dict[str, float]
    batch: int = 1


def logistic() -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    texts = make_column_selector(dtype_exclude="number")
    columns = make_column_transformer((OneHotEncoder(), texts), remainder=numbers)
    return make_pipeline(columns, LogisticRegression())


def scaled(kind: Callable[..., Any], **settings: int) -> Callable[[], Any]:
    return lambda: make_pipeline(StandardScaler(), kind(**settings))


def forest() -> Any:
    return RandomForestClassifier(random_state=0)


SIZES = {"keys_mb": 50.0, "request_mb": 5.0}
BATCH_SIZES = {"keys_mb": 50.0, "request_mb": 0.5}
SECOND = {"server_s": 1.0}
CASES = {
    "logistic": Case(logistic, "mixed", {"server_s": 0.01}),
    "xgboost": Case(XGBClassifier, "breast_cancer", {"server_s": 0.5} | SIZES),
    "forest": Case(forest, "breast_cancer", SECOND | SIZES),
    "xgboost-1000": Case(XGBClassifier, "breast_cancer", {"server_s": 0.05} | BATCH_SIZES, 1000),
    "forest-1000": Case(forest, "breast_cancer", {"server_s": 0.1} | BATCH_SIZES, 1000),
    "glm": Case(PoissonRegressor, "diabetes", {"server_s": 0.01}),
    "svr": Case(SVR, "diabetes", SECOND),
    "lightgbm-diabetes": Case(lambda: LGBMRegressor(verbose=-1), "diabetes", SECOND),
    "neighbours": Case(scaled(KNeighborsClassifier), "wine", {}),
} | {
    f"{name}-{data}": Case(make, data, goals)
    for data in ("breast_cancer", "wine", "digits")
    for name, make, goals in [
        ("mlp", scaled(MLPClassifier, random_state=0), {"server_s": 0.5}),
        ("svc", scaled(SVC), SECOND),
        ("boosting", lambda: GradientBoostingClassifier(random_state=0), SECOND),
        ("lightgbm", lambda: LGBMClassifier(verbose=-1), SECOND),
    ]
}


def data_set(name: str) -> tuple[Any, Any]:
    """`mixed` is the breast-cancer data with five columns as text, and a tenth of the rest missing."""
    load = getattr(datasets, "load_breast_cancer" if name == "mixed" else f"load_{name}")
    rows, targets = load(return_X_y=True, as_frame=name == "mixed")
    if name == "mixed":
        names = rows.columns[:5]
        texts = {own: pd.qcut(rows[own], 4, labels=[*"abcd"]).astype(str) for own in names}
        rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1).assign(**texts)
    return rows, targets


class Deployment:
    """The client and the server of a case."""

    def __init__(self, case: Case) -> None:
        rows, held_out, targets, _ = train_test_split(*data_set(case.data), random_state=0)
        self._held_out, self._batch, self._next = held_out, case.batch, 0
        source = case.make().fit(rows, targets)
        methods = ("predict_proba", "decision_function", "predict")
        self._expected = next(getattr(source, own) for own in methods if hasattr(source, own))
        start = time.process_time()
        model = rf.compile(source, rows, batch_size=case.batch)
        self.compile_seconds, self.report = time.process_time() - start, model.report
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.rf"))
            self._client = rf.load_client(Path(folder, "model.client.json"))
        self._server = model.server(self._client.evaluation_keys)
        self.error, self.refused = 0.0, 0
        self.run()

    def run(self) -> float:
        """The server's seconds for each of the next held-out rows."""
        chosen = np.arange(self._next, self._next + self._batch) % len(self._held_out)
        rows, self._next = self._held_out.take(chosen, axis=0), self._next + self._batch
        request = self._client.encrypt(rows)
        start = time.process_time()
        reply = self._server.run(request)
        seconds = time.process_time() - start
        try:
            error = np.abs(self._client.decrypt(reply) - self._expected(rows)).max()
            self.error = max(self.error, error)
        except rf.RangeError as refusal:
            self.refused += len(refusal.samples)
        return seconds / self._batch


def measure(case: Case, runs: int, seal: Worker) -> dict[str, float]:
    own = Deployment(case)
    seconds = [reference_factor(seal) * own.run() for _ in range(runs if case.batch == 1 else 1)]
    return {
        "log_n": own.report.log_n,
        "levels": own.report.levels,
        "compile_s": own.compile_seconds,
        "server_s": statistics.median(seconds),
        "keys_mb": own.report.key_bytes / 1e6,
        "request_mb": own.report.request_bytes / case.batch / 1e6,
        "refused": own.refused,
        "error": own.error,
        "tolerance": own.report.tolerance,
    }


def beside_concrete(python: str, runs: int) -> dict[str, float]:
    """Each side's lowest time in processor seconds, of rounds in turn."""
    own, ours, theirs = Deployment(CASES["xgboost"]), [], []
    with Worker("Concrete ML", python, "concrete_side.py") as peer:
        peer.wait_until_ready()
        for _ in range(ROUNDS):
            peer.ask()
            theirs.append(peer.answer()[0]["ms"] / 1e3)
            ours.append(statistics.median(own.run() for _ in range(runs)))
    figures = {"concrete_s": min(theirs), "ringfold_s": min(ours)}
    return figures | {"speed_up": min(theirs) / min(ours), "error": own.error, **peer.about}


def show(name: str, figures: dict[str, float]) -> None:
    print(name, *(f"{key}={value:.4g}" for key, value in figures.items()), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--runs", type=int, default=5, help="rows that are timed")
    parser.add_argument("--seal-python", help="an interpreter that has seal-python")
    parser.add_argument("--concrete-python", help="an interpreter that has concrete-ml")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    misses = []
    python = options.seal_python or LIBRARIES.python(CACHE)
    with Worker("SEAL", python, "seal_side.py", 14, 7, 40) as seal:
        seal.wait_until_ready()
        for name in options.cases or CASES:
            figures = measure(CASES[name], options.runs, seal)
            show(name, figures)
            goals = CASES[name].goals | {"error": figures["tolerance"]}
            passed = [key for key, most in goals.items() if not figures[key] <= most]
            misses += [f"{name}: {key} passes {goals[key]}" for key in passed]
    if options.concrete_python:
        figures = beside_concrete(options.concrete_python, options.runs)
        show("concrete", figures)
        if figures["speed_up"] < LEAST_SPEED_UP:
            misses.append(f"concrete: speed_up is under {LEAST_SPEED_UP}")
    print(*misses, sep="\n", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
