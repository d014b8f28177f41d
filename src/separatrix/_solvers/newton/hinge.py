"""The hinge family, by the method of multipliers (Rockafellar, 1976).

The kink is rounded off over a shrinking width, and each stage is a smooth problem. Between stages, each row's score
is shifted by the width times its last slope. That is a proximal step on the dual, so it reaches the exact solution
without the width going to zero, where Newton's method would crawl.
"""

import math

from separatrix._math.losses import NO_WIDTH, CrammerSinger, SmoothHinge
from separatrix._math.penalty import Penalty
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.errors import InseparableError
from separatrix._solvers.newton.ascent import ascend
from separatrix._solvers.newton.bounds import Bound, piecewise_excess
from separatrix._solvers.newton.descent import TO_ROUNDING_ERROR, Descent
from separatrix._solvers.newton.plan import SMOOTH_WIDTH, Route
from separatrix._solvers.newton.problem import Problem, Solution
from separatrix._solvers.newton.proof import certify, prove, unsmoothed
from separatrix._solvers.newton.run import STAGE, Run, plan_for
from separatrix._solvers.newton.starts import begin, null_model
from separatrix._solvers.newton.steps.exact import EPSILON

_FIRST_WIDTH = 2.0  # All rows of the null model have curvature then.
_LEAST_WIDTH = 1e-9
_NARROWING = 4.0
_STAGE_ACCURACY = 0.1  # The decrement at which a stage ends, relative to the error of its smoothing.
_SMOOTHING_SHARE = 0.9  # Of the allowed gap. If the smoothing takes more, another stage is needed.
_WORTH_FINISHING = 0.7  # With less, the last stage is run to its proof.
# The width stays as it is once the smoothing's error is below the first, and a stage leaves less than the second of it.
_LARGE_ERROR = 1e-3
_FAST_RATE = 0.1
_MOST_WIDENING = 1e4
_WIDENING_MARGIN = 3  # Over the width at which rounding error would just allow the gap.
_SMOOTHED_ERROR = 10  # How far a stage's error may exceed its estimate under smoothing.
_CLEAR_VIOLATION = 0.1  # Of the lightest row's weight. A smaller loss may yet fall to zero.
_SOFT_GAP = 0.1  # Of `tol`, for the soft margin that stands in for a hard one. Rescaling it takes the rest.
_MOST_STAGES = 300
_MOST_WIDENINGS = 6
_POLISHED_GAP = 1e-12  # What a tiny problem aims for,
_POLISHED_ENOUGH = 1e-9  # and what it settles for.
_CLEAR_MARGIN = 1e-3  # A smaller one may be rounding error.
_NO_DECREMENT = 1e-20  # Relative.


def fit_piecewise(problem: Problem, coef: Array | None, tol: float, run: Run) -> Solution:
    """The loss's slopes stay in the rows as the dual point."""
    width = 0.0 if problem.loss.width >= SMOOTH_WIDTH else _FIRST_WIDTH
    problem.rows.update_multipliers(0.0)
    if coef is None and not run.is_spent and run.take_if_planned(Route.DUAL_ASCENT):
        coef, bound = ascend(problem, tol, run)
        if bound.gap <= tol or run.is_spent:
            return run.solution(coef, bound.certificate(tol), bound.class_factors)
        width *= math.sqrt(bound.gap)
        problem.rows.update_multipliers(width)
    descent = begin(_smoothed(problem, width), coef, run)
    was_exact = descent.is_exact
    bound = _run_stages(problem, descent, width, tol) if width else _finish(problem, descent, tol, tol)
    if width and bound.gap > tol and descent.is_exact and not was_exact and not run.is_spent:
        # The cheap steps may have missed a whole direction, which a narrow width would take long to cross.
        problem.rows.update_multipliers(0.0)
        descent.restart(_smoothed(problem, _FIRST_WIDTH), descent.point.coef)
        bound = _run_stages(problem, descent, _FIRST_WIDTH, tol)
    return run.solution(descent.point.coef, bound.certificate(tol), bound.class_factors)


def _run_stages(problem: Problem, descent: Descent, width: float, tol: float) -> Bound:
    """Narrowing speeds up the multipliers, but magnifies the rounding error of the slopes.

    So it stops while they converge fast, and is undone if that error is what keeps the gap open. The stages end
    early if exact steps take over.
    """
    run = descent.run
    wanted = min(tol, _POLISHED_GAP) if not descent.is_exact and run.take_if_planned(Route.POLISH) else tol
    enough = min(tol, _POLISHED_ENOUGH)
    error = 1.0
    least_width = _LEAST_WIDTH
    n_widenings = 0
    was_exact = descent.is_exact
    for _ in range(_MOST_STAGES):
        descent.advance()
        descent.run_until(_stage_accuracy(descent, width, min(max(error, wanted), 1.0) / _NARROWING))
        last_error = error
        error = _smoothing_error(problem, descent)
        report(STAGE, min(error, 1.0))
        must_stop = run.is_spent or descent.is_exact != was_exact
        if error <= _WORTH_FINISHING * wanted or must_stop or (width == least_width and error >= last_error):
            bound = prove(problem, descent, wanted) if must_stop else _finish(problem, descent, wanted, enough)
            if bound.gap <= wanted or run.is_spent or descent.is_exact != was_exact or n_widenings == _MOST_WIDENINGS:
                return bound
            error = _smoothing_error(problem, descent)
            if error <= _SMOOTHING_SHARE * wanted or width == least_width:
                if bound.gap <= enough:
                    return bound
                n_widenings += 1
                wanted = min(tol, _POLISHED_ENOUGH / _POLISHED_GAP * wanted)
                least_width = _widened(width, bound, wanted)
        is_slow = error > 0.5 * wanted and error > min(_LARGE_ERROR, _FAST_RATE * last_error)
        width = max(width / _NARROWING if is_slow else width, least_width)
        if width < problem.loss.width:
            width = 0.0
        problem.rows.update_multipliers(width)
        descent.restart(_smoothed(problem, width), descent.point.coef)
        if not width:
            break
    return _finish(problem, descent, tol, tol)


