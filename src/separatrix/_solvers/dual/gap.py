"""The duality gap of a point, the most that rounding error can add to it, and the rule for stopping."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.base import DOUBLE_ROUNDOFF
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, inlined
from separatrix._runtime.simd import at
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.qp import (
    BETA,
    DIAGONAL,
    GRADIENT,
    KKT,
    LOWER,
    QP,
    UPPER,
    ObjectiveSums,
    kkt_of,
    objective_sums,
)

# How a point of the QP becomes a model.
AS_IT_IS = 0  # Regression, and one class.
SOFT_MARGIN = 1  # As it is too, but where it separates the classes it may also be scaled as a hard margin.
HARD_MARGIN = 2  # Divided by the least margin of any row, which leaves no row inside the margin.
NU_MARGIN = 3  # Divided by the margin that its two intercepts imply, which makes it the solution of an ordinary SVM.

THINNEST_MARGIN = 3e-7  # Relative to the longest row in feature space. Rounding error hides a thinner one.
# Below these shares, the worst case is tested against `tol` but not shown. The actual error is a small part of it.
_NEGLIGIBLE_GAP = 1e-8
_NEGLIGIBLE_DUAL = 1e-4
_FINEST_PROOF = 1e-9  # A smaller `tol` is tested against the gap as computed, and the worst case against this.
# A descent aims at these shares of what is allowed, so that a correction of the gradient seldom calls for another.
_VIOLATION_SLACK = 0.95
_GAP_SLACK = 0.7
_LONGEST_STRIDE = 0.01  # Of the violation. The goal is then set anew.


class StoppingRule(NamedTuple):
    kind: int
    tol: float
    aim: float  # The solver goes on to this, which may be less than `tol`.
    max_iter: int
    certify: bool  # If not, `tol` bounds only the violation, as in LIBSVM, and in the working precision.
    is_convex: bool
    least_objective: float = 0.0  # The gap is relative to the objective, or to this if that is larger.
    largest_dual: float = math.inf  # A hard margin whose dual objective passes this does not exist.


class Status(NamedTuple):
    """What is known of a point. The objectives are those of the model, whose β is the point's over `margin`."""

    kkt: KKT
    sums: ObjectiveSums
    margin: float
    primal: float
    dual: float
    gap: float
    error: float  # What `tol` bounds.

    @inlined
    def scaling(self) -> tuple[float, float, float]:
        """What to divide β by, and the intercept and ‖w‖ that result."""
        margin = self.margin if self.margin > 0 else 1.0
        intercept = (self.kkt.intercepts[0] + self.kkt.intercepts[1]) / 2 / margin
        return margin, intercept, math.sqrt(self.sums.square) / margin if self.sums.square > 0 else 0.0

    @inlined
    def goal(self, target: float, is_gradual: bool) -> float:
        """The violation at which the error should be within `target`, or a step towards that."""
        violation = self.kkt.violation
        allowed = target * self.margin if self.margin > 0 else 0.0
        if violation <= allowed:  # Only the gap is left, and it falls in proportion.
            share = _GAP_SLACK * target / self.error if self.error > target else _GAP_SLACK
            return violation * max(share, _LONGEST_STRIDE)
        if is_gradual or allowed == 0:  # The margin will change on the way.
            return max(_LONGEST_STRIDE * violation, _VIOLATION_SLACK * allowed)
        return _VIOLATION_SLACK * allowed

    def certificate(self, tol: float) -> Certificate:
        return Certificate(self.primal, self.dual, self.gap, self.error <= tol)


class WorstCase(NamedTuple):
    """The worst that errors in the gradient can do."""

    square: float  # The most by which βᵀKβ can be off.
    excess: float  # The most that they can add to primal less dual.
    shortfall: float  # The most by which any row of a classifier can truly miss its margin.


def status_of(qp: QP, rule: StoppingRule) -> Status:
    """It is exact only if the gradient is. `proved` allows for the gradient's errors."""
    kkt = kkt_of(qp)
    return checked_status(kkt, ObjectiveSums(*objective_sums(qp.table, kkt.intercepts)), rule)


def checked_status(kkt: KKT, sums: ObjectiveSums, rule: StoppingRule) -> Status:
    if not math.isfinite(sums.square):
        raise overflow()
    if sums.linear - sums.square / 2 > rule.largest_dual:
        raise not_separable()
    return status_from(kkt, sums, rule.kind, rule.certify, rule)


