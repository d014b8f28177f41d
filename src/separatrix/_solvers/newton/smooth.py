"""Penalised likelihoods: logistic, softmax, probit and any other link."""

import math

from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.ascent import ascend
from separatrix._solvers.newton.descent import TO_ROUNDING_ERROR, Descent
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Problem, Solution
from separatrix._solvers.newton.proof import certify
from separatrix._solvers.newton.run import Run
from separatrix._solvers.newton.starts import begin, fit_in_row_space

_ROW_SPACE_GAP = 0.3  # Of `tol`, so that the gap is still within it after mapping back.
_STATIONARY_DECREMENT = 1e-4  # Of `tol`. Without a proof, the decrement is the only evidence, so it is driven lower.


def fit_likelihood(problem: Problem, coef: Array | None, tol: float, run: Run) -> Solution:
    if coef is None and not run.is_spent and run.take_if_planned(Route.DUAL_ASCENT):
        coef, bound = ascend(problem, tol, run)
        if bound.gap <= tol:
            return run.solution(coef, bound.certificate(tol), bound.class_factors)
    if coef is None and run.take_if_planned(Route.ROW_SPACE):
        coef = fit_in_row_space(
            problem, run, lambda smaller, inner: fit_likelihood(smaller, None, _ROW_SPACE_GAP * tol, inner).coef
        )
    descent = begin(problem, coef, run)
    if not problem.loss.properties.is_convex:
        return find_stationary_point(descent, tol)
    if run.take_if_planned(Route.POLISH):
        descent.run_until(TO_ROUNDING_ERROR)
    bound = certify(problem, descent, tol)
    return run.solution(descent.point.coef, bound.certificate(tol), bound.class_factors)


def find_stationary_point(descent: Descent, tol: float) -> Solution:
    descent.run_until(TO_ROUNDING_ERROR if descent.run.take_if_planned(Route.POLISH) else _STATIONARY_DECREMENT * tol)
    if descent.is_exact or (descent.is_ridge_weak() and descent.escalate()):
        descent.run_until(_STATIONARY_DECREMENT * tol)
    point = descent.point
    is_stationary = descent.step().decrement <= tol * point.value
    return descent.run.solution(point.coef, Certificate(point.value, math.nan, math.nan, is_stationary))
