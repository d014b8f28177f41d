"""The problem that the engine solves, and its answer."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from separatrix._math.losses import CrammerSinger, Loss, SmoothHinge
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate

PYTHON_COST = 40e3  # Nanoseconds that the interpreter spends on one iteration.


class NotFiniteError(ArithmeticError):
    """The rows hold NaN or infinity, or values so large that the objective overflows."""


class Point(NamedTuple):
    coef: Array
    loss: float
    value: float  # The loss plus the penalty.
    gradient: Array  # Of all but the L1 penalty.


class Problem(NamedTuple):
    """Minimise Σ weight × loss(scores) + penalty(w) over coefficients (w, b). The intercepts b are free."""

    rows: LinearRows
    loss: Loss
    penalty: Penalty

    @property
    def is_hinge(self) -> bool:
        return isinstance(self.loss, SmoothHinge | CrammerSinger)

    @property
    def is_convex(self) -> bool:
        return getattr(self.loss, "convex", True)

    @property
    def size(self) -> int:
        return self.rows.n_scores * (self.rows.n_columns + 1)

    @property
    def is_tiny(self) -> bool:
        """Whether finishing to rounding error costs next to nothing."""
        return self.rows.costs.sweep < 15e3 and self.size < 500

    def evaluate(self, coef: Array) -> Point:
        loss, gradient = self.rows.evaluate(self.loss, coef)
        w = coef[:, :-1]
        if self.penalty.l2:
            gradient[:, :-1] += self.penalty.l2 * w
        return Point(coef, loss, loss + self.penalty.value(w), gradient)

    def evaluate_finite(self, coef: Array) -> Point:
        point = self.evaluate(coef)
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
        if len(step) == 1 and step.size < 10_000:  # Far quicker for so few.
            step[0, -1] -= step[0, :-1].dot(self.rows.centre)
            return step
        step[:, -1] -= (step[:, :-1] * self.rows.centre).sum(axis=1)
        return step


@dataclass
class Budget:
    """The iterations that a fit may take, shared by all its stages."""

    limit: float = math.inf
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit


class Solution(NamedTuple):
    coef: Array  # Shape (n_scores, n_columns + 1), with the intercepts last.
    certificate: Certificate
    n_iter: int
    class_factors: Array | None = None  # What makes the rows' remembered slopes a feasible dual point.
