"""Passes over blocks of bits and of category numbers.

The categories of all columns lie side by side: column j has the places from `starts[j]` to `starts[j + 1]`.
A value outside its column's range is missing, and a fraction is rounded down. Both are irregular.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from separatrix._math.moments import Sums
from separatrix._rows.moments.memory import RowsInMemory, blocks, loop_ready, padded_zeros
from separatrix._rows.moments.tile import read
from separatrix._runtime.arrays import Array, Matrix, read_only
from separatrix._runtime.compiler import compiled_without_allocation, inlined
from separatrix._runtime.simd import at, lane, lanes, load, maximum, narrow, put, store
from separatrix._runtime.threads import parallel_ranges

Scores = tuple[Array, bool]


def scores_by_blocks(X: Matrix, n_classes: int, score: Callable[[Array], Scores]) -> Scores:
    """`score(X)`, computed on dense blocks that fit the cache, and whether it vouched for them all."""
    if X.shape[0] * X.shape[1] < 2**14:
        return score(loop_ready(X))
    scores = np.empty((n_classes, X.shape[0]))

    def run(first: int, last: int) -> bool:
        all_valid = True
        for part, block in blocks(X, first, last, short=True):
            scores[:, part], valid = score(block)
            all_valid &= valid
        return all_valid

    return scores, all(parallel_ranges(run, X.shape[0], X.shape[0] * X.shape[1] / 2, most=16))


def binarize(block: Array, threshold: float) -> tuple[Array, bool]:
    """Whether each value exceeds the threshold, and whether all are finite."""
    bits = np.empty(block.shape)
    return bits, _binarize(block, float(threshold), bits)


def largest_values(rows: RowsInMemory) -> Array:
    """Of each column, over the rows that carry weight. At least 0."""

    def run(first: int, last: int) -> Array:
        largest = padded_zeros(1, rows.shape[1])
        for part, block in blocks(rows.X, first, last):
            _raise_largest(block, rows.weights[part], largest)
        return largest[0, : rows.shape[1]]

    return np.max(parallel_ranges(run, rows.shape[0], rows.X.size / 6), axis=0)


def count_categories(rows: RowsInMemory, starts: Array) -> Sums:
    """The weight of each category in each class. `least` is negative if a value was irregular."""

    def run(first: int, last: int) -> Sums:
        totals = np.zeros((rows.n_classes, starts[-1]))
        irregular = sum(
            _count(block, rows.labels[part], rows.weights[part], starts, totals)
            for part, block in blocks(rows.X, first, last)
        )
        return Sums(np.zeros(1), totals, -float(irregular))

    most = max(2, min(16, rows.X.size // (16 * rows.n_classes * starts[-1])))
    pieces = parallel_ranges(run, rows.shape[0], rows.X.size / 2, most=most)
    return reduce(Sums.merge, pieces)._replace(counts=rows.counts())


def category_scorer(starts: Array, table: Array, offsets: Array | float) -> Callable[[Matrix], Scores]:
    """`offsets` plus the sum of `table[:, place]` over each row's categories, and whether no value was irregular."""
    by_place = padded_zeros(starts[-1] + 1, len(table))  # The last place is for missing values.
    by_place[:-1, : len(table)] = table.T
    by_place, offsets = read_only(by_place), np.reshape(offsets, (-1, 1))

    def score(block: Array) -> Scores:
        scores = np.empty((len(table), len(block)))
        irregular = _look_up(block, starts, by_place, np.empty_like(starts), scores)
        scores += offsets
        return scores, irregular == 0

    return lambda X: scores_by_blocks(X, len(table), score)


@compiled_without_allocation
def _binarize(X: Array, threshold: float, bits: Array) -> bool:
    poison = 0.0
    for index in range(X.size):
        put(bits, index, at(X, index) > threshold)
        poison += 0.0 * at(X, index)
    return poison == 0


@compiled_without_allocation
def _raise_largest(X: Array, weights: Array, largest: Array) -> None:
    zero, (n, d) = narrow(largest), X.shape
    for i in range(n):
        for j in range(0, d if weights[i] > 0 else 0, lanes(zero)):
            store(largest, j, maximum(read(zero, X, i * d + j, d - j), load(zero, largest, j)))


@inlined
def _place(x: float, starts: Array, j: int) -> int:
    """The place of a value of column j, or -1."""
    return at(starts, j) + int(x) if 0 <= x < at(starts, j + 1) - at(starts, j) else -1


@compiled_without_allocation
def _count(X: Array, labels: Array, weights: Array, starts: Array, totals: Array) -> int:
    irregular, (n, d) = 0, X.shape
    for i in range(n):
        row, weight = labels[i] * totals.shape[1], weights[i]
        for j in range(d):
            place = _place(at(X, i * d + j), starts, j)
            irregular += place - at(starts, j) != at(X, i * d + j) or place < 0
            if place >= 0:
                put(totals, row + place, at(totals, row + place) + weight)
    return irregular


@compiled_without_allocation
def _look_up(X: Array, starts: Array, by_place: Array, places: Array, scores: Array) -> int:
    irregular, (n, d) = 0, X.shape
    zero, nowhere = narrow(by_place), starts[d]
    for i in range(n):
        for j in range(d):
            place = _place(at(X, i * d + j), starts, j)
            irregular += place - at(starts, j) != at(X, i * d + j) or place < 0
            put(places, j, (nowhere if place < 0 else place) * by_place.shape[1])
        for line in range(0, len(scores), lanes(zero)):
            total = zero
            for j in range(d):
                total += load(zero, by_place, at(places, j) + line)
            for k in range(line, min(line + lanes(zero), len(scores))):
                put(scores, k * n + i, lane(total, k - line))
    return irregular
