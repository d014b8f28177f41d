"""The terms of each row's linear score, and the largest of them. Sparse rows have sparse terms."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix

Ranked = Iterator[tuple[Array, Array]]  # For the largest term, the second and so on: each row's column and its value.

NO_COLUMN = -1
_BLOCK_CELLS = 2**16  # A block of rows then stays in the cache while its terms are picked.


def score_terms(X: Matrix, coef: Array, lines: Array | int) -> Matrix:
    """Each value times its coefficient in the row's line."""
    if not sp.issparse(X):
        return np.multiply(np.asarray(X, float), coef[lines], order="C")
    X = sp.csr_array(X)
    entry_lines = lines if isinstance(lines, int) else lines.repeat(np.diff(X.indptr))
    factors = coef.take(entry_lines * np.intp(X.shape[1]) + X.indices)
    return sp.csr_array((X.data * factors, X.indices, X.indptr), X.shape)


def sum_by_group(terms: Matrix, group_of: Array, n_groups: int) -> Array:
    """A dense column for each group of columns."""
    n_rows, width = terms.shape
    if sp.issparse(terms):  # Entries that share a column are summed.
        return sp.csr_array((terms.data, group_of.take(terms.indices), terms.indptr), (n_rows, n_groups)).toarray()
    sums = sp.csr_array((np.ones(width), group_of, np.arange(width + 1)), (width, n_groups))
    return np.ascontiguousarray(terms @ sums)


def row_sums(terms: Matrix) -> Array:
    """Over a short dense axis, `einsum` is several times as fast as `sum`."""
    return np.asarray(terms.sum(axis=1) if sp.issparse(terms) else np.einsum("ij->i", terms))


def largest_terms(terms: Matrix, direction: Array, n: int) -> Ranked:
    """Each row's `n` largest, or its smallest where its `direction` is -1."""
    return _rank_sparse(terms, direction, n) if sp.issparse(terms) else _rank_dense(terms, direction, n)


def _rank_dense(terms: Array, direction: Array, n: int) -> Ranked:
    columns = np.empty((n, len(terms)), np.intp)
    values = np.empty((n, len(terms)))
    size = 1 + _BLOCK_CELLS // terms.shape[1]
    for first in range(0, len(terms), size):
        block = slice(first, first + size)
        pushes = terms[block] * direction[block, None]
        starts = np.arange(0, pushes.size, pushes.shape[1])
        for rank in range(n):
            columns[rank, block] = pushes.argmax(axis=1)
            cells = starts + columns[rank, block]
            values[rank, block] = terms[block].take(cells)
            pushes.put(cells, -np.inf)
    return zip(columns, values, strict=True)


def _rank_sparse(terms: sp.csr_array, direction: Array, n: int) -> Ranked:
    """Only the columns that a row has a value in are ranked."""
    lengths = np.diff(terms.indptr)
    pushes = terms.data * direction.repeat(lengths)
    filled = np.flatnonzero(lengths)
    for rank in range(n):
        columns = np.full(len(lengths), NO_COLUMN)
        values = np.zeros(len(lengths))
        if len(filled):
            greatest = np.maximum.reduceat(pushes, terms.indptr[filled])
            is_greatest = np.flatnonzero(pushes == greatest.repeat(lengths[filled]))
            rows = filled[lengths[filled] > rank]
            entries = is_greatest[is_greatest.searchsorted(terms.indptr[rows])]
            columns[rows] = terms.indices[entries]
            values[rows] = terms.data[entries]
            pushes[entries] = -np.inf
        yield columns, values
