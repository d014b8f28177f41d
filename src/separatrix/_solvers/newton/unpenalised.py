"""Maximum likelihood, which exists only if the classes are not separated.

With an exact Newton step Δ, the slopes ℓ′ + ℓ″ x·Δ have a gradient of zero, as the dual demands. If each
is within a share ε < 1 of its ℓ′, then none has changed its sign, which proves that the classes are not
separated, and they bound the gap by a multiple of ε². If that fails, a linear programme decides. Where that
would take too long, the classes count as separated once the likelihood has stopped improving and the
coefficients still drift.
"""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import shrinking_excess
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.hessian import FullInverse, fits
from separatrix._solvers.newton.likelihood import find_stationary_point
from separatrix._solvers.newton.preconditioners import is_wide
from separatrix._solvers.newton.problem import Budget, Problem, Solution
from separatrix._solvers.newton.separation import (
    is_small_enough,
    raise_if_separated,
    raise_if_separates,
    separated_along,
)
from separatrix._solvers.newton.starts import STAGE, begin

_JITTER = 200.0  # In units of rounding error. It lets dependent columns be factored.
_MOST_EXACT_STEPS = 50
_SETTLING_STEPS = 3  # Exact steps after which the slopes should have stopped changing.
_SUSPECT = 1e-3  # The probe moves no slope by this share along columns that are merely dependent, or nearly so.


def fit_unpenalised(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    descent = begin(problem, coef, budget)
    if not is_wide(problem) and fits(problem.size, problem.rows.n_columns, np.float64):
        _approach(descent, 1e-10)  # So near that the first exact step is likely to be the proof.
        solution = _take_exact_steps(descent, tol)
        return solution if problem.is_convex else find_stationary_point(descent, tol)
    _approach(descent, 1e-8)
    before = descent.point.coef
    _approach(descent, 1e-12)
    if problem.rows.largest_change(drift := descent.point.coef - before) > 1 and not budget.is_spent:
        raise separated_along(problem.rows, drift)
    return find_stationary_point(descent, tol)


def _approach(descent: Descent, tolerance: float) -> None:
    """Descend until the optimum is near, or the coefficients themselves separate the classes."""
    rows = descent.problem.rows
    suspicious = 0.2 * rows.class_weights.min()
    # Heavy-tailed links drift only slowly, and with too little curvature for the exact steps to notice.
    patience = 100 if descent.problem.is_convex else 15
    while descent.decrement() > tolerance * descent.point.value and descent.advance():
        report(STAGE)
        if descent.point.value < suspicious:
            raise_if_separates(rows, descent.point.coef)
        if descent.budget.used == patience and is_small_enough(rows):
            _rule_out_separation(descent)


def _rule_out_separation(descent: Descent) -> None:
    raise_if_separated(descent.problem.rows)
    descent.restart(descent.problem, descent.point.coef)


def _take_exact_steps(descent: Descent, tol: float) -> Solution:
    problem, rows, budget = descent.problem, descent.problem.rows, descent.budget
    wanted, is_cleared, least = min(tol, 1e-11) if problem.is_tiny else tol, False, math.inf
    change = math.inf
    for attempt in range(_MOST_EXACT_STEPS + 1):
        point = descent.point
        step, probe = _exact_step(descent, with_probe=change > 0.5 and not is_cleared)
        change, decrement = rows.largest_change(step), -inner(step, point.gradient)
        is_blind = probe is not None and rows.largest_change(probe) > (_SUSPECT if is_small_enough(rows) else 0.5)
        is_drifting = change > 0.5 and (attempt >= _SETTLING_STEPS or decrement < 1e-18 * point.value)
        if (is_drifting or is_blind) and not is_cleared and not budget.is_spent:
            if not is_small_enough(rows):
                raise separated_along(rows, probe if is_blind and probe is not None else step)
            _rule_out_separation(descent)
            is_cleared = True
        # Divided by 1 + change, none of the changed slopes exceeds its own.
        gap = min(1.0, shrinking_excess(problem, point, (1 - change) / (1 + change), wanted) / point.value)
        report(STAGE, gap)
        is_stuck = not decrement > 0 or (gap >= least and decrement < 1e-18 * point.value)
        if gap <= wanted or is_stuck or budget.is_spent or attempt == _MOST_EXACT_STEPS:
            break
        if change < 0.5 and not problem.is_convex:
            break
        least = min(least, gap)
        descent.take(step, decrement)
    if decrement > 0 and change < 0.5 and not budget.is_spent:
        descent.take(step, decrement)  # For one more pass, it doubles the digits of the coefficients.
    primal = descent.point.value
    gap = max(1 - point.value * (1 - gap) / primal, 0.0)
    return Solution(descent.point.coef, Certificate(primal, primal * (1 - gap), gap, gap <= tol), budget.used)


def _exact_step(descent: Descent, *, with_probe: bool) -> tuple[Array, Array | None]:
    """The Newton step, and the answer to a push of the size of the Hessian's rounding error.

    Rows far along a separating direction can have so little curvature that rounding hides it from the
    step. The push then moves their scores, which it cannot do along truly dependent columns.
    """
    problem = descent.problem
    solve = FullInverse(problem, math.inf, np.float64, jitter=_JITTER)
    step = -problem.uncentred(solve(problem.centred(descent.point.gradient)))
    if len(step) > 1:
        step -= step.mean(axis=0)
    if not with_probe:
        return step, None
    push, sizes = np.zeros(step.shape), np.sqrt(solve.diagonal * descent.point.loss)
    push[solve.chosen] = sizes * np.sin(np.arange(1, len(sizes) + 1) ** 2)  # As good as random.
    return step, problem.uncentred(solve(1e-11 * push))
