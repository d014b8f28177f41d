"""The compiled loops that compute kernel values.

A block has two sides. Its rows are read one number at a time. Its columns are packed into panels,
each holding as many examples as a wide Vector has lanes, so that one instruction serves them all.
"""

from typing import NamedTuple

import numpy as np

from separatrix._math.kernels import Formula
from separatrix._rows.kernel.layout import FAR
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation as compiled
from separatrix._runtime.compile import inlined
from separatrix._runtime.parallel import Chunk, run_chunks
from separatrix._runtime.simd import (
    Lanes,
    add_pair_products,
    add_to,
    at,
    fma,
    from_whole,
    lane,
    lane_sum,
    lanes,
    load,
    load_first,
    narrow,
    prefetch,
    put,
    splat,
    store,
    wide,
)

SUM_ROWS = 24  # Terms summed in the working precision before their sum moves to double precision.
SUM_ROUNDING = SUM_ROWS // 2 + 3  # The most roundings that a term of such a sum goes through.
STRIP = 128  # Columns of dense rows that are summed apart from the others.
_TILE_ROWS = 6
_PACKED_COLUMNS = 64  # At a time, so that the lines being written stay in the L1 cache.
_CACHE_LINE = 8  # Doubles.
_NO_COLUMN = 2**31


class Panels(NamedTuple):
    """`values[p, c, lane]` is column c of example `p * lanes + lane`."""

    values: Array
    offsets: Array  # What each example adds to every total that it takes part in.


class SparseExamples(NamedTuple):
    """Shifted and scaled examples, without their zeros."""

    bounds: Array
    columns: Array
    values: Array
    offsets: Array

    @inlined
    def fetch_ahead(self, members: Array, t: int) -> None:
        """Members lie anywhere, so ask early for the bounds of one and the entries of a nearer one."""
        if t + 12 < members.size:
            prefetch(self.bounds, at(members, t + 12))
            prefetch(self.offsets, at(members, t + 12))
            start = at(self.bounds, at(members, t + 6))
            prefetch(self.columns, start)
            prefetch(self.values, start)
            prefetch(self.values, start + 7)

    @inlined
    def pack(self, members: Array, first: int, panels: Panels, p: int) -> None:
        """Write the examples from `members[first]` on into panel p."""
        zero = wide(panels.values)
        width = panels.values.shape[1]
        count = lanes(zero)
        store(panels.offsets, p * count, zero)
        for c in range(width):
            store(panels.values, (p * width + c) * count, zero)
        for t in range(first, first + count):
            self.fetch_ahead(members, t)
            if t < members.size:
                row = at(members, t)
                base = p * width * count + t - first
                put(panels.offsets, p * count + t - first, at(self.offsets, row))
                for k in range(at(self.bounds, row), at(self.bounds, row + 1)):
                    put(panels.values, base + at(self.columns, k) * count, at(self.values, k))

    @inlined
    def copy(self, members: Array, out: "SparseExamples") -> None:
        end = 0
        put(out.bounds, 0, 0)
        for r in range(members.size):
            self.fetch_ahead(members, r)
            row = at(members, r)
            for k in range(at(self.bounds, row), at(self.bounds, row + 1)):
                put(out.columns, end, at(self.columns, k))
                put(out.values, end, at(self.values, k))
                end += 1
            put(out.bounds, r + 1, end)
            put(out.offsets, r, at(self.offsets, row))

    @inlined
    def add_terms(self, kernel: Formula, total: Lanes, r: int, panels: Panels, p: int) -> Lanes:
        """`total` plus the terms of row r with the examples of panel p."""
        for k in range(at(self.bounds, r), at(self.bounds, r + 1)):
            line = load(total, panels.values, (p * panels.values.shape[1] + at(self.columns, k)) * lanes(total))
            total = kernel.add_term(total, splat(total, at(self.values, k)), line)
        return total

    @inlined
    def fill(
        self, kernel: Formula, first: int, last: int, panels: Panels, p: int, out: Array, targets: Array, seeded: bool
    ) -> None:
        """Write the values of row r with panel p into the kernel row that starts at `out[targets[r - first]]`.

        If `seeded`, that place already holds the terms of columns that the panels lack.
        """
        like = wide(panels.values)
        offsets = load(like, panels.offsets, p * lanes(like))
        for r in range(first, last):
            target = at(targets, r - first) + p * lanes(like)
            total = offsets + at(self.offsets, r)
            if seeded:
                total = total + load(like, out, target)
            store(out, target, kernel.value(self.add_terms(kernel, total, r, panels, p)))


