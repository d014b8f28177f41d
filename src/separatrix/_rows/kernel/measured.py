"""What follows from the rows' measurements under a built-in kernel, wherever the rows are stored."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel, is_positive_semidefinite, is_radial
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.layout import FAR, Layout, shifted
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device, scratch_bytes, to_host


class MeasuredRows(KernelRows):
    """Pass the `layout` of other rows to compute kernel values with them."""

    lengths: Array  # Terms that each row can add to a total.
    sizes: Array  # Each row's total with itself.
    offsets: Array  # What each row adds to every total that it takes part in.
    fingerprints: Array  # Equal for equal rows, and in the same order however the rows are stored.

    def __init__(self, X: Matrix, kernel: Kernel, layout: Layout | None = None) -> None:
        self.X, self.kernel, self.convex = X, kernel, is_positive_semidefinite(kernel)
        self.layout = layout or self._choose_layout()
        self._prepare()
        if layout is None and is_radial(kernel) and self.sizes.max() > FAR:
            self.layout = self.layout._replace(dense=True, by_difference=True)
            self._prepare()

    def _choose_layout(self) -> Layout:
        return Layout.choose(self.X, self.kernel)

    def _prepare(self) -> None:
        """Arrange and measure the rows."""
        raise NotImplementedError

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self.kernel.value(self.sizes * (not is_radial(self.kernel))))

    @property
    def depths(self) -> Array:
        """For each row, the length of a plain sum that could round as much as its totals do."""
        return self.lengths

    @cached_property
    def rounding(self) -> Array:
        return self.rounding_with(self)

    def rounding_with(self, other: "MeasuredRows") -> Array:
        """For each example, a bound on the error of its kernel values with `other`, in that one's precision."""
        sizes = -2 * self.offsets if is_radial(self.kernel) else self.sizes
        with np.errstate(over="ignore", invalid="ignore"):
            units: Array = self.kernel.rounding(sizes, other.sizes.max(), self.depths)
        return units * float(np.finfo(other.dtype).epsneg)

    @property
    def precise(self) -> Self:
        return vars(self).get("_precise", self)

    def working(self, tolerated_error: float) -> Self:
        with np.errstate(over="ignore"):
            largest = self.kernel.rounding(self.sizes.max(), self.sizes.max(), 0) * 2.0**-24
        in_range = 1e-12 < np.abs(self.diagonal).max() < 1e12
        if self.layout.by_difference or not (in_range and largest < tolerated_error):
            return self
        single = copy.copy(self)
        for derived in "rounding", "all_rows":  # They depend on the precision.
            vars(single).pop(derived, None)
        vars(single).update(dtype=np.dtype(np.float32), _precise=self)
        return single

    def distinct(self, which: Array, labels: Array) -> tuple[Array, Array]:
        """Equal rows of one class become one. Runs of equal length make the tiles' branches predictable."""
        keys = labels[which] * 64 + np.minimum(self.lengths[which], 63)
        order = np.argsort(self.fingerprints[which])
        order = order[np.argsort(keys[order].astype(np.min_scalar_type(keys.max())), kind="stable")]
        rows, is_new = which[order], np.ones(len(order), bool)
        prints, keys = self.fingerprints[rows], keys[order]
        alike = ((prints[1:] == prints[:-1]) & (keys[1:] == keys[:-1])).nonzero()[0]
        if len(alike):
            is_new[alike + 1] = self._differ(rows[alike], rows[alike + 1])
        positions = np.empty(len(order), np.intp)
        positions[order] = is_new.cumsum() - 1
        return rows[is_new], positions

    def _differ(self, these: Array, those: Array) -> Array:
        """Whether each of these rows differs from its partner among those."""
        width, is_remote = len(self.layout.shift), is_on_device(self.X)
        step = (scratch_bytes() // 32 if is_remote else 2**17) // width + 1

        def compare(first: int) -> Array:
            differs = self.X[these[first : first + step]] != self.X[those[first : first + step]]
            return np.asarray(np.diff(differs.indptr) if sp.issparse(differs) else to_host(differs.any(axis=1)), bool)

        return np.concatenate(self.map(compare, range(0, len(these), step), 0 if is_remote else len(these) * width))

    def shuffled(self, members: Array, random: np.random.RandomState) -> Array:
        """It depends on the rows' values alone, so that weights and repeated rows give the same folds."""
        return random.permutation(np.argsort(self.fingerprints[members], kind="stable"))

    def linear_function(self, which: Array, weights: Array) -> tuple[Array, float]:
        """The w and b for which w·x + b is `weights @ K(which, x)`, under the linear kernel of shifted rows."""
        origin = self.layout.origin(self.X.shape[1])
        vectors = shifted(to_host(self.X[which]), origin)
        w = vectors.T @ weights if sp.issparse(vectors) else np.einsum("i,ij", weights, vectors)
        return w, -float(np.einsum("j,j", w, origin))
