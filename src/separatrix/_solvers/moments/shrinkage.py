"""Shrinking covariances towards a diagonal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix._math.moments import Moments, Sums, share
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.dense import DenseRows
from separatrix._runtime.arrays import Array


def shrunk(covariance: Array, amount: float | Array, target: Array) -> Array:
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
    def of(cls, rows: ClassRows, moments: Moments, squared_norms: Callable[[Array], Array]) -> "LedoitWolf":
        """Estimate it on each class's standardised columns, by one more pass over the rows.

        `squared_norms(scales)` is the sum of squares of each class's covariance, with columns times `scales`.
        """
        scatter = moments.scatter if moments.form == "diagonal" else moments.scatter.diagonal(0, 1, 2)
        variances = share(np.maximum(scatter, 0), moments.counts)
        counts = moments.counts[:, 0]
        units = np.where(variances > 0, variances, moments.spreads() ** 2)
        scales = 1 / np.sqrt(units)

        def fourth_powers(block: DenseRows) -> Sums:
            z = (block.X - moments.means[block.labels]) * scales[block.labels]
            return block.with_values(np.einsum("ij,ij->i", z, z)[:, None] ** 2).sums()

        norms = squared_norms(scales)
        level = mean_variance(variances / units)
        distance = norms - variances.shape[1] * level[:, 0] ** 2
        noise = share(share(rows.reduce(fourth_powers).totals[:, 0], counts) - norms, counts)
        amounts = share(np.clip(noise, 0, np.maximum(distance, 0)), distance)
        return cls(amounts[:, None], level * units)


def ledoit_wolf_covariances(rows: ClassRows, moments: Moments) -> Array:
    covariances = class_covariances(moments)

    def squared_norms(scales: Array) -> Array:
        return np.array([np.square(c * s * s[:, None]).sum() for c, s in zip(covariances, scales, strict=True)])

    return shrunk(covariances, *LedoitWolf.of(rows, moments, squared_norms))


def class_covariances(moments: Moments) -> Array:
    return share(moments.scatter, moments.counts[:, :, None])
