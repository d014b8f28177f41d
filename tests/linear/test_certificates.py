import warnings
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import LOSSES, MANY_CLASSES, estimator, objective, optimum, table
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

PROBLEMS = [
    (loss, l1_ratio)
    for loss in LOSSES
    for l1_ratio in ([0] if loss == "crammer_singer" else [0, 1] if loss.endswith("hinge") else [0, 0.4, 1])
]


def classes_for(loss):
    return 3 if loss in MANY_CLASSES else 2


def assert_bounds_hold_wherever_it_stops(loss, X, y, C, l1_ratio, weights):
    best = optimum(loss, X, y, C, l1_ratio, weights)
    for max_iter in (0, 1, 2, 4, 8, -1):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model = estimator(loss, l1_ratio, C=C, max_iter=max_iter).fit(X, y, weights)
        proof = model.certificate_
        assert proof.primal == pytest.approx(objective(loss, X, y, model.coef_, model.intercept_, C, l1_ratio, weights))
        assert proof.dual <= best * (1 + 1e-11)
        assert proof.gap == pytest.approx(1 - proof.dual / proof.primal, abs=1e-12)
        assert proof.converged != bool(caught)
    assert proof.gap < 1e-8
    assert proof.primal == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("draw", range(3))
@pytest.mark.parametrize(("loss", "l1_ratio"), PROBLEMS)
def test_gap_bounds_the_error_wherever_the_solver_stops(loss, l1_ratio, draw):
    rng = np.random.default_rng(draw)
    X, y = table(draw, 24, n_classes=classes_for(loss))
    assert_bounds_hold_wherever_it_stops(loss, X, y, 10.0 ** (draw - 1), l1_ratio, 10 ** rng.uniform(-1, 1, len(y)))


@pytest.mark.parametrize("loss", ["logistic", "softmax", "probit", "cloglog"])
def test_gap_bounds_the_error_without_a_penalty(loss):
    X, y = table(0, 60, n_classes=classes_for(loss), noise=2)
    assert_bounds_hold_wherever_it_stops(loss, X, y, np.inf, 0, np.linspace(0.5, 2, len(y)))


def hard_table(kind, n_classes):
    rng = np.random.default_rng(0)
    if kind == "wide":
        return table(0, 60, 600, n_classes, noise=8)
    if kind == "wide sparse":
        return sp.random_array((300, 2000), density=0.02, format="csr", rng=rng) / 3, np.arange(300) % n_classes
    X, y = table(1, 1500, 8, n_classes, noise=2)
    if kind == "raw":
        return X * 10.0 ** np.arange(-3, 5) + [0, 0, 2000, 0, 0, 0, 0, 1.7e9], y
    if kind == "dependent":
        return np.column_stack([X, X[:, 0], np.eye(4)[rng.integers(4, size=len(y))], 0 * y, 0 * y + 5]), y
    return X * np.abs(rng.standard_cauchy(X.shape)), np.where(np.arange(len(y)) < 30, y, 0)


@pytest.mark.parametrize("kind", ["wide", "wide sparse", "raw", "dependent", "rare and heavy-tailed"])
@pytest.mark.parametrize(("loss", "l1_ratio"), PROBLEMS)
def test_awkward_tables_end_certified(loss, l1_ratio, kind):
    X, y = hard_table(kind, classes_for(loss))
    model = estimator(loss, l1_ratio).fit(X, y)
    value = objective(loss, X, y, model.coef_, model.intercept_, 1.0, l1_ratio)
    assert model.certificate_.converged
    assert model.certificate_.primal == pytest.approx(value, rel=1e-7)


@pytest.mark.parametrize("C", [1e-8, 1e6])
@pytest.mark.parametrize("kind", ["wide", "wide sparse", "raw", "dependent"])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge", "squared_hinge", "crammer_singer"])
def test_extreme_C_ends_certified(loss, kind, C):
    assert estimator(loss, C=C).fit(*hard_table(kind, classes_for(loss))).certificate_.converged


@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge", "squared_hinge", "crammer_singer"])
def test_dual_ascent_and_newton_bound_each_other(loss):
    X, y = hard_table("wide sparse", classes_for(loss))
    basis = np.linalg.qr(X.toarray().T)[0]  # The same problem, in 300 dense columns.
    sparse, dense = (estimator(loss).fit(A, y).certificate_ for A in (X, X @ basis))
    assert max(sparse.dual, dense.dual) <= min(sparse.primal, dense.primal) * (1 + 1e-12)


def test_a_tall_table_of_mostly_zeros_reaches_the_optimum():
    rng = np.random.default_rng(0)
    X = np.eye(30)[rng.integers(30, size=60_000)]
    y = rng.random(len(X)) < X @ np.linspace(0.1, 0.8, 30)
    model = estimator("logistic", C=np.inf).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(np.eye(30))[:, 1], y @ X / X.sum(axis=0), atol=1e-6)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("outlier", [1, 30])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (1, 1), (np.inf, 0)])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "probit", "cloglog"])
def test_the_gap_of_a_larger_fit_bounds_its_error(loss, C, l1_ratio, outlier, tol):
    """Only tiny problems are finished to rounding error, so these end on the bound of second order."""
    X, y = table(2, 4000, 2, classes_for(loss), noise=1.5)
    X[0] *= outlier
    proof = estimator(loss, l1_ratio, C=C, tol=tol).fit(X, y).certificate_
    assert proof.dual <= _larger_optimum(loss, C, l1_ratio, outlier) * (1 + 1e-12)
    assert proof.gap <= tol


@cache
def _larger_optimum(loss, C, l1_ratio, outlier):
    X, y = table(2, 4000, 2, classes_for(loss), noise=1.5)
    X[0] *= outlier
    return optimum(loss, X, y, C, l1_ratio)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_far_fewer_rows_than_columns_reach_scikit_learns_optimum(n_classes, fit_intercept):
    X, y = table(0, 30, 700, n_classes, noise=8)
    X, y, weights = np.vstack([X, X[:4]]) + 3, np.append(y, y[1:5]), np.arange(34) % 3
    ours = estimator("logistic", fit_intercept=fit_intercept, tol=1e-10).fit(X, y, weights)
    theirs = LogisticRegression(fit_intercept=fit_intercept, solver="newton-cg", tol=1e-10).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_correlated_columns_beyond_a_hessians_reach_end_at_scikit_learns_optimum():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(900, 5))
    X, y = hidden @ rng.normal(size=(5, 1500)) + rng.normal(size=(900, 1500)), hidden[:, 0] > rng.normal(size=900)
    proof = estimator("logistic", C=0.01).fit(X, y).certificate_
    theirs = LogisticRegression(C=0.01, solver="newton-cg", tol=1e-9).fit(X, y)
    best = objective("logistic", X, y, theirs.coef_, theirs.intercept_, 0.01)
    assert proof.dual <= best
    assert proof.primal == pytest.approx(best, rel=1e-6)
