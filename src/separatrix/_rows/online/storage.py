"""Products of one row with a table of coefficients, which is a vector if there is only one score.

Each storage lays the table out in its own way, padded with zeros to whole Vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix._math.cumulative_l1 import CumulativeL1
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.linear.tiles import fma_four, load_four, put_sums
from separatrix._rows.moments.memory import LINE, padded_zeros
from separatrix._rows.moments.tile import read
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import at, fma, lane_sum, lanes, load, narrow, prefetch, put, store, wide

_LEAST_SHARED_SCORES = 6
# Each thread reads all the rows, so two more are used only for so many more scores.
_DENSE_PAIR_SCORES = 32
_SPARSE_PAIR_SCORES = 64
_MOST_PREFETCHED = 128  # Entries of a sparse row. The processor foresees the rest.


class DenseSteps(NamedTuple):
    values: Array
    width: int

    def blank(self, n_scores: int) -> Array:
        return padded_zeros(1, self.width)[0] if n_scores == 1 else padded_zeros(-(-n_scores // 4) * 4, self.width)

    def as_lines(self, table: Array, n_scores: int) -> Array:
        """A view of the table with a line for each score."""
        return np.atleast_2d(table)[:n_scores, : self.width]

    def n_groups(self, n_scores: int) -> int:
        """Among how many threads it pays to share independent scores."""
        return 1 if n_scores < _LEAST_SHARED_SCORES else 2 * -(-n_scores // _DENSE_PAIR_SCORES)

    @inlined
    def span(self, row: int) -> tuple[int, int]:
        return row * self.width, (row + 1) * self.width

    @inlined
    def cell(self, row: int, p: int, k: int, table: Array) -> int:
        """Where score k's coefficient for the row's entry `values[p]` lies."""
        return k * table.shape[-1] + p - row * self.width

    @inlined
    def fetch(self, row: int) -> None:
        """A masked load waits for the lines that it skips too, so they are fetched as well."""
        for p in range(row * self.width, row * self.width + (self.width + LINE - 1) // LINE * LINE + LINE, LINE):
            prefetch(self.values, p)

    @inlined
    def score(self, row: int, table: Array, n_scores: int, scores: Array) -> float:
        """Write the row's products with the table, and return its squared norm."""
        start = row * self.width
        zero = narrow(table)
        stride = table.shape[-1]
        if table.ndim == 1:
            whole = self.width // lanes(wide(table)) * lanes(wide(table))
            dot, norm = _products(wide(table), self.values, start, table, 0, whole) if whole else (0.0, 0.0)
            rest = _products(zero, self.values, start, table, whole, self.width)
            put(scores, 0, dot + rest[0])
            return norm + rest[1]
        squares = zero
        for k in range(0, n_scores, 4):
            lines = k * stride, (k + 1) * stride, (k + 2) * stride, (k + 3) * stride
            sums = (zero, zero, zero, zero)
            squares = zero
            for j in range(0, self.width, lanes(zero)):
                x = read(zero, self.values, start + j, self.width - j)
                sums = fma_four(load_four(zero, table, lines, j), x, sums)
                squares = fma(x, x, squares)
            put_sums(scores, k, 4, sums, 0.0)
        return lane_sum(squares)

    @inlined
    def add(self, row: int, steps: Array, factor: float, n_scores: int, table: Array) -> None:
        """Add the row, times each step and the factor, to the table."""
        zero = narrow(table)
        for k in range(n_scores):
            if at(steps, k) != 0:
                step = at(steps, k) * factor
                line = k * table.shape[-1]
                for j in range(0, self.width, lanes(zero)):
                    x = read(zero, self.values, row * self.width + j, self.width - j)
                    store(table, line + j, fma(x, step, load(zero, table, line + j)))

    @inlined
    def penalise(self, row: int, n_scores: int, penalty: CumulativeL1) -> None:
        """Pay the L1 penalty of the columns in which the row is not zero."""
        zero = narrow(penalty.table)
        for j in range(0, self.width, lanes(zero)):
            x = read(zero, self.values, row * self.width + j, self.width - j)
            for k in range(n_scores):
                penalty.pay_lanes(k * penalty.table.shape[-1] + j, x)


