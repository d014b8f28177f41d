"""A sparse matrix with many entries, as an svmlight file of dense data gives, is read in dense blocks or whole."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import separatrix as sx
from separatrix._math.losses import Logistic
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.hessian import own_pairs
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.protocol import Sampling
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.storage import training_storage

MODELS = [
    sx.LogisticRegression(C=0.1, tol=1e-12),
    sx.LogisticRegression(C=0.1, l1_ratio=1, tol=1e-12),
    sx.LinearSVC(C=0.01, tol=1e-12),
    sx.RidgeClassifier(),
    sx.LinearDiscriminantAnalysis(),
    sx.QuadraticDiscriminantAnalysis(reg_param=0.1),
    sx.SVC(tol=1e-7),
    sx.SGDClassifier("log_loss", max_iter=2, tol=None, random_state=0, alpha=1.0),
]


def table(density, shape=(750, 280)):
    random = np.random.default_rng(0)
    X = random.normal(size=shape) * (random.random(shape) < density)
    y = np.digitize(X[:, 1:30].sum(axis=1) + random.normal(size=len(X)), [-1, 1])
    X[:, 0] = 50 + random.normal(size=len(X))
    X[5:, -9:] = 0
    return X, y, random.integers(3, size=len(X))


@pytest.mark.parametrize("density", [0.4, 1.0])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_model_is_that_of_the_dense_rows(model, density):
    X, y, weights = table(density)
    expected = clone(model).fit(X, y, sample_weight=weights).decision_function(X)
    found = clone(model).fit(sp.csr_array(X), y, sample_weight=weights).decision_function(sp.csr_array(X))
    assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("density", "storage"), [(0.6, Sparse), (0.8, Dense)])
def test_a_dense_copy_is_made_only_if_it_is_smaller_than_the_input(density, storage):
    assert isinstance(training_storage(sp.csr_array(table(density)[0])), storage)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [np.arange(280), np.arange(0, 280, 3)], ids=len)
@pytest.mark.parametrize("density", [0.03, 0.5])
def test_a_gram_matrix_is_the_same_by_entries_and_by_packed_rows(density, columns, dtype):
    X, y, weights = table(density)
    rows = LocalRows(Sparse.of(sp.csr_array(X)), y % 2, 1.0 * weights, has_intercept=True)
    rows.evaluate(Logistic(), np.zeros((1, X.shape[1] + 1)))
    Z = np.column_stack([(X - rows.centre)[:, columns], np.ones(len(X))])
    expected = Z.T * weights / 4 @ Z
    found = rows.grams(own_pairs(1), columns, Sampling(np.zeros(1)), dtype)[0]
    assert_allclose(found, expected, atol=30 * np.finfo(dtype).eps * expected.max())
