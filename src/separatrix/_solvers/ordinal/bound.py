"""A lower bound on the optimum of the cumulative model, which needs no conjugate of its loss.

Each row's loss lies above its tangent, and above -upper / 2 and lower / 2 (`MIN_TAIL_SLOPE`). So it lies above
any mixture of those three whose shares add up to at most 1. The mixtures are chosen to have the slopes that a
Newton step predicts, all divided by one factor. Their sum is then an affine function that is flat in the
thresholds and nearly balances the penalty, so its least value with the penalty is known. The bound tightens in
proportion to the step.
"""

import numpy as np

from separatrix._math.cumulative import MIN_TAIL_SLOPE
from separatrix._rows.ordinal import Ends
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import cholesky
from separatrix._solvers.ordinal.problem import OrdinalPoint, OrdinalProblem

_ROUNDING = 1e-13  # Of a sum, relative to the sum of its terms' magnitudes.
_UNDERFLOW = 1e-280  # A smaller slope stands for zero.


def relative_gap(problem: OrdinalProblem, point: OrdinalPoint, step: Array) -> float:
    """Without a penalty, a gap below 1 also proves that the classes are not separated: no slope has changed sign."""
    rows = problem.rows
    slopes = Ends(point.losses.upper_slope, point.losses.lower_slope)
    changes = rows.slope_changes(point.losses, _balancing_thresholds(problem, point, step))
    fall = max(map(_largest_fall, slopes, changes))
    if not fall < 1:
        return 1.0

    # The predicted slopes are (1 - fall) times the tangent's, plus these.
    extra = Ends(changes.upper + fall * slopes.upper, changes.lower + fall * slopes.lower)
    total_share = 1 - fall + float(((extra.lower - extra.upper) / rows.weights).max()) / MIN_TAIL_SLOPE
    ends = rows.ends(point.parameters)
    tails = extra.upper @ (ends.upper - rows.offsets) + extra.lower @ (ends.lower - rows.offsets)
    height = ((1 - fall) * point.loss + tails) / total_share
    gradient = (point.loss_gradient + rows.gradient(changes)) / total_share

    shrink, excess = _penalty_excess(problem, point, gradient, _ROUNDING * rows.gradient_magnitudes(slopes))
    gap = float(point.loss - shrink * height + excess) / point.value
    return max(gap, 0.0) if gap < 1 else 1.0


def _balancing_thresholds(problem: OrdinalProblem, point: OrdinalPoint, step: Array) -> Array:
    """The step, with its thresholds mended so that their predicted gradient is zero however it was found."""
    rows = problem.rows
    left = point.loss_gradient + rows.gradient(rows.slope_changes(point.losses, step))
    correction = cholesky(rows.threshold_hessian(point.losses)).solve(left[rows.n_columns :])
    return step - np.append(np.zeros(rows.n_columns), correction)


def _largest_fall(slopes: Array, changes: Array) -> float:
    """The largest share of its magnitude that a slope loses."""
    falls = np.divide(-changes, slopes, out=np.zeros(len(slopes)), where=np.abs(slopes) > _UNDERFLOW)
    return float(falls.max(initial=0.0))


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
