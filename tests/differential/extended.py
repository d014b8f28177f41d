"""Objectives and optima in extended precision, with none of the library's code."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

LONG = np.longdouble  # 64 bits of mantissa on x86. Where it is a plain double, the tests are skipped.
BLOCK = 500


def orthonormal(A):
    """Q and T with A @ T = Q, by Gram and Schmidt's method done twice. Columns that add nothing are left out."""
    Q, T = np.zeros((len(A), 0), LONG), np.zeros((A.shape[1], 0), LONG)
    for column, recipe in zip(A.T.astype(LONG), np.eye(A.shape[1], dtype=LONG), strict=True):
        size = np.sqrt(column @ column)
        for _ in range(2):
            overlap = column @ Q
            column, recipe = column - Q @ overlap, recipe - T @ overlap
        if (length := np.sqrt(column @ column)) > 1e-17 * size:
            Q, T = np.c_[Q, column / length], np.c_[T, recipe / length]
    return Q, T


def with_ones(X):
    """The intercept comes first."""
    return np.c_[np.ones(len(X)), X].astype(LONG)


def ridge_outputs(X, targets, weights, alpha):
    roots = np.sqrt(weights.astype(LONG))[:, None]
    Q, T = orthonormal(np.r_[with_ones(X) * roots, np.sqrt(LONG(alpha)) * np.eye(X.shape[1] + 1)[1:]])
    return with_ones(X) @ (T @ (Q[: len(X)].T @ (targets * roots)))


def linear_objective(loss, X, y, costs, l1_ratio, coef):
    """`coef` has a column for each score, with the intercept first."""
    scores = with_ones(X) @ coef
    margins = scores[:, 0] * (2 * y - 1)
    if loss == "softmax":
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    elif loss == "logistic":
        losses = np.logaddexp(0, -margins)
    else:
        losses = np.maximum(1 - margins, 0) ** (2 if loss == "squared_hinge" else 1)
    return costs @ losses + (1 - l1_ratio) * (coef[1:] ** 2).sum() / 2 + l1_ratio * np.abs(coef[1:]).sum()


def _derivatives(loss, scores, y, smoothing):
    """The gradient and the Hessian of each row's loss. The hinge is rounded off as a softplus."""
    if loss == "softmax":
        p = softmax(scores, axis=1)
        return p - np.eye(p.shape[1])[y], p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    signs = (2.0 * y - 1)[:, None]
    shortfall = 1 - signs * scores
    if loss == "squared_hinge":
        return -2 * signs * np.maximum(shortfall, 0), 2.0 * (shortfall > 0)[:, :, None]
    width = smoothing if loss == "hinge" else 1.0
    p = expit((shortfall if loss == "hinge" else shortfall - 1) / width)
    return -signs * p, (p * (1 - p) / width)[:, :, None]


def least_objective(loss, X, y, costs, l1_ratio, start):
    """The best that Newton's method finds from `start`, on orthonormal columns. The optimum is no greater."""
    _, T = orthonormal(np.r_[with_ones(X), np.eye(X.shape[1] + 1)[1:]])
    Z, P = (with_ones(X) @ T).astype(float), T[1:].astype(float)
    units = np.abs(X - X.mean(axis=0)).max(axis=0)[:, None] + 1
    coef, least = start, linear_objective(loss, X, y, costs, l1_ratio, start)
    for smoothing in np.repeat([1e-3, 1e-5, 1e-7, 1e-9], 3):
        slopes, curvatures = _derivatives(loss, (with_ones(X) @ coef).astype(float), y, smoothing)
        w = coef[1:].astype(float)
        size = np.hypot(w, smoothing / units)  # |w|, rounded off.
        gradient = Z.T @ (costs[:, None] * slopes) + P.T @ ((1 - l1_ratio) * w + l1_ratio * w / size)
        blocks = [[(Z.T * (costs * pair)) @ Z for pair in line] for line in curvatures.transpose(1, 2, 0)]
        hessian = np.transpose(blocks, (2, 0, 3, 1))
        penalty = 1 - l1_ratio + l1_ratio * (smoothing / units) ** 2 / size**3
        hessian += np.einsum("ja,jk,kl,jb->akbl", P, penalty, np.eye(w.shape[1]), P, optimize=True)
        hessian = hessian.reshape(gradient.size, -1)
        scale = np.sqrt(hessian.diagonal()) + 1e-100
        step = np.linalg.lstsq(hessian / scale / scale[:, None], gradient.ravel() / scale, rcond=1e-14)[0] / scale
        for length in 8.0 ** -np.arange(5):
            trial = coef - length * (T @ step.reshape(gradient.shape))
            if (value := linear_objective(loss, X, y, costs, l1_ratio, trial)) < least:
                coef, least = trial, value
                break
    return least


def _kernel_sums(model, X, vectors, beta):
    if model.kernel == "linear":
        return X.astype(LONG) @ (beta @ vectors.astype(LONG))
    sums = []
    for block in np.array_split(X, 1 + len(X) // BLOCK):
        if model.kernel == "rbf":  # Differences cancel nothing, so double precision is enough for each value.
            values = np.exp(-model.gamma_ * cdist(block, vectors, "sqeuclidean"))
        else:
            values = (model.gamma_ * (block.astype(LONG) @ vectors.T.astype(LONG)) + model.coef0) ** model.degree
        sums.append(values @ beta)
    return np.concatenate(sums)


def svm_objectives(model, X, y, costs):
    """The primal and dual objectives of a two-class SVM. It asserts that the dual point is feasible."""
    beta, signs = model.dual_coef_[0].astype(LONG), 2.0 * y - 1
    alpha = beta * signs[model.support_]
    assert (alpha >= 0).all()
    assert (alpha <= costs[model.support_] * (1 + 1e-12)).all()
    assert abs(beta.sum()) <= 1e-10 * alpha.sum()
    # The dual objective is the same about any origin, and cancels less about the rows' own.
    centred = X - np.median(X, axis=0) if model.kernel == "linear" else X
    sums = _kernel_sums(model, centred, centred[model.support_], beta)
    square = beta @ sums[model.support_]
    if model.kernel == "linear":  # It predicts from `coef_`.
        coef = np.r_[model.intercept_, model.coef_[0]].astype(LONG)[:, None]
        return linear_objective("hinge", X, y, costs, 0, coef), alpha.sum() - square / 2
    primal = square / 2 + costs @ np.maximum(1 - signs * (sums + model.intercept_[0]), 0)
    return primal, alpha.sum() - square / 2
