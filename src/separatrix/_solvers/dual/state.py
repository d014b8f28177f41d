"""The dual problem of one pair of classes, and how far a point is from solving it.

With β = tα the dual is: maximise t·β - βKβ / 2, subject to lower ≤ β ≤ upper and a fixed Σβ. Its
gradient is f = t - Kβ. At the optimum no variable that can rise has a larger f than one that can
fall, and the value between them, the pivot, is the intercept.

The ν-SVM fixes the sum within each class, so each class has its own pivot. Half their difference
moves the margin from 1 to ρ, and dividing by ρ gives the solution of an ordinary SVM.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, inlined
from separatrix._runtime.simd import fma, lane_max, lane_sum, lanes, load_first, maximum, narrow, splat, where

GRADIENT, BETA, LOWER, UPPER, DIAGONAL = range(5)


class Dual(NamedTuple):
    """One column of `table` for each variable. A variable whose bounds are both zero takes no part."""

    table: Array
    split: int  # The variables before it are the positive class.
    by_class: bool  # Whether each class keeps its own sum.

    def take(self, chosen: Array) -> "Dual":
        """The problem in these variables, in ascending order, with all others fixed."""
        return Dual(self.table.take(chosen, axis=1), int(chosen.searchsorted(self.split)), self.by_class)


class Balance(NamedTuple):
    """The state of the optimality conditions. Pairs hold the positive class's value first."""

    violation: float  # LIBSVM's measure: the largest f that can rise less the smallest that can fall.
    pivots: tuple[float, float]
    tops: tuple[float, float]  # The largest f that can rise.
    bottoms: tuple[float, float]
    free: int  # Variables strictly between their bounds.


@inlined
def balance(dual: Dual) -> Balance:
    table, split, by_class = dual
    one = common_balance(*extremes(table, np.intp(0), split if by_class else table.shape[1]))
    if not by_class:
        return one
    other = common_balance(*extremes(table, split, table.shape[1]))
    violation = one.violation if one.violation > other.violation else other.violation
    pivots, tops = (one.pivots[0], other.pivots[0]), (one.tops[0], other.tops[0])
    return Balance(violation, pivots, tops, (one.bottoms[0], other.bottoms[0]), one.free + other.free)


def rounding_squares(dual: Dual) -> float:
    """The rounding errors of a decision value add up like a random walk with steps of these squares."""
    return float(np.square(dual.table[BETA] * dual.table[DIAGONAL]).sum())


@inlined
def common_balance(top: float, bottom: float, total: float, free: float) -> Balance:
    """Of variables that keep one sum, from their `extremes`."""
    pivot = pivot_between(top, bottom, total, free)
    return Balance(top - bottom, (pivot, pivot), (top, top), (bottom, bottom), int(free))


@inlined
def pivot_between(top: float, bottom: float, total: float, free: float) -> float:
    if free:
        return min(max(total / free, bottom), top)
    return bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2


@compiled_brief
def extremes(table: Array, first: int, last: int) -> tuple[float, float, float, float]:
    """The top, the bottom, and the sum of f over the free variables with their number."""
    zero, n = narrow(table), table.shape[1]
    top = minus_bottom = lowest = splat(zero, -np.inf)
    total = free = zero
    for t in range(first, last, lanes(zero)):
        f, beta = load_first(zero, table, t, last - t), load_first(zero, table, BETA * n + t, last - t)
        can_rise = beta < load_first(zero, table, UPPER * n + t, last - t)
        can_fall = beta > load_first(zero, table, LOWER * n + t, last - t)
        top = maximum(where(can_rise, f, lowest), top)
        minus_bottom = maximum(where(can_fall, -f, lowest), minus_bottom)
        total = where(can_rise & can_fall, total + f, total)
        free = where(can_rise & can_fall, free + 1.0, free)
    return lane_max(top), -lane_max(minus_bottom), lane_sum(total), lane_sum(free)


@compiled_brief
def objective_terms(dual: Dual, pivots: tuple[float, float]) -> tuple[float, float, float]:
    """Σα, βKβ, and primal minus dual as a sum of non-negative terms, so that nothing cancels."""
    table, zero, n = dual.table, narrow(dual.table), dual.table.shape[1]
    mass = square = gap = zero
    for side in range(2):
        last = n if side else dual.split
        for t in range(dual.split * side, last, lanes(zero)):
            f, beta = load_first(zero, table, t, last - t), load_first(zero, table, BETA * n + t, last - t)
            excess = f - pivots[side]
            upper = load_first(zero, table, UPPER * n + t, last - t)
            wanted = where(excess > 0.0, upper, load_first(zero, table, LOWER * n + t, last - t))
            mass = mass + abs(beta)
            square = fma(beta, 1.0 - 2 * side - f, square)
            gap = fma(wanted - beta, excess, gap)
    return lane_sum(mass), lane_sum(square), lane_sum(gap)
