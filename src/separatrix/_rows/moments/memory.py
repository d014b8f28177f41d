"""What dense and sparse rows have in common."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments import costs
from separatrix._rows.moments.whole import LabelledMatrix
from separatrix._rows.moments.wide import DenseWideRows, SparseWideRows, WideRows
from separatrix._rows.order import by_rows
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import (
    MIN_TASK_NANOSECONDS,
    Chunk,
    Chunking,
    parallel_map,
    parallel_ranges,
    pieces,
)

WIDE_COLUMNS = 200  # With no more, a matrix of columns by columns is cheap whatever the rows.
MOST_ENTRIES = 2**28  # In all of a model's covariances or tables: 2 GiB. A fit needs a few times that.
LINE = 8  # Doubles in a cache line.
WIDEST_VECTOR = 32  # Doubles.
_LEAST_BLOCK_ROWS = 32
_NEGLIGIBLE_WEIGHT = 1e-3  # Of the heaviest row's.
BLOCK_ENTRIES = 2**17  # A block of doubles this large stays in the cache between one step and the next.
_READ_DIRECTLY = np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64)


class RowsInMemory(LabelledMatrix):
    suits_gram: ClassVar[bool] = False  # Whether dense products of the rows take no more memory than they do.

    def in_memory(self) -> "RowsInMemory":
        return self

    @property
    def is_wide(self) -> bool:
        """Whether a matrix of columns by columns would cost more than the rows are worth."""
        raise NotImplementedError

    def wide(self, rows: Array, roots: Array, shares: Array) -> WideRows:
        """The given rows, which are in order."""
        X = self.X if len(rows) == self.shape[0] else self.X[rows]
        return SparseWideRows(X, roots, shares) if sp.issparse(X) else DenseWideRows(X, roots, shares)

    def sums(self, threshold: float | None = None) -> Sums:
        raise NotImplementedError

    def moments(self, form: Form) -> Moments:
        raise NotImplementedError

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        raise NotImplementedError

    def _origins(self) -> tuple[Array, Array]:
        """The class counts, and a point among each class's rows: the median of its three heaviest.

        Deviations from it are free of any offset, zero in a constant column, and sparse if the rows are.
        """
        counts = np.zeros((self.n_classes, 1))
        heaviest = np.full((3, self.n_classes), -1)
        _find_heaviest(self.labels, self.weights, counts, heaviest)
        a, b, c = as_dense(self.X[heaviest.ravel()]).astype(np.float64, copy=False).reshape(3, self.n_classes, -1)
        return counts, np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    def _products(self, rows: Array, origins: Array, most: int) -> tuple[Array, Array]:
        """The given rows' deviations and the upper triangle of their products, in at most so many partial sums."""
        raise NotImplementedError

    def _full_moments(self, form: Form, preparing: float) -> Moments:
        """`preparing` is the nanoseconds a row of any work that `_products` does not share out itself."""
        counts, origins = self._origins()
        n, d = self.shape
        groups = [np.arange(n)] if form == "pooled" else self._rows_by_class()
        most = costs.n_partial_sums(self.X.size, d * d)
        wanted = n * preparing / MIN_TASK_NANOSECONDS
        size = n if wanted < 4 else -(-n // min(most // 2 * 2, 2 * int((wanted / 4) ** 0.5)))
        chunks = [(k, rows[at : at + size]) for k, rows in enumerate(groups) for at in range(0, len(rows), size)]

        def run(chunk: tuple[int, Array]) -> tuple[Array, Array]:
            return self._products(chunk[1], origins, most if size == n else 1)

        results = parallel_map(run, chunks) if size < n else map(run, chunks)
        sums = np.zeros((self.n_classes, d))
        products = np.zeros((len(groups), d, d))
        for (k, _), (partial_sums, triangles) in zip(chunks, results, strict=True):
            for part in range(len(triangles)):
                _add_chunk(partial_sums[part], triangles[part], sums, products[k])
        return Moments.about(form, counts, origins, sums, products[0] if form == "pooled" else products)

    def _rows_by_class(self) -> list[Array]:
        if self.n_classes <= 4:  # Quicker than sorting.
            return [(self.labels == k).nonzero()[0] for k in range(self.n_classes)]
        order = np.argsort(self.labels.astype(np.min_scalar_type(self.n_classes)), kind="stable")
        ends = np.bincount(self.labels, minlength=self.n_classes).cumsum().tolist()
        return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def is_loop_ready(X: Matrix) -> bool:
    return type(X) is np.ndarray and X.flags.c_contiguous and X.dtype in _READ_DIRECTLY


def loop_ready(X: Matrix) -> Array:
    """A block of rows as compiled loops read it."""
    if type(X) is np.ndarray and X.dtype in _READ_DIRECTLY:
        return by_rows(X)
    return np.ascontiguousarray(as_dense(X), np.float64)


def blocks(X: Matrix, first: int, last: int, *, short: bool = False) -> Iterator[tuple[slice, Array]]:
    """A range of rows, ready for loops. It comes in short blocks on request, or if they must be copied."""
    size = last - first if is_loop_ready(X) and not short else max(_LEAST_BLOCK_ROWS, BLOCK_ENTRIES // X.shape[1])
    for start, stop in pieces(first, last, size):
        part = slice(start, stop)
        yield part, loop_ready(X[part])


def run_over_rows(X: Matrix, chunking: Chunking, loop: Callable[..., float], *arguments: Any) -> float:
    """As `chunking.run(loop, X, 0, *arguments)`. A matrix that needs copying comes in blocks, with their offsets."""
    if is_loop_ready(X) or X.shape[0] * X.shape[1] <= 2 * BLOCK_ENTRIES:
        return chunking.run(loop, loop_ready(X), 0, *arguments)

    def run(number: int) -> float:
        parts = blocks(X, number * chunking.size, min((number + 1) * chunking.size, chunking.length))
        return sum(loop(Chunk(number, 0, len(block)), block, part.start, *arguments) for part, block in parts)

    return sum(parallel_map(run, range(chunking.n_chunks)))


def merged_over_blocks(X: Matrix, summarise: Callable[[slice, Array], Any]) -> Any:
    def merged(summaries: Any) -> Any:
        return reduce(lambda a, b: a.merge(b), summaries)

    def run(first: int, last: int) -> Any:
        return merged(summarise(*block) for block in blocks(X, first, last, short=True))

    return merged(parallel_ranges(run, X.shape[0], 2.0 * X.shape[0] * X.shape[1], most=costs.MOST_CHUNKS))


def padded_zeros(*shape: int) -> Array:
    """Rows long enough for whole Vectors. An odd number of cache lines keeps them from evicting each other."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // WIDEST_VECTOR) * WIDEST_VECTOR + LINE))


@compiled_without_allocation
def _find_heaviest(labels: Array, weights: Array, counts: Array, heaviest: Array) -> None:
    for i in range(len(labels)):
        k = labels[i]
        row = i
        counts[k, 0] += weights[i]
        if heaviest[2, k] < 0 or weights[i] > weights[heaviest[2, k]]:
            for rank in range(3):
                if row >= 0 and (heaviest[rank, k] < 0 or weights[row] > weights[heaviest[rank, k]]):
                    heaviest[rank, k], row = row, heaviest[rank, k]
    for k in range(len(counts)):
        if heaviest[2, k] < 0 or weights[heaviest[2, k]] < _NEGLIGIBLE_WEIGHT * weights[heaviest[0, k]]:
            heaviest[1, k] = heaviest[2, k] = heaviest[0, k]  # Rows that hardly count may lie anywhere.


@compiled_without_allocation
def _add_chunk(chunk_sums: Array, triangle: Array, sums: Array, products: Array) -> None:
    d = len(products)
    for k in range(len(sums)):
        for j in range(d):
            sums[k, j] += chunk_sums[k, j]
    for top in range(0, d, LINE):  # Several rows at a time, so that the mirror image fills whole cache lines.
        for j in range(top, d):
            for i in range(top, min(top + LINE, j + 1)):
                products[j, i] = products[i, j] = products[i, j] + triangle[i, j]
