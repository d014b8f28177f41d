"""The hinge family, by the method of multipliers.

The kink is rounded off over a shrinking width, and each stage is a smooth problem. Between stages, each
row's score is shifted by the width times its last slope. That is a proximal step on the dual, so it
reaches the exact solution without the width going to zero, where Newton's method would crawl.
"""

import math
from typing import cast

import numpy as np

from separatrix._math.losses import NO_WIDTH, CrammerSinger, SmoothHinge
from separatrix._math.penalty import Penalty, inner
from separatrix._rows.linear.protocol import RowsAtHand
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import Bound, hinge_bound, hinge_dual_terms
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.likelihood import TO_ROUNDING_ERROR
from separatrix._solvers.newton.problem import Budget, Problem, Solution
from separatrix._solvers.newton.starts import STAGE, ascend, begin, null_model, suits_ascent

_SMOOTH_ENOUGH = 0.1  # A loss of this width needs no more rounding off.
_NARROWING = 4.0
_LEAST_ROUNDING = 1e-9
_STAGE_ACCURACY = 0.1  # The decrement at which a stage ends, relative to the error of its rounding.
_MOST_STAGES = 300
_PATIENCE = 6  # Times that the width may go back up.


class InseparableError(Exception):
    """No hard margin exists."""


def fit_hinge(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    """`problem.loss` is a `SmoothHinge` or a `CrammerSinger`. Its slopes stay in the rows as the dual point."""
    rows, rounding = problem.rows, 0.0 if problem.loss.width >= _SMOOTH_ENOUGH else 2.0
    rows.shift_scores(0.0)
    if coef is None and suits_ascent(problem) and not budget.is_spent:
        coef, bound = ascend(problem, lambda coef: _judge_ascent(problem, coef), tol, budget)
        if bound.gap <= tol or budget.is_spent:
            return Solution(coef, bound.certificate(tol), budget.used, bound.class_factors)
        rounding *= min(1.0, bound.gap**0.5)
        rows.shift_scores(rounding)
    descent = begin(_rounded(problem, rounding), coef, budget)
    bound = _narrow(problem, descent, rounding, tol) if rounding else _finish(problem, descent, tol)
    return Solution(descent.point.coef, bound.certificate(tol), budget.used, bound.class_factors)


def _narrow(problem: Problem, descent: Descent, rounding: float, tol: float) -> Bound:
    """Narrowing speeds up the multipliers, but magnifies the rounding error of the slopes. So it stops
    while they converge fast, and is undone if that error is what keeps the gap open.
    """
    wanted = min(tol, 1e-12) if problem.is_tiny else tol
    error, floor, setbacks = 1.0, _LEAST_ROUNDING, 0
    for _ in range(_MOST_STAGES):
        descent.advance()
        descent.run(_stage_accuracy(descent, rounding, min(max(error, wanted), 1.0) / _NARROWING))
        last_error, error = error, _smoothing_error(problem, descent)
        report(STAGE, min(error, 1.0))
        if error <= 0.7 * wanted or descent.budget.is_spent or (rounding == floor and error >= last_error):
            bound = _finish(problem, descent, wanted)
            if bound.gap <= wanted or descent.budget.is_spent or setbacks == _PATIENCE:
                return bound
            error = _smoothing_error(problem, descent)
            if error < 0.3 * bound.gap or rounding == floor:
                if bound.gap <= min(tol, 1e-9):
                    return bound
                setbacks, wanted = setbacks + 1, min(tol, 1000 * wanted)
                noise = bound.excess / (bound.primal * max(wanted, 1e-15))  # It falls as the width's square.
                floor = rounding * min(max(3 * noise**0.5, 4.0), 1e4)
        is_slow = error > 0.5 * wanted and error > min(1e-3, 0.1 * last_error)
        rounding = max(rounding / _NARROWING if is_slow else rounding, floor)
        if rounding < problem.loss.width:
            rounding = 0.0
        problem.rows.shift_scores(rounding)
        descent.restart(_rounded(problem, rounding), descent.point.coef)
        if not rounding:
            break
    return _finish(problem, descent, tol)


def _stage_accuracy(descent: Descent, rounding: float, error: float) -> float:
    """Where C is huge, a shortfall that costs the hinge much costs its rounded form next to nothing."""
    as_rounded = 10 * error**2 * descent.point.value / (rounding * descent.problem.size)
    return _STAGE_ACCURACY * min(error, as_rounded)


def _rounded(problem: Problem, rounding: float) -> Problem:
    return problem._replace(loss=problem.loss._replace(width=problem.loss.width + rounding))


def _judge_ascent(problem: Problem, coef: Array) -> tuple[Array, Bound]:
    point = problem.evaluate_finite(coef)
    cast(RowsAtHand, problem.rows).adopt_ascent()
    return coef, hinge_bound(problem, coef, point.value)


def _true_loss(problem: Problem, descent: Descent) -> float:
    if descent.problem.loss == problem.loss:
        return descent.point.loss
    return problem.rows.between(problem.loss, 1.0, shifted=False)[0]


def _smoothing_error(problem: Problem, descent: Descent) -> float:
    """The relative gap that would be left if the stage's gradient were zero."""
    (coef, _, _, gradient), loss, slopes = descent.point, _true_loss(problem, descent), problem.rows.class_slopes()
    w = coef[:, :-1]
    linear = inner(coef, gradient) - problem.penalty.l2 * inner(w, w)
    excess = loss - hinge_dual_terms(problem, slopes, np.ones(len(slopes))) - linear
    return excess / (loss + problem.penalty.value(w))


def _finish(problem: Problem, descent: Descent, tol: float) -> Bound:
    """Descend until the gap is within `tol`, or the rounding of the kink is what keeps it from that."""
    is_rounded = descent.problem.loss != problem.loss
    if problem.is_tiny and not is_rounded:
        descent.run(TO_ROUNDING_ERROR)
    wanted, can_advance = tol, True
    while True:
        coef = descent.point.coef
        guess = descent.guess_gap()
        report(STAGE, min(guess, 1.0))
        if guess <= wanted or not can_advance:
            bound = hinge_bound(problem, coef, _true_loss(problem, descent) + problem.penalty.value(coef[:, :-1]))
            if bound.gap <= tol or not can_advance or (is_rounded and _smoothing_error(problem, descent) > 0.9 * tol):
                return bound
            wanted = 0.5 * guess
        can_advance = descent.advance()


def fit_hard_margin(problem: Problem, tol: float, budget: Budget) -> Solution:
    """Minimise the penalty while every row's class leads by at least 1. `problem.loss` is not used.

    The dual values of the optimum sum to at most twice its penalty, and so to at most twice that of any
    separating point. A plain hinge with a larger C than that has the same solution.
    """
    rows = problem.rows
    start = _separating_point(problem)
    C = 4 * problem.penalty.value(start[:, :-1]) / rows.least_weight
    loss = SmoothHinge(NO_WIDTH) if rows.n_scores == 1 else CrammerSinger(NO_WIDTH)
    soft = Problem(rows, loss, Penalty(problem.penalty.l1 / C, problem.penalty.l2 / C))
    solution = fit_hinge(soft, None if suits_ascent(soft) else start, 0.1 * tol, budget)
    lead = float(rows.least_margins(solution.coef, 1).leads[0])
    coef = solution.coef / lead if lead > 0 else start
    primal = problem.penalty.value(coef[:, :-1])
    dual = min(C * solution.certificate.dual, primal)
    certificate = Certificate(primal, dual, 1 - dual / primal, 1 - dual / primal <= tol)
    assert solution.class_factors is not None
    return Solution(coef, certificate, solution.n_iter, C * solution.class_factors)


def _separating_point(problem: Problem) -> Array:
    """Without a penalty, the squared hinge has a minimum above zero only if no such point exists."""
    rows = problem.rows
    loss = SmoothHinge(1.0, math.inf) if rows.n_scores == 1 else CrammerSinger(2.0)
    free = Problem(rows, loss, Penalty(0.0, 0.0))
    rows.shift_scores(0.0)
    descent = Descent(free, null_model(free), Budget())
    while True:
        lead = float(rows.least_margins(descent.point.coef, 1).leads[0])
        if lead > 1e-3:
            return descent.point.coef / lead
        if not descent.advance() or (descent.decrement() < 1e-20 * descent.point.value > rows.least_weight * 1e-21):
            raise InseparableError
