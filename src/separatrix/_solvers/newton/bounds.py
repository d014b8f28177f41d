"""Lower bounds on the optimum, from the slopes that the rows remember. docs/certificates.md derives them.

The slopes are a dual point, and the duality gap is a sum of Fenchel-Young gaps: one for each row, and one for the
penalty. The free intercepts ask that the slopes sum to zero, and a pure L1 penalty that their gradient stay within
its strength. Shrinking slopes keeps them in the domain of any loss's conjugate, so each class gets a factor of at
most 1 that meets those constraints.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.problem import Point, Problem, about_mean
from separatrix._solvers.newton.steps.exact import EPSILON, RESOLUTION, QuadraticModel

# The rounding error of a gradient, relative to Σ |slope| |x|. After a correction it includes what is left along
# dependent columns.
_ROUNDING = 2 * EPSILON
_CORRECTED_ROUNDING = 8 * RESOLUTION
_UNBALANCED = 1e-12  # Of a class's slopes. A larger sum than this is not rounding error.
_VANISHED = 1e-3  # Factors that are all smaller are rounding error, not a stationary distribution.
_NOT_WORTH_A_PASS = 0.1  # Of the allowed gap. A smaller term is not made tighter.
_LEAST_SECOND_ORDER_FACTOR = 0.9  # Slopes that shrink further leave the gap open whatever the bound.
_TYPICAL_PEARSON = 100  # Pearson's statistic seldom exceeds so many times the loss.
# Less rounding error than this changes a relative gap by less than any useful tolerance.
_FELT_BY_LASSO = 1e-12
_FELT_BY_RIDGE = 1e-16


class Bound(NamedTuple):
    primal: float
    excess: float  # The primal value less the dual one.
    class_factors: Array

    @property
    def gap(self) -> float:
        return self.excess / self.primal if self.excess < self.primal else float(self.primal > 0)

    def certificate(self, tol: float) -> Certificate:
        return Certificate(self.primal, self.primal * (1 - self.gap), self.gap, self.gap <= tol)


class Correction(NamedTuple):
    """What a bound must know of slopes that a Newton step of this model has moved."""

    model: QuadraticModel
    distance: float  # √(Σ change² / h)
    is_compensated: bool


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
    shortfalls = lstsq(rates, rates.sum(axis=1), _UNBALANCED, check_finite=False, lapack_driver="gelsy")[0]
    factors = np.maximum(1 - shortfalls, 0)
    is_balanced = factors.max() > _VANISHED and np.abs(rates @ factors).max() < _UNBALANCED
    return factors / factors.max() if is_balanced else np.zeros(len(slopes))


def duality_bound(
    problem: Problem, point: Point, factors: Array, tol: float, correction: Correction | None = None
) -> Bound:
    """`point.loss` must be that of `problem.loss`."""
    is_compensated = correction is not None and correction.is_compensated
    dual_gradient = -problem.rows.scaled_gradient(factors, is_compensated)[:, :-1]
    if is_compensated:  # Each row's slopes sum to zero over the classes, but for their rounding.
        dual_gradient = about_mean(dual_gradient)
    slack = problem.penalty.slack(point.coef[:, :-1], dual_gradient)
    bound = _bound_with_slack(problem, point, factors, slack, tol, correction)

    def cost(candidate: tuple[float, float]) -> float:
        return candidate[1] + (1 - candidate[0]) * point.loss

    if bound.gap <= tol or cost(slack) <= _NOT_WORTH_A_PASS * tol * point.value:
        return bound
    if not ((correction is not None and correction.model.moves_columns) or _is_rounding_felt(problem, point)):
        return bound
    tighter = _slack_within_rounding(problem, point.coef[:, :-1], dual_gradient, correction)
    return (
        _bound_with_slack(problem, point, factors, tighter, tol, correction) if cost(tighter) < cost(slack) else bound
    )


def _bound_with_slack(
    problem: Problem,
    point: Point,
    factors: Array,
    slack: tuple[float, float],
    tol: float,
    correction: Correction | None,
) -> Bound:
    """`slack` is the factor by which the penalty shrinks all slopes, and its own share of the gap."""
    factor, excess = slack
    factors = factor * factors
    if problem.loss.properties.is_piecewise:
        excess += piecewise_excess(problem, point.loss, factors)
    else:
        shrinking = shrinking_excess(problem, point, float(factors.min()), tol)
        excess += shrinking if correction is None else (math.sqrt(shrinking) + correction.distance) ** 2
    return Bound(point.value, math.inf if math.isnan(excess) else excess, factors)


def _slack_within_rounding(
    problem: Problem, w: Array, dual_gradient: Array, correction: Correction | None
) -> tuple[float, float]:
    """`Penalty.slack`, once the gradient has been moved within its rounding error, plus a charge for that move.

    Otherwise the mere rounding of a column of nanosecond timestamps would swamp the bound. The moved gradient is exact
    for a table whose values differ from the user's in their last digit.
    """
    magnitudes = problem.rows.gradient_magnitudes()[:, :-1]
    is_corrected = np.zeros(w.shape, bool) if correction is None else correction.model.columns
    errors = np.where(is_corrected, _CORRECTED_ROUNDING, _ROUNDING) * magnitudes
    nearest = problem.penalty.nearest_subgradient(w, dual_gradient)
    moved = np.clip(nearest, dual_gradient - errors, dual_gradient + errors)
    factor, excess = problem.penalty.slack(w, moved)
    if correction is not None:
        excess += correction.model.worth(moved - dual_gradient, w)
        magnitudes = magnitudes * ~(is_corrected & correction.is_compensated)
    return factor, excess + _ROUNDING * inner(magnitudes, np.abs(w))


def piecewise_excess(problem: Problem, loss: float, factors: Array | None) -> float:
    """The rows' Fenchel-Young gaps for a loss of the hinge family, whose conjugate is known."""
    return max(loss - problem.rows.dual_terms(problem.loss, factors), 0.0)


