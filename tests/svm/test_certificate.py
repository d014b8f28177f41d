"""The certificate is true of the returned coefficients in double precision, on every path and wherever it stops."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from svm.forcing import force
from svm.oracle import assert_certified, blobs, documents, evaluate, one_hot

from separatrix import SVC, NuSVC

# A small cache forces working sets and evictions on problems that the oracle can still afford.
PATHS = {
    "whole matrix": (blobs(150, 4, 3), {}),
    "one lazy block": (blobs(1200, 4), {}),
    "working sets": (blobs(2000, 4), {"cache_size": 0.3}),
    "one-hot columns, equal rows": (one_hot(2500, 3), {"cache_size": 1}),
    "cached rows": (blobs(2400, 70, 3), {"cache_size": 30}),
    "evicted rows": (blobs(1500, 70, 3), {"cache_size": 0.1}),
    "sparse, whole matrix": (documents(500), {}),
    "sparse, cached rows": (documents(900), {"cache_size": 2}),
    "large C": (blobs(1200, 4), {"C": 300}),
    "tight tolerance": (blobs(900, 4), {"tol": 1e-8, "cache_size": 0.5}),
}


@pytest.mark.parametrize("path", PATHS)
def test_the_certificate_matches_an_independent_evaluation(path):
    (X, y), options = PATHS[path]
    model = SVC(**options).fit(X, y)
    assert model.certificate_.converged
    assert_certified(model, X, y)


@pytest.mark.parametrize("path", ["whole matrix", "working sets", "evicted rows", "sparse, cached rows"])
@pytest.mark.parametrize("max_iter", [1, 40])
def test_the_certificate_stays_true_when_the_fit_is_cut_short(path, max_iter):
    (X, y), options = PATHS[path]
    with pytest.warns(ConvergenceWarning, match="max_iter.*gap"):
        model = SVC(max_iter=max_iter, **options).fit(X, y)
    assert model.n_iter_.max() == max_iter
    assert_certified(model, X, y)


@pytest.mark.parametrize("path", ["whole matrix", "one lazy block", "working sets", "evicted rows"])
def test_the_nu_svm_is_certified_and_keeps_its_shares(path):
    (X, y), options = PATHS[path]
    model = NuSVC(nu=0.55, **options).fit(X, y)
    assert model.certificate_.converged
    assert_certified(model, X, y)
    if len(model.classes_) == 2:
        alpha = np.abs(model.dual_coef_[0])
        assert alpha.sum() / alpha.max() == pytest.approx(0.55 * len(y))


@pytest.mark.parametrize(
    "options", [{"kernel": "laplacian"}, {"kernel": "poly", "coef0": 1}, {"kernel": "linear"}], ids=str
)
def test_every_convex_kernel_is_certified_under_weights(options):
    X, y = blobs(900, 4)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(y))
    assert_certified(SVC(**options).fit(X, y, weights), X, y, weights)


def test_the_sigmoid_kernel_is_stationary_and_claims_no_gap():
    X, y = blobs(200, 4)
    model = SVC(kernel="sigmoid").fit(X, y)
    truth = evaluate(model, X, y)
    assert np.isnan([model.certificate_.dual, model.certificate_.gap]).all()
    assert model.certificate_.converged
    assert model.certificate_.primal == pytest.approx(truth.primal)
    assert truth.violation < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_far_outliers_do_not_spoil_the_certificate(seed):
    X, y = blobs(900, 4, seed=seed)
    X[::50] *= 10.0 ** np.linspace(0, 1 + 3 * seed, len(X[::50]))[:, None]
    X[25::50] = X[::50] + 0.3  # Near neighbours far from the centre lose the most digits.
    assert_certified(SVC(gamma=0.5).fit(X, y), X, y, rtol=1e-9)


@pytest.mark.parametrize(
    ("count", "scale", "options"),
    [
        (60, 1, {"kernel": "linear", "C": 1e9}),
        (500, 1, {"C": 1e6}),
        (700, 1, {"C": 1e5, "cache_size": 2, "gamma": 0.05}),
        (80, 100, {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}),
    ],
)
def test_problems_on_which_smo_crawls_converge(count, scale, options):
    X, y = blobs(count, 3)
    model = SVC(**options).fit(scale * X, y)
    assert model.certificate_.converged
    assert evaluate(model, scale * X, y).gap < model.tol


def test_the_linear_kernel_converges_on_raw_columns():
    X, y = load_breast_cancer(return_X_y=True)
    assert_certified(SVC(kernel="linear").fit(X, y), X, y, rtol=1e-6)


def test_the_linear_kernel_on_tall_data_still_returns_its_support_vectors():
    X, y = blobs(2500, 5, 3)
    model = SVC(kernel="linear").fit(X * [1, 10, 0.1, 1, 3] + 5, y)
    truth = evaluate(model, X * [1, 10, 0.1, 1, 3] + 5, y)
    assert max(truth.gap, truth.violation) < 10 * model.tol
    assert model.certificate_.primal == pytest.approx(truth.dual, rel=1e-6)


@pytest.mark.parametrize("path", ["one lazy block", "evicted rows"])
def test_double_precision_takes_over_where_single_does_not_settle(path, monkeypatch):
    force(monkeypatch, max_corrections=0)
    (X, y), options = PATHS[path]
    model = SVC(C=100, **options).fit(X, y)
    assert model.certificate_.converged
    assert_certified(model, X, y)


@pytest.mark.parametrize("model", [SVC(C=1e5), SVC(C=1e3, kernel="poly", coef0=1)], ids=str)
def test_few_columns_and_a_large_C_take_few_steps(model):
    X, y = blobs(2500, 2, noise=1.5)
    assert model.fit(X, y).certificate_.converged
    assert_certified(model, X, y, rtol=1e-6)
    assert model.n_iter_ < 200_000  # SMO alone takes millions.


def test_a_nu_below_the_share_of_noise_is_refused():
    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC(nu=0.3).fit(*blobs(3000, 2, noise=3))


def test_a_nu_that_would_thread_its_boundary_through_noise_is_refused_without_newtons_method(monkeypatch):
    monkeypatch.setattr("separatrix._solvers.dual.newton.NewtonStore.solve_block", None)
    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC().fit(*blobs(2000, 3, noise=10))


def long_primal(model, X, y):
    """In extended precision, for two classes under the linear or the RBF kernel."""
    X = X.astype(np.longdouble)
    if model.kernel == "linear":
        sums, square = X @ model.coef_[0], model.coef_[0] @ model.coef_[0]
    else:
        sums = np.exp(-model.gamma_ * ((X[:, None] - X[model.support_]) ** 2).sum(axis=2)) @ model.dual_coef_[0]
        square = sums[model.support_] @ model.dual_coef_[0]
    return square / 2 + model.C * np.maximum(0, 1 - (2 * y - 1) * (sums + model.intercept_[0])).sum()


@pytest.mark.parametrize(
    ("options", "noise", "columns"),
    [
        ({"C": 1e14}, 0, lambda X: X),
        ({"C": 1e4, "tol": 1e-9}, 0.6, lambda X: X),
        ({"kernel": "linear", "C": 1e4}, 0.6, lambda X: np.round(np.exp(3 * X + 8))),
        ({"kernel": "linear", "C": 1e3}, 0, lambda X: 1e3 * X + 1e12),
    ],
    ids=["separable", "tight", "byte counts", "timestamps"],
)
def test_the_gap_holds_in_extended_precision_where_rounding_error_is_costly(options, noise, columns):
    X, y = blobs(80, 3, noise=noise)
    X, y = columns(X), y if noise else (X[:, 0] > 0).astype(int)
    model = SVC(**options).fit(X, y)
    assert model.certificate_.converged
    assert 1 - model.certificate_.dual / long_primal(model, X, y) <= min(model.certificate_.gap + 1e-8, model.tol)


def test_a_C_at_which_rounding_error_exceeds_tol_is_not_called_converged():
    with pytest.warns(UserWarning, match="rounding error"):
        model = SVC(C=1e14, gamma=1e-7).fit(*blobs(60, 2, noise=2))
    assert not model.certificate_.converged
