"""What a dual point proves."""

import math
from typing import NamedTuple

from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.problem import Settings, Solution, most_mass, not_separable
from separatrix._solvers.dual.state import BETA, Balance, Dual, balance, objective_terms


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

    def solution(self, dual: Dual, steps: int, tol: float) -> Solution:
        margin = self.margin if self.margin > 0 else 1.0
        intercept = (self.state.pivots[0] + self.state.pivots[1]) / 2 / margin
        norm = math.sqrt(self.square) / margin if self.square > 0 else 0.0
        certificate = Certificate(self.primal, self.dual, self.gap, self.error <= tol)
        return Solution(dual.table[BETA] / margin, intercept, norm, steps, certificate, dual, margin)


def judge(dual: Dual, settings: Settings, convex: bool) -> Verdict:
    """It is as true as the gradient is."""
    state = balance(dual)
    mass, square, excess = objective_terms(dual, state.pivots)
    if not math.isfinite(square):
        raise ValueError("The kernel's values overflow. Scale the columns, or lower gamma, degree or C.")
    margin = 1 - (state.pivots[0] - state.pivots[1]) / 2
    if math.isinf(settings.C):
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
    violation = state.violation / margin if margin > 0 else math.inf
    if not convex:
        return Verdict(state, margin, mass, square, primal, math.nan, math.nan, violation)
    gap = max(0.0, 1 - bound / primal) if primal else 0.0
    return Verdict(state, margin, mass, square, primal, bound, gap, max(violation, gap * settings.certify))
