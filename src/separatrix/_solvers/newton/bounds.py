"""Lower bounds on the optimum, from the slopes that the rows remember. docs/certificates.md derives them.

The slopes are a dual point, and the duality gap is a sum of Fenchel-Young gaps: one for each row, and one for the
penalty. The free intercepts ask that the slopes sum to zero, and a pure L1 penalty that their gradient stay within
its strength. Shrinking slopes keeps them in the domain of any loss's conjugate, so each class gets a factor of at
most 1 that meets those constraints.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import NO_WIDTH
from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.problem import Point, Problem
from separatrix._solvers.newton.steps.exact import EPSILON, RESOLUTION

_UNBALANCED = 1e-12  # Of a class's slopes. A larger sum than this is not rounding error.


class Bound(NamedTuple):
    primal: float
    excess: float  # The primal value less the dual one.
    class_factors: Array

    @property
    def gap(self) -> float:
        return self.excess / self.primal if self.excess < self.primal else float(self.primal > 0)

    def certificate(self, tol: float) -> Certificate:
        return Certificate(self.primal, self.primal * (1 - self.gap), self.gap, self.gap <= tol)


class Rounding(NamedTuple):
    """How a bound treats the rounding error of the gradient, which for nanosecond timestamps would swamp it.

    The gradient may be moved by `share` × Σ |slope| |x|. It is then exact for a table whose values differ from the
    user's by that share at most.
    """

    share: float
    is_compensated: bool = False
    is_always_used: bool = False  # Else it is used only where the columns' typical sizes say that it matters.


PLAIN_ROUNDING = Rounding(2 * EPSILON)
# After a correction by an exact Newton step, what is left of the gradient lies along dependent columns, or is noise.
CORRECTED_SHARE = 8 * RESOLUTION


def balancing_factors(problem: Problem) -> Array:
    """Factors in [0, 1] for the classes' slopes that make the slopes of each score sum to zero."""
    slopes = problem.rows.class_slopes()
    if not problem.rows.has_intercept:
        return np.ones(len(slopes))
    if len(slopes) == 2:
        masses = abs(slopes.item(0)), abs(slopes.item(1))
        return np.array([min(masses) / mass if mass > 0 else 1.0 for mass in masses])
    # The lines are the rates of a Markov chain, and the factors its stationary distribution.
    masses = np.abs(slopes).sum(axis=0)
    rates = (slopes / np.where(masses > 0, masses, 1)).T
    factors = np.maximum(1 - np.linalg.lstsq(rates, rates.sum(axis=1), rcond=_UNBALANCED)[0], 0)
    is_balanced = factors.max() > 1e-3 and np.abs(rates @ factors).max() < _UNBALANCED
    return factors / factors.max() if is_balanced else np.zeros(len(slopes))


def duality_bound(
    problem: Problem, point: Point, factors: Array, tol: float, rounding: Rounding, correction: float = 0.0
) -> Bound:
    """`point.loss` must be that of `problem.loss`. `correction` is Σ change² / h, if the slopes were corrected."""
    dual_gradient = -problem.rows.scaled_gradient(factors, rounding.is_compensated)[:, :-1]
    w = point.coef[:, :-1]
    factor, excess = problem.penalty.slack(w, dual_gradient)
    is_open = not excess + (1 - factor) * point.loss <= 0.1 * tol * point.value
    if is_open and (rounding.is_always_used or _is_rounding_felt(problem, point)):
        errors = rounding.share * problem.rows.gradient_magnitudes()[:, :-1]
        nearest = problem.penalty.nearest_subgradient(w, dual_gradient)
        moved = np.clip(nearest, dual_gradient - errors, dual_gradient + errors)
        factor, excess = problem.penalty.slack(w, moved)
        if not rounding.is_compensated:  # The rounding error of the objective itself.
            excess += EPSILON / rounding.share * inner(errors, np.abs(w))
    factors = factor * factors
    if problem.loss.properties.is_piecewise:
        excess += piecewise_excess(problem, point.loss, factors)
    else:
        excess += (math.sqrt(shrinking_excess(problem, point, float(factors.min()), tol)) + math.sqrt(correction)) ** 2
    return Bound(point.value, math.inf if math.isnan(excess) else excess, factors)


def piecewise_excess(problem: Problem, loss: float, factors: Array | None) -> float:
    """The rows' Fenchel-Young gaps for a loss of the hinge family, whose conjugate is known."""
    sums = problem.rows.conjugate_sums(factors)
    excess = loss - sums.residuals + problem.loss.epsilon * sums.magnitudes
    return max(excess + (0.5 * problem.loss.width * sums.squares if problem.loss.width > NO_WIDTH else 0.0), 0.0)


def shrinking_excess(problem: Problem, point: Point, factor: float, tol: float) -> float:
    """Bounds the rows' Fenchel-Young gaps once each slope has been multiplied by between `factor` and 1.

    A row's gap is 0 at its own slope and equals its loss at slope 0, so by convexity it is at most (1 - factor)
    times its loss. Every convex likelihood here has a log-concave slope, so its curvature shrinks no faster than the
    slope does, and the gap is also at most (1 - factor)² slope² / curvature. That takes a pass, so it is used only
    where it matters.
    """
    excess = (1 - factor) * point.loss
    if excess <= 0.1 * tol * point.value or factor < 0.9:
        return excess
    return min(excess, (1 - factor) ** 2 * problem.rows.pearson_statistic())


def guess_excess(problem: Problem, point: Point) -> float:
    """About what the gradient adds to a bound's excess, without a pass over the rows."""
    penalty, w = problem.penalty, point.coef[:, :-1]
    dual_gradient = penalty.ridge * w - problem.centred(point.gradient)[:, :-1]
    if _is_rounding_felt(problem, point):
        errors = PLAIN_ROUNDING.share * point.loss * problem.rows.sizes
        nearest = penalty.nearest_subgradient(w, dual_gradient)
        dual_gradient = np.clip(nearest, dual_gradient - errors, dual_gradient + errors)
    if not penalty.is_uniform:
        dual_gradient[:, penalty.free_columns] = 0
    factor, excess = penalty.slack(w, dual_gradient)
    is_first_order = problem.loss.properties.is_piecewise
    return excess + (1 - factor) * point.loss * (1 if is_first_order else min(1, 100 * (1 - factor)))


def _is_rounding_felt(problem: Problem, point: Point) -> bool:
    """Whether the gradient's rounding error may be large enough to change a bound."""
    sizes, penalty = problem.rows.sizes, problem.penalty
    noise = PLAIN_ROUNDING.share * point.loss * sizes.item(sizes.argmax())
    return noise > 1e-12 * penalty.l1 and noise * noise > 1e-16 * penalty.l2 * point.value
