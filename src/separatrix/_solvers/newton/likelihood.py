"""Penalised likelihoods: logistic, softmax, probit and any other link."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import Bound, balancing_factors, likelihood_bound, shrinking_excess
from separatrix._solvers.newton.cholesky import cholesky
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.hessian import laplacian, score_pairs
from separatrix._solvers.newton.problem import Budget, Point, Problem, Solution
from separatrix._solvers.newton.starts import STAGE, ascend, begin, fit_in_row_space, suits_ascent, suits_row_space

TO_ROUNDING_ERROR = 1e-22  # A relative decrement.


def fit_likelihood(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    if coef is None and suits_ascent(problem) and not budget.is_spent:
        coef, bound = ascend(problem, lambda coef: _judge(problem, coef, tol), tol, budget)
        if bound.gap <= tol:
            return Solution(coef, bound.certificate(tol), budget.used)
    if coef is None and suits_row_space(problem):
        coef = fit_in_row_space(problem, lambda small: fit_likelihood(small, None, 0.3 * tol, budget).coef)
    descent = begin(problem, coef, budget)
    if not problem.is_convex:
        return find_stationary_point(descent, tol)
    if problem.is_tiny:
        descent.run(TO_ROUNDING_ERROR)
    wanted, can_advance = tol, True
    while True:
        guess = descent.guess_gap()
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
    balance = _balance(problem, descent.point, tol)
    if balance.excess > 0.3 * tol * descent.point.value and not descent.budget.is_spent:
        step = _intercept_step(problem, descent.point)
        if (decrement := -inner(step, descent.point.gradient)) > 0:
            descent.take(step, decrement)
            balance = _balance(problem, descent.point, tol)
    return likelihood_bound(problem, descent.point, *balance)


def _judge(problem: Problem, coef: Array, tol: float) -> tuple[Array, Bound]:
    point = problem.evaluate_finite(coef - coef.mean(axis=0) if len(coef) > 1 else coef)
    balance = _balance(problem, point, tol)
    if balance.factors.min() > 0.99 and balance.excess > 0.3 * tol * point.value:
        point = problem.evaluate(point.coef + _intercept_step(problem, point))
        balance = _balance(problem, point, tol)
    return point.coef, likelihood_bound(problem, point, *balance)


class _Balance(NamedTuple):
    """What it takes for the slopes to sum to zero, as the free intercepts demand."""

    factors: Array
    mass: float  # The sum of the slopes' magnitudes.
    excess: float


def _balance(problem: Problem, point: Point, tol: float) -> _Balance:
    slopes = problem.rows.class_slopes()
    factors = balancing_factors(problem, slopes)
    return _Balance(factors, float(np.abs(slopes).sum()), shrinking_excess(problem, point, float(factors.min()), tol))


def _intercept_step(problem: Problem, point: Point) -> Array:
    """Where some row is far on the wrong side, the bound is of first order in the intercepts' gradient."""
    step, pairs = np.zeros_like(point.coef), score_pairs(problem.rows.n_scores)
    totals, free = problem.rows.curvatures(pairs), slice(len(step) > 1, None)
    hessian = totals[None] if len(step) == 1 else laplacian(len(step), pairs, totals)[free, free]
    step[free, -1] = -cholesky(hessian.copy())(point.gradient[free, -1])
    if len(step) > 1:
        step[:, -1] -= step[:, -1].mean()
    return step
