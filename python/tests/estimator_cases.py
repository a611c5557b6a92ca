"""Small fitted estimators of every supported kind, with the rows that they are tried on."""

import warnings
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import (
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline

FITTED, HELD_OUT = 160, 40
COUNT = FITTED + HELD_OUT
TOWNS = ["Bergen", "Graz", "Lyon", "Porto", "Turku"]


@cache
def rows_and_targets():
    """The kinds of rows by name, and the kinds of targets, which depend on all of them."""
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(COUNT, 4)) * [1, 2, 0.5, 1] + [0, 3, -1, 0]
    town = rng.choice(5, COUNT, p=[0.3, 0.3, 0.2, 0.15, 0.05])
    rooms = rng.choice([1, 2, 3, 10], COUNT)
    gaps = np.where(rng.random(plain.shape) < [0.15, 0.15, 0, 0], np.nan, plain)
    people = pd.DataFrame(
        {
            "age": gaps[:, 0] * 10 + 40,
            "town": np.where(rng.random(COUNT) < 0.1, None, np.array(TOWNS, object)[town]),
            "net pay": gaps[:, 1] * 1000,
            "rooms": rooms,
            "owner": plain[:, 3] > 0,
            "name": [f"person {at}" for at in range(COUNT)],
        }
    )
    rows = {
        "plain": plain,
        "single": plain.astype(np.float32),
        "gaps": gaps,
        "single gaps": gaps.astype(np.float32),
        "marked": np.nan_to_num(gaps, nan=-999),
        "zeros": np.nan_to_num(gaps) * (rng.random(plain.shape) < 0.8),
        "counts": np.clip(np.round(plain + [2, 0, 3, 2]), 0, 4).astype(int),
        "codes": np.c_[gaps[:, :2], np.where(people.town.isna(), np.nan, town), rooms],
        "people": people,
        "objects": people.to_numpy(),
        "categories": people.drop(columns="name").astype({"town": "category", "rooms": "category"}),
    }
    score = plain @ [1, 0.4, -1, 0.5] + np.isin(town, [1, 3]) * 1.5 - (rooms == 2)
    score = (score - score.mean()) / score.std() + rng.normal(size=COUNT) * 0.4
    targets = {
        "two": (score > 0).astype(int),
        "three": np.digitize(score, [-0.5, 0.5]),
        "words": np.array(["low", "middle", "high"])[np.digitize(score, [-0.5, 0.5])],
        "truth": score > 0,
        "real": score,
        "column": score[:, None],
        "pair": np.c_[score, plain[:, 0] - score],
        "positive": np.exp(score / 2),
        "share": 1 / (1 + np.exp(-score)),
    }
    return rows, targets


def columns(encoder=None, scaler=None, **options):
    """The usual first step for the rows "people"."""
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    numbers = make_pipeline(SimpleImputer(), scaler or preprocessing.StandardScaler())
    texts = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)
    branches = [
        ("numbers", numbers, ["age", "net pay"]),
        ("texts", texts, ["town"]),
        ("counts", preprocessing.OneHotEncoder(), ["rooms"]),
        ("flags", "passthrough", ["owner"]),
    ]
    return ColumnTransformer(branches, **options)


def logistic(*steps):
    return make_pipeline(*steps, linear_model.LogisticRegression())


def ridge(*steps):
    return make_pipeline(*steps, linear_model.Ridge())


def town(encoder):
    return ridge(make_column_transformer((encoder, ["town", "rooms"])))


def small(kind, **options):
    """A few shallow trees."""
    options = {"n_estimators": 3, "max_depth": 3, "random_state": 0} | options
    if kind.__module__.startswith("lightgbm"):
        options = {"verbose": -1, "min_child_samples": 5, "min_data_per_group": 5} | options
    if kind.__name__.startswith("Hist"):
        options["max_iter"] = options.pop("n_estimators")
    return kind(**options, **({} if kind.__module__.startswith("sklearn") else {"n_jobs": 1}))


def perceptron(kind, **options):
    options |= {"max_iter": 60, "learning_rate_init": 0.03, "random_state": 0}
    return kind(hidden_layer_sizes=(6,), **options)


def native_xgboost(**parameters):
    def fit(x, y):
        matrix = xgb.DMatrix(x, y, enable_categorical=True)
        return xgb.train({"max_depth": 3, "nthread": 1} | parameters, matrix, 3)

    return fit


def native_lightgbm(categorical="auto", **parameters):
    def fit(x, y):
        common = {"num_leaves": 6, "verbose": -1, "num_threads": 1, "min_data_per_group": 5}
        return lgb.train(common | parameters, lgb.Dataset(x, y, categorical_feature=categorical), 3)

    return fit


