"""A small fitted model of every kind that a model file can hold."""

from functools import cache

import numpy as np
import polars as pl
import scipy.sparse as sp
import scipy.stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix
from separatrix._store.declarations import DECLARATIONS

CLASSIFIERS = [name for name, declaration in DECLARATIONS.items() if "classes_" in declaration.fields]

# Small whole numbers suit every model, and arithmetic gives the same ones on every machine.
X = (np.arange(1, 241).reshape(60, 4) ** 3 % 251 % 5).astype(float)
TABLE = pl.DataFrame(
    {
        "id": range(60),
        "size": [f"{value} €" if value else "n/a" for value in X[:, 0]],
        "day": [f"2024-02-{10 + value:.0f}" for value in X[:, 1]],
        "city": [["Köln", "KÖLN", "Graz", "Bern", None][int(value)] for value in X[:, 2]],
    }
)

# The name's first word is the class. Its last may choose the data.
VARIANTS = {name + suffix: {} for name in CLASSIFIERS for suffix in ("", " binary")} | {
    "SVC sparse": {"kernel": "poly", "coef0": 1.0},
    "SVC linear": {"kernel": "linear"},
    "SVC linear binary": {"kernel": "linear"},
    "NuSVC linear sparse": {"kernel": "linear"},
    "SVC precomputed": {"kernel": "precomputed"},
    "SVC probability": {"probability": True, "class_weight": {0: 2.0}},
    "SVR": {},
    "NuSVR linear sparse": {"kernel": "linear"},
    "OneClassSVM": {},
    "LinearSVR": {},
    "LogisticRegression weighted": {"penalty_weights": np.array([0, 1, 2, 0.5]), "l1_ratio": 1.0},
    "SVC chi2": {"kernel": "chi2"},
    "LinearSVC no intercept": {"fit_intercept": False, "loss": "hinge"},
    "LogisticRegression unpenalised binary": {"C": np.inf},
    "BinaryRegression link": {"link": scipy.stats.t(3, scale=2.0)},
    "RidgeClassifier no intercept": {"fit_intercept": False},
    "RidgeClassifierCV results": {"store_cv_results": True},
    "LinearDiscriminantAnalysis priors": {"priors": [0.0, 0.4, 0.6], "n_components": 1},
    "NaiveBayes discrete": {"families": ["categorical", "poisson", "multinomial", "multinomial"]},
    "NaiveBayes positive": {"families": {0: "gamma", 1: "lognormal", (2, 3): "exponential"}},
    "SGDClassifier averaged": {"average": True, "loss": "log_loss", "random_state": 0},
    "NaiveBayes bits": {"families": "bernoulli"},
}
LEADING_STEPS = {
    "SVC table": [separatrix.TableEncoder(max_categories=2), StandardScaler()],
    "LogisticRegression table": [separatrix.TableEncoder(encoding="reference", sparse_output=True)],
    "LogisticRegression table formula": [
        separatrix.TableEncoder(formula="poly(size, 2) + log(day):cut(size, [2]) + city", text=["city"])
    ],
    "NaiveBayes table": [separatrix.TableEncoder(encoding="codes", scale=False)],
    "SVC projected": [separatrix.LinearDiscriminantAnalysis(n_components=1)],
}
VARIANTS |= {name: {} for name in LEADING_STEPS}


def labels(n_classes):
    order = np.argsort(X @ [1.0, -0.7, 0.3, 0.1] + np.arange(60) % 7 / 3, kind="stable")
    return np.argsort(order) * n_classes // 60


def rows_for(name):
    special = {"sparse": sp.csr_matrix(X), "precomputed": X @ X.T, "positive": X + 1, "bits": X % 2}
    return TABLE if "table" in name else special.get(name.split()[-1], X)


@cache
def fitted(name):
    model = getattr(separatrix, name.split()[0])(**VARIANTS[name])
    tags = model.__sklearn_tags__().classifier_tags
    two_classes = "binary" in name or not (tags and tags.multi_class)
    model = make_pipeline(*map(clone, LEADING_STEPS[name]), model) if name in LEADING_STEPS else model
    return model.fit(rows_for(name), labels(2 if two_classes else 3)), rows_for(name)


def outputs(model, rows):
    methods = ["predict", "predict_proba", "decision_function", "transform"]
    return {method: getattr(model, method)(rows) for method in methods if hasattr(model, method)}
