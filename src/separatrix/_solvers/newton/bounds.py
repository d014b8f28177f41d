"""Lower bounds on the optimum, from the slopes that the rows remember.

The slopes are a dual point, but the free intercepts ask that they sum to zero, and a pure L1 penalty
that their gradient stay within its strength. Shrinking slopes keeps them in the domain of any loss's
conjugate, so each class gets a factor of at most 1 that meets those constraints.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import NO_WIDTH
from separatrix._math.penalty import inner
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.problem import Point, Problem

_ROUNDING = 1e-14  # Of a sum, relative to the sum of its terms' magnitudes.


class Bound(NamedTuple):
    primal: float
    excess: float  # The primal value less the dual one.
    class_factors: Array

    @property
    def gap(self) -> float:
        return self.excess / self.primal if self.excess < self.primal else float(self.primal > 0)

    def certificate(self, tol: float) -> Certificate:
        return Certificate(self.primal, self.primal * (1 - self.gap), self.gap, self.gap <= tol)


def balancing_factors(problem: Problem, slopes: Array) -> Array:
    """Factors in [0, 1] for the lines of `class_slopes` that make each of its columns sum to zero."""
    if not problem.rows.has_intercept:
        return np.ones(len(slopes))
    if len(slopes) == 2:
        masses = abs(slopes.item(0)), abs(slopes.item(1))
        return np.array([min(masses) / mass if mass > 0 else 1.0 for mass in masses])
    # The lines are the rates of a Markov chain, and the factors its stationary distribution.
    masses = np.abs(slopes).sum(axis=0)
    rates = (slopes / np.where(masses > 0, masses, 1)).T
    factors = np.maximum(1 - np.linalg.lstsq(rates, rates.sum(axis=1), rcond=1e-12)[0], 0)
    is_balanced = factors.max() > 1e-3 and np.abs(rates @ factors).max() < 1e-12
    return factors / factors.max() if is_balanced else np.zeros(len(slopes))


def shrinking_excess(problem: Problem, point: Point, factor: float, tol: float) -> float:
    """Bounds the rows' Fenchel-Young gaps once each slope has been multiplied by between `factor` and 1.

    A row's gap is 0 at its own slope and equals its loss at slope 0, so by convexity it is at most
    (1 - factor) times its loss. Every convex likelihood here has a log-concave slope, so its curvature shrinks
    no faster than the slope does, and the gap is also at most (1 - factor)² slope² / curvature. That takes a
    pass, so it is used only where it matters.
    """
    excess = (1 - factor) * point.loss
    if excess <= 0.1 * tol * point.value or factor < 0.9:
        return excess
    return min(excess, (1 - factor) ** 2 * problem.rows.pearson_statistic())


def likelihood_bound(problem: Problem, point: Point, factors: Array, mass: float, shrinking: float) -> Bound:
    """It needs no conjugate of the loss. `shrinking` is the `shrinking_excess` of the factors."""
    pull = -problem.rows.scaled_gradient(factors)[:, :-1]
    shrink, excess = _penalty_excess(problem, point.coef[:, :-1], pull, mass, point.value)
    if shrink < 1:
        shrinking = shrinking_excess(problem, point, shrink * float(factors.min()), 0.0)
    return Bound(point.value, excess + shrinking, factors)


def hinge_bound(problem: Problem, coef: Array, primal: float) -> Bound:
    """For the hinge family, whose dual objective is Σ α - width Σ α² / 2 less the penalty's conjugate."""
    rows, w = problem.rows, coef[:, :-1]
    slopes = rows.class_slopes()
    factors = balancing_factors(problem, slopes)
    pull = -rows.scaled_gradient(factors)[:, :-1]
    shrink, excess = _penalty_excess(problem, w, pull, float(np.abs(slopes).sum()), primal)
    conjugate = excess - problem.penalty.value(w) + shrink * inner(w, pull)
    dual = hinge_dual_terms(problem, slopes, shrink * factors) - conjugate
    return Bound(primal, max(primal - dual, excess), shrink * factors)


def hinge_dual_terms(problem: Problem, slopes: Array, factors: Array) -> float:
    """Σ α - width Σ α² / 2, given `class_slopes`."""
    total = float(factors @ np.abs(slopes[:, 0] if len(slopes) == 2 else slopes.diagonal()))
    if problem.loss.width > NO_WIDTH:
        total -= 0.5 * problem.loss.width * float(factors**2 @ problem.rows.class_squares())
    return total


def guess_excess(problem: Problem, point: Point) -> float:
    """About what the gradient adds to a bound's excess, without a pass over the rows."""
    w = point.coef[:, :-1]
    pull = problem.penalty.l2 * w - problem.centred(point.gradient)[:, :-1]
    shrink, excess = _penalty_excess(problem, w, pull, point.loss, point.value)
    return excess + (1 - shrink) * point.loss * (1 if problem.is_hinge else min(1, 100 * (1 - shrink)))


def _penalty_excess(problem: Problem, w: Array, pull: Array, mass: float, primal: float) -> tuple[float, float]:
    """`Penalty.slack`, except that what lies within the rounding error of `pull` is charged to first order.

    Otherwise the mere rounding of a column of, say, nanosecond timestamps would swamp the bound.
    """
    (l1, l2), unit, charge = problem.penalty, _ROUNDING * mass, 0.0
    noise = unit * problem.rows.sizes.item(problem.rows.sizes.argmax())
    if noise > 1e-11 * l1 and noise * noise > 1e-14 * l2 * primal:
        balanced = l2 * w + np.where(w == 0, np.clip(pull, -l1, l1), l1 * np.sign(w))
        nudge = np.clip(balanced - pull, -unit * problem.rows.sizes, unit * problem.rows.sizes)
        pull, charge = pull + nudge, 2 * inner(np.abs(nudge), np.abs(w))
    shrink, excess = problem.penalty.slack(w, pull)
    return shrink, math.inf if math.isnan(excess) else excess + charge
