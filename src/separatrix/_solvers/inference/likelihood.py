"""A likelihood as a function of parameters that the data can determine."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.inference.protocol import InferenceRows, block_length
from separatrix._rows.inference.responses import logits_of
from separatrix._runtime.arrays import Array
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plan import Shape

MAX_PARAMETERS = 10_000


class SecondOrder(NamedTuple):
    """The negative log-likelihood to second order. For a link that is not convex, with the expected curvature."""

    loss: float
    gradient: Array
    information: Array


class Expandable(Protocol):
    """A likelihood as a function of flat parameters."""

    def at(self, parameters: Array) -> SecondOrder: ...


def require_few_enough(n_parameters: int) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The model has {n_parameters:,} coefficients, and their covariance is computed for at most "
            f"{MAX_PARAMETERS:,}. Use fewer columns or classes."
        )


class Likelihood:
    """Its parameters are flat: for each logit, a coefficient for each centred column and then an intercept."""

    def __init__(self, rows: InferenceRows, loss: Loss) -> None:
        self.rows = rows
        self.loss = loss
        self.n_logits = len(rows.class_weights) - 1
        self.width = rows.n_columns + 1
        self.size = self.n_logits * self.width
        require_few_enough(self.size)

    @property
    def is_tiny(self) -> bool:
        return Shape.of(self.rows).is_tiny

    @property
    def pass_flops(self) -> float:
        """Of a block's product with the covariance, which is the largest in any pass."""
        return 2.0 * min(block_length(self.size), self.rows.n_rows) * self.size**2

    def for_each_logit(self, marks: Array) -> Array:
        return np.tile(marks, self.n_logits)

    @property
    def free(self) -> Array:
        """Marks all parameters but the intercepts of a model without them."""
        return self.for_each_logit(np.append(np.ones(self.width - 1, bool), self.rows.has_intercept))

    def parameters(self, coef: Array) -> Array:
        """From the engine's coefficients."""
        lines = logits_of(coef).copy()
        lines[:, -1] += lines[:, :-1] @ self.rows.centre
        return lines.ravel()

    def coefficients(self, parameters: Array) -> Array:
        """The engine's coefficients. Those of several classes sum to zero."""
        coef = np.zeros((self.rows.n_scores, self.width))
        coef[-self.n_logits :] = parameters.reshape(self.n_logits, -1)
        coef[:, -1] -= coef[:, :-1] @ self.rows.centre
        return coef - coef.mean(axis=0) if len(coef) > 1 else coef

    def at(self, parameters: Array) -> SecondOrder:
        return self.expand(self.coefficients(parameters))

    def expand(self, coef: Array) -> SecondOrder:
        """At the engine's coefficients."""
        loss, gradient = self.rows.evaluate(self.loss, coef)
        if not math.isfinite(loss):
            raise NotFiniteError
        gradient = gradient[-self.n_logits :]
        gradient[:, :-1] -= gradient[:, -1:] * self.rows.centre
        chosen = np.zeros(coef.shape, bool)
        chosen[-self.n_logits :] = True
        information = self.rows.hessian(chosen)
        if not np.isfinite(information.diagonal()).all():
            raise NotFiniteError
        return SecondOrder(loss, gradient.ravel(), information)

    def prior_precision(self, strength: float | Array) -> Array:
        """Of the parameters, if each of the engine's coefficients but the intercepts has this precision."""
        between_logits = np.eye(self.n_logits) - (1 / self.rows.n_scores if self.n_logits > 1 else 0)
        return np.kron(between_logits, np.diag(np.append(np.broadcast_to(strength, self.width - 1), 0)))
