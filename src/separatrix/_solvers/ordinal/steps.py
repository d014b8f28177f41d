"""The Newton step of the cumulative model, which depends on its penalty and its size."""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.problem import Step
from separatrix._solvers.newton.square_root import SquareRoot, solve_upper, square_root
from separatrix._solvers.newton.steps.active_set import solve_lasso_exactly
from separatrix._solvers.newton.steps.exact import RESOLUTION
from separatrix._solvers.newton.steps.lasso import solve_lasso
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem

MAX_UNPENALISED_COLUMNS = 10_000  # Maximum likelihood needs the whole Hessian for its proof.
_MAX_FACTORED_COLUMNS = 500  # With a ridge and more columns, products with the Hessian cost less than forming it.
_MIN_NEW_COLUMNS = 100  # That may enter a lasso's working set in one step.
_MAX_EXACT_LASSO = 200  # Parameters in the working set. With more, coordinate descent is far faster.
_LOOSEST_RESIDUAL = 0.1
_TIGHTEST_RESIDUAL = 1e-6


def newton_step(problem: OrdinalProblem, point: OrdinalPoint) -> Step:
    if problem.penalty.l1:
        direction = _proximal_step(problem, point)
    elif problem.penalty.l2 and problem.rows.n_columns > _MAX_FACTORED_COLUMNS:
        direction = _conjugate_gradient_step(problem, point)
    else:
        direction = _factored_step(problem, point)
    w = point.parameters
    is_same_side = np.sign(w + direction) == np.sign(w)  # Then the growth is known without cancellation.
    growth = np.where(is_same_side, np.sign(w) * direction, np.abs(w + direction) - np.abs(w))
    return Step(direction, -float(point.gradient @ direction + problem.on_coefficients(problem.penalty.lasso) @ growth))


def _hessian_product(problem: OrdinalProblem, point: OrdinalPoint, vector: Array) -> Array:
    check_cancelled()
    of_loss = problem.rows.gradient(problem.rows.slope_changes(point.losses, vector))
    return of_loss + problem.on_coefficients(problem.penalty.ridge) * vector


def _hessian(problem: OrdinalProblem, point: OrdinalPoint, moving: Array) -> Array:
    """In these parameters, which include the thresholds."""
    hessian = problem.rows.hessian(point.losses, moving[moving < problem.rows.n_columns])
    hessian[np.diag_indices_from(hessian)] += problem.on_coefficients(problem.penalty.ridge)[moving]
    if not np.isfinite(hessian.diagonal()).all():
        raise NotFiniteError
    return hessian


def _root_at(problem: OrdinalProblem, point: OrdinalPoint, moving: Array) -> SquareRoot:
    """A square root of that Hessian which keeps nearly dependent columns apart."""
    rows = problem.rows
    hessian = _hessian(problem, point, moving)
    total_curvature = hessian[-rows.n_thresholds :, -rows.n_thresholds :].sum()
    squares = hessian.diagonal() + problem.on_coefficients(rows.centre)[moving] ** 2 * total_curvature

    def product(values: Array) -> Array:
        return _hessian_product(problem, point, np.bincount(moving, values, rows.size))[moving]

    root = square_root(hessian, product, RESOLUTION**2 * squares)
    # The loss ignores the null space. This little curvature lets an L1 penalty alone decide there.
    null_squares = np.where(squares > 0, squares, total_curvature)[root.order] @ root.null_space**2
    root.upper[root.rank :, root.rank :] = np.diag(RESOLUTION * np.sqrt(null_squares))
    return root


def _whitened(root: SquareRoot, gradient: Array) -> Array:
    whitened = np.zeros(len(gradient))
    whitened[: root.rank] = solve_upper(root.upper[: root.rank, : root.rank], gradient[: root.rank], transposed=True)
    return whitened


def _factored_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    root = _root_at(problem, point, np.arange(problem.rows.size))
    step = np.empty(problem.rows.size)
    step[root.order] = -solve_upper(root.upper, _whitened(root, point.gradient[root.order]))
    return step


def _conjugate_gradient_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    """Inexact Newton (Nocedal and Wright, algorithm 7.1), in parameters scaled to give the Hessian a unit diagonal."""
    rows = problem.rows
    diagonal = rows.hessian_diagonal(point.losses) + problem.on_coefficients(problem.penalty.ridge)
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    def product(scaled: Array) -> Array:
        return scales * _hessian_product(problem, point, scales * scaled)

    gradient = scales * point.gradient
    residual = np.clip(math.sqrt(gradient @ gradient / point.value), _TIGHTEST_RESIDUAL, _LOOSEST_RESIDUAL)
    hessian = LinearOperator((rows.size, rows.size), product, dtype=np.float64)
    return -scales * cg(hessian, gradient, rtol=residual)[0]


def _proximal_step(problem: OrdinalProblem, point: OrdinalPoint) -> Array:
    """Proximal Newton (Lee, Sun and Saunders, 2014) on the columns in use and those that most want to be."""
    rows = problem.rows
    l1 = problem.on_coefficients(problem.penalty.lasso)
    is_used = (point.parameters != 0) | (l1 == 0)
    violations = np.where(is_used, 0.0, np.abs(point.gradient) - l1)
    worst = np.argsort(-violations)[: max(_MIN_NEW_COLUMNS, np.count_nonzero(is_used))]
    is_used[worst[violations[worst] > 0]] = True
    working = np.flatnonzero(is_used)

    step = np.zeros(rows.size)
    if len(working) > _MAX_EXACT_LASSO:
        start = point.parameters[working]
        hessian = _hessian(problem, point, working)
        np.fill_diagonal(hessian, np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        step[working] = solve_lasso(hessian, point.gradient[working], start, l1[working]) - start
        return step
    root = _root_at(problem, point, working)
    working = working[root.order]
    whitened = _whitened(root, point.gradient[working])
    step[working] = solve_lasso_exactly(root.upper, whitened, point.parameters[working], l1[working])[0]
    return step
