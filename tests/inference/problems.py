"""Small problems, and likelihoods written out in full, which share no code with the library."""

import numpy as np
import scipy.optimize
from scipy.special import log_softmax, softmax


def draw(n_classes=2, n_rows=300, seed=0):
    """Three measurements in different units, and two indicators."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n_rows, 3)), rng.random((n_rows, 2)) < [0.3, 0.6]])
    scores = X @ rng.normal(size=(5, n_classes)) * 0.6
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X * [1, 20, 0.1, 1, 1] + [0, 50, 0, 0, 0], y


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def scores_of(coef, Z, offset=0):
    """`coef` is flat, with the intercept first for each class after the first."""
    return np.column_stack([np.zeros(len(Z)), Z @ coef.reshape(-1, Z.shape[1]).T + offset])


def log_likelihood(coef, Z, y, offset=0):
    return log_softmax(scores_of(coef, Z, offset), axis=1)[np.arange(len(y)), y].sum()


def row_gradients(coef, Z, y):
    p = softmax(scores_of(coef, Z), axis=1)
    return np.einsum("ik,ij->ikj", (np.eye(p.shape[1])[y] - p)[:, 1:], Z).reshape(len(Z), -1)


def row_hessians(coef, Z, offset=0):
    p = softmax(scores_of(coef, Z, offset), axis=1)[:, 1:]
    bends = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    return np.einsum("ikm,ia,ib->ikamb", bends, Z, Z).reshape(len(Z), coef.size, coef.size)


def firth_objective(coef, Z, y, offset=0):
    return log_likelihood(coef, Z, y, offset) + np.linalg.slogdet(row_hessians(coef, Z, offset).sum(axis=0))[1] / 2


def maximise(function, start):
    found = scipy.optimize.minimize(lambda x: -function(x), start, jac="3-point", options={"gtol": 1e-8})
    return found.x, -found.fun


def jacobian(function, point, steps):
    moves = zip(np.diag(steps), steps, strict=True)
    return np.stack([(function(point + move) - function(point - move)) / (2 * step) for move, step in moves], axis=-1)