def shrinking_excess(problem: Problem, point: Point, factor: float, tol: float) -> float:
    """Bounds the rows' Fenchel-Young gaps once each slope has been multiplied by between `factor` and 1.

    A row's gap is 0 at its own slope and equals its loss at slope 0, so by convexity it is at most (1 - factor)
    times its loss. Every convex likelihood here has a log-concave slope, so its curvature shrinks no faster than the
    slope does, and the gap is also at most (1 - factor)² slope² / curvature. That takes a pass, so it is used only
    where it matters.
    """
    excess = (1 - factor) * point.loss
    if excess <= _NOT_WORTH_A_PASS * tol * point.value or factor < _LEAST_SECOND_ORDER_FACTOR:
        return excess
    return min(excess, (1 - factor) ** 2 * problem.rows.pearson_statistic())


def guess_excess(problem: Problem, point: Point) -> float:
    """About what the gradient adds to a bound's excess, without a pass over the rows."""
    penalty = problem.penalty
    w = point.coef[:, :-1]
    dual_gradient = penalty.ridge * w - problem.centred(point.gradient)[:, :-1]
    if _is_rounding_felt(problem, point):
        errors = _ROUNDING * point.loss * problem.rows.sizes
        nearest = penalty.nearest_subgradient(w, dual_gradient)
        dual_gradient = np.clip(nearest, dual_gradient - errors, dual_gradient + errors)
    if not penalty.is_uniform:
        dual_gradient[:, penalty.free_columns] = 0
    factor, excess = penalty.slack(w, dual_gradient)
    is_first_order = problem.loss.properties.is_piecewise
    return excess + (1 - factor) * point.loss * (1 if is_first_order else min(1, _TYPICAL_PEARSON * (1 - factor)))


def _is_rounding_felt(problem: Problem, point: Point) -> bool:
    """Whether the gradient's rounding error may be large enough to change a bound."""
    sizes = problem.rows.sizes
    penalty = problem.penalty
    noise = _ROUNDING * point.loss * sizes.item(sizes.argmax())
    return noise > _FELT_BY_LASSO * penalty.l1 and noise * noise > _FELT_BY_RIDGE * penalty.l2 * point.value
