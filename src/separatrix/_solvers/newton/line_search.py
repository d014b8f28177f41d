"""The length of a step, by Wolfe's conditions (Nocedal and Wright, 2006, section 3.5). It knows nothing of rows."""

import math
from collections.abc import Callable

VALUE_NOISE = 1e-13  # The relative rounding error of an objective.

NOISY_DECREMENT = 1e-8  # Relative. Below it, rounding can hide the decrease, and only the slope is to be trusted.
_OVERSHOOT = 0.7  # The share of the slope that may have turned against a full step.
_FLAT_ENOUGH = 0.1  # Of the slope at the start.
_ENOUGH_DECREASE = 0.3  # Of what that slope promises.
_MOST_ATTEMPTS = 60  # Twice as many to find a kink.
_GROWTHS = 2, 2, 2, 8  # Of a step that is too short, attempt by attempt.
_SHRINKAGE = 10  # Of one that is too long, until some length lowers the objective.
_SHORTEST_SECANT = 1e-4  # Of the bracket's end.
_ROUGH = 0.02  # The relative width of a bracket that ends the search.


def suits_full_step(value: float, decrement: float, at_one: tuple[float, float], noisy_below: float) -> bool:
    """Whether the objective and its slope after the full step show that it was not too long."""
    reached, slope = at_one
    return slope < _OVERSHOOT * decrement and (reached <= value or (decrement < noisy_below and reached < math.inf))


def line_search(
    along: Callable[[float], tuple[float, float]],
    value: float,
    decrement: float,
    *,
    at_one: tuple[float, float] | None = None,
    longest: float = 1.0,
    is_convex: bool = True,
    crosses_kinks: bool = False,
) -> float:
    """The length at which the slope nearly vanishes, or 0 if none lowers the objective.

    `along(length)` is the objective and its slope, which at 0 are `value` and `-decrement`. With `crosses_kinks`, a
    minimum in a sharp bend is not approached from one side. The search ends just past it, where the next Newton step
    sees the bend's curvature.
    """
    low = 0.0
    low_slope = -decrement
    high = math.inf
    high_slope = math.inf
    length = 1.0
    reached, slope = at_one or along(length)
    for attempt in range(_MOST_ATTEMPTS * (2 if crosses_kinks else 1)):
        is_lower = reached <= value + VALUE_NOISE * abs(value) or (is_convex and slope <= 0 and reached < math.inf)
        if is_lower and abs(slope) <= _FLAT_ENOUGH * decrement:
            return length
        if crosses_kinks and slope > 0 and is_lower and reached <= value - _ENOUGH_DECREASE * length * decrement:
            return length
        if is_lower and slope < 0:
            low = length
            low_slope = slope
        else:
            high = length
            high_slope = slope if 0 < slope < math.inf else math.inf
        if low >= longest or high < low * (1 + (VALUE_NOISE if crosses_kinks else _ROUGH)):
            break
        if high == math.inf:
            length = min(length * _GROWTHS[min(attempt, len(_GROWTHS) - 1)], longest)
        elif attempt % 2 or high_slope == math.inf:  # Secant steps alone crawl where the slope has a kink.
            length = math.sqrt(low * high) if low else high / _SHRINKAGE
        else:
            length = max(low + (high - low) * low_slope / (low_slope - high_slope), _SHORTEST_SECANT * high)
        reached, slope = along(length)
    return high if crosses_kinks and 0 < low < high < math.inf else low
