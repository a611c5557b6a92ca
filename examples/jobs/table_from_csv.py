"""A scikit-learn model on an encrypted CSV file: 30 measurements of a tumour, and a diagnosis.

It needs scikit-learn and skl2onnx, and leaves its files in the current folder.
"""

import csv
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def write_table(path: str, columns: dict[str, Any]) -> None:
    """A CSV file with a header."""
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


data = load_breast_cancer()
train, test, labels, truth = train_test_split(data.data, data.target, test_size=32, random_state=0)
pipeline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(C=0.05))
pipeline.fit(train, labels)
Path("tumours.onnx").write_bytes(to_onnx(pipeline, train[:1].astype("f4")).SerializeToString())

names = list(data.feature_names)
write_table("train.csv", dict(zip(names, train.T, strict=True)) | {"diagnosis": labels})
# The new file has its columns in another order, and one more. They are matched by name.
patients = [f"patient {index}" for index in range(len(test))]
write_table("new.csv", {"name": patients} | dict(sorted(zip(names, test.T, strict=True))))

command = "run tumours.onnx --examples train.csv --ignore-column diagnosis --input new.csv"
command += " --tolerance 0.01 --output probabilities.csv"
subprocess.run([sys.executable, "-m", "ringfold", *command.split()], check=True)

probabilities = np.loadtxt("probabilities.csv", delimiter=",")
np.testing.assert_allclose(probabilities, pipeline.predict_proba(test), rtol=0, atol=0.01)
print(f"{(probabilities.argmax(1) == truth).sum()} of {len(truth)} diagnoses are right")
