"""What a dual point proves."""

import math
from typing import NamedTuple

from separatrix._runtime.compile import inlined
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

    @inlined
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

    def with_rounding(self, squares: float, tol: float) -> "Verdict":
        """Under a huge C, the rounding error of a decision value can exceed `tol` and yet not show in the gap.

        `squares` is `state.rounding_squares`.
        """
        noise = 1e-16 * math.sqrt(squares)
        return self._replace(error=max(self.error, noise / self.margin)) if noise > tol * self.margin > 0 else self

    @inlined
    def goal(self, target: float, by_class: bool) -> float:
        """The violation at which the error should be within `target`, or a step towards that."""
        violation, scaled = self.state.violation, target * self.margin if self.margin > 0 else 0.0
        if violation <= scaled:  # Only the gap is left, and it falls in proportion.
            share = 0.7 * target / self.error if self.error > target else 0.7
            return violation * (share if share > 0.01 else 0.01)
        is_gradual = by_class or scaled == 0
        return violation / 100 if is_gradual and violation / 100 > 0.95 * scaled else 0.95 * scaled


def judge(dual: Dual, settings: Settings, convex: bool) -> Verdict:
    """It is as true as the gradient is."""
    state = balance(dual)
    limit = most_mass(dual.table[DIAGONAL]) if math.isinf(settings.C) else math.inf
    return judge_sums(state, objective_terms(dual, state.pivots), limit, settings, convex)


def judge_sums(
    state: Balance, terms: tuple[float, float, float], mass_limit: float, settings: Settings, convex: bool
) -> Verdict:
    mass, square, _ = terms
    if not math.isfinite(square):
        raise overflow()
    if math.isinf(settings.C) and mass - square / 2 > mass_limit / 2:
        raise not_separable()
    return verdict_on(state, terms, math.isinf(settings.C), convex, settings.certify)


@inlined
def verdict_on(
    state: Balance, terms: tuple[float, float, float], is_hard: bool, convex: bool, certify: bool
) -> Verdict:
    mass, square, excess = terms
    margin, primal, bound = 1 - (state.pivots[0] - state.pivots[1]) / 2, math.inf, 0.0
    if is_hard:  # Dividing by the least functional margin makes the point feasible.
        above, below = state.tops[0] - state.pivots[0], state.pivots[1] - state.bottoms[1]
        margin = 1 - (above if above > below else below)
        primal, bound = square / 2 / (margin * margin) if margin > 0 else math.inf, mass - square / 2
    elif margin > 0:
        bound = mass / margin - square / 2 / (margin * margin)
        primal = bound + excess / (margin * margin)
    violation = state.violation / margin if margin > 0 else math.inf
    if not convex:
        return Verdict(state, margin, mass, square, primal, math.nan, math.nan, violation)
    gap = 1 - bound / primal if primal != 0 and bound / primal < 1 else 0.0
    return Verdict(state, margin, mass, square, primal, bound, gap, gap if certify and gap > violation else violation)
