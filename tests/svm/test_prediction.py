import numpy as np
import pytest
import sklearn.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from svm.oracle import blobs, documents, gram, one_hot

from separatrix import SVC
from separatrix._rows.kernel import expansion


@pytest.fixture(autouse=True)
def single_precision_at_any_size(monkeypatch):
    monkeypatch.setattr(expansion, "_QUICK_NANOSECONDS", 0)


@pytest.mark.parametrize("data", [blobs(600, 4), blobs(600, 70), one_hot(600), documents(600, 2)])
def test_decision_values_are_the_kernel_expansion_in_double_precision(data):
    X, y = data
    model = SVC().fit(X, y)
    expected = (model.dual_coef_ @ gram(model, model.support_vectors_, X))[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-10)
    np.testing.assert_allclose(model.decision_function(X[:1]), expected[:1], atol=1e-10)


@pytest.mark.parametrize("width", [4, 70])
def test_labels_follow_the_decision_values_closer_to_the_boundary_than_single_precision_can_tell(width):
    X, y = blobs(600, width)
    model = SVC().fit(X, y)
    positive = model.decision_function(X) > 0
    inside, outside = X[positive][:100], X[~positive][:100]
    for _ in range(30):
        middle = (inside + outside) / 2
        is_inside = model.decision_function(middle)[:, None] > 0
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    assert model.predict(np.vstack([inside, outside])).tolist() == [1] * 100 + [0] * 100


@pytest.mark.parametrize("width", [4, 70])
def test_rows_of_any_finite_size_get_finite_values(width):
    X, y = blobs(600, width)
    model, far = SVC().fit(X, y), X[:40] * 10.0 ** np.linspace(3, 300, 40)[:, None]
    np.testing.assert_allclose(model.decision_function(far), model.intercept_[0])
    assert (model.predict(far) == (model.intercept_[0] > 0)).all()


def test_breaking_ties_follows_the_decision_values():
    X, y = blobs(200, 2, 6)
    model, grid = SVC(break_ties=True).fit(X, y), np.random.default_rng(0).normal(size=(3000, 2))
    np.testing.assert_array_equal(model.predict(grid), model.decision_function(grid).argmax(axis=1))
    assert (model.predict(grid) != model.set_params(break_ties=False).predict(grid)).any()


@pytest.mark.parametrize(("count", "classes", "kernel"), [(300, 2, "rbf"), (900, 4, "rbf"), (1700, 2, "linear")])
def test_probabilities_change_no_score_and_are_as_good_as_scikit_learns(count, classes, kernel):
    X, y = blobs(count + 2000, 4, classes)
    model = SVC(kernel=kernel, probability=True).fit(X[:count], y[:count])
    plain, probabilities = SVC(kernel=kernel).fit(X[:count], y[:count]), model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(X), plain.predict(X))
    np.testing.assert_array_equal(model.decision_function(X), plain.decision_function(X))
    peer = CalibratedClassifierCV(sklearn.svm.SVC(kernel=kernel), ensemble=False).fit(X[:count], y[:count])
    assert log_loss(y[count:], probabilities[count:]) < 1.02 * log_loss(y[count:], peer.predict_proba(X[count:]))


@pytest.mark.parametrize("each", [1, 2, 5])
def test_with_few_rows_the_probabilities_follow_the_scores(each):
    X, y = load_digits(return_X_y=True)
    few = np.concatenate([np.flatnonzero(y == k)[:each] for k in range(10)])
    model = SVC(probability=True).fit(X[few], y[few])
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > 0.93 * model.score(X, y)


def test_a_sigmoid_never_slopes_the_wrong_way_on_noise():
    rng = np.random.default_rng(0)
    model = SVC(probability=True).fit(rng.normal(size=(600, 3)), np.arange(600) % 10)
    assert (model.probA_ < 0).all()


def test_class_weights_do_not_inflate_the_probability_of_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + rng.normal(size=3000) > 2.2
    model = SVC(class_weight="balanced", probability=True).fit(X[:1500], y[:1500])
    assert model.predict_proba(X[1500:])[:, 1].mean() == pytest.approx(y.mean(), abs=0.015)


def test_log_probabilities_stay_accurate_in_the_tails():
    X, y = blobs(100, 2)
    model = SVC(kernel="linear", probability=True).fit(X, y)
    odds = model.probA_ * model.decision_function(1e5 * X) - model.probB_
    np.testing.assert_allclose(model.predict_log_proba(1e5 * X).min(axis=1), -np.abs(odds))


def test_folds_are_right_after_newtons_method_has_used_the_cache():
    X, y = blobs(700, 2)
    options = {"C": 1e4, "gamma": 0.1, "probability": True}
    lazily, whole = SVC(cache_size=3.5, **options).fit(X, y), SVC(tol=1e-6, **options).fit(X, y)
    np.testing.assert_allclose(lazily.predict_proba(X), whole.predict_proba(X), atol=0.01)
