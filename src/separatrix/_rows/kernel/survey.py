"""The compiled loops that read every row once, before any kernel value is computed."""

from separatrix._math.kernels import Formula
from separatrix._rows.kernel.tiles import RawExamples, SparseExamples
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation as compiled
from separatrix._runtime.parallel import Chunk, run_chunks
from separatrix._runtime.simd import at, fma, lane_sum, lanes, load_first, lowest_bit, narrow, put, to_bits


@compiled
def compress(raw: RawExamples, first: int, last: int, out: SparseExamples) -> None:
    """Write rows `first` to `last`, shifted and scaled, without their zeros."""
    like = narrow(raw.shift)
    width = raw.X.shape[1]
    end = 0
    put(out.bounds, 0, 0)
    for row in range(first, last):
        for begin in range(0, width, 64):  # A vectorised bit mask, then one visit for each non-zero.
            differs = 0
            for c in range(begin, begin + 64 if begin + 64 < width else width, lanes(like)):
                values = load_first(like, raw.X, row * width + c, width - c)
                differs |= to_bits(values != load_first(like, raw.shift, c, width - c)) << (c - begin)
            while differs:
                c = begin + lowest_bit(differs)
                put(out.columns, end, c)
                put(out.values, end, (at(raw.X, row * width + c) - at(raw.shift, c)) * raw.scale)
                differs &= differs - 1
                end += 1
        put(out.bounds, row - first + 1, end)


@compiled
def measure_sparse(chunk: Chunk, kernel: Formula, rows: SparseExamples, probe: Array, out: Array) -> float:
    """Write each row's total with itself to `out[0]`, and its product with `probe` to `out[1]`."""
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last):
        size = fingerprint = 0.0
        for k in range(at(rows.bounds, row), at(rows.bounds, row + 1)):
            value = at(rows.values, k)
            size = kernel.add_term(size, value, value)
            fingerprint = fma(value, at(probe, at(rows.columns, k)), fingerprint)
        put(out, row, size)
        put(out, out.shape[1] + row, fingerprint)
    return 0.0


@compiled
def measure_dense(chunk: Chunk, kernel: Formula, raw: RawExamples, probe: Array, out: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    like = narrow(raw.shift)
    width = raw.X.shape[1]
    for row in range(chunk.first, chunk.last):
        size = fingerprint = like
        for c in range(0, width, lanes(like)):
            values = raw.entries(row, c)
            size = kernel.add_term(size, values, values)
            fingerprint = fma(values, load_first(like, probe, c, width - c), fingerprint)
        put(out, row, lane_sum(size))
        put(out, out.shape[1] + row, lane_sum(fingerprint))
    return 0.0


@compiled
def split_columns(rows: SparseExamples, positions: Array, common: SparseExamples, rare: SparseExamples) -> None:
    """Deal out the entries. `positions` has each common column's new number, and -1 for a rare one."""
    kept = left = 0
    for row in range(rows.bounds.size):
        for k in range(at(rows.bounds, row - (row > 0)), at(rows.bounds, row)):
            column = at(rows.columns, k)
            value = at(rows.values, k)
            position = at(positions, column)
            put(common.columns, kept, position)  # Writing both spares a branch that cannot be predicted.
            put(common.values, kept, value)
            put(rare.columns, left, column)
            put(rare.values, left, value)
            kept = kept + (position >= 0)
            left = left + (position < 0)
        put(common.bounds, row, kept)
        put(rare.bounds, row, left)


@compiled
def transpose(rows: SparseExamples, members: Array, out: SparseExamples) -> None:
    """For each column, the positions in `members` that have it. `out.bounds` is zeros, two more than columns."""
    for t in range(members.size):
        for k in range(at(rows.bounds, at(members, t)), at(rows.bounds, at(members, t) + 1)):
            put(out.bounds, at(rows.columns, k) + 2, at(out.bounds, at(rows.columns, k) + 2) + 1)
    for c in range(2, out.bounds.size):
        put(out.bounds, c, at(out.bounds, c) + at(out.bounds, c - 1))
    for t in range(members.size):
        for k in range(at(rows.bounds, at(members, t)), at(rows.bounds, at(members, t) + 1)):
            place = at(out.bounds, at(rows.columns, k) + 1)
            put(out.bounds, at(rows.columns, k) + 1, place + 1)
            put(out.columns, place, t)
            put(out.values, place, at(rows.values, k))
