"""The maximum of a likelihood, with or without Firth's penalty, along given directions.

The penalty is -½ ln det of the information. Its Hessian would cost far more than the information does,
so Newton's method uses the information, corrected by the changes in the penalty's gradient.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix._rows.inference.information import log_determinant_gradient
from separatrix._rows.inference.protocol import Blocks
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.inference.likelihood import Expandable, Likelihood
from separatrix._solvers.inference.matrices import Basis, invert
from separatrix._solvers.newton.problem import NotFiniteError, Solution

_MEMORY = 8
_PATIENCE = 8  # Steps without progress, after which only rounding error is left.
_NOISE = 1e-13


@dataclass
class Budget:
    """The iterations that a search may take."""

    limit: float = math.inf
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit


class Point(NamedTuple):
    parameters: Array
    loss: float
    value: float  # The loss plus the penalty.
    gradient: Array  # Of the value.
    penalty_gradient: Array
    information: Array
    covariance: Array


class Objective(NamedTuple):
    """The parameters that `kept` does not mark stay zero."""

    likelihood: Expandable
    kept: Array
    firth: Blocks | None = None  # With Firth's penalty, the likelihood's rows.

    def at(self, parameters: Array) -> Point:
        loss, gradient, information = self.likelihood.at(parameters)
        covariance, log_determinant = invert(information, self.kept)
        if self.firth is None:
            return Point(parameters, loss, loss, gradient, 0 * gradient, information, covariance)
        pull = -self.firth.total(partial(log_determinant_gradient, covariance))
        return Point(parameters, loss, loss - log_determinant / 2, gradient + pull, pull, information, covariance)

    def advance(self, point: Point, step: Array, slope: float, slack: float) -> tuple[Point, float] | None:
        """The first of ever shorter steps that gains enough of this slope, less `slack`, and its length."""
        for length in 0.5 ** np.append(np.arange(4), np.arange(5, 80, 3)):
            try:
                with np.errstate(all="ignore"):
                    trial = self.at(point.parameters + length * step)
            except (NotFiniteError, np.linalg.LinAlgError):
                continue
            # Near the optimum the gain is lost in rounding error, but the slope still tells.
            rise, is_flatter = trial.value - point.value, abs(trial.gradient @ step) < -0.5 * slope
            if rise <= 0.1 * length * slope + slack or (is_flatter and rise < 1e-8 * (1 + point.loss)):
                return trial, length
        return None


def descend(
    objective: Objective, point: Point, directions: Array, tolerance: float = 1e-13, budget: Budget | None = None
) -> tuple[Point, float]:
    """Move along the columns of `directions` until the relative decrement, which is returned, is within `tolerance`."""
    budget, history = budget or Budget(), deque[tuple[Array, Array]](maxlen=_MEMORY)
    least, idle = math.inf, 0
    while True:
        step = _step(point, directions, history)
        slope, scale = float(step @ point.gradient), 1 + point.loss
        decrement = -slope / scale
        if decrement <= tolerance or budget.is_spent or idle >= _PATIENCE:
            return point, decrement
        if (found := objective.advance(point, step, slope, _NOISE * scale)) is None:
            return point, decrement
        new = found[0]
        history.append((new.parameters - point.parameters, new.penalty_gradient - point.penalty_gradient))
        idle = 0 if decrement < least / 2 or new.value < point.value - 1e-10 * scale else idle + 1
        point, least = new, min(least, decrement)
        budget.used += 1
        report("Fitting")


def _step(point: Point, directions: Array, history: Sequence[tuple[Array, Array]]) -> Array:
    """BFGS updates of the inverse information, for secants that add the penalty's curvature to it."""
    inverse = directions @ invert(directions.T @ point.information @ directions)[0] @ directions.T
    for move, penalty_change in history:
        change = point.information @ move + penalty_change
        if (curvature := move @ change) > 0.05 * (move @ (change - penalty_change)):
            image = inverse @ change / curvature
            half = np.outer(move, image - move * (1 + change @ image) / (2 * curvature))
            inverse -= half + half.T
    return -inverse @ point.gradient


def fit_firth(likelihood: Likelihood, tol: float, max_iter: int | None) -> Solution:
    """A column that depends on those before it gets a coefficient of zero."""
    rows, start = likelihood.rows, np.zeros(likelihood.size)
    basis = Basis.of(likelihood.at(start).information, likelihood.width, rows.has_intercept)
    objective = Objective(likelihood, likelihood.for_each_logit(basis.kept), firth=rows)
    budget = Budget(math.inf if max_iter is None else max_iter)
    tolerance = 1e-22 if likelihood.is_tiny else tol**2
    point, decrement = descend(objective, objective.at(start), np.eye(len(start))[:, objective.kept], tolerance, budget)
    certificate = Certificate(point.value, math.nan, math.nan, bool(decrement <= max(tol**2, 1e-4 * tol)))
    return Solution(likelihood.coefficients(point.parameters), certificate, budget.used)
