"""Examples in main memory, under a built-in kernel."""

import math
from functools import cached_property

import numpy as np

from separatrix._math.kernels import ByDifference, Formula
from separatrix._rows.kernel import fixed_point, tiles
from separatrix._rows.kernel.base import KernelColumns, Traits, single_sum
from separatrix._rows.kernel.exact import ExactValues
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._rows.kernel.prepare import inverted_index, prepare
from separatrix._rows.kernel.tiles import DenseExamples, LazyBlock, Panels, SparseExamples, Terms
from separatrix._rows.linear.storage import Storage, training_storage
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import Chunking, pieces
from separatrix._runtime.simd import WIDE_BYTES

_CHEAP_TERMS = 32  # Of sparse rows. With more, caching kernel values beats recomputing them.
# The cost of a kernel value, in terms: that of the function of the total, and how many bytes of them take a nanosecond.
_VALUE_TERMS = 12
_BYTES_PER_NANOSECOND = 400
_ROW_MULTIPLE = 192  # Whole tiles and whole panels, which mirrored sums need.
_FIXED_POINT_LOSS = 10  # Its typical error, in those of single precision.
WIDEST_BOUND = 0.7  # On the error of a decision value. With a wider one, too many would be computed again.
_NONE = np.empty(0)
_SCRATCH_BYTES = 2**26
_ROW_BYTES = 2**23  # The row side of one call is read once for each panel, so it should stay in the L3 cache.
_LEAST_ROW_MULTIPLES = 4
_BUSY_PIECES = 32  # Enough to keep many cores busy.
_RARE_NANOSECONDS = 0.5
_RARE_SHARING = 0.01  # The chance that another row has a given rare column.


