"""Products with dense rows.

Scores and slopes have one line for each score of a row. With one score they are vectors, and so are
the coefficients and the gradient; only the loops for that case are then compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.linear.tiles import (
    add_first,
    add_tile,
    fma_four,
    four_starts,
    load_four,
    load_four_ends,
    put_sums,
)
from separatrix._runtime.arrays import Array, read_only
from separatrix._runtime.compiler import inlined
from separatrix._runtime.simd import add_to, at, fma, lanes, load, load_first, narrow


class Dense(NamedTuple):
    """Rows of `width` values that begin at `starts` in `values`. A subset of them copies nothing."""

    values: Array
    starts: Array
    width: int

    @classmethod
    def of(cls, X: Array) -> "Dense":
        values = read_only(np.ascontiguousarray(X).reshape(-1))
        return cls(values, np.arange(0, X.size, X.shape[1]), X.shape[1])

    def take(self, rows: Array) -> "Dense":
        return self._replace(starts=self.starts[rows])

    def row_cost(self, n_scores: int) -> float:
        """Rough nanoseconds for one product with one row."""
        return n_scores + self.width * (0.1 + 0.02 * n_scores)

    def arrange(self, coef: Array) -> Array:
        """Coefficients with a line for each score, in the layout that `score` reads."""
        return read_only(np.ascontiguousarray(coef[0] if len(coef) == 1 else coef, np.float64))

    def blank_gradient(self, n_scores: int) -> Array:
        """Zeros in the layout that `accumulate` writes."""
        return np.zeros(self.width if n_scores == 1 else (n_scores, self.width))

    def as_lines(self, gradient: Array, n_scores: int) -> Array:
        return gradient.reshape(n_scores, -1)

    @inlined
    def score(self, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
        if coef.ndim == 1:
            _score_once(self, coef, intercepts[0], first, last, scores)
        else:
            _score_by_threes(self, coef, intercepts, first, last, scores)

    @inlined
    def accumulate(self, slopes: Array, first: int, last: int, gradient: Array) -> None:
        """Add each row, times its slopes, to the gradient."""
        if gradient.ndim == 1:
            _accumulate_once(self, slopes, first, last, gradient)
        else:
            steps, width = (slopes.shape[1], 1), self.width
            for column in range(0, width, lanes(narrow(gradient))):
                for line in range(0, len(gradient), 8):
                    add_tile(
                        slopes,
                        steps,
                        self.values,
                        self.starts,
                        (first, last),
                        (line, column),
                        width,
                        gradient,
                    )


@inlined
def _score_once(X: Dense, coef: Array, intercept: float, first: int, last: int, scores: Array) -> None:
    zero = narrow(scores)
    rest = X.width % lanes(zero)
    whole = X.width - rest
    for row in range(first, last, 4):
        starts, sums = four_starts(X.starts, row, last), (zero, zero, zero, zero)
        for j in range(0, whole, lanes(zero)):
            sums = fma_four(load_four(zero, X.values, starts, j), load(zero, coef, j), sums)
        ends = load_four_ends(zero, X.values, starts, whole, rest)
        put_sums(
            scores, row, last - row, fma_four(ends, load_first(zero, coef, whole, rest), sums), intercept
        )


@inlined
def _score_by_threes(X: Dense, coef: Array, intercepts: Array, first: int, last: int, scores: Array) -> None:
    zero, end = narrow(scores), len(coef) - 1
    stride, n_rows = coef.shape[1], scores.shape[1]
    for row in range(first, last, 4):
        starts = four_starts(X.starts, row, last)
        for a in range(0, end + 1, 3):
            b, c = min(a + 1, end), min(a + 2, end)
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
def _combine(x: Any, factors: Any) -> Any:
    return fma(x[0], factors[0], x[1] * factors[1]) + fma(x[2], factors[2], x[3] * factors[3])


@inlined
def _accumulate_once(X: Dense, slopes: Array, first: int, last: int, gradient: Array) -> None:
    zero = narrow(gradient)
    rest = X.width % lanes(zero)
    whole = X.width - rest
    ends = zero
    for row in range(first, last, 4):
        starts = four_starts(X.starts, row, last)
        factors = (
            at(slopes, row),
            at(slopes, row + 1) if row + 1 < last else 0.0,
            at(slopes, row + 2) if row + 2 < last else 0.0,
            at(slopes, row + 3) if row + 3 < last else 0.0,
        )
        for j in range(0, whole, lanes(zero)):
            add_to(gradient, j, _combine(load_four(zero, X.values, starts, j), factors))
        ends += _combine(load_four_ends(zero, X.values, starts, whole, rest), factors)
    add_first(gradient, whole, ends, rest)
