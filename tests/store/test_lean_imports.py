"""Loading a model and predicting imports no more than the model needs."""

import subprocess
import sys

import numpy as np

import separatrix as sx

PROGRAM = """
import sys, numpy, separatrix
for path in sys.argv[1:]:
    separatrix.load(path).predict(numpy.ones((1, 2)))
print(*sys.modules)
"""
UNNEEDED = "polars", *(f"separatrix._solvers.{engine}." for engine in ("dual", "newton", "inference"))


def test_a_model_of_arrays_needs_neither_polars_nor_a_solver(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    models = sx.LogisticRegression(), sx.LinearSVC(), sx.SVC(), sx.GaussianNB()
    for number, model in enumerate(models):
        sx.save(model.fit(X, X[:, 0] > 0), tmp_path / str(number))
    imported = subprocess.check_output([sys.executable, "-c", PROGRAM, *tmp_path.iterdir()], text=True).split()
    assert "separatrix._store.model_file" in imported
    assert not [name for name in imported if name.startswith(UNNEEDED)]
