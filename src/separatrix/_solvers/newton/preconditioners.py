"""Approximate inverses of the Hessian in centred columns. They affect the speed, never the answer.

They form a ladder from cheap to exact, and a fit takes the best one that costs about what the fit has
spent so far. So easy problems never pay for a large factor, and hard ones waste a bounded share of
their time before they get it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.cholesky import Solve, cholesky, diagonal_of
from separatrix._solvers.newton.hessian import (
    WORKSPACE,
    FullInverse,
    build_cost,
    factor_cost,
    fits,
    sample_size,
    score_pairs,
)
from separatrix._solvers.newton.problem import NotFiniteError, Problem

_SINGLE_PRECISION_FROM = 40  # Smaller factors are cheap in any precision.


class Rung(NamedTuple):
    build: Callable[[], Solve]
    cost: float
    is_complete: bool  # Whether it tends to the true inverse as the effort grows.
    is_needed: bool = False  # Whether cheaper ones are known to crawl.


class Ladder:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._effort = problem, 0.0
        self._by_columns: list[Rung] = []

    def choose(self, allowance: float, effort: float) -> Rung:
        """The best preconditioner for about `allowance` nanoseconds. `effort` scales its samples of rows."""
        problem, rows = self._problem, self._problem.rows
        if effort != self._effort:
            self._effort, self._by_columns = effort, [] if is_wide(problem) else _column_rungs(problem, effort)
        rungs = self._by_columns
        if not rungs or (rows.n_columns >= 400 and rows.n_scores == 1 and problem.is_hinge):
            rungs = [*rungs, _row_rung(problem)]
        affordable = [one for one in rungs if one.is_needed or one.cost <= allowance * (1 if one.is_complete else 5)]
        if not affordable:
            return Rung(partial(diagonal_inverse, problem), rows.costs.sweep, False)
        return min(affordable, key=lambda rung: (not rung.is_complete, rung.cost))


def is_wide(problem: Problem) -> bool:
    return problem.rows.n_columns > max(problem.rows.n_rows, 100)


def _column_rungs(problem: Problem, effort: float) -> list[Rung]:
    rows, rungs = problem.rows, []
    n_columns, n_scores = rows.n_columns, rows.n_scores
    size, n_pairs = max(1, n_scores - 1) * (n_columns + 1), len(score_pairs(n_scores))
    sharp = problem.is_hinge and (not problem.penalty.l2 or problem.loss.width < 0.1)
    double = (
        size < _SINGLE_PRECISION_FROM
        or sharp
        or problem.is_tiny
        or (rows.costs.sparse and size < 1000)
        or effort > 8
        or rows.sizes.max() > 1e12
    )
    dtype = np.float64 if double and fits(size, n_columns, np.float64) else np.float32
    if fits(size, n_columns, dtype) and n_scores > 2 and size > 1000 and _spread(problem) > 10 * n_columns:
        # Near separation most pairs of classes have no curvature in most rows, but one row of tiny weight
        # may alone hold a direction. So leave a row to chance only if it bends less than the penalty does.
        cost = (build_cost(rows, n_columns, n_pairs, rows.n_rows / 10) + factor_cost(size)) / 3
        return [Rung(partial(_full_inverse, problem, np.inf, dtype, negligible=2 / _spread(problem)), cost, True, True)]
    if fits(size, n_columns, dtype):
        samples = sample_size(rows, n_columns, n_pairs, effort)
        cost = build_cost(rows, n_columns, n_pairs, samples) + factor_cost(size)
        rungs.append(Rung(partial(_full_inverse, problem, samples, dtype), cost, True))
    if n_scores > 3 and 2 * n_scores * n_columns**2 * np.dtype(dtype).itemsize < WORKSPACE:
        samples = sample_size(rows, n_columns, n_scores, 1)
        cost = build_cost(rows, n_columns, n_scores, samples) + n_scores * factor_cost(n_columns)
        rungs.append(Rung(partial(_inverse_by_class, problem, samples, dtype), cost, False))
    return rungs


def _spread(problem: Problem) -> float:
    """A typical row's squared length, relative to the ridge penalty. It is 0 without one."""
    total, _, squares = problem.rows.moments(curved=False)
    return float(squares.sum()) / total / problem.penalty.l2 if problem.penalty.l2 else 0.0


