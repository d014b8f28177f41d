"""Examples in a GPU's memory, under a built-in kernel.

Dense rows meet in a matrix product. Mostly-zero rows, and kernels that are no dot product, are
stored sparse and meet a dense table of the columns.
"""

import math
import threading
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from separatrix._rows.kernel.base import KernelColumns, Traits
from separatrix._rows.kernel.cuda import tiles
from separatrix._rows.kernel.layout import KernelLayout, shifted
from separatrix._rows.kernel.measured import MeasuredRows, rows_differ
from separatrix._rows.kernel.prepare import probe_for
from separatrix._rows.kernel.tiles import Terms
from separatrix._runtime.arrays import Array
from separatrix._runtime.cuda import launch, launch_over
from separatrix._runtime.devices import (
    DeviceArray,
    array_module,
    has_coarse_singles,
    has_fast_doubles,
    on_device,
    scratch_bytes,
    to_device,
    to_host,
)
from separatrix._runtime.parallel import pieces

_MOSTLY_ZERO = 1 / 12
_WIDEST_BY_DIFFERENCE = 4096
_MOST_BLOCKS = 2**15  # Along a grid's second axis.
_MOST_TERMS = 2**33  # Kernel values in one launch, so that Ctrl-C is heard.


class DeviceColumns(NamedTuple):
    """Examples as the columns of a block."""

    values: DeviceArray  # One row for each column of X.
    offsets: DeviceArray
    length: int  # Without padding.


class Segments(NamedTuple):
    """Weighted examples. Those from `bounds[s]` to `bounds[s + 1]` make a sum that goes to place `targets[s]`."""

    which: DeviceArray
    weights: DeviceArray
    bounds: DeviceArray
    targets: DeviceArray
    host_bounds: Array

    @classmethod
    def of(cls, which: Array, weights: Array, bounds: Array, targets: Array, dtype: Any) -> Self:
        numbers = to_device(np.concatenate([which, bounds, targets], dtype=np.int64))
        cut = len(which) + len(bounds)
        weights = to_device(weights.astype(dtype, copy=False))
        return cls(numbers[: len(which)], weights, numbers[len(which) : cut], numbers[cut:], bounds)


