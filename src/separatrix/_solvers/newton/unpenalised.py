"""Maximum likelihood, which exists only if the classes are not separated.

With an exact Newton step Δ, the slopes ℓ′ + ℓ″ x·Δ have a gradient of zero, as the dual demands. If each
is within a share ε < 1 of its ℓ′, then none has changed its sign, which proves that the classes are not
separated, and they bound the gap by about 2ε. Only if that fails is a linear programme needed.
"""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.hessian import fits
from separatrix._solvers.newton.likelihood import find_stationary_point
from separatrix._solvers.newton.preconditioners import full_inverse, is_wide
from separatrix._solvers.newton.problem import Budget, Problem, Solution
from separatrix._solvers.newton.separation import raise_if_separated, raise_if_separates
from separatrix._solvers.newton.starts import STAGE, begin

_JITTER = 200.0  # In units of rounding error. It lets dependent columns be factored.
_MOST_EXACT_STEPS = 50


def fit_unpenalised(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    descent = begin(problem, coef, budget)
    _approach(descent)
    if is_wide(problem) or not fits(problem.size, problem.rows.n_columns, np.float64):
        _rule_out_separation(descent)
        return find_stationary_point(descent, tol)
    wanted, is_cleared, least = min(tol, 1e-11) if problem.is_tiny else tol, False, math.inf
    for attempt in range(_MOST_EXACT_STEPS + 1):
        point = descent.point
        step, change, is_blind = _exact_step(descent, probe=not attempt)
        if (change > 0.5 or is_blind) and not is_cleared and not budget.is_spent:
            _rule_out_separation(descent)
            is_cleared = True
        decrement = -inner(step, point.gradient)
        # The dual objective at the slopes ℓ′, were they feasible, is the loss less this.
        linear = inner(point.coef, point.gradient)
        excess = 2 * change / (1 + change) * point.value + abs(linear) if change < 1 else math.inf
        gap = min(excess / point.value, 1.0) if problem.is_convex else decrement / point.value
        report(STAGE, gap)
        is_stuck = gap >= least and decrement < 1e-18 * point.value
        if gap <= wanted or is_stuck or budget.is_spent or attempt == _MOST_EXACT_STEPS or not decrement > 0:
            break
        least = min(least, gap)
        descent.take(step, decrement)
    if not problem.is_convex:
        return find_stationary_point(descent, tol)
    return Solution(point.coef, Certificate(point.value, point.value * (1 - gap), gap, gap <= tol), budget.used)


def _rule_out_separation(descent: Descent) -> None:
    raise_if_separated(descent.problem.rows)
    descent.restart(descent.problem, descent.point.coef)


def _approach(descent: Descent) -> None:
    """Descend until the optimum is near, or the coefficients themselves separate the classes."""
    rows = descent.problem.rows
    suspicious = 0.2 * rows.class_weights.min()
    while descent.decrement() > 1e-9 * descent.point.value and descent.advance():
        if descent.point.value < suspicious:
            raise_if_separates(rows, descent.point.coef)
        if descent.budget.used == 100:  # Heavy-tailed links run away from separated classes only slowly.
            _rule_out_separation(descent)


def _exact_step(descent: Descent, *, probe: bool) -> tuple[Array, float, bool]:
    """The Newton step, the largest share by which it changes a slope, and whether it may miss a direction.

    Rows far along a separating direction can have so little curvature that rounding hides it. A push of
    the size of that rounding then moves their scores, which it cannot do along truly dependent columns.
    """
    problem, rows = descent.problem, descent.problem.rows
    solve = full_inverse(problem, math.inf, np.float64, _JITTER)
    step = -problem.uncentred(solve(problem.centred(descent.point.gradient)))
    if len(step) > 1:
        step -= step.mean(axis=0)
    is_blind = False
    if probe:
        total, _, squares = rows.moments(curved=True)
        push = np.random.default_rng(0).normal(size=step.shape) * np.sqrt(np.append(squares, total) * total)
        is_blind = rows.largest_change(problem.uncentred(solve(1e-11 * push))) > 0.5
    return step, rows.largest_change(step), is_blind
