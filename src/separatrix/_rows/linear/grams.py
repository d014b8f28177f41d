"""Weighted second moments of the rows."""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from separatrix._rows.linear.dense import GRAM_BATCH, Dense
from separatrix._rows.linear.protocol import Sampling
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import MAX_CHUNK_NANOSECONDS, Chunk, Chunking, pieces, run_chunks
from separatrix._runtime.simd import at, lanes, load, load_first, lowest_bit, narrow, put, to_bits

_BLAS_FROM = 1000  # Columns.
_BLAS_ROWS = 256
_NEGLIGIBLE = 1e-18  # Of all rows' curvature.
_CHOICE_NANOSECONDS = 0.2  # To decide whether a row is in the sample.
# Few pairs are shared out by rows too. Each such part has a result of its own, so there are two unless that is small.
_FEW_PAIRS = 3
_PART_NANOSECONDS = 20  # For each entry of a part's result.
_SMALL_GRAM = 250
_LONG_NANOSECONDS = 2e6
_MOST_PARTS = 8

# Multiples of the golden ratio are spread more evenly than random numbers.
_N_DRAWS = 4096
_DRAW_STRIDE = 611  # Each pair, and each run of so many rows, starts elsewhere among the draws.
_DRAWS = np.arange(1, _N_DRAWS + 64) * (5**0.5 - 1) / 2 % 1


def weighted_grams(
    X: Storage,
    factors: tuple[Array, Array],
    pairs: Array,
    columns: Array,
    centre: Array,
    sampling: Sampling,
    importances: Array,
    dtype: Any,
) -> Array:
    """`LinearRows.grams`, where pair (k, m) has the weights `factors[0][k] * factors[1][m]`.

    `importances` has a number for each row, or none.
    """
    n_rows = len(X.starts)
    size = len(columns) + 1
    cost = n_rows * (_CHOICE_NANOSECONDS + sampling.fraction * X.gram_cost(size)) + size**2

    if isinstance(X, Dense) and size > _BLAS_FROM and sampling.fraction == 1:
        grams = np.zeros((len(pairs), size, size), dtype)
        for gram, (k, m) in zip(grams, pairs, strict=True):
            _fill_by_blas(X, factors[0][k] * factors[1][m], columns, centre, gram)
        return grams
    most = _most_parts(len(pairs), size, cost)
    n_parts = min(Chunking.of(n_rows, cost).n_chunks, most)
    n_stretches = int(1 + cost / (most * MAX_CHUNK_NANOSECONDS))
    chunking = Chunking.of(len(pairs) * n_parts, len(pairs) * cost / n_stretches, most=_MOST_PARTS)
    grams = np.zeros((n_parts, len(pairs), size, size), dtype)
    batches = np.empty((chunking.n_chunks, GRAM_BATCH), np.int64), np.empty((chunking.n_chunks, GRAM_BATCH))
    scratch = *batches, X.gram_workspace(chunking.n_chunks, columns, dtype)
    chances = sampling.shares, importances, _DRAWS
    for stretch in range(n_stretches):
        rows = n_rows * stretch // n_stretches, n_rows * (stretch + 1) // n_stretches
        chunking.run(_add_grams, X, *factors, pairs, rows, chances, columns, centre, scratch, grams)
    return grams[0] if n_parts == 1 else np.add.reduce(grams)


def _most_parts(n_pairs: int, size: int, cost: float) -> int:
    if n_pairs > _FEW_PAIRS or cost < _PART_NANOSECONDS * size**2:
        return 1
    return _MOST_PARTS if size < _SMALL_GRAM and cost > _LONG_NANOSECONDS else 2


def _fill_by_blas(X: Dense, weights: Array, columns: Array, centre: Array, gram: Array) -> None:
    """A matrix too large for the cache needs the blocking that BLAS has."""
    syrk = get_blas_funcs("syrk", (gram,))
    curved = np.flatnonzero(weights > _NEGLIGIBLE * weights.sum())
    for first, last in pieces(0, len(curved), _BLAS_ROWS):
        rows = curved[first:last]
        block = np.ones((len(rows), len(gram)), gram.dtype)
        block[:, :-1] = X.matrix(rows, centre).take(columns, axis=1)
        block *= np.sqrt(weights[rows, None])
        syrk(1.0, block.T, beta=1.0, c=gram.T, overwrite_c=True)
    for line in range(1, len(gram)):
        gram[:line, line] = gram[line, :line]