class DenseExamples(NamedTuple):
    """Shifted and scaled examples."""

    values: Array
    offsets: Array

    @inlined
    def n_terms(self) -> int:
        return int(self.values.shape[1])

    @inlined
    def add_term(self, kernel: Formula, total: Lanes, place: int, line: Lanes) -> Lanes:
        return kernel.add_term(total, splat(total, at(self.values, place)), line)

    @inlined
    def first_sum(self, r: int, panels: Panels, p: int) -> Lanes:
        """What the first strip of row r starts from."""
        like = wide(panels.values)
        return load(like, panels.offsets, p * lanes(like)) + at(self.offsets, r)

    @inlined
    def strip_total(self, total: Lanes, is_first: bool, r: int, panels: Panels, p: int) -> Lanes:
        return total

    @inlined
    def add_terms(self, kernel: Formula, total: Lanes, r: int, panels: Panels, p: int) -> Lanes:
        width = self.values.shape[1]
        for c in range(width):
            line = load(total, panels.values, (p * width + c) * lanes(total))
            total = kernel.add_term(total, splat(total, at(self.values, r * width + c)), line)
        return total

    @inlined
    def fill(
        self, kernel: Formula, first: int, last: int, panels: Panels, p: int, out: Array, targets: Array, seeded: bool
    ) -> None:
        """As for sparse rows, but each line of the panel serves six rows, as in a matrix product.

        Columns are summed a strip at a time. That keeps the strip in the cache, and rounds less than one long sum.
        """
        like = wide(panels.values)
        width = self.values.shape[1]
        n_terms = self.n_terms()
        count = lanes(like)
        for begin in range(0, n_terms, STRIP):
            end = begin + STRIP if begin + STRIP < n_terms else n_terms
            for r in range(first, last, _TILE_ROWS):
                # A short last tile repeats its last row.
                r1 = r + (r + 1 < last)
                r2 = r1 + (r + 2 < last)
                r3 = r2 + (r + 3 < last)
                r4 = r3 + (r + 4 < last)
                r5 = r4 + (r + 5 < last)
                s0 = s1 = s2 = s3 = s4 = s5 = like
                if not begin:
                    s0 = self.first_sum(r, panels, p)
                    s1 = self.first_sum(r1, panels, p)
                    s2 = self.first_sum(r2, panels, p)
                    s3 = self.first_sum(r3, panels, p)
                    s4 = self.first_sum(r4, panels, p)
                    s5 = self.first_sum(r5, panels, p)
                # Each tile fetches a quarter of the next strip.
                ahead = (4 * (p * width + end) + (r - first) // _TILE_ROWS % 4 * (end - begin) - begin) * (count // 4)
                for c in range(begin, end):
                    line = load(like, panels.values, (p * width + c) * count)
                    s0 = self.add_term(kernel, s0, r * width + c, line)
                    s1 = self.add_term(kernel, s1, r1 * width + c, line)
                    s2 = self.add_term(kernel, s2, r2 * width + c, line)
                    s3 = self.add_term(kernel, s3, r3 * width + c, line)
                    s4 = self.add_term(kernel, s4, r4 * width + c, line)
                    s5 = self.add_term(kernel, s5, r5 * width + c, line)
                    prefetch(panels.values, ahead + c * (count // 4))
                for k in range(r, r + _TILE_ROWS if r + _TILE_ROWS < last else last):
                    target = at(targets, k - first) + p * count
                    total = self.strip_total(s0, begin == 0, k, panels, p)
                    if seeded or begin:
                        total = total + load(like, out, target)
                    store(out, target, total if end < n_terms else kernel.value(total))
                    # Rotating needs one copy of the kernel, not six.
                    s0 = s1
                    s1 = s2
                    s2 = s3
                    s3 = s4
                    s4 = s5


class FixedPointExamples(DenseExamples):
    """Each of a row's `values` holds two 16-bit whole numbers, except the last, which is their unit.

    One instruction multiplies twice as many of them as of floats, and their sums are exact.
    """

    @inlined
    def n_terms(self) -> int:
        return int(self.values.shape[1] - 1)

    @inlined
    def add_term(self, kernel: Formula, total: Lanes, place: int, line: Lanes) -> Lanes:
        return add_pair_products(total, splat(total, at(self.values, place)), line)

    @inlined
    def first_sum(self, r: int, panels: Panels, p: int) -> Lanes:
        return wide(panels.values)

    @inlined
    def strip_total(self, total: Lanes, is_first: bool, r: int, panels: Panels, p: int) -> Lanes:
        width = self.values.shape[1]
        units = load(total, panels.values, ((p + 1) * width - 1) * lanes(total))
        total = from_whole(total) * (units * at(self.values, (r + 1) * width - 1))
        if is_first:
            return total + (load(total, panels.offsets, p * lanes(total)) + at(self.offsets, r))
        return total

    @inlined
    def pack(self, members: Array, first: int, panels: Panels, p: int) -> None:
        _pack_dense(self, self.values, members, first, panels, p)

    @inlined
    def entries(self, row: int, c: int) -> Lanes:
        width = self.values.shape[1]
        return load_first(narrow(self.values), self.values, row * width + c, width - c)


class RawExamples(NamedTuple):
    """The user's own dense array, shifted and scaled only as it is read."""

    X: Array
    shift: Array
    scale: float
    offsets: Array

    @inlined
    def pack(self, members: Array, first: int, panels: Panels, p: int) -> None:
        _pack_dense(self, self.X, members, first, panels, p)

    @inlined
    def entries(self, row: int, c: int) -> Lanes:
        """A register of a row, from column c on, with zeros beyond its end."""
        like = narrow(self.shift)
        left = self.X.shape[1] - c
        raw = load_first(like, self.X, row * self.X.shape[1] + c, left)
        return (raw - load_first(like, self.shift, c, left)) * self.scale

    @inlined
    def copy(self, members: Array, out: DenseExamples) -> None:
        width = self.X.shape[1]
        for r in range(members.size):
            row = at(members, r)
            put(out.offsets, r, at(self.offsets, row))
            for c in range(0, min(width, STRIP), _CACHE_LINE):
                prefetch(self.X, at(members, r + 4 if r + 4 < members.size else r) * width + c)
            for c in range(width):
                put(out.values, r * width + c, (at(self.X, row * width + c) - at(self.shift, c)) * self.scale)


@inlined
def _pack_dense(
    source: RawExamples | FixedPointExamples, matrix: Array, members: Array, first: int, panels: Panels, p: int
) -> None:
    """Write the examples from `members[first]` on into panel p. `matrix` is where the source keeps them."""
    width = matrix.shape[1]
    count = lanes(wide(panels.values))
    step = lanes(source.entries(at(members, first), width))
    for begin in range(0, width, _PACKED_COLUMNS):
        end = min(begin + _PACKED_COLUMNS, width)
        for t in range(count):  # Members lie anywhere, so ask for them all before waiting for any.
            row = at(members, first + t if first + t < members.size else first)
            prefetch(source.offsets, row)
            for c in range(begin, end + _CACHE_LINE - 1, _CACHE_LINE):
                prefetch(matrix, row * width + c)
        for t in range(count):
            row = at(members, first + t if first + t < members.size else first)
            put(panels.offsets, p * count + t, at(source.offsets, row))
            for c in range(begin, end, step):
                entries = source.entries(row, c)
                for k in range(step):  # From a plain loop, LLVM would make scatter instructions, which are slower.
                    if c + k < end:
                        put(panels.values, (p * width + c + k) * count + t, lane(entries, k))


Source = RawExamples | SparseExamples | FixedPointExamples  # What panels are packed from.
Copied = DenseExamples | SparseExamples  # The row side of a block.


class LazyBlock(NamedTuple):
    """The kernel among a few examples, for a solver that computes each row when it first needs it."""

    kernel: Formula
    rows: Copied  # Of all examples.
    members: Array
    panels: Panels

    @inlined
    def write_row(self, t: int, out: Array, target: int) -> None:
        like = wide(out)
        r = at(self.members, t)
        for p in range(self.panels.values.shape[0]):
            total = load(like, self.panels.offsets, p * lanes(like)) + at(self.rows.offsets, r)
            total = self.rows.add_terms(self.kernel, total, r, self.panels, p)
            store(out, target + p * lanes(like), self.kernel.value(total))


class Terms(NamedTuple):
    """How to weigh the rows of a block. Rows `bounds[s]` to `bounds[s + 1]` are segment s.

    `weights[o, r]` is row r's weight in the sum `outputs[s, o]`.
    """

    weights: Array
    bounds: Array
    outputs: Array


@compiled
def copy_rows(source: RawExamples | SparseExamples, members: Array, out: Copied) -> None:
    source.copy(members, out)  # type: ignore[arg-type]


@compiled
def pack_panels(chunk: Chunk, source: Source, members: Array, panels: Panels) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for p in range(chunk.first, chunk.last):
        source.pack(members, p * panels.values.shape[2], panels, p)
    return 0.0


@compiled
def store_block(
    chunk: Chunk, kernel: Formula, rows: Copied, panels: Panels, out: Array, targets: Array, seeded: bool
) -> float:
    """Write row r's values with the chunk's panels into the kernel row that starts at `out[targets[r]]`."""
    if chunk.queue:
        return run_chunks(chunk)
    for p in range(chunk.first, chunk.last):
        rows.fill(kernel, int(np.intp(0)), targets.size, panels, p, out, targets, seeded)
    return 0.0


class Scratch(NamedTuple):
    """The memory of `multiply_block`. All but `targets` have an entry for each chunk."""

    panels: Array
    offsets: Array
    values: Array
    targets: Array
    mirrors: Array


@compiled
def multiply_block(
    chunk: Chunk, kernel: Formula, rows: Copied, terms: Terms, source: Source, members: Array, own_weights: Array,
    scratch: Scratch, out: Array,
) -> float:  # fmt: skip
    """Add the weighted sums of `rows` at `source[members]` to `out`. No kernel value leaves the L1 cache.

    If the members have `own_weights`, they start with the rows themselves. Then only a triangle is
    computed, and the members' weighted sums at the rows, over the other triangle, go to the mirror.
    """
    if chunk.queue:
        return run_chunks(chunk)
    mine = chunk.number
    targets = scratch.targets
    panel = Panels(scratch.panels[mine : mine + 1], scratch.offsets[mine])
    values = scratch.values[mine]
    mirror = scratch.mirrors[mine]
    like = wide(values)
    zero = int(np.intp(0))  # Numba would translate the methods once more for a literal.
    count = lanes(like)
    n_rows = terms.weights.shape[1]
    weights = terms.weights
    for turn in range(chunk.first, chunk.last):
        # Early and late panels alternate, so that equal shares of a triangle are equal work.
        start = count * (out.shape[1] // count - 1 - turn // 2 if turn % 2 else turn // 2)
        source.pack(members, start, panel, zero)
        mirrored = start if start < own_weights.size else 0
        own = load_first(like, own_weights, mirrored, own_weights.size - mirrored)
        for s in range(terms.outputs.shape[0]):
            end = start + count if start + count < mirror.size else at(terms.bounds, s + 1)
            for r in range(at(terms.bounds, s), end, SUM_ROWS):
                some = SUM_ROWS if r + SUM_ROWS < end else end - r
                rows.fill(kernel, r, r + some, panel, zero, values, targets, zero != 0)
                for o in range(weights.shape[0]):
                    even = odd = like
                    for k in range(0, some - 1, 2):
                        even = fma(at(weights, o * n_rows + r + k), load(like, values, k * count), even)
                        odd = fma(at(weights, o * n_rows + r + k + 1), load(like, values, (k + 1) * count), odd)
                    if some % 2:
                        even = fma(at(weights, o * n_rows + r + some - 1), load(like, values, (some - 1) * count), even)
                    add_to(out, at(terms.outputs, s * weights.shape[0] + o) * out.shape[1] + start, even + odd)
                for k in range(some if r + some < mirrored else mirrored - r):
                    put(mirror, r + k, at(mirror, r + k) + lane_sum(load(like, values, k * count) * own))
    return 0.0


@compiled
def mirror_rows(square: Array, first: int, last: int) -> None:
    """Copy the part of these rows that lies left of `first` to the columns of the same numbers."""
    n = square.shape[1]
    for corner in range(0, first, 8):  # A cache line of each row at a time.
        for r in range(first, last):
            prefetch(square, r * n + corner + 16)
            for c in range(8):
                put(square, (corner + c) * n + r, at(square, r * n + corner + c))


@compiled
def weigh_rows(block: Array, terms: Terms, out: Array, first: int) -> None:
    """Add the weighted sums along row q of a stored block to column `first + q` of `out`."""
    like = narrow(out)
    weights = terms.weights
    for q in range(block.shape[0]):
        for s in range(terms.outputs.shape[0]):
            end = at(terms.bounds, s + 1)
            for o in range(weights.shape[0]):
                total = like
                for r in range(at(terms.bounds, s), end, lanes(like)):
                    values = load_first(like, block, q * block.shape[1] + r, end - r)
                    total = fma(load_first(like, weights, o * weights.shape[1] + r, end - r), values, total)
                target = at(terms.outputs, s * weights.shape[0] + o) * out.shape[1] + first + q
                put(out, target, at(out, target) + lane_sum(total))


class RareColumns(NamedTuple):
    """The entries that the panels of a block's columns lack."""

    transposed: SparseExamples  # For each column of X, the positions in `members` that have it.
    rows: SparseExamples  # Of all examples.
    members: Array


@compiled
def seed_rare_terms(
    chunk: Chunk, kernel: Formula, rows: SparseExamples, which: Array, others: RareColumns, length: int, out: Array,
    targets: Array,
) -> float:  # fmt: skip
    """Start kernel rows with the terms of columns too rare for a panel."""
    if chunk.queue:
        return run_chunks(chunk)
    zero = wide(out)
    index = others.transposed
    for r in range(chunk.first, chunk.last):
        row = at(which, r)
        target = at(targets, r)
        for t in range(0, length, lanes(zero)):
            store(out, target + t, zero)
        begin = at(rows.bounds, row)
        end = at(rows.bounds, row + 1)
        for k in range(begin, end):  # Lets the cache misses overlap, which in the next loop they would not.
            prefetch(index.columns, at(index.bounds, at(rows.columns, k)))
            prefetch(index.values, at(index.bounds, at(rows.columns, k)))
        for k in range(begin, end):
            c = at(rows.columns, k)
            value = at(rows.values, k)
            for e in range(at(index.bounds, c), at(index.bounds, c + 1)):
                if at(index.columns, e) >= length:
                    break
                place = target + at(index.columns, e)
                put(out, place, kernel.add_term(at(out, place), value, at(index.values, e)))
    return 0.0


@compiled
def seed_rare_distances(
    chunk: Chunk, kernel: Formula, rows: SparseExamples, which: Array, others: RareColumns, length: int, out: Array,
    targets: Array,
) -> float:  # fmt: skip
    """`seed_rare_terms` for a `ByDifference` kernel. The rows' `offsets` are their totals with a row of zeros.

    Two rows without a column in common are as far apart as both are from zero. Each column in common takes
    something back. For a far row that would cancel, so its distance to such a row is summed afresh.
    """
    if chunk.queue:
        return run_chunks(chunk)
    index = others.transposed
    count = min(length, others.members.size)
    for r in range(chunk.first, chunk.last):
        row = at(which, r)
        target = at(targets, r)
        is_far = -2 * at(rows.offsets, row) > FAR
        for t in range(length):
            other = at(others.members, t if t < count else 0)
            put(out, target + t, at(rows.offsets, row) + at(others.rows.offsets, other))
        for k in range(at(rows.bounds, row), at(rows.bounds, row + 1)):
            c = at(rows.columns, k)
            a = at(rows.values, k)
            for e in range(at(index.bounds, c), at(index.bounds, c + 1)):
                if at(index.columns, e) >= length:
                    break
                place = target + at(index.columns, e)
                b = at(index.values, e)
                apart = kernel.add_term(kernel.add_term(0.0, a, 0.0), 0.0, b)
                put(out, place, np.inf if is_far else kernel.add_term(at(out, place) - apart, a, b))
        for t in range(count if is_far else 0):
            if at(out, target + t) == np.inf:
                put(out, target + t, _merged_total(kernel, rows, row, others.rows, at(others.members, t)))
    return 0.0


@inlined
def _merged_total(kernel: Formula, these: SparseExamples, this: int, those: SparseExamples, that: int) -> float:
    """The total of two rows, over every column that either has."""
    k = at(these.bounds, this)
    e = at(those.bounds, that)
    total = 0.0
    while k < at(these.bounds, this + 1) or e < at(those.bounds, that + 1):
        mine = at(these.columns, k) if k < at(these.bounds, this + 1) else _NO_COLUMN
        theirs = at(those.columns, e) if e < at(those.bounds, that + 1) else _NO_COLUMN
        a = at(these.values, k) if mine <= theirs else 0.0
        b = at(those.values, e) if theirs <= mine else 0.0
        total = kernel.add_term(total, a, b)
        k += mine <= theirs
        e += theirs <= mine
    return total