@inlined
def _products(zero: Any, values: Array, start: int, table: Array, first: int, last: int) -> tuple[float, float]:
    """Of some columns of a row, with the table and with themselves."""
    dots = squares = zero
    for j in range(first, last, lanes(zero)):
        x = read(zero, values, start + j, last - j)
        dots = fma(x, load(zero, table, j), dots)
        squares = fma(x, x, squares)
    return lane_sum(dots), lane_sum(squares)


class SparseSteps(NamedTuple):
    """The methods are those of `DenseSteps`. The scores of one column lie side by side."""

    values: Array
    rows: Sparse

    def blank(self, n_scores: int) -> Array:
        return self.rows.blank_gradient(n_scores)

    def as_lines(self, table: Array, n_scores: int) -> Array:
        return self.rows.as_lines(table, n_scores)[:, :-1]

    def n_groups(self, n_scores: int) -> int:
        return min(-(-n_scores // LINE), 2 * -(-n_scores // _SPARSE_PAIR_SCORES))

    @inlined
    def span(self, row: int) -> tuple[int, int]:
        return at(self.rows.starts, row), at(self.rows.stops, row)

    @inlined
    def cell(self, row: int, p: int, k: int, table: Array) -> int:
        return at(self.rows.columns, p) * (1 if table.ndim == 1 else table.shape[-1]) + k

    @inlined
    def fetch(self, row: int) -> None:
        start, stop = self.span(row)
        for p in range(start, min(stop, start + _MOST_PREFETCHED) + LINE - 1, LINE):
            prefetch(self.values, p)
            prefetch(self.rows.columns, p)

    @inlined
    def score(self, row: int, table: Array, n_scores: int, scores: Array) -> float:
        (start, stop) = self.span(row)
        zero = narrow(table)
        if table.ndim == 1:
            put(scores, 0, self.rows.dot(row, table))
        else:
            for k in range(0, n_scores, lanes(zero)):
                even = odd = zero
                for p in range(start, stop):
                    even, odd = odd, fma(load(zero, table, self.cell(row, p, k, table)), at(self.values, p), even)
                store(scores, k, even + odd)
        squares = zero
        for p in range(start, stop, lanes(zero)):
            x = read(zero, self.values, p, stop - p)
            squares = fma(x, x, squares)
        return lane_sum(squares)

    @inlined
    def add(self, row: int, steps: Array, factor: float, n_scores: int, table: Array) -> None:
        (start, stop) = self.span(row)
        zero = narrow(table)
        if table.ndim == 1:
            step = at(steps, 0) * factor
            for p in range(start, stop):
                j = at(self.rows.columns, p)
                put(table, j, fma(at(self.values, p), step, at(table, j)))
        else:
            for k in range(0, n_scores, lanes(zero)):
                several = load(zero, steps, k) * factor
                for p in range(start, stop):
                    cell = self.cell(row, p, k, table)
                    store(table, cell, fma(several, at(self.values, p), load(zero, table, cell)))

    @inlined
    def penalise(self, row: int, n_scores: int, penalty: CumulativeL1) -> None:
        (start, stop) = self.span(row)
        zero = narrow(penalty.table)
        for p in range(start, stop):
            if penalty.table.ndim > 1:
                for k in range(0, n_scores, lanes(zero)):
                    penalty.pay_lanes(self.cell(row, p, k, penalty.table), zero + at(self.values, p))
            elif at(self.values, p) != 0:
                penalty.pay(at(self.rows.columns, p))


StepStorage = DenseSteps | SparseSteps


def step_storage(X: Matrix) -> StepStorage:
    rows = training_storage(X)
    return SparseSteps(rows.values, rows) if isinstance(rows, Sparse) else DenseSteps(rows.values, rows.width)
