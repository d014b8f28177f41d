"""Weighted second moments of the rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from separatrix._rows.linear.dense import GRAM_BATCH, Dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.compiler import compiled_without_allocation
from separatrix._runtime.simd import at, lanes, load, load_first, lowest_bit, narrow, put, to_bits
from separatrix._runtime.threads import check_cancelled, parallel_ranges

_BLAS_FROM = 1000

# Multiples of the golden ratio are spread more evenly than random numbers.
_DRAWS = np.arange(1, 4096 + 64) * (5**0.5 - 1) / 2 % 1


def weighted_grams(
    X: Any,
    factors: tuple[Array, Array],
    pairs: Array,
    columns: Array,
    centre: Array,
    sampling: tuple[float, float],
    dtype: Any,
) -> Array:
    """`LinearRows.grams`, where the weights of pair (k, m) are `factors[0][k] * factors[1][m]`."""
    samples, negligible = sampling
    n_rows, size = len(X.starts), len(columns) + 1
    cost = 0.3 * n_rows + min(samples, n_rows / 10 if negligible else n_rows) * X.gram_cost(size) + size**2

    def fill(pairs: Array, first: int, last: int, grams: Array) -> Array:
        scratch = np.empty(GRAM_BATCH, np.int64), np.empty(GRAM_BATCH), X.gram_workspace(columns, dtype)
        wanted = samples * (last - first) / n_rows, negligible
        _add_grams(X, *factors, pairs, (first, last), wanted, columns, centre, scratch, _DRAWS, grams)
        return grams

    def fill_rows(start: int, first: int, last: int) -> Array:
        return fill(pairs, start + first, start + last, np.zeros_like(grams) if first else grams)

    grams = np.zeros((len(pairs), size, size), dtype)
    if isinstance(X, Dense) and size > _BLAS_FROM and samples >= n_rows and not negligible:
        for gram, (k, m) in zip(grams, pairs, strict=True):
            _fill_by_blas(X, factors[0][k] * factors[1][m], columns, centre, gram)
        return grams
    if len(pairs) > 3 and cost < 2e8:
        parallel_ranges(lambda a, b: fill(pairs[a:b], 0, n_rows, grams[a:b]), len(pairs), len(pairs) * cost, most=8)
        return grams
    # Pieces are summed a few at a time, because each has a result of its own.
    most = 8 if grams.nbytes < 2**19 and cost > 2e6 else 2
    stretch = -(-n_rows // int(1 + len(pairs) * cost / (most * 9e7)))
    for start in range(0, n_rows, stretch):
        count = min(stretch, n_rows - start)
        share = count / n_rows if cost > 4e5 else 0.0  # A small sum does not repay a second result.
        parts = parallel_ranges(partial(fill_rows, start), count, len(pairs) * cost * share, most=most)
        for part in parts[1:]:
            grams += part
    return grams


def _fill_by_blas(X: Dense, weights: Array, columns: Array, centre: Array, gram: Array) -> None:
    """A matrix too large for the cache needs the blocking that BLAS has."""
    syrk, curved = get_blas_funcs("syrk", (gram,)), np.flatnonzero(weights > 1e-18 * weights.sum())
    for first in range(0, len(curved), 256):
        check_cancelled()
        rows = curved[first : first + 256]
        block = np.ones((len(rows), len(gram)), gram.dtype)
        block[:, :-1] = X.matrix(rows, centre).take(columns, axis=1)
        block *= np.sqrt(weights[rows, None])
        syrk(1.0, block.T, beta=1.0, c=gram.T, overwrite_c=True)
    for line in range(1, len(gram)):
        gram[:line, line] = gram[line, :line]


@compiled_without_allocation
def _add_grams(
    X: Any,
    left: Array,
    right: Array,
    pairs: Array,
    rows: tuple[int, int],
    sampling: tuple[float, float],
    columns: Array,
    centre: Array,
    scratch: Any,
    draws: Array,
    grams: Array,
) -> None:
    """A row whose weight is below an even share is taken by chance, and then with the weight of that share."""
    zero, (first, last), (samples, negligible) = narrow(left), rows, sampling
    chosen, weights, workspace = scratch
    for pair in range(len(pairs)):
        a, b, gram = pairs[pair, 0] * left.shape[1], pairs[pair, 1] * left.shape[1], grams[pair]
        total, curved, count = 0.0, 0, 0
        for row in range(first, last):
            weight = at(left, a + row) * at(right, b + row)
            total, curved = total + weight, curved + (weight > 0)
        share = max(total / samples if curved > 1.5 * samples else 0.0, negligible)
        floor = 1e-18 * total if grams.itemsize == 4 else 0.0  # Subnormal products would be slow.
        for row in range(first, last, lanes(zero)):
            vector = load_first(zero, left, a + row, last - row) * load_first(zero, right, b + row, last - row)
            bits = to_bits(vector > floor + share * load(zero, draws, (row + 611 * (pair + (row >> 12))) & 4095))
            while bits:
                hit = row + lowest_bit(bits)
                put(chosen, count, hit)
                put(weights, count, max(share, at(left, a + hit) * at(right, b + hit)))
                bits, count = bits & (bits - 1), count + 1
            if count > GRAM_BATCH - lanes(zero) or row + lanes(zero) >= last:
                X.add_gram((chosen, weights, count), columns, centre, workspace, gram)
                count = 0
        for i in range(len(gram)):
            for j in range(i):
                put(gram, j * len(gram) + i, at(gram, i * len(gram) + j))


def column_moments(X: Any, weights: Array, centre: Array) -> tuple[float, Array, Array]:
    def task(first: int, last: int) -> Array:
        moments = np.zeros((2, X.width))
        _add_moments(X, weights, centre, first, last, *moments)
        return moments

    sums, squares = sum(parallel_ranges(task, len(weights), 2 * len(weights) * X.row_cost(1), most=4))  # type: ignore[misc]
    return float(weights.sum()), sums, squares


@compiled_without_allocation
def _add_moments(X: Any, weights: Array, centre: Array, first: int, last: int, sums: Array, squares: Array) -> None:
    for row in range(first, last):
        if at(weights, row) > 0:
            X.add_moments(row, at(weights, row), centre, sums, squares)
