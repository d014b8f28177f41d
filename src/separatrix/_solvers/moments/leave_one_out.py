"""The exact leave-one-out residuals of ridge regression, for many penalties from one factorisation.

Taking the weight `removed` off a row divides its residual by 1 - removed × leverage. Residuals come in
blocks, as the rows' positions and an array of shape (n_rows, n_targets, n_alphas).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import dgemm

from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host
from separatrix._runtime.progress import report
from separatrix._solvers.moments.ridge import NormalEquations
from separatrix._solvers.moments.wide_ridge import WideProblem

Blocks = Iterator[tuple[Any, Array]]

_BLOCK_ENTRIES = 2**16  # A block stays in the cache.
_LEAST_BLOCK_ROWS = 512
_LEAST_SLACK = 1e-16  # For a row that the fit follows wherever it is.


def tall_residuals(
    rows: Any, targets: Array, equations: NormalEquations, alphas: Array, removed: Array, fit_intercept: bool
) -> Blocks:
    """`equations` are those of the least penalty."""
    # Diagonalising the inverse at the least penalty, not the Gram matrix, is accurate in any units.
    root = equations.inverse_root()
    values, vectors = np.linalg.eigh(root.T @ root)
    basis = root @ vectors
    gains = 1 / (1 + np.outer(np.maximum(values, 0), alphas - alphas.min()))
    solutions = ((basis.T @ equations.right)[:, :, None] * gains[:, None]).reshape(len(gains), -1)
    goals = (targets - equations.level).repeat(len(alphas), axis=1)
    (n, d) = rows.shape
    least_leverage = fit_intercept / rows.weights.sum()
    size = max(_LEAST_BLOCK_ROWS, _BLOCK_ENTRIES // max(d, goals.shape[1]))
    for start in range(0, n, size):
        report("leave one out", done=start, total=n)
        part = slice(start, start + size)
        Z = (as_dense(to_host(rows.X[part])) - equations.centre) @ basis
        residuals = goals.take(rows.labels[part], axis=0)
        residuals -= Z @ solutions
        slack = 1 - removed[part, None] * (least_leverage + np.square(Z, out=Z) @ gains)
        residuals *= np.tile(1 / np.maximum(slack, _LEAST_SLACK), targets.shape[1])
        yield part, residuals.reshape(len(Z), -1, len(alphas))


def wide_residuals(problem: WideProblem, alphas: Array, removed: Array) -> Blocks:
    """Rows without weight are left out."""
    values, vectors = problem.spectrum()
    vectors = problem.centred(vectors)
    unexplained = alphas / (values[:, None] + alphas)
    fraction = removed[problem.rows, None] / problem.roots**2
    slack = np.maximum(1 - fraction + fraction * dgemm(1.0, vectors**2, unexplained), _LEAST_SLACK)
    # SciPy's BLAS found the spectrum, and NumPy's would have to compete with its spinning threads.
    damped = dgemm(1.0, vectors, problem.targets, trans_a=True)[:, :, None] * unexplained[:, None]
    residuals = dgemm(1.0, vectors, damped.reshape(len(values), -1)).reshape(damped.shape)
    yield problem.rows, residuals / (problem.roots * slack)[:, None]