def _widened(width: float, bound: Bound, wanted: float) -> float:
    """A width at which the slopes' rounding error would allow the wanted gap. Its cost falls as the width's square."""
    excess = bound.excess / (bound.primal * max(wanted, EPSILON))
    return min(width * min(max(_WIDENING_MARGIN * math.sqrt(excess), _NARROWING), _MOST_WIDENING), _FIRST_WIDTH)


def _stage_accuracy(descent: Descent, width: float, error: float) -> float:
    """Where C is huge, a shortfall that costs the hinge much costs its smoothed form next to nothing."""
    as_smoothed = _SMOOTHED_ERROR * error**2 * descent.point.value / (width * descent.point.coef.size)
    return _STAGE_ACCURACY * min(error, as_smoothed)


def _smoothed(problem: Problem, width: float) -> Problem:
    return problem._replace(loss=problem.loss._replace(width=problem.loss.width + width))


def _smoothing_error(problem: Problem, descent: Descent) -> float:
    """The relative gap that would be left if the stage's gradient were zero."""
    point = unsmoothed(problem, descent)
    return piecewise_excess(problem, point.loss, None) / point.value if point.value > 0 else 0.0


def _finish(problem: Problem, descent: Descent, tol: float, acceptable: float) -> Bound:
    """Descend until the gap is within `tol`, or the smoothing is what keeps it from that."""
    is_smoothed = descent.problem.loss != problem.loss
    if not is_smoothed and descent.run.take_if_planned(Route.POLISH):
        descent.run_until(TO_ROUNDING_ERROR)

    def is_hopeless() -> bool:
        return is_smoothed and _smoothing_error(problem, descent) > _SMOOTHING_SHARE * tol

    return certify(problem, descent, tol, acceptable=acceptable, is_hopeless=is_hopeless)


def fit_hard_margin(problem: Problem, tol: float, run: Run) -> Solution:
    """Minimise the penalty while every row's class leads by at least 1. `problem.loss` is not used.

    The dual values of the optimum sum to at most twice its penalty, and so to at most twice that of any separating
    point. A plain hinge with a larger C than that has the same solution.
    """
    rows = problem.rows
    penalty = problem.penalty
    start = _separating_point(problem)
    C = 4 * penalty.value(start[:, :-1]) / rows.least_weight
    loss = SmoothHinge(NO_WIDTH) if rows.n_scores == 1 else CrammerSinger(NO_WIDTH)
    soft = Problem(rows, loss, Penalty(penalty.l1 / C, penalty.l2 / C))
    run.plan = plan_for(soft)
    solution = fit_piecewise(soft, None if Route.DUAL_ASCENT in run.plan.routes else start, _SOFT_GAP * tol, run)
    margin = float(rows.least_margins(solution.coef, 1).margins[0])
    coef = solution.coef / margin if margin > 0 else start
    primal = penalty.value(coef[:, :-1])
    dual = min(C * solution.certificate.dual, primal)
    certificate = Certificate(primal, dual, 1 - dual / primal, 1 - dual / primal <= tol)
    assert solution.class_factors is not None
    return run.solution(coef, certificate, C * solution.class_factors)


def _separating_point(problem: Problem) -> Array:
    """Without a penalty, the squared hinge has a minimum above zero only if no such point exists."""
    rows = problem.rows
    loss = SmoothHinge(1.0, math.inf) if rows.n_scores == 1 else CrammerSinger(2.0)
    free = Problem(rows, loss, Penalty(0.0, 0.0))
    rows.update_multipliers(0.0)
    descent = Descent(free, null_model(free), Run(plan_for(free)))
    while True:
        margin = float(rows.least_margins(descent.point.coef, 1).margins[0])
        if margin > _CLEAR_MARGIN:
            return descent.point.coef / margin
        has_moved = descent.advance()
        is_violated = descent.point.value > _CLEAR_VIOLATION * rows.least_weight
        is_minimum = is_violated and descent.step().decrement < _NO_DECREMENT * descent.point.value
        # Exact steps see nearly dependent columns, but in a wide table they would take far longer than the fit.
        is_final = descent.is_exact or descent.run.plan.shape.is_wide
        if (is_minimum or not has_moved) and (is_final or not descent.escalate()):
            raise InseparableError
