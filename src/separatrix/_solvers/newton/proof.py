"""From a point near the optimum to a certificate.

The slopes at a point are often a good enough dual point. Where they are not, they are moved as a Newton step
predicts, which zeroes their gradient far more finely than any coefficients in double precision could.
"""

import math
from collections.abc import Callable

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.newton.bounds import (
    Bound,
    Correction,
    balancing_factors,
    duality_bound,
    shrinking_excess,
)
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.problem import Point, Problem, about_mean
from separatrix._solvers.newton.run import STAGE
from separatrix._solvers.newton.steps.exact import QuadraticModel, negligible_curvature

# At most. A correction or a refinement gains three digits or more.
_CORRECTIONS = 2
_REFINEMENTS = 3
_CORRECTING_ACCURACY = 1e-6  # A correction's Hessian leaves to chance only terms so much smaller than a step's does.
_FAR = 1e3  # A correction that costs so many times the allowed gap is not worth refining.
_COSTLY_BALANCE = 0.3  # Of the allowed gap. If shrinking the slopes to balance them costs more, they are corrected.


def certify(
    problem: Problem,
    descent: Descent,
    tol: float,
    *,
    acceptable: float = 0.0,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> Bound:
    """Descend until the gap of `problem` is within `tol`. The descent may be on a smoothed form of it.

    If cheap steps stall at a gap that is `acceptable`, exact ones are not tried.
    """
    worth_proving = tol
    can_advance = True
    was_exact = descent.is_exact
    while True:
        guess = descent.guess_gap()
        report(STAGE, min(guess, 1.0))
        if guess <= worth_proving or not can_advance:  # A proof costs a pass, so it is tried only when it should hold.
            bound = prove(problem, descent, tol)
            if bound.gap <= tol or descent.run.is_spent or is_hopeless():
                return bound
            if not can_advance and (bound.gap <= acceptable or not descent.escalate()):
                return bound
            worth_proving = 0.5 * guess if can_advance else tol
        if descent.is_exact and not was_exact and descent.problem.loss != problem.loss:
            return prove(problem, descent, tol)  # If it fails, the smoothing must begin anew.
        can_advance = descent.advance()


def unsmoothed(problem: Problem, descent: Descent) -> Point:
    """The descent's point, with the objective of `problem` in place of that of its smoothed form."""
    point = descent.point
    if descent.problem.loss == problem.loss:
        return point
    loss = problem.rows.between(problem.loss, 1.0, multipliers=False)[0]
    return point._replace(loss=loss, value=loss + problem.penalty.value(point.coef[:, :-1]))


def prove(problem: Problem, descent: Descent, tol: float) -> Bound:
    descent.leave_single_precision()
    point = unsmoothed(problem, descent)
    if not descent.is_exact:
        return prove_at(problem, point, tol)
    bound = duality_bound(problem, point, balancing_factors(problem), tol)
    if bound.gap <= tol:
        return bound
    if problem.loss.properties.is_piecewise:
        _reevaluate(descent)  # Its curvatures may have been damped.
    model = QuadraticModel.at(
        problem, point, descent.exact_columns, _CORRECTING_ACCURACY * negligible_curvature(problem)
    )
    return _corrected_bound(model, point, tol, descent.is_compensated, bound, lambda: _reevaluate(descent))


def _reevaluate(descent: Descent) -> None:
    descent.problem.evaluate(descent.point.coef, descent.precision)


def prove_at(problem: Problem, point: Point, tol: float) -> Bound:
    """The bound at the point that the rows remember. Only the intercepts and unpenalised columns get a correction."""
    factors = balancing_factors(problem)
    free_columns = problem.penalty.free_columns
    is_costly = (
        not problem.loss.properties.is_piecewise
        and shrinking_excess(problem, point, float(factors.min()), tol) > _COSTLY_BALANCE * tol * point.value
    )
    if not (is_costly or len(free_columns)):
        return duality_bound(problem, point, factors, tol)
    model = QuadraticModel.at(problem, point, free_columns)
    no_bound = Bound(point.value, math.inf, np.zeros(len(factors)))
    return _corrected_bound(model, point, tol, False, no_bound, lambda: problem.evaluate(point.coef))


def _corrected_bound(
    model: QuadraticModel, point: Point, tol: float, is_compensated: bool, plain: Bound, restore: Callable[[], object]
) -> Bound:
    """The best bound that corrected slopes give. If it is of no use, `restore` puts the plain slopes back."""
    problem = model.problem
    rows = model.problem.rows
    coef = point.coef
    gradient = point.gradient
    distance = 0.0
    for attempt in range(_CORRECTIONS * (1 + _REFINEMENTS) if model.moves_columns else 1):
        if attempt:
            gradient = _gradient_of_slopes(problem, coef, is_compensated)
        if attempt % (1 + _REFINEMENTS) == 0:
            (step, _), target = model.minimum(coef, gradient)
        else:
            step = model.refinement(gradient, target)
        distance += math.sqrt(rows.correct_slopes(problem.loss, about_mean(step)))
        coef = coef + step
        bound = duality_bound(
            problem, point, balancing_factors(problem), tol, Correction(model, distance, is_compensated)
        )
        if bound.gap <= tol:
            return bound
        if distance * distance > _FAR * tol * point.value:
            break
    if problem.loss.properties.is_piecewise and bound.gap < plain.gap:
        return bound  # Its slopes are the multipliers, which the caller goes on from.
    restore()
    return min(plain, bound, key=lambda each: each.gap)


def _gradient_of_slopes(problem: Problem, coef: Array, is_compensated: bool) -> Array:
    gradient = problem.rows.scaled_gradient(np.ones(len(problem.rows.class_weights)), is_compensated)
    gradient[:, :-1] += problem.penalty.ridge * coef[:, :-1]
    return gradient
