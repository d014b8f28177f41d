"""Products with sparse rows. The methods are those of `Dense`."""

from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array, Matrix, aligned_empty, read_only
from separatrix._runtime.compiler import inlined
from separatrix._runtime.simd import REGISTER_BYTES, add_to, at, fma, lanes, load, narrow, put, store

_LANES = REGISTER_BYTES // 8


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
        ends, columns = X.indptr.astype(np.int64), np.ascontiguousarray(X.indices, np.int32)
        return cls(
            read_only(np.ascontiguousarray(X.data)), read_only(columns), ends[:-1], ends[1:], X.shape[1]
        )

    def take(self, rows: Array) -> "Sparse":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])

    def row_size(self) -> float:
        step = 1 + len(self.starts) // 256
        sizes = self.stops[::step] - self.starts[::step]
        return float(sizes.sum()) / max(1, len(sizes))

    def row_cost(self, n_scores: int) -> float:
        return 2 + n_scores + self.row_size() * (0.4 + 0.08 * n_scores)

    def arrange(self, coef: Array) -> Array:
        if len(coef) == 1:
            return read_only(np.ascontiguousarray(coef[0], np.float64))
        by_column = self.blank_gradient(len(coef))
        by_column[:, : len(coef)] = coef[:, : self.width].T
        return read_only(by_column)

    def blank_gradient(self, n_scores: int) -> Array:
        if n_scores == 1:
            return np.zeros(self.width)
        gradient = aligned_empty((self.width, -(-n_scores // _LANES) * _LANES), np.float64)
        gradient.fill(0)
        return gradient

    def as_lines(self, gradient: Array, n_scores: int) -> Array:
        return gradient.reshape(self.width, -1)[:, :n_scores].T

    @inlined
    def score(self, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
        if coef.ndim == 1:
            for row in range(first, last):
                put(scores, row, self.dot(row, coef) + intercepts[0])
        else:
            zero, buffer = narrow(coef), np.empty(_LANES)
            for row in range(first, last):
                for line in range(0, len(scores), lanes(zero)):
                    sums = zero
                    for p in range(at(self.starts, row), at(self.stops, row)):
                        side_by_side = load(zero, coef, at(self.columns, p) * coef.shape[1] + line)
                        sums = fma(side_by_side, at(self.values, p), sums)
                    store(buffer, 0, sums)
                    for k in range(line, min(line + lanes(zero), len(scores))):
                        put(scores, k * scores.shape[1] + row, at(buffer, k - line) + at(intercepts, k))

    @inlined
    def accumulate(self, slopes: Array, first: int, last: int, gradient: Array) -> None:
        if gradient.ndim == 1:
            for row in range(first, last):
                if at(slopes, row) != 0:
                    self.add(row, at(slopes, row), gradient)
        else:
            zero, buffer = narrow(gradient), np.zeros(gradient.shape[1])
            for row in range(first, last):
                for k in range(len(slopes)):
                    put(buffer, k, at(slopes, k * slopes.shape[1] + row))
                for line in range(0, len(slopes), lanes(zero)):
                    factors = load(zero, buffer, line)
                    for p in range(at(self.starts, row), at(self.stops, row)):
                        index = at(self.columns, p) * gradient.shape[1] + line
                        add_to(gradient, index, factors * at(self.values, p))

    @inlined
    def dot(self, row: int, vector: Array) -> float:
        # Two chains hide the latency of adding, and keep LLVM from using slow vector gathers.
        p, stop = at(self.starts, row), at(self.stops, row)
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
