"""Newton's method on the cumulative model, stopped by its duality gap."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from separatrix._math.losses import Logistic, Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.ordinal import OrdinalRows
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.plain import iterates
from separatrix._solvers.newton.problem import NotFiniteError, Solution
from separatrix._solvers.newton.separation import SeparatedError
from separatrix._solvers.newton.solve import minimise
from separatrix._solvers.ordinal.bound import relative_gap
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem
from separatrix._solvers.ordinal.steps import MAX_UNPENALISED_COLUMNS, newton_step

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
    start = problem.evaluate(problem.start())
    if start is None:
        raise NotFiniteError
    may_be_separated = not problem.penalty or len(problem.penalty.free_columns) > 0
    for n_iter, point, step, is_last in iterates(start, problem.evaluate, partial(newton_step, problem), max_iter):
        is_near = step.decrement <= tol * point.value or is_last
        gap = relative_gap(problem, point, step.direction) if is_near else 1.0
        report("Fitting", gap)
        if may_be_separated and (n_iter == _USUAL_STEPS or (is_near and _has_certain_rows(problem.rows, point))):
            _raise_if_separated(problem)
            may_be_separated = False
        if gap <= tol:
            break
    return Solution(point.parameters, Certificate(point.value, point.value * (1 - gap), gap, gap <= tol), n_iter)


def _has_certain_rows(rows: OrdinalRows, point: OrdinalPoint) -> bool:
    """Whether some end of a row lies so far out that it may be on its way to infinity unnoticed."""
    upper = -point.losses.upper_slope[rows.labels < rows.n_thresholds]
    lower = point.losses.lower_slope[rows.labels > 0]
    return bool(min(upper.min(), lower.min()) < _NEGLIGIBLE_SLOPE * (upper.sum() + lower.sum()))


def _raise_if_separated(problem: OrdinalProblem) -> None:
    """The Newton engine decides, on the two-class problem that has the same separating directions."""
    columns = problem.penalty.free_columns if problem.penalty else np.arange(problem.rows.n_columns)
    X, labels = problem.rows.as_two_classes(columns)
    binary = LocalRows(training_storage(X), labels, np.ones(len(labels)), has_intercept=True)
    try:
        minimise(binary, Logistic(), C=math.inf, tol=1e-3)
    except SeparatedError as error:
        raise SeparatedError(columns[error.columns[error.columns < len(columns)]]) from None
