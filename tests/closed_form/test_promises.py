"""What holds for every closed-form model."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import separatrix as sx

GAUSSIAN = [sx.LinearDiscriminantAnalysis(), sx.QuadraticDiscriminantAnalysis(), sx.GaussianNB(), sx.NaiveBayes()]
OTHERS = [
    sx.RidgeClassifier(),
    sx.LinearDiscriminantAnalysis(shrinkage=0.3),
    sx.QuadraticDiscriminantAnalysis(reg_param=0.1),
    sx.NaiveBayes(["poisson", "categorical", "multinomial", "multinomial", "exponential"]),
    sx.BernoulliNB(binarize=1.5),
    sx.MultinomialNB(),
    sx.ComplementNB(),
    sx.CategoricalNB(),
]
every_model = pytest.mark.parametrize("model", GAUSSIAN + OTHERS, ids=repr)
gaussian_models = pytest.mark.parametrize("model", GAUSSIAN, ids=repr)


def outputs(model, X):
    return model.predict_log_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


@pytest.fixture
def counts(blobs):
    X, y = blobs()
    return np.abs(X).round(), y


@every_model
def test_batches_give_the_model_of_all_rows_even_through_public_attributes_alone(model, counts):
    X, y = counts
    weights, streamed = np.random.default_rng(0).random(len(y)), clone(model)
    for batch in np.array_split(np.lexsort([X[:, 1], y]), 7):  # Most batches lack classes and categories.
        streamed.partial_fit(X[batch], y[batch], [0, 1, 2], weights[batch])
        assert not np.isnan(outputs(streamed, X)).any()
        public = {name: value for name, value in vars(streamed).items() if not name.startswith("_")}
        streamed = clone(model)
        vars(streamed).update(public)
    assert_allclose(outputs(streamed, X), outputs(clone(model).fit(X, y, weights), X), atol=1e-9)


@every_model
def test_a_bad_batch_leaves_the_model_as_it_was(model, counts):
    X, y = counts
    model = clone(model).fit(X, y)
    before, bad = outputs(model, X), X.copy()
    bad[7, 2] = np.inf
    with pytest.raises(ValueError, match="inf"):
        model.partial_fit(bad, y)
    assert_array_equal(outputs(model, X), before)


@every_model
def test_every_container_gives_the_same_model(model, counts):
    X, y = counts
    expected, long_indices = outputs(clone(model).fit(X, y), X), sp.csr_array(X)
    long_indices.indices, long_indices.indptr = long_indices.indices.astype(int), long_indices.indptr.astype(int)
    frame = pd.DataFrame(X, columns=list("abcde"))
    for same in (X.astype(np.float32), X.astype(np.uint8), np.asfortranarray(X), sp.csc_matrix(X), long_indices, frame):
        assert_allclose(outputs(clone(model).fit(same, y), same), expected, atol=1e-9)


@every_model
def test_no_output_is_nan_for_huge_input(model, counts):
    far = np.array([[1e300] * 5, [1e160, 0, 1e308, 0, 0]])
    assert not np.isnan(outputs(clone(model).fit(*counts), far)).any()


@gaussian_models
def test_units_origins_and_constant_columns_change_nothing(model, blobs):
    X, y = blobs()
    expected = clone(model).fit(X, y).predict_proba(X)
    moved = np.column_stack([(X + np.array([0, 0, 0, 1e6, 0])) * [1e-100, 1e-8, 1, 1, 1e100], np.full(len(y), 0.1)])
    model = clone(model).fit(moved, y)
    moved[:, -1] = 1e6
    assert_allclose(model.predict_proba(moved), expected, atol=1e-7)


@gaussian_models
def test_constant_columns_alone_give_the_priors(model):
    model = clone(model).fit(np.full((8, 2), 3.0), [0] * 6 + [1] * 2)
    assert_allclose(model.predict_proba([[3, 3], [4, 9]]), [[0.75, 0.25]] * 2)


@gaussian_models
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_variance_beyond_floating_point_is_refused_by_column(model, unit, blobs):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"column 1 .* Rescale"):
        clone(model).fit(X * [1, unit, 1, 1, 1], y)


@pytest.mark.parametrize("model", [m for m in GAUSSIAN + OTHERS if hasattr(m, "sample")], ids=repr)
def test_a_model_of_its_own_samples_is_much_the_same(model, counts):
    X, y = counts
    model = clone(model).fit(X, y)
    drawn, labels = model.sample(30_000, random_state=0)
    assert_allclose(np.bincount(labels) / len(labels), np.bincount(y) / len(y), atol=0.01)
    assert np.abs(clone(model).fit(drawn, labels).predict_proba(X) - model.predict_proba(X)).mean() < 0.035
    assert model.sample(3, y=2)[1].tolist() == [2, 2, 2]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("model", [*GAUSSIAN[:3], sx.RidgeClassifier(), sx.BernoulliNB()], ids=repr)
def test_a_tall_fit_makes_no_copy(model, order):
    X, y = np.ones((100_000, 60), order=order), np.arange(100_000) % 2
    model = clone(model).fit(X[:9], y[:9])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
