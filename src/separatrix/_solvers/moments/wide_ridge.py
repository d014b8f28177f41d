"""Ridge regression in the space of the rows, with no matrix of columns by columns."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator, lsqr

from separatrix._math.moments import share
from separatrix._rows.moments.gram import RowGram
from separatrix._rows.moments.memory import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.progress import report
from separatrix._solvers.moments.ridge import solve_semidefinite

_GAP = 1e-16  # The relative duality gap at which conjugate gradients stop.


class Solution(NamedTuple):
    coef: Array
    intercepts: Array
    n_iter: int
    converged: bool


class WideProblem:
    """The rows that carry weight, and their targets, times the roots of their weights.

    Columns in far larger units than the rest would swamp X Xᵀ. They are held apart, in `heavy`.
    """

    def __init__(self, rows: Any, targets: Array, fit_intercept: bool, alpha: float) -> None:
        self.rows = np.flatnonzero(rows.weights)
        weights = rows.weights[self.rows]
        self.roots = np.sqrt(weights)[:, None]
        self.shares = weights / weights.sum() * fit_intercept
        self.constant = self.roots / np.sqrt(weights.sum()) * fit_intercept  # The intercept's unit column.
        self.level = self.shares @ targets[rows.labels[self.rows]]
        self.targets = (targets[rows.labels[self.rows]] - self.level) * self.roots
        X = rows.X if len(self.rows) == rows.shape[0] else rows.X[self.rows]
        if sp.issparse(X):
            self.centre = X.T @ self.shares
            values = self.roots[:, 0].repeat(np.diff(X.indptr))
            values *= X.data
            self.light = sp.csr_array((values, X.indices, X.indptr), X.shape)
            self.norms = sp.csr_array((values**2, X.indices, X.indptr), X.shape).T @ np.ones(len(weights))
        else:
            self.centre = np.einsum("i,ij->j", self.shares, X)
            self.light = np.subtract(X, self.centre, order="C")
            self.light *= self.roots
            self.norms = np.einsum("ij,ij->j", self.light, self.light)
        self._hold_apart(X, alpha)

    def _hold_apart(self, X: Matrix, alpha: float) -> None:
        n, d = X.shape
        sample = self.norms[self.norms > 0][:: 1 + d // 2000]
        typical = np.median(sample) * max(1, d / n) if len(sample) else 0
        heavy = np.flatnonzero(self.norms > 1e6 * (alpha + typical))
        most = max(32, 4 * X.nnz // n) if sp.issparse(X) else n
        self.heavy_columns = heavy = heavy[np.argsort(-self.norms[heavy])[:most]]
        self.heavy = np.empty((n, 0))
        if len(heavy):
            self.heavy = (as_dense(X[:, heavy]) - self.centre[heavy]) * self.roots
            self.norms[heavy] = 0
            if sp.issparse(X):
                self.light.data[np.isin(X.indices, heavy)] = 0
            else:
                self.light[:, heavy] = 0

    def centred(self, vectors: Array) -> Array:
        return vectors - self.constant * np.einsum("i,ij->j", self.constant[:, 0], vectors)

    def gram(self) -> Array:
        """Of the centred light columns."""
        if sp.issparse(self.light):
            return self.centred(self.centred((self.light @ self.light.T).toarray()).T)
        upper = blas.dsyrk(1.0, self.light.T, trans=True)
        return upper + np.triu(upper, 1).T

    def solve(self, alpha: float, max_iter: int | None) -> Solution:
        """Eliminate the intercept and the heavy columns exactly, and solve the dual of what is left."""
        left, values, right = np.linalg.svd(self.heavy, full_matrices=False)
        values = np.where(values > 1e-14 * values.max(initial=0), values, 0)
        damping = np.where(values > 0, 1 - np.sqrt(share(alpha, values**2 + alpha)), 0)

        def reduced(vectors: Array) -> Array:
            vectors = self.centred(vectors)
            return vectors - (left * damping) @ (left.T @ vectors) if len(values) else vectors

        coef, n_iter, converged = self._solve_light(reduced, alpha, max_iter)
        if len(values):
            unexplained = left.T @ self.centred(self.targets - self.light @ coef)
            coef[self.heavy_columns] = right.T @ (share(values, values**2 + alpha)[:, None] * unexplained)
        return Solution(coef.T, self.level - np.einsum("j,jt->t", self.centre, coef), n_iter, converged)

    def _solve_light(
        self, reduced: Callable[[Array], Array], alpha: float, max_iter: int | None
    ) -> tuple[Array, int, bool]:
        goals, (n, d) = reduced(self.targets), self.light.shape
        if not sp.issparse(self.light):
            gram = reduced(reduced(self.gram()).T) if len(self.heavy_columns) else self.gram()
            gram += gram.diagonal().mean() * self.constant * self.constant.T  # Fills the null direction.
            gram[np.diag_indices(n)] += alpha
            return blas.dgemm(1.0, self.light.T, reduced(solve_semidefinite(gram, goals))), 1, True
        limit = max_iter or 100 * (min(n, d) + 100)
        if alpha > 1e-11 * self.norms.sum():
            product = RowGram(self.light)
            duals, n_iter, converged = _conjugate_gradients(
                lambda v: reduced(product.times(reduced(v))) + alpha * v, goals, limit
            )
            return self.light.T @ reduced(duals), n_iter, converged
        operator = LinearOperator(  # Without a penalty the dual may have no solution.
            (n, d),
            lambda v: reduced((self.light @ v).reshape(-1, 1)),
            lambda v: self.light.T @ reduced(v.reshape(-1, 1)),
            dtype=np.float64,
        )
        runs = [lsqr(operator, goal, np.sqrt(alpha), 1e-13, 1e-13, 0, limit) for goal in goals.T]
        n_iter = max(run[2] for run in runs)
        return np.transpose([run[0] for run in runs]), n_iter, n_iter < limit


def _conjugate_gradients(times: Callable[[Array], Array], goals: Array, limit: int) -> tuple[Array, int, bool]:
    """Solve the dual for each column of `goals`. The duality gap is the squared residual."""

    def dots(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b)

    duals, residuals, directions = np.zeros_like(goals), goals.copy(), goals.copy()
    sizes = gaps = dots(goals, goals)
    for n_iter in count(1):
        images = times(directions)
        steps = share(gaps, dots(directions, images))
        duals += steps * directions
        residuals -= steps * images
        previous, gaps = gaps, dots(residuals, residuals)
        worst = float(share(gaps, sizes).max())
        report("ridge", gap=worst)
        if worst <= _GAP or n_iter >= limit:
            break
        directions *= share(gaps, previous)
        directions += residuals
    return duals, n_iter, worst <= _GAP


def row_spectrum(problem: WideProblem) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of X Xᵀ, for all columns, centred."""
    values, vectors = scipy.linalg.eigh(problem.gram(), driver="evd", overwrite_a=True, check_finite=False)
    values = np.where(values > 1e-14 * values[-1], values, 0)
    if len(problem.heavy_columns):
        factor = np.hstack([problem.heavy, vectors * np.sqrt(values)])
        vectors, roots, _ = scipy.linalg.svd(factor, full_matrices=False, check_finite=False)
        values = roots**2
    return values, vectors
