"""An evaluation of a fitted SVM from its public attributes, with none of the library's code."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix, np.float64)


def gram(model, A, B):
    A, B, gamma = dense(A), dense(B), model.gamma_
    if model.kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean" if model.kernel == "rbf" else "cityblock"))
    if model.kernel == "chi2":
        return chi2_kernel(A, B, gamma=gamma)
    if model.kernel == "linear":
        return A @ B.T
    inner = gamma * A @ B.T + model.coef0
    return inner**model.degree if model.kernel == "poly" else np.tanh(inner)


def pairs(model, y):
    """Each pair's classes, its β for all training rows and its intercept, positive for the first class."""
    labels, sign = np.searchsorted(model.classes_, y), -1 if len(model.classes_) == 2 else 1
    coef, own = sign * dense(model.dual_coef_), labels[model.support_]
    for number, (a, b) in enumerate(itertools.combinations(range(len(model.classes_)), 2)):
        beta = np.zeros(len(y))
        beta[model.support_] = np.where(own == a, coef[b - 1], 0) + np.where(own == b, coef[a], 0)
        yield np.where(labels == a, 1.0, 0) - (labels == b), beta, sign * model.intercept_[number]


class Evaluation(NamedTuple):
    primal: float
    dual: float
    gap: float
    violation: float


def evaluate(model, X, y, weights=1.0):
    """The objectives summed over the pairs, and the worst gap and violation. Asserts that β is feasible."""
    K, parts = gram(model, X, X[model.support_]), []
    for signs, beta, intercept in pairs(model, y):
        alpha, sums = signs * beta, K @ beta[model.support_]
        costs = (model.C if hasattr(model, "C") else np.max(alpha / weights)) * np.abs(signs) * weights
        assert (alpha >= 0).all()
        assert (alpha <= costs * (1 + 1e-12)).all()
        assert abs(beta.sum()) <= 1e-10 * max(alpha.sum(), 1e-300)
        primal = beta @ sums / 2 + costs @ np.maximum(1 - signs * (sums + intercept), 0)
        dual = alpha.sum() - beta @ sums / 2
        below, above = alpha < costs * (1 - 1e-12), alpha > 0
        can_rise, can_fall = np.where(signs > 0, below, above), np.where(signs > 0, above, below)
        slopes, groups = signs - sums, [True] if hasattr(model, "C") else [signs > 0, signs < 0]  # As in LIBSVM.
        violation = max(
            slopes[can_rise & group].max(initial=-np.inf) - slopes[can_fall & group].min(initial=np.inf)
            for group in groups
        )
        parts.append((primal, dual, 1 - dual / primal, violation))
    primals, duals, gaps, violations = zip(*parts, strict=True)
    return Evaluation(sum(primals), sum(duals), max(gaps), max(violations))


def assert_certified(model, X, y, weights=1.0, rtol=1e-10):
    truth, claim = evaluate(model, X, y, weights), model.certificate_
    np.testing.assert_allclose([claim.primal, claim.dual], [truth.primal, truth.dual], rtol=rtol)
    np.testing.assert_allclose(claim.gap, truth.gap, rtol=rtol, atol=10 * rtol)
    assert claim.converged == (max(truth.gap, truth.violation) <= model.tol)


def blobs(count, width, classes=2, seed=0, noise=0.6):
    """Overlapping classes with a curved boundary."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width))
    scores = X @ rng.normal(size=(width, classes)) / width**0.5 + np.sin(2 * X[:, :1] + np.arange(classes)) / 2
    return X, (scores + noise * rng.normal(size=scores.shape)).argmax(axis=1)


def one_hot(count, classes=2, seed=0):
    """Few non-zeros in a row, and many equal rows."""
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(levels)[rng.integers(levels, size=count)] for levels in (3, 7, 12, 20)])
    return X, (X @ rng.normal(size=(X.shape[1], classes)) + rng.normal(size=(count, classes))).argmax(axis=1)


def documents(count, classes=3, seed=0):
    """Wide and sparse, with common and rare columns."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    chances = np.exp(rng.normal(size=(classes, 600)) / 2) * 8 / (np.arange(600) + 10)
    X = (rng.random((count, 600)) < chances[y]) * rng.random((count, 600))
    return sp.csr_matrix(X / np.linalg.norm(X, axis=1, keepdims=True)), y
