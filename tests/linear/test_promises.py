import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear.oracles import LOSSES, MANY_CLASSES, estimator, table
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from separatrix import BinaryRegression, LinearSVC, LogisticRegression, ProbitRegression


@parametrize_with_checks([LogisticRegression(), ProbitRegression(), BinaryRegression("cauchit"), LinearSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def data(loss):
    return table(3, 61, 4, 3 if loss in MANY_CLASSES else 2, noise=2)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_weight_equals_repeating_the_row(loss):
    X, y = data(loss)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    weighted = estimator(loss, class_weight="balanced").fit(X, y, counts)
    repeated = estimator(loss, class_weight="balanced").fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_moving_the_origin_changes_nothing(loss):
    X, y = data(loss)
    here, there = (estimator(loss).fit(A, y).decision_function(A) for A in (X, X + 1e4))
    np.testing.assert_allclose(here, there, atol=1e-5)


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, sp.csc_matrix, long_indices, pd.DataFrame])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_every_container_gives_the_same_model(loss, convert):
    X, y = data(loss)
    X = np.round(X * 64) / 64
    X.flags.writeable = False
    expected = estimator(loss).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(estimator(loss).fit(convert(X), y).predict_proba(convert(X)), expected, atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "hinge"])
def test_nanosecond_timestamps_are_certified(loss, convert):
    X, y = data(loss)
    small, large = X * [1, 1, 1, 1e5], X * [1, 1, 1, 1e15] + [0, 0, 0, 1.7e18]
    expected = estimator(loss).fit(small, y).decision_function(small)
    np.testing.assert_allclose(estimator(loss).fit(convert(large), y).decision_function(large), expected, atol=1e-4)


def test_values_whose_squares_underflow_give_the_null_model():
    X, y = table(0)
    np.testing.assert_allclose(LogisticRegression().fit(X * 1e-190, y).predict_proba(X * 1e-190), 0.5)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_values_whose_squares_overflow_are_refused(loss):
    X, y = table(0)
    with pytest.raises(ValueError, match="overflow"):
        estimator(loss).fit(X * 1e200, y)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(40, 3), (40, 700)])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "cloglog"])
def test_one_bad_value_is_noticed(loss, shape, bad, weight):
    X, y = table(0, *shape)
    X[17, 1] = bad
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        estimator(loss).fit(X, y, np.where(np.arange(40) == 17, weight, 1))


@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge"])
def test_the_thread_count_does_not_change_the_model(loss):
    X, y = table(0, 30_000, 12, 2 if loss == "logistic" else 3, noise=3)
    with threadpool_limits(1):
        alone = estimator(loss).fit(X, y)
    np.testing.assert_array_equal(estimator(loss).fit(X, y).coef_, alone.coef_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_without_an_intercept_mirrored_rows_are_not_needed(loss, l1_ratio):
    """Adding each row's mirror image, with the other label, makes the best intercept zero."""
    X, y = data(loss)
    model = estimator(loss, l1_ratio, fit_intercept=False).fit(X, y)
    assert not np.any(model.intercept_)
    assert model.certificate_.gap < 1e-8
    if loss not in (*MANY_CLASSES, "cloglog"):
        mirrored = estimator(loss, l1_ratio, C=0.5).fit(np.vstack([X, -X]), np.concatenate([y, 1 - y]))
        np.testing.assert_allclose(model.coef_, mirrored.coef_, atol=1e-6)