def stopped_early(step, **options):
    """Fitted until rows with the targets of others get worse, which is at once."""

    def fit(x, y):
        return step.fit(x, y, eval_set=[(x, 1 - y)], **options)

    return fit


def frozen(x, y):
    inner = FrozenEstimator(linear_model.LogisticRegression().fit(x, y))
    return CalibratedClassifierCV(inner).fit(x, y)


def few(step, count=12):
    return lambda x, y: step.fit(x[:count], y[:count])


def calibrated(step, method, **options):
    return CalibratedClassifierCV(step, method=method, cv=2, **options)


lm, pre, nb, da, fs = (
    linear_model,
    preprocessing,
    naive_bayes,
    discriminant_analysis,
    feature_selection,
)
HistClassifier = ensemble.HistGradientBoostingClassifier
HistRegressor = ensemble.HistGradientBoostingRegressor

# Each case has an estimator or a function that fits one, its kind of rows and its kind of targets.
LINEAR = {
    "logistic": (lm.LogisticRegression(), "plain", "truth"),
    "logistic, three classes": (lm.LogisticRegression(), "single", "words"),
    "logistic by cross-validation": (lm.LogisticRegressionCV(Cs=2, cv=2), "plain", "two"),
    "ridge classifier": (lm.RidgeClassifier(), "plain", "two"),
    "ridge classifier by cross-validation": (lm.RidgeClassifierCV(), "plain", "words"),
    "hinge descent": (lm.SGDClassifier(random_state=0), "plain", "three"),
    "logistic descent": (lm.SGDClassifier("log_loss", alpha=0.1, random_state=0), "plain", "three"),
    "perceptron": (lm.Perceptron(), "plain", "two"),
    "linear SVC": (svm.LinearSVC(), "plain", "three"),
    "linear SVR": (svm.LinearSVR(random_state=0), "plain", "real"),
    "least squares": (lm.LinearRegression(), "plain", "column"),
    "ridge, two targets": (lm.Ridge(), "plain", "pair"),
    "ridge by cross-validation": (lm.RidgeCV(), "plain", "column"),
    "lasso": (lm.Lasso(0.01), "plain", "real"),
    "elastic net by cross-validation": (lm.ElasticNetCV(cv=2), "plain", "real"),
    "lasso for several tasks": (lm.MultiTaskLasso(0.01), "plain", "pair"),
    "Bayesian ridge": (lm.BayesianRidge(), "plain", "real"),
    "Huber": (lm.HuberRegressor(), "plain", "real"),
    "RANSAC": (lm.RANSACRegressor(random_state=0), "plain", "real"),
    "descent": (lm.SGDRegressor(random_state=0), "plain", "real"),
    "Poisson": (lm.PoissonRegressor(), "plain", "positive"),
    "gamma": (lm.GammaRegressor(), "plain", "positive"),
    "Tweedie": (lm.TweedieRegressor(power=0), "plain", "real"),
    "Gaussian Bayes": (nb.GaussianNB(), "plain", "three"),
    "multinomial Bayes": (nb.MultinomialNB(), "counts", "two"),
    "complement Bayes": (nb.ComplementNB(), "counts", "three"),
    "Bernoulli Bayes": (nb.BernoulliNB(binarize=0.1), "plain", "three"),
    "categorical Bayes": (nb.CategoricalNB(min_categories=5), "counts", "three"),
    "linear discriminant": (da.LinearDiscriminantAnalysis(), "plain", "three"),
    "quadratic discriminant": (da.QuadraticDiscriminantAnalysis(), "plain", "two"),
    "PCA": (decomposition.PCA(2, whiten=True), "plain", "real"),
    "truncated SVD": (decomposition.TruncatedSVD(2), "single", "real"),
}
PIPELINES = {
    "a logistic pipeline": (logistic(columns()), "people", "words"),
    "sparse columns": (logistic(columns(sparse_threshold=1), pre.MaxAbsScaler()), "people", "two"),
    "weighted columns": (ridge(columns(transformer_weights={"texts": 0.3})), "people", "real"),
    "frames between steps": (
        make_column_transformer(
            (pre.OrdinalEncoder(encoded_missing_value=-1), ["town"]),
            (SimpleImputer(strategy="median"), make_column_selector(dtype_include="float")),
            ("drop", ["name"]),
            remainder="passthrough",
        ).set_output(transform="pandas"),
        "people",
        "real",
    ),
    "an array of objects": (
        ridge(
            make_column_transformer(
                (pre.OneHotEncoder(handle_unknown="ignore"), [1, 3]), (SimpleImputer(), [0])
            )
        ),
        "objects",
        "real",
    ),
    "a constant for missing text": (
        ridge(
            make_column_transformer(
                (SimpleImputer(strategy="constant", add_indicator=True), ["town"])
            ),
            pre.OneHotEncoder(),
        ),
        "people",
        "real",
    ),
    "a text that fills numbers too": (
        town(
            make_pipeline(
                SimpleImputer(strategy="constant", fill_value="missing"),
                pre.OneHotEncoder(handle_unknown="ignore"),
            )
        ),
        "people",
        "real",
    ),
    "a dropped category": (town(pre.OneHotEncoder(drop="first")), "people", "real"),
    "infrequent categories": (
        town(pre.OneHotEncoder(max_categories=3, handle_unknown="infrequent_if_exist")),
        "people",
        "real",
    ),
    "a number for unknown categories": (
        town(
            pre.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
            )
        ),
        "people",
        "real",
    ),
    "target encoding": (town(pre.TargetEncoder()), "people", "real"),
    "indicators": (ridge(SimpleImputer(add_indicator=True)), "gaps", "real"),
    "a marker for missing values": (ridge(SimpleImputer(missing_values=-999)), "marked", "real"),
    "a union": (
        ridge(FeatureUnion([("filled", SimpleImputer()), ("flags", MissingIndicator())])),
        "single gaps",
        "real",
    ),
    "scalers": (ridge(pre.RobustScaler(), pre.MinMaxScaler(), "passthrough"), "single", "real"),
    "monomials": (ridge(pre.StandardScaler(), pre.PolynomialFeatures(3)), "plain", "real"),
    "bins": (ridge(pre.KBinsDiscretizer(3)), "plain", "real"),
    "numbered bins": (pre.KBinsDiscretizer(3, encode="ordinal"), "single", "real"),
    "binarizer": (ridge(pre.Binarizer(threshold=0.1)), "single", "real"),
    "selection": (logistic(fs.VarianceThreshold(0.5), fs.SelectKBest(k=2)), "plain", "two"),
    "elimination": (fs.RFE(lm.LogisticRegression()), "plain", "two"),
    "discriminants as features": (logistic(da.LinearDiscriminantAnalysis()), "plain", "three"),
    "a grid search": (
        GridSearchCV(logistic(columns()), {"logisticregression__C": [0.1, 1]}, cv=2),
        "people",
        "two",
    ),
    "a random search": (
        RandomizedSearchCV(lm.Ridge(), {"alpha": [1, 2]}, n_iter=2, cv=2),
        "plain",
        "real",
    ),
    "a frozen classifier": (frozen, "plain", "two"),
    "a temperature": (calibrated(svm.LinearSVC(), "temperature", ensemble=False), "plain", "three"),
}
TREES = {
    "a decision tree": (tree.DecisionTreeClassifier(max_depth=4, random_state=0), "gaps", "words"),
    "a deep tree": (tree.DecisionTreeRegressor(random_state=0), "plain", "pair"),
    "an extra tree": (tree.ExtraTreeRegressor(max_depth=3, random_state=0), "gaps", "real"),
    "a random forest": (small(ensemble.RandomForestClassifier), "gaps", "two"),
    "extra trees": (small(ensemble.ExtraTreesRegressor), "single", "real"),
    "a forest behind columns": (
        make_pipeline(columns(), small(ensemble.RandomForestRegressor)),
        "people",
        "real",
    ),
    "a forest behind float32 scalers": (
        make_pipeline(
            SimpleImputer(),
            pre.StandardScaler(),
            pre.MinMaxScaler(),
            small(ensemble.RandomForestRegressor),
        ),
        "single gaps",
        "real",
    ),
    "boosting": (small(ensemble.GradientBoostingClassifier), "plain", "three"),
    "exponential boosting": (
        small(ensemble.GradientBoostingClassifier, loss="exponential"),
        "plain",
        "two",
    ),
    "boosted regression": (small(ensemble.GradientBoostingRegressor), "plain", "real"),
    "histograms": (small(HistClassifier), "gaps", "three"),
    "histograms of categories": (small(HistClassifier), "categories", "two"),
    "histograms behind a scaler": (
        make_pipeline(pre.RobustScaler(), small(HistRegressor, loss="poisson")),
        "gaps",
        "positive",
    ),
    "XGBoost": (small(xgb.XGBClassifier), "gaps", "two"),
    "XGBoost, three classes": (small(xgb.XGBClassifier), "plain", "three"),
    "XGBoost on categories": (
        small(xgb.XGBRegressor, enable_categorical=True, max_cat_to_onehot=1),
        "categories",
        "real",
    ),
    "XGBoost on codes": (
        small(xgb.XGBRegressor, enable_categorical=True, feature_types=[*"qqcc"]),
        "codes",
        "real",
    ),
    "XGBoost on a sparse matrix": (
        make_pipeline(columns(sparse_threshold=1), small(xgb.XGBRegressor)),
        "people",
        "real",
    ),
    "XGBoost with a marker": (small(xgb.XGBRegressor, missing=-999), "marked", "real"),
    "XGBoost behind a scaler": (
        make_pipeline(pre.StandardScaler(), small(xgb.XGBRegressor)),
        "gaps",
        "real",
    ),
    "a native XGBoost": (native_xgboost(objective="binary:logistic"), "categories", "two"),
    "LightGBM": (small(lgb.LGBMClassifier), "gaps", "words"),
    "LightGBM on categories": (small(lgb.LGBMClassifier), "categories", "two"),
    "LightGBM on codes": (native_lightgbm([2, 3]), "codes", "real"),
    "LightGBM without zeros": (small(lgb.LGBMRegressor, zero_as_missing=True), "zeros", "real"),
    "LightGBM with zeros": (small(lgb.LGBMRegressor), "zeros", "real"),
    "a native LightGBM": (native_lightgbm(objective="multiclass", num_class=3), "gaps", "three"),
}
BOOSTER_MODES = {
    "XGBoost stopped early": (
        stopped_early(small(xgb.XGBClassifier, early_stopping_rounds=1), verbose=False),
        "plain",
        "two",
    ),
    "XGBoost's dart": (small(xgb.XGBRegressor, booster="dart", rate_drop=0.5), "plain", "real"),
    "XGBoost's forest": (small(xgb.XGBRFClassifier), "plain", "three"),
    "XGBoost's linear model": (xgb.XGBRegressor(booster="gblinear", n_jobs=1), "gaps", "real"),
    "XGBoost, two targets": (small(xgb.XGBRegressor), "plain", "pair"),
    "XGBoost with vectors in leaves": (
        small(xgb.XGBRegressor, multi_strategy="multi_output_tree"),
        "plain",
        "pair",
    ),
    "XGBoost's softmax": (small(xgb.XGBClassifier, objective="multi:softmax"), "plain", "three"),
    **{
        f"XGBoost's {objective}": (native_xgboost(objective=objective), "plain", target)
        for objective, target in {
            "count:poisson": "positive",
            "reg:gamma": "positive",
            "reg:tweedie": "positive",
            "survival:cox": "positive",
            "reg:squaredlogerror": "positive",
            "reg:absoluteerror": "real",
            "reg:pseudohubererror": "real",
            "reg:logistic": "share",
            "binary:logitraw": "two",
            "rank:pairwise": "two",
        }.items()
    },
    "LightGBM stopped early": (
        stopped_early(small(lgb.LGBMClassifier), callbacks=[lgb.early_stopping(1, verbose=False)]),
        "plain",
        "two",
    ),
    "LightGBM's dart": (small(lgb.LGBMRegressor, boosting_type="dart"), "plain", "real"),
    "LightGBM's forest": (
        small(lgb.LGBMClassifier, boosting_type="rf", subsample=0.7, subsample_freq=1),
        "plain",
        "three",
    ),
    "LightGBM, one against the rest": (
        small(lgb.LGBMClassifier, objective="multiclassova", sigmoid=0.7),
        "plain",
        "three",
    ),
    **{
        f"LightGBM's {objective}": (native_lightgbm(objective=objective), "plain", target)
        for objective, target in {
            "poisson": "positive",
            "tweedie": "positive",
            "quantile": "real",
            "huber": "real",
            "binary": "two",
            "cross_entropy": "share",
            "cross_entropy_lambda": "share",
        }.items()
    },
}
# These take polynomials of some depth.
CURVED = {
    "MLP": (perceptron(neural_network.MLPClassifier), "plain", "words"),
    "MLP with tanh": (perceptron(neural_network.MLPClassifier, activation="tanh"), "plain", "two"),
    "MLP for regression": (
        perceptron(neural_network.MLPRegressor, activation="logistic"),
        "plain",
        "pair",
    ),
    "SVC": (svm.SVC(), "plain", "two"),
    "SVC with probabilities": (svm.SVC(probability=True, random_state=0), "plain", "two"),
    "SVC with a linear kernel": (svm.SVC(kernel="linear"), "plain", "two"),
    "NuSVC with a polynomial kernel": (svm.NuSVC(kernel="poly", coef0=1), "plain", "two"),
    "SVR": (svm.SVR(), "single", "real"),
    "NuSVR with a sigmoid kernel": (svm.NuSVR(kernel="sigmoid", gamma=0.02), "plain", "real"),
    "normalizer": (ridge(pre.Normalizer()), "plain", "real"),
    "a logarithm": (ridge(pre.FunctionTransformer(np.log1p)), "counts", "real"),
    "sigmoid calibration": (calibrated(svm.LinearSVC(), "sigmoid"), "plain", "two"),
}
# These compare secrets or have sharp corners, and take many seconds in a debug build.
DEEP = {
    "SVC, three classes": (svm.SVC(), "plain", "words"),
    "SVC that breaks ties": (svm.SVC(kernel="linear", break_ties=True), "plain", "three"),
    "SVC by pairs": (svm.SVC(kernel="linear", decision_function_shape="ovo"), "plain", "three"),
    "SVC with three probabilities": (
        svm.SVC(kernel="linear", probability=True, random_state=0),
        "plain",
        "three",
    ),
    "k-means": (cluster.KMeans(3, n_init=1, random_state=0), "plain", "real"),
    "distances to clusters": (ridge(cluster.KMeans(3, n_init=1, random_state=0)), "plain", "real"),
    "neighbours": (few(neighbors.KNeighborsClassifier(3)), "plain", "words"),
    "neighbours for regression": (few(neighbors.KNeighborsRegressor(2, p=1)), "plain", "real"),
    "weighted neighbours": (
        few(neighbors.KNeighborsRegressor(2, weights="distance"), 6),
        "plain",
        "real",
    ),
    "a tree behind PCA": (
        make_pipeline(decomposition.PCA(2), tree.DecisionTreeRegressor(max_depth=2)),
        "plain",
        "real",
    ),
    "Huber's classifier": (
        lm.SGDClassifier("modified_huber", alpha=0.1, random_state=0),
        "plain",
        "two",
    ),
    "Huber's classifier, three classes": (
        lm.SGDClassifier("modified_huber", alpha=1, random_state=0),
        "plain",
        "three",
    ),
    "clipping": (ridge(pre.MinMaxScaler(clip=True)), "plain", "real"),
    "the sum as a norm": (pre.Normalizer("l1"), "plain", "real"),
    "the maximum as a norm": (pre.Normalizer("max"), "plain", "real"),
    "sigmoid calibration, three classes": (
        calibrated(nb.GaussianNB(), "sigmoid"),
        "plain",
        "three",
    ),
    "isotonic calibration": (
        few(calibrated(lm.LogisticRegression(), "isotonic", ensemble=False), 30),
        "plain",
        "two",
    ),
    "a temperature for probabilities": (
        calibrated(nb.GaussianNB(), "temperature", ensemble=False),
        "plain",
        "two",
    ),
    "XGBoost's hinge": (small(xgb.XGBClassifier, objective="binary:hinge"), "plain", "two"),
    "XGBoost's classes": (native_xgboost(objective="multi:softmax", num_class=3), "plain", "three"),
    "LightGBM on roots": (native_lightgbm(reg_sqrt=True), "plain", "real"),
}
CASES = LINEAR | PIPELINES | TREES | BOOSTER_MODES | CURVED | DEEP
# A root is steep at 0, which is the distance of an example that the model was fitted on.
OPTIONS = {"weighted neighbours": {"tolerance": 0.01}}


def slow_but(names, quick):
    """`names` as parameters of a test, which are slow unless they are `quick`."""
    assert set(quick) <= set(names)
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


@cache
def fitted(name):
    """The fitted estimator of a case, the rows that it was fitted on, and held-out rows."""
    step, rows, target = CASES[name]
    x, y = (kinds[kind] for kinds, kind in zip(rows_and_targets(), (rows, target), strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return getattr(step, "fit", step)(x[:FITTED], y[:FITTED]), x[:FITTED], x[FITTED:]


def expected(source, rows):
    """What the library gives, by the first of its methods that a model stands for."""
    if isinstance(source, xgb.Booster):
        return source.predict(xgb.DMatrix(rows, enable_categorical=True))
    methods = ("predict_proba", "decision_function", "predict", "transform")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = getattr(source, next(name for name in methods if hasattr(source, name)))(rows)
    return np.asarray(results.toarray() if hasattr(results, "toarray") else results, np.float64)
