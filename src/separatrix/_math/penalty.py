"""The elastic net, of which the ridge, the lasso and no penalty at all are cases."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array


def inner(a: Array, b: Array) -> float:
    """The sum of products of two matrices. Unlike BLAS on long vectors, it sets no threads spinning."""
    return float(a.ravel().dot(b.ravel()) if a.size < 10_000 else np.einsum("ij,ij", a, b))


class Penalty(NamedTuple):
    """l1 |w|₁ + l2 |w|² / 2."""

    l1: float
    l2: float

    @classmethod
    def of(cls, C: float, l1_ratio: float) -> "Penalty":
        """The penalty that stands beside an unscaled loss as this ratio does beside C times the loss."""
        return cls(l1_ratio / C, (1 - l1_ratio) / C)

    def value(self, w: Array) -> float:
        lasso = self.l1 * float(np.abs(w).sum()) if self.l1 else 0.0
        return lasso + (0.5 * self.l2 * inner(w, w) if self.l2 else 0.0)

    def slack(self, w: Array, pull: Array) -> tuple[float, float]:
        """How far `pull`, the negative gradient of the loss, is from balancing the penalty at w.

        Returns a factor of at most 1 that brings `pull` into the domain of the penalty's conjugate, and
        then the Fenchel-Young gap, as a sum of terms none of which is negative.
        """
        if not self.l2:
            largest = float(np.abs(pull).max())
            shrink = 1.0 if largest <= self.l1 else self.l1 / largest
            return shrink, max(0.0, self.value(w) - shrink * inner(w, pull))
        lasso = 0.0
        if self.l1:
            held = np.clip(pull, -self.l1, self.l1)
            lasso, pull = max(0.0, self.l1 * float(np.abs(w).sum()) - inner(w, held)), pull - held
        excess = pull - self.l2 * w
        squares = inner(excess, excess)
        return 1.0, lasso + 0.5 * squares / self.l2 if math.isfinite(squares) else math.inf
