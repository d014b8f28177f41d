"""The softmax of dense rows in single precision, with a class in each lane.

It is several times as fast as a sweep in double precision, and serves the descent. No proof rests on it.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.sweeps import cleared
from separatrix._rows.linear.tiles import Eight, fma_four, four_factors, four_lines
from separatrix._runtime.arrays import Array, aligned_empty, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import (
    add_to,
    at,
    exp2,
    fma,
    lane_max,
    lane_sum,
    lanes,
    load,
    load_first,
    log1p,
    maximum,
    narrow,
    prefetch,
    put,
    store,
)

LINE = 16  # The numbers in a cache line. Rows and lines of scores are padded to a multiple.
_NO_CLASS = -1e30  # The score of the padding.
_LOG2_E = math.log2(math.e)
_BLOCK_VALUES = 2**16  # A block of rows with so many is still in the cache for its gradient.
_BLOCK_ROWS = 16, 96  # At least and at most.
_MOST_CHUNKS = 8  # Each has a gradient of its own.
_NANOSECONDS_PER_PRODUCT = 0.02
_NANOSECONDS_PER_SCORE = 1.0


def padded(count: int) -> int:
    return -(-count // LINE) * LINE


class SingleRows(NamedTuple):
    Z: Array  # The centred rows, then a column for the intercept, then zeros.
    labels: Array
    weights: Array  # Their mean is 1, which keeps all sums in range.


class SingleSoftmax:
    """`evaluate` and `between` are those of `LinearRows`. The arrays have a line for each row."""

    def __init__(
        self, X: Dense, centre: Array, labels: Array, weights: Array, n_classes: int, has_intercept: bool
    ) -> None:
        n_rows = len(labels)
        self.n_columns = X.width
        self.n_classes = n_classes
        Z = aligned_empty((n_rows, padded(X.width + 1)), np.float32)
        Chunking.of(n_rows, Z.size).run(_convert, X, centre, float(has_intercept), Z)
        self.mean_weight = float(weights.mean())
        self.rows = SingleRows(Z, labels.astype(np.int64), weights / self.mean_weight)
        self.by_class = np.argsort(labels, kind="stable")
        self._centre = centre
        shape = n_rows, padded(n_classes)
        self.masses = aligned_zeros(shape, np.float32)  # Weight × probability.
        self._scores = aligned_empty(shape, np.float32)
        self._before = aligned_empty(shape, np.float32)
        cost = 2 * _NANOSECONDS_PER_PRODUCT * Z.size * shape[1]
        self._chunking = Chunking.of(n_rows, cost, most=_MOST_CHUNKS, multiple=8)
        self._block = min(max(_BLOCK_VALUES // Z.shape[1] // 8 * 8, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        self._gradients = aligned_empty((self._chunking.n_chunks, shape[1], Z.shape[1]), np.float32)

    def evaluate(self, coef: Array) -> tuple[float, Array]:
        n_classes, size = coef.shape
        lines = np.zeros(self._gradients.shape[1:], np.float32)
        lines[:n_classes, :size] = coef
        lines[:n_classes, size - 1] += coef[:, :-1] @ self._centre
        panels = aligned_empty((len(lines) // LINE, size, LINE), np.float32)
        panels[:] = lines[:, :size].reshape(-1, LINE, size).transpose(0, 2, 1)
        spare = self._before
        self._before = self._scores
        self._scores = spare
        value = self._chunking.run(
            _sweep, self.rows, panels, n_classes, self._block, self._scores, self.masses, self._gradients
        )
        gradient = np.add.reduce(self._gradients)[:n_classes, :size] * np.float64(self.mean_weight)
        gradient[:, :-1] += gradient[:, -1:] * self._centre
        return self.mean_weight * value, gradient

    def between(self, length: float) -> tuple[float, float]:
        chunking = Chunking.of(len(self._scores), _NANOSECONDS_PER_SCORE * self._scores.size)
        lines = aligned_empty((chunking.n_chunks, self._scores.shape[1]), np.float32)
        slopes = np.empty(chunking.n_chunks)
        value = chunking.run(_between, self.rows, self._before, self._scores, float(length), lines, slopes)
        return self.mean_weight * value, self.mean_weight * sum(slopes.tolist())


@compiled_without_allocation
def _convert(chunk: Chunk, X: Dense, centre: Array, intercept: float, Z: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(centre)
    for row in range(chunk.first, chunk.last):
        for j in range(0, Z.shape[1], lanes(zero)):
            count = X.width - j
            x = load_first(zero, X.values, at(X.starts, row) + j, count) - load_first(zero, centre, j, count)
            store(Z, row * Z.shape[1] + j, x)
        put(Z, row * Z.shape[1] + X.width, intercept)
    return 0.0


@inlined
def _scores_to_slopes(line: Array, label: int, weight: float) -> float:
    """In place. Returns the weighted loss. The label's own odds are kept apart, so that a small loss has its digits."""
    own = at(line, label)
    put(line, label, _NO_CLASS)
    zero = narrow(line)
    tops = zero + own
    for k in range(0, len(line), lanes(zero)):
        tops = maximum(load(zero, line, k), tops)
    top = lane_max(tops)
    sums = zero
    for k in range(0, len(line), lanes(zero)):
        odds = exp2((load(zero, line, k) - top) * _LOG2_E)
        sums += odds
        store(line, k, odds)
    rivals = np.float64(lane_sum(sums))
    own_odds = exp2((own - top) * _LOG2_E)
    share = weight / (own_odds + rivals)
    for k in range(0, len(line), lanes(zero)):
        store(line, k, share * load(zero, line, k))
    put(line, label, -share * rivals)
    return weight * (top - own + log1p(rivals + (own_odds - 1.0)))


