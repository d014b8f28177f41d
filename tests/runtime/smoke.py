"""A small fit of every engine beside scikit-learn's. A plain script, so that it also runs under emulation."""

import platform
import warnings

import numpy as np
from sklearn import discriminant_analysis, linear_model, svm

import separatrix
from separatrix._runtime.compile.levels import LEVEL

# Neither size is a multiple of a register's lanes, so that partial loads and stores are used.
rng = np.random.default_rng(0)
X = rng.normal(size=(2003, 7))
y = X @ rng.normal(size=7) + rng.normal(size=len(X)) > 0

ONLINE = {"loss": "log_loss", "learning_rate": "constant", "eta0": 0.01, "shuffle": False, "max_iter": 2, "tol": None}
ENGINES = {
    "Newton": (separatrix.LogisticRegression(tol=1e-12), linear_model.LogisticRegression(tol=1e-10)),
    "dual": (separatrix.SVC(tol=1e-6), svm.SVC(tol=1e-6)),
    "moments": (separatrix.LinearDiscriminantAnalysis(), discriminant_analysis.LinearDiscriminantAnalysis()),
    "online": (separatrix.SGDClassifier(**ONLINE), linear_model.SGDClassifier(**ONLINE)),
}

warnings.simplefilter("error", RuntimeWarning)
for name, models in ENGINES.items():
    found, expected = (model.fit(X, y).decision_function(X) for model in models)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3, err_msg=name)
    print(f"The {name} engine agrees on {LEVEL.name} with Python {platform.python_version()}.", flush=True)
