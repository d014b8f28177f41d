import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import separatrix as sx

LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]


@parametrize_with_checks([sx.LinearSVR()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def table(n_rows=81, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :4] @ [1, -2, 0.5, 0] + 3 + rng.standard_t(3, n_rows)


def objective(model, X, y, weights=1.0):
    excess = np.maximum(np.abs(X @ model.coef_.ravel() + model.intercept_ - y) - model.epsilon, 0)
    power = 2 if getattr(model, "loss", "").startswith("squared") else 1
    return model.C * (weights * excess**power).sum() + (model.coef_**2).sum() / 2


@pytest.mark.parametrize("epsilon", [0, 0.4])
def test_the_bounds_enclose_libsvms_optimum_wherever_it_stops(epsilon):
    X, y = table()
    weights = np.linspace(0.1, 3, len(y))
    best = objective(sklearn.svm.SVR(kernel="linear", epsilon=epsilon, tol=1e-10).fit(X, y, weights), X, y, weights)
    for max_iter in (0, 1, 3):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            early = sx.LinearSVR(epsilon=epsilon, max_iter=max_iter).fit(X, y, weights)
        assert early.certificate_.primal == pytest.approx(objective(early, X, y, weights))
        assert early.certificate_.dual <= best
    final = sx.LinearSVR(epsilon=epsilon).fit(X, y, weights).certificate_
    assert final.dual <= best
    assert final.primal == pytest.approx(best, rel=1e-6)


def test_the_squared_loss_without_a_tube_is_ridge_regression():
    X, y = table()
    ours = sx.LinearSVR(loss=LOSSES[1], C=0.1).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), sklearn.linear_model.Ridge(alpha=5).fit(X, y).predict(X), atol=1e-9)


@pytest.mark.parametrize("shape", [(81, 4), (60, 1200)])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_agrees_with_liblinear_without_an_intercept(loss, shape):
    X, y = table(*shape)
    X = sp.csr_array(X * (np.abs(X) > 0.5) / shape[1] ** 0.5)
    settings = {"loss": loss, "epsilon": 0.3, "fit_intercept": False, "C": 0.5}
    theirs = sklearn.svm.LinearSVR(tol=1e-7, max_iter=10**4, **settings).fit(X, y)
    ours = sx.LinearSVR(tol=1e-9, **settings).fit(X, y)
    assert ours.certificate_.dual <= objective(theirs, X, y) * (1 + 1e-12)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_and_origins_do_not_matter(unit):
    X, y = table(3000)
    plain = sx.LinearSVR(epsilon=0.2, tol=1e-9).fit(X, y)
    moved = sx.LinearSVR(epsilon=0.2 * unit, C=unit, tol=1e-9).fit(X + 1e4, unit * (y + 1e3))
    np.testing.assert_allclose(moved.predict(X + 1e4) / unit - 1e3, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("y", "epsilon"), [(np.full(81, 7.0), 0), (7 + np.linspace(-1, 1, 81), 2)])
def test_targets_within_the_tube_need_no_coefficients(loss, y, epsilon):
    X = table()[0]
    model = sx.LinearSVR(loss=loss, epsilon=epsilon).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), 7)
    assert model.certificate_.converged


def test_it_survives_a_file_and_becomes_scikit_learns(tmp_path):
    X, y = table()
    model = sx.LinearSVR(epsilon=0.1).fit(X, y)
    sx.save(model, tmp_path / "svr.model")
    np.testing.assert_array_equal(sx.load(tmp_path / "svr.model").predict(X), model.predict(X))
    np.testing.assert_allclose(sx.to_sklearn(model).predict(X), model.predict(X))
