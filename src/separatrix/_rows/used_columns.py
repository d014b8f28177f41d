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
    columns = columns_in_use(X)
    return UsedColumns(in_columns(X, columns), columns) if len(columns) <= _MOST_USED * X.shape[1] else None


def columns_in_use(*matrices: sp.csr_array) -> Array:
    """Those in which any of the matrices has an entry."""
    is_used = np.zeros(max(X.shape[1] for X in matrices), bool)
    for X in matrices:
        is_used[X.indices] = True
    return np.flatnonzero(is_used)


def in_columns(X: sp.csr_array, columns: Array) -> sp.csr_array:
    """As `X[:, columns]`, for ascending columns that hold all its entries. It shares X's values."""
    positions = np.empty(columns[-1] + 1, X.indices.dtype)
    positions[columns] = np.arange(len(columns))
    return renumbered(X, positions[X.indices], len(columns))


def renumbered(X: sp.csr_array, indices: Array, width: int) -> sp.csr_array:
    """The same entries, with other column numbers in the same order."""
    return sp.csr_array((X.data, indices.astype(X.indices.dtype, copy=False), X.indptr), (X.shape[0], width))
