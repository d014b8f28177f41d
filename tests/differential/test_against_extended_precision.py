"""Certificates and closed forms on hard tables, against independent oracles in extended precision.

By default each model meets each kind of table once, at a few thousand rows or fewer. `make differential` runs them all.
"""

import itertools
import os

import numpy as np
import pytest
from differential.extended import LONG, least_objective, linear_objective, ridge_outputs, svm_objectives
from differential.hard_tables import KINDS, hard_table
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import separatrix as sx

pytestmark = pytest.mark.skipif(np.finfo(LONG).eps > 1e-18, reason="This platform has no extended precision.")
IS_WHOLE = os.environ.get("SEPARATRIX_DIFFERENTIAL") == "whole"
FOLDS = KFold(3, shuffle=True, random_state=0)

LINEAR = {  # The model, its loss, its share of the L1 penalty and the gap that it promises.
    "logistic": (sx.LogisticRegression(), "logistic", 0, 1e-6),
    "lasso": (sx.LogisticRegression(l1_ratio=1), "logistic", 1, 1e-6),
    "softmax": (sx.LogisticRegression(), "softmax", 0, 1e-6),
    "weak softmax lasso": (sx.LogisticRegression(l1_ratio=1, C=1e4), "softmax", 1, 1e-6),
    "squared hinge": (sx.LinearSVC(), "squared_hinge", 0, 1e-6),
    "squared hinge lasso": (sx.LinearSVC("l1"), "squared_hinge", 1, 1e-6),
    "hinge": (sx.LinearSVC(loss="hinge"), "hinge", 0, 1e-4),
    "tuned lasso": (sx.LogisticRegressionCV(Cs=[0.1, 10], l1_ratios=[1], cv=FOLDS), "logistic", 1, 1e-6),
    "tuned squared hinge": (sx.LinearSVCCV(Cs=[0.1, 10], cv=FOLDS), "squared_hinge", 0, 1e-6),
}
KERNEL = {
    "rbf": sx.SVC(),
    "narrow rbf": sx.SVC(gamma=0.5),
    "linear": sx.SVC(kernel="linear"),
    "cubic": sx.SVC(kernel="poly"),
    "tuned rbf": sx.SVCCV(Cs=[0.3, 3], gammas=["scale", 0.5], cv=FOLDS),
}


def on_hard_tables(names, *, most_rows=30_000):
    pairs = list(itertools.product(names, KINDS))
    if IS_WHOLE:
        sizes = [(500, 0), (500, 1), (2000, 2), (7000, 3), (most_rows, 4)]
        cases = [(*pair, *size) for pair in pairs for size in sizes]
    else:
        cases = [(*pair, 2500 if number % 5 == 0 else 500, 0) for number, pair in enumerate(pairs)]
    return pytest.mark.parametrize(("name", "kind", "n_rows", "seed"), cases)


@on_hard_tables(LINEAR)
def test_no_coefficients_beat_a_linear_models_certificate(name, kind, n_rows, seed):
    model, loss, l1_ratio, tol = LINEAR[name]
    X, y, weights = hard_table(kind, n_rows, 3 if loss == "softmax" else 2, seed)
    model = clone(model).fit(X, y, sample_weight=weights)
    problem = loss, X, y, weights * (model.C_ if hasattr(model, "C_") else model.C), l1_ratio
    coef = np.c_[model.intercept_, model.coef_].T.astype(LONG)
    primal, least = linear_objective(*problem, coef), least_objective(*problem, coef)
    assert model.certificate_.converged
    assert_allclose(model.certificate_.primal, float(primal), rtol=tol)
    assert model.certificate_.dual <= least * (1 + tol / 10)
    assert primal <= least * (1 + 1.1 * tol)


@on_hard_tables(KERNEL, most_rows=20_000)
def test_a_kernel_svms_gap_is_true(name, kind, n_rows, seed):
    X, y, weights = hard_table(kind, n_rows, 2, seed)
    model = clone(KERNEL[name]).fit(X, y, sample_weight=weights)
    primal, dual = svm_objectives(model, X, y, weights * (model.C_ if hasattr(model, "C_") else model.C))
    if model.kernel == "linear":  # Rounding the dual coefficients may cost more than the gap, so ask the primal.
        coef = np.r_[model.intercept_, model.coef_[0]].astype(LONG)[:, None]
        dual = max(dual, least_objective("hinge", X, y, weights * model.C, 0, coef))
    assert model.certificate_.converged
    assert 1 - dual / primal <= model.certificate_.gap + 1e-6


@on_hard_tables(["RidgeClassifier", "RidgeClassifierCV"])
def test_least_squares_is_exact(name, kind, n_rows, seed):
    X, y, weights = hard_table(kind, n_rows, 3, seed)
    model = getattr(sx, name)().fit(X, y, sample_weight=weights)
    exact = ridge_outputs(X, 2 * np.eye(3)[y] - 1, weights, getattr(model, "alpha_", 1.0))
    assert_allclose(model.decision_function(X), exact.astype(float), atol=1e-4)


@on_hard_tables(["LinearDiscriminantAnalysis"])
def test_fishers_direction_is_that_of_least_squares(name, kind, n_rows, seed):
    X, y, weights = hard_table(kind, n_rows, 2, seed)
    scores = getattr(sx, name)().fit(X, y, sample_weight=weights).decision_function(X)
    exact = ridge_outputs(X, 2.0 * y[:, None] - 1, weights, 1e-14)[:, 0].astype(float)
    assert np.corrcoef(scores, exact)[0, 1] > 1 - 1e-6


@on_hard_tables(["tuned lasso", "tuned squared hinge", "tuned rbf"], most_rows=10_000)
def test_a_search_scores_its_winner_as_separate_fits_do(name, kind, n_rows, seed):
    X, y, _ = hard_table(kind, n_rows, 2, seed)
    search = clone(KERNEL[name] if name in KERNEL else LINEAR[name][0]).set_params(scoring="accuracy").fit(X, y)
    separate = cross_val_score(clone(search.best_estimator_), X, y, cv=FOLDS, error_score="raise")
    assert_allclose(search.best_score_, separate.mean(), atol=0.01)
