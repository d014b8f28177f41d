"""Objectives and optima that share no code with the library."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp

from separatrix import BinaryRegression, LinearSVC, LogisticRegression, ProbitRegression


def table(seed, n_rows=40, n_columns=3, n_classes=2, noise=1.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_classes, n_columns))[y] + noise * rng.normal(size=(n_rows, n_columns)), y


def calls(unit, spread):
    """Start and end times, of which only the difference tells the label, and the same rows in harmless columns."""
    rng = np.random.default_rng(0)
    start = np.round(unit * (1.7e9 + rng.uniform(0, 3e7, 600)))
    end = start + np.round(spread * rng.exponential(1, 600))
    y = 4 * ((end - start) / spread - 0.7) + rng.logistic(size=600) > 0
    return np.column_stack([start, end]), np.column_stack([start / unit / 1e7 - 170, (end - start) / spread]), y


def _margins(scores, y):
    return scores[:, 0] * (2 * y - 1)


def _own(scores, y):
    return scores[np.arange(len(y)), y]


def _smoothed(shortfall, width=0.5):
    return np.where(shortfall > width, shortfall - width / 2, np.maximum(shortfall, 0) ** 2 / (2 * width))


def _cloglog(scores, y):
    rate = np.exp(np.clip(scores[:, 0], -300, 300))
    return np.where(y == 1, -np.log(-np.expm1(-rate)), rate)


def _rivals(scores, y):
    return scores + (np.arange(scores.shape[1]) != y[:, None]) - _own(scores, y)[:, None]


LOSSES = {
    "logistic": lambda z, y: np.logaddexp(0, -_margins(z, y)),
    "softmax": lambda z, y: logsumexp(z, axis=1) - _own(z, y),
    "probit": lambda z, y: -log_ndtr(_margins(z, y)),
    "cloglog": _cloglog,
    "hinge": lambda z, y: np.maximum(1 - _margins(z, y), 0),
    "squared_hinge": lambda z, y: np.maximum(1 - _margins(z, y), 0) ** 2,
    "smoothed_hinge": lambda z, y: _smoothed(1 - _margins(z, y)),
    "crammer_singer": lambda z, y: _rivals(z, y).max(axis=1),
}
MANY_CLASSES = ("softmax", "crammer_singer")


def estimator(loss, l1_ratio=0.0, **parameters):
    if loss == "crammer_singer":
        return LinearSVC(multi_class=loss, **parameters)
    if loss.endswith("hinge"):
        return LinearSVC("l1" if l1_ratio else "l2", loss, **parameters)
    if loss == "cloglog":
        return BinaryRegression(loss, l1_ratio=l1_ratio, **parameters)
    return (ProbitRegression if loss == "probit" else LogisticRegression)(l1_ratio=l1_ratio, **parameters)


def objective(loss, X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=1.0):
    total = (weights * LOSSES[loss](X @ coef.T + intercept, y)).sum()
    if np.isinf(C):
        return total
    return C * total + (1 - l1_ratio) * (coef**2).sum() / 2 + l1_ratio * np.abs(coef).sum()


def optimum(loss, X, y, C=1.0, l1_ratio=0.0, weights=1.0):
    """The objective of a point that SLSQP finds, with w split by sign and a slack for each kink."""
    shape = (y.max() + 1 if loss in MANY_CLASSES else 1, X.shape[1])
    size, kinked = shape[0] * shape[1], loss in ("hinge", "crammer_singer")
    scale = 1.0 if np.isinf(C) else C

    def unpack(v):
        return (v[:size] - v[size : 2 * size]).reshape(shape), v[2 * size : 2 * size + shape[0]], v[-len(y) :]

    def value(v):
        w, b, slack = unpack(v)
        total = (weights * (slack if kinked else LOSSES[loss](X @ w.T + b, y))).sum()
        penalty = (1 - l1_ratio) * (w**2).sum() / 2 + l1_ratio * v[: 2 * size].sum()
        return (total + penalty / C) / len(y) * min(1, scale)

    def spare(v):
        w, b, slack = unpack(v)
        scores = X @ w.T + b
        return (slack[:, None] - (_rivals(scores, y) if shape[0] > 1 else 1 - _margins(scores, y)[:, None])).ravel()

    bounds = [(0, None)] * 2 * size + [(None, None)] * shape[0] + [(0, None)] * len(y) * kinked
    constraints = [{"type": "ineq", "fun": spare}] * kinked
    options = {"ftol": 1e-14, "maxiter": 500}
    found = minimize(
        value, np.zeros(len(bounds)), method="SLSQP", bounds=bounds, constraints=constraints, options=options
    )
    return objective(loss, X, y, *unpack(found.x)[:2], C, l1_ratio, weights)
