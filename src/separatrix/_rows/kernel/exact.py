"""Kernel values in double precision between two short lists of dense rows, for compiled callers.

Packing a panel would take longer than these few values do, so the lanes run along the rows' own columns.
"""

from typing import NamedTuple

import numpy as np

from separatrix._math.kernels import Formula
from separatrix._rows.kernel.tiles import RawExamples
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import add_to, at, lane_sums, lanes, load, narrow, prefetch, store

# A tile's twelve sums and four operands just fit the registers of AVX2.
_TILE_ROWS = 3
_TILE_COLUMNS = 4
_STRIP = 392  # Columns that are copied at a time. It is whole registers, and no multiple of the cache's stride.


class ExactValues(NamedTuple):
    formula: Formula
    source: RawExamples
    rounding: Array  # As in `KernelRows`.

    @staticmethod
    def scratch(n_rows: int) -> tuple[Array, Array]:
        """What `write_totals` needs for two lists of so many rows in all."""
        padded = n_rows + _TILE_ROWS + _TILE_COLUMNS
        return aligned_empty(padded * _STRIP, float), np.empty(padded**2 // 4)

    @inlined
    def value(self, total: float, this: int, that: int) -> float:
        """Of two examples, from their sum of terms."""
        return self.formula.value(total + (at(self.source.offsets, this) + at(self.source.offsets, that)))

    @inlined
    def write_totals(self, members: Array, split: int, scratch: Array, memory: Array) -> int:
        """The sums of terms between the members before `split`, by line, and the others. Returns a line's length."""
        n_rows = (split + _TILE_ROWS - 1) // _TILE_ROWS * _TILE_ROWS
        n_columns = (len(members) - split + _TILE_COLUMNS - 1) // _TILE_COLUMNS * _TILE_COLUMNS
        out = memory[: n_rows * n_columns].reshape(n_rows, n_columns)
        for i in range(n_rows):
            for j in range(n_columns):
                out[i, j] = 0.0
        width = self.source.X.shape[1]
        for begin in range(0, width, _STRIP):
            length = _STRIP if begin + _STRIP < width else width - begin
            # The tiles' spare rows are copies of whichever members come next.
            for r in range(n_rows + n_columns):
                t = r if r < n_rows else r - n_rows + split
                self._copy(members, t if t < len(members) else 0, begin, length, scratch, r * _STRIP)
            for j in range(0, n_columns, _TILE_COLUMNS):
                for i in range(0, n_rows, _TILE_ROWS):
                    self._add_tile(scratch, i * _STRIP, (n_rows + j) * _STRIP, length, out, i * n_columns + j)
        return n_columns

    @inlined
    def _copy(self, members: Array, t: int, begin: int, length: int, out: Array, target: int) -> None:
        """Part of a row, shifted and scaled, and made up to whole registers with zeros."""
        X = self.source.X
        ahead = at(members, t + 2 if t + 2 < len(members) else t) * X.shape[1] + begin
        for c in range(0, length, lanes(narrow(out))):
            prefetch(X, ahead + c)
            store(out, target + c, self.source.entries(at(members, t), begin + c))

    @inlined
    def _add_tile(self, rows: Array, these: int, those: int, length: int, out: Array, target: int) -> None:
        formula = self.formula
        like = narrow(rows)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = like
        for k in range(0, length, lanes(like)):
            a = load(like, rows, these + k)
            b = load(like, rows, these + _STRIP + k)
            c = load(like, rows, these + 2 * _STRIP + k)
            other = load(like, rows, those + k)
            a0 = formula.add_term(a0, a, other)
            b0 = formula.add_term(b0, b, other)
            c0 = formula.add_term(c0, c, other)
            other = load(like, rows, those + _STRIP + k)
            a1 = formula.add_term(a1, a, other)
            b1 = formula.add_term(b1, b, other)
            c1 = formula.add_term(c1, c, other)
            other = load(like, rows, those + 2 * _STRIP + k)
            a2 = formula.add_term(a2, a, other)
            b2 = formula.add_term(b2, b, other)
            c2 = formula.add_term(c2, c, other)
            other = load(like, rows, those + 3 * _STRIP + k)
            a3 = formula.add_term(a3, a, other)
            b3 = formula.add_term(b3, b, other)
            c3 = formula.add_term(c3, c, other)
        add_to(out, target, lane_sums((a0, a1, a2, a3)))
        add_to(out, target + out.shape[1], lane_sums((b0, b1, b2, b3)))
        add_to(out, target + 2 * out.shape[1], lane_sums((c0, c1, c2, c3)))
