"""Weighted sums of the kernel over support vectors, at new examples: one sum for each pair of classes."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.base import KernelColumns
from separatrix._rows.kernel.builtin import WIDEST_BOUND, BuiltInRows, FixedPointRows
from separatrix._rows.kernel.few import sums_at_few
from separatrix._rows.kernel.given import CallableRows, Examples, KernelFunction, PrecomputedRows, count_examples
from separatrix._rows.kernel.tiles import DenseExamples, RawExamples, SparseExamples, Terms
from separatrix._rows.linear.scores import linear_scores
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device, to_device, to_host
from separatrix._runtime.parallel import pieces

_TYPICAL_ERROR = 0.01  # Of a kernel value that serves to find labels.
_FEW = 12  # Fewer examples would leave most lanes of a panel empty.
_QUICK_NANOSECONDS = 2.5e5  # Single precision would save less than its bounds cost.
_MOSTLY_DISTINCT = 0.9
# Sparse coefficients are held dense if they have no more than so many cells, and so many more for each non-zero.
_FEW_CELLS = 2**22
_CELLS_PER_ENTRY = 4


class SumErrors(NamedTuple):
    """Sum o at example i errs by at most `masses[o] * roundings[i]`."""

    masses: Array
    roundings: Array

    def largest(self) -> Array:
        """For each example."""
        with np.errstate(over="ignore"):
            return np.asarray(self.masses.max() * self.roundings)


class Expansion(ABC):
    """Where there are `terms`, each class's support vectors are one of their segments."""

    @abstractmethod
    def sums(self, X: Examples) -> Array:
        """In double precision, with a row for each pair."""

    def rough_sums(self, X: Examples) -> tuple[Array, SumErrors | None]:
        """Quicker sums and, unless they are precise, bounds on their errors."""
        return self.sums(X), None


class EmptyExpansion(Expansion):
    def __init__(self, n_sums: int) -> None:
        self.n_sums = n_sums

    def sums(self, X: Examples) -> Array:
        return np.zeros((self.n_sums, count_examples(X)))


class PrecomputedExpansion(Expansion):
    def __init__(self, terms: Terms, support: Array) -> None:
        self.terms = terms
        self.support = support

    def sums(self, X: Array) -> Array:
        rows = PrecomputedRows(X)
        return rows.sums_of_stored_rows(rows.columns(self.support), self.terms, np.arange(len(X)))


class CallableExpansion(Expansion):
    def __init__(self, terms: Terms, vectors: Examples, function: KernelFunction) -> None:
        self.terms = terms
        self.function = function
        self.columns = KernelColumns(count_examples(vectors), vectors)

    def sums(self, X: Examples) -> Array:
        rows = CallableRows(self.function, X)
        return rows.sums_of_stored_rows(self.columns, self.terms, np.arange(rows.count))


