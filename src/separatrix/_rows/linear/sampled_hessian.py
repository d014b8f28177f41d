"""The softmax's Hessian as a sparse operator, for dense rows in single precision.

A row adds weight × (diag p - p pᵀ) ⊗ z zᵀ, where p holds its classes' probabilities. Few of those are large. So the
small ones are sampled, and a product visits a few classes of each row instead of all.
"""

from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.sweeps import cleared
from separatrix._rows.linear.tiles import fma_four, load_four, put_sums
from separatrix._runtime.arrays import Array, aligned_empty, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import add_to, at, fma, lanes, load, narrow, prefetch, put, store

_ALWAYS_TAKEN = 0.25  # A probability. Even a row of little weight keeps its likely classes.
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples are spread more evenly than random numbers.
_NANOSECONDS_PER_VALUE = 0.15  # Of a row, for each of its sampled classes.
_NANOSECONDS_PER_PROBABILITY = 2.0
_TERMS_PER_SUM = 24  # A chunk has a sum for each class, and should add at least so many rows to it.
_MOST_CHUNKS = 16


class Terms(NamedTuple):
    """The sampled classes of row i are at `starts[i]` to `starts[i + 1]`."""

    starts: Array
    classes: Array
    masses: Array  # Weight × probability, over the chance of being sampled.


