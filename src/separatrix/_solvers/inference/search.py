"""The maximum of a likelihood, with or without Firth's penalty, along given directions.

The penalty is -½ ln det of the information (Firth, 1993). Its Hessian would cost far more than the information
does, so Newton's method uses the information, corrected by the changes in the penalty's gradient.
"""

import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix._rows.inference.information import log_determinant_gradient
from separatrix._rows.inference.protocol import Blocks
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.progress import report
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.inference.likelihood import Expandable, Likelihood
from separatrix._solvers.inference.matrices import ColumnBasis, invert, require_chance_gain
from separatrix._solvers.newton.descent import TO_ROUNDING_ERROR
from separatrix._solvers.newton.plain import iterates
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Solution, Step
from separatrix._solvers.newton.solve import minimise

_MEMORY = 8  # Secant pairs.
_LEAST_CURVATURE = 0.05  # Of the information's. A secant pair with less would make the step far too long.
_DEFAULT_TOLERANCE = 1e-13  # A relative decrement.
_STATIONARY = 1e-4  # Of tol. A relative decrement below it counts as converged, as in the engine.
_RIDGE_TOLERANCE = 1e-6


class LikelihoodPoint(NamedTuple):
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

    def at(self, parameters: Array) -> LikelihoodPoint:
        loss, gradient, information = self.likelihood.at(parameters)
        covariance, log_determinant = invert(information, self.kept)
        if self.firth is None:
            return LikelihoodPoint(parameters, loss, loss, gradient, np.zeros(len(gradient)), information, covariance)
        penalty_gradient = -self.firth.total(partial(log_determinant_gradient, covariance))
        value = loss - log_determinant / 2
        return LikelihoodPoint(
            parameters, loss, value, gradient + penalty_gradient, penalty_gradient, information, covariance
        )

    def try_at(self, parameters: Array) -> LikelihoodPoint | None:
        """None if the likelihood overflows there, or has no curvature left."""
        try:
            with np.errstate(all="ignore"):
                return self.at(parameters)
        except (NotFiniteError, np.linalg.LinAlgError):
            return None


class Minimum(NamedTuple):
    point: LikelihoodPoint
    decrement: float  # Relative to the loss.
    n_iter: int


def minimum(
    objective: Objective,
    start: LikelihoodPoint,
    directions: Array,
    tolerance: float = _DEFAULT_TOLERANCE,
    max_iter: int | None = None,
) -> Minimum:
    """Move along the columns of `directions` until the relative decrement is within `tolerance`."""
    for n_iter, point, step, _ in iterates(start, objective.try_at, _CorrectedNewton(directions), max_iter):
        report("Fitting")
        found = Minimum(point, step.decrement / (1 + point.loss), n_iter)
        if found.decrement <= tolerance:
            break
    return found


class _CorrectedNewton:
    """Steps with the inverse information, after BFGS updates whose secants add the penalty's curvature to it."""

    def __init__(self, directions: Array) -> None:
        self._directions = directions
        self._secants = deque[tuple[Array, Array]](maxlen=_MEMORY)
        self._last: LikelihoodPoint | None = None

    def __call__(self, point: LikelihoodPoint) -> Step:
        if last := self._last:
            self._secants.append((point.parameters - last.parameters, point.penalty_gradient - last.penalty_gradient))
        self._last = point
        directions = self._directions
        with blas_threads(len(directions) ** 3):
            inverse = directions @ invert(directions.T @ point.information @ directions)[0] @ directions.T
        for move, penalty_change in self._secants:
            change = point.information @ move + penalty_change
            curvature = move @ change
            if curvature > _LEAST_CURVATURE * (move @ (change - penalty_change)):
                image = inverse @ change / curvature
                half = np.outer(move, image - move * (1 + change @ image) / (2 * curvature))
                inverse -= half + half.T
        direction = -inverse @ point.gradient
        return Step(direction, -float(direction @ point.gradient))


def fit_firth(likelihood: Likelihood, tol: float, max_iter: int | None) -> Solution:
    """A column that depends on those before it gets a coefficient of zero, or raises `NearlyDependentError`."""
    start = np.zeros(likelihood.size)
    tolerance = TO_ROUNDING_ERROR if likelihood.is_tiny else tol**2
    with blas_threads(likelihood.pass_flops):
        basis = ColumnBasis.of(likelihood.at(start).information, likelihood.width, likelihood.rows.has_intercept)
        _require_no_real_difference(likelihood, basis)
        objective = Objective(likelihood, likelihood.for_each_logit(basis.kept), firth=likelihood.rows)
        directions = np.eye(likelihood.size)[:, objective.kept]
        point, decrement, n_iter = minimum(objective, objective.at(start), directions, tolerance, max_iter)
    certificate = Certificate(point.value, math.nan, math.nan, bool(decrement <= max(tol**2, _STATIONARY * tol)))
    return Solution(likelihood.coefficients(point.parameters), certificate, n_iter, routes=frozenset([Route.FIRTH]))


def _require_no_real_difference(likelihood: Likelihood, basis: ColumnBasis) -> None:
    """The penalty needs the information, which cannot hold a tiny difference of columns. A ridge fit can."""
    dependent = np.flatnonzero(~basis.kept[:-1] & (basis.variances > 0))
    if not len(dependent):
        return
    ridge = likelihood.parameters(minimise(likelihood.rows, likelihood.loss, C=1.0, tol=_RIDGE_TOLERANCE).coef)
    folded = basis.fold(ridge.reshape(likelihood.n_logits, -1)).ravel()
    rise = likelihood.at(folded).loss - likelihood.at(ridge).loss
    require_chance_gain(rise, likelihood.rows.class_weights.sum() / likelihood.rows.n_rows, dependent)
