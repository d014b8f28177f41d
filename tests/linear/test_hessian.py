"""The Hessian in some of a softmax's coefficients, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from separatrix._math.losses import Softmax
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.sparse import Sparse

N_ROWS, N_COLUMNS, N_CLASSES = 200, 40, 7


@pytest.mark.parametrize("call_cost", [0.0, np.inf], ids=["pair by pair", "in a batch"])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("store", [Dense.of, lambda X: Sparse.of(sp.csr_matrix(X))], ids=["dense", "sparse"])
def test_each_class_may_have_columns_of_its_own_or_none(store, has_intercept, call_cost):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (N_ROWS, N_COLUMNS)) * (rng.random((N_ROWS, N_COLUMNS)) < 0.3)
    weights = rng.uniform(1, 5, N_ROWS)
    coef = rng.normal(size=(N_CLASSES, N_COLUMNS + 1)) / 5
    coef[:, -1] *= has_intercept
    chosen = rng.random(coef.shape) < 0.15
    chosen[[0, 3, 4]] = False
    chosen[1:, -1] = has_intercept
    given = chosen.copy()
    rows = LocalRows(store(X), np.arange(N_ROWS) % N_CLASSES, weights, has_intercept=has_intercept)
    rows.costs = replace(rows.costs, call=call_cost)
    rows.evaluate(Softmax(), coef)

    p = softmax(X @ coef[:, :-1].T + coef[:, -1], axis=1)
    curvatures = p[:, :, None] * (np.eye(N_CLASSES) - p[:, None])
    Z = np.c_[X - rows.centre, np.ones(N_ROWS)]
    whole = np.einsum("i,ikm,ia,ib->kamb", weights, curvatures, Z, Z, optimize=True)
    np.testing.assert_allclose(rows.hessian(given), whole[chosen][:, chosen], atol=1e-10)
    np.testing.assert_array_equal(given, chosen)
