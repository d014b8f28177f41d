"""The elastic net, of which the ridge, the lasso and no penalty at all are cases."""

import math
from dataclasses import dataclass

import numpy as np

from separatrix._runtime.arrays import Array

_NO_COLUMNS = np.empty(0, np.intp)


def inner(a: Array, b: Array) -> float:
    """The sum of the products of two matrices' entries."""
    return float(a.ravel().dot(b.ravel()))


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σⱼ weightsⱼ (l1 |wⱼ| + l2 wⱼ² / 2), over the columns j. It is false if it penalises nothing."""

    l1: float
    l2: float
    weights: Array | float = 1.0

    @classmethod
    def of(cls, C: float, l1_ratio: float, weights: Array | None = None) -> "Penalty":
        """The penalty that stands beside an unscaled loss as this ratio does beside C times the loss."""
        if weights is not None and not weights.any():
            return cls(0.0, 0.0)
        return cls(l1_ratio / C, (1 - l1_ratio) / C, 1.0 if weights is None else weights)

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    @property
    def lasso(self) -> Array | float:
        """The strength of the L1 term in each column."""
        return self.l1 * self.weights

    @property
    def ridge(self) -> Array | float:
        """The strength of the L2 term in each column."""
        return self.l2 * self.weights

    @property
    def is_uniform(self) -> bool:
        return isinstance(self.weights, float)

    @property
    def free_columns(self) -> Array:
        """The columns whose weight is zero."""
        return _NO_COLUMNS if self.is_uniform else np.flatnonzero(np.equal(self.weights, 0))

    def strengthened(self, factor: float) -> "Penalty":
        """The same penalty, for columns whose variance is `factor` times smaller."""
        return Penalty(self.l1 * math.sqrt(factor), self.l2 * factor, self.weights)

    def value(self, w: Array) -> float:
        weighted = w if self.is_uniform else self.weights * w
        lasso = self.l1 * float(np.abs(weighted).sum()) if self.l1 else 0.0
        return lasso + (0.5 * self.l2 * inner(weighted, w) if self.l2 else 0.0)

    def nearest_subgradient(self, w: Array, target: Array) -> Array:
        """The subgradient at w that lies nearest to `target`."""
        if not self.l1:
            return self.ridge * w
        return self.ridge * w + np.where(w == 0, np.clip(target, -self.lasso, self.lasso), self.lasso * np.sign(w))

    def slack(self, w: Array, dual: Array) -> tuple[float, float]:
        """How far `dual`, the negative gradient of the loss, is from being a subgradient at w.

        Returns a factor of at most 1 that brings `dual` into the domain of the penalty's conjugate, and then the
        Fenchel-Young gap, as a sum of terms none of which is negative.
        """
        weights = self.weights
        if not self.is_uniform:
            if dual[:, self.free_columns].any():
                return 0.0, self.value(w)
            weights = np.where(np.equal(weights, 0), 1.0, weights)
            w = w * np.not_equal(self.weights, 0)
        if not self.l2:
            largest = float(np.abs(dual / weights).max())
            factor = 1.0 if largest <= self.l1 else self.l1 / largest
            return factor, max(0.0, self.value(w) - factor * inner(w, dual))
        gap = 0.0
        if self.l1:
            clipped = np.clip(dual, -self.lasso, self.lasso)
            gap = max(0.0, float(np.abs(self.lasso * w).sum()) - inner(w, clipped))
            dual = dual - clipped
        residual = dual - self.ridge * w
        gap += 0.5 * inner(residual / weights, residual) / self.l2
        return 1.0, gap if math.isfinite(gap) else math.inf
