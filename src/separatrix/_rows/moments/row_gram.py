"""Products with X Xᵀ, for sparse X, that never form it."""

import numpy as np
import scipy.sparse as sp

from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.moments import costs
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import add_to, at, fma, lanes, load, narrow

_LONG_COLUMN = 32  # Entries. One mispredicted branch matters little to more.
_FEW_ENTRIES = 20_000
_MANY_ENTRIES = 2_000_000


class RowGram:
    def __init__(self, X: Matrix) -> None:
        # Columns go by length, so that branches are foreseen. Those of one entry add only to the diagonal.
        sizes = np.bincount(X.indices, minlength=X.shape[1])
        order = np.argsort(np.minimum(sizes, _LONG_COLUMN).astype(np.uint8), kind="stable")
        ranks = np.empty(len(order), X.indices.dtype)
        ranks[order] = np.arange(len(order))
        columns = Sparse.of(sp.csr_array((X.data, ranks.take(X.indices), X.indptr), X.shape).tocsc().T)
        lone = np.count_nonzero(sizes == 1)
        rest = np.arange(np.count_nonzero(sizes < 2), len(order))
        self.diagonal = np.bincount(columns.columns[:lone], columns.values[:lone] ** 2, X.shape[0])[:, None]
        count = _count_chunks(X)
        work = np.append(0, sizes[order[rest]] + 2).cumsum()
        self.columns = columns.take(rest)
        self.bounds = np.searchsorted(work, work[-1] * np.arange(count + 1) / count)

    def times(self, vectors: Array) -> Array:
        """For vectors of shape (n_rows, count)."""
        count = vectors.shape[1]
        columns = self.columns
        n_chunks = len(self.bounds) - 1
        products = columns.blank_gradient(count, n_chunks)
        cost = len(columns.values) * costs.row_gram_entry(count)
        chunking = Chunking.into(n_chunks, n_chunks, cost)
        chunking.run(_add_projections, columns, self.bounds, columns.arrange(vectors.T), products)
        return self.diagonal * vectors + columns.as_lines(np.add.reduce(products), count)[:, :-1].T


def _count_chunks(X: Matrix) -> int:
    """Each fills a product of its own, which is added up again at every step."""
    if X.nnz <= _MANY_ENTRIES:
        return 1 if X.nnz <= _FEW_ENTRIES else 2
    return min(costs.MOST_CHUNKS, 2 * costs.n_partial_sums(X.nnz, X.shape[0]))


@compiled_without_allocation
def _add_projections(chunk: Chunk, columns: Sparse, bounds: Array, vectors: Array, parts: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    products = parts[chunk.number]
    for j in range(bounds[chunk.first], bounds[chunk.last]):
        if vectors.ndim == 1:
            columns.add(j, columns.dot(j, vectors), products)
        else:
            zero = narrow(vectors)
            stride = vectors.shape[1]
            for line in range(0, stride, lanes(zero)):
                dots = zero
                for p in range(at(columns.starts, j), at(columns.stops, j)):
                    row = load(zero, vectors, at(columns.columns, p) * stride + line)
                    dots = fma(row, at(columns.values, p), dots)
                for p in range(at(columns.starts, j), at(columns.stops, j)):
                    add_to(products, at(columns.columns, p) * stride + line, dots * at(columns.values, p))
    return 0.0
