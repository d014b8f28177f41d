"""Ridge regression on targets that depend only on the class, from the class moments.

`targets` has a line for each class. Minimise Σ weight |target - W x - b|² + alpha |W|².
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.linalg import blas, lapack

from separatrix._math.moments import Moments
from separatrix._runtime.arrays import Array

_NEGLIGIBLE = 1e-12  # An eigenvalue this far below the largest, with a unit diagonal, is rounding error.


class NormalEquations(NamedTuple):
    """`(gram + alpha I) W.T = right`, for rows less `centre` and targets less `level`."""

    gram: Array
    right: Array
    centre: Array
    level: Array

    @classmethod
    def of(cls, moments: Moments, targets: Array, fit_intercept: bool) -> "NormalEquations":
        centre = moments.mean() * fit_intercept
        level = moments.counts[:, 0] @ targets / moments.counts.sum() * fit_intercept
        roots = np.sqrt(moments.counts)
        between = (moments.means - centre) * roots
        gram = blas.dgemm(1.0, between.T, between.T, 1.0, moments.scatter.T, trans_b=True)
        return cls(gram, np.einsum("kj,kt->jt", between, (targets - level) * roots), centre, level)

    def penalised(self, alpha: float) -> Array:
        matrix = self.gram.copy(order="F")
        np.einsum("ii->i", matrix)[...] += alpha
        return matrix

    def solve(self, alpha: float, *, positive: bool = False) -> tuple[Array, Array]:
        """The coefficients, with a line for each target, and the intercepts."""
        matrix = self.penalised(alpha)
        coef = (_solve_positive if positive else solve_semidefinite)(matrix, self.right).T
        return coef, self.level - coef @ self.centre


def solve_semidefinite(matrix: Array, right: Array) -> Array:
    """The least-squares solution of least norm. The rank is judged with the diagonal scaled to 1."""
    upper = _sound_cholesky(matrix)
    if upper is not None:
        return lapack.dpotrs(upper, right)[0]
    root = _pseudo_inverse_root(matrix)
    return root @ (root.T @ right)


def inverse_root(matrix: Array) -> Array:
    """A matrix U for which `U @ U.T @ right` is `solve_semidefinite(matrix, right)`."""
    upper = _sound_cholesky(matrix)
    return _pseudo_inverse_root(matrix) if upper is None else lapack.dtrtri(upper, overwrite_c=True)[0]


def _sound_cholesky(matrix: Array) -> Array | None:
    upper, failed = lapack.dpotrf(matrix)
    return None if failed or (upper.diagonal() ** 2 < 1e-8 * matrix.diagonal()).any() else upper


def _scaled_spectrum(matrix: Array) -> tuple[Array, Array, Array, Array]:
    """The scale of each row, the eigenpairs of the scaled matrix, and which of them are not negligible."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))[:, None]
    values, vectors = scipy.linalg.eigh(matrix / scale / scale.T, driver="evd", check_finite=False)
    return scale, values, vectors, values > _NEGLIGIBLE * max(values[-1], 1)


def _pseudo_inverse_root(matrix: Array) -> Array:
    scale, values, vectors, kept = _scaled_spectrum(matrix)
    root, null = vectors[:, kept] / np.sqrt(values[kept]) / scale, vectors[:, ~kept]
    # Only the columns that depend on others take part, lest rounding error in a tiny column be magnified.
    tied = np.flatnonzero(np.linalg.norm(null, axis=1) > 1e-7)
    if len(tied):
        basis = scipy.linalg.qr(null[tied] / scale[tied], mode="economic", check_finite=False)[0]
        root[tied] -= basis @ (basis.T @ root[tied])
    return root


def _solve_positive(matrix: Array, right: Array) -> Array:
    scale, values, vectors, kept = _scaled_spectrum(matrix)
    if not kept.any():
        return np.zeros_like(right)
    roots, vectors = np.sqrt(values[kept])[:, None], vectors[:, kept].T
    goals = vectors @ (right / scale) / roots
    solutions = [scipy.optimize.nnls(roots * vectors, goal, maxiter=30 * len(scale))[0] for goal in goals.T]
    return np.transpose(solutions) / scale
