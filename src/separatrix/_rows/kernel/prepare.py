"""From the user's matrix to the forms that the tiles read."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import LOG2_E, Formula, Kernel
from separatrix._rows.kernel.layout import FAR, KernelLayout, shifted
from separatrix._rows.kernel.survey import compress, measure_dense, measure_sparse, split_columns, transpose
from separatrix._rows.kernel.tiles import RawExamples, SparseExamples
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import Chunking, parallel_ranges, pieces

_NO_OFFSETS = np.empty(0)
_SCRATCH_ENTRIES = 2**18
_KEPT_PROBE = 2**12  # Random numbers that are made once, since a generator is slow to start.


class Prepared(NamedTuple):
    common: RawExamples | SparseExamples
    rare: SparseExamples | None
    lengths: Array  # Terms that each row can add to a total.
    sizes: Array  # Each row's total with itself.
    cancelling: Array  # The part of each size that cancels in a radial kernel's total.
    fingerprints: Array  # Equal for equal rows, and in the same order however the rows are stored.


def prepare(X: Matrix, kernel: Kernel, layout: KernelLayout) -> Prepared:
    count = X.shape[0]
    probe = probe_for(X.shape[1])
    matrix, rare = (X, None) if layout.common is None else _split(X, layout.common)
    common = _common_rows(matrix, layout)
    measures = measure(kernel.formula, common, probe if layout.common is None else probe[layout.common], count)
    lengths = np.diff(common.bounds) if isinstance(common, SparseExamples) else np.full(count, len(layout.shift))
    if rare is not None:
        np.multiply(rare.values, layout.scale, out=rare.values)
        measures += measure(kernel.formula, rare, probe, count)
        lengths = lengths + np.diff(rare.bounds)
    sizes, fingerprints = measures
    cancelling = sizes if kernel.is_radial and not layout.by_difference else np.zeros(count)
    common = common._replace(offsets=-cancelling / 2)
    if rare is not None and layout.by_difference:
        rare = rare._replace(offsets=_exponents_at_origin(kernel, rare))
        cancelling = np.where(-2 * rare.offsets > FAR, 0.0, -2 * rare.offsets)  # See `seed_rare_distances`.
    return Prepared(common, rare, lengths, sizes, cancelling, fingerprints)


def _exponents_at_origin(kernel: Kernel, rows: SparseExamples) -> Array:
    lengths = np.diff(rows.bounds)
    with np.errstate(over="ignore"):
        terms = -LOG2_E * kernel.formula.gamma * kernel.formula.distance(rows.values, 0.0)
    return np.bincount(np.arange(len(lengths)).repeat(lengths), terms, len(lengths)).astype(np.float64)


def inverted_index(rows: SparseExamples, members: Array, width: int) -> SparseExamples:
    index = _room_for(width + 1, (rows.bounds[members + 1] - rows.bounds[members]).sum())
    transpose(rows, members, index)
    return index


def _room_for(count: int, entries: int) -> SparseExamples:
    return SparseExamples(np.zeros(count + 1, np.intp), np.empty(entries, np.int32), np.empty(entries), _NO_OFFSETS)


def _sparse_rows(matrix: Matrix) -> SparseExamples:
    columns = np.require(matrix.indices, np.int32, ["C", "W"])
    values = np.require(matrix.data, float, ["C", "W"])
    return SparseExamples(matrix.indptr.astype(np.intp), columns, values, _NO_OFFSETS)


def _split(X: Matrix, columns: Array) -> tuple[Matrix, SparseExamples]:
    """The given columns, and the others in their original places."""
    rows = _sparse_rows(X if sp.issparse(X) else sp.csr_array(X))
    positions = np.full(X.shape[1], -1, np.int32)
    positions[columns] = np.arange(len(columns))
    common, rare = (_room_for(X.shape[0], len(rows.values) + 1) for _ in range(2))
    split_columns(rows, positions, common, rare)
    kept = common.bounds[-1]
    left = rare.bounds[-1]
    parts = common.values[:kept], common.columns[:kept], common.bounds.astype(np.int32 if kept < 2**31 else np.intp)
    return sp.csr_array(parts, (X.shape[0], len(columns))), rare._replace(values=rare.values[:left])


def _common_rows(matrix: Matrix, layout: KernelLayout) -> RawExamples | SparseExamples:
    if sp.issparse(matrix) and not layout.dense:
        return _sparse_rows(shifted(matrix, layout.shift) * layout.scale)
    X = np.ascontiguousarray(matrix.toarray() if sp.issparse(matrix) else matrix)
    raw = RawExamples(X, layout.shift, layout.scale, _NO_OFFSETS)
    if layout.dense:
        return raw
    parts = [part for parts in parallel_ranges(partial(_compressed, raw), len(X), X.size / 2) for part in parts]
    lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return SparseExamples(np.concatenate([[0], lengths.cumsum()]), columns, values, _NO_OFFSETS)


def _compressed(raw: RawExamples, first: int, last: int) -> list[tuple[Array, Array, Array]]:
    """The lengths, columns and values of these rows, in parts small enough to need little scratch."""
    width = raw.X.shape[1]
    parts = []
    step = min(last - first, _SCRATCH_ENTRIES // width + 1)
    out = _room_for(step, step * width)
    for start, stop in pieces(first, last, step):
        compress(raw, start, stop, out)
        bounds = out.bounds[: stop - start + 1]
        parts.append((bounds[1:] - bounds[:-1], out.columns[: bounds[-1]].copy(), out.values[: bounds[-1]].copy()))
    return parts


def measure(formula: Formula, rows: RawExamples | SparseExamples, probe: Array, count: int) -> Array:
    """Each row's total with itself, and its product with `probe`."""
    out = np.empty((2, count))
    if isinstance(rows, RawExamples):
        Chunking.of(count, rows.X.size / 3).run(measure_dense, formula, rows, probe, out)
    else:
        Chunking.of(count, rows.values.size / 2).run(measure_sparse, formula, rows, probe, out)
    return out


def probe_for(width: int) -> Array:
    """The fixed random vector whose product with a row is its fingerprint."""
    return _fixed_random_numbers()[:width] if width <= _KEPT_PROBE else np.random.default_rng(0).random(width)


@cache
def _fixed_random_numbers() -> Array:
    return np.random.default_rng(0).random(_KEPT_PROBE)
