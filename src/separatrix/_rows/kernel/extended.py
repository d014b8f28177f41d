"""Kernel sums in extended precision, straight from the user's numbers.

They are some hundred times slower than the tiles, and serve only where the worst case of double precision
leaves a certificate in doubt. On a platform whose long double is a double, they vouch for nothing more.
"""

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import check_cancelled

ERROR_RATIO = float(np.finfo(np.longdouble).epsneg) / 2.0**-53  # Of its rounding errors to double precision's.

_BLOCK_ENTRIES = 2**18  # Of the vectors that are held in extended precision at a time.


def extended_sums(kernel: Kernel, vectors: Matrix, weights: Array, X: Matrix, origin: Array) -> Array:
    """`K(X - origin, vectors - origin) @ weights`, as long doubles."""
    formula = kernel.formula
    if kernel.is_radial:  # Differences are most accurate from the numbers as given.
        origin = np.zeros_like(origin)
    sums = np.zeros(X.shape[0], np.longdouble)
    step = _BLOCK_ENTRIES * vectors.shape[0] // (vectors.size + 1) + 1
    for first in range(0, vectors.shape[0], step):
        block = _extended(vectors[first : first + step], origin)
        block = block.tocsc() if sp.issparse(block) else block
        for r in range(X.shape[0]):
            check_cancelled()
            row = _extended(X[r : r + 1], origin)
            row = row.toarray()[0] if sp.issparse(row) else row[0]
            if kernel.is_radial:
                values = np.exp(-formula.gamma * _distances(kernel, block, row))
            else:
                values = formula.value(formula.gamma * (block @ row))
            sums[r] += values @ weights[first : first + step]
    return sums


def _extended(X: Matrix, origin: Array) -> Matrix:
    if not sp.issparse(X):
        return X.astype(np.longdouble) - origin
    X = sp.csr_array(X, dtype=np.longdouble)
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(origin[None]) if origin.any() else X


def _distances(kernel: Kernel, block: Matrix, row: Array) -> Array:
    distance = kernel.formula.distance
    if not sp.issparse(block):
        return np.asarray(distance(block, row).sum(axis=1))
    used = np.flatnonzero(row)
    from_zero = sp.csc_array((distance(block.data, 0), block.indices, block.indptr), block.shape)
    return np.asarray(distance(block[:, used].toarray(), row[used]).sum(axis=1) + from_zero @ (row == 0))
