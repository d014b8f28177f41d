"""Sparse rows without their empty columns, of which hashed text has a million."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix

_LEAST_WIDTH = 2**14  # Fewer coefficients stay in the cache, used or not.
_MOST_USED = 0.5  # With more of the columns in use, renumbering the entries costs more than it saves.


class UsedColumns(NamedTuple):
    X: Matrix
    columns: Array  # The position of each in the whole matrix.


def used_columns(X: Matrix) -> UsedColumns | None:
    """None if there is little to gain."""
    if not sp.issparse(X) or X.shape[1] < _LEAST_WIDTH or not X.nnz:
        return None
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    columns = np.flatnonzero(is_used)
    if len(columns) > _MOST_USED * X.shape[1]:
        return None
    positions = np.empty(X.shape[1], X.indices.dtype)
    positions[columns] = np.arange(len(columns))
    return UsedColumns(sp.csr_array((X.data, positions.take(X.indices), X.indptr), (X.shape[0], len(columns))), columns)