class SampledHessian:
    """`Z` has the centred rows, then a column for the intercept, then zeros up to a whole cache line.

    `curvatures` is that of the rows' `State`. A class whose weight × probability is below `threshold` is taken by
    chance. Rows are visited in the given `order`, in which neighbours should have the same classes.
    """

    def __init__(self, Z: Array, order: Array, curvatures: Array, weights: Array, threshold: float) -> None:
        n_scores, n_rows = curvatures.shape
        chunking = Chunking.of(n_rows, _NANOSECONDS_PER_PROBABILITY * curvatures.size, multiple=8)
        starts = np.zeros(n_rows + 1, np.int64)
        nothing = Terms(starts, np.empty(0, np.int32), np.empty(0, np.float32))
        chunking.run(_sample, curvatures, weights, threshold, nothing)
        self._rows = order[starts[1:][order] > 0]
        n_terms = int(np.cumsum(starts, out=starts)[-1])
        self._terms = Terms(starts, np.empty(n_terms, np.int32), np.empty(n_terms, np.float32))
        if n_terms:
            chunking.run(_sample, curvatures, weights, threshold, self._terms)
        self._Z = Z
        self._shape = n_scores, Z.shape[1]
        self.cost = _NANOSECONDS_PER_VALUE * n_terms * Z.shape[1]  # Of a product.
        most = 2 * min(1 + n_terms // (2 * _TERMS_PER_SUM * n_scores), _MOST_CHUNKS // 2)
        self._chunking = Chunking.of(len(self._rows), self.cost, most=most)
        self._step = aligned_zeros(self._shape, np.float32)
        self._sums = aligned_empty((self._chunking.n_chunks, *self._shape), np.float32)
        self._changes = aligned_empty((self._chunking.n_chunks, n_scores // 16 * 16 + 32), np.float32)

    def product(self, step: Array) -> Array:
        """The change in the gradient for centred columns that a step in them makes."""
        self._step[:, : step.shape[1]] = step
        self._chunking.run(_multiply, self._Z, self._rows, self._terms, self._step, self._changes, self._sums)
        return np.add.reduce(self._sums)[:, : step.shape[1]]

    def moments(self, n_columns: int) -> tuple[Array, Array, Array]:
        """For each class, Σ h, Σ h z and Σ h z², where h is a row's curvature in that class's own score."""
        squares = aligned_empty(self._sums.shape, np.float32)
        totals = np.zeros(self._sums.shape[:2])
        self._chunking.run(_add_moments, self._Z, self._rows, self._terms, totals, self._sums, squares)
        return totals.sum(axis=0), self._sums.sum(axis=0)[:, :n_columns], squares.sum(axis=0)[:, :n_columns]


@compiled_without_allocation
def _sample(chunk: Chunk, curvatures: Array, weights: Array, threshold: float, terms: Terms) -> float:
    """Systematic sampling. Without room for the terms, each row's count of them is written where it would end."""
    if chunk.queue:
        return run_chunks(chunk)
    n_scores, n_rows = curvatures.shape
    for row in range(chunk.first, chunk.last):
        root = np.sqrt(at(weights, row))
        least = min(threshold / root, _ALWAYS_TAKEN * root)
        progress = least * (row * _GOLDEN_RATIO % 1.0)
        start = at(terms.starts, row) if len(terms.classes) else 0
        room = at(terms.starts, row + 1) - start if len(terms.classes) else 0
        count = 0
        for k in range(n_scores):
            curvature = at(curvatures, k * n_rows + row)
            progress += min(curvature, least)
            if progress >= least:
                progress -= least
                if count < room:
                    put(terms.classes, start + count, k)
                    put(terms.masses, start + count, root * max(curvature, least))
                count += 1
        if not len(terms.classes):
            put(terms.starts, row + 1, count if count > 1 else 0)  # One class alone has no curvature.
    return 0.0


@inlined
def _total_mass(terms: Terms, first: int, last: int) -> float:
    total = 0.0
    for term in range(first, last):
        total += at(terms.masses, term)
    return total


@compiled_without_allocation
def _multiply(chunk: Chunk, Z: Array, rows: Array, terms: Terms, step: Array, changes: Array, sums: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    out = cleared(sums[chunk.number])
    change = changes[chunk.number]
    width = Z.shape[1]
    zero = narrow(Z)
    for position in range(chunk.first, chunk.last):
        row = at(rows, position)
        upcoming = at(rows, min(position + 2, chunk.last - 1))
        first = at(terms.starts, row)
        last = at(terms.starts, row + 1)
        for term in range(first, last, 4):
            lines = (
                width * at(terms.classes, term),
                width * at(terms.classes, min(term + 1, last - 1)),
                width * at(terms.classes, min(term + 2, last - 1)),
                width * at(terms.classes, min(term + 3, last - 1)),
            )
            dots = (zero, zero, zero, zero)
            for j in range(0, width, lanes(zero)):
                prefetch(Z, upcoming * width + j)
                dots = fma_four(load_four(zero, step, lines, j), load(zero, Z, row * width + j), dots)
            put_sums(change, term - first, 4, dots, 0.0)
        mean = 0.0
        for term in range(first, last):
            mean += np.float64(at(terms.masses, term)) * at(change, term - first)
        mean /= _total_mass(terms, first, last)
        for term in range(first, last):
            factor = at(terms.masses, term) * (at(change, term - first) - mean)
            line = width * at(terms.classes, term)
            for j in range(0, width, lanes(zero)):
                store(out, line + j, fma(load(zero, Z, row * width + j), factor, load(zero, out, line + j)))
    return 0.0


@compiled_without_allocation
def _add_moments(chunk: Chunk, Z: Array, rows: Array, terms: Terms, totals: Array, sums: Array, squares: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    own_sums = cleared(sums[chunk.number])
    own_squares = cleared(squares[chunk.number])
    width = Z.shape[1]
    zero = narrow(Z)
    for row in rows[chunk.first : chunk.last]:
        first = at(terms.starts, row)
        last = at(terms.starts, row + 1)
        total = _total_mass(terms, first, last)
        for term in range(first, last):
            k = at(terms.classes, term)
            curvature = at(terms.masses, term) * (1.0 - at(terms.masses, term) / total)
            totals[chunk.number, k] += curvature
            for j in range(0, width, lanes(zero)):
                z = load(zero, Z, row * width + j)
                add_to(own_sums, k * width + j, curvature * z)
                add_to(own_squares, k * width + j, curvature * z * z)
    return 0.0
