"""The same data in any form gives the same model, and bad input gets an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from svm.oracle import blobs, documents, gram

from separatrix import SVC, NuSVC

WEIGHT_CHECKS = [
    estimator_checks.check_sample_weight_equivalence_on_dense_data,
    estimator_checks.check_sample_weight_equivalence_on_sparse_data,
]


def infeasible_checks(model):
    names = "check_class_weight_classifiers", *(check.__name__ for check in WEIGHT_CHECKS)
    return dict.fromkeys(names, "These weights make nu=0.5 infeasible.") if isinstance(model, NuSVC) else {}


@estimator_checks.parametrize_with_checks(
    [SVC(), NuSVC(), SVC(kernel="linear"), SVC(kernel="precomputed"), SVC(probability=True)],
    expected_failed_checks=infeasible_checks,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("check", WEIGHT_CHECKS)
def test_scikit_learns_weight_checks_pass_at_a_feasible_nu(check):
    check("NuSVC", NuSVC(nu=0.3))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("data", [blobs(120, 5, 3), documents(120)], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    "form", [np.float32, np.asfortranarray, read_only, pd.DataFrame, sp.csr_matrix, sp.csc_array, long_indices]
)
def test_every_container_gives_the_same_model(data, form):
    X, y = sp.csr_array(data[0]).toarray().astype(np.float32).astype(np.float64), data[1]
    plain, other = SVC().fit(X, y), SVC().fit(form(X), y)
    expected = plain.decision_function(X)
    for model, rows in (other, form(X)), (other, X), (plain, form(X)):
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-9)
        np.testing.assert_allclose(model.decision_function(rows[:2]), expected[:2], atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_moving_the_origin_changes_nothing(kernel, container):
    X, y = blobs(100, 3)
    X = np.round(X * 64) / 64
    moved = container(X + np.array([1.7e9, 0, -3e7]))
    near, far = SVC(kernel=kernel, gamma=0.5).fit(X, y), SVC(kernel=kernel, gamma=0.5).fit(moved, y)
    np.testing.assert_allclose(far.decision_function(moved), near.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_clusters_years_apart_keep_their_distances_in_seconds(container):
    X, y = documents(100, 2)
    X = X.toarray()
    X[:20, -1] = 1.7e9 + np.arange(20)
    model = SVC(gamma=0.5).fit(container(X), y)
    expected = gram(model, X, X[model.support_]) @ sp.csr_array(model.dual_coef_).toarray()[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(container(X)), expected, atol=1e-6)


@pytest.mark.parametrize("model", [SVC(class_weight="balanced", probability=True), NuSVC(nu=0.3)], ids=str)
def test_weights_equal_repeating_and_dropping_rows(model):
    X, y = blobs(90, 3, 4)
    weights = np.random.default_rng(0).integers(1, 4, len(y)) * (np.arange(len(y)) % 7 > 0) * (y != 1)
    weighted, repeated = clone(model).fit(X, y, weights), clone(model).fit(X.repeat(weights, 0), y.repeat(weights))
    assert weighted.classes_.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(X[weighted.support_], weighted.support_vectors_)
    among_others = weighted.set_params(decision_function_shape="ovo").decision_function(X)[:, [1, 2, 5]]
    np.testing.assert_allclose(
        among_others, repeated.set_params(decision_function_shape="ovo").decision_function(X), atol=1e-7
    )


@pytest.mark.parametrize("count", [100, 1500])
def test_a_gram_matrix_or_a_function_gives_the_built_in_model(count):
    X, y = blobs(count, 3, 3)
    built_in = SVC(gamma=0.4, tol=1e-7, decision_function_shape="ovo").fit(X, y)
    expected, K = built_in.decision_function(X), gram(built_in, X, X)
    for kernel, examples in ("precomputed", K), (lambda A, B: gram(built_in, A, B), X):
        model = clone(built_in).set_params(kernel=kernel, cache_size=4).fit(examples, y)
        np.testing.assert_allclose(model.decision_function(examples), expected, atol=1e-5)


def shared_bigrams(A, B):
    def bigrams(word):
        return {word[i : i + 2] for i in range(len(word) - 1)}

    return [[len(bigrams(a) & bigrams(b)) for b in B] for a in A]


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_kernel_function_works_on_strings(container):
    words = container(["walking", "talking", "singing", "ringing", "walked", "talked", "jumped", "bumped"])
    model = SVC(kernel=shared_bigrams, C=10).fit(words, ["now"] * 4 + ["then"] * 4)
    assert pickle.loads(pickle.dumps(model)).predict(container(["bringing", "pumped"])).tolist() == ["now", "then"]


def test_an_indefinite_gram_matrix_gets_no_gap():
    X, y = blobs(60, 3)
    assert np.isnan(SVC(kernel="precomputed").fit(np.tanh(X @ X.T), y).certificate_.gap)


def test_the_models_work_inside_scikit_learns_tools():
    X, y = blobs(150, 3, noise=0.1)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-3, 10]}, cv=3).fit(X, y)
    assert search.best_params_ == {"svc__C": 10}
    by_gram = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y, cv=3)
    np.testing.assert_array_equal(by_gram, cross_val_score(SVC(kernel="linear"), X, y, cv=3))


def spoiled(value):
    X, y = blobs(40, 3)
    X[7, 1] = value
    return X, y


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (SVC(), spoiled(np.nan), "NaN"),
        (SVC(gamma=1), spoiled(np.nan), "NaN"),
        (SVC(kernel="linear"), spoiled(np.inf), "infinity"),
        (SVC(kernel="poly", gamma=1), spoiled(1e120), "overflows"),
        (SVC(), (np.eye(3), [1, 1, 1]), "one class"),
        (SVC(), (np.eye(3), [0, 1]), "3 and 2"),
        (SVC(kernel="chi2"), blobs(9, 2), "Negative values"),
        (SVC(C=0), blobs(9, 2), "'C' must be"),
        (SVC(kernel="gauss"), blobs(9, 2), "'kernel' must be"),
        (SVC(kernel="precomputed"), blobs(9, 2), "square"),
        (SVC(kernel="precomputed"), blobs(9, 9), "not symmetric"),
        (SVC(kernel=lambda A, B: A), blobs(9, 2), "shape"),
        (NuSVC(nu=0.9), (np.eye(8), [0] * 7 + [1]), "largest feasible nu is 0.25"),
        (NuSVC(nu=0.05, kernel="linear"), blobs(200, 2, noise=3), "Raise nu"),
    ],
)
def test_bad_input_is_named(model, data, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*data)
