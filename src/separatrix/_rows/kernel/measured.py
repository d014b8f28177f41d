"""What follows from the rows' measurements under a built-in kernel, wherever the rows are stored."""

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.base import DOUBLE_ROUNDOFF, KernelRows
from separatrix._rows.kernel.extended import extended_sums
from separatrix._rows.kernel.layout import FAR, KernelLayout, shifted
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._runtime.parallel import pieces

_SINGLE_ROUNDOFF = 2.0**-24
_EXP2_ROUNDING = 200  # Unit roundoffs by which the compiled power of two errs in double precision.
_NEGLIGIBLE_ERROR = 1e-8  # Of a decision value.
_SINGLE_RANGE = 1e12  # Kernel values beyond this, or all below its inverse, could overflow or underflow a single.
_SORTED_LENGTHS = 64  # A longer row has too many terms for one wrong branch to matter.
_COMPARED_ENTRIES = 2**17  # At a time, so that their copies stay in the cache.


class MeasuredRows(KernelRows):
    """Pass the `layout` of other rows to compute kernel values with them."""

    lengths: Array  # Terms that each row can add to a total.
    sizes: Array  # Each row's total with itself.
    cancelling: Array  # The part of each size that cancels in a radial kernel's total.
    fingerprints: Array  # Equal for equal rows, and in the same order however the rows are stored.

    def __init__(self, X: Matrix, kernel: Kernel, layout: KernelLayout | None = None) -> None:
        if kernel.needs_non_negative and X.min() < 0:
            raise ValueError("Negative values in data passed to a kernel that takes only counts or shares.")
        self.X = X
        self.kernel = kernel
        self.convex = kernel.is_positive_semidefinite
        self.layout = layout or self._choose_layout()
        self._prepare()
        if layout is None and self.cancelling.max() > FAR:
            self.layout = self.layout.for_differences()
            self._prepare()
        if kernel.is_linear:
            self.origin_size = math.hypot(*self.layout.shift.tolist())

    def _choose_layout(self) -> KernelLayout:
        return KernelLayout.choose(self.X, self.kernel)

    def _prepare(self) -> None:
        """Arrange and measure the rows."""
        raise NotImplementedError

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        with np.errstate(over="ignore", invalid="ignore"):
            totals = np.zeros_like(self.sizes) if self.kernel.is_radial else self.sizes
            return np.asarray(self.kernel.formula.value(totals))

    @cached_property
    def magnitudes(self) -> Array:  # type: ignore[override]
        with np.errstate(over="ignore"):
            return self.kernel.magnitudes(self.sizes)

    @property
    def depths(self) -> Array:
        """For each row, the length of a plain sum that could round as much as its totals do."""
        return self.lengths

    @cached_property
    def rounding(self) -> Array:  # type: ignore[override]
        return self.rounding_with(self)

    def rounding_with(self, other: "MeasuredRows") -> Array:
        """`rounding`, for kernel values with the examples of `other`, in that one's precision."""
        sizes = self.cancelling if self.kernel.is_radial else self.sizes
        with np.errstate(over="ignore", invalid="ignore"):
            if other.dtype == np.float32:
                return self.kernel.rounding(sizes, self.depths) * _SINGLE_ROUNDOFF
            # Here the rows' sizes and scaled entries are no more accurate than the totals, which doubles the error.
            terms = max(self.lengths.max(), other.lengths.max())
            return (2 * self.kernel.rounding(sizes, terms) + _EXP2_ROUNDING * self.kernel.is_radial) * DOUBLE_ROUNDOFF

    def extended_product(self, which: Array, weights: Array, members: Array) -> Array:
        origin = self.layout.origin(self.X.shape[1])
        return extended_sums(self.kernel, to_host(self.X[which]), weights, to_host(self.X[members]), origin)

    @property
    def precise(self) -> Self:
        return vars(self).get("_precise", self)

    def working(self, tolerated_error: float, mass: float = math.inf) -> Self:
        size = self.sizes.max(keepdims=True)
        with np.errstate(over="ignore"):
            largest = (self.kernel.rounding(size, 0) * self.kernel.magnitudes(size)).item() * _SINGLE_ROUNDOFF
        in_range = 1 / _SINGLE_RANGE < np.abs(self.diagonal).max() < _SINGLE_RANGE
        if self.layout.by_difference or not (in_range and largest < tolerated_error):
            return self
        return self.in_single_precision()

    def in_single_precision(self) -> Self:
        single = copy.copy(self)
        for derived in "rounding", "all_rows":  # They depend on the precision.
            vars(single).pop(derived, None)
        vars(single).update(dtype=np.dtype(np.float32), _precise=self)
        return single

    def distinct(self, which: Array, labels: Array) -> tuple[Array, Array]:
        """Equal rows of one class become one. Runs of equal length make the tiles' branches predictable."""
        keys = labels[which] * _SORTED_LENGTHS + np.minimum(self.lengths[which], _SORTED_LENGTHS - 1)
        order = np.argsort(self.fingerprints[which])
        order = order[np.argsort(keys[order].astype(np.min_scalar_type(keys.max())), kind="stable")]
        rows = which[order]
        is_new = np.ones(len(order), bool)
        prints = self.fingerprints[rows]
        keys = keys[order]
        alike = ((prints[1:] == prints[:-1]) & (keys[1:] == keys[:-1])).nonzero()[0]
        if len(alike):
            is_new[alike + 1] = self._differ(rows[alike], rows[alike + 1])
        positions = np.empty(len(order), np.intp)
        positions[order] = is_new.cumsum() - 1
        return rows[is_new], positions

    def _differ(self, these: Array, those: Array) -> Array:
        """Whether each of these rows differs from its partner among those."""
        width = len(self.layout.shift)
        parts = pieces(0, len(these), _COMPARED_ENTRIES // width + 1)
        compared = self.map(
            lambda part: rows_differ(self.X, these[slice(*part)], those[slice(*part)]), list(parts), len(these) * width
        )
        return np.concatenate(compared)

    def shuffled(self, members: Array, random: np.random.RandomState) -> Array:
        """It depends on the rows' values alone, so that weights and repeated rows give the same folds."""
        return random.permutation(np.argsort(self.fingerprints[members], kind="stable"))

    def linear_functions(self, which: Array, weights: Matrix, known: dict[int, Array]) -> tuple[Matrix, Array]:
        """For each line of `weights`, the w and b for which w·x + b is `line @ K(which, x)`.

        The kernel is the linear one, of the shifted rows. A line whose w is `known` must be empty, and its b is 0.
        """
        origin = self.layout.origin(self.X.shape[1])
        magnitudes = self.magnitudes[which]
        mass = (abs(weights) @ magnitudes).max()
        worst_error = np.diff(weights.indptr).max() * DOUBLE_ROUNDOFF * mass * magnitudes.max(initial=0)
        if worst_error > _NEGLIGIBLE_ERROR:  # Large terms cancel.
            weights = weights.astype(np.longdouble)
        coef = (weights @ shifted(to_host(self.X[which]), origin)).astype(np.float64, copy=False)
        offsets = -(coef @ origin.astype(np.longdouble)).astype(np.float64)
        if known:
            places = np.ones(len(known)), (list(known), np.arange(len(known)))
            found = np.array(list(known.values()))
            placing = sp.csr_array(places, (len(offsets), len(known)))
            coef = coef + placing @ (sp.csr_array(found) if sp.issparse(coef) else found)
        return sp.csr_matrix(coef) if sp.issparse(coef) else coef, offsets


def rows_differ(X: Matrix, these: Array, those: Array) -> Array:
    differs = X[these] != X[those]
    return np.asarray(np.diff(differs.indptr) if sp.issparse(differs) else to_host(differs.any(axis=1)), bool)
