"""Ridge regression in the space of the rows, with no matrix of columns by columns."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator, lsqr

from separatrix._math.moments import share
from separatrix._rows.moments.memory import RowsInMemory
from separatrix._rows.moments.row_gram import RowGram
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.moments.ridge import solve_semidefinite

_GAP = 1e-16  # The relative duality gap at which conjugate gradients stop.
_LSQR_TOLERANCE = 1e-13
_ROUNDING = 1e-14  # A singular value or eigenvalue this far below the largest is rounding error.
_LARGE_COLUMN = 1e6  # Times a typical sum of squares. In X Xᵀ it would cost the other columns six digits.
_SAMPLED_COLUMNS = 2000  # Enough to know a typical one.
_NEGLIGIBLE_PENALTY = 1e-11  # Of the trace of X Xᵀ. With less, the dual is too near to singular.
_STEPS_PER_DIMENSION = 100  # Exact arithmetic would take one.

Projection = Callable[[Array], Array]


class RidgeSolution(NamedTuple):
    coef: Array
    intercepts: Array
    n_iter: int
    converged: bool


class WideProblem:
    """The rows that carry weight, and their targets, times the roots of their weights.

    Columns in far larger units than the rest would swamp X Xᵀ. They are held apart, in `large`.
    """

    def __init__(self, rows: RowsInMemory, targets: Array, fit_intercept: bool, alpha: float) -> None:
        self.rows = np.flatnonzero(rows.weights)
        weights = rows.weights[self.rows]
        shares = weights / weights.sum() * fit_intercept
        self.roots = np.sqrt(weights)[:, None]
        self.constant = self.roots / np.sqrt(weights.sum()) * fit_intercept  # The intercept's unit column.
        self.level = shares @ targets[rows.labels[self.rows]]
        self.targets = (targets[rows.labels[self.rows]] - self.level) * self.roots
        self.X = rows.wide(self.rows, self.roots, shares)
        self._suits_gram = rows.suits_gram
        self.large_columns = self._find_large_columns(alpha)
        self.large = self.X.remove_columns(self.large_columns) if len(self.large_columns) else self.roots[:, :0]

    def _find_large_columns(self, alpha: float) -> Array:
        n, d = self.X.matrix.shape
        norms = self.X.norms
        sample = norms[norms > 0][:: 1 + d // _SAMPLED_COLUMNS]
        typical = np.median(sample) * max(1, d / n) if len(sample) else 0
        large = np.flatnonzero(norms > _LARGE_COLUMN * (alpha + typical))
        return large[np.argsort(-norms[large])[: self.X.most_dense_columns]]

    def centred(self, vectors: Array) -> Array:
        return vectors - self.constant * np.einsum("i,ij->j", self.constant[:, 0], vectors)

    def solve(self, alpha: float, max_iter: int | None) -> RidgeSolution:
        """Eliminate the intercept and the large columns exactly, and solve the dual of what is left."""
        left, values, right = np.linalg.svd(self.large, full_matrices=False)
        values = np.where(values > _ROUNDING * values.max(initial=0), values, 0)
        damping = np.where(values > 0, 1 - np.sqrt(share(alpha, values**2 + alpha)), 0)

        def reduced(vectors: Array) -> Array:
            vectors = self.centred(vectors)
            return vectors - (left * damping) @ (left.T @ vectors) if len(values) else vectors

        limit = max_iter or _STEPS_PER_DIMENSION * (min(self.X.matrix.shape) + _STEPS_PER_DIMENSION)
        if self._suits_gram:
            coef = self._by_factorisation(reduced, alpha)
            n_iter = 1
            converged = True
        elif alpha > _NEGLIGIBLE_PENALTY * self.X.norms.sum():
            coef, n_iter, converged = self._by_conjugate_gradients(reduced, alpha, limit)
        else:
            coef, n_iter, converged = self._by_lsqr(reduced, alpha, limit)
        if len(values):
            unexplained = left.T @ self.centred(self.targets - self.X.matrix @ coef)
            coef[self.large_columns] = right.T @ (share(values, values**2 + alpha)[:, None] * unexplained)
        return RidgeSolution(coef.T, self.level - np.einsum("j,jt->t", self.X.centre, coef), n_iter, converged)

    def _by_factorisation(self, reduced: Projection, alpha: float) -> Array:
        gram = reduced(reduced(self.X.gram()).T) if len(self.large_columns) else self.X.gram()
        gram += gram.diagonal().mean() * self.constant * self.constant.T  # Fills the null direction.
        gram[np.diag_indices_from(gram)] += alpha
        return blas.dgemm(1.0, self.X.matrix.T, reduced(solve_semidefinite(gram, reduced(self.targets))))

    def _by_conjugate_gradients(self, reduced: Projection, alpha: float, limit: int) -> tuple[Array, int, bool]:
        gram = RowGram(self.X.matrix)
        duals, n_iter, converged = _conjugate_gradients(
            lambda v: reduced(gram.times(reduced(v))) + alpha * v, reduced(self.targets), limit
        )
        return self.X.matrix.T @ reduced(duals), n_iter, converged

    def _by_lsqr(self, reduced: Projection, alpha: float, limit: int) -> tuple[Array, int, bool]:
        """Paige and Saunders's method, on the primal. Without a penalty the dual may have no solution."""
        X = self.X.matrix
        operator = LinearOperator(
            X.shape, lambda v: reduced((X @ v).reshape(-1, 1)), lambda v: X.T @ reduced(v.reshape(-1, 1)), dtype=float
        )
        goals = reduced(self.targets).T
        runs = [lsqr(operator, goal, np.sqrt(alpha), _LSQR_TOLERANCE, _LSQR_TOLERANCE, 0, limit) for goal in goals]
        n_iter = max(run[2] for run in runs)
        return np.transpose([run[0] for run in runs]), n_iter, n_iter < limit

    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of X Xᵀ, for all columns, centred."""
        gram = self.centred(self.centred(self.X.gram()).T)
        values, vectors = scipy.linalg.eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        values = np.where(values > _ROUNDING * values[-1], values, 0)
        if len(self.large_columns):
            factor = np.hstack([self.large, vectors * np.sqrt(values)])
            vectors, roots, _ = scipy.linalg.svd(factor, full_matrices=False, check_finite=False)
            values = roots**2
        return values, vectors


def _conjugate_gradients(times: Projection, goals: Array, limit: int) -> tuple[Array, int, bool]:
    """Solve the dual for each column of `goals`. The duality gap is the squared residual."""

    def dots(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b)

    duals = np.zeros_like(goals)
    residuals = goals.copy()
    directions = goals.copy()
    sizes = gaps = dots(goals, goals)
    for n_iter in count(1):
        images = times(directions)
        steps = share(gaps, dots(directions, images))
        duals += steps * directions
        residuals -= steps * images
        previous = gaps
        gaps = dots(residuals, residuals)
        worst = float(share(gaps, sizes).max())
        report("ridge", gap=worst)
        if worst <= _GAP or n_iter >= limit:
            break
        directions *= share(gaps, previous)
        directions += residuals
    return duals, n_iter, worst <= _GAP
