"""The one iteration of the engine: propose a step, find its length, take it."""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.bounds import guess_excess
from separatrix._solvers.newton.problem import Budget, Point, Problem
from separatrix._solvers.newton.proximal import ProximalNewton
from separatrix._solvers.newton.quasi_newton import QuasiNewton

_PATIENCE = 12  # Steps without any sign of progress, after which only rounding error is left.
_CRAWL = 100  # Steps.
_NOISE = 1e-13


class Descent:
    """A sequence of ever better points. The caller decides when to stop.

    The rows always remember the slopes and curvature of `point`.
    """

    def __init__(self, problem: Problem, coef: Array, budget: Budget) -> None:
        self.budget = budget
        self._stepper = ProximalNewton(problem) if problem.penalty.l1 else QuasiNewton(problem)
        self.restart(problem, coef)

    def restart(self, problem: Problem, coef: Array) -> None:
        self.problem, self.point = problem, problem.evaluate_finite(coef)
        self._stepper.restart(problem)
        self._proposal: tuple[Array, float] | None = None
        self._least_value, self._least_decrement, self._idle = self.point.value, math.inf, 0
        self._last_decrement, self._milestone, self._slow_steps = 0.0, math.inf, 0

    def decrement(self) -> float:
        """About twice the distance of the objective from its minimum."""
        return self._propose()[1]

    def guess_gap(self) -> float:
        """About the relative gap that a proof would find. After a long step, a cheaper guess is enough."""
        if self._last_decrement > 0.05 * self.point.value > 0:
            return min(self._last_decrement / self.point.value, 1.0)
        return guess_excess(self.problem, self.point) / self.point.value

    def _propose(self) -> tuple[Array, float]:
        if self._proposal is None:
            self._proposal = self._stepper.propose(self.point)
        return self._proposal

    def run(self, tolerance: float) -> None:
        """Descend until the decrement is below this share of the objective."""
        while self.decrement() > tolerance * self.point.value and self.advance():
            pass

    def advance(self) -> bool:
        """Take a step, unless the budget is spent or rounding error is all that is left."""
        check_cancelled()
        if self.budget.is_spent or self._idle >= _PATIENCE:
            return False
        step, decrement = self._propose()
        if not 0 < decrement < math.inf or self._is_crawling(decrement):
            return False
        self.take(step, decrement)
        progress = self.point.value < self._least_value * (1 - _NOISE) or decrement < self._least_decrement / 2
        self._least_value = min(self._least_value, self.point.value)
        self._least_decrement = decrement if progress else self._least_decrement
        self._idle = 0 if progress else self._idle + 1
        return True

    def _is_crawling(self, decrement: float) -> bool:
        """Whether maximum likelihood has long failed to halve a small decrement.

        Columns that are dependent to some nine digits leave a slope whose curvature is lost in the Hessian's
        rounding error. Following it would take millions of steps.
        """
        is_likelihood = not (any(self.problem.penalty) or self.problem.is_hinge)
        if not (is_likelihood and self._milestone < min(2 * decrement, 1e-4 * self.point.value)):
            self._milestone, self._slow_steps = min(self._milestone, decrement), 0
            return False
        self._slow_steps += 1
        return self._slow_steps % _CRAWL == 0

    def take(self, step: Array, decrement: float) -> None:
        """Move along a step whose slope is `-decrement`."""
        old, length = self.point, 1.0
        new = self.problem.evaluate(old.coef + step)
        left = 1 - inner(new.gradient - old.gradient, step) / decrement  # 0 if the length is just right.
        is_short = left > (0.3 if decrement > 0.01 * old.value else 0.8) and not self.problem.penalty.l1
        # Near the optimum, rounding error can exceed the decrease, and only the slope is to be trusted.
        is_lower = new.value <= old.value or (decrement < 1e-8 * old.value and new.value < math.inf)
        if is_short or not (left > -0.7 and is_lower):
            length = _line_search(self.problem, old, step, decrement, new, -left * decrement)
            if length != 1:
                new = self.problem.evaluate(old.coef + length * step)
        self._stepper.learn(old, new, length)
        self.point, self._proposal, self._last_decrement = new, None, decrement
        self.budget.used += 1


def _line_search(problem: Problem, old: Point, step: Array, decrement: float, trial: Point, slope: float) -> float:
    """The length at which the slope nearly vanishes. Scores are linear in it, so X is not read again.

    The L1 penalty is replaced by its chord, which lies above it as far as the full step and no farther.
    """
    penalty, w, change = problem.penalty, old.coef[:, :-1], step[:, :-1]
    chord = penalty.l1 * float((np.abs(w + change) - np.abs(w)).sum()) if penalty.l1 else 0.0
    base, bend = chord + penalty.l2 * inner(w, change), penalty.l2 * inner(change, change)
    longest = 1.0 if penalty.l1 else 1e6 if penalty.l2 else 4.0  # Without a penalty there may be no minimum.
    low, at_low, high, at_high = 0.0, -decrement, math.inf, math.inf
    length, value = 1.0, trial.value
    for attempt in range(60):
        is_lower = value <= old.value * (1 + _NOISE) or (problem.is_convex and slope <= 0 and value < math.inf)
        if is_lower and abs(slope) <= 0.1 * decrement:
            return length
        if is_lower and slope < 0:
            low, at_low = length, slope
        else:
            high, at_high = length, slope if 0 < slope < math.inf else math.inf
        if low >= longest or high < 1.02 * low:
            break
        if high == math.inf:
            length = min(2 * length if attempt < 3 else 8 * length, longest)
        elif attempt % 2 or at_high == math.inf:  # Secant steps alone crawl where the slope has a kink.
            length = math.sqrt(low * high) if low else high / 10
        else:
            length = max(low + (high - low) * at_low / (at_low - at_high), 1e-4 * high)
        loss, slope = problem.rows.between(problem.loss, length)
        value = loss + old.value - old.loss + length * (base + 0.5 * length * bend)
        slope += base + length * bend
    return low
