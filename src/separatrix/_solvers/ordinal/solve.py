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
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plain import iterates
from separatrix._solvers.newton.problem import Solution
from separatrix._solvers.newton.separation import SeparatedError
from separatrix._solvers.newton.solve import minimise
from separatrix._solvers.ordinal.bound import bound_at, relaxed_gap
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem
from separatrix._solvers.ordinal.steps import MAX_UNPENALISED_COLUMNS, newton_step

_LOOSE_TOLERANCE = 1e-3  # For a fit that only has to find out whether it has a maximum.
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
    gap = 1.0
    for n_iter, point, step, is_last in iterates(start, problem.evaluate, partial(newton_step, problem), max_iter):
        report("Fitting", min(step.decrement / point.value, 1.0))
        if may_be_separated and n_iter == _USUAL_STEPS:
            _raise_if_separated(problem)
            may_be_separated = False
        if step.decrement > tol * point.value and not is_last:
            continue
        gap, has_settled = bound_at(problem, point, step.direction)
        if may_be_separated and not (has_settled and _least_slope(problem.rows, point) > _NEGLIGIBLE_SLOPE):
            _raise_if_separated(problem)
            may_be_separated = False
        if gap > tol and not has_settled:
            gap = min(gap, relaxed_gap(problem, point, tol))
        if gap <= tol:
            break
    return Solution(point.parameters, Certificate(point.value, point.value * (1 - gap), gap, gap <= tol), n_iter)


def _least_slope(rows: OrdinalRows, point: OrdinalPoint) -> float:
    """As a share of all the slopes. An end with a tiny one lies so far out that it may be on its way to infinity."""
    upper = -point.losses.upper_slope[rows.labels < rows.n_thresholds]
    lower = point.losses.lower_slope[rows.labels > 0]
    return float(min(upper.min(), lower.min()) / (upper.sum() + lower.sum()))


def _raise_if_separated(problem: OrdinalProblem) -> None:
    """The Newton engine decides, on the two-class problem that has the same separating directions."""
    columns = problem.penalty.free_columns if problem.penalty else np.arange(problem.rows.n_columns)
    X, labels = problem.rows.as_two_classes(columns)
    binary = LocalRows(training_storage(X), labels, np.ones(len(labels)), has_intercept=True)
    try:
        minimise(binary, Logistic(), C=math.inf, tol=_LOOSE_TOLERANCE)
    except SeparatedError as error:
        raise SeparatedError(columns[error.columns[error.columns < len(columns)]]) from None