@inlined
def _tile(A: Array, lines: Eight, a_step: int, B: Array, start: int, b_step: int, count: int, ahead: int) -> Eight:
    """For each of eight lines, Σᵢ A[line + i a_step] × the Vector at B[start + i b_step]."""
    zero = narrow(B)
    lower = upper = (zero, zero, zero, zero)
    for i in range(count):
        if ahead:
            prefetch(B, start + i * b_step + ahead)
        b = load(zero, B, start + i * b_step)
        lower = fma_four(four_factors(A, lines[:4], i * a_step), b, lower)
        upper = fma_four(four_factors(A, lines[4:], i * a_step), b, upper)
    return lower + upper


@compiled_without_allocation
def _sweep(
    chunk: Chunk, rows: SingleRows, panels: Array, n_classes: int, block: int, scores: Array, masses: Array, sums: Array
) -> float:
    """A panel holds the coefficients of `LINE` classes, column by column."""
    if chunk.queue:
        return run_chunks(chunk)
    Z, labels, weights = rows
    gradient = cleared(sums[chunk.number])
    n_lines, width = gradient.shape
    size = panels.shape[1]
    n_lanes = lanes(narrow(Z))
    total = 0.0
    for first in range(chunk.first, chunk.last, block):
        last = min(first + block, chunk.last)
        for k in range(0, n_classes, n_lanes):
            for row in range(first, last, 8):
                starts = four_lines(row, last - 1, width) + four_lines(row + 4, last - 1, width)
                tile = _tile(Z, starts, 1, panels, k // LINE * LINE * size + k % LINE, LINE, size, 0)
                for i in range(min(8, last - row)):
                    store(scores, (row + i) * n_lines + k, tile[i])
        for row in range(first, last):
            for k in range(n_classes, n_lines):
                put(scores, row * n_lines + k, _NO_CLASS)
            for k in range(0, n_lines, n_lanes):
                store(masses, row * n_lines + k, load(narrow(Z), scores, row * n_lines + k))
        for row in range(first, last):
            total += _scores_to_slopes(masses[row], at(labels, row), at(weights, row))
        for k in range(0, n_classes, 8):
            own = first * n_lines + k
            cells = (own, own + 1, own + 2, own + 3, own + 4, own + 5, own + 6, own + 7)
            for j in range(0, size, n_lanes):
                ahead = 0 if k else block * width  # The next block is fetched meanwhile.
                tile = _tile(masses, cells, n_lines, Z, first * width + j, width, last - first, ahead)
                for i in range(8):
                    add_to(gradient, (k + i) * width + j, tile[i])
        for row in range(first, last):
            own = row * n_lines + at(labels, row)
            put(masses, own, max(at(masses, own) + at(weights, row), 0.0))
    return total


@compiled_without_allocation
def _between(
    chunk: Chunk, rows: SingleRows, before: Array, after: Array, length: float, lines: Array, slopes: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    line = lines[chunk.number]
    zero = narrow(line)
    total = 0.0
    slope = 0.0
    for row in range(chunk.first, chunk.last):
        start = row * len(line)
        for k in range(0, len(line), lanes(zero)):
            score = load(zero, before, start + k)
            store(line, k, fma(load(zero, after, start + k) - score, length, score))
        total += _scores_to_slopes(line, at(rows.labels, row), at(rows.weights, row))
        sums = zero
        for k in range(0, len(line), lanes(zero)):
            sums = fma(load(zero, after, start + k) - load(zero, before, start + k), load(zero, line, k), sums)
        slope += lane_sum(sums)
    slopes[chunk.number] = slope
    return total
