"""Columns that are nearly dependent or huge. tests/differential checks many more of them in extended precision."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import calls, estimator, table

import separatrix as sx


@pytest.mark.parametrize(("unit", "spread"), [(1e3, 100), (1e6, 1e3), (1e9, 1e5)])
@pytest.mark.parametrize(
    ("loss", "l1_ratio", "C"),
    [("logistic", 0, 1e3), ("logistic", 1, 1e3), ("probit", 0, np.inf), ("hinge", 0, 1e3), ("squared_hinge", 1, 1e3)],
)
def test_a_small_difference_of_timestamps_is_kept(loss, l1_ratio, C, unit, spread):
    X, harmless, y = calls(unit, spread)
    proof = estimator(loss, l1_ratio, C=C).fit(X, y).certificate_
    # The penalty is next to nothing in either form.
    best = estimator(loss, l1_ratio, C=1e6 * C).fit(harmless, y).certificate_.primal / (1 if np.isinf(C) else 1e6)
    assert proof.converged
    assert proof.dual <= best * (1 + 1e-5)
    assert proof.primal == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("first", range(50, 130, 3))
def test_a_hinge_keeps_a_difference_that_is_the_same_in_all_rows_on_the_margin(first):
    X, _, y = calls(1e9, 3e4)
    assert estimator("hinge", 0, C=1e3).fit(X[first:], y[first:]).certificate_.converged


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_huge_values_in_rows_that_a_sample_would_miss(loss, convert):
    X, y = table(0, 2000, 3, noise=2)
    rng = np.random.default_rng(0)
    rare = (rng.random((2000, 4)) < 0.004) * np.round(10 ** rng.uniform(6, 12, (2000, 4)))
    assert estimator(loss).fit(convert(np.column_stack([X, rare])), y).certificate_.converged


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_timestamps_beside_more_columns_than_a_hessian_could_hold(loss):
    X, _, y = calls(1e3, 100)
    words = sp.random_array((len(y), 5000), density=0.002, rng=0)
    rotated = np.column_stack([X @ [1, 1] - 3.4e12, X @ [-1, 1]]) / np.sqrt(2)
    proof, best = (estimator(loss).fit(sp.hstack([A, words], format="csr"), y).certificate_ for A in (X, rotated))
    assert proof.converged
    assert proof.primal == pytest.approx(best.primal, rel=2e-6)


def test_a_hard_margin_in_a_small_difference_is_found():
    X, harmless, _ = calls(1e3, 100)
    y = harmless[:, 1] > 0.7
    assert sx.LinearSVC(C=np.inf).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.LinearSVC()], ids=repr)
def test_empty_columns_change_nothing(model):
    X, y = table(0, 60, 5, 3, noise=2)
    places = np.array([3, 500, 70_000, 70_001, 2**17 - 1])
    hashed = sp.csr_array((X.ravel(), np.tile(places, 60), np.arange(0, 301, 5)), (60, 2**17))
    expected = model.fit(X, y).coef_
    np.testing.assert_allclose(model.fit(hashed, y).coef_[:, places], expected, atol=1e-8)
    assert np.count_nonzero(model.coef_) == expected.size
