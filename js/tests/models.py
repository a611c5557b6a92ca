"""Compiles the models that the JavaScript tests serve, into the folder that it is given.

Beside each `NAME.rf` is `NAME.json`, with some samples and what the source gives for them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ringfold as rf

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits"
FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.uniform(-1, 1, (40, 3))
# A page must show this as it is.
MARKUP = "<img src=x id=injected>"


def save(name, model, **expected):
    model.save(FOLDER / f"{name}.rf")
    (FOLDER / f"{name}.json").write_text(json.dumps(expected, default=np.ndarray.tolist))
    return model


def digits():
    rows = np.loadtxt(DIGITS / "test.csv", delimiter=",")
    model = rf.compile(DIGITS / "model.mlir", rows)
    save("digits", model, samples=rows[:5], results=model.reference(rows[:5]))


def tables():
    table = pd.DataFrame(
        {
            "plan": RANDOM.choice(["free", "paid", MARKUP], 200),
            "years": RANDOM.uniform(0, 10, 200).round(1),
            f"calls {MARKUP}": RANDOM.integers(0, 20, 200).astype(float),
        }
    )
    score = table.years - 5 + 4 * (table.plan == "paid") + RANDOM.normal(0, 1, 200)
    table.loc[::4, "years"] = np.nan
    churn, some = np.where(score > 0, "stays", f"leaves {MARKUP}"), table[:8]
    samples = json.loads(some.to_json(orient="records"))

    def fitted(last, targets, unknown="error"):
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        plans = OneHotEncoder(handle_unknown=unknown)
        columns = make_column_transformer((plans, ["plan"]), remainder=numbers)
        return make_pipeline(columns, last).fit(table, targets)

    trees = GradientBoostingClassifier(n_estimators=3, max_depth=2, learning_rate=1, random_state=0)
    for name, last in {"churn": LogisticRegression(), "trees": trees}.items():
        source = fitted(last, churn)
        results, labels = source.predict_proba(some), source.predict(some)
        model = rf.compile(source, table, batch_size=8)
        save(name, model, samples=samples, results=results, labels=labels)

    source = fitted(LogisticRegression(C=1e-4), np.arange(200) % 2)
    save("doubt", rf.compile(source, table, tolerance=0.05), samples=samples)

    source, new = fitted(LinearRegression(), score, "ignore"), some.assign(plan="unheard of")
    samples = json.loads(new.to_json(orient="records"))
    save("score", rf.compile(source, table), samples=samples, results=source.predict(new))


def blanks():
    table = pd.DataFrame({"colour": ["red", "blue", np.nan] * 10})
    steps = SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")
    source = make_pipeline(*steps, LogisticRegression()).fit(table, [0, 0, 1] * 10)
    samples = json.loads(table[:3].to_json(orient="records"))
    save(
        "blanks",
        rf.compile(source, table),
        samples=samples,
        results=source.predict_proba(table[:3]),
    )


def guarded():
    def gap(x):
        return np.tanh(x @ np.array([[100.0], [-100.0]])), x * 0.5

    # The two columns are near one another, so (0.9, -0.9) is in bounds and far outside the fit.
    rows = RANDOM.uniform(-1, 1, (64, 1)) + RANDOM.uniform(-1, 1, (64, 2)) / 200
    pipeline = rf.default_pipeline().without("cut-client-parts")
    model = rf.compile(gap, rows, tolerance=0.01, pipeline=pipeline)
    save("guarded", model, samples=rows[:2], results=[*zip(*gap(rows[:2]), strict=True)])


def arithmetic():
    save("squares", rf.compile(lambda x: x * x, ROWS, tolerance=0.01, batch_size=4))
    save("named", rf.compile(lambda x: {"twice": 2 * x, "less": x - 1}, ROWS, tolerance=0.01))
    save("cubes", rf.compile(lambda x: x * x * x, ROWS, tolerance=0.01))
    flooding = rf.Flooding(statistical_bits=20, decryptions=2)
    save("flooded", rf.compile(lambda x: x * x, ROWS, tolerance=0.01, flooding=flooding))
    weak = rf.Parameters.insecure(log_n=8, levels=5, scale_bits=40)
    save("weak", rf.compile(lambda x: x * x, ROWS, tolerance=0.01, parameters=weak))


def distances():
    inputs = {"x": rf.encrypted(shape=(4,)), "centre": rf.message(slots=4)}
    ranges = {"x": (0, 9), "centre": (0, 9)}
    model = rf.compile(
        lambda x, centre: np.sum((x - centre) ** 2), inputs=inputs, ranges=ranges, tolerance=0.01
    )
    save("distance", model)


FOLDER.mkdir(parents=True, exist_ok=True)
for make in digits, tables, blanks, guarded, arithmetic, distances:
    make()
