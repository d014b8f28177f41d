"""Two-class likelihoods that are computed with array operations, outside compiled code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix._math.losses import Derivatives, Properties
from separatrix._runtime.arrays import Array

_QUANTILE_ERROR = 1e-9  # Relative to the interquartile range.


class ArrayLoss:
    """The negative log-likelihood of P(y = 1) = F(score), for a distribution function F.

    It may not be convex, so its curvature is the Fisher information.
    """

    properties = Properties(is_convex=False, is_piecewise=False, has_dual_step=False)

    def logs(self, score: Array) -> tuple[Array, Array, Array]:
        """ln F, ln (1 - F) and ln F′."""
        raise NotImplementedError

    def quantile(self, probability: float) -> float:
        raise NotImplementedError

    def derivatives(self, score: Array, sign: Any) -> Derivatives:
        with np.errstate(all="ignore"):
            below, above, density = self.logs(score)
            own = np.where(sign > 0, below, above)
            hazard = np.exp(density - own)
            information = np.exp(2 * density - below - above)
        return -own, -sign * _finite_or_zero(hazard), _finite_or_zero(information)


def _finite_or_zero(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)


@dataclass(frozen=True)
class Distribution(ArrayLoss):
    """Any frozen continuous distribution of `scipy.stats`."""

    frozen: Any

    def logs(self, score: Array) -> tuple[Array, Array, Array]:
        return self.frozen.logcdf(score), self.frozen.logsf(score), self.frozen.logpdf(score)

    def quantile(self, probability: float) -> float:
        """SciPy finds some quantiles by iteration, so a symmetric distribution's median can miss 0 by a little."""
        lower, value, upper = self.frozen.ppf([0.25, probability, 0.75])
        return 0.0 if abs(value) <= _QUANTILE_ERROR * (upper - lower) else float(value)


class Cauchit(ArrayLoss):
    """F(score) = 1/2 + arctan(score) / π."""

    def logs(self, score: Array) -> tuple[Array, Array, Array]:
        tail = np.arctan2(1, np.abs(score)) / np.pi
        small = np.log(tail)
        large = np.log1p(-tail)
        density = -np.log(np.pi) - 2 * np.log(np.hypot(1, score))
        return np.where(score < 0, small, large), np.where(score < 0, large, small), density

    def quantile(self, probability: float) -> float:
        return float(np.tan(np.pi * (probability - 0.5)))
