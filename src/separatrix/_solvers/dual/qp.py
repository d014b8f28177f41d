"""The quadratic programme (QP) of every kernel SVM, and its optimality conditions.

    maximise target·β - βᵀKβ / 2,  with lower ≤ β ≤ upper and a fixed Σβ.

The gradient is g = target - Kβ. The Karush-Kuhn-Tucker (KKT) conditions say that no variable that can rise
has a larger g than one that can fall. The value between them is the intercept b of the model Kβ + b.

A variable is positive if its upper bound is, and else negative. The ν-machines fix the sum of each sign
apart. Each of these two groups then has its own intercept.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, inlined
from separatrix._runtime.simd import (
    at,
    fma,
    lane_max,
    lane_sum,
    lanes,
    load_first,
    maximum,
    minimum,
    narrow,
    put,
    splat,
    where,
)

GRADIENT, BETA, LOWER, UPPER, DIAGONAL, TARGET = range(6)
N_FIELDS = 6

LANDING_SLACK = 1e-14  # Being at a bound is tested with ==, so a β this near one, relatively, is put on it.
_GOLDEN_RATIO = 0.6180339887498949  # Steps of this share of a range spread most evenly through it.


class QP(NamedTuple):
    """A problem and the current point. A variable whose bounds are both zero takes no part."""

    table: Array  # A line for each field, and a column for each variable.
    by_sign: bool  # Whether the positive and the negative variables each keep their own sum.

    @staticmethod
    def at_zero(target: Array, bounds: Array, diagonal: Array, by_sign: bool) -> "QP":
        """Each variable lies between zero and its entry of `bounds`."""
        table = np.zeros((N_FIELDS, len(target)))
        table[GRADIENT] = table[TARGET] = target
        table[DIAGONAL] = diagonal
        np.minimum(bounds, 0, out=table[LOWER])
        np.maximum(bounds, 0, out=table[UPPER])
        return QP(table, by_sign)

    def take(self, chosen: Array) -> "QP":
        """The problem in these variables, with all others fixed."""
        return QP(self.table.take(chosen, axis=1), self.by_sign)

    def is_free(self, beta: Array | None = None) -> Array:
        """At the current point, or at another."""
        beta = self.table[BETA] if beta is None else beta
        return np.asarray((beta > self.table[LOWER]) & (beta < self.table[UPPER]))

    def groups(self) -> Array:
        """A line of zeros and ones for each group that keeps its sum."""
        is_positive = self.table[UPPER] > 0
        return np.array([is_positive, ~is_positive], float) if self.by_sign else np.ones((1, len(is_positive)))


class KKT(NamedTuple):
    """How far a point is from optimal. Pairs hold the positive group's value first, or one value twice."""

    violation: float  # LIBSVM's measure: the top less the bottom.
    intercepts: tuple[float, float]
    tops: tuple[float, float]  # The largest gradient of a variable that can rise.
    bottoms: tuple[float, float]  # The smallest of one that can fall.
    n_free: int  # Variables strictly between their bounds.

    @inlined
    def limits(self) -> tuple[float, float]:
        """A variable at zero matters if its gradient may pass the intercept, or be the extreme that fixes that."""
        return minimum(self.intercepts[0], self.tops[0]), maximum(self.intercepts[1], self.bottoms[1])


class ObjectiveSums(NamedTuple):
    """What the primal and dual objectives are made of."""

    linear: float  # target·β
    square: float  # βᵀKβ, which is ‖w‖².
    excess: float  # Primal less dual.


@inlined
def kkt_of(qp: QP) -> KKT:
    first = kkt_of_group(*extremes(qp.table, 1.0 if qp.by_sign else 0.0))
    if not qp.by_sign:
        return first
    second = kkt_of_group(*extremes(qp.table, -1.0))
    return KKT(
        first.violation if first.violation > second.violation else second.violation,
        (first.intercepts[0], second.intercepts[0]),
        (first.tops[0], second.tops[0]),
        (first.bottoms[0], second.bottoms[0]),
        first.n_free + second.n_free,
    )


@inlined
def kkt_of_group(top: float, bottom: float, free_total: float, n_free: float) -> KKT:
    intercept = intercept_between(top, bottom, free_total, n_free)
    return KKT(top - bottom, (intercept, intercept), (top, top), (bottom, bottom), int(n_free))