@compiled_without_allocation
def _add_grams(
    chunk: Chunk,
    X: Storage,
    left: Array,
    right: Array,
    pairs: Array,
    rows: tuple[int, int],
    chances: tuple[Array, Array, Array],
    columns: Array,
    centre: Array,
    scratch: Any,
    grams: Array,
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    shares, importances, draws = chances
    zero = narrow(left)
    n_parts = len(grams)
    chosen = scratch[0][chunk.number]
    weights = scratch[1][chunk.number]
    workspace = scratch[2]
    for item in range(chunk.first, chunk.last):
        part = item // len(pairs)
        pair = item % len(pairs)
        first = rows[0] + (rows[1] - rows[0]) * part // n_parts
        last = rows[0] + (rows[1] - rows[0]) * (part + 1) // n_parts
        a = pairs[pair, 0] * left.shape[1]
        b = pairs[pair, 1] * left.shape[1]
        gram = grams[part, pair]
        share = shares[pair]
        number = pairs[pair, 0] * len(left) + pairs[pair, 1]  # The same in any batch.
        count = 0
        for row in range(first, last, lanes(zero)):
            vector = load_first(zero, left, a + row, last - row) * load_first(zero, right, b + row, last - row)
            if len(importances):
                vector *= load_first(zero, importances, row, last - row)
            draw = (row + _DRAW_STRIDE * (number + row // _N_DRAWS)) & (_N_DRAWS - 1)
            bits = to_bits(vector > share * load(zero, draws, draw))
            while bits:
                hit = row + lowest_bit(bits)
                X.fetch(hit)
                put(chosen, count, hit)
                least = share / at(importances, hit) if len(importances) else share
                put(weights, count, max(least, at(left, a + hit) * at(right, b + hit)))
                bits = bits & (bits - 1)
                count = count + 1
            if count > GRAM_BATCH - lanes(zero) or row + lanes(zero) >= last:
                X.add_gram((chosen, weights, count, chunk.number), columns, centre, workspace, gram)
                count = 0
        for i in range(len(gram)):
            for j in range(i):
                put(gram, j * len(gram) + i, at(gram, i * len(gram) + j))
    return 0.0


def squared_lengths(X: Storage, centre: Array, scales: Array | None = None) -> Array:
    """Of each row less `centre`, with each column's square multiplied by its scale."""
    lengths = np.empty(len(X.starts))
    scales = np.ones(X.width) if scales is None else scales
    Chunking.of(len(lengths), len(lengths) * X.row_cost(1)).run(_fill_lengths, X, centre, scales, lengths)
    return lengths


@compiled_without_allocation
def _fill_lengths(chunk: Chunk, X: Storage, centre: Array, scales: Array, lengths: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last):
        start, stop = X.entries(row)
        total = 0.0
        for entry in range(start, stop):
            column = X.column(start, entry)
            total += (at(X.values, entry) - at(centre, column)) ** 2 * at(scales, column)
        lengths[row] = total
    return 0.0


def column_moments(X: Storage, weights: Array, centre: Array) -> tuple[float, Array, Array]:
    chunking = Chunking.of(len(weights), 2 * len(weights) * X.row_cost(1), most=4)
    moments = aligned_zeros((chunking.n_chunks, 2, X.width // 8 * 8 + 8))
    chunking.run(_add_moments, X, weights, centre, moments)
    sums, squares = np.add.reduce(moments)[:, : X.width]
    return float(weights.sum()), sums, squares


@compiled_without_allocation
def _add_moments(chunk: Chunk, X: Storage, weights: Array, centre: Array, moments: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last):
        if at(weights, row) > 0:
            X.add_moments(row, at(weights, row), centre, moments[chunk.number, 0], moments[chunk.number, 1])
    return 0.0
