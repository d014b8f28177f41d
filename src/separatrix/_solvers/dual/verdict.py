"""What a dual point proves."""

import math
from typing import NamedTuple

from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.problem import Settings, Solution, most_mass, not_separable, overflow
from separatrix._solvers.dual.state import BETA, DIAGONAL, Balance, Dual, balance, objective_terms


class Verdict(NamedTuple):
    """A dual point, as the ordinary SVM that it becomes when it is divided by `margin`."""

    state: Balance
    margin: float
    mass: float  # Σα
    square: float  # βKβ
    primal: float
    dual: float
    gap: float
    error: float  # What `tol` bounds.

    def scaling(self) -> tuple[float, float, float]:
        """What to divide β by, and the intercept and ‖w‖ that result."""
        margin = self.margin if self.margin > 0 else 1.0
        intercept = (self.state.pivots[0] + self.state.pivots[1]) / 2 / margin
        return margin, intercept, math.sqrt(self.square) / margin if self.square > 0 else 0.0

    def certificate(self, tol: float) -> Certificate:
        return Certificate(self.primal, self.dual, self.gap, self.error <= tol)

    def solution(self, dual: Dual, steps: int, tol: float) -> Solution:
        margin, intercept, norm = self.scaling()
        return Solution(dual.table[BETA] / margin, intercept, norm, steps, self.certificate(tol), dual, margin)

    def goal(self, target: float, *, by_class: bool = False) -> float:
        """The violation at which the error should be within `target`, or a step towards that."""
        violation, scaled = self.state.violation, target * max(self.margin, 0)
        if violation <= scaled:  # Only the gap is left, and it falls in proportion.
            return violation * max(0.01, min(0.7, 0.7 * target / (self.error or 1)))
        return max(0.95 * scaled, violation / 100 if by_class or not scaled else 0.0)


def judge(dual: Dual, settings: Settings, convex: bool) -> Verdict:
    """It is as true as the gradient is."""
    state = balance(dual)
    limit = most_mass(dual.table[DIAGONAL]) if math.isinf(settings.C) else math.inf
    return judge_sums(state, objective_terms(dual, state.pivots), limit, settings, convex)


def judge_sums(
    state: Balance, terms: tuple[float, float, float], mass_limit: float, settings: Settings, convex: bool
) -> Verdict:
    mass, square, excess = terms
    if not math.isfinite(square):
        raise overflow()
    margin = 1 - (state.pivots[0] - state.pivots[1]) / 2
    if math.isinf(settings.C):
        if mass - square / 2 > mass_limit / 2:
            raise not_separable()
        # Dividing by the least functional margin makes the point feasible.
        margin = 1 - max(state.tops[0] - state.pivots[0], state.pivots[1] - state.bottoms[1])
        primal, bound = square / 2 / margin**2 if margin > 0 else math.inf, mass - square / 2
    elif margin > 0:
        bound = mass / margin - square / 2 / margin**2
        primal = bound + excess / margin**2
    else:
        primal, bound = math.inf, 0.0
    violation = state.violation / margin if margin > 0 else math.inf
    if not convex:
        return Verdict(state, margin, mass, square, primal, math.nan, math.nan, violation)
    gap = max(0.0, 1 - bound / primal) if primal else 0.0
    return Verdict(state, margin, mass, square, primal, bound, gap, max(violation, gap * settings.certify))
