import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import LOSSES, MANY_CLASSES, estimator, objective, optimum, table
from sklearn.exceptions import ConvergenceWarning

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
