"""The problem that the engine solves, and its answer."""

import math
from typing import NamedTuple

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import LinearRows, Precision
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plan import Route


class Point(NamedTuple):
    coef: Array  # Shape (n_scores, n_columns + 1), with the intercepts last.
    loss: float
    value: float  # The loss plus the penalty.
    gradient: Array  # Of all but the L1 penalty.


class Step(NamedTuple):
    direction: Array
    decrement: float  # The decrease that its slope promises. For Newton's step, twice the distance from the minimum.


class Problem(NamedTuple):
    """Minimise Σ weight × loss(scores) + penalty(w) over coefficients (w, b). The intercepts b are free."""

    rows: LinearRows
    loss: Loss
    penalty: Penalty

    def evaluate(self, coef: Array, precision: Precision = Precision.DOUBLE) -> Point:
        loss, gradient = self.rows.evaluate(self.loss, coef, precision)
        w = coef[:, :-1]
        if self.penalty.l2:
            gradient[:, :-1] += self.penalty.ridge * w
        return Point(coef, loss, loss + self.penalty.value(w), gradient)

    def evaluate_finite(self, coef: Array, precision: Precision = Precision.DOUBLE) -> Point:
        point = self.evaluate(coef, precision)
        if not math.isfinite(point.value + point.gradient.sum()):
            raise NotFiniteError
        return point

    def centred(self, gradient: Array) -> Array:
        """The gradient for columns from which `rows.centre` has been subtracted."""
        result = gradient.copy()
        if len(result) == 1:  # Far quicker, as below.
            result[0, :-1] -= gradient.item(-1) * self.rows.centre
        else:
            result[:, :-1] -= gradient[:, -1:] * self.rows.centre
        return result

    def uncentred(self, step: Array) -> Array:
        """Turn a step for centred columns into one for the columns as they are, in place."""
        if len(step) == 1:
            step[0, -1] -= step[0, :-1].dot(self.rows.centre)
        else:
            step[:, -1] -= step[:, :-1] @ self.rows.centre
        return step


def about_mean(coef: Array) -> Array:
    """Only differences between classes' scores matter, and a ridge is least where their coefficients sum to zero."""
    return coef - coef.sum(axis=0) / len(coef) if len(coef) > 1 else coef


class Solution(NamedTuple):
    coef: Array
    certificate: Certificate
    n_iter: int
    class_factors: Array | None = None  # What makes the rows' remembered slopes a feasible dual point.
    routes: frozenset[Route] = frozenset()  # Those that ran.

    def with_objective_times(self, factor: float) -> "Solution":
        """The same solution, of a problem whose whole objective is multiplied by this factor."""
        proof = self.certificate
        return self._replace(
            certificate=Certificate(factor * proof.primal, factor * proof.dual, proof.gap, proof.converged),
            class_factors=None if self.class_factors is None else factor * self.class_factors,
        )

    def describe(self) -> str:
        gap = self.certificate.gap
        proof = "no duality gap exists" if math.isnan(gap) else f"relative duality gap {gap:.1e}"
        routes = [route.explanation for route in Route if route in self.routes]
        return "\n".join([f"{self.n_iter} iterations, {proof}. The start, steps and finish were:", *routes])
