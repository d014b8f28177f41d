"""The routes that particular sizes take give what the general one would, by the oracle's measure."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from svm.oracle import assert_certified, blobs, gram, one_hot, pairs

from separatrix import SVC, NuSVC
from separatrix._solvers.dual import one_vs_one, solve

KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "laplacian"},
    {"kernel": "linear"},
    {"kernel": "poly", "coef0": 1.0},
    {"kernel": "poly", "degree": 2},
]


@pytest.fixture
def results_of(monkeypatch):
    """Collects what a function returns, which shows that the route was taken."""

    def watch(module, name):
        original, results = getattr(module, name), []
        monkeypatch.setattr(module, name, lambda *given: results.append(original(*given)) or results[-1])
        return results

    return watch


def assert_expansion(model, X, y, queries):
    values = np.transpose([gram(model, queries, X) @ beta + intercept for _, beta, intercept in pairs(model, y)])
    expected = values if values.shape[1] > 1 else -values[:, 0]
    for size in 1, 11, 12, queries.shape[0]:
        found = model.decision_function(queries[:size])
        np.testing.assert_allclose(found, expected[:size], atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("options", KERNELS, ids=str)
@pytest.mark.parametrize("model", [SVC(C=3), NuSVC(nu=0.6)], ids=["C", "nu"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_many_small_pairs_are_certified_under_weights(options, model, container, results_of):
    rng = np.random.default_rng(0)
    y = np.arange(490) % 7
    X = np.maximum(2 * np.eye(7, 6)[y] + rng.normal(size=(490, 6)), 0)
    X, weights = container(X), rng.uniform(0.2, 3, len(y))
    solved = results_of(one_vs_one, "solve_small_pairs")
    model = clone(model).set_params(decision_function_shape="ovo", **options)
    model.fit(X, y, weights)
    assert any(solved[0])
    assert model.certificate_.converged
    assert_certified(model, X, y, weights, rtol=1e-8)
    assert_expansion(model, X, y, rng.normal(size=(30, 6)))


@pytest.mark.parametrize("model", [SVC(C=3e3), SVC(C=100, kernel="poly", coef0=1.0), NuSVC(nu=0.435)], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_an_interior_start_is_certified_under_weights(model, container, results_of):
    X, y = blobs(2500, 2, noise=0.9)
    X, weights = container(X), np.random.default_rng(0).uniform(0.2, 3, len(y))
    starts = results_of(solve, "interior_point")
    assert model.fit(X, y, weights).certificate_.converged
    assert_certified(model, X, y, weights, rtol=1e-7)
    assert any(start is not None for start in starts)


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
