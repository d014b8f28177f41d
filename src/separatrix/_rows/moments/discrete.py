"""Passes over blocks of bits and of category numbers.

The categories of all columns lie side by side: column j has the places from `starts[j]` to `starts[j + 1]`.
A value outside its column's range is missing, and a fraction is rounded down. Both are irregular.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix._math.moments import Sums
from separatrix._rows import device_scores
from separatrix._rows.moments import costs
from separatrix._rows.moments.cuda import CudaClassRows
from separatrix._rows.moments.memory import WIDEST_VECTOR, RowsInMemory, blocks, loop_ready, padded_zeros, run_over_rows
from separatrix._rows.moments.tile import read
from separatrix._runtime.arrays import Array, Matrix, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.devices import is_on_device
from separatrix._runtime.parallel import Chunk, Chunking, parallel_ranges, run_chunks
from separatrix._runtime.simd import at, floor, lane, lane_sum, lanes, load, maximum, minimum, narrow, put, store, where

_ONE_BLOCK = 2**14  # Entries.
Scores = tuple[Array, bool]


def scores_by_blocks(X: Matrix, n_classes: int, score: Callable[[Array], Scores]) -> Scores:
    """`score(X)`, computed on dense blocks that fit the cache, and whether it vouched for them all."""
    if X.shape[0] * X.shape[1] < _ONE_BLOCK:
        return score(loop_ready(X))
    scores = np.empty((n_classes, X.shape[0]))

    def run(first: int, last: int) -> bool:
        all_valid = True
        for part, block in blocks(X, first, last, short=True):
            scores[:, part], valid = score(block)
            all_valid &= valid
        return all_valid

    return scores, all(parallel_ranges(run, X.shape[0], X.shape[0] * X.shape[1] / 2, most=costs.MOST_CHUNKS))


def binarize(block: Array, threshold: float) -> tuple[Array, bool]:
    """Whether each value exceeds the threshold, and whether all are finite."""
    bits = np.empty(block.shape)
    return bits, _binarize(block, float(threshold), bits)


def largest_values(rows: RowsInMemory | CudaClassRows) -> Array:
    """Of each column, over the rows that carry weight. At least 0."""
    if isinstance(rows, CudaClassRows):
        return rows.largest_values()
    chunking = Chunking.of(rows.shape[0], rows.shape[0] * costs.dense_sum_row(rows.shape[1]), most=costs.MOST_CHUNKS)
    parts = padded_zeros(chunking.n_chunks, rows.shape[1])
    run_over_rows(rows.X, chunking, _raise_largest, rows.weights, parts)
    return parts.max(axis=0)[: rows.shape[1]]


def count_categories(rows: RowsInMemory | CudaClassRows, starts: Array) -> Sums:
    """The weight of each category in each class. `least` is negative if a value was irregular."""
    if isinstance(rows, CudaClassRows):
        return rows.count_categories(starts)
    most = costs.n_partial_sums(rows.X.size, rows.n_classes * starts[-1])
    chunking = Chunking.of(rows.shape[0], rows.X.size, most=most)
    parts = np.zeros((chunking.n_chunks, rows.n_classes, starts[-1] + 1))  # The last place is for missing values.
    places = aligned_empty((chunking.n_chunks, (len(starts) // WIDEST_VECTOR + 2) * WIDEST_VECTOR), np.int64)
    irregular = run_over_rows(rows.X, chunking, _count, rows.labels, rows.weights, 1.0 * starts, places, parts)
    return Sums(rows.counts(), np.add.reduce(parts[:, :, :-1]), -irregular)


def category_scorer(starts: Array, table: Array, offsets: Array | float) -> Callable[[Matrix], Scores]:
    """`offsets` plus the sum of `table[:, place]` over each row's categories, and whether no value was irregular."""
    by_place = padded_zeros(starts[-1] + 1, len(table))  # The last place is for missing values.
    by_place[:-1, : len(table)] = table.T
    bounds = 1.0 * starts
    offsets = np.zeros(len(table)) + offsets

    def score(X: Matrix) -> Scores:
        if is_on_device(X):
            return device_scores.categories(X, starts, by_place, offsets)
        n, d = X.shape
        scores = np.empty((len(table), n))
        chunking = Chunking.of(n, n * costs.category_score_row(d, len(table)), most=costs.MOST_CHUNKS)
        places = np.empty((chunking.n_chunks, d + WIDEST_VECTOR), np.int64)
        return scores, run_over_rows(X, chunking, _look_up, bounds, by_place, offsets, places, scores) == 0

    return score


@compiled_without_allocation
def _binarize(X: Array, threshold: float, bits: Array) -> bool:
    nan_if_bad = 0.0
    for index in range(X.size):
        put(bits, index, at(X, index) > threshold)
        nan_if_bad += 0.0 * at(X, index)
    return nan_if_bad == 0


@compiled_without_allocation
def _raise_largest(chunk: Chunk, X: Array, offset: int, weights: Array, parts: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(parts)
    d = X.shape[1]
    largest = parts[chunk.number]
    for i in range(chunk.first, chunk.last):
        for j in range(0, d if weights[offset + i] > 0 else 0, lanes(zero)):
            store(largest, j, maximum(read(zero, X, i * d + j, d - j), load(zero, largest, j)))
    return 0.0


@inlined
def _find_places(X: Array, i: int, starts: Array, places: Array) -> Any:
    """Write the place of each value of row i. Returns a Vector that counts the irregular ones."""
    d = X.shape[1]
    zero = narrow(starts)
    irregular = zero
    for j in range(0, d, lanes(zero)):
        x = read(zero, X, i * d + j, d - j)
        start = read(zero, starts, j, d - j)
        place = start + floor(x)
        end = read(zero, starts, j + 1, d - j)
        is_known = (x >= 0.0) & (place < end)
        store(places, j, where(is_known, place, at(starts, d)))
        irregular += where(is_known & (floor(x) == x), 0.0, minimum(end, 1.0))  # Past the last column, `end` is 0.
    return irregular


@compiled_without_allocation
def _count(
    chunk: Chunk, X: Array, offset: int, labels: Array, weights: Array, starts: Array, scratch: Array, parts: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    irregular = narrow(starts)
    places = scratch[chunk.number]
    totals = parts[chunk.number]
    for i in range(chunk.first, chunk.last):
        irregular += _find_places(X, i, starts, places)
        row = labels[offset + i] * totals.shape[1]
        weight = weights[offset + i]
        for j in range(X.shape[1]):
            put(totals, row + at(places, j), at(totals, row + at(places, j)) + weight)
    return lane_sum(irregular)


@compiled_without_allocation
def _look_up(
    chunk: Chunk, X: Array, offset: int, starts: Array, by_place: Array, constants: Array, scratch: Array, scores: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    irregular = zero = narrow(by_place)
    places = scratch[chunk.number]
    for i in range(chunk.first, chunk.last):
        irregular += _find_places(X, i, starts, places)
        for line in range(0, len(scores), lanes(zero)):
            total = zero
            for j in range(X.shape[1]):
                total += load(zero, by_place, at(places, j) * by_place.shape[1] + line)
            for k in range(line, min(line + lanes(zero), len(scores))):
                put(scores, k * scores.shape[1] + offset + i, lane(total, k - line) + at(constants, k))
    return lane_sum(irregular)
