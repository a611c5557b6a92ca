"""A scikit-learn pipeline on an encrypted CSV file: a tumour's measurements, and a diagnosis.

The table has a column of text and empty cells. It needs scikit-learn and pandas, and leaves its
files in the current folder.
"""

import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ringfold as rf

data = load_breast_cancer(as_frame=True)
table = data.data.filter(like="mean").copy()
table["size"] = pd.qcut(table.pop("mean area"), 3, labels=["small", "medium", "large"]).astype(str)
table.loc[::5, "mean texture"] = np.nan
diagnoses = data.target_names[data.target]
train, test, labels, truth = train_test_split(table, diagnoses, test_size=32, random_state=0)

columns = make_column_transformer((OneHotEncoder(), ["size"]), remainder=SimpleImputer())
pipeline = make_pipeline(columns, GradientBoostingClassifier(random_state=0)).fit(train, labels)
rf.compile(pipeline, train, batch_size=32).save("tumours.rf")

# The new file has its columns in another order, and one more. They are matched by name.
new = test.sort_index(axis=1).assign(name=[f"patient {index}" for index in range(len(test))])
new.to_csv("new.csv", index=False)
command = "run tumours.rf --input new.csv --labels --output diagnoses.csv"
subprocess.run([sys.executable, "-m", "ringfold", *command.split()], check=True)

found = np.loadtxt("diagnoses.csv", str)
np.testing.assert_array_equal(found, pipeline.predict(test))
print(f"{(found == truth).sum()} of {len(truth)} diagnoses are right")
