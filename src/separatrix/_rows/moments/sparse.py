"""The moments passes over a CSR matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.moments import costs
from separatrix._rows.moments.dense import DenseRows, reduce_blocks
from separatrix._rows.moments.memory import LINE, MOST_ENTRIES, WIDE_COLUMNS, RowsInMemory, padded_zeros
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, parallel_map, pieces, run_chunks
from separatrix._runtime.simd import at, fma, prefetch, put

_ENTRIES_PER_TOTAL = 8  # With fewer, adding up each chunk's totals would take as long as the pass.
_LEAST_SHARED_ENTRIES = 100_000
_STEP_NANOSECONDS = 3e7  # Between two checks for Ctrl-C.
_ROW_OVERHEAD = 16  # Of subtracting a row's origin, in entries.


class SparseRows(RowsInMemory):
    @property
    def is_wide(self) -> bool:
        return self.shape[1] > WIDE_COLUMNS and self.shape[1] ** 2 > min(4 * self.X.nnz, MOST_ENTRIES)

    def sums(self, threshold: float | None = None) -> Sums:
        if threshold is not None and threshold < 0:  # Then every zero counts.
            return self.reduce(lambda block: block.sums(threshold))
        X = Sparse.of(self.X)
        totals = np.zeros((self.n_classes, self.shape[1]))
        cut = np.nan if threshold is None else float(threshold)
        if self.X.nnz > _ENTRIES_PER_TOTAL * totals.size:
            chunking = Chunking.of(self.shape[0], self.X.nnz, most=self.X.nnz // (4 * totals.size))
            parts = np.zeros((chunking.n_chunks, *totals.shape))
            least = chunking.run(_add_sums, X, np.arange(self.shape[0]), self.labels, self.weights, cut, parts)
            return Sums(self.counts(), np.add.reduce(parts), least)
        members = self._rows_by_class() if self.X.nnz > _LEAST_SHARED_ENTRIES else [np.arange(self.shape[0])]

        def run(rows: Array) -> float:  # By class, since a second table of totals may cost as much as the pass.
            return _add_sums(Chunk(0, 0, len(rows)), X, rows, self.labels, self.weights, cut, totals[None])

        return Sums(self.counts(), totals, sum(parallel_map(run, sorted(members, key=len, reverse=True))))

    def moments(self, form: Form) -> Moments:
        if form != "diagonal":
            by_entries = costs.sparse_product_row(self.X.nnz / self.shape[0])
            if costs.dense_product_row(self.shape[1]) < by_entries / 2:  # Each block must be made dense too.
                return DenseRows(self.X, self.labels, self.weights, self.n_classes).moments(form)
            return self._full_moments(form, by_entries)
        counts, origins = self._origins()
        deviations = self.X - sp.csr_array(origins)[self.labels]
        sums = self.with_values(deviations).sums().totals
        with np.errstate(over="ignore"):
            deviations.data **= 2
        return Moments.about(form, counts, origins, sums, self.with_values(deviations).sums().totals)

    def reduce(self, summarise: Callable[[DenseRows], Any]) -> Any:
        return reduce_blocks(self, summarise)

    def _products(self, rows: Array, origins: Array, most: int) -> tuple[Array, Array]:
        sparse_origins = sp.csr_array(origins)
        d = self.shape[1]
        sums = padded_zeros(self.n_classes, d)
        products = padded_zeros(d, d)
        size = 1 + int(_STEP_NANOSECONDS / costs.sparse_product_row(_ROW_OVERHEAD + self.X.nnz / self.shape[0]))
        for start, stop in pieces(0, len(rows), size):
            part = rows[start:stop]
            labels = self.labels[part]
            deviations = self.X[part] - sparse_origins[labels]
            deviations.sort_indices()
            _add_outer_products(Sparse.of(deviations), labels, self.weights[part], sums, products)
        return sums[None], products[None]


@compiled_without_allocation
def _add_sums(chunk: Chunk, X: Sparse, rows: Array, labels: Array, weights: Array, cut: float, parts: Array) -> float:
    """Returns `Sums.least`."""
    if chunk.queue:
        return run_chunks(chunk)
    least = 0.0
    nan_if_bad = 0.0
    totals = parts[chunk.number]
    for position in range(chunk.first, chunk.last):
        i = rows[position]
        upcoming = rows[min(position + 2, len(rows) - 1)]
        for p in range(X.starts[upcoming], X.stops[upcoming], LINE):
            prefetch(X.values, p)
            prefetch(X.columns, p)
        line = labels[i] * X.width
        weight = weights[i]
        for p in range(X.starts[i], X.stops[i]):
            x = at(X.values, p)
            cell = line + at(X.columns, p)
            if not 0 <= x < np.inf:
                least = min(least, x)
                nan_if_bad = nan_if_bad + 0.0 * x
            put(totals, cell, fma(x if np.isnan(cut) else 1.0 * (x > cut), weight, at(totals, cell)))
    return least + nan_if_bad


@compiled_without_allocation
def _add_outer_products(X: Sparse, labels: Array, weights: Array, sums: Array, products: Array) -> None:
    for i in range(len(labels)):
        stop = X.stops[i]
        for p in range(X.starts[i], stop):
            weighted = weights[i] * at(X.values, p)
            row = at(X.columns, p) * products.shape[1]
            sums[labels[i], at(X.columns, p)] += weighted
            for q in range(p, stop):
                cell = row + at(X.columns, q)
                put(products, cell, fma(weighted, at(X.values, q), at(products, cell)))