class BuiltInExpansion(Expansion):
    def __init__(self, terms: Terms, vectors: Matrix, kernel: Kernel) -> None:
        self.vectors, self.terms = _without_repeats(BuiltInRows(vectors, kernel), terms)
        self._parts: dict[np.dtype[Any], list[tuple[DenseExamples | SparseExamples, Terms]]] = {}

    def sums(self, X: Matrix) -> Array:
        layout = self.vectors.layout
        kernel = self.vectors.kernel
        is_plain = type(X) is np.ndarray and layout.common is None and not layout.by_difference
        if X.shape[0] >= _FEW or not is_plain or kernel.needs_non_negative:
            return self._sums(self._examples(X), self.vectors)
        raw = RawExamples(np.ascontiguousarray(X, np.float64), layout.shift, layout.scale, layout.shift)
        out = np.zeros((self.terms.outputs.item(-1) + 1, len(X)))
        sums_at_few(kernel.formula, kernel.is_radial, raw, self._columns.prepared[0], self.terms, out)
        return out

    def rough_sums(self, X: Matrix) -> tuple[Array, SumErrors | None]:
        is_quick = X.shape[0] * len(self.vectors.sizes) * self.vectors.nanoseconds < _QUICK_NANOSECONDS
        if X.shape[0] < _FEW or is_quick or self._single is self.vectors:
            return self.sums(X), None
        examples = self._examples(X)
        if isinstance(self._single, FixedPointRows):
            examples = FixedPointRows(examples)
        return self._sums(examples, self._single), self._errors(examples, self._single)

    def sums_and_errors(self, X: Matrix) -> tuple[Array, Array]:
        """`sums`, and a bound on the error of each example's."""
        examples = self._examples(X)
        return self._sums(examples, self.vectors), self._errors(examples, self.vectors).largest()

    def _errors(self, examples: BuiltInRows, vectors: BuiltInRows) -> SumErrors:
        """Of sums in the precision of `vectors`."""
        summing = vectors.sum_rounding(len(vectors.sizes)) * examples.magnitudes
        with np.errstate(over="ignore"):
            return SumErrors(self._masses, examples.rounding_with(vectors) + summing)

    def _examples(self, X: Matrix) -> BuiltInRows:
        return BuiltInRows(X, self.vectors.kernel, self.vectors.layout)

    def _sums(self, examples: BuiltInRows, vectors: BuiltInRows) -> Array:
        members = np.arange(len(examples.sizes))
        if len(members) < _FEW or vectors.rare is not None:
            return examples.sums_of_stored_rows(self._columns, self.terms, members)
        if vectors.dtype not in self._parts:
            self._parts[vectors.dtype] = [
                self._part(vectors, *piece) for piece in pieces(0, len(self._order), vectors.most_rows)
            ]
        total = vectors.zero_sums(self.terms.outputs.item(-1) + 1, len(members))
        for rows, terms in self._parts[vectors.dtype]:
            examples.add_sums(rows, terms, members, total)
        return total[:, : len(members)]

    def _part(self, vectors: BuiltInRows, first: int, last: int) -> tuple[DenseExamples | SparseExamples, Terms]:
        which = self._order[first:last]
        weights = self.terms.weights.take(which, axis=1).astype(vectors.dtype)
        return vectors.take(which), Terms(weights, self.terms.bounds.clip(first, last) - first, self.terms.outputs)

    @cached_property
    def _order(self) -> Array:
        """By length within each class, which makes the tiles' branches predictable."""
        classes = np.repeat(np.arange(len(self.terms.outputs)), np.diff(self.terms.bounds))
        return np.lexsort((self.vectors.lengths, classes))

    @cached_property
    def _columns(self) -> KernelColumns:
        return self.vectors.columns(np.arange(len(self.vectors.sizes)))

    @cached_property
    def _masses(self) -> Array:
        """Σ |β| × magnitude of each pair."""
        running = (np.abs(self.terms.weights) * self.vectors.magnitudes).cumsum(axis=1)
        by_class = np.diff(np.pad(running, ((0, 0), (1, 0)))[:, self.terms.bounds], axis=1)
        return np.bincount(self.terms.outputs.ravel(), by_class.T.ravel())

    @cached_property
    def _single(self) -> BuiltInRows:
        """Single precision, unless its error would leave most examples in doubt."""
        mass = float(self._masses.max())
        single = self.vectors.working(_TYPICAL_ERROR, mass)
        is_decisive = self.vectors.convex and np.median(single.rounding) * mass < WIDEST_BOUND
        return single if is_decisive else self.vectors


def _without_repeats(vectors: BuiltInRows, terms: Terms) -> tuple[BuiltInRows, Terms]:
    """Equal vectors of one segment become one, if there are enough of them to repay that."""
    count = len(vectors.sizes)
    if len(np.unique(vectors.fingerprints)) >= _MOSTLY_DISTINCT * count:
        return vectors, terms
    segments = np.repeat(np.arange(len(terms.outputs)), np.diff(terms.bounds))
    distinct, positions = vectors.distinct(np.arange(count), segments)
    weights = np.array([np.bincount(positions, line) for line in terms.weights])
    merged = Terms(weights, segments[distinct].searchsorted(np.arange(len(terms.bounds))), terms.outputs)
    return BuiltInRows(vectors.X[distinct], vectors.kernel, vectors.layout), merged


class LinearExpansion(Expansion):
    def __init__(self, coef: Matrix) -> None:
        is_small = sp.issparse(coef) and math.prod(coef.shape) < _FEW_CELLS + _CELLS_PER_ENTRY * coef.nnz
        self.coef = coef.toarray() if is_small else coef

    def sums(self, X: Matrix) -> Array:
        if is_on_device(X):
            return np.asarray(to_host(to_device(self.coef.toarray() if sp.issparse(self.coef) else self.coef) @ X.T))
        if not sp.issparse(self.coef):
            return linear_scores(X, self.coef, np.zeros(len(self.coef)))[0]
        sums = self.coef @ X.T
        return np.asarray(sums.toarray() if sp.issparse(sums) else sums)
