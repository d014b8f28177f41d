import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from separatrix._rows.open import open_rows


def expected_scatter(X, y, weights, form):
    scatters = [np.cov(X[y == k].T, aweights=weights[y == k], bias=True) * weights[y == k].sum() for k in range(3)]
    scatters = np.reshape(scatters, (3, X.shape[1], X.shape[1]))
    return {"separate": scatters, "pooled": scatters.sum(axis=0), "diagonal": scatters.diagonal(0, 1, 2)}[form]


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("form", ["diagonal", "pooled", "separate"])
@pytest.mark.parametrize(("n", "d", "density"), [(40, 1, 1), (3000, 37, 1), (3000, 130, 0.05), (900, 97, 0.2)])
def test_moments_are_accurate_far_from_the_origin_and_merge(n, d, density, form, store):
    rng = np.random.default_rng(d)
    X = np.round(rng.normal(size=(n, d)) * 64) / 64 * (rng.random((n, d)) < density)
    y, weights, offset = rng.integers(3, size=n), rng.integers(4, size=n) / 2, np.eye(d)[0] * 2.0**30

    def moments(rows):
        return open_rows(store(X[rows] + offset), "cpu").moments(y[rows], weights[rows], 3).moments(form)

    early = (np.arange(n) < n // 3) & (y > 0)
    for found in (moments(slice(None)), moments(early).merge(moments(~early))):
        assert_allclose(found.scatter, expected_scatter(X, y, weights, form), rtol=1e-6, atol=1e-4)
        means = [np.average(X[y == k], axis=0, weights=weights[y == k]) for k in range(3)]
        assert_allclose(found.means - offset, means, atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_constant_column_has_no_variance_at_all(store):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.full(500, 0.1), rng.normal(size=500)])
    X[0], weights = 1e12, np.append(0, rng.random(499))
    rows = open_rows(store(X), "cpu").moments(rng.integers(3, size=500), weights, 3)
    assert rows.moments("pooled").variance()[0] == 0


def test_moments_do_not_depend_on_the_number_of_threads(blobs):
    X, y = blobs(20_000, 40)
    rows = open_rows(X, "cpu").moments(y, np.ones(len(y)), 3)
    with threadpool_limits(1):
        alone = rows.moments("separate").scatter
    assert_array_equal(rows.moments("separate").scatter, alone)
