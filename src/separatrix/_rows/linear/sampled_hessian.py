"""The softmax's Hessian as a sparse operator, for dense rows in single precision.

A row adds weight × (diag p - p pᵀ) ⊗ z zᵀ, where p holds its classes' probabilities. Few of those are large. So the
small ones are sampled, and a product visits a few classes of each row instead of all.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.single_softmax import LINE, SingleSoftmax
from separatrix._rows.linear.sweeps import cleared
from separatrix._rows.linear.tiles import fma_four, load_four, put_sums
from separatrix._runtime.arrays import Array, aligned_empty, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import Chunk, Chunking, parallel_map, run_chunks
from separatrix._runtime.simd import add_to, at, fma, lane_sum, lanes, load, minimum, narrow, prefetch, put, store

_ALWAYS_TAKEN = 0.25  # A probability. Even a row of little weight keeps its likely classes.
_LEAST_THRESHOLD = 1e-12  # Of the mean weight.
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples are spread more evenly than random numbers.
_NANOSECONDS_PER_VALUE = 0.12  # Of a row, for each of its sampled classes.
_NANOSECONDS_PER_PROBABILITY = 1.0
_TERMS_PER_SUM = 48  # A chunk has a sum for each class, and should add at least so many rows to it.
_MOST_CHUNKS = 16
_ORDERS = 31
_GRAM_ROWS = 2048  # So many are copied at once.


class SampledTerms(NamedTuple):
    """The sampled classes of row i are at `starts[i]` to `starts[i + 1]`."""

    starts: Array
    classes: Array
    masses: Array  # Weight × probability, over the chance of being sampled.


class SampledHessian:
    """At the present probabilities of `softmax`, with about `n_terms` at most beside the rows' own classes.

    A term whose weight × probability is `negligible` is left to chance even if more were affordable.
    """

    def __init__(self, softmax: SingleSoftmax, n_terms: float, negligible: float) -> None:
        n_classes = softmax.n_classes
        Z, labels, weights = softmax.rows
        masses = softmax.masses
        n_rows = len(Z)
        doubt = n_rows - masses[np.arange(n_rows), labels].sum(dtype=np.float64)
        threshold = max(float(doubt) / n_terms, negligible / softmax.mean_weight, _LEAST_THRESHOLD)
        thresholds = np.minimum(threshold, _ALWAYS_TAKEN * weights)
        chunking = Chunking.of(n_rows, _NANOSECONDS_PER_PROBABILITY * masses.size, multiple=8)
        starts = np.zeros(n_rows + 1, np.int64)
        chunking.run(_count_terms, masses, thresholds, starts[1:])
        self._rows = softmax.by_class[starts[1:][softmax.by_class] > 0]  # Neighbours then share their classes.
        n_terms = int(np.cumsum(starts, out=starts)[-1])
        self._terms = SampledTerms(starts, np.zeros(n_terms, np.int32), np.zeros(n_terms, np.float32))
        chunking.run(_sample, masses, _class_orders(n_classes), thresholds, self._terms)
        self._softmax = softmax
        self._Z = Z
        self._unit = np.float32(softmax.mean_weight)
        self.cost = _NANOSECONDS_PER_VALUE * n_terms * Z.shape[1]  # Of a product.
        most = 2 * min(1 + n_terms // (2 * _TERMS_PER_SUM * n_classes), _MOST_CHUNKS // 2)
        self._chunking = Chunking.of(len(self._rows), self.cost, most=most)
        self._step = aligned_zeros((n_classes, Z.shape[1]), np.float32)
        self._sums = aligned_empty((self._chunking.n_chunks, *self._step.shape), np.float32)
        self._changes = aligned_empty((self._chunking.n_chunks, masses.shape[1] + LINE), np.float32)

    def product(self, step: Array) -> Array:
        """The change in the gradient for centred columns that a step in them makes."""
        np.multiply(step, self._unit, out=self._step[:, : step.shape[1]])
        self._chunking.run(_multiply, self._Z, self._rows, self._terms, self._step, self._changes, self._sums)
        return np.add.reduce(self._sums)[:, : step.shape[1]]

    def moments(self) -> tuple[Array, Array, Array]:
        """For each class, Σ h, Σ h z and Σ h z², where h is a row's curvature in that class's own score."""
        squares = aligned_empty(self._sums.shape, np.float32)
        self._chunking.run(_add_moments, self._Z, self._rows, self._terms, self._curvatures, self._sums, squares)
        totals = np.bincount(self._terms.classes, self._curvatures, len(self._step))
        n_columns = self._softmax.n_columns
        return totals, self._sums.sum(axis=0)[:, :n_columns], squares.sum(axis=0)[:, :n_columns]

    def class_gram(self, k: int, n_terms: int) -> Array:
        """Of the curvature in one class's own score, from about `n_terms` rows."""
        terms = np.flatnonzero(self._terms.classes == k)
        curvatures = self._curvatures[terms]
        chances = n_terms / (curvatures.sum() or 1.0) * curvatures
        return self._gram(self._owners[terms], curvatures, chances, k, np.float32)

    def pair_grams(self, pairs: Array, n_terms: int, probes: Array | None) -> Callable[[int], Array]:
        """A function that gives the Gram matrix of each pair of classes, from about `n_terms` rows in all.

        A term's importance is its curvature times the square of what the random steps `probes` do to its scores.
        """
        Z, _, weights = self._softmax.rows
        roots = np.ascontiguousarray(self._softmax.masses.T * np.sqrt(self._unit / weights))
        if probes is not None:
            lines = probes.swapaxes(0, 1).reshape(-1, probes.shape[2]).astype(np.float32)
            with blas_threads(2 * len(lines) * Z.size):
                changes = (lines @ Z[:, : lines.shape[1]].T).reshape(-1, len(probes), len(Z))

        def importances(pair: int) -> Array:
            k, m = pairs[pair]
            curvatures = roots[k] * roots[m]
            if probes is None:
                return curvatures / (curvatures.sum() or 1.0)
            return curvatures * np.square(changes[k] - changes[m]).sum(axis=0)

        # A few terms whose curvature has soared since the probes were drawn must not crowd out the rest.
        most = math.inf if probes is None else len(probes)
        total = sum(parallel_map(lambda pair: np.minimum(importances(pair), most).sum(), range(len(pairs))))

        def gram_of(pair: int) -> Array:
            k, m = pairs[pair]
            chances = n_terms / (total or 1.0) * importances(pair)
            # Near separation, the rounding error of single precision would exceed the ridge.
            return self._gram(np.arange(len(Z)), roots[k] * roots[m], chances, pair, np.float64)

        return gram_of

    def _gram(self, rows: Array, curvatures: Array, chances: Array, seed: int, dtype: type) -> Array:
        """An unbiased estimate of Σ h z zᵀ, in which each row is taken with its chance."""
        taken = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chances)
        roots: Array = np.sqrt(curvatures[taken] / np.minimum(chances[taken], 1)).astype(dtype)
        gram: Array = np.zeros((self._softmax.n_columns + 1,) * 2, dtype)
        for first in range(0, len(taken), _GRAM_ROWS):
            some = slice(first, first + _GRAM_ROWS)
            block = self._Z[rows[taken[some]], : len(gram)] * roots[some, None]
            gram += block.T @ block
        return gram

    def curved_rows(self, count: int) -> tuple[Array, Array]:
        """At most so many of the rows that have curvature, from all classes, and their curvature."""
        rows = self._rows[:: 1 + len(self._rows) // count]
        curvatures = np.bincount(self._owners, self._curvatures, len(self._Z))
        return self._Z[rows, : self._softmax.n_columns].astype(np.float64), curvatures[rows]

    @cached_property
    def _owners(self) -> Array:
        return np.arange(len(self._Z)).repeat(np.diff(self._terms.starts))

    @cached_property
    def _curvatures(self) -> Array:
        masses = self._terms.masses
        totals = np.bincount(self._owners, masses)[self._owners]
        return self._unit * masses * (1 - masses / totals)


@lru_cache(maxsize=1)
def _class_orders(n_classes: int) -> Array:
    """Sampled in one order, equally likely classes would fall into groups that never meet in a row."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(n_classes, dtype=np.int32), (_ORDERS, 1)), axis=1)


@inlined
def _first_draw(row: int) -> float:
    return row * _GOLDEN_RATIO % 1.0


@compiled_without_allocation
def _count_terms(chunk: Chunk, masses: Array, thresholds: Array, counts: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last):
        sums = zero = narrow(masses)
        for k in range(0, masses.shape[1], lanes(zero)):
            sums += minimum(load(zero, masses, row * masses.shape[1] + k), at(thresholds, row))
        count = int(_first_draw(row) + lane_sum(sums) / at(thresholds, row))
        put(counts, row, count if count > 1 else 0)  # One class alone has no curvature.
    return 0.0


@compiled_without_allocation
def _sample(chunk: Chunk, masses: Array, orders: Array, thresholds: Array, terms: SampledTerms) -> float:
    """Systematic sampling (Madow, 1949). Where rounding leaves a row one term short, that term has no mass."""
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last):
        term = at(terms.starts, row)
        last = at(terms.starts, row + 1)
        threshold = at(thresholds, row)
        progress = threshold * _first_draw(row)
        goal = threshold
        order = row % len(orders) * orders.shape[1]
        for place in range(orders.shape[1] if term < last else 0):
            k = at(orders, order + place)
            mass = np.float64(at(masses, row * masses.shape[1] + k))
            progress += min(mass, threshold)
            if progress >= goal and term < last:
                put(terms.classes, term, k)
                put(terms.masses, term, max(mass, threshold))
                goal += threshold
                term += 1
    return 0.0


@compiled_without_allocation
def _multiply(
    chunk: Chunk, Z: Array, rows: Array, terms: SampledTerms, step: Array, changes: Array, sums: Array
) -> float:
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
        total = 0.0
        for term in range(first, last):
            mean += np.float64(at(terms.masses, term)) * at(change, term - first)
            total += at(terms.masses, term)
        mean /= total
        for term in range(first, last):
            factor = at(terms.masses, term) * (at(change, term - first) - mean)
            line = width * at(terms.classes, term)
            for j in range(0, width, lanes(zero)):
                store(out, line + j, fma(load(zero, Z, row * width + j), factor, load(zero, out, line + j)))
    return 0.0


@compiled_without_allocation
def _add_moments(
    chunk: Chunk, Z: Array, rows: Array, terms: SampledTerms, curvatures: Array, sums: Array, squares: Array
) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    own_sums = cleared(sums[chunk.number])
    own_squares = cleared(squares[chunk.number])
    width = Z.shape[1]
    zero = narrow(Z)
    for position in range(chunk.first, chunk.last):
        row = at(rows, position)
        upcoming = at(rows, min(position + 2, chunk.last - 1))
        for term in range(at(terms.starts, row), at(terms.starts, row + 1)):
            line = width * at(terms.classes, term)
            curvature = at(curvatures, term)
            for j in range(0, width, lanes(zero)):
                prefetch(Z, upcoming * width + j)
                z = load(zero, Z, row * width + j)
                add_to(own_sums, line + j, curvature * z)
                add_to(own_squares, line + j, curvature * z * z)
    return 0.0
