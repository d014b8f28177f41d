"""Products with X Xᵀ, for sparse X, that never form it."""

import operator
from functools import reduce

import numpy as np
import scipy.sparse as sp

from separatrix._rows.linear.sparse import Sparse
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compiler import compiled_without_allocation
from separatrix._runtime.simd import add_to, at, fma, lanes, load, narrow
from separatrix._runtime.threads import parallel_map


class RowGram:
    def __init__(self, X: Matrix) -> None:
        # Columns go by length, so that branches are foreseen. Those of one entry add only to the diagonal.
        sizes = np.bincount(X.indices, minlength=X.shape[1])
        order = np.argsort(np.minimum(sizes, 32).astype(np.uint8), kind="stable")
        ranks = np.empty(len(order), X.indices.dtype)
        ranks[order] = np.arange(len(order))
        columns = Sparse.of(sp.csr_array((X.data, ranks.take(X.indices), X.indptr), X.shape).tocsc().T)
        lone, rest = np.count_nonzero(sizes == 1), np.arange(np.count_nonzero(sizes < 2), len(order))
        self.diagonal = np.bincount(columns.columns[:lone], columns.values[:lone] ** 2, X.shape[0])[:, None]
        count = int(np.clip(2 * (X.nnz // (128 * X.shape[0])), 1 + (X.nnz > 50_000), 16))
        work = np.append(0, sizes[order[rest]] + 2).cumsum()
        cuts = np.searchsorted(work, work[-1] * np.arange(1, count) / count)
        self.pieces = [columns.take(part) for part in np.split(rest, cuts)]

    def times(self, vectors: Array) -> Array:
        """For vectors of shape (n_rows, count)."""
        count = vectors.shape[1]
        arranged = self.pieces[0].arrange(vectors.T)

        def run(piece: Sparse) -> Array:
            products = piece.blank_gradient(count)
            _add_projections(piece, arranged, products)
            return products

        products = reduce(operator.iadd, parallel_map(run, self.pieces))
        return self.diagonal * vectors + self.pieces[0].as_lines(products, count)[:, :-1].T


@compiled_without_allocation
def _add_projections(columns: Sparse, vectors: Array, products: Array) -> None:
    for j in range(len(columns.starts)):
        if vectors.ndim == 1:
            columns.add(j, columns.dot(j, vectors), products)
        else:
            zero, stride = narrow(vectors), vectors.shape[1]
            for line in range(0, stride, lanes(zero)):
                dots = zero
                for p in range(at(columns.starts, j), at(columns.stops, j)):
                    row = load(zero, vectors, at(columns.columns, p) * stride + line)
                    dots = fma(row, at(columns.values, p), dots)
                for p in range(at(columns.starts, j), at(columns.stops, j)):
                    add_to(products, at(columns.columns, p) * stride + line, dots * at(columns.values, p))
