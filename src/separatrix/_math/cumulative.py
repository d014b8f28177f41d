"""The likelihood of the cumulative model (McCullagh, 1980), accurate in both tails.

A row whose class lies between the thresholds θ₋ < θ₊ has the probability F(upper) - F(lower), where
upper = θ₊ - score and lower = θ₋ - score. Its loss is the negative logarithm of that, which is convex
in (upper, lower) because each link's density is log-concave (Pratt, 1981).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from separatrix._math.losses import ComplementaryLogLog, Logistic, Loss, Probit
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import exp, log1p, where

LINKS = {"logit": Logistic(), "probit": Probit(), "cloglog": ComplementaryLogLog()}

# For each link, loss ≥ max(0, -upper, lower) × this. It follows from the tangents to -ln F and -ln (1 - F) at 0.
MIN_TAIL_SLOPE = 0.5
_LOG_UNDERFLOW = -700.0


class IntervalLoss(NamedTuple):
    """Each row's loss and its derivatives. Those in an end that the first or last class lacks are zero."""

    value: Array
    upper_slope: Array  # At most 0.
    lower_slope: Array  # At least 0.
    upper_curvature: Array
    lower_curvature: Array
    cross_curvature: Array


@inlined
def interval_loss(link: Loss, upper: Array, lower: Array) -> tuple[Array, ...]:
    """The fields of `IntervalLoss`, for arrays or Vectors. An end that a class lacks is infinite.

    The probability is T(inner) - T(outer), where T is whichever tail, F or 1 - F, is the smaller there.
    So the loss is the two-class loss at the inner end, plus ln(1 + ratio) for ratio = T(outer) / probability.
    """
    in_left_tail = upper < -lower
    sign = where(in_left_tail, 1.0, -1.0)
    inner = where(in_left_tail, upper, lower)
    outer = where(in_left_tail, lower, upper)
    is_closed = abs(outer) < math.inf
    inner_loss, inner_slope, inner_curvature = link.derivatives(inner, sign)
    outer_loss, outer_slope, outer_curvature = link.derivatives(where(is_closed, outer, inner), sign)

    log_share = inner_loss - outer_loss
    share = where(is_closed & (log_share > _LOG_UNDERFLOW), exp(log_share), 0.0)
    ratio = share / (1.0 - share)
    at_inner = (1.0 + ratio) * inner_slope
    at_outer = -ratio * outer_slope
    twice_inner = (1.0 + ratio) * inner_curvature + ratio * inner_slope * at_inner
    twice_outer = -ratio * outer_curvature - (1.0 + ratio) * outer_slope * at_outer
    return (
        inner_loss + where(share < 1.0, log1p(ratio), math.inf),
        where(in_left_tail, at_inner, at_outer),
        where(in_left_tail, at_outer, at_inner),
        where(in_left_tail, twice_inner, twice_outer),
        where(in_left_tail, twice_outer, twice_inner),
        at_inner * at_outer,
    )


def class_log_probabilities(log_below: Array, log_above: Array) -> Array:
    """A line for each class, from ln F and ln (1 - F) with a line for each threshold."""
    in_left_tail = log_below[1:] < log_above[:-1]
    inner = np.where(in_left_tail, log_below[1:], log_above[:-1])
    outer = np.where(in_left_tail, log_below[:-1], log_above[1:])
    with np.errstate(divide="ignore", invalid="ignore"):  # A class between equal thresholds has no probability.
        between = inner + np.log(-np.expm1(np.fmin(outer - inner, 0.0)))
    return np.concatenate([log_below[:1], between, log_above[-1:]])


def null_thresholds(link: Loss, class_totals: Array) -> Array:
    """The thresholds that give each class its share of the total, at a score of zero."""
    below = np.cumsum(class_totals)[:-1] / class_totals.sum()
    above = np.cumsum(class_totals[::-1])[-2::-1] / class_totals.sum()
    if isinstance(link, Logistic):
        return np.log(below / above)
    if isinstance(link, Probit):
        return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))
    return np.log(np.log1p(below / above))
