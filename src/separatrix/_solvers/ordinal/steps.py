"""The Newton step of the cumulative model, by one of three routes."""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.steps.lasso import solve_lasso
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem

MAX_UNPENALISED_COLUMNS = 10_000  # Maximum likelihood needs the whole Hessian for its proof.
_MAX_FACTORED_COLUMNS = 500  # With a ridge and more columns, products with the Hessian cost less than forming it.
_MIN_NEW_COLUMNS = 100  # That may enter a lasso's working set in one step.
_JITTER = 200.0  # In units of rounding error. It lets dependent columns be factored.
_LOOSEST_RESIDUAL = 0.1
_TIGHTEST_RESIDUAL = 1e-6


def newton_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    if np.any(problem.penalty.l1):
        return _proximal_step(problem, point)
    if np.any(problem.penalty.l2) and problem.rows.n_columns > _MAX_FACTORED_COLUMNS:
        return _conjugate_gradient_step(problem, point)
    hessian = problem.rows.hessian(point.losses, np.arange(problem.rows.n_columns))
    hessian[np.diag_indices_from(hessian)] += problem.on_coefficients(problem.penalty.l2)
    return -cholesky(hessian, jitter=_JITTER).solve(point.gradient)


def _conjugate_gradient_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    """Inexact Newton (Nocedal and Wright, algorithm 7.1), in parameters scaled to give the Hessian a unit diagonal."""
    rows = problem.rows
    ridge = problem.on_coefficients(problem.penalty.l2)
    diagonal = rows.hessian_diagonal(point.losses) + ridge
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    def product(scaled: Array) -> Array:
        check_cancelled()
        vector = scales * scaled
        return scales * (rows.gradient(rows.slope_changes(point.losses, vector)) + ridge * vector)

    gradient = scales * point.gradient
    residual = np.clip(math.sqrt(gradient @ gradient / point.value), _TIGHTEST_RESIDUAL, _LOOSEST_RESIDUAL)
    hessian = LinearOperator((rows.size, rows.size), product, dtype=np.float64)
    return -scales * cg(hessian, gradient, rtol=residual)[0]


def _proximal_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    """Proximal Newton (Lee, Sun and Saunders, 2014) on the columns in use and those that most want to be."""
    rows = problem.rows
    l1 = problem.on_coefficients(problem.penalty.l1)
    is_used = (point.parameters != 0) | (l1 == 0)
    violations = np.where(is_used, 0.0, np.abs(point.gradient) - l1)
    worst = np.argsort(-violations)[: max(_MIN_NEW_COLUMNS, np.count_nonzero(is_used))]
    is_used[worst[violations[worst] > 0]] = True
    working = np.flatnonzero(is_used)

    hessian = rows.hessian(point.losses, working[working < rows.n_columns])
    diagonal = hessian.diagonal() + problem.on_coefficients(problem.penalty.l2)[working]
    np.fill_diagonal(hessian, np.where(diagonal > 0, diagonal, 1.0))
    start = point.parameters[working]
    step = np.zeros(rows.size)
    step[working] = solve_lasso(hessian, point.gradient[working], start, l1[working]) - start
    return step
