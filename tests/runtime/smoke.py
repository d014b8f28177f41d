"""A small fit of every engine beside scikit-learn's. A plain script, so that it also runs under emulation."""

import platform
import warnings

import numpy as np
from sklearn import discriminant_analysis, linear_model, svm

import separatrix
from separatrix._runtime.compile.levels import LEVEL


def table(n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, :n_classes] + rng.normal(size=(n_rows, n_classes))).argmax(axis=1)


# No size is a multiple of a register's lanes, so that partial loads and stores are used.
NARROW = table(2003, 7, 2)
WIDE = table(2403, 83, 2)
MANY_CLASSES = table(2003, 67, 11)

ONLINE = {"loss": "log_loss", "learning_rate": "constant", "eta0": 0.01, "shuffle": False, "max_iter": 2, "tol": None}
EXACT_LOGISTIC = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
FITS = {
    "Newton": (separatrix.LogisticRegression(tol=1e-12), EXACT_LOGISTIC, NARROW),
    "Newton, many classes": (separatrix.LogisticRegression(tol=1e-12), EXACT_LOGISTIC, MANY_CLASSES),
    "Dual": (separatrix.SVC(tol=1e-6), svm.SVC(tol=1e-6), NARROW),
    "Dual, wide rows": (separatrix.SVC(tol=5e-4), svm.SVC(tol=1e-5), WIDE),
    "Moments": (separatrix.LinearDiscriminantAnalysis(), discriminant_analysis.LinearDiscriminantAnalysis(), NARROW),
    "Online": (separatrix.SGDClassifier(**ONLINE), linear_model.SGDClassifier(**ONLINE), NARROW),
}

warnings.simplefilter("error", RuntimeWarning)
for name, (*models, (X, y)) in FITS.items():
    found, expected = (model.fit(X, y).decision_function(X[:303]) for model in models)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3, err_msg=name)
    print(f"{name}: agrees on {LEVEL.name} with Python {platform.python_version()}.", flush=True)
