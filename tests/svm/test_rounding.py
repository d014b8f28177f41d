"""Certificates and predictions skip double precision wherever a bound on single precision's error allows."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from separatrix._math.kernels import RBF, Laplacian, Polynomial
from separatrix._rows.kernel.builtin import BuiltInRows


@pytest.mark.parametrize("width", [128, 129, 300, 5000])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_the_bound_holds_for_wide_rows(name, width):
    rng = np.random.default_rng(0)
    # Terms of one sign and nearly one size make the errors of a long sum pile up.
    X = rng.uniform(-2, 2, size=(70, 1)) * (1 + 1e-3 * rng.random((70, width)))
    kernel, expected = {
        "rbf": (RBF(1 / width), np.exp(-cdist(X, X, "sqeuclidean") / width)),
        "laplacian": (Laplacian(1 / width), np.exp(-cdist(X, X, "cityblock") / width)),
        "poly": (Polynomial(1 / width, 1.0, 3), (X @ X.T / width + 1) ** 3),
    }[name]
    precise = BuiltInRows(X, kernel)
    rows, members = precise.working(1.0), np.arange(len(X))
    assert rows.dtype == np.float32
    found = rows.square(members, np.empty(128**2, np.float32))
    assert (np.abs(found - expected) <= rows.rounding[:, None]).all()
    np.testing.assert_allclose(precise.square(members, np.empty(128**2)), expected, rtol=1e-11, atol=1e-13)
