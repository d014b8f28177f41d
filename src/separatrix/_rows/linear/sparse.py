"""Products with sparse rows. The methods are those of `Dense`."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._rows.linear.dense import add_packed_gram, dense_gram_cost, packing_space
from separatrix._rows.linear.protocol import SURVEYED_ROWS
from separatrix._runtime.arrays import Array, Matrix, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.simd import (
    REGISTER_BYTES,
    add_to,
    at,
    fma,
    from_bits,
    lane,
    lanes,
    load,
    narrow,
    prefetch,
    put,
    where,
)

_LANES = REGISTER_BYTES // 8
_FAR = 10  # A column is centred if its mean is so many times its spread.
_COUNTED_ROWS = 256  # From so many comes the typical number of entries.
# The cost of a row, in nanoseconds.
_GRAM_ROW_COST = 8
_GRAM_PAIR_COST = 0.3
_ROW_COST = 2
_ENTRY_COST = 0.4  # In a product,
_SCORE_COST = 0.08  # and so much more for each score.


class Sparse(NamedTuple):
    """CSR with separate starts and stops, so that a subset of the rows copies no entries.

    Several scores of one column lie side by side in the coefficients, so that one Vector serves them all.
    """

    values: Array
    columns: Array
    starts: Array
    stops: Array
    width: int

    @classmethod
    def of(cls, X: Matrix) -> "Sparse":
        ends = X.indptr.astype(np.int64)
        columns = np.ascontiguousarray(X.indices, np.int32)
        return cls(np.ascontiguousarray(X.data), columns, ends[:-1], ends[1:], X.shape[1])

    def take(self, rows: Array) -> "Sparse":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])

    def take_columns(self, columns: Array) -> "Sparse":
        return Sparse.of(self.matrix(np.arange(len(self.starts)), np.zeros(self.width))[:, columns])

    def matrix(self, rows: Array, centre: Array) -> Matrix:
        sizes = self.stops[rows] - self.starts[rows]
        ends = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.arange(ends[-1]) + np.repeat(self.starts[rows] - ends[:-1], sizes)
        columns = self.columns[entries]
        return sp.csr_array((self.values[entries] - centre[columns], columns, ends), (len(rows), self.width))

    def centre_and_sizes(self) -> tuple[Array, Array]:
        """Only a column without zeros can be centred. No other can lie far from 0 for its spread."""
        n_rows = len(self.starts)
        centre = np.zeros(self.width)
        rows = np.arange(0, n_rows, 1 + n_rows // SURVEYED_ROWS)
        few = self.matrix(rows, centre)
        counts, sums = (np.bincount(few.indices, each, self.width) for each in (None, few.data))
        full = np.flatnonzero(counts == len(rows))
        if len(full):
            means = sums[full] / len(rows)
            far = _FAR * np.abs(few[:, full].toarray() - means).max(axis=0) < np.abs(means)
            if far.any():
                counts[:] = 0
                _count_entries(self, counts)
                centre[full] = np.where(far & (counts[full] == n_rows), means, 0)
        return centre, np.bincount(few.indices, np.abs(few.data), self.width) / len(rows)

    def gram_cost(self, n_columns: int) -> float:
        return min(self._gram_costs(n_columns))

    def _gram_costs(self, n_columns: int) -> tuple[float, float]:
        """Entry by entry, and with each batch of rows packed densely."""
        size = self.row_size()
        pairs = _GRAM_PAIR_COST * min(size, n_columns) * size * (n_columns / self.width) ** 0.5
        return _GRAM_ROW_COST + size + pairs, size + dense_gram_cost(n_columns)

    def gram_workspace(self, n_chunks: int, columns: Array, dtype: Any) -> tuple[Array, Array, Array, Array]:
        """The place of each column among `columns`, room for one row's places and values, and any for packing."""
        places = np.full(self.width, -1, np.int32)
        room = (n_chunks, len(columns) + 17)
        places[columns] = np.arange(len(columns))
        by_entries, by_packing = self._gram_costs(len(columns))
        packed = packing_space(n_chunks * (by_packing < by_entries), len(columns), dtype)
        return places, np.empty(room, np.int64), np.empty(room), packed

    def row_size(self) -> float:
        step = 1 + len(self.starts) // _COUNTED_ROWS
        sizes = self.stops[::step] - self.starts[::step]
        return float(sizes.sum()) / max(1, len(sizes))

    def row_cost(self, n_scores: int) -> float:
        return _ROW_COST + n_scores + self.row_size() * (_ENTRY_COST + _SCORE_COST * n_scores)

    def arrange(self, coef: Array) -> Array:
        if len(coef) == 1:
            return np.ascontiguousarray(coef[0], np.float64)
        by_column = self.blank_gradient(len(coef))
        by_column[:-1, : len(coef)] = coef[:, : self.width].T
        return by_column

    def blank_gradient(self, n_scores: int, *n_copies: int) -> Array:
        if n_scores == 1:
            return aligned_zeros((*n_copies, self.width // 16 * 16 + 16))
        return aligned_zeros((*n_copies, self.width + 1, -(-n_scores // _LANES) * _LANES))

    def as_lines(self, gradient: Array, n_scores: int) -> Array:
        return gradient[..., None, : self.width + 1] if n_scores == 1 else gradient[..., :n_scores].swapaxes(-1, -2)

    @inlined
    def intercept_cell(self, score: int, gradient: Array) -> int:
        return self.width if gradient.ndim == 1 else self.width * gradient.shape[-1] + score

    @inlined
    def entries(self, row: int) -> tuple[int, int]:
        return at(self.starts, row), at(self.stops, row)

    @inlined
    def column(self, start: int, entry: int) -> int:
        return at(self.columns, entry)

    @inlined
    def fetch(self, row: int) -> None:
        start = at(self.starts, row)
        for p in range(start, min(at(self.stops, row), start + 64), 16):
            prefetch(self.values, p)
            prefetch(self.values, p + 8)
            prefetch(self.columns, p)

    @inlined
    def score(self, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
        if coef.ndim == 1:
            for row in range(first, last):
                put(scores, row, self.dot(row, coef) + intercepts[0])
        else:
            zero = narrow(coef)
            for row in range(first, last):
                for line in range(0, len(scores), lanes(zero)):
                    sums = zero
                    for p in range(at(self.starts, row), at(self.stops, row)):
                        side_by_side = load(zero, coef, at(self.columns, p) * coef.shape[1] + line)
                        sums = fma(side_by_side, at(self.values, p), sums)
                    for k in range(line, min(line + lanes(zero), len(scores))):
                        put(scores, k * scores.shape[1] + row, lane(sums, k - line) + at(intercepts, k))

    @inlined
    def accumulate(self, slopes: Array, first: int, last: int, gradient: Array) -> None:
        if gradient.ndim == 1:
            for row in range(first, last):
                if at(slopes, row) != 0:
                    self.add(row, at(slopes, row), gradient)
        else:
            zero = narrow(gradient)
            for row in range(first, last):
                for line in range(0, len(slopes), lanes(zero)):
                    factors = zero
                    for k in range(line, min(line + lanes(zero), len(slopes))):
                        factors = where(
                            from_bits(zero, 1 << (k - line)), at(slopes, k * slopes.shape[1] + row), factors
                        )
                    for p in range(at(self.starts, row), at(self.stops, row)):
                        index = at(self.columns, p) * gradient.shape[1] + line
                        add_to(gradient, index, factors * at(self.values, p))

    @inlined
    def dot(self, row: int, vector: Array) -> float:
        # Two chains hide the latency of adding, and keep LLVM from using slow vector gathers.
        p = at(self.starts, row)
        stop = at(self.stops, row)
        even = odd = 0.0
        while p + 1 < stop:
            even = fma(at(self.values, p), at(vector, at(self.columns, p)), even)
            odd = fma(at(self.values, p + 1), at(vector, at(self.columns, p + 1)), odd)
            p += 2
        if p < stop:
            even += at(self.values, p) * at(vector, at(self.columns, p))
        return even + odd

    @inlined
    def add(self, row: int, factor: float, vector: Array) -> None:
        for p in range(at(self.starts, row), at(self.stops, row)):
            column = at(self.columns, p)
            put(vector, column, at(vector, column) + factor * at(self.values, p))

    @inlined
    def add_moments(self, row: int, weight: float, centre: Array, sums: Array, squares: Array) -> None:
        for p in range(at(self.starts, row), at(self.stops, row)):
            j = at(self.columns, p)
            x = at(self.values, p) - at(centre, j)
            put(sums, j, at(sums, j) + weight * x)
            put(squares, j, at(squares, j) + weight * x * x)

    @inlined
    def add_gram(self, batch: Any, columns: Array, centre: Array, workspace: Any, gram: Array) -> None:
        rows, weights, count, chunk = batch
        places = workspace[0]
        chosen = workspace[1][chunk]
        values = workspace[2][chunk]
        packed = workspace[3]
        for i in range(count):
            size = 0
            for p in range(at(self.starts, at(rows, i)), at(self.stops, at(rows, i))):
                j = at(self.columns, p)
                put(chosen, size, at(places, j))
                put(values, size, at(self.values, p) - at(centre, j))
                size += at(places, j) >= 0
            put(chosen, size, len(columns))
            put(values, size, 1.0)
            if len(packed):
                _pack(chosen, values, size + 1, np.sqrt(at(weights, i)), packed[chunk, i])
            else:
                _add_outer_square(chosen, values, size + 1, at(weights, i), gram)
        if len(packed):
            add_packed_gram(packed[chunk], rows, count, gram)


@inlined
def _pack(places: Array, values: Array, size: int, factor: float, line: Array) -> None:
    for j in range(len(line)):
        put(line, j, 0.0)
    for a in range(size):
        put(line, at(places, a), factor * at(values, a))


@inlined
def _add_outer_square(places: Array, values: Array, size: int, weight: float, gram: Array) -> None:
    for a in range(size):
        line = at(places, a) * gram.shape[1]
        factor = weight * at(values, a)
        for b in range(a + 1):
            index = line + at(places, b)
            put(gram, index, at(gram, index) + factor * at(values, b))


@compiled_without_allocation
def _count_entries(X: Sparse, counts: Array) -> None:
    for row in range(len(X.starts)):
        for p in range(X.starts[row], X.stops[row]):
            counts[X.columns[p]] += 1
