import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold

from separatrix import RidgeClassifier, RidgeClassifierCV


def signs(y):
    return 2.0 * np.eye(y.max() + 1)[y][:, int(y.max() == 1) :] - 1


def oracle(X, T, alpha, weights, fit_intercept=True):
    """The least-norm solution of the stacked system, as a function of new rows."""
    centre, level = (np.average(A, axis=0, weights=weights) * fit_intercept for A in (X, T))
    roots, d = np.sqrt(weights)[:, None], X.shape[1]
    A = np.vstack([(X - centre) * roots, np.sqrt(alpha) * np.eye(d)])
    unit = np.linalg.norm(A, axis=0) if alpha else np.ones(d)
    W = scipy.linalg.lstsq(A / unit, np.vstack([(T - level) * roots, np.zeros((d, T.shape[1]))]), cond=1e-11)[0]
    return lambda rows: (rows - centre) / unit @ W + level


def thin(X):
    return X * (np.random.default_rng(1).random(X.shape) < 0.05 + 5 / X.shape[1])


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize(("n", "d", "classes"), [(100, 8, 3), (20, 40, 2), (60, 250, 3), (300, 220, 2)])
def test_the_solution_is_that_of_least_norm(n, d, classes, alpha, fit_intercept, store, blobs):
    X, y = blobs(n + 10, d, classes)
    X = thin(X)
    X[:n, 0], X[:n, 1] = 3 * X[:n, 2] - X[:n, 3], 2
    weights = np.random.default_rng(0).integers(4, size=n) / 2
    model = RidgeClassifier(alpha, fit_intercept=fit_intercept).fit(store(X[:n]), y[:n], weights)
    expected = oracle(X[:n], signs(y[:n]), alpha, weights, fit_intercept)(X)
    assert_allclose(model.decision_function(X), expected.squeeze(), atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [8, 250])
def test_columns_in_huge_units_do_not_swamp_the_rest(d, store, blobs):
    X, y = blobs(80, d)
    X = thin(X)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + 1e4 * np.arange(80), X[:, 1] * 1e10, X[:, 2] * 1e-9
    model = RidgeClassifier().fit(store(X[:60]), y[:60])
    assert_allclose(model.decision_function(X), oracle(X[:60], signs(y[:60]), 1, np.ones(60))(X), atol=1e-6)


def test_one_hot_outputs_sum_to_one_and_are_not_probabilities(blobs):
    X, y = blobs(classes=4)
    model = RidgeClassifier(alpha=0).fit(X, y)
    assert_allclose(((model.decision_function(10 * X) + 1) / 2).sum(axis=1), 1)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("parameters", [{}, {"class_weight": "balanced"}, {"positive": True, "tol": 1e-12}])
def test_attributes_are_those_of_scikit_learn(parameters, blobs):
    X, y = blobs(classes=2)
    ours, theirs = (kind(**parameters).fit(X, y) for kind in (RidgeClassifier, linear_model.RidgeClassifier))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5, strict=True)


def test_several_labels_a_row(blobs):
    X, y = blobs()
    Y = np.column_stack([y == 0, X[:, 0] > 0, y > 0]).astype(int)
    assert_array_equal(RidgeClassifier().fit(X, Y).predict(X), linear_model.RidgeClassifier().fit(X, Y).predict(X))


def test_wide_ridge_refuses_partial_fit_and_warns_if_cut_short(blobs):
    X, y = blobs(60, 250)
    with pytest.warns(ConvergenceWarning):
        model = RidgeClassifier(max_iter=2).fit(sp.csr_array(thin(X)), y)
    with pytest.raises(ValueError, match="wide ridge"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("d", [6, 210])
def test_leave_one_out_equals_refitting_without_each_row(d, fit_intercept, store, blobs):
    X, y = blobs(14, d)
    X[:, 0] *= 1e7
    weights, alphas, T = np.resize([1, 0.5, 3, 0], 14), [0.1, 30], signs(y)
    model = RidgeClassifierCV(alphas, fit_intercept=fit_intercept, store_cv_results=True).fit(store(X), y, weights)
    for i, a in np.ndindex(14, 2):
        predict = oracle(X, T, alphas[a], np.maximum(weights - np.eye(14)[i], 0), fit_intercept)
        assert_allclose(model.cv_results_[i, :, a], weights[i] * (T[i] - predict(X[i])) ** 2, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("parameters", [{}, {"scoring": "accuracy"}, {"cv": 4}])
def test_the_choice_is_that_of_scikit_learn(parameters, blobs):
    X, y = blobs(90, 30)
    kinds = RidgeClassifierCV, linear_model.RidgeClassifierCV
    ours, theirs = (kind(np.logspace(-1, 3, 9), **parameters).fit(X, y) for kind in kinds)
    assert (ours.alpha_, ours.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)


@pytest.mark.parametrize("d", [20, 210])
def test_groups_reach_the_splitter(d, blobs):
    X, y = blobs(90, d, 2)
    X, alphas, groups = X + 8 * np.random.default_rng(0).normal(size=X.shape), [0.01, 100, 1e4], np.arange(90) % 7
    shared = {"cv": GroupKFold(3), "scoring": "roc_auc"}
    search = GridSearchCV(linear_model.RidgeClassifier(class_weight="balanced"), {"alpha": alphas}, **shared)
    search.fit(X, y, groups=groups)
    model = RidgeClassifierCV(alphas, class_weight="balanced", **shared).fit(X, y, groups=groups)
    assert (model.alpha_, model.best_score_) == pytest.approx((search.best_params_["alpha"], search.best_score_))
