"""Newton's method on the cumulative model, stopped by its duality gap."""

import math
from dataclasses import replace
from itertools import count

import numpy as np

from separatrix._math.losses import Logistic, Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.ordinal import OrdinalRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import check_cancelled
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.problem import NotFiniteError, Solution
from separatrix._solvers.newton.separation import SeparatedError
from separatrix._solvers.newton.solve import minimise
from separatrix._solvers.ordinal.bound import relative_gap
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem
from separatrix._solvers.ordinal.steps import MAX_UNPENALISED_COLUMNS, newton_step

_MAX_STALLED_STEPS = 8  # Without progress, after which only rounding error is left.
_ROUNDING = 1e-13  # Of the objective, relatively.
_USUAL_STEPS = 12  # A likelihood that has a maximum seldom needs more.
_NEGLIGIBLE_SLOPE = 1e-12  # Of all the slopes together. Rounding can hide such a row from the Newton step.


def fit_ordinal(
    rows: OrdinalRows, link: Loss, C: float, penalty: Penalty, tol: float, max_iter: int | None
) -> Solution:
    """The solution holds the flat parameters, for centred columns.

    Raises `SeparatedError` if there is no solution, and `NotFiniteError`.
    """
    problem = OrdinalProblem(rows, link, penalty)
    if not penalty and rows.n_columns > MAX_UNPENALISED_COLUMNS:
        raise ValueError(
            f"An ordinal model without a penalty takes at most {MAX_UNPENALISED_COLUMNS:,} columns, "
            f"not {rows.n_columns:,}. Use a finite C."
        )
    try:
        with np.errstate(all="ignore"), blas_threads(rows.n_rows * rows.n_columns**2):  # Trial steps may overflow.
            solution = _solve(problem, tol, max_iter)
    except np.linalg.LinAlgError:
        raise NotFiniteError from None
    proof = solution.certificate
    scale = C if math.isfinite(C) else 1.0  # The estimator's objective is C times the problem's.
    return solution._replace(certificate=replace(proof, primal=scale * proof.primal, dual=scale * proof.dual))


def _solve(problem: OrdinalProblem, tol: float, max_iter: int | None) -> Solution:
    point = problem.evaluate(problem.start())
    if not math.isfinite(point.value + point.gradient.sum()):
        raise NotFiniteError
    may_be_separated = not problem.penalty
    least_decrement = math.inf
    stalled_steps = 0
    for n_iter in count():
        check_cancelled()
        step = newton_step(problem, point)
        decrement = _decrement(problem, point, step)
        is_last = n_iter == max_iter or stalled_steps == _MAX_STALLED_STEPS or not decrement > 0
        is_near = decrement <= tol * point.value or is_last
        gap = relative_gap(problem, point, step) if is_near else 1.0
        report("Fitting", gap)
        is_suspect = n_iter == _USUAL_STEPS or (is_near and _has_certain_rows(problem.rows, point))
        if may_be_separated and is_suspect:
            _raise_if_separated(problem.rows)
            may_be_separated = False
        if gap <= tol or is_last:
            break
        previous = point
        point = _backtrack(problem, point, step, decrement)
        has_gained = point.value < previous.value * (1 - _ROUNDING) or decrement < least_decrement / 2
        stalled_steps = 0 if has_gained else stalled_steps + 1
        least_decrement = min(least_decrement, decrement)
    return Solution(point.parameters, Certificate(point.value, point.value * (1 - gap), gap, gap <= tol), n_iter)


def _decrement(problem: OrdinalProblem, point: OrdinalPoint, step: Array) -> float:
    """What the whole step would gain if the smooth part were linear."""
    growth = np.abs(point.parameters + step) - np.abs(point.parameters)
    return -float(point.gradient @ step + problem.on_coefficients(problem.penalty.l1) @ growth)


def _backtrack(problem: OrdinalProblem, point: OrdinalPoint, step: Array, decrement: float) -> OrdinalPoint:
    for length in 0.5 ** np.arange(200):
        trial = problem.evaluate(point.parameters + length * step)
        if trial.value <= point.value * (1 + _ROUNDING) - 0.1 * length * decrement:
            return trial
    return point


def _has_certain_rows(rows: OrdinalRows, point: OrdinalPoint) -> bool:
    """Whether some end of a row lies so far out that it may be on its way to infinity unnoticed."""
    upper = -point.losses.upper_slope[rows.labels < rows.n_thresholds]
    lower = point.losses.lower_slope[rows.labels > 0]
    return bool(min(upper.min(), lower.min()) < _NEGLIGIBLE_SLOPE * (upper.sum() + lower.sum()))


def _raise_if_separated(rows: OrdinalRows) -> None:
    """The Newton engine decides, on the two-class problem that has the same separating directions."""
    X, labels = rows.as_two_classes()
    binary = LocalRows(training_storage(X), labels, np.ones(len(labels)), has_intercept=True)
    try:
        minimise(binary, Logistic(), C=math.inf, tol=1e-3)
    except SeparatedError as error:
        raise SeparatedError(error.columns[error.columns < rows.n_columns]) from None
