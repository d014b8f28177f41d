"""The origin, the way a row's weight is written and the container do not change the model."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from promises.models import COUNTING, ONLINE, every_model, make, outputs, table

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron")


@every_model(but=ONLINE + COUNTING)
@pytest.mark.parametrize("classes", [2, 3])
def test_moving_the_origin_changes_nothing(name, classes):
    X, y = table(name, classes)
    here, there = (outputs(make(name, gamma=0.1).fit(A, y), A) for A in (X, X + np.array([1e6, -3e4, 0, 17])))
    assert_allclose(there, here, atol=1e-5)


def folds_by_row(origins):
    return [(np.flatnonzero(origins % 3 != fold), np.flatnonzero(origins % 3 == fold)) for fold in range(3)]


@every_model(but=ONLINE)
@pytest.mark.parametrize(("classes", "class_weight"), [(2, "balanced"), (4, None)])
def test_a_whole_weight_equals_repeating_the_row(name, classes, class_weight):
    X, y = table(name, classes)
    counts, rows = np.random.default_rng(0).integers(4, size=len(y)), np.arange(len(y))
    X[counts.argmin()] = 40  # A row without weight must not even widen a range.

    def fitted(origins, weights):
        folds = {} if name == "RidgeClassifierCV" else {"cv": folds_by_row(origins)}
        return make(name, class_weight=class_weight, **folds).fit(X[origins], y[origins], sample_weight=weights)

    assert_allclose(outputs(fitted(rows, counts), X), outputs(fitted(rows.repeat(counts), None), X), atol=1e-5)


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def untidy(X):
    """Each entry is stored as two halves, zeros too, and the columns run backwards."""
    count, width = X.shape
    columns = np.tile(np.arange(width)[::-1], 2 * count)
    return sp.csr_matrix((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, np.arange(count + 1) * 2 * width), X.shape)


CONTAINERS = [
    np.array,
    np.float32,
    np.uint8,
    np.asfortranarray,
    np.ndarray.tolist,
    lambda X: X.astype(">f8"),
    lambda X: X.repeat(2, axis=1)[:, ::2],
    sp.csr_matrix,
    sp.csc_array,
    lambda X: sp.csr_array(X.astype(np.float32)),
    long_indices,
    untidy,
    pd.DataFrame,
    pl.DataFrame,
]


@every_model()
def test_every_container_gives_the_same_model_and_is_left_as_it_was(name):
    X, y = table(name)
    weights = 1 + np.arange(len(y)) % 2.0
    y.flags.writeable = weights.flags.writeable = False
    expected = outputs(make(name).fit(X, y, sample_weight=weights), X)
    for number, convert in enumerate(CONTAINERS):
        same = convert(X)
        parts = [same.data, same.indices, same.indptr] if sp.issparse(same) else [same] * (type(same) is np.ndarray)
        before = [part.copy() for part in parts]
        for part in parts:
            part.flags.writeable = False
        found = outputs(make(name).fit(same, y, sample_weight=weights), same)
        assert_allclose(found, expected, atol=1e-5, err_msg=f"container {number}")
        for part, old in zip(parts, before, strict=True):
            assert_array_equal(part, old)


@every_model()
def test_sparse_input_never_costs_the_memory_of_its_dense_form(name):
    holds_covariance = "Bayesian" in name or "Discriminant" in name
    rng, (count, width) = np.random.default_rng(0), (20_000, 200) if holds_covariance else (300, 30_000)
    y = np.arange(count) % 2
    columns = rng.integers(width // 2, size=(count, 3)) + (y * width // 3)[:, None]
    X = sp.csr_array((np.ones(columns.size), (np.arange(count).repeat(3), columns.ravel())), (count, width))
    model = make(name, C=1.0, Cs=[1.0])
    model.fit(X, y).predict(X)  # Compiling allocates too.
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * count * width / 2


@every_model()
def test_bad_rows_are_refused_at_prediction(name):
    X, y = table(name)
    model, infinite = make(name).fit(X, y), X.copy()
    infinite[1, 2] = np.inf
    for bad, cause in [
        (infinite, "inf"),
        (infinite[:2], "inf"),
        (sp.csr_array(infinite), "inf"),
        (X[:, :3], "3 (features|columns)"),
        (sp.csr_array(X[:, :3]), "3 (features|columns)"),
        (X[0], "2D|2-dim"),
        (X[:0], "0 sample"),
        (X + 1j, "Complex"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)
