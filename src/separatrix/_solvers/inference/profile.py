"""Tests and intervals from the likelihood itself, maximised over all but some of its parameters."""

import math

import numpy as np
from scipy.optimize import brentq

from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.search import Objective, Point, descend

_MAX_DOUBLINGS = 30
_MAX_MOVES = 100


class Profile:
    """The least value of the objective, as a function of `contrast @ parameters`."""

    def __init__(self, objective: Objective, best: Point, contrast: Array) -> None:
        self._objective, self._best, self._contrast = objective, best, contrast * objective.kept
        self._estimate, self._error = (
            float(contrast @ best.parameters),
            math.sqrt(contrast @ best.covariance @ contrast),
        )
        pivot = np.argmax(self._contrast**2 * best.covariance.diagonal())
        directions = np.eye(len(contrast))
        directions[pivot] -= self._contrast / contrast[pivot]
        self._directions = directions[:, objective.kept & (np.arange(len(contrast)) != pivot)]
        self._last, self._known = best, {self._estimate: 0.0}

    def root(self, target: float) -> float:
        """The square root of the likelihood-ratio statistic against this value of the contrast."""
        if target not in self._known:
            self._last = self._held_at(target)
            self._known[target] = math.sqrt(2 * max(self._last.value - self._best.value, 0))
        return self._known[target]

    def limit(self, z: float) -> float:
        """The value at which `root` reaches |z|, on the side of z's sign."""
        near, far = self._estimate, self._estimate + z * self._error
        for _ in range(_MAX_DOUBLINGS):
            if self.root(far) >= abs(z):
                return brentq(lambda target: self.root(target) - abs(z), near, far, xtol=1e-7 * self._error)
            near, far = far, 2 * far - self._estimate
        return math.copysign(math.inf, z)

    def _held_at(self, target: float) -> Point:
        """Follow the ridge of the likelihood, in stages where it bends."""
        point = min(self._best, self._last, key=lambda start: abs(target - self._contrast @ start.parameters))
        for _ in range(_MAX_MOVES):
            ridge, distance = point.covariance @ self._contrast, target - self._contrast @ point.parameters
            slack = 10 + 3 * abs(point.value - self._best.value) + (distance / self._error) ** 2
            found = self._objective.advance(point, ridge * distance / (ridge @ self._contrast), 0.0, slack)
            if found is None:
                break
            point = descend(self._objective, found[0], self._directions)[0]
            if found[1] == 1:
                break
        return point
