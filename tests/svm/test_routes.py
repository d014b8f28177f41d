"""Every route of the dual engine keeps the promises."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from svm.forcing import ROUTES, force, stop_at_tol
from svm.oracle import assert_certified, blobs, evaluate, gram, one_hot, pairs

from separatrix import SVC, NuSVC
from separatrix._solvers.dual.plan import DualRoute

KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "laplacian"},
    {"kernel": "linear"},
    {"kernel": "poly", "coef0": 1.0},
    {"kernel": "poly", "degree": 2},
]


@pytest.fixture(params=ROUTES)
def fit_on_route(request, monkeypatch, capsys):
    """Fits a model, with the linear kernel where the route needs that, and checks that it took the route."""
    changes, expected = ROUTES[request.param]
    stop_at_tol(monkeypatch)
    force(monkeypatch, **changes)

    def fit(model, *data):
        if expected is DualRoute.PRIMAL and isinstance(model, NuSVC):
            pytest.skip("The Newton engine has no ν.")
        kernel = "linear" if expected is DualRoute.PRIMAL else "rbf"
        model = clone(model).set_params(kernel=kernel, gamma=0.3, tol=2e-5, verbose=True).fit(*data)
        assert expected.explanation in capsys.readouterr().out
        return model

    return fit


def overlapping():
    X, y = blobs(240, 2, 3)
    return np.round(X * 1024) / 1024, y


@pytest.mark.parametrize("model", [SVC(C=100), NuSVC(nu=0.5)], ids=["C", "nu"])
def test_the_certificate_is_true(fit_on_route, model):
    X, y = overlapping()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = fit_on_route(model, X, y, weights)
    assert model.certificate_.converged
    if model.kernel == "linear":  # The certificate is about coef_.
        assert model.certificate_.primal == pytest.approx(evaluate(model, X, y, weights).dual, rel=model.tol)
    else:
        assert_certified(model, X, y, weights, rtol=1e-8)


def test_the_same_rows_in_any_form_give_the_same_model(fit_on_route):
    X, y = overlapping()
    weights = np.random.default_rng(0).integers(3, size=len(y))
    model = SVC(C=100, decision_function_shape="ovo")
    expected = fit_on_route(model, X, y, weights).decision_function(X)
    np.testing.assert_array_equal(fit_on_route(model, X, y, weights).decision_function(X), expected)
    calibrated = fit_on_route(clone(model).set_params(probability=True), X, y, weights)
    np.testing.assert_array_equal(calibrated.decision_function(X), expected)
    repeated = fit_on_route(model, X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose(repeated.decision_function(X), expected, atol=1e-3)
    for rows in X + 1e6, sp.csr_array(X), np.asfortranarray(X, np.float32):
        np.testing.assert_allclose(fit_on_route(model, rows, y, weights).decision_function(rows), expected, atol=1e-3)


def printed_routes(capsys):
    by_line = {route.explanation: route for route in DualRoute}
    return [by_line[line] for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_verbose_names_a_batch_whether_or_not_it_finishes(capsys):
    X, y = overlapping()
    SVC(verbose=True).fit(X, y)
    assert printed_routes(capsys) == [DualRoute.BATCH_MATRIX, DualRoute.POLISH]
    SVC(verbose=True, max_iter=3).fit(X, y)
    assert printed_routes(capsys) == [DualRoute.BATCH_MATRIX, DualRoute.FULL, DualRoute.POLISH]


def test_verbose_names_a_descent_in_single_precision(capsys):
    SVC(verbose=True).fit(*blobs(5000, 2))
    assert printed_routes(capsys) == [DualRoute.RECOMPUTED, DualRoute.SINGLE]


def test_a_tol_near_rounding_error_is_proved_in_extended_precision(capsys):
    assert SVC(C=1e4, tol=1e-9, verbose=True).fit(*blobs(80, 3, noise=0.6)).certificate_.converged
    assert DualRoute.EXTENDED in printed_routes(capsys)


def assert_expansion(model, X, y, queries):
    values = np.transpose([gram(model, queries, X) @ beta + intercept for _, beta, intercept in pairs(model, y)])
    expected = values if values.shape[1] > 1 else -values[:, 0]
    for size in 1, 11, 12, queries.shape[0]:
        found = model.decision_function(queries[:size])
        np.testing.assert_allclose(found, expected[:size], atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("options", "container"), [({"kernel": "linear"}, np.asarray), ({}, sp.csr_array)], ids=["linear", "rbf"]
)
@pytest.mark.parametrize("model", [SVC(C=3), NuSVC(nu=0.6)], ids=["C", "nu"])
def test_many_small_pairs_are_certified_under_weights(options, model, container, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    y = np.arange(490) % 7
    X = np.maximum(2 * np.eye(7, 6)[y] + rng.normal(size=(490, 6)), 0)
    X, weights = container(X), rng.uniform(0.2, 3, len(y))
    force(monkeypatch, **ROUTES["lazy batch"][0])
    model = clone(model).set_params(decision_function_shape="ovo", verbose=True, **options)
    model.fit(X, y, weights)
    assert DualRoute.BATCH_LAZY in capsys.readouterr().out
    assert model.certificate_.converged
    assert_certified(model, X, y, weights, rtol=1e-8)
    assert_expansion(model, X, y, rng.normal(size=(30, 6)))


@pytest.mark.parametrize("route", ["batch in blocks", "cached"])
@pytest.mark.parametrize("model", [SVC(C=3), SVC(kernel="poly", coef0=1.0), NuSVC(nu=0.3)], ids=repr)
def test_a_rough_descent_on_wide_rows_is_certified_in_double_precision(model, route, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(4), [130, 70, 45, 101])
    X = rng.normal(size=(4, 403))[y] / 4 + rng.normal(size=(len(y), 6)) @ rng.normal(size=(6, 403))
    X, weights = X + rng.normal(size=X.shape), rng.uniform(0.2, 3, len(y))
    stop_at_tol(monkeypatch)
    force(monkeypatch, **ROUTES[route][0])
    model = clone(model).set_params(decision_function_shape="ovo").fit(X, y, weights)
    assert model.certificate_.converged
    assert_certified(model, X, y, weights)
    calibrated = clone(model).set_params(probability=True).fit(X, y, weights)
    np.testing.assert_array_equal(calibrated.dual_coef_, model.dual_coef_)


@pytest.mark.parametrize("model", [SVC(C=3e3), SVC(C=100, kernel="poly", coef0=1.0), NuSVC(nu=0.435)], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_interior_start_is_certified_under_weights(model, container, capsys):
    X, y = blobs(2500, 2, noise=0.9)
    X, weights = container(X), np.random.default_rng(0).uniform(0.2, 3, len(y))
    assert model.set_params(verbose=True).fit(X, y, weights).certificate_.converged
    assert_certified(model, X, y, weights, rtol=1e-7)
    assert DualRoute.INTERIOR in capsys.readouterr().out


@pytest.mark.parametrize("options", [*KERNELS, {"kernel": "sigmoid", "gamma": 0.05}], ids=str)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("classes", "width"), [(2, 10), (5, 42)])
def test_repeated_support_vectors_give_the_plain_expansion(options, container, classes, width):
    X, y = one_hot(120, classes)
    X, y = container(np.tile(X[:, :width], (3, 1))), np.concatenate([y, y, np.roll(y, 1)])
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = SVC(decision_function_shape="ovo", **options).fit(X, y, weights)
    queries = np.random.default_rng(1).normal(size=(30, width)).round()
    queries[0] = 0
    for same in queries, np.asfortranarray(queries, np.float32), sp.csr_array(queries):
        assert_expansion(model, X, y, same)
