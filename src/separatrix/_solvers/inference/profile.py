"""Tests and intervals from the profile likelihood, which is maximised over all parameters but one contrast."""

import math

import numpy as np
from scipy.optimize import brentq

from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.search import LikelihoodPoint, Objective, minimum

_MAX_DOUBLINGS = 30  # Of the distance from the estimate, after which a limit counts as infinite.
_MAX_STAGES = 100
_LIMIT_TOLERANCE = 1e-7  # Standard errors.
_STAGE_LENGTHS = 0.5 ** np.append(np.arange(4), np.arange(5, 80, 3))
# A stage may raise the objective by this much, by this multiple of its rise so far, and by twice its quadratic model's.
_ALLOWED_RISE = 10.0
_ALLOWED_GROWTH = 3.0


class Profile:
    """The least value of the objective, as a function of `contrast @ parameters`."""

    def __init__(self, objective: Objective, best: LikelihoodPoint, contrast: Array) -> None:
        self._objective = objective
        self._best = best
        self._contrast = contrast * objective.kept
        self._estimate = float(contrast @ best.parameters)
        self._std_err = math.sqrt(contrast @ best.covariance @ contrast)
        # The directions that leave the contrast as it is: each parameter's own, offset in that of a pivot.
        pivot = np.argmax(self._contrast**2 * best.covariance.diagonal())
        directions = np.eye(len(contrast))
        directions[pivot] -= self._contrast / contrast[pivot]
        self._directions = directions[:, objective.kept & (np.arange(len(contrast)) != pivot)]
        self._last = best
        self._roots = {self._estimate: 0.0}

    def root(self, target: float) -> float:
        """The square root of the likelihood-ratio statistic against this value of the contrast."""
        if target not in self._roots:
            self._last = self._held_at(target)
            self._roots[target] = math.sqrt(2 * max(self._last.value - self._best.value, 0))
        return self._roots[target]

    def limit(self, z: float) -> float:
        """The value at which `root` reaches |z|, on the side of z's sign."""
        near = self._estimate
        far = self._estimate + z * self._std_err
        for _ in range(_MAX_DOUBLINGS):
            if self.root(far) >= abs(z):
                tolerance = _LIMIT_TOLERANCE * self._std_err
                return brentq(lambda target: self.root(target) - abs(z), near, far, xtol=tolerance)
            near = far
            far = 2 * far - self._estimate
        return math.copysign(math.inf, z)

    def _held_at(self, target: float) -> LikelihoodPoint:
        """Predictor-corrector continuation: along the tangent of the profile, then back onto it, in stages."""
        point = min(self._best, self._last, key=lambda start: abs(target - self._contrast @ start.parameters))
        for _ in range(_MAX_STAGES):
            stage = self._predict(point, target)
            if stage is None:
                break
            predicted, has_arrived = stage
            point = minimum(self._objective, predicted, self._directions).point
            if has_arrived:
                break
        return point

    def _predict(self, point: LikelihoodPoint, target: float) -> tuple[LikelihoodPoint, bool] | None:
        """The farthest point towards the target where the objective is still moderate, and whether that is there."""
        tangent = point.covariance @ self._contrast
        distance = target - self._contrast @ point.parameters
        step = tangent * distance / (tangent @ self._contrast)
        allowed = (
            _ALLOWED_RISE + _ALLOWED_GROWTH * abs(point.value - self._best.value) + (distance / self._std_err) ** 2
        )
        for length in _STAGE_LENGTHS:
            trial = self._objective.try_at(point.parameters + length * step)
            if trial is not None and trial.value <= point.value + allowed:
                return trial, length == 1
        return None
