"""Inverting covariances, whatever their rank and units.

A direction in which a class varies keeps its variance, however small. One in which it does not gets a floor.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg

from separatrix._math.moments import share
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import try_cholesky
from separatrix._solvers.moments.scatter import Scatter, gram_factor, rounding_spread

VARIANCE_FLOOR = 1e-9  # For columns that are standardised by their total spread.
_THIN = 1e-3  # A direction with less total spread, in the same units, is standardised too before it is floored.


class Whitening:
    """For each covariance of one table, the lower triangular W whose WᵀW is its inverse."""

    def __init__(self, scatter: Scatter) -> None:
        self._scatter = scatter
        self._spreads = scatter.moments.spreads()

    def of_scatter(self, number: int, covariance: Array, ridge: float = 0.0) -> Array:
        """`covariance` is (1 - ridge) times one scatter matrix over its count, plus `ridge` times the identity."""

        def factor() -> Array:
            moments, factors = self._scatter.factored()
            count = moments.counts.sum() if moments.form == "pooled" else moments.counts[number, 0]
            own = factors[number] * np.sqrt(share(1 - ridge, np.asarray(count)))
            return np.vstack([own, np.sqrt(ridge) * np.eye(len(own))]) if ridge else own

        return self._whiten(covariance, factor, lambda: self._stretch)

    def of_estimate(self, covariance: Array) -> Array:
        """For any other covariance, such as a shrunk one."""
        return self._whiten(covariance, lambda: gram_factor(covariance), lambda: np.eye(len(covariance)))

    def _whiten(self, covariance: Array, factor: Callable[[], Array], stretch: Callable[[], Array]) -> Array:
        standard = covariance / self._spreads
        standard /= self._spreads[:, None]
        # A column without variance is an eigenvector. Setting it aside often leaves nothing to floor.
        flat = (standard.diagonal() <= 0).nonzero()[0]
        _set_aside(standard, flat, 1.0)
        inverse = _inverse_cholesky(standard)
        if inverse is None:
            inverse = self._floored_inverse(factor() / self._spreads, stretch())
            flat = flat[self._scatter.moments.variance()[flat] <= 0]  # The others may have been stretched.
        _set_aside(inverse, flat, VARIANCE_FLOOR**-0.5)
        inverse /= self._spreads
        return inverse

    def _floored_inverse(self, factor: Array, stretch: Array) -> Array:
        deviations, directions = _principal_axes(factor @ stretch)
        directions = stretch @ directions
        rounding = rounding_spread(directions, self._magnitudes)
        deviations = np.where(deviations > rounding, deviations, np.maximum(rounding, VARIANCE_FLOOR**0.5))
        inverse = scipy.linalg.rq(directions / deviations, mode="r", check_finite=False).T
        return inverse * np.sign(inverse.diagonal())[:, None]

    @cached_property
    def _magnitudes(self) -> Array:
        return self._scatter.moments.magnitudes() / self._spreads

    @cached_property
    def _stretch(self) -> Array:
        """The map that gives each thin direction a total spread of 1. Else the floor could exceed its variance."""
        moments, factors = self._scatter.factored()
        total = np.vstack([*factors, moments.between()]) / (np.sqrt(moments.counts.sum()) * self._spreads)
        deviations, directions = _principal_axes(total)
        is_thin = (deviations < _THIN) & (deviations > rounding_spread(directions, self._magnitudes))
        thin = directions[:, is_thin]
        return np.eye(len(directions)) + (thin * (1 / deviations[is_thin] - 1)) @ thin.T


def _set_aside(matrix: Array, columns: Array, diagonal: float) -> None:
    if len(columns):
        matrix[columns] = 0
        matrix[:, columns] = 0
        matrix[columns, columns] = diagonal


def _inverse_cholesky(standard: Array) -> Array | None:
    """The inverse of the Cholesky factor, if its size proves that no eigenvalue is near the rounding error."""
    if (factor := try_cholesky(standard)) is None:
        return None
    inverse = factor.inverse_factor()
    return inverse if np.einsum("ij,ij", inverse, inverse) * VARIANCE_FLOOR < 1 else None  # The inverse's trace.


def _principal_axes(factor: Array) -> tuple[Array, Array]:
    """The standard deviations of the covariance FᵀF along its eigenvectors, which are the columns of the second."""
    width = factor.shape[1]
    factor = factor[factor.any(axis=1)]
    if not len(factor):
        return np.zeros(width), np.eye(width)
    _, deviations, directions = scipy.linalg.svd(factor, full_matrices=len(factor) < width, check_finite=False)
    return np.pad(deviations, (0, width - len(deviations))), directions.T
