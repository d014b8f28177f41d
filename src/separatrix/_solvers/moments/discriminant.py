"""The linear discriminant of Gaussian classes that share a covariance, and Fisher's projection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from separatrix._math.moments import Moments, share
from separatrix._rows.moments.memory import RowsInMemory
from separatrix._runtime.arrays import Array
from separatrix._solvers.moments.shrinkage import LedoitWolf, mean_variance
from separatrix._solvers.moments.whitening import VARIANCE_FLOOR

_TIE_BREAK = 1e-6  # More than rounding, so that of classes equally far out the last always wins.


class Whitener(NamedTuple):
    """Products of rows with a matrix U, and with its transpose, where `U @ U.T` is the inverse covariance."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]

    @classmethod
    def of(cls, whitening: Array) -> "Whitener":
        # SciPy's BLAS made the whitening, and NumPy's would have to compete with its spinning threads.
        return cls(
            lambda rows: blas.dtrmm(1.0, whitening.T, rows.T, trans_a=True).T,
            lambda rows: blas.dtrmm(1.0, whitening.T, rows.T).T,
        )


class Discriminant(NamedTuple):
    """Class k has the score `coef[k] @ x + offsets[k]`, before its prior. `centre` is the mean row."""

    centre: Array
    coef: Array
    offsets: Array
    directions: Array  # Fisher's, one to a line, with unit variance within the classes.
    separations: Array  # The variance between the classes along each direction.


def discriminant(moments: Moments, whitener: Whitener) -> Discriminant:
    centre = moments.mean()
    white = whitener.forward(np.where(moments.counts > 0, moments.means - centre, 0.0))
    coef = whitener.backward(white)
    offsets = -0.5 * np.einsum("kj,kj->k", white, white) - coef @ centre
    weighted = white * np.sqrt(moments.counts / moments.counts.sum())
    values, vectors = _singular_directions(weighted)
    rank = min(len(white) - 1, white.shape[1])
    values = values[:rank]
    vectors = vectors[:rank]
    # A direction's sign is arbitrary. The class that lies farthest along it is put on the positive side.
    positions = vectors @ white.T
    leaning = np.abs(positions) * (1 + _TIE_BREAK * np.arange(len(white)) / len(white))
    signs = np.where(positions[np.arange(rank), leaning.argmax(axis=1)] < 0, -1.0, 1.0)
    return Discriminant(centre, coef, offsets, whitener.backward(vectors * signs[:, None]), values**2)


def _singular_directions(lines: Array) -> tuple[Array, Array]:
    if len(lines) == 2 and (length := float(blas.dnrm2(lines[0] - lines[1]))):  # Two classes lie on one line.
        return np.array([blas.dnrm2(lines.ravel())]), (lines[:1] - lines[1]) / length
    return scipy.linalg.svd(lines, full_matrices=False, check_finite=False)[1:]


def wide_whitener(rows: RowsInMemory, moments: Moments, shrinkage: float | str | None) -> Whitener:
    """For dense rows with more columns than rows, without a matrix of columns by columns."""
    Z = moments.means[rows.labels]
    np.subtract(rows.X, Z, out=Z)
    Z *= np.sqrt(rows.weights / moments.counts.sum())[:, None]
    spread = moments.spreads()
    ridge = _shrink_rows(Z, rows, moments, shrinkage)
    # The covariance is Z.T @ Z plus the diagonal `ridge`. In these units it is `rest` across all rows.
    is_shrunk = (ridge >= VARIANCE_FLOOR * spread**2).any()
    unit = np.sqrt(np.maximum(ridge, VARIANCE_FLOOR * spread**2)) if is_shrunk else spread
    Z /= unit
    gram = blas.dsyrk(1.0, Z.T, trans=True)
    values, vectors = scipy.linalg.eigh(gram, lower=False, driver="evd", overwrite_a=True, check_finite=False)
    rest = 1.0 if is_shrunk else VARIANCE_FLOOR
    values = np.maximum(values, VARIANCE_FLOOR)
    gains = ((values + is_shrunk) ** -0.5 - rest**-0.5) / values

    def inverse_root(A: Array) -> Array:
        along = np.einsum("ki,ij->kj", blas.dgemm(1.0, A, Z.T), vectors) * gains
        return A * rest**-0.5 + blas.dgemm(1.0, np.einsum("kj,ij->ki", along, vectors), Z.T, trans_b=True)

    return Whitener(lambda A: inverse_root(A / unit), lambda A: inverse_root(A) / unit)


def _shrink_rows(Z: Array, rows: RowsInMemory, moments: Moments, shrinkage: float | str | None) -> Array:
    """Shrink the covariance `Z.T @ Z` in place. Returns the diagonal that is to be added to it."""
    shares = moments.counts / moments.counts.sum()
    if not isinstance(shrinkage, str):
        Z *= np.sqrt(1 - (shrinkage or 0))
        return (shrinkage or 0) * mean_variance(moments.squares() / moments.counts.sum())

    def squared_norms(scales: Array) -> Array:
        parts = (Z[rows.labels == k] * scale for k, scale in enumerate(scales))
        return share(np.array([np.square(part @ part.T).sum() for part in parts]), shares[:, 0] ** 2)

    amounts, targets = LedoitWolf.of(rows, moments, squared_norms)
    Z *= np.sqrt(1 - amounts)[rows.labels]
    return (shares * amounts * targets).sum(axis=0)
