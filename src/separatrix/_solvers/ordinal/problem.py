"""The objective of the cumulative model."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.cumulative import IntervalLoss, null_thresholds
from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.ordinal import Ends, OrdinalRows
from separatrix._runtime.arrays import Array


class OrdinalPoint(NamedTuple):
    parameters: Array
    losses: IntervalLoss
    loss: float
    value: float  # The loss plus the penalty.
    loss_gradient: Array
    gradient: Array  # Of all but the L1 penalty.


class OrdinalProblem(NamedTuple):
    """Minimise Σ weight × loss + penalty(w) over the coefficients w and the thresholds, which are free."""

    rows: OrdinalRows
    link: Loss
    penalty: Penalty
    open_ends: Ends | None = None  # Marks the ends that count as infinite.

    def coefficients(self, parameters: Array) -> Array:
        """A view in the shape that the penalty takes."""
        return parameters[None, : self.rows.n_columns]

    def on_coefficients(self, strength: float | Array) -> Array:
        """A penalty's strength for each parameter."""
        return np.append(np.broadcast_to(strength, self.rows.n_columns), np.zeros(self.rows.n_thresholds))

    def start(self) -> Array:
        """The optimum without columns, if the offsets are all alike."""
        rows = self.rows
        thresholds = null_thresholds(self.link, rows.class_totals) + np.average(rows.offsets, weights=rows.weights)
        return np.append(np.zeros(rows.n_columns), thresholds)

    def evaluate(self, parameters: Array) -> OrdinalPoint | None:
        """None if the thresholds are out of order, or the objective overflows."""
        if not (np.diff(parameters[self.rows.n_columns :]) > 0).all():
            return None
        losses = self.rows.losses(self.link, parameters, self.open_ends)
        loss = float(losses.value.sum())
        loss_gradient = self.rows.gradient(Ends(losses.upper_slope, losses.lower_slope))
        value = loss + self.penalty.value(self.coefficients(parameters))
        if not math.isfinite(value + loss_gradient.sum()):
            return None
        gradient = loss_gradient + self.on_coefficients(self.penalty.ridge) * parameters
        return OrdinalPoint(parameters, losses, loss, value, loss_gradient, gradient)
