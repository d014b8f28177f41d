import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import table
from scipy.special import log_softmax

from separatrix import BinaryRegression, LogisticRegression


def model_of(n_scores, n_columns):
    rng, model = np.random.default_rng(0), LogisticRegression()
    model.coef_, model.intercept_ = rng.normal(size=(n_scores, n_columns)), rng.normal(size=n_scores)
    model.classes_, model.n_features_in_ = np.arange(max(2, n_scores)), n_columns
    return model


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("n_scores", [1, 3, 8, 17])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (7, 8), (1003, 21), (5001, 67)])
def test_predictions_match_numpy_for_every_ragged_edge(shape, n_scores, convert):
    model, X = model_of(n_scores, shape[1]), np.maximum(np.random.default_rng(1).normal(size=shape), 0)
    scores = X @ model.coef_.T + model.intercept_
    logs = log_softmax(scores if n_scores > 1 else np.column_stack([0 * scores, scores]), axis=1)
    np.testing.assert_allclose(model.decision_function(convert(X)).reshape(scores.shape), scores, atol=1e-12)
    np.testing.assert_allclose(model.predict_log_proba(convert(X)), logs, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(convert(X)), np.exp(logs), atol=1e-13)
    np.testing.assert_array_equal(model.predict(convert(X)), logs.argmax(axis=1))


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
def test_nan_is_noticed_even_where_the_coefficient_is_zero(convert):
    model, X = model_of(1, 9), np.ones((100, 9))
    model.coef_[0, :8], X[50, 2] = 0, np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(convert(X))


@pytest.mark.parametrize("n_scores", [1, 3])
def test_scores_that_overflow_still_give_probabilities(n_scores):
    model, X = model_of(n_scores, 30), np.random.default_rng(0).choice([-1.0, 1.0], (20, 30))
    np.testing.assert_array_equal(model.predict_proba(X * 1e308), model.predict_proba(X * 1e100))


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_moving_by_the_distance_lands_on_the_boundary(link):
    X, y = table(0)
    model = BinaryRegression(link).fit(X, y)
    moved = X - model.distance(X)[:, None] * model.coef_ / np.linalg.norm(model.coef_)
    np.testing.assert_allclose(model.predict_proba(moved), 0.5)


def test_with_many_classes_the_distance_is_to_the_nearest_rival():
    model = model_of(3, 2)
    model.coef_, model.intercept_ = np.array([[-1.0, 0], [0, 0], [2, 0]]), np.array([0.0, 0, -10])
    np.testing.assert_allclose(model.distance([[-3, 1], [1, 1], [4.5, 1], [7, 1]]), [3, 1, 0.5, 2])
