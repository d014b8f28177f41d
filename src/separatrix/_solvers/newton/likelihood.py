"""Penalised likelihoods: logistic, softmax, probit and any other link."""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import Bound, balancing_factors, guess_excess, likelihood_bound
from separatrix._solvers.newton.cholesky import cholesky
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.hessian import assemble
from separatrix._solvers.newton.problem import Budget, Point, Problem, Solution
from separatrix._solvers.newton.starts import STAGE, ascend, begin, suits_ascent

TO_ROUNDING_ERROR = 1e-22  # A relative decrement.


def fit_likelihood(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    if coef is None and suits_ascent(problem) and not budget.is_spent:
        coef, bound = ascend(problem, lambda coef: _judge(problem, coef, tol), tol, budget)
        if bound.gap <= tol:
            return Solution(coef, bound.certificate(tol), budget.used)
    descent = begin(problem, coef, budget)
    if not problem.is_convex:
        return find_stationary_point(descent, tol)
    if problem.is_tiny:
        descent.run(TO_ROUNDING_ERROR)
    wanted, can_advance = tol, True
    while True:
        guess = guess_excess(problem, descent.point) / descent.point.value
        report(STAGE, min(guess, 1.0))
        if guess <= wanted or not can_advance:  # The proof costs a pass, so try it only when it should hold.
            bound = _prove(descent, tol)
            if bound.gap <= tol or not can_advance:
                return Solution(descent.point.coef, bound.certificate(tol), budget.used)
            wanted = 0.5 * guess
        can_advance = descent.advance()


def find_stationary_point(descent: Descent, tol: float) -> Solution:
    descent.run(TO_ROUNDING_ERROR if descent.problem.is_tiny else 1e-4 * tol)
    point = descent.point
    certificate = Certificate(point.value, math.nan, math.nan, descent.decrement() <= tol * point.value)
    return Solution(point.coef, certificate, descent.budget.used)


def _prove(descent: Descent, tol: float) -> Bound:
    problem = descent.problem
    factors, mass = _balance(problem)
    if factors.min() < 1 - 0.3 * tol and not descent.budget.is_spent:
        step = _intercept_step(problem, descent.point)
        if (decrement := -inner(step, descent.point.gradient)) > 0:
            descent.take(step, decrement)
            factors, mass = _balance(problem)
    return likelihood_bound(problem, descent.point, factors, mass)


def _judge(problem: Problem, coef: Array, tol: float) -> tuple[Array, Bound]:
    point = problem.evaluate_finite(coef - coef.mean(axis=0) if len(coef) > 1 else coef)
    factors, mass = _balance(problem)
    if 0.99 < factors.min() < 1 - 0.3 * tol:
        point = problem.evaluate(point.coef + _intercept_step(problem, point))
        factors, mass = _balance(problem)
    return point.coef, likelihood_bound(problem, point, factors, mass)


def _balance(problem: Problem) -> tuple[Array, float]:
    slopes = problem.rows.class_slopes()
    return balancing_factors(problem, slopes), float(np.abs(slopes).sum())


def _intercept_step(problem: Problem, point: Point) -> Array:
    """The bound is of first order in the intercepts' gradient, so they get a Newton step of their own."""
    chosen, step = np.zeros(point.coef.shape, bool), np.zeros_like(point.coef)
    chosen[len(step) > 1 :, -1] = True
    hessian = assemble(problem.rows, chosen, math.inf if len(step) == 1 else 500, np.float64)
    step[chosen] = -cholesky(hessian)(point.gradient[chosen])
    if len(step) > 1:
        step[:, -1] -= step[:, -1].mean()
    return step