@inlined
def intercept_between(top: float, bottom: float, free_total: float, n_free: float) -> float:
    """The mean gradient of the free variables or, as in LIBSVM, the middle of the interval that all others allow."""
    if n_free:
        return min(max(free_total / n_free, bottom), top)
    if top == -math.inf and bottom == math.inf:  # A working set may have no variable of this group.
        return 0.0
    return bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2


@compiled_brief
def extremes(table: Array, sign: float) -> tuple[float, float, float, float]:
    """The top, the bottom, and the free variables' total gradient and number. A `sign` of 0 takes all variables."""
    zero = narrow(table)
    n = table.shape[1]
    top = minus_bottom = lowest = splat(zero, -np.inf)
    free_total = n_free = zero
    for t in range(0, n, lanes(zero)):
        gradient = load_first(zero, table, GRADIENT * n + t, n - t)
        beta = load_first(zero, table, BETA * n + t, n - t)
        lower = load_first(zero, table, LOWER * n + t, n - t)
        upper = load_first(zero, table, UPPER * n + t, n - t)
        in_group = (lower + upper) * sign >= 0.0
        can_rise = in_group & (beta < upper)
        can_fall = in_group & (beta > lower)
        top = maximum(where(can_rise, gradient, lowest), top)
        minus_bottom = maximum(where(can_fall, -gradient, lowest), minus_bottom)
        free_total = where(can_rise & can_fall, free_total + gradient, free_total)
        n_free = where(can_rise & can_fall, n_free + 1.0, n_free)
    return lane_max(top), -lane_max(minus_bottom), lane_sum(free_total), lane_sum(n_free)


@compiled_brief
def objective_sums(table: Array, intercepts: tuple[float, float]) -> tuple[float, float, float]:
    """The fields of `ObjectiveSums`.

    Each variable adds to primal less dual its residual g - b times its distance from the bound towards which that
    points. These terms are never negative, so nothing cancels, as it would in subtracting the two objectives.
    """
    zero = narrow(table)
    n = table.shape[1]
    linear = square = excess = zero
    for t in range(0, n, lanes(zero)):
        gradient = load_first(zero, table, GRADIENT * n + t, n - t)
        beta = load_first(zero, table, BETA * n + t, n - t)
        upper = load_first(zero, table, UPPER * n + t, n - t)
        target = load_first(zero, table, TARGET * n + t, n - t)
        residual = gradient - where(upper > 0.0, splat(zero, intercepts[0]), splat(zero, intercepts[1]))
        bound = where(residual > 0.0, upper, load_first(zero, table, LOWER * n + t, n - t))
        linear = fma(beta, target, linear)
        square = fma(beta, target - gradient, square)
        excess = fma(bound - beta, residual, excess)
    return lane_sum(linear), lane_sum(square), lane_sum(excess)


@compiled_brief
def make_feasible(table: Array, nu: float) -> None:
    """Give the variables of each sign the sum that they must have. The gradient is left as it was.

    With a `nu`, the sizes of all variables sum to that share of the sizes of their bounds, in equal parts for each
    sign that is present, or as nearly as the smaller allows. Without one, the larger part is cut to the smaller.
    """
    n = table.shape[1]
    positive = negative = positive_room = negative_room = 0.0
    for t in range(n):
        positive += max(at(table, BETA * n + t), 0.0)
        negative -= min(at(table, BETA * n + t), 0.0)
        positive_room += at(table, UPPER * n + t)
        negative_room -= at(table, LOWER * n + t)
    wanted = min(positive, negative)
    if nu and negative_room:
        wanted = min(nu * (positive_room + negative_room) / 2, min(positive_room, negative_room))
    elif nu:
        wanted = nu * positive_room
    _add_to_sign(table, UPPER, wanted - positive, LANDING_SLACK * wanted)
    _add_to_sign(table, LOWER, wanted - negative, LANDING_SLACK * wanted)


@inlined
def _add_to_sign(table: Array, field: int, lacking: float, slack: float) -> None:
    """Fill or empty variables, spread evenly through the table, so that at most one more becomes free."""
    n = table.shape[1]
    stride = int(_GOLDEN_RATIO * n) + 1
    while math.gcd(stride, n) > 1:
        stride += 1
    t = 0
    for _ in range(n):
        bound = at(table, field * n + t)
        size = abs(at(table, BETA * n + t))
        if bound and abs(lacking) > slack:
            new_size = abs(bound) if size + lacking >= abs(bound) - slack else size + lacking
            new_size = 0.0 if lacking < 0 and new_size <= slack else new_size
            put(table, BETA * n + t, math.copysign(new_size, bound))
            lacking -= new_size - size
        t = (t + stride) % n
