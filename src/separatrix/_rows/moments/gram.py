"""Products with X Xᵀ, for sparse X, that never form it."""

import numpy as np
import scipy.sparse as sp

from separatrix._rows.linear.sparse import Sparse
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import add_to, at, fma, lanes, load, narrow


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
        count = int(np.clip(2 * (X.nnz // (16 * X.shape[0])), 1 + (X.nnz > 20_000), 16 if X.nnz > 2e6 else 2))
        work = np.append(0, sizes[order[rest]] + 2).cumsum()
        self.columns, self.bounds = columns.take(rest), np.searchsorted(work, work[-1] * np.arange(count + 1) / count)

    def times(self, vectors: Array) -> Array:
        """For vectors of shape (n_rows, count)."""
        count, columns, n_chunks = vectors.shape[1], self.columns, len(self.bounds) - 1
        products, cost = columns.blank_gradient(count, n_chunks), len(columns.values) * (1 + count / 8)
        chunking = Chunking.into(n_chunks, n_chunks, cost)
        chunking.run(_add_projections, columns, self.bounds, columns.arrange(vectors.T), products)
        return self.diagonal * vectors + columns.as_lines(np.add.reduce(products), count)[:, :-1].T


@compiled_without_allocation
def _add_projections(chunk: Chunk, columns: Sparse, bounds: Array, vectors: Array, parts: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    products = parts[chunk.number]
    for j in range(bounds[chunk.first], bounds[chunk.last]):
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
    return 0.0
