"""Ridge regression on targets that depend only on the class, from the class moments.

`targets` has a line for each class. Minimise Σ weight |target - W x - b|² + alpha |W|².
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.linalg import blas

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import Cholesky, try_cholesky
from separatrix._solvers.moments.scatter import Scatter, rounding_spread

_LEAST_PIVOT = 1e-8  # Of its diagonal entry. Below this, Cholesky's factor has lost half its digits.
_NEGLIGIBLE = 1e-12  # An eigenvalue this far below the largest, with a unit diagonal, is rounding error.
_TIED = 1e-7  # A column with more of the null space than this depends on others.
_NNLS_STEPS = 30  # For each column. SciPy's default of 3 is too few for correlated ones.


class Spectrum(NamedTuple):
    """Of a positive semidefinite matrix whose rows and columns were divided by `scale`."""

    scale: Array  # A column.
    roots: Array  # Of the eigenvalues.
    vectors: Array
    kept: Array  # Whether each eigenvalue is more than rounding error.

    @classmethod
    def of_matrix(cls, matrix: Array) -> "Spectrum":
        scale = _nonzero(np.sqrt(np.maximum(matrix.diagonal(), 0)))[:, None]
        values, vectors = scipy.linalg.eigh(matrix / scale / scale.T, driver="evd", check_finite=False)
        return cls(scale, np.sqrt(np.maximum(values, 0)), vectors, values > _NEGLIGIBLE * max(values[-1], 1))

    @classmethod
    def of_factor(cls, factor: Array, norms: Array) -> "Spectrum":
        """Of FᵀF, for a tall F. `norms` are those of the table's columns, about zero."""
        scale = _nonzero(np.linalg.norm(factor, axis=0))
        _, roots, vectors = scipy.linalg.svd(factor / scale, full_matrices=False, check_finite=False)
        return cls(scale[:, None], roots, vectors.T, roots > rounding_spread(vectors.T, norms / scale))

    def inverse_root(self) -> Array:
        """The U for which `U @ U.T @ right` is the least-squares solution of least norm."""
        root = self.vectors[:, self.kept] / self.roots[self.kept] / self.scale
        basis = self.null_basis()
        return root - basis @ (basis.T @ root)

    def null_basis(self) -> Array:
        """Orthonormal columns that span the null space."""
        null = self.vectors[:, ~self.kept]
        basis = np.zeros_like(null)
        # Only the columns that depend on others take part, lest rounding error in a tiny column be magnified.
        tied = np.flatnonzero(np.linalg.norm(null, axis=1) > _TIED)
        if len(tied):
            basis[tied] = scipy.linalg.qr(null[tied] / self.scale[tied], mode="economic", check_finite=False)[0]
        return basis

    def solve(self, right: Array) -> Array:
        root = self.inverse_root()
        return root @ (root.T @ right)

    def solve_positive(self, right: Array) -> Array:
        if not self.kept.any():
            return np.zeros_like(right)
        roots = self.roots[self.kept, None]
        vectors = self.vectors[:, self.kept].T
        goals = vectors @ (right / self.scale) / roots
        limit = _NNLS_STEPS * len(self.scale)
        solutions = [scipy.optimize.nnls(roots * vectors, goal, maxiter=limit)[0] for goal in goals.T]
        return np.transpose(solutions) / self.scale


class NormalEquations:
    """`(XᵀX + alpha I) W.T = right`, for rows less `centre` and targets less `level`.

    The matrix is held as its Cholesky factor if that is accurate, and else as a spectrum from the scatter's factor.
    """

    def __init__(self, scatter: Scatter, targets: Array, alpha: float, *, fit_intercept: bool, positive: bool) -> None:
        self._positive = positive
        cholesky = None if positive else _sound_cholesky(_penalised_gram(scatter, alpha, fit_intercept))
        self._matrix = _penalised_spectrum(scatter, alpha, fit_intercept, positive) if cholesky is None else cholesky
        moments = scatter.moments
        self.centre = moments.mean() * fit_intercept
        self.level = moments.counts[:, 0] @ targets / moments.counts.sum() * fit_intercept
        self.right = np.einsum("kj,kt->jt", moments.means - self.centre, (targets - self.level) * moments.counts)

    def solve(self) -> tuple[Array, Array]:
        """The coefficients, with a line for each target, and the intercepts."""
        if isinstance(self._matrix, Spectrum):
            coef = (self._matrix.solve_positive if self._positive else self._matrix.solve)(self.right).T
        else:
            coef = self._matrix.solve(self.right).T
        return coef, self.level - coef @ self.centre

    def inverse_root(self) -> Array:
        """The U for which `U @ U.T @ right` is the solution."""
        return self._matrix.inverse_root() if isinstance(self._matrix, Spectrum) else self._matrix.inverse_factor().T


def solve_semidefinite(matrix: Array, right: Array) -> Array:
    """The least-squares solution of least norm. The rank is judged with the diagonal scaled to 1."""
    return (_sound_cholesky(matrix.copy()) or Spectrum.of_matrix(matrix)).solve(right)


def _penalised_gram(scatter: Scatter, alpha: float, fit_intercept: bool) -> Array:
    between = scatter.moments.between(centred=fit_intercept)
    gram = blas.dgemm(1.0, between.T, between.T, 1.0, scatter.moments.scatter.T, trans_b=True)
    np.einsum("ii->i", gram)[...] += alpha
    return gram


def _penalised_spectrum(scatter: Scatter, alpha: float, fit_intercept: bool, positive: bool) -> Spectrum:
    moments, (within,) = scatter.factored()
    factor = np.vstack([within, moments.between(centred=fit_intercept)])
    norms = moments.magnitudes() * np.sqrt(moments.counts.sum())
    if not alpha:
        return Spectrum.of_factor(factor, norms)
    penalties = [np.sqrt(alpha) * np.eye(len(within))]
    if not positive:
        # The solution has no part in the null space, but the rounding error there would be divided by alpha.
        plain = Spectrum.of_factor(factor, norms)
        null = plain.null_basis()
        penalties.append((null / np.linalg.norm(null / plain.scale, axis=0)).T)
    return Spectrum.of_factor(np.vstack([factor, *penalties]), norms)


def _sound_cholesky(matrix: Array) -> Cholesky | None:
    """It spoils the matrix."""
    least = _LEAST_PIVOT * matrix.diagonal()
    factor = try_cholesky(matrix)
    return factor if factor and (factor.lower.diagonal() ** 2 >= least).all() else None


def _nonzero(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)
