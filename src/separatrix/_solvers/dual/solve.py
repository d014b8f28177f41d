"""The support vector machine of one pair of classes, solved and certified."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._runtime import progress
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.correction import Correction
from separatrix._solvers.dual.decomposition import WORKING_SET, product_rounding
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.newton import NewtonDecomposition, newton_nanoseconds
from separatrix._solvers.dual.problem import Settings, Solution, feasible_point, most_mass, not_separable, pose
from separatrix._solvers.dual.state import (
    BETA,
    DIAGONAL,
    GRADIENT,
    UPPER,
    Balance,
    Dual,
    balance,
    objective_terms,
)

_CORRECTIONS = 4  # If single precision needs more, it is not converging.
_STALLS = 5


class _Verdict(NamedTuple):
    """A dual point, as the ordinary SVM that it becomes when it is divided by `margin`."""

    state: Balance
    margin: float
    mass: float  # Σα
    square: float  # βKβ
    primal: float
    dual: float
    gap: float

    @property
    def error(self) -> float:
        """What `tol` bounds."""
        violation = self.state.violation / self.margin if self.margin > 0 else math.inf
        return violation if math.isnan(self.gap) else max(violation, self.gap)


def solve(descent: Descent, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
    """Solve with 0 ≤ α ≤ C × `weights`. `start` may be the solution under other weights or another C."""
    dual = pose(descent.rows.diagonal.take(descent.members), descent.split, weights, settings)
    if start is None and settings.nu is None:
        return finish(descent, dual, Correction(descent, dual), settings)
    beta = feasible_point(dual, settings, start and start.dual)
    if (
        start is not None
        and not settings.certify
        and np.count_nonzero(beta - start.dual.table[BETA]) < np.count_nonzero(beta)
    ):
        dual.table[[GRADIENT, BETA]] = start.dual.table[[GRADIENT, BETA]]
    descent.move(dual, beta)
    return finish(
        descent, dual, Correction(descent, dual, product_rounding(descent.rows, dual, np.abs(beta).sum())), settings
    )


def finish(descent: Descent, dual: Dual, correction: Correction, settings: Settings, steps: int = 0) -> Solution:
    """Descend from a feasible point until its certificate is within the tolerance."""
    aim = min(settings.tol, 1e-12) if settings.polish else settings.tol
    # It is no use converging below the error of single precision before that has been corrected.
    rough_aim = max(aim, min(0.1, _typical_error(descent, dual)))
    target, stalls, best = rough_aim, 0, -math.inf
    verdict = _judge(dual, settings, descent.rows.convex)
    while True:
        exhausted = steps >= settings.most_steps or stalls >= _STALLS
        if exhausted or verdict.error <= target:
            while (settings.certify or rough_aim > aim) and correction.apply(verdict.state, verdict.mass):
                verdict = _judge(dual, settings, descent.rows.convex)
            if exhausted or verdict.error <= aim:
                return _solution(dual, verdict, settings, steps)
            target = aim
        if _needs_newton(descent, verdict, steps, stuck=stalls > 0 or correction.rounds > _CORRECTIONS):
            rows = descent.rows.precise
            descent = NewtonDecomposition(rows, descent.members, descent.split, descent.memory, verdict.state.free)
            stalls = 0
            while correction.apply(verdict.state, math.inf):
                verdict = _judge(dual, settings, descent.rows.convex)
        allowance = min(settings.most_steps - steps, _allowance(descent, steps))
        run = descent.improve(dual, verdict.state, _goal(verdict, target, dual), allowance)
        steps, correction.drift = steps + run.steps, correction.drift + run.drift
        previous, verdict = verdict, _judge(dual, settings, descent.rows.convex)
        objective = verdict.mass * (settings.nu is None) - verdict.square / 2
        gained = objective > best + 1e-13 * abs(objective) or verdict.state.violation < previous.state.violation / 2
        if settings.nu is not None and descent.rows is descent.rows.precise and _is_zero(dual, verdict, descent):
            raise _no_margin(settings)
        stalls, best = stalls + (not gained), max(best, objective)
        progress.report("Fitting", verdict.gap)


def _judge(dual: Dual, settings: Settings, convex: bool) -> _Verdict:
    state = balance(dual)
    mass, square, excess = objective_terms(dual, state.pivots)
    if not math.isfinite(square):
        raise ValueError("The kernel's values overflow. Scale the columns, or lower gamma, degree or C.")
    margin = 1 - (state.pivots[0] - state.pivots[1]) / 2
    if math.inf == settings.C:
        if mass - square / 2 > most_mass(dual.table) / 2:
            raise not_separable()
        # Dividing by the least functional margin makes the point feasible.
        margin = 1 - max(state.tops[0] - state.pivots[0], state.pivots[1] - state.bottoms[1])
        primal, bound = square / 2 / margin**2 if margin > 0 else math.inf, mass - square / 2
    elif margin > 0:
        bound = mass / margin - square / 2 / margin**2
        primal = bound + excess / margin**2
    else:
        primal, bound = math.inf, 0.0
    gap = max(0.0, 1 - bound / primal) if primal else 0.0
    return _Verdict(state, margin, mass, square, primal, *((bound, gap) if convex else (math.nan, math.nan)))


def _goal(verdict: _Verdict, target: float, dual: Dual) -> float:
    """The violation at which the error should be within `target`, or a step towards that."""
    violation, scaled = verdict.state.violation, target * max(verdict.margin, 0)
    if violation <= scaled:  # Only the gap is left, and it falls in proportion.
        return violation * max(0.01, min(0.7, 0.7 * target / verdict.error))
    return max(0.95 * scaled, violation / 100 if dual.by_class or not scaled else 0.0)


def _typical_error(descent: Descent, dual: Dual) -> float:
    """Errors in single precision add up like a random walk."""
    if descent.rows is descent.rows.precise:
        return 0.0
    return 5e-7 * float(dual.table[UPPER, 0] * dual.table[DIAGONAL, 0]) * math.sqrt(len(descent.members))


def _allowance(descent: Descent, steps: int) -> int:
    """The steps to take before looking again at whether the method suits the problem."""
    if isinstance(descent, NewtonDecomposition):
        return 8 if len(descent.members) <= descent.size else 100
    return max(20_000, 2 * len(descent.members), steps)


def _needs_newton(descent: Descent, verdict: _Verdict, steps: int, *, stuck: bool) -> bool:
    """Whether SMO has stopped gaining, or has taken as long as Newton's method would for the same progress."""
    if isinstance(descent, NewtonDecomposition) or not descent.rows.convex:
        return False
    count = len(descent.members)
    spent = steps * (60 + min(count, WORKING_SET) / 3)
    return stuck or spent > max(0.1, 1 - verdict.gap) * newton_nanoseconds(count, verdict.state.free)


def _is_zero(dual: Dual, verdict: _Verdict, descent: Descent) -> bool:
    """Whether w has vanished into rounding error."""
    noise = 1e-14 * dual.table[DIAGONAL].max() * np.square(dual.table[BETA]).sum()
    return bool(descent.rows.convex and verdict.square <= noise)


def _no_margin(settings: Settings) -> ValueError:
    return ValueError(f"With nu={settings.nu} the classes overlap too much to leave any margin. Raise nu.")


def _solution(dual: Dual, verdict: _Verdict, settings: Settings, steps: int) -> Solution:
    converged = verdict.error <= settings.tol
    if settings.nu is not None and steps < settings.most_steps and not verdict.error < 1:
        raise _no_margin(settings)
    margin = verdict.margin if verdict.margin > 0 else 1.0
    intercept = (verdict.state.pivots[0] + verdict.state.pivots[1]) / 2 / margin
    norm = math.sqrt(verdict.square) / margin if verdict.square > 0 else 0.0
    certificate = Certificate(verdict.primal, verdict.dual, verdict.gap, converged)
    return Solution(dual.table[BETA] / margin, intercept, norm, steps, certificate, dual, margin)
