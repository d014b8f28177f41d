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
from separatrix._solvers.dual.state import (
    BETA,
    DIAGONAL,
    GRADIENT,
    LOWER,
    UPPER,
    Balance,
    Dual,
    balance,
    objective_terms,
)

_THINNEST_MARGIN = 3e-7  # Relative to the longest row in feature space. Rounding error hides a thinner one.
_CORRECTIONS = 4  # If single precision needs more, it is not converging.
_STALLS = 3


class Settings(NamedTuple):
    C: float  # May be infinite. It is 1 for the ν-SVM.
    nu: float | None
    tol: float
    most_steps: int
    polish: bool = False  # Whether to go on to rounding error.
    certify: bool = True  # If not, the certificate may be off by the error of single precision.


class Solution(NamedTuple):
    beta: Array
    intercept: float
    norm: float  # ‖w‖
    steps: int
    certificate: Certificate
    dual: Dual
    margin: float  # What the dual's β was divided by.

    def scores(self, chosen: Array) -> Array:
        """The decision values of some variables' examples, in the working precision. They may have no weight."""
        signs = np.where(chosen < self.dual.split, 1.0, -1.0)
        return np.asarray((signs - self.dual.table[GRADIENT, chosen]) / self.margin + self.intercept)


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


def solve(descent: Descent, weights: Array, settings: Settings, start: Array | None = None) -> Solution:
    """Solve with 0 ≤ α ≤ C × `weights`, from the feasible β `start` if there is one."""
    dual = _pose(descent, weights, settings)
    correction = Correction(descent, dual)
    if start is None and settings.nu is not None:
        start = _feasible_for_nu(weights, descent.split, settings.nu)
    if start is not None:
        support, dual.table[BETA] = np.flatnonzero(start), start
        dual.table[GRADIENT] -= descent.rows.product(descent.members[support], start[support], descent.members)
        correction.drift = product_rounding(descent.rows, dual, np.abs(start).sum())

    aim = min(settings.tol, 1e-12) if settings.polish else settings.tol
    # It is no use converging below the error of single precision before that has been corrected.
    rough_aim = max(aim, min(0.1, _typical_error(descent, dual)))
    target, steps, stalls, best = rough_aim, 0, 0, -math.inf
    verdict = _judge(dual, settings, descent.rows.convex)
    while True:
        exhausted = steps >= settings.most_steps or stalls >= _STALLS
        if exhausted or verdict.error <= target:
            while (settings.certify or rough_aim > aim) and correction.apply(verdict.state, verdict.mass):
                verdict = _judge(dual, settings, descent.rows.convex)
            if exhausted or verdict.error <= aim:
                return _solution(dual, verdict, settings, steps)
            target = aim
        if _needs_newton(descent, verdict.state, steps, stalls or correction.rounds > _CORRECTIONS):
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
        stalls, best = stalls + (not gained), max(best, objective)
        progress.report("Fitting", verdict.gap)


def _pose(descent: Descent, weights: Array, settings: Settings) -> Dual:
    table, split = np.zeros((5, len(weights))), descent.split
    descent.rows.diagonal.take(descent.members, out=table[DIAGONAL])
    table[GRADIENT, :split], table[GRADIENT, split:] = 1, -1
    if math.inf == settings.C:  # No α of a margin that can be resolved comes near this bound.
        costs = (weights > 0) * (100 * _most_mass(table))
    else:
        costs = settings.C * weights
    table[UPPER, :split], table[LOWER, split:] = costs[:split], -costs[split:]
    return Dual(table, split, settings.nu is not None)


def _most_mass(table: Array) -> float:
    """Σα of the thinnest hard margin, which is 1 / margin²."""
    return float(1 / (_THINNEST_MARGIN**2 * (np.abs(table[DIAGONAL]).max() or 1.0)))


def largest_nu(one_total: float, other_total: float) -> float:
    """Each class must supply half of Σα, which is ν times the weight of both."""
    return 2 * min(one_total, other_total) / (one_total + other_total)


def _feasible_for_nu(weights: Array, split: int, nu: float) -> Array:
    """Rows spread evenly through each class are filled to their bound, until it holds ν / 2 of the weight."""
    beta = np.empty(len(weights))
    for part, sign in (slice(split), 1), (slice(split, None), -1):
        order = np.argsort(np.arange(len(weights[part])) * 0.6180339887498949 % 1)
        bounds = weights[part][order]
        wanting = nu * weights.sum() / 2 - (bounds.cumsum() - bounds)
        slack = 1e-14 * weights.sum()
        beta[part][order] = sign * np.where(wanting >= bounds - slack, bounds, wanting * (wanting > slack))
    return beta


def _judge(dual: Dual, settings: Settings, convex: bool) -> _Verdict:
    state = balance(dual)
    mass, square, excess = objective_terms(dual, state.pivots)
    if not math.isfinite(square):
        raise ValueError("The kernel's values overflow. Scale the columns, or lower gamma, degree or C.")
    margin = 1 - (state.pivots[0] - state.pivots[1]) / 2
    if math.inf == settings.C:
        if mass - square / 2 > _most_mass(dual.table) / 2:
            raise ValueError(
                "The classes are not separable under this kernel, so there is no hard margin. Use a finite C."
            )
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
        return 100 + len(descent.members) // 10
    return max(20_000, 2 * len(descent.members), steps)


def _needs_newton(descent: Descent, state: Balance, steps: int, stuck: object) -> bool:
    """Whether SMO has stopped gaining, or has taken as long as Newton's method would."""
    if isinstance(descent, NewtonDecomposition) or not descent.rows.convex:
        return False
    count = len(descent.members)
    return bool(stuck) or steps * (60 + min(count, WORKING_SET) / 3) > newton_nanoseconds(count, state.free)


def _solution(dual: Dual, verdict: _Verdict, settings: Settings, steps: int) -> Solution:
    converged = verdict.error <= settings.tol
    if settings.nu is not None and steps < settings.most_steps and not verdict.error < 1:
        raise ValueError(f"With nu={settings.nu} the classes overlap too much to leave any margin. Raise nu.")
    margin = verdict.margin if verdict.margin > 0 else 1.0
    intercept = (verdict.state.pivots[0] + verdict.state.pivots[1]) / 2 / margin
    norm = math.sqrt(verdict.square) / margin if verdict.square > 0 else 0.0
    certificate = Certificate(verdict.primal, verdict.dual, verdict.gap, converged)
    return Solution(dual.table[BETA] / margin, intercept, norm, steps, certificate, dual, margin)
