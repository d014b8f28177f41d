"""A lower bound on the optimum of the cumulative model, which needs no conjugate of its loss.

Each row's loss lies above its tangent, and above -upper / 2 and lower / 2 (`MIN_TAIL_SLOPE`). So it lies above
any mixture of those three whose shares add up to at most 1. The mixtures are chosen to have the slopes that a
Newton step predicts, all divided by one factor. Their sum is then an affine function that is flat in the
thresholds and nearly balances the penalty, so its least value with the penalty is known. The bound tightens in
proportion to the step.
"""

from typing import NamedTuple

import numpy as np

from separatrix._math.cumulative import MIN_TAIL_SLOPE
from separatrix._rows.ordinal import Ends
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import cholesky
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem
from separatrix._solvers.ordinal.steps import newton_step

_ROUNDING = 1e-13  # Of a sum, relative to the sum of its terms' magnitudes.
_NEGLIGIBLE_SHARES = 1e-1, 1e-4  # Of tol. One may leave out the rows on only one side of a threshold.
_UNDERFLOW = 1e-280  # A smaller slope stands for zero.


class OrdinalBound(NamedTuple):
    gap: float  # Relative to the point's value.
    # Whether the step leaves every slope more than half its size. Without a penalty, slopes of the same signs then
    # have a gradient of zero, which proves that the classes are not separated.
    has_settled: bool


def bound_at(problem: OrdinalProblem, point: OrdinalPoint, step: Array) -> OrdinalBound:
    rows = problem.rows
    slopes = Ends(point.losses.upper_slope, point.losses.lower_slope)
    changes = rows.slope_changes(point.losses, _balancing_thresholds(problem, point, step))
    falls = np.maximum(_falls(slopes.upper, changes.upper), _falls(slopes.lower, changes.lower))
    if not falls.max() < 1:
        return OrdinalBound(1.0, has_settled=False)
    # A slope that rises takes a larger share of its tangent if it is steep, and otherwise more of the tails.
    is_steep = slopes.lower - slopes.upper > MIN_TAIL_SLOPE * rows.weights
    falls = np.where(is_steep, falls, np.maximum(falls, 0))

    # The predicted slopes are (1 - fall) times the tangent's, plus these.
    extra = Ends(changes.upper + falls * slopes.upper, changes.lower + falls * slopes.lower)
    total_share = float((1 - falls + (extra.lower - extra.upper) / rows.weights / MIN_TAIL_SLOPE).max())
    ends = rows.ends(point.parameters)
    tails = extra.upper @ (ends.upper - rows.offsets) + extra.lower @ (ends.lower - rows.offsets)
    height = (point.loss - falls @ point.losses.value + tails) / total_share
    gradient = (point.loss_gradient + rows.gradient(changes)) / total_share

    shrink, excess = _penalty_excess(problem, point, gradient, _ROUNDING * rows.gradient_magnitudes(slopes))
    gap = float(point.loss - shrink * height + excess) / point.value
    return OrdinalBound(max(gap, 0.0) if gap < 1 else 1.0, has_settled=bool(falls.max() < 0.5))


def relaxed_gap(problem: OrdinalProblem, point: OrdinalPoint, tol: float) -> float:
    """The gap from a problem in which the ends with negligible slopes are infinite, which lowers every loss.

    A threshold in a wide space between two classes creeps on long after the objective has stopped falling. The
    Newton step then cancels the slopes of the rows beside it, and proves nothing until those are left out.
    """
    gap = 1.0
    for share in _NEGLIGIBLE_SHARES:
        negligible = share * tol * point.value / problem.rows.n_rows
        relaxed = problem._replace(
            open_ends=Ends(-point.losses.upper_slope < negligible, point.losses.lower_slope < negligible)
        )
        lower = relaxed.evaluate(point.parameters)
        if lower is not None and lower.value > 0:
            dual = lower.value * (1 - bound_at(relaxed, lower, newton_step(relaxed, lower).direction).gap)
            gap = min(gap, max(1 - dual / point.value, 0.0))
        if gap <= tol:
            break
    return gap


def _balancing_thresholds(problem: OrdinalProblem, point: OrdinalPoint, step: Array) -> Array:
    """The step, with its thresholds mended so that their predicted gradient is zero however it was found."""
    rows = problem.rows
    left = point.loss_gradient + rows.gradient(rows.slope_changes(point.losses, step))
    correction = cholesky(rows.threshold_hessian(point.losses)).solve(left[rows.n_columns :])
    return step - np.append(np.zeros(rows.n_columns), correction)


def _falls(slopes: Array, changes: Array) -> Array:
    """The share of its magnitude that each slope loses. An end without a slope sets no limit."""
    return np.divide(-changes, slopes, out=np.full(len(slopes), -np.inf), where=np.abs(slopes) > _UNDERFLOW)


def _penalty_excess(problem: OrdinalProblem, point: OrdinalPoint, gradient: Array, noise: Array) -> tuple[float, float]:
    """`Penalty.slack`, except that what lies within the gradient's rounding error is charged to first order."""
    penalty = problem.penalty
    w = problem.coefficients(point.parameters)
    descent = -problem.coefficients(gradient)
    noise = problem.coefficients(noise)
    balanced = penalty.nearest_subgradient(w, descent)
    nudged = np.where(np.abs(balanced - descent) <= noise, balanced, descent)
    shrink, excess = penalty.slack(w, nudged)
    return shrink, excess + 2 * float(np.vdot(np.abs(nudged - descent), np.abs(w)))
