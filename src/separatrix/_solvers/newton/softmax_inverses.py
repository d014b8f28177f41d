"""Preconditioners for Newton-CG, from Gram matrices of a few thousand rows each, in single precision.

Each Gram matrix is taken about its own mean, and the intercepts are eliminated in double precision. Otherwise a
column that is constant in two classes would cancel against their intercepts, and leave only rounding error.
"""

import numpy as np
from scipy.linalg import blas, solve_triangular

from separatrix._rows.linear.hessian import add_ridge, score_pairs
from separatrix._rows.linear.protocol import Solve
from separatrix._rows.linear.sampled_hessian import SampledHessian
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, cholesky
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.newton.low_rank import with_intercept
from separatrix._solvers.newton.plan import BLOCK_ROWS_PER_COLUMN, ROWS_PER_COEFFICIENT
from separatrix._solvers.newton.problem import Problem

_PROBES = 8  # Random steps, which estimate each leverage to within a half or so.
_LEAKAGE = 1e-10  # Of the total curvature. It keeps the intercepts' Hessian invertible.
_PAIRS_AT_ONCE = 8


def class_block_inverse(problem: Problem, hessian: SampledHessian) -> Solve:
    """The diagonal blocks of the Hessian: each class against the rest."""
    n_columns = problem.rows.n_columns

    def invert(k: int) -> Solve:
        total, mean, gram = hessian.class_gram(k, BLOCK_ROWS_PER_COLUMN * n_columns)
        add_ridge(gram, 1, n_columns, problem.penalty.ridge)
        return with_intercept(problem, total, mean, cholesky(gram).solve)

    solves = parallel_map(invert, range(problem.rows.n_scores))
    return lambda gradient: np.array([solve(line) for solve, line in zip(solves, gradient, strict=True)])


class WholeInverse:
    """Of the Hessian with the last class held still, from terms that are sampled by leverage (Drineas et al., 2006).

    Near separation, one row of tiny curvature may alone hold a direction, and only its leverage shows that. The
    `probes` of the last such inverse estimate the leverages. Without them, every pair of classes gets as many rows.
    """

    def __init__(self, problem: Problem, hessian: SampledHessian, probes: Array | None) -> None:
        n_classes = problem.rows.n_scores
        n_columns = problem.rows.n_columns
        pairs = score_pairs(n_classes)
        self._incidence = (np.eye(n_classes)[pairs[:, 0]] - np.eye(n_classes)[pairs[:, 1]])[:, :-1]
        n_terms = ROWS_PER_COEFFICIENT * (n_classes - 1) * n_columns
        gram_of = hessian.pair_grams(pairs, n_terms, probes)
        blocks = np.zeros((n_classes - 1, n_columns) * 2, np.float32)
        totals = np.empty(len(pairs))
        self._means = np.empty((len(pairs), n_columns))
        for first in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = range(first, min(first + _PAIRS_AT_ONCE, len(pairs)))
            for pair, (totals[pair], self._means[pair], gram) in zip(some, parallel_map(gram_of, some), strict=True):
                k, m = pairs[pair]
                blocks[k, :, k] += gram
                if m < n_classes - 1:
                    blocks[m, :, m] += gram
                    np.negative(gram, out=blocks[k, :, m])
                    blocks[m, :, k] = blocks[k, :, m]
        matrix = blocks.reshape((n_classes - 1) * n_columns, -1)
        add_ridge(matrix, n_classes, n_columns, problem.penalty.ridge)

        weighted = self._incidence.T * totals
        leakage = _LEAKAGE * (totals.sum() or 1.0) * np.eye(n_classes - 1)
        self._intercepts = problem.rows.has_intercept * np.linalg.inv(weighted @ self._incidence + leakage)
        self._absorbed = self._intercepts @ weighted  # The intercepts that best undo a shift of each pair's scores.
        unabsorbed = np.sqrt(totals)[:, None] * (np.eye(len(pairs)) - self._incidence @ self._absorbed)
        rest = np.hstack([(unabsorbed * signs) @ self._means for signs in self._incidence.T], dtype=np.float32)
        with blas_threads(rest.size * len(matrix)):
            blas.sgemm(1.0, rest.T, rest.T, 1.0, matrix.T, trans_b=True, overwrite_c=True)
        self._factor = cholesky(matrix)

    def __call__(self, gradient: Array) -> Array:
        of_intercepts = gradient[:-1, -1]
        reduced = gradient[:-1, :-1] - (self._incidence.T * (of_intercepts @ self._absorbed)) @ self._means
        step = self._completed(self._factor.solve(reduced.astype(np.float32).ravel()))
        step[:-1, -1] += self._intercepts @ of_intercepts
        return step

    def probes(self) -> Array:
        """Random steps whose covariance is this inverse."""
        lower = self._factor.lower
        draws = np.random.default_rng(0).standard_normal((len(lower), _PROBES), np.float32)
        steps = solve_triangular(lower, draws, lower=True, trans=1, check_finite=False)
        return np.array([self._completed(step) for step in steps.T])

    def _completed(self, columns: Array) -> Array:
        """A step in all coefficients, with the intercepts that suit a step in the columns."""
        step = np.zeros((len(self._intercepts) + 1, self._means.shape[1] + 1))
        step[:-1, :-1] = columns.reshape(len(step) - 1, -1)
        step[:-1, -1] = -self._absorbed @ (self._incidence @ step[:-1, :-1] * self._means).sum(axis=1)
        return step
