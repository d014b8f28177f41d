"""A likelihood as a function of parameters that the data can determine."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.inference.local import leads_of
from separatrix._rows.inference.protocol import InferenceRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.hessian import assemble
from separatrix._solvers.newton.problem import NotFiniteError, Problem

MOST_PARAMETERS = 10_000


class Expansion(NamedTuple):
    """The negative log-likelihood to second order. For a link that is not convex, with the expected curvature."""

    loss: float
    gradient: Array
    information: Array


class Likelihood:
    """Its parameters are flat: for each lead, a coefficient for each centred column and then an intercept."""

    def __init__(self, rows: InferenceRows, loss: Loss) -> None:
        self.rows, self.loss = rows, loss
        self.n_leads, self.width = len(rows.class_weights) - 1, rows.n_columns + 1
        self.size = self.n_leads * self.width
        if self.size > MOST_PARAMETERS:
            raise ValueError(
                f"The model has {self.size:,} coefficients, and their covariance is computed for at most "
                f"{MOST_PARAMETERS:,}. Use fewer columns or classes."
            )

    @property
    def is_tiny(self) -> bool:
        return Problem(self.rows, self.loss, Penalty(0.0, 0.0)).is_tiny

    def for_each_lead(self, marks: Array) -> Array:
        return np.tile(marks, self.n_leads)

    @property
    def free(self) -> Array:
        """Marks all parameters but the intercepts of a model without them."""
        return self.for_each_lead(np.append(np.ones(self.width - 1, bool), self.rows.has_intercept))

    def parameters(self, coef: Array) -> Array:
        """From the engine's coefficients."""
        lines = leads_of(coef).copy()
        lines[:, -1] += lines[:, :-1] @ self.rows.centre
        return lines.ravel()

    def coefficients(self, parameters: Array) -> Array:
        """The engine's coefficients. Those of several classes sum to zero."""
        coef = np.zeros((self.rows.n_scores, self.width))
        coef[-self.n_leads :] = parameters.reshape(self.n_leads, -1)
        coef[:, -1] -= coef[:, :-1] @ self.rows.centre
        return coef - coef.mean(axis=0) if len(coef) > 1 else coef

    def expand(self, coef: Array) -> Expansion:
        loss, gradient = self.rows.evaluate(self.loss, coef)
        if not math.isfinite(loss):
            raise NotFiniteError
        gradient = gradient[-self.n_leads :]
        gradient[:, :-1] -= gradient[:, -1:] * self.rows.centre
        chosen = np.zeros(coef.shape, bool)
        chosen[-self.n_leads :] = True
        information = assemble(self.rows, chosen, math.inf, np.float64)
        if not np.isfinite(information.diagonal()).all():
            raise NotFiniteError
        return Expansion(loss, gradient.ravel(), information)

    def prior_precision(self, strength: float) -> Array:
        """Of the parameters, if each of the engine's coefficients but the intercepts has this precision."""
        between_leads = np.eye(self.n_leads) - (1 / self.rows.n_scores if self.n_leads > 1 else 0)
        return np.kron(strength * between_leads, np.diag(np.append(np.ones(self.width - 1), 0)))
