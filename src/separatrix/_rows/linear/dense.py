"""Products with dense rows.

Scores and slopes have one line for each score of a row. With one score they are vectors, and so are
the coefficients and the gradient; only the loops for that case are then compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.linear.protocol import SURVEYED_ROWS
from separatrix._rows.linear.tiles import (
    add_first,
    add_tile,
    fma_four,
    four_factors,
    four_lines,
    four_starts,
    load_four,
    load_four_ends,
    put_sums,
)
from separatrix._runtime.arrays import Array, aligned_empty, aligned_zeros
from separatrix._runtime.compile import inlined
from separatrix._runtime.parallel import parallel_ranges
from separatrix._runtime.simd import (
    add_to,
    at,
    fma,
    from_bits,
    lanes,
    load,
    load_first,
    narrow,
    prefetch,
    put,
    store,
    store_first,
    where,
    wide,
)

GRAM_BATCH = 128
_NARROW = 40  # In shorter rows, summing across lanes would cost more than the products.
_LONG = 400
_MISS_NANOSECONDS = 8  # For a value that is in no cache.
_CACHED = 2**20  # Values that the last cache is sure to hold.
# The cost of a row, in nanoseconds. In a Gram matrix it is for the row, each column and each pair of columns.
_GRAM_ROW_COST = 8
_GRAM_COLUMN_COST = 0.5
_GRAM_PAIR_COST = 1 / 110
_ENTRY_COST = 0.1  # In a product,
_SCORE_COST = 0.02  # and so much more for each score.
_THREES_ADVANTAGE = 1.2  # Tiles of three scores may hold so much more padding than tiles of eight, and still win.
_WORTH_SKIPPING = 64  # Columns from which rows without slope are looked for.


class Dense(NamedTuple):
    """Rows of `width` values that begin at `starts` in `values`. A subset of them copies nothing."""

    values: Array
    starts: Array
    width: int

    @classmethod
    def of(cls, X: Array) -> "Dense":
        values = np.ascontiguousarray(X).reshape(-1)
        return cls(values, np.arange(0, X.size, X.shape[1]), X.shape[1])

    def take(self, rows: Array) -> "Dense":
        return self._replace(starts=self.starts[rows])

    def block(self, rows: slice) -> Array:
        """Some rows as a matrix, which is a view if they are consecutive."""
        starts = self.starts[rows]
        if (np.diff(starts) == self.width).all():
            return self.values[starts[0] : starts[-1] + self.width].reshape(-1, self.width)
        return self.values.reshape(-1, self.width)[starts // self.width]

    def take_columns(self, columns: Array) -> "Dense":
        copy = np.empty((len(self.starts), len(columns)), self.values.dtype)

        def gather(first: int, last: int) -> None:
            self.values.take(self.starts[first:last, None] + columns, out=copy[first:last], mode="clip")

        parallel_ranges(gather, len(copy), _MISS_NANOSECONDS * copy.size)
        return Dense.of(copy)

    def matrix(self, rows: Array, centre: Array) -> Array:
        """A copy of some rows, less `centre`."""
        shape = len(self.values) - self.width + 1, self.width
        windows = np.ndarray(shape, self.values.dtype, self.values, 0, self.values.strides * 2)
        copy = windows[self.starts[rows]].astype(np.float64, copy=False)
        copy -= centre
        return copy

    def centre_and_sizes(self) -> tuple[Array, Array]:
        """A typical value of each column and a typical magnitude, from a few rows."""
        few = self.matrix(np.arange(0, len(self.starts), 1 + len(self.starts) // SURVEYED_ROWS), np.zeros(self.width))
        few.sort(axis=0)
        return few[len(few) // 2].copy(), np.add.reduce(np.abs(few)) / len(few)

    def gram_cost(self, n_columns: int) -> float:
        return dense_gram_cost(n_columns)

    def row_size(self) -> float:
        return self.width

    def row_cost(self, n_scores: int) -> float:
        """Rough nanoseconds for one product with one row."""
        return n_scores + self.width * (_ENTRY_COST + _SCORE_COST * n_scores)

    def arrange(self, coef: Array) -> Array:
        """Coefficients with a line for each score, in the layout that `score` reads."""
        return np.ascontiguousarray(coef[0] if len(coef) == 1 else coef, np.float64)

    def blank_gradient(self, n_scores: int, *n_copies: int) -> Array:
        """Zeros in the layout that `accumulate` writes, with room for intercepts. No two lines share a cache line."""
        return aligned_zeros((*n_copies, *(n_scores,) * (n_scores > 1), self.width // 16 * 16 + 16))

    def as_lines(self, gradient: Array, n_scores: int) -> Array:
        """A view with a line for each score, and the intercepts last."""
        return gradient[..., None, : self.width + 1] if n_scores == 1 else gradient[..., : self.width + 1]

    def gram_workspace(self, n_chunks: int, columns: Array, dtype: Any) -> Array:
        return packing_space(n_chunks, len(columns), dtype)

    @inlined
    def intercept_cell(self, score: int, gradient: Array) -> int:
        return score * gradient.shape[-1] + self.width

    @inlined
    def entries(self, row: int) -> tuple[int, int]:
        """Where the row begins and ends in `values`."""
        return at(self.starts, row), at(self.starts, row) + self.width

    @inlined
    def column(self, start: int, entry: int) -> int:
        """The column of an entry of the row that begins at `start`."""
        return entry - start

    @inlined
    def fetch(self, row: int) -> None:
        """The processor foresees a stream through memory, but not short rows that are read side by side."""
        if self.values.size > _CACHED and self.width < _LONG:
            for j in range(0, self.width + 8, 8):
                prefetch(self.values, at(self.starts, row) + j)

    @inlined
    def score(self, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
        if coef.ndim == 1:
            _score_once(self, coef, intercepts[0], first, last, scores)
        elif self.width < _NARROW and last - first >= 4:
            _score_across_rows(self, coef, intercepts, first, last, scores)
        else:
            _score_by_threes(self, coef, intercepts, first, last, scores)

    @inlined
    def accumulate(self, slopes: Array, first: int, last: int, gradient: Array) -> None:
        """Add each row, times its slopes, to the gradient."""
        if gradient.ndim == 1:
            _accumulate_once(self, slopes, first, last, gradient)
        elif _suits_threes(len(gradient), self.width):
            _accumulate_by_threes(self, slopes, first, last, gradient)
        else:
            steps = (slopes.shape[1], 1)
            width = self.width
            for column in range(0, width, lanes(narrow(gradient))):
                for line in range(0, len(gradient), 8):
                    add_tile(slopes, steps, self.values, self.starts, (first, last), (line, column), width, gradient)

    @inlined
    def dot(self, row: int, vector: Array) -> float:
        total = 0.0
        start = at(self.starts, row)
        for j in range(self.width):
            total += at(self.values, start + j) * at(vector, j)
        return total

    @inlined
    def add(self, row: int, factor: float, vector: Array) -> None:
        start = at(self.starts, row)
        for j in range(self.width):
            put(vector, j, at(vector, j) + factor * at(self.values, start + j))

    @inlined
    def add_moments(self, row: int, weight: float, centre: Array, sums: Array, squares: Array) -> None:
        """`sums` and `squares` have room for whole Vectors."""
        start = at(self.starts, row)
        zero = narrow(sums)
        for j in range(0, self.width, lanes(zero)):
            x = load_first(zero, self.values, start + j, self.width - j) - load_first(zero, centre, j, self.width - j)
            add_to(sums, j, weight * x)
            add_to(squares, j, weight * x * x)

    @inlined
    def add_gram(self, batch: Any, columns: Array, centre: Array, workspace: Array, gram: Array) -> None:
        """Add weight × the outer square of (x[columns] - centre[columns], 1) to the lower triangle.

        The batch is an array of rows, one of weights, their count, and the number of the chunk in hand.
        """
        rows, weights, count, chunk = batch
        packed = workspace[chunk]
        size = len(columns)
        stride = packed.shape[1]
        zero = narrow(weights)
        for i in range(count):
            start = at(self.starts, at(rows, i))
            root = np.sqrt(at(weights, i))
            if size == self.width:
                for j in range(0, size, lanes(zero)):
                    x = load_first(zero, self.values, start + j, size - j) - load_first(zero, centre, j, size - j)
                    store(packed, i * stride + j, x * root)
            else:
                for j in range(size):
                    column = at(columns, j)
                    put(packed, i * stride + j, (at(self.values, start + column) - at(centre, column)) * root)
            put(packed, i * stride + size, root)
        add_packed_gram(packed, rows, count, gram)


def dense_gram_cost(n_columns: int) -> float:
    return _GRAM_ROW_COST + n_columns * (_GRAM_COLUMN_COST + _GRAM_PAIR_COST * n_columns)


def packing_space(n_chunks: int, n_columns: int, dtype: Any) -> Array:
    """Room for a batch of rows. An odd number of cache lines in each spreads them over the cache."""
    per_line = 16 if dtype == np.float32 else 8
    return aligned_empty((n_chunks, GRAM_BATCH, (n_columns // per_line + 1 | 1) * per_line), dtype)


@inlined
def add_packed_gram(packed: Array, scratch: Array, count: int, gram: Array) -> None:
    """Add the outer squares of so many lines of `packed` to the lower triangle."""
    stride = packed.shape[1]
    for i in range(count):
        put(scratch, i, i * stride)
    for column in range(0, len(gram), lanes(narrow(gram))):
        for line in range(column, len(gram), 8):
            add_tile(packed, (1, stride), packed, scratch, (0, count), (line, column), len(gram), gram)


@inlined
def _score_once(X: Dense, coef: Array, intercept: float, first: int, last: int, scores: Array) -> None:
    zero = narrow(scores)
    whole = (X.width - 1) // lanes(zero) * lanes(zero)
    coef_ends = load_first(zero, coef, whole, X.width - whole)
    for row in range(first, last, 4):
        _fetch_ahead(X, row)
        starts = four_starts(X.starts, row, last)
        ends = load_four_ends(zero, X.values, starts, whole, X.width - whole)
        sums = fma_four(ends, coef_ends, (zero, zero, zero, zero))
        for j in range(0, whole, lanes(zero)):
            sums = fma_four(load_four(zero, X.values, starts, j), load(zero, coef, j), sums)
        put_sums(scores, row, last - row, sums, intercept)


@inlined
def _fetch_ahead(X: Dense, row: int) -> None:
    for upcoming in range(row + 16, min(row + 20, len(X.starts)) if X.values.size > _CACHED else 0):
        X.fetch(upcoming)


@inlined
def _score_by_threes(X: Dense, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
    zero = narrow(scores)
    end = len(coef) - 1
    stride = coef.shape[1]
    n_rows = scores.shape[1]
    for row in range(first, last, 4):
        _fetch_ahead(X, row)
        starts = four_starts(X.starts, row, last)
        for a in range(0, end + 1, 3):
            b = min(a + 1, end)
            c = min(a + 2, end)
            of_a = of_b = of_c = (zero, zero, zero, zero)
            for j in range(0, X.width, lanes(zero)):
                count = X.width - j
                x = load_four_ends(zero, X.values, starts, j, count)
                of_a = fma_four(x, load_first(zero, coef, a * stride + j, count), of_a)
                of_b = fma_four(x, load_first(zero, coef, b * stride + j, count), of_b)
                of_c = fma_four(x, load_first(zero, coef, c * stride + j, count), of_c)
            put_sums(scores, a * n_rows + row, last - row, of_a, at(intercepts, a))
            put_sums(scores, b * n_rows + row, last - row, of_b, at(intercepts, b))
            put_sums(scores, c * n_rows + row, last - row, of_c, at(intercepts, c))


@inlined
def _score_across_rows(X: Dense, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
    zero = narrow(scores)
    end = len(coef) - 1
    for row in range(first, last, lanes(zero)):
        for line in range(0, end + 1, 8):
            low = four_lines(line, end, coef.shape[1])
            high = four_lines(line + 4, end, coef.shape[1])
            lower = upper = (zero, zero, zero, zero)
            for j in range(X.width):
                x = zero
                for i in range(lanes(zero)):
                    x = where(from_bits(zero, 1 << i), at(X.values, at(X.starts, min(row + i, last - 1)) + j) + zero, x)
                lower = fma_four(four_factors(coef, low, j), x, lower)
                upper = fma_four(four_factors(coef, high, j), x, upper)
            sums = lower + upper
            for k in range(line, min(line + 8, end + 1)):
                store_first(scores, k * scores.shape[1] + row, sums[k - line] + at(intercepts, k), last - row)


@inlined
def _combine(x: Any, factors: Any) -> Any:
    return fma(x[0], factors[0], x[1] * factors[1]) + fma(x[2], factors[2], x[3] * factors[3])


@inlined
def _accumulate_once(X: Dense, slopes: Array, first: int, last: int, gradient: Array) -> None:
    zero = narrow(gradient)
    whole = (X.width - 1) // lanes(zero) * lanes(zero)
    rest = X.width - whole
    ends = zero
    for row in range(first, last, 4):
        starts = four_starts(X.starts, row, last)
        factors = (
            at(slopes, row),
            at(slopes, row + 1) if row + 1 < last else 0.0,
            at(slopes, row + 2) if row + 2 < last else 0.0,
            at(slopes, row + 3) if row + 3 < last else 0.0,
        )
        if whole >= _WORTH_SKIPPING and abs(factors[0]) + abs(factors[1]) + abs(factors[2]) + abs(factors[3]) == 0:
            continue
        for j in range(0, whole, lanes(zero)):
            add_to(gradient, j, _combine(load_four(zero, X.values, starts, j), factors))
        ends += _combine(load_four_ends(zero, X.values, starts, whole, rest), factors)
    add_first(gradient, whole, ends, rest)


@inlined
def _suits_threes(n_scores: int, width: int) -> bool:
    return _padded(n_scores, 3) * _padded(width, 32) < _THREES_ADVANTAGE * _padded(n_scores, 8) * width


@inlined
def _padded(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@inlined
def _accumulate_by_threes(X: Dense, slopes: Array, first: int, last: int, gradient: Array) -> None:
    zero = wide(gradient)
    end = len(gradient) - 1
    n_rows = slopes.shape[1]
    ahead = (last - first) * X.width
    for column in range(0, X.width, lanes(zero)):
        count = X.width - column
        for a in range(0, end + 1, 3):
            b = min(a + 1, end)
            c = min(a + 2, end)
            of_a = of_b = of_c = zero
            for row in range(first, last):
                x = load_first(zero, X.values, at(X.starts, row) + column, count)
                # Each group of scores fetches one line of the next block, so memory is busy all the while.
                prefetch(X.values, at(X.starts, row) + ahead + column + a // 3 % 4 * 8)
                of_a = fma(x, at(slopes, a * n_rows + row), of_a)
                of_b = fma(x, at(slopes, b * n_rows + row), of_b)
                of_c = fma(x, at(slopes, c * n_rows + row), of_c)
            add_first(gradient, a * gradient.shape[1] + column, of_a, count)
            add_first(gradient, b * gradient.shape[1] + column, of_b, count * (b > a))
            add_first(gradient, c * gradient.shape[1] + column, of_c, count * (c > b))