class BuiltInRows(MeasuredRows):
    def _prepare(self) -> None:
        X = self.X
        formula = self.kernel.formula
        prepared = prepare(X, self.kernel, self.layout)
        self.source, self.rare, self.lengths, self.sizes, self.cancelling, self.fingerprints = prepared
        self.formula: Formula = ByDifference(formula) if self.layout.by_difference else formula
        self.width = len(self.layout.shift)
        self.terms = self.width if isinstance(self.source, tiles.RawExamples) else len(self.source.values) / X.shape[0]

    @property
    def traits(self) -> Traits:
        is_packable = self.rare is None
        return Traits(
            self.nanoseconds,
            self.padded(1),
            self.width,
            is_cheap=is_packable and self.terms <= _CHEAP_TERMS * (1 + self.layout.dense),
            has_many_supports=not is_packable or self.terms > len(self.sizes) / 2,
            is_packable=is_packable,
            is_correctable=self._has_long_products,
            is_linear=self.kernel.is_linear,
        )

    def linear_storage(self) -> Storage:
        return training_storage(self.X)

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        terms = self.terms * (1 if self.layout.dense else 2) + _VALUE_TERMS
        return float(terms * self.dtype.itemsize / _BYTES_PER_NANOSECOND + self._rare_nanoseconds)

    @property
    def depths(self) -> Array:
        # The first strip rounds at the size of the whole total, and all the others together no more than that.
        saved = self.width - 2 * tiles.STRIP - self.width // tiles.STRIP - 1
        return self.lengths - max(0, saved) * self.layout.dense

    @property
    def _has_long_products(self) -> bool:
        """Whether the time of a kernel value is that of a dense dot product."""
        is_dense = self.layout.dense and self.rare is None and not self.layout.by_difference
        return is_dense and self.kernel.is_dot_product and self.convex and self.terms > 2 * _CHEAP_TERMS

    def working(self, tolerated_error: float, mass: float = math.inf) -> "BuiltInRows":
        if fixed_point.IS_FASTER and self._has_long_products:
            bound = fixed_point.USUAL_MOVE * float(self.kernel.sensitivity(self.sizes).mean()) * mass
            if bound < WIDEST_BOUND and super().working(tolerated_error / _FIXED_POINT_LOSS) is not self:
                rounded = FixedPointRows(self)
                if rounded.move < math.inf:
                    return rounded
        return super().working(tolerated_error)

    def exact_values(self) -> ExactValues:
        assert isinstance(self.source, tiles.RawExamples)
        return ExactValues(self.formula, self.source, self.rounding)

    def take(self, which: Array) -> DenseExamples | SparseExamples:
        """A compact copy, to be the row side of blocks. Read in place, rows would crowd out the panel."""
        count = len(which)
        rows: DenseExamples | SparseExamples
        if self.layout.dense:
            rows = DenseExamples(np.empty((count, self.width), self.dtype), np.empty(count, self.dtype))
        else:
            size = np.add.reduce(self.lengths.take(which))
            entries = np.empty(size, np.int32), np.empty(size, self.dtype)
            rows = SparseExamples(np.empty(count + 1, np.intp), *entries, np.empty(count, self.dtype))
        tiles.copy_rows(self.source, which, rows)
        return rows

    def columns(self, members: Array) -> KernelColumns:
        panels = self.empty_panels(self.padded(len(members)))
        chunking = Chunking.of(len(panels.values), len(members) * (self.terms + self.width / 16))
        chunking.run(tiles.pack_panels, self.source, members, panels)
        rare = None
        if self.rare is not None:
            rare = tiles.RareColumns(inverted_index(self.rare, members, self.X.shape[1]), self.rare, members.copy())
        return KernelColumns(len(panels.offsets), (panels, rare))

    def store(self, which: Array, columns: KernelColumns, out: Array, targets: Array) -> None:
        panels, rare = columns.prepared
        if self.rare is not None:
            seed = tiles.seed_rare_distances if self.layout.by_difference else tiles.seed_rare_terms
            chunking = Chunking.of(len(which), len(which) * columns.length * self._rare_nanoseconds)
            chunking.run(seed, self.formula, self.rare, which, rare, columns.length, out, targets)
        for first, last in pieces(0, len(which), self.most_rows):
            rows = self.take(which[first:last])
            seeded = rare is not None
            cost = (last - first) * columns.length * (self.nanoseconds - self._rare_nanoseconds)
            chunking = Chunking.recurring(columns.length // self.padded(1), cost)
            chunking.run(tiles.store_block, self.formula, rows, panels, out, targets[first:last], seeded)

    def lazy_block(self, members: Array) -> LazyBlock:
        return LazyBlock(self.formula, self.all_rows, members, self.columns(members).prepared[0])

    @cached_property
    def all_rows(self) -> DenseExamples | SparseExamples:
        return self.take(np.arange(len(self.sizes)))

    def product(self, which: Array, weights: Array, members: Array) -> Array:
        if self.rare is not None:
            return super().product(which, weights, members)
        total = self.zero_sums(1, len(members))
        for first, last in pieces(0, len(which), self.most_rows):
            self.add_sums(self.take(which[first:last]), single_sum(weights[first:last]), members, total)
        return total[0, : len(members)]

    def own_product(self, members: Array, weights: Array) -> Array:
        if self.rare is not None:
            return super().own_product(members, weights)
        total = self.zero_sums(1, len(members))
        for first, last in pieces(0, len(weights), self.most_rows):
            rows = self.take(members[first:last])
            self.add_sums(rows, single_sum(weights[first:last]), members[first:], total[:, first:], weights[first:])
        return total[0, : len(members)]

    def zero_sums(self, n_sums: int, n_members: int) -> Array:
        return np.zeros((n_sums, self.padded(n_members)))

    def add_sums(
        self, rows: tiles.Copied, terms: Terms, members: Array, out: Array, own_weights: Array = _NONE
    ) -> None:
        """Add the weighted sums over `rows`, which another object of this layout may have taken, at `members`."""
        dtype = rows.offsets.dtype
        count = len(rows.offsets)
        lanes = WIDE_BYTES // dtype.itemsize
        terms = Terms(terms.weights.astype(dtype, copy=False), terms.bounds, terms.outputs)
        values = count * (len(members) - min(count, len(own_weights)) / 2)
        cost = values * (self.terms + _VALUE_TERMS + len(terms.weights)) * dtype.itemsize / _BYTES_PER_NANOSECOND
        chunking = Chunking.recurring(
            out.shape[1] // lanes, cost, most=self._most_pieces(count if len(own_weights) else 0)
        )
        panels, offsets, kept = (
            aligned_empty((chunking.n_chunks, *lines, lanes), dtype) for lines in ((self.width,), (), (tiles.SUM_ROWS,))
        )
        mirrors = np.zeros((chunking.n_chunks, count if len(own_weights) else 0))
        scratch = tiles.Scratch(panels, offsets, kept, np.arange(0, tiles.SUM_ROWS * lanes, lanes), mirrors)
        chunking.run(tiles.multiply_block, self.formula, rows, terms, self.source, members, own_weights, scratch, out)
        out[0, : mirrors.shape[1]] += np.add.reduce(mirrors)

    def _most_pieces(self, mirrored: int) -> int:
        """Each has a panel and a mirror of its own. Beyond what keeps many cores busy, they get less memory."""
        panel = self.width * WIDE_BYTES
        return max(2, min(_BUSY_PIECES, _SCRATCH_BYTES // panel), _SCRATCH_BYTES // (8 * panel + 16 * mirrored))

    def empty_panels(self, length: int) -> Panels:
        memory = aligned_empty(length * (self.width + 1), self.dtype)
        return Panels(memory[length:].reshape(-1, self.width, self.padded(1)), memory[:length])

    @property
    def most_rows(self) -> int:
        return _ROW_MULTIPLE * max(_LEAST_ROW_MULTIPLES, int(_ROW_BYTES / (self.terms + 1) / 8) // _ROW_MULTIPLE)

    @cached_property
    def _rare_nanoseconds(self) -> float:
        """For one pair of rows."""
        if self.rare is None:
            return 0.0
        return float(_RARE_NANOSECONDS + _RARE_SHARING * len(self.rare.values) / len(self.sizes))


class FixedPointRows(BuiltInRows):
    """Single-precision rows whose entries are rounded to whole numbers."""

    source: tiles.FixedPointExamples  # type: ignore[assignment]
    is_fixed_point = True
    noise = _FIXED_POINT_LOSS * BuiltInRows.noise

    def __init__(self, precise: BuiltInRows) -> None:
        assert isinstance(precise.source, tiles.RawExamples)
        vars(self).update(vars(precise.in_single_precision()))
        self.source, self.move = fixed_point.to_fixed_point(precise.source, self.kernel.is_radial)
        self.width = self.terms = self.source.values.shape[1]

    @property
    def depths(self) -> Array:
        """A strip's sum is rounded as it becomes a float, by each of the two units, and as it is added."""
        return np.full(len(self.sizes), self.width // tiles.STRIP + 4)

    def rounding_with(self, other: MeasuredRows) -> Array:
        assert isinstance(other, FixedPointRows)
        moved = max(self.move, other.move) * self.kernel.sensitivity(self.sizes)
        return np.asarray(super().rounding_with(other) + moved)

    def take(self, which: Array) -> tiles.FixedPointExamples:
        return tiles.FixedPointExamples(self.source.values.take(which, axis=0), self.source.offsets.take(which))