@inlined
def status_from(kkt: KKT, sums: ObjectiveSums, kind: int, certify: bool, rule: StoppingRule) -> Status:
    margin = 1.0
    if kind == NU_MARGIN:
        margin = 1 - (kkt.intercepts[0] - kkt.intercepts[1]) / 2
    elif kind == HARD_MARGIN:
        above = kkt.tops[0] - kkt.intercepts[0]
        below = kkt.intercepts[1] - kkt.bottoms[1]
        margin = 1 - (above if above > below else below)

    dual = sums.linear - sums.square / 2 if kind == HARD_MARGIN else 0.0
    primal = violation = math.inf
    gap = 1.0
    if margin > 0:
        violation = kkt.violation / margin
        primal = sums.square / 2 / margin**2
        if kind != HARD_MARGIN:
            dual = sums.linear / margin - primal
            primal = dual + sums.excess / margin**2
        size = abs(primal) if abs(primal) > rule.least_objective else rule.least_objective
        gap = (primal - dual) / size if primal > dual and size else 0.0
    if not rule.is_convex:
        return Status(kkt, sums, margin, primal, math.nan, math.nan, violation)
    return Status(kkt, sums, margin, primal, dual, gap, gap if certify and gap > violation else violation)


@compiled_brief
def worst_case(table: Array, intercepts: tuple[float, float], errors: Array) -> tuple[float, float, float]:
    """The fields of `WorstCase`, if each variable's gradient is off by at most its entry of `errors`."""
    n = table.shape[1]
    square = excess = 0.0
    shortfall = -np.inf
    for t in range(n):
        beta = at(table, BETA * n + t)
        error = at(errors, t)
        lower = at(table, LOWER * n + t)
        upper = at(table, UPPER * n + t)
        if lower == upper:
            continue
        residual = at(table, GRADIENT * n + t) - (intercepts[0] if upper > 0 else intercepts[1])
        # The variable's term of `objective_sums` is convex in its residual, so it is largest at an end.
        term = max((upper - beta) * residual, (lower - beta) * residual)
        excess += max((upper - beta) * (residual + error), (lower - beta) * (residual - error)) - term
        square += abs(beta) * error
        shortfall = max(shortfall, (residual if upper > 0 else -residual) + error)
    return square, excess, shortfall


@inlined
def proved(status: Status, doubt: WorstCase, rule: StoppingRule) -> Status:
    """The status with a gap that holds whatever the gradient's errors are."""
    if not rule.is_convex:
        return status
    linear, square, excess = status.sums
    # The relative gap is widest where the objective is nearest to zero.
    sums = ObjectiveSums(linear, square + math.copysign(doubt.square, status.primal), excess + doubt.excess)
    worst = status_from(status.kkt, sums, rule.kind, rule.certify, rule)
    if worst.gap <= _FINEST_PROOF and rule.kind != HARD_MARGIN:
        return status
    # Under a huge C, missing the margin by a rounding error is costly. Scaling β up a little avoids that.
    if rule.kind == HARD_MARGIN or (rule.kind == SOFT_MARGIN and worst.gap > rule.tol >= status.kkt.violation):
        intercept = status.kkt.intercepts[0]
        top = intercept + doubt.shortfall
        kkt = KKT(status.kkt.violation, (intercept, intercept), (top, top), (intercept, intercept), status.kkt.n_free)
        hard = status_from(kkt, sums, np.intp(HARD_MARGIN), rule.certify, rule)
        if rule.kind == HARD_MARGIN and hard.gap <= _FINEST_PROOF:
            return status
        if rule.kind == HARD_MARGIN or hard.error <= rule.tol:
            return hard
    if worst.gap > rule.tol and worst.gap > 2 * status.gap:  # Not even the objectives can be trusted.
        return worst
    gap = worst.gap if worst.gap > status.gap + _NEGLIGIBLE_GAP else status.gap
    dual = worst.dual if status.dual - worst.dual > _NEGLIGIBLE_DUAL * abs(status.primal) else status.dual
    return Status(status.kkt, status.sums, status.margin, status.primal, dual, gap, worst.error)


def objective_noise(qp: QP) -> float:
    """The rounding errors of βᵀKβ add up like a random walk."""
    return DOUBLE_ROUNDOFF * float(np.einsum("i,i,i", qp.table[BETA], qp.table[BETA], np.abs(qp.table[DIAGONAL])))


def largest_alpha_sum(largest_diagonal: float) -> float:
    """Σα of the thinnest hard margin, which is 1 / margin²."""
    return 1 / (THINNEST_MARGIN**2 * (largest_diagonal or 1.0))


def not_separable() -> ValueError:
    return ValueError("The classes are not separable under this kernel, so there is no hard margin. Use a finite C.")


def overflow() -> ValueError:
    return ValueError("The kernel's values overflow. Lower gamma, degree or C.")
