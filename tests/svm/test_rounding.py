"""Certificates and predictions rest on bounds on the rounding error of kernel values."""

import numpy as np
import pytest
import scipy.sparse as sp
from svm.oracle import assert_certified, dense, gram

from separatrix import SVC
from separatrix._math.kernels import KERNELS
from separatrix._rows.kernel.builtin import BuiltInRows, FixedPointRows

CONVEX = ["rbf", "laplacian", "chi2", "poly"]


def long_gram(name, gamma, A, B):
    a, b = A.astype(np.longdouble)[:, None], B.astype(np.longdouble)
    if name == "poly":
        return (gamma * (a * b).sum(axis=2) + 1) ** 3
    terms = np.abs(a - b) if name == "laplacian" else (a - b) ** 2
    return np.exp(-gamma * (terms / np.where(a + b > 0, a + b, 1) if name == "chi2" else terms).sum(axis=2))


def assert_within_bound(rows, expected):
    members = np.arange(len(expected))
    found = rows.square(members, np.empty(128**2, rows.dtype))
    assert (np.abs(found - expected) <= np.outer(rows.rounding, rows.magnitudes)).all()
    assert (np.abs(expected) <= np.outer(rows.magnitudes, rows.magnitudes) * (1 + 1e-12)).all()
    weights = np.cos(members)
    errors = rows.product_errors(members, weights, members)
    assert (np.abs(rows.product(members, weights, members) - expected @ weights) <= errors).all()


@pytest.mark.parametrize("width", [129, 1000])
@pytest.mark.parametrize("name", CONVEX)
def test_the_bound_holds_for_wide_rows(name, width):
    rng = np.random.default_rng(0)
    # Terms of one sign and nearly one size make the errors of a long sum pile up.
    X = rng.uniform(-2 * (name != "chi2"), 2, size=(40, 1)) * (1 + 1e-3 * rng.random((40, width)))
    precise = BuiltInRows(X, KERNELS[name](1 / width, 1.0, 3))
    assert precise.working(1.0).dtype == np.float32
    for rows in precise, precise.working(1.0):
        assert_within_bound(rows, long_gram(name, 1 / width, X, X))


@pytest.mark.parametrize("width", [67, 256, 1001])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_the_bound_holds_in_fixed_point(name, width):
    rng = np.random.default_rng(0)
    # Equal entries all round the same way, and fill a strip's sum to its limit. One large entry coarsens the rest.
    X = rng.uniform(-2, 2, size=(60, 1)) * np.ones(width)
    X[20:] += rng.normal(size=(40, width))
    X[50:, 5] = 20
    rows = FixedPointRows(BuiltInRows(X, KERNELS[name](1 / width, 1.0, 3)))
    assert rows.move < 1e-3
    assert_within_bound(rows, long_gram(name, 1 / width, X, X))


def rare_large_values(count, size):
    """Three ordinary columns. Each row also has one of a hundred rare ones, with a value near `size`."""
    rng = np.random.default_rng(0)
    X = np.zeros((count, 300))
    X[:, :3] = rng.normal(size=(count, 3))
    rare = rng.integers(3, 103, count)
    X[np.arange(count), rare] = np.round(size * rng.uniform(0.5, 1, 300))[rare] + rng.integers(2, size=count)
    X[::3, 200] = rng.random(len(X[::3])) * (rng.random(len(X[::3])) < 0.2)
    X[::7, 3:103] /= size
    return X, (X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=count) > 0).astype(int)


@pytest.mark.parametrize("size", [30, 1e8, 1e15])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_bound_is_small_however_far_out_the_rows_lie(size, container):
    X = rare_large_values(90, size)[0]
    rows, expected = BuiltInRows(container(X), KERNELS["rbf"](0.5, 0.0, 0)), long_gram("rbf", 0.5, X, X)
    assert_within_bound(rows, expected)
    assert rows.rounding.max() < 1e-10


@pytest.mark.parametrize("name", CONVEX)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_extended_sums_are_more_accurate_than_a_double_can_be(name, container):
    rng = np.random.default_rng(0)
    X, weights, members = rng.poisson(1.0, (30, 5)) * rng.random((30, 5)), rng.normal(size=30), np.arange(30)
    found = BuiltInRows(container(X), KERNELS[name](0.3, 1.0, 3)).extended_product(members, weights, members)
    gram = long_gram(name, 0.3, X, X)
    assert (np.abs(found - gram @ weights) <= 30 * np.finfo(np.longdouble).eps * gram @ np.abs(weights)).all()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_large_values_in_many_rare_columns_leave_the_certificate_and_the_scores_true(container):
    X, y = rare_large_values(700, 1e8)
    model = SVC(gamma=0.5).fit(container(X), y)
    assert model.certificate_.converged
    assert_certified(model, X, y)
    expected = gram(model, X, X[model.support_]) @ dense(model.dual_coef_)[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(container(X)), expected, atol=1e-10)
