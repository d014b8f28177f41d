"""How widely the entries of X are spread, which decides a suitable gamma."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from separatrix._math.kernels import RBF
from separatrix._rows.kernel.prepare import measure
from separatrix._rows.kernel.tiles import RawExamples
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device, scratch_bytes, to_device, to_host
from separatrix._runtime.parallel import pieces

_BLOCK_ENTRIES = 2**16


def entry_variance(X: Matrix, weights: Array) -> float:
    """The variance of all entries, with each row repeated by its weight."""
    count, width = X.shape
    if sp.issparse(X):
        entries = X.data.astype(np.float64, copy=False)
        total = weights.sum() * width
        repeats = np.repeat(weights, np.diff(X.indptr))
        mean = np.einsum("i,i", repeats, entries) / total
        deviations = entries - mean
        return float((np.einsum("i,i,i", repeats, deviations, deviations) + (total - repeats.sum()) * mean**2) / total)
    if is_on_device(X):
        centre = X[int(weights.argmax())].mean(dtype=np.float64)
        shares = to_device(weights / (weights.sum() * width))
        first_moment = second_moment = 0.0
        for first, last in pieces(0, count, scratch_bytes() // (16 * width) + 1):
            block = X[first:last].astype(np.float64) - centre
            first_moment += float(block.sum(axis=1) @ shares[first:last])
            second_moment += float((block * block).sum(axis=1) @ shares[first:last])
        return second_moment - first_moment * first_moment
    centre = float(X[weights.argmax()].mean(dtype=np.float64))  # Near enough to the mean to stop cancellation.
    raw = RawExamples(np.ascontiguousarray(X), np.full(width, centre), 1.0, np.empty(0))
    # Any formula that sums products would do. The default kernel's loop is needed anyway.
    measures = measure(RBF(1.0), raw, np.ones(width), count)
    squares, sums = np.einsum("ki,i", measures, weights) / (weights.sum() * width)
    return float(squares - sums * sums)


def column_moments(X: Matrix, shares: Array) -> tuple[Array, Array]:
    """Each column's mean and variance, under weights that sum to 1."""
    if sp.issparse(X):
        means, variances = mean_variance_axis(X.astype(np.float64, copy=False), axis=0, weights=shares)
        return means, variances
    centre = to_host(X[int(shares.argmax())]).astype(np.float64)
    sums = np.zeros((2, X.shape[1]))
    for first, last in pieces(0, len(X), _BLOCK_ENTRIES // X.shape[1] + 1):
        block = to_host(X[first:last]) - centre
        sums += np.einsum("i,ij", shares[first:last], block), np.einsum("i,ij", shares[first:last], block * block)
    return centre + sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)