class CudaRows(MeasuredRows):
    """Make and use it within `on_device`."""

    device = "cuda"
    nanoseconds = 0.01

    def _choose_layout(self) -> KernelLayout:
        if sp.issparse(self.X):
            return super()._choose_layout()._replace(dense=False)
        sample = to_host(self.X[:: len(self.X) // 127 + 1])
        layout = KernelLayout.choose(sample, self.kernel)
        is_full = np.count_nonzero(sample != layout.origin(sample.shape[1])) > _MOSTLY_ZERO * sample.size
        return layout._replace(dense=bool(is_full) and self.kernel.is_dot_product)

    def _prepare(self) -> None:
        self.is_dense = self.layout.dense and not self.layout.by_difference
        self._xp = array_module()
        self.scratch = scratch_bytes()
        self._lock = threading.Lock()
        count, self.width = self.X.shape
        origin = self.layout.origin(self.width)
        probe = to_device(probe_for(self.width))
        if sp.issparse(self.X) and self.layout.dense:
            if self.layout.by_difference and self.width > _WIDEST_BY_DIFFERENCE:
                raise ValueError("These sparse rows lie too far apart for this gamma on a GPU. Use device='cpu'.")
            self.X = self.X.toarray()
        if sp.issparse(self.X):
            matrix = shifted(self.X, origin) * self.layout.scale
            self._keep_sparse(*map(to_device, (np.diff(matrix.indptr), matrix.indices, matrix.data)))
            squares = matrix.copy()
            squares.data = self.kernel.formula.add_term(0, matrix.data, matrix.data)
            self.sizes = squares @ np.ones(self.width)
            self.fingerprints = matrix @ to_host(probe)
        else:
            self.X = to_device(self.X)
            self._origin = to_device(origin)
            self._survey_dense(probe)
        self.cancelling = self.sizes if self.kernel.is_radial and not self.layout.by_difference else np.zeros(count)
        self.anchor = to_device(np.zeros(1))  # Says which GPU holds the rows.

    def _survey_dense(self, probe: DeviceArray) -> None:
        xp = self._xp
        count = len(self.X)
        parts = []
        measures = xp.empty((2, count))
        for first, last in pieces(0, count, self.scratch // (32 * self.width) + 1):
            block = self.X[first:last] - self._origin
            block *= self.layout.scale
            measures[0, first:last] = self.kernel.formula.add_term(0, block, block).sum(axis=1)
            measures[1, first:last] = (block * probe).sum(axis=1)
            if not self.is_dense:
                kept = (block != 0) | self.layout.by_difference
                parts.append((kept.sum(axis=1), kept.nonzero()[1], block[kept]))
        self.sizes, self.fingerprints = to_host(measures)
        if self.is_dense:
            self.lengths = np.full(count, self.width)
        else:
            self._keep_sparse(*map(xp.concatenate, zip(*parts, strict=True)))

    def _keep_sparse(self, lengths: DeviceArray, columns: DeviceArray, values: DeviceArray) -> None:
        starts = self._xp.zeros(len(lengths) + 1, int)
        starts[1:] = lengths.cumsum()
        self.lengths = to_host(lengths)
        self._sparse = (starts, columns.astype(np.int32), values)

    @cached_property
    def all_rows(self) -> tuple[Any, ...]:
        """What a table is made from, in the working precision."""
        offsets = to_device((-self.cancelling / 2).astype(self.dtype))
        if self.is_dense:
            return self.X, self._origin, self.layout.scale, offsets
        starts, columns, values = self._sparse
        return starts, columns, values.astype(self.dtype, copy=False), offsets

    def working(self, tolerated_error: float, mass: float = math.inf) -> Self:
        return self if self.is_dense and has_coarse_singles() else super().working(tolerated_error)

    @property
    def traits(self) -> Traits:
        is_fast = self.is_dense and has_fast_doubles()
        return Traits(self.nanoseconds, self.padded(1), self.width, is_on_gpu=True, has_fast_doubles=is_fast)

    def _differ(self, these: Array, those: Array) -> Array:
        parts = pieces(0, len(these), self.scratch // (32 * len(self.layout.shift)) + 1)
        return np.concatenate([rows_differ(self.X, these[a:b], those[a:b]) for a, b in parts])

    def padded(self, count: int) -> int:
        return -(-count // tiles.COLUMNS) * tiles.COLUMNS

    @property
    def most_columns(self) -> int:
        return self.padded(min(max(1, self.scratch // (8 * self.width)), _MOST_BLOCKS * tiles.COLUMNS))

    def table(self, members: DeviceArray) -> DeviceColumns:
        xp = self._xp
        count = self.padded(len(members))
        offsets = xp.empty(count, self.dtype)
        if not self.is_dense:
            values = xp.zeros((self.width, count), self.dtype)
            launch_over(tiles.scatter, count, self.all_rows, members, values, offsets)
            return DeviceColumns(values, offsets, len(members))
        points = xp.empty((count, -(-self.width // 4) * 4), self.dtype)
        warps = tiles.WARPS
        launch(tiles.gather, (count // warps,), (tiles.LANES, warps), *self.all_rows, members, points, offsets)
        return DeviceColumns(points.T, offsets, len(members))

    def squares(self, members: DeviceArray) -> DeviceArray:
        """The kernel matrix of each row of `members`, whose length needs no padding."""
        xp = self._xp
        (count, size) = members.shape
        out = xp.empty((count, size, size), self.dtype)
        fill = self._variant(tiles.fill_squares)
        for first, last in pieces(0, count, max(1, self.most_columns // size)):
            which = members[first:last].ravel()
            block = out[first:last].reshape(-1, size)
            table = self.table(which)
            source: tuple[Any, ...] = which, self.all_rows, table.values
            if self.is_dense:
                points = table.values.T.reshape(last - first, size, -1)
                source = (table.offsets, block)
                xp.matmul(points, points.transpose(0, 2, 1), out=out[first:last])
            blocks = (size // tiles.COLUMNS, size // tiles.COLUMNS, last - first)
            warps = tiles.WARPS
            launch(fill, blocks, (tiles.LANES, warps), self.kernel.formula, source, table.offsets, block)
        return out

    def add_sums(self, segments: Segments, chosen: range, table: DeviceColumns, out: DeviceArray) -> None:
        """Add the chosen segments' weighted sums of kernel rows, at the table, to their places in `out`."""
        bounds = segments.host_bounds[chosen.start : chosen.stop + 1]
        length = len(table.offsets)
        begin = bounds.item(0)
        end = bounds.item(-1)
        add = self._variant(tiles.add_sums)
        step = self.scratch // (8 * max(length, self.width)) if self.is_dense else _MOST_TERMS // length
        for first, last in pieces(begin, end, step + 1):
            lowest = chosen.start + int(bounds.searchsorted(first, "right")) - 1
            some = slice(lowest, chosen.start + int(bounds.searchsorted(last)))
            source: tuple[Any, ...] = segments.which[first:last], self.all_rows, table.values
            if self.is_dense:
                rows = self.table(source[0])
                products = self._xp.empty((last - first, length), self.dtype)
                source = rows.offsets, self._xp.matmul(rows.values.T[: last - first], table.values, out=products)
            blocks = some.stop - lowest, length // tiles.COLUMNS
            warps = min(tiles.MOST_WARPS, (last - first) // (16 * blocks[0]) + 1)
            weighing = segments.weights[first:last], first, segments.bounds[lowest:], segments.targets[some]
            launch(
                add,
                blocks,
                (tiles.LANES, warps),
                self.kernel.formula,
                source,
                table.offsets,
                table.length,
                *weighing,
                out,
            )

    def _variant(self, family: Any) -> Any:
        storage = "dense" if self.is_dense else "differences" if self.layout.by_difference else "sparse"
        return family(type(self.kernel.formula), storage, self.dtype.type)

    def sums_at(self, which: Array, weights: Array, bounds: Array, other: "CudaRows", members: Array) -> Array:
        """Each segment's sums at examples of `other`, in main memory. Threads take turns, which bounds the scratch."""
        count = len(bounds) - 1
        with self._lock, on_device(self.anchor):
            out = self._xp.zeros(count * len(members))
            examples = to_device(members, np.int64)
            segments = Segments.of(which, weights, bounds, np.arange(count) * len(members), self.dtype)
            for first, last in pieces(0, len(members), self.most_columns):
                self.add_sums(segments, range(count), other.table(examples[first:last]), out[first:])
            return np.asarray(to_host(out)).reshape(count, len(members))

    def product(self, which: Array, weights: Array, members: Array) -> Array:
        sums: Array = self.sums_at(which, weights, np.array([0, len(which)]), self, members)[0]
        return sums

    def sums_of_stored_rows(self, columns: KernelColumns, terms: Terms, members: Array) -> Array:
        which, weights, bounds = segments_of(terms)
        return self.sums_at(columns.prepared[which], weights, bounds, self, members)

    def columns(self, members: Array) -> KernelColumns:
        return KernelColumns(self.padded(len(members)), members)

    def store(self, which: Array, columns: KernelColumns, out: Array, targets: Array) -> None:
        members = columns.prepared[: columns.length]
        block = self.sums_at(which, np.ones(len(which)), np.arange(len(which) + 1), self, members)
        out[targets[:, None] + np.arange(columns.length)] = np.pad(block, ((0, 0), (0, columns.length - len(members))))


def segments_of(terms: Terms) -> tuple[Array, Array, Array]:
    """The rows and weights of each output's own non-zero terms, one output after another, and their bounds."""
    lines, which = terms.weights.nonzero()
    outputs = terms.outputs[terms.bounds.searchsorted(which, "right") - 1, lines]
    order = np.argsort(outputs, kind="stable")
    bounds = outputs[order].searchsorted(np.arange(terms.outputs.max() + 2))
    return which[order], terms.weights[lines, which][order], bounds