def _row_rung(problem: Problem) -> Rung:
    rows, curved = problem.rows, problem.rows.count_curved()
    room = WORKSPACE / 8 / rows.n_scores
    row_size = rows.costs.sweep / rows.n_rows if rows.costs.sparse else rows.n_columns
    used = max(1, min(curved, int((room / 6) ** 0.5), int(room / 2 / row_size)))
    product = used**2 * (10 + row_size / 10 if rows.costs.sparse else row_size / 60) + 5 * used * row_size
    cost = rows.n_scores * (product + factor_cost(used) + 1e5)
    return Rung(partial(_inverse_by_rows, problem, used), cost, rows.n_scores == 1 and used >= curved)


def _full_inverse(problem: Problem, samples: float, dtype: Any, negligible: float = 0.0) -> Solve:
    if dtype == np.float32:
        with suppress(NotFiniteError):  # It overflowed.
            return FullInverse(problem, samples, dtype, negligible)
    return FullInverse(problem, samples, np.float64, negligible)


def _inverse_by_class(problem: Problem, samples: float, dtype: Any) -> Solve:
    """The diagonal blocks of the Hessian: each class against the rest."""
    rows = problem.rows
    own = np.repeat(np.arange(rows.n_scores), 2).reshape(-1, 2)
    factors = []
    for gram in rows.grams(own, np.arange(rows.n_columns), samples, dtype):
        diagonal_of(gram)[:-1] += problem.penalty.l2
        if not rows.has_intercept:
            gram[-1] = gram[:, -1] = 0
        factors.append(cholesky(gram, fallback=rows.class_weights.sum()))
    return lambda gradient: np.array([f(line) for f, line in zip(factors, gradient, strict=True)], float)


def _about_mean(problem: Problem, total: float, mean: Array, solve_columns: Solve) -> Solve:
    """About the curvature-weighted mean of the rows, the intercept is independent of the columns."""
    if not problem.rows.has_intercept:
        mean, total = np.zeros_like(mean), np.inf
    total = total or problem.rows.class_weights.sum()

    def solve(gradient: Array) -> Array:
        step = np.empty_like(gradient)
        step[..., :-1] = columns = solve_columns(gradient[..., :-1] - gradient[..., -1:] * mean)
        step[..., -1] = gradient[..., -1] / total - np.einsum("...j,j", columns, mean)
        return step

    return solve


def diagonal_inverse(problem: Problem) -> Solve:
    total, sums, squares = problem.rows.moments(curved=True)
    mean = sums / total if total and problem.rows.has_intercept else np.zeros_like(sums)
    diagonal = np.maximum(squares - sums * mean, 1e-12 * squares) + problem.penalty.l2
    if not np.isfinite(diagonal).all():
        raise NotFiniteError
    inverse = 1 / np.where(diagonal > 0, diagonal, np.inf)
    return _about_mean(problem, total, mean, lambda gradient: gradient * inverse)


def _inverse_by_rows(problem: Problem, most: int) -> Solve:
    solves = [_woodbury(problem, score, most) for score in range(problem.rows.n_scores)]
    return lambda gradient: np.array([solve(line) for solve, line in zip(solves, gradient, strict=True)])


def _woodbury(problem: Problem, score: int, most: int) -> Solve:
    """(D + AᵀA)⁻¹ through a matrix with a line for each row that has curvature."""
    A, curvatures = problem.rows.curved_rows(score, most)
    total, roots, is_sparse = float(curvatures.sum()), np.sqrt(curvatures), sp.issparse(A)
    if not total:
        return diagonal_inverse(problem)
    mean = curvatures @ A / total
    squares = curvatures @ A.power(2) if is_sparse else np.einsum("i,ij,ij->j", curvatures, A, A)
    # The damping bounds the condition number, whatever the units of the columns.
    damping = problem.penalty.l2 + 1e-11 * squares
    scales = 1 / np.sqrt(np.where(damping > 0, damping, np.inf))
    if is_sparse:
        A.data *= np.repeat(roots, np.diff(A.indptr)) * scales[A.indices]
    else:
        A *= roots[:, None]
        A *= scales
    kernel = (A @ A.T).toarray(order="C") if is_sparse else A @ A.T
    unit = roots / total**0.5 * problem.rows.has_intercept  # Subtracting the mean projects this out.
    along = kernel @ unit
    along -= 0.5 * (unit @ along) * unit
    kernel -= np.outer(unit, along)
    kernel -= np.outer(along, unit)
    diagonal_of(kernel)[:] += 1
    factor = cholesky(kernel)

    def solve_columns(gradient: Array) -> Array:
        scaled = scales * gradient
        image = A @ scaled
        weights = factor(image - (unit @ image) * unit)
        return scales * (scaled - (weights - (unit @ weights) * unit) @ A)

    return _about_mean(problem, total, mean, solve_columns)
