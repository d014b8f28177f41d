"""The exact leave-one-out residuals of ridge regression, for many penalties from one factorisation.

Taking the weight `removed` off a row divides its residual by 1 - removed × leverage. Results have the
shape (n_alphas, n_rows, n_targets).
"""

from typing import Any

import numpy as np

from separatrix._rows.moments.memory import as_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.ridge import NormalEquations, inverse_root
from separatrix._solvers.wide_ridge import WideProblem, row_spectrum

_LEAST_SLACK = 1e-16  # For a row that the fit follows wherever it is.


def tall_residuals(
    rows: Any, targets: Array, equations: NormalEquations, alphas: Array, removed: Array, fit_intercept: bool
) -> Array:
    # Diagonalising the inverse at the least penalty, not the Gram matrix, is accurate in any units.
    root = inverse_root(equations.penalised(alphas.min()))
    values, vectors = np.linalg.eigh(root.T @ root)
    basis = root @ vectors
    gains = 1 / (1 + np.outer(np.maximum(values, 0), alphas - alphas.min()))
    solutions = (gains[:, :, None] * (basis.T @ equations.right)[:, None]).reshape(len(gains), -1)
    (n, d), least_leverage = rows.shape, fit_intercept / rows.weights.sum()
    residuals, size = np.empty((len(alphas), n, targets.shape[1])), max(512, 2**18 // d)
    for start in range(0, n, size):
        report("leave one out", done=start, total=n)
        part = slice(start, start + size)
        Z = (as_dense(rows.X[part]) - equations.centre) @ basis
        fitted = (Z @ solutions).reshape(len(Z), len(alphas), -1).swapaxes(0, 1)
        slack = 1 - removed[part] * (least_leverage + np.square(Z, out=Z) @ gains).T
        errors = targets[rows.labels[part]] - equations.level - fitted
        residuals[:, part] = errors / np.maximum(slack, _LEAST_SLACK)[:, :, None]
    return residuals


def wide_residuals(problem: WideProblem, alphas: Array, removed: Array) -> Array:
    """Those of rows without weight are left at zero."""
    values, vectors = row_spectrum(problem)
    vectors = problem.centred(vectors)
    projections, squares = vectors.T @ problem.targets, vectors**2
    fraction = removed[problem.rows, None] / problem.roots**2
    residuals = np.zeros((len(alphas), len(removed), problem.targets.shape[1]))
    for alpha, out in zip(alphas, residuals, strict=True):
        unexplained = (alpha / (values + alpha))[:, None]
        slack = np.maximum(1 - fraction + fraction * (squares @ unexplained), _LEAST_SLACK)
        out[problem.rows] = vectors @ (unexplained * projections) / problem.roots / slack
    return residuals
