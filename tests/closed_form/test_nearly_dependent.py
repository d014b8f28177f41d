"""A direction that double precision can resolve is never dropped, and rounding error is never taken for one."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import separatrix as sx

LDA, QDA = sx.LinearDiscriminantAnalysis, sx.QuadraticDiscriminantAnalysis
AFFINE_INVARIANT = [LDA(), QDA(), sx.RidgeClassifier(alpha=0)]


def calls(unit, count=2000):
    """Start and end times, and the same table with the start in years and the duration in place of the end."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=count)
    start = np.round(unit * (1.7e9 + np.sort(rng.uniform(0, 3e7, count))))
    duration = np.round(rng.gamma(2 + 3 * y, 100))
    other = rng.normal(size=count) + y / 2
    return np.c_[start, other, start + duration], np.c_[(start / unit - 1.7e9) / 3e7, other, duration], y


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


@pytest.mark.parametrize("model", AFFINE_INVARIANT, ids=repr)
@pytest.mark.parametrize("unit", [1, 1e3, 1e5])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_start_and_end_give_the_model_of_the_duration(model, unit, store):
    X, tidy, y = calls(unit)
    expected = outputs(clone(model).fit(tidy, y), tidy)
    assert_allclose(outputs(clone(model).fit(store(X), y), X), expected, atol=3e-8 * unit + 1e-6)


@pytest.mark.parametrize("model", AFFINE_INVARIANT, ids=repr)
@pytest.mark.parametrize("size", [2, 500])
def test_batches_and_the_model_file_keep_the_duration(model, size, tmp_path):
    X, tidy, y = calls(1e3, count=4 * size + 100)
    streamed = clone(model)
    for batch in np.split(np.arange(len(y)), size * np.arange(1, 5)):
        sx.save(streamed.partial_fit(X[batch], y[batch], classes=[0, 1, 2]), tmp_path / "a.model")
        streamed = sx.load(tmp_path / "a.model")
    assert_allclose(outputs(streamed, X), outputs(clone(model).fit(tidy, y), tidy), atol=1e-4)


@pytest.mark.parametrize("model", [sx.RidgeClassifier(30.0), sx.RidgeClassifierCV([30.0])], ids=repr)
def test_the_penalised_solution_is_that_of_extended_precision(model):
    mpmath = pytest.importorskip("mpmath")
    X, _, y = calls(1e3, count=200)
    with mpmath.workdps(60):
        A = mpmath.matrix(np.c_[X, np.ones(len(y))].tolist())
        exact = mpmath.lu_solve(
            A.T * A + mpmath.diag([30, 30, 30, 0]), A.T * mpmath.matrix((2.0 * (y > 0) - 1).tolist())
        )
    assert_allclose(model.fit(X, y > 0).coef_, [float(value) for value in exact[:3]], rtol=1e-5)


@pytest.mark.parametrize("model", AFFINE_INVARIANT, ids=repr)
def test_a_total_that_differs_from_its_parts_by_rounding_adds_nothing(model):
    rng = np.random.default_rng(0)
    y = np.arange(200_000) % 2
    parts = rng.integers(3, size=(len(y), 3)) * 0.1 + 0.01 * y[:, None] + [0, 7, 1000]
    X = np.c_[parts, parts.sum(axis=1)]
    assert_allclose(outputs(clone(model).fit(X, y), X), outputs(clone(model).fit(parts, y), parts), atol=1e-5)


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_a_duration_that_is_constant_in_a_class_decides(kind):
    X, _, y = calls(1e3)
    X[:, 2] = X[:, 0] + 100 * y
    assert kind().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_a_far_class_does_not_blur_two_near_ones(kind):
    y = np.arange(900) % 3
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.array([[0, 0], [8, 0], [1e6, 0]])[y]
    assert kind().fit(X, y).score(X, y) > 0.99
