"""Examples in a GPU's memory, under a built-in kernel.

Dense rows meet in a matrix product. Mostly-zero rows, and kernels that are no dot product, are
stored sparse and meet a dense table of the columns.
"""

import threading
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Laplacian, is_radial
from separatrix._rows.kernel.base import Columns, pieces
from separatrix._rows.kernel.cuda import tiles
from separatrix._rows.kernel.layout import Layout, shifted
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._rows.kernel.prepare import probe_for
from separatrix._rows.kernel.tiles import Terms
from separatrix._runtime.arrays import Array
from separatrix._runtime.cuda import launch
from separatrix._runtime.devices import (
    SIMULATED,
    DeviceArray,
    array_module,
    has_fast_doubles,
    on_device,
    scratch_bytes,
    to_device,
    to_host,
)

_PIECE = 64  # Rows that one thread sums.
_MOSTLY_ZERO = 1 / 12
_WIDEST_BY_DIFFERENCE = 4096


class Table(NamedTuple):
    """Examples as the columns of a block."""

    values: DeviceArray  # One row for each column of X.
    offsets: DeviceArray


class CudaRows(MeasuredRows):
    """Make and use it within `on_device`."""

    device = "cuda"
    nanoseconds = 0.01

    def _choose_layout(self) -> Layout:
        if sp.issparse(self.X):
            return super()._choose_layout()._replace(dense=False)
        sample = to_host(self.X[:: len(self.X) // 127 + 1])
        layout = Layout.choose(sample, self.kernel)
        is_full = np.count_nonzero(sample != layout.origin(sample.shape[1])) > _MOSTLY_ZERO * sample.size
        return layout._replace(dense=bool(is_full) and not isinstance(self.kernel, Laplacian))

    def _prepare(self) -> None:
        self.is_dense = self.layout.dense and not self.layout.by_difference
        self._xp, self._scratch, self._lock = array_module(), scratch_bytes(), threading.Lock()
        count, self.width = self.X.shape
        origin, probe = self.layout.origin(self.width), to_device(probe_for(self.width))
        if sp.issparse(self.X) and self.layout.dense:
            if self.layout.by_difference and self.width > _WIDEST_BY_DIFFERENCE:
                raise ValueError("These sparse rows lie too far apart for this gamma on a GPU. Use device='cpu'.")
            self.X = self.X.toarray()
        if sp.issparse(self.X):
            matrix = shifted(self.X, origin) * self.kernel.scale
            self._keep_sparse(*map(to_device, (np.diff(matrix.indptr), matrix.indices, matrix.data)))
            squares = matrix.copy()
            squares.data = self.kernel.add_term(0, matrix.data, matrix.data)
            self.sizes, self.fingerprints = squares @ np.ones(self.width), matrix @ to_host(probe)
        else:
            self.X, self._origin = to_device(self.X), to_device(origin)
            self._survey_dense(probe)
        radial = is_radial(self.kernel) and not self.layout.by_difference
        self.offsets = -self.sizes / 2 if radial else np.zeros(count)
        self.anchor = to_device(np.zeros(1))  # Says which GPU holds the rows.

    def _survey_dense(self, probe: DeviceArray) -> None:
        xp, count, parts = self._xp, len(self.X), []
        measures = xp.empty((2, count))
        for first, last in pieces(0, count, self._scratch // (32 * self.width) + 1):
            block = self._points(slice(first, last))
            measures[0, first:last] = self.kernel.add_term(0, block, block).sum(axis=1)
            measures[1, first:last] = (block * probe).sum(axis=1)
            if not self.is_dense:
                kept = (block != 0) | self.layout.by_difference
                parts.append((kept.sum(axis=1), kept.nonzero()[1], block[kept]))
        self.sizes, self.fingerprints = to_host(measures)
        if self.is_dense:
            self.lengths, self._sparse = (
                np.full(count, self.width),
                (xp.zeros(1, int), xp.zeros(1, np.int32), xp.zeros(1)),
            )
        else:
            self._keep_sparse(*map(xp.concatenate, zip(*parts, strict=True)))

    def _keep_sparse(self, lengths: DeviceArray, columns: DeviceArray, values: DeviceArray) -> None:
        starts = self._xp.zeros(len(lengths) + 1, int)
        starts[1:] = lengths.cumsum()
        self.lengths, self._sparse = to_host(lengths), (starts, columns.astype(np.int32), values)

    def _points(self, which: Any) -> DeviceArray:
        block = self.X[which] - self._origin
        block *= self.kernel.scale
        return block.astype(self.dtype, copy=False)

    @cached_property
    def all_rows(self) -> tuple[DeviceArray, ...]:
        starts, columns, values = self._sparse
        return starts, columns, values.astype(self.dtype, copy=False), to_device(self.offsets, self.dtype)

    def working(self, tolerated_error: float) -> Self:
        # Where the matrix product is all of the cost and no slower in double precision, that saves a correction.
        if self.is_dense and self.width > 200 and has_fast_doubles():
            return self
        return super().working(tolerated_error)

    def padded(self, count: int) -> int:
        return -(-count // (tiles.LANES * tiles.EACH)) * tiles.LANES * tiles.EACH

    @property
    def most_columns(self) -> int:
        return self.padded(max(1, self._scratch // (8 * self.width)))

    def table(self, members: Any) -> Table:
        members = to_device(members)
        members = members[self._xp.arange(self.padded(len(members))).clip(0, len(members) - 1)]
        if self.is_dense:
            return Table(self._points(members).T, self.all_rows[3][members])
        values = self._xp.zeros((self.width, len(members)), self.dtype)
        blocks, threads = (1, 1) if SIMULATED else (-(-len(members) // 128), 128)
        launch(tiles.scatter, blocks, threads, self.all_rows, members, values)
        return Table(values, self.all_rows[3][members])

    def squares(self, members: DeviceArray) -> DeviceArray:
        """The kernel matrix of each row of `members`, whose length needs no padding."""
        xp, (count, size) = self._xp, members.shape
        out = xp.empty((count, size, size), self.dtype)
        for first, last in pieces(0, count, max(1, min(self.most_columns, 2**19) // size)):
            which, block = members[first:last].ravel(), out[first:last]
            table = self.table(which)
            if self.is_dense:
                points = table.values.T.reshape(last - first, size, self.width)
                xp.matmul(points, points.transpose(0, 2, 1), out=block)
            block = block.reshape(-1, size)
            self._weigh(which, xp.ones(len(which)), xp.arange(len(which) + 1), table, block, block, square=True)
        return out

    def sums(self, which: Array, weights: Array, bounds: Array, table: Table) -> DeviceArray:
        """Row s is the weighted sum of the kernel rows from `bounds[s]` to `bounds[s + 1]`, at the table."""
        xp, length = self._xp, len(table.offsets)
        out = xp.zeros((len(bounds) - 1, length))
        row_bytes = 8 * (max(length, self.width) if self.is_dense else length // _PIECE + 1)
        for first, last in pieces(0, len(which), min(2**22, max(_PIECE, self._scratch // row_bytes))):
            cuts = np.array(sorted({*bounds.clip(first, last).tolist(), *range(first, last, _PIECE)}))
            owners = bounds.searchsorted(cuts[:-1], "right") - 1
            rows, partial = to_device(which[first:last]), xp.empty((len(owners), length))
            totals = self._points(rows) @ table.values if self.is_dense else None
            self._weigh(rows, to_device(weights[first:last]), to_device(cuts - first), table, totals, partial)
            lowest, highest = owners[0], owners[-1] + 1
            shares = to_device(np.arange(lowest, highest)[:, None] == owners, float)
            out[lowest:highest] += shares @ partial
        return out

    def _weigh(
        self, which: DeviceArray, weights: DeviceArray, bounds: DeviceArray, table: Table, totals: DeviceArray,
        out: DeviceArray, *, square: bool = False,
    ) -> None:  # fmt: skip
        nothing = self._xp.empty((0, 1), self.dtype)
        values, totals = (nothing, totals) if self.is_dense else (table.values, nothing)
        kind: Any = type(self.kernel)
        launch(
            tiles.weigh_pieces(kind, self.layout.by_difference, self.dtype),
            (out.shape[1] // (tiles.LANES * tiles.EACH), -(-len(out) // tiles.PIECES)),
            (tiles.LANES, tiles.PIECES),
            *(self.kernel, self.all_rows, which, weights, bounds, values, table.offsets, totals, square, out),
        )

    def sums_at(self, which: Array, weights: Array, bounds: Array, other: "CudaRows", members: Array) -> Array:
        """`sums` at examples of `other`, brought to main memory. Threads take turns, which bounds the scratch."""
        out = np.empty((len(bounds) - 1, len(members)))
        with self._lock, on_device(self.anchor):
            for first, last in pieces(0, len(members), self.most_columns):
                sums = self.sums(which, weights, bounds, other.table(members[first:last]))
                out[:, first:last] = to_host(sums)[:, : last - first]
        return out

    def product(self, which: Array, weights: Array, members: Array) -> Array:
        sums: Array = self.sums_at(which, weights, np.array([0, len(which)]), self, members)[0]
        return sums

    def sums_of_stored_rows(self, columns: Columns, terms: Terms, members: Array) -> Array:
        which, weights, bounds = segments_of(terms)
        return self.sums_at(columns.prepared[which], weights, bounds, self, members)

    def columns(self, members: Array) -> Columns:
        return Columns(self.padded(len(members)), members)

    def store(self, which: Array, columns: Columns, out: Array, targets: Array) -> None:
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
