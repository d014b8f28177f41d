"""Preconditioners for Newton-CG, from Gram matrices of a few thousand rows each."""

import numpy as np
from scipy.linalg import solve_triangular

from separatrix._rows.linear.hessian import add_ridge, score_pairs
from separatrix._rows.linear.protocol import Solve
from separatrix._rows.linear.sampled_hessian import SampledHessian
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import Cholesky, cholesky
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.newton.plan_cg import BLOCK_ROWS_PER_COLUMN, PAIRS_AT_ONCE, ROWS_PER_COEFFICIENT
from separatrix._solvers.newton.preconditioners import block_factor, solve_by_class
from separatrix._solvers.newton.problem import Problem

_PROBES = 8  # Random steps, which estimate each leverage to within a half or so.


def class_block_inverse(problem: Problem, hessian: SampledHessian) -> Solve:
    """The diagonal blocks of the Hessian: each class against the rest."""
    n_terms = BLOCK_ROWS_PER_COLUMN * problem.rows.n_columns
    classes = range(problem.rows.n_scores)
    return solve_by_class(parallel_map(lambda k: block_factor(problem, hessian.class_gram(k, n_terms)), classes))


class WholeInverse:
    """Of the Hessian with the last class held still, from terms that are sampled by leverage (Drineas et al., 2006).

    Near separation, one row of tiny curvature may alone hold a direction, and only its leverage shows that. The
    `probes` of the last such inverse estimate the leverages. Without them, every pair of classes gets as many rows.
    """

    def __init__(self, problem: Problem, hessian: SampledHessian, probes: Array | None) -> None:
        rows = problem.rows
        self._shape = rows.n_scores - 1, rows.n_columns + 1
        size = self._shape[0] * self._shape[1]
        pairs = score_pairs(rows.n_scores)
        gram_of = hessian.pair_grams(pairs, ROWS_PER_COEFFICIENT * size, probes)
        blocks = np.zeros(self._shape * 2)
        for first in range(0, len(pairs), PAIRS_AT_ONCE):
            some = range(first, min(first + PAIRS_AT_ONCE, len(pairs)))
            for (k, m), gram in zip(pairs[some], parallel_map(gram_of, some), strict=True):
                blocks[k, :, k] += gram
                if m < len(blocks):
                    blocks[m, :, m] += gram
                    blocks[m, :, k] = np.negative(gram, out=blocks[k, :, m])
        matrix = blocks.reshape(size, size)
        add_ridge(matrix, rows.n_scores, rows.n_columns, problem.penalty.ridge)
        self._factor = _narrowed(cholesky(matrix, zero_diagonal=rows.class_weights.sum()))

    def __call__(self, gradient: Array) -> Array:
        return self._in_all_classes(self._factor.solve(gradient[:-1].ravel()))

    def probes(self) -> Array:
        """Random steps whose covariance is this inverse."""
        lower = self._factor.lower
        draws = np.random.default_rng(0).standard_normal((len(lower), _PROBES), np.float32)
        steps = solve_triangular(lower, draws, lower=True, trans=1, check_finite=False)
        return np.array([self._in_all_classes(step) for step in steps.T])

    def _in_all_classes(self, step: Array) -> Array:
        return np.pad(step.reshape(self._shape), [(0, 1), (0, 0)])


def _narrowed(factor: Cholesky) -> Cholesky:
    """In single precision, in the same memory. A factor has the root of its matrix's condition number."""
    columns = factor.lower.T
    narrow = columns.reshape(-1).view(np.float32)[: columns.size].reshape(columns.shape)
    for j, column in enumerate(columns):
        narrow[j, j:] = column[j:].astype(np.float32)
    return Cholesky(narrow.T)
