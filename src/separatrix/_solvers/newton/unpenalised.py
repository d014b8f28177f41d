"""Maximum likelihood, which exists only if the classes are not separated (Albert and Anderson, 1984).

With an exact Newton step Δ, the slopes ℓ′ + ℓ″ x·Δ have a gradient of zero, as the dual demands. If each is within a
share ε < 1 of its ℓ′, then none has changed its sign, which proves that the classes are not separated, and they bound
the gap by a multiple of ε². If the classes are separated, the step itself comes to improve some rows and harm none,
which proves that. If neither happens, a linear programme decides. Where that would take too long, the classes count
as separated once the likelihood has stopped improving and the coefficients still drift.
"""

import math
from dataclasses import replace

import numpy as np

from separatrix._math.penalty import Penalty
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import shrinking_excess
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Problem, Solution
from separatrix._solvers.newton.run import STAGE, Run
from separatrix._solvers.newton.separation import (
    is_programme_prompt,
    raise_if_one_sided,
    raise_if_separated,
    separated_along,
)
from separatrix._solvers.newton.smooth import find_stationary_point
from separatrix._solvers.newton.starts import begin, null_model
from separatrix._solvers.newton.steps.exact import QuadraticModel

# Relative decrements.
_NEAR = 1e-10  # From so near, the first exact step is likely to be the proof.
_SETTLED = 1e-8
_STATIONARY = 1e-12
_EXHAUSTED = 1e-18

_MOST_CHEAP_STEPS = 2000
_MOST_EXACT_STEPS = 100
_SETTLING_STEPS = 6  # Exact steps after which the slopes should have stopped changing.
_DRIFT = 0.5  # A relative change of slope. Along a separating direction, each step changes some slope by about 1.
_HARMLESS = 1e-9  # Of the largest gain in margin. A smaller loss is what the step has left of the other directions.
_HIDDEN = 1e-10  # A direction of the null space that moves the scores by more is not one of dependence.
_SUSPICIOUS_LOSS = 0.2  # Of the lightest class's weight. Below it, the coefficients may separate the classes.
_POLISHED_GAP = 1e-11
# Steps after which a linear programme is asked. Heavy-tailed links drift only slowly, and with too little curvature
# for the exact steps to notice.
_CONVEX_PATIENCE = 100
_HEAVY_TAILED_PATIENCE = 15


def fit_unpenalised(problem: Problem, coef: Array | None, tol: float, run: Run) -> Solution:
    if not run.is_spent and not is_programme_prompt(problem.rows):
        raise_if_one_sided(problem.rows)
    descent = begin(problem, coef, run)
    if run.plan.allows_exact(run.plan.shape.size, is_lasso=False):
        _approach(descent, _NEAR)
        run.record(Route.EXACT)
        solution = _take_exact_steps(
            descent, None, min(tol, _POLISHED_GAP) if run.take_if_planned(Route.POLISH) else tol
        )
        if not problem.loss.properties.is_convex:
            return find_stationary_point(descent, tol)
        proof = solution.certificate
        return solution._replace(certificate=replace(proof, converged=proof.gap <= tol))
    _approach(descent, _SETTLED)
    before = descent.point.coef
    _approach(descent, _STATIONARY)
    if problem.rows.largest_change(drift := descent.point.coef - before) > 1 and not run.is_spent:
        raise separated_along(problem.rows, drift)
    return find_stationary_point(descent, tol)


def fit_free_columns(problem: Problem, run: Run) -> Array:
    """Maximum likelihood in the columns that the penalty leaves free. If it has no maximum, nor has the problem."""
    unpenalised = problem._replace(penalty=Penalty(0.0, 0.0))
    descent = Descent(unpenalised, null_model(problem), Run(run.plan))
    return _take_exact_steps(descent, problem.penalty.free_columns, _SETTLED).coef


def _approach(descent: Descent, tolerance: float) -> None:
    """Descend until the optimum is near, or the coefficients themselves separate the classes."""
    rows = descent.problem.rows
    run = descent.run
    suspicious = _SUSPICIOUS_LOSS * rows.class_weights.min()
    patience = _CONVEX_PATIENCE if descent.problem.loss.properties.is_convex else _HEAVY_TAILED_PATIENCE
    for _ in range(_MOST_CHEAP_STEPS):
        if descent.is_exact or not (descent.step().decrement > tolerance * descent.point.value and descent.advance()):
            return
        report(STAGE)
        if descent.point.value < suspicious and rows.least_margins(descent.point.coef, 1).margins[0] > 0:
            raise separated_along(rows, descent.point.coef, is_complete=True)
        if run.n_iter == patience and is_programme_prompt(rows):
            _rule_out_separation(descent)


def _rule_out_separation(descent: Descent) -> None:
    raise_if_separated(descent.problem.rows)
    descent.restart(descent.problem, descent.point.coef)


def _take_exact_steps(descent: Descent, columns: Array | None, tol: float) -> Solution:
    problem = descent.problem
    rows = descent.problem.rows
    run = descent.run
    can_ask = columns is None and is_programme_prompt(rows)
    is_cleared = False  # By a linear programme.
    least_gap = math.inf
    for attempt in range(_MOST_EXACT_STEPS + 1):
        descent.compensate_if_needed()
        point = descent.point
        model = QuadraticModel.at(problem, point, columns)
        step = model.minimum(point.coef, point.gradient)[0]
        change = rows.largest_change(step.direction)
        is_exhausted = step.decrement < _EXHAUSTED * point.value
        is_settled = attempt >= _SETTLING_STEPS and step.decrement < _NEAR * point.value
        suspect = step.direction if change > _DRIFT and (is_settled or is_exhausted) else _hidden_direction(model)
        is_proved = change > _DRIFT and rows.least_margins(step.direction, 1).margins[0] >= -_HARMLESS * change
        if (is_proved or suspect is not None) and not is_cleared and not run.is_spent:
            if not can_ask:
                raise separated_along(rows, step.direction if is_proved or suspect is None else suspect)
            _rule_out_separation(descent)
            is_cleared = True
        # Divided by 1 + change, none of the changed slopes exceeds its own.
        gap = min(1.0, shrinking_excess(problem, point, (1 - change) / (1 + change), tol) / point.value)
        report(STAGE, gap)
        is_stuck = not step.decrement > 0 or (gap >= least_gap and is_exhausted)
        is_enough = gap <= tol or (change < _DRIFT and not problem.loss.properties.is_convex)
        if is_enough or is_stuck or run.is_spent or attempt == _MOST_EXACT_STEPS:
            break
        least_gap = min(least_gap, gap)
        descent.take(step)
    if step.decrement > 0 and change < _DRIFT and not run.is_spent:
        descent.take(step)  # For one more pass, it doubles the digits of the coefficients.
    primal = descent.point.value
    gap = max(1 - point.value * (1 - gap) / primal, 0.0)
    return run.solution(descent.point.coef, Certificate(primal, primal * (1 - gap), gap, gap <= tol))


def _hidden_direction(model: QuadraticModel) -> Array | None:
    """Rows far along a separating direction can have so little curvature that it passes for one of dependent columns.

    Unlike those, it moves the rows' scores.
    """
    if model.root.rank == len(model.root.order):
        return None
    direction = model.null_direction(np.sin(np.arange(1, len(model.null_units) + 1) ** 2))  # As good as random.
    return direction if model.problem.rows.score_change(direction) > _HIDDEN else None
