"""Covariances: shrinking them, and inverting them whatever their rank and units."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from separatrix._math.moments import Moments, share
from separatrix._runtime.arrays import Array

EIGENVALUE_FLOOR = 1e-9  # For a covariance of columns that are standardised by their total spread.


def spreads(moments: Moments) -> Array:
    """The total standard deviation of each column, or 1 if it is constant."""
    variance = moments.variance()
    return np.sqrt(np.where(variance > 0, variance, 1.0))


def whitening(covariance: Array, spread: Array) -> Array:
    """The lower triangular W whose `W.T @ W` is the inverse of a covariance, once that is floored."""
    standard = covariance / spread
    standard /= spread[:, None]
    # A column without variance is an eigenvector. Setting it aside often leaves nothing to floor.
    if len(flat := (standard.diagonal() <= 0).nonzero()[0]):
        standard[flat], standard[:, flat], standard[flat, flat] = 0, 0, 1
    inverse = _inverse_factor(standard)
    if inverse is None:
        values, vectors = scipy.linalg.eigh(standard, driver="evd", check_finite=False)
        vectors /= np.sqrt(np.maximum(values, EIGENVALUE_FLOOR))
        inverse = scipy.linalg.rq(vectors, mode="r", check_finite=False).T
        inverse *= np.sign(inverse.diagonal())[:, None]
    if len(flat):
        inverse[flat], inverse[:, flat], inverse[flat, flat] = 0, 0, EIGENVALUE_FLOOR**-0.5
    inverse /= spread
    return inverse


def _inverse_factor(standard: Array) -> Array | None:
    """The inverse of the Cholesky factor, if that proves every eigenvalue to be above the floor."""
    upper, failed = lapack.dpotrf(standard.T)
    if not failed:
        upper, failed = lapack.dtrtri(upper, overwrite_c=True)
    is_sound = not failed and np.einsum("ij,ij", upper, upper) * EIGENVALUE_FLOOR < 1  # The inverse's trace.
    return upper.T if is_sound else None


def shrunk(covariance: Array, amount: Any, target: Array) -> Array:
    """Covariances moved towards diagonal targets, in place."""
    covariance *= 1 - np.asarray(amount)[..., None]
    np.einsum("...ii->...i", covariance)[...] += amount * target
    return covariance


def mean_variance(variances: Array) -> Array:
    """The target of fixed shrinkage."""
    return np.add.reduce(variances, axis=-1, keepdims=True) / variances.shape[-1]


class LedoitWolf(NamedTuple):
    """How far to shrink each class's covariance, and towards which diagonal."""

    amounts: Array
    targets: Array

    @classmethod
    def of(cls, rows: Any, moments: Moments, squared_norms: Any) -> "LedoitWolf":
        """Estimate it on each class's standardised columns, by one more pass over the rows.

        `squared_norms(scales)` is the sum of squares of each class's covariance, with columns times `scales`.
        """
        scatter = moments.scatter if moments.form == "diagonal" else moments.scatter.diagonal(0, 1, 2)
        variances, counts = share(np.maximum(scatter, 0), moments.counts), moments.counts[:, 0]
        units = np.where(variances > 0, variances, spreads(moments) ** 2)
        scales = 1 / np.sqrt(units)

        def fourth_powers(block: Any) -> Any:
            z = (block.X - moments.means[block.labels]) * scales[block.labels]
            return block.with_values(np.einsum("ij,ij->i", z, z)[:, None] ** 2).sums()

        norms, level = squared_norms(scales), mean_variance(variances / units)
        distance = norms - variances.shape[1] * level[:, 0] ** 2
        noise = share(share(rows.reduce(fourth_powers).totals[:, 0], counts) - norms, counts)
        amounts = share(np.clip(noise, 0, np.maximum(distance, 0)), distance)
        return cls(amounts[:, None], level * units)


def ledoit_wolf_covariances(rows: Any, moments: Moments) -> Array:
    covariances = class_covariances(moments)

    def squared_norms(scales: Array) -> Array:
        return np.array([np.square(c * s * s[:, None]).sum() for c, s in zip(covariances, scales, strict=True)])

    return shrunk(covariances, *LedoitWolf.of(rows, moments, squared_norms))


def class_covariances(moments: Moments) -> Array:
    return share(moments.scatter, moments.counts[:, :, None])
