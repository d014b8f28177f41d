"""The hinge family, by the method of multipliers.

The kink is rounded off over a shrinking width, and each stage is a smooth problem. Between stages, each
row's score is shifted by the width times its last slope. That is a proximal step on the dual, so it
reaches the exact solution without the width going to zero, where Newton's method would crawl.
"""

import math

from separatrix._math.losses import CrammerSinger, SmoothHinge
from separatrix._math.penalty import Penalty
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.bounds import Bound, guess_excess, hinge_bound
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.likelihood import TO_ROUNDING_ERROR
from separatrix._solvers.newton.problem import Budget, Problem, Solution
from separatrix._solvers.newton.starts import STAGE, ascend, begin, null_model, suits_ascent

NO_WIDTH = 1e-100  # The plain hinge, as far as floating point can tell.

_SMOOTH_ENOUGH = 0.1  # A loss of this width needs no more rounding off.
_NARROWING = 4.0
_LEAST_ROUNDING = 1e-9
_PATIENCE = 6  # Stages without a better gap, after which only rounding error is left.


class InseparableError(Exception):
    """No hard margin exists."""


def fit_hinge(problem: Problem, coef: Array | None, tol: float, budget: Budget) -> Solution:
    """`problem.loss` is a `SmoothHinge` or a `CrammerSinger`. Its slopes stay in the rows as the dual point."""
    rows, rounding = problem.rows, 0.0 if problem.loss.width >= _SMOOTH_ENOUGH else 1.0
    rows.shift_scores(0.0)
    if coef is None and suits_ascent(problem) and not budget.is_spent:
        coef, bound = ascend(problem, lambda coef: _judge_ascent(problem, coef), tol, budget)
        if bound.gap <= tol or budget.is_spent:
            return Solution(coef, bound.certificate(tol), budget.used, bound.class_factors)
        rounding *= min(1.0, bound.gap**0.5)
        rows.shift_scores(rounding)
    descent = begin(_rounded(problem, rounding), coef, budget)
    wanted = min(tol, 1e-13) if problem.is_tiny else tol
    accuracy, least_gap, idle = 0.02, math.inf, 0
    while True:
        bound = _solve_stage(problem, descent, accuracy if rounding else math.inf, wanted)
        report(STAGE, bound.gap)
        idle = 0 if bound.gap < 0.9 * least_gap else idle + 1
        least_gap = min(least_gap, bound.gap)
        is_stuck = idle >= _PATIENCE and (rounding < 1e-5 or bound.gap <= tol)
        if bound.gap <= wanted or budget.is_spent or not rounding or is_stuck or (idle and bound.gap < 1e-11):
            return Solution(descent.point.coef, bound.certificate(tol), budget.used, bound.class_factors)
        smoothing = (bound.excess - bound.penalty_excess) / bound.primal
        accuracy = min(0.02, 0.02 * max(smoothing, wanted))
        if smoothing > 0.5 * wanted:
            rounding = max(rounding / _NARROWING, _LEAST_ROUNDING)
        if rounding < problem.loss.width:
            rounding = 0.0
        rows.shift_scores(rounding)
        descent.restart(_rounded(problem, rounding), descent.point.coef)


def _rounded(problem: Problem, rounding: float) -> Problem:
    return problem._replace(loss=problem.loss._replace(width=problem.loss.width + rounding))


def _judge_ascent(problem: Problem, coef: Array) -> tuple[Array, Bound]:
    point = problem.evaluate(coef)
    problem.rows.adopt_ascent()
    return coef, hinge_bound(problem, coef, point.value)


def _judge(problem: Problem, descent: Descent) -> Bound:
    point = descent.point
    primal = point.value
    if descent.problem.loss != problem.loss:
        primal = problem.rows.between(problem.loss, 1.0, shifted=False)[0] + problem.penalty.value(point.coef[:, :-1])
    return hinge_bound(problem, point.coef, primal)


def _solve_stage(problem: Problem, descent: Descent, accuracy: float, tol: float) -> Bound:
    """Descend until the rounding of the kink is the main error, or the whole gap is within `tol`."""
    if problem.is_tiny and accuracy == math.inf:
        descent.run(TO_ROUNDING_ERROR)
    elif accuracy < math.inf:
        descent.run(accuracy)
        bound = _judge(problem, descent)
        if bound.gap <= tol or bound.excess - bound.penalty_excess > 0.7 * tol * bound.primal:
            return bound
    wanted, can_advance = tol if accuracy == math.inf else 0.3 * tol, True
    while True:
        guess = guess_excess(descent.problem, descent.point) / descent.point.value
        report(STAGE, min(guess, 1.0))
        if guess <= wanted or not can_advance:
            bound = _judge(problem, descent)
            if bound.gap <= tol or not can_advance or accuracy < math.inf:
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
