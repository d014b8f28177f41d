"""SVR, NuSVR and OneClassSVM, against their objectives written out, and against LIBSVM."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks
from svm.forcing import ROUTES, force
from svm.oracle import dense, documents, gram

from separatrix import SVR, NuSVR, OneClassSVM

MODELS = [SVR(), NuSVR(), OneClassSVM(nu=0.2)]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def wave(count, width=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.normal(size=count)


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def assert_certified(model, X, y, weights=1.0):
    weights, beta = np.broadcast_to(weights, len(y)), dense(model.dual_coef_)[0]
    sums = gram(model, X, X[model.support_]) @ beta
    half_square, scores = beta @ sums[model.support_] / 2, sums + model.intercept_[0]
    np.testing.assert_allclose(values(model, X), scores, atol=1e-9 * max(1, np.abs(scores).max()))
    costs = getattr(model, "C", 1) * weights
    assert (np.abs(beta) <= costs[model.support_] * (1 + 1e-12)).all()
    if isinstance(model, OneClassSVM):
        assert beta.min() > 0
        assert beta.sum() == pytest.approx(model.nu * costs.sum())
        primal = half_square + model.nu * costs.sum() * model.intercept_[0] + costs @ np.maximum(-scores, 0)
        dual = -half_square
    else:
        assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
        errors, dual = np.abs(y - scores), beta @ y[model.support_] - half_square
        if isinstance(model, SVR):
            primal = half_square + costs @ np.maximum(errors - model.epsilon, 0)
            dual -= model.epsilon * np.abs(beta).sum()
        else:  # The best ε is zero or one of the errors.
            assert np.abs(beta).sum() <= model.nu * costs.sum() * (1 + 1e-12)
            tubes = np.append(errors, 0)
            primal = (
                half_square + (model.nu * costs.sum() * tubes + np.maximum(errors - tubes[:, None], 0) @ costs).min()
            )
    claim = model.certificate_
    assert claim.dual == pytest.approx(dual, rel=1e-8)
    assert claim.primal == pytest.approx(primal, rel=max(1e-8, claim.gap) if isinstance(model, NuSVR) else 1e-8)
    assert (primal - dual) / abs(primal) <= claim.gap + 1e-8


@estimator_checks.parametrize_with_checks([SVR(), NuSVR(), OneClassSVM()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_model
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_model_and_its_attributes_are_libsvms(model, kernel):
    X, y = wave(120)
    X += 1
    ours = clone(model).set_params(kernel=kernel).fit(X, y)
    parameters = {name: value for name, value in ours.get_params().items() if name != "device"}
    theirs = getattr(sklearn.svm, type(model).__name__)(**parameters | {"tol": 1e-7}).fit(X, y)
    np.testing.assert_allclose(values(ours, X), values(theirs, X), atol=2e-3)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    for name in "dual_coef_", "intercept_", "n_support_", "n_iter_", "offset_", "coef_", "support_vectors_":
        assert np.shape(getattr(ours, name, None)) == np.shape(getattr(theirs, name, None))


@every_model
@pytest.mark.parametrize("route", ["full", "recomputed", "cached", "double", "newton", "interior"])
def test_every_route_is_certified_under_weights(model, route, monkeypatch, capsys):
    changes, expected = ROUTES[route]
    force(monkeypatch, **changes)
    X, y = wave(450, 2)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(y), p=[0.05, 0.3, 0.35, 0.3])
    model = clone(model).set_params(verbose=True, gamma=0.3, **({"C": 30} if hasattr(model, "C") else {}))
    assert model.fit(X, y, weights).certificate_.converged
    assert_certified(model, X, y, weights)
    assert expected in capsys.readouterr().out or isinstance(model, OneClassSVM)  # SMO solves that at once.


@every_model
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "chi2", "linear"])
def test_sparse_rows_are_certified(model, kernel):
    X, y = documents(150)
    model = clone(model).set_params(kernel=kernel, gamma=0.5).fit(X, y)
    assert model.certificate_.converged
    assert sp.issparse(model.dual_coef_)
    assert_certified(model, X, y)


@every_model
def test_the_certificate_stays_true_when_the_fit_is_cut_short(model):
    X, y = wave(600)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = clone(model).set_params(max_iter=20).fit(X, y)
    assert model.n_iter_ == 20
    assert_certified(model, X, y)


@every_model
def test_a_gram_matrix_or_a_function_gives_the_built_in_model(model):
    X, y = wave(100)
    built_in = clone(model).fit(X, y)
    for kernel, examples in ("precomputed", gram(built_in, X, X)), (lambda A, B: gram(built_in, A, B), X):
        given = clone(model).set_params(kernel=kernel).fit(examples, y)
        np.testing.assert_allclose(values(given, examples), values(built_in, X), atol=1e-8)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_units_and_origin_of_y_change_nothing(unit):
    X, y = wave(600)
    plain, scaled = SVR().fit(X, y), SVR(C=unit, epsilon=0.1 * unit).fit(X, (y + 1e6) * unit)
    assert scaled.certificate_.converged
    np.testing.assert_allclose(scaled.predict(X) / unit - 1e6, plain.predict(X), atol=5e-3)


@pytest.mark.parametrize("model", [SVR(), SVR(epsilon=0), NuSVR(), NuSVR(nu=1)], ids=str)
def test_the_primal_route_gives_the_model_of_the_dual(model, monkeypatch):
    X, y = wave(200)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(y))
    dual = clone(model).set_params(kernel="linear").fit(X, y, weights)
    force(monkeypatch, primal_only=True)
    primal = clone(dual).fit(X, y, weights)
    assert primal.certificate_.dual <= dual.certificate_.primal * (1 + 1e-12) <= primal.certificate_.primal * (1 + 1e-6)
    np.testing.assert_allclose(primal.predict(X), dual.predict(X), atol=1e-3)
    np.testing.assert_allclose(primal.dual_coef_ @ primal.support_vectors_, primal.coef_, atol=1e-3)


@pytest.mark.parametrize("model", [SVR(C=100), NuSVR(C=100)], ids=str)
def test_the_linear_kernel_is_certified_on_columns_of_very_different_sizes(model):
    X, y = wave(300)
    assert model.set_params(kernel="linear").fit(X * [1e-2, 1, 1e9], y).certificate_.converged


def test_equal_rows_may_have_different_targets():
    X, y = wave(200)
    X, y = np.tile(X.round(), (3, 1)), np.concatenate([y, y, y + 1])
    assert_certified(SVR().fit(X, y), X, y)


def test_targets_that_all_lie_within_the_tube_need_no_support_vector():
    X, y = wave(50)
    model = SVR(epsilon=10).fit(X, y)
    assert model.certificate_.converged
    assert model.support_vectors_.shape == (0, 3)
    np.testing.assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


def test_a_constant_target_is_certified():
    X, _ = wave(50)
    model = NuSVR().fit(X, np.full(50, 3.0))
    assert model.certificate_.converged
    np.testing.assert_allclose(model.predict(X), 3)


@pytest.mark.parametrize("count", [100, 600])
def test_a_tube_without_width_is_least_absolute_deviation(count):
    X, y = wave(count)
    np.testing.assert_allclose(NuSVR(nu=1).fit(X, y).predict(X), SVR(epsilon=0).fit(X, y).predict(X), atol=5e-3)


def test_nu_bounds_the_share_of_outliers():
    X, _ = wave(300)
    model = OneClassSVM(nu=0.1).fit(X)
    assert (model.predict(X) < 0).mean() <= 0.1 <= len(model.support_) / len(X)


def test_rows_that_surround_the_origin_leave_the_linear_one_class_machine_no_direction():
    model = OneClassSVM(kernel="linear").fit(wave(500)[0])
    assert model.certificate_.converged
    np.testing.assert_allclose(model.coef_, 0, atol=1e-3)
