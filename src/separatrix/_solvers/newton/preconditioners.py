"""Approximate inverses of the Hessian in centred columns. They affect the speed, never the answer."""

import numpy as np

from separatrix._rows.linear.hessian import own_pairs, score_pairs
from separatrix._rows.linear.protocol import Solve
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import Cholesky, cholesky
from separatrix._solvers.newton.low_rank import diagonal_inverse, spiked_inverse, woodbury_inverse
from separatrix._solvers.newton.plan import NewtonPlan, Preconditioner, Route, is_sharp
from separatrix._solvers.newton.problem import Problem
from separatrix._solvers.newton.sampling import identified, sample_by_curvature, sample_by_length

_NEGLIGIBLE_TERM = 2.0  # Times the ridge.


def choose_preconditioner(
    problem: Problem, plan: NewtonPlan, spent: float, sample_scale: float, *, is_correlated: bool
) -> Preconditioner:
    """Measure what the plan needs to know of the rows as they are now, and ask it."""
    rows = problem.rows
    is_thin = False
    if Route.THIN_HESSIAN in plan.routes:
        total, _, squares = rows.moments(curved=False)
        is_thin = plan.is_thin(float(squares.sum()) / total, problem.penalty.l2)
    return plan.preconditioner(
        spent,
        sample_scale,
        n_curved=rows.count_curved() if plan.counts_curved_rows else rows.n_rows,
        is_sharp=is_sharp(problem.loss, problem.penalty),
        is_thin=is_thin,
        is_correlated=is_correlated,
    )


def build_preconditioner(problem: Problem, plan: NewtonPlan, kind: Preconditioner) -> Solve:
    if kind.route == Route.DIAGONAL:
        return diagonal_inverse(problem)
    if kind.route == Route.SPIKED:
        return spiked_inverse(problem)
    if kind.route == Route.WOODBURY:
        return woodbury_inverse(problem, int(kind.n_rows))
    build = _inverse_by_class if kind.route == Route.CLASS_BLOCKS else _hessian_inverse
    try:
        return build(problem, plan, kind)
    except np.linalg.LinAlgError:  # Single precision may have overflowed.
        return build(problem, plan, kind._replace(dtype=np.float64))


def _hessian_inverse(problem: Problem, plan: NewtonPlan, kind: Preconditioner) -> Solve:
    rows = problem.rows
    if kind.route == Route.THIN_HESSIAN:
        sampling = sample_by_length(rows, _NEGLIGIBLE_TERM * problem.penalty.l2, kind.dtype)
    else:
        sampling = sample_by_curvature(rows, plan, score_pairs(rows.n_scores), kind.n_rows, kind.dtype)
    chosen = identified(rows)
    solve_chosen = rows.hessian_solver(chosen, sampling, kind.dtype, problem.penalty.ridge)
    if rows.n_scores == 1 and rows.has_intercept:  # All are chosen.
        return lambda gradient: solve_chosen(gradient[0])[None].astype(np.float64, copy=False)

    def solve(gradient: Array) -> Array:
        step = np.zeros(gradient.shape)
        step[chosen] = solve_chosen(gradient[chosen])
        return step

    return solve


def block_factor(problem: Problem, gram: Array) -> Cholesky:
    rows = problem.rows
    columns = np.arange(problem.rows.n_columns)
    gram[columns, columns] += problem.penalty.ridge
    if not rows.has_intercept:
        gram[-1] = gram[:, -1] = 0
    return cholesky(gram, zero_diagonal=rows.class_weights.sum())


def _inverse_by_class(problem: Problem, plan: NewtonPlan, kind: Preconditioner) -> Solve:
    """The diagonal blocks of the Hessian: each class against the rest."""
    rows = problem.rows
    pairs = own_pairs(problem.rows.n_scores)
    sampling = sample_by_curvature(rows, plan, pairs, kind.n_rows, kind.dtype)
    grams = rows.grams(pairs, np.arange(rows.n_columns), sampling, kind.dtype)
    return solve_by_class([block_factor(problem, gram) for gram in grams])


def solve_by_class(factors: list[Cholesky]) -> Solve:
    return lambda gradient: np.array([each.solve(line) for each, line in zip(factors, gradient, strict=True)], float)
