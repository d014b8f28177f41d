"""Where a batch of small problems finds the kernel values of each pair of classes.

Every source has `first_length`, the number of places that the first class takes among the pair's variables, and
`open`, which makes SMO a cache from the given `slots` and `vacancy`, and gives it the means to fill in a missing row.
"""

from typing import NamedTuple

import numpy as np

from separatrix._math.kernels import Formula
from separatrix._rows.kernel.exact import ExactValues
from separatrix._rows.kernel.tiles import DenseExamples, LazyBlock, Panels, RawExamples, SparseExamples
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import at, lanes, put, store, wide
from separatrix._solvers.dual.qp import BETA, KKT
from separatrix._solvers.dual.refine import list_doubtful
from separatrix._solvers.dual.smo import ABSENT, NO_VACANCY, KernelCache, RowSource, Stored, fetch_row
from separatrix._solvers.dual.store import FullMatrix, locate_rows


class MatrixValues(NamedTuple):
    """SMO reads one matrix in place. Class k is its class `places[k]`."""

    matrix: FullMatrix
    places: Array

    @inlined
    def first_length(self, a: int, size: int) -> int:
        return int(self.matrix.starts[self.places[a] + 1] - self.matrix.starts[self.places[a]])

    @inlined
    def open(self, a: int, b: int, members: Array, slots: Array, vacancy: Array) -> tuple[KernelCache, Stored]:
        vacancy[0] = NO_VACANCY
        split = locate_rows(self.matrix, self.places[a], self.places[b], slots)
        return KernelCache(self.matrix.memory, slots, vacancy, split), Stored()


class LazyValues(NamedTuple):
    """Each kernel row is computed when SMO first needs it."""

    formula: Formula
    source: RawExamples | SparseExamples
    all_rows: DenseExamples | SparseExamples
    panels: Panels
    memory: Array

    @inlined
    def first_length(self, a: int, size: int) -> int:
        return size

    @inlined
    def open(self, a: int, b: int, members: Array, slots: Array, vacancy: Array) -> tuple[KernelCache, LazyBlock]:
        count = self.panels.values.shape[2]
        panels = Panels(self.panels.values[: (len(members) + count - 1) // count], self.panels.offsets)
        for v in range(len(panels.values)):
            self.source.pack(members, v * count, panels, v)
        return _empty_cache(self.memory, slots, vacancy), LazyBlock(self.formula, self.all_rows, members, panels)


class OwnSquares(NamedTuple):
    """Each class's values against itself, which all its pairs share."""

    memory: Array
    starts: Array
    strides: Array
    sizes: Array


class BlockValues(NamedTuple):
    """Each kernel row is put together when SMO first needs it, from its class's square and from a block.

    The block has the second classes of the pairs as rows, and the first as columns. Class k starts at `places[k]`.
    """

    own: OwnSquares
    block: Array
    places: Array
    memory: Array

    @inlined
    def first_length(self, a: int, size: int) -> int:
        return size

    @inlined
    def open(self, a: int, b: int, members: Array, slots: Array, vacancy: Array) -> tuple[KernelCache, "_PairOfBlock"]:
        corner = self.places[b] * self.block.shape[1] + self.places[a]
        return _empty_cache(self.memory, slots, vacancy), _PairOfBlock(self.own, self.block, corner, a, b)


class _PairOfBlock(NamedTuple):
    own: OwnSquares
    block: Array
    corner: int
    a: int
    b: int

    @inlined
    def write_row(self, t: int, out: Array, target: int) -> None:
        own = self.own
        split = at(own.sizes, self.a)
        n_second = at(own.sizes, self.b)
        stride = self.block.shape[1]
        zero = wide(out)
        store(out, target + (split + n_second - 1) // lanes(zero) * lanes(zero), zero)  # The padding.
        if t < split:
            _copy(own.memory, at(own.starts, self.a) + t * at(own.strides, self.a), 1, out, target, split)
            _copy(self.block, self.corner + t, stride, out, target + split, n_second)
        else:
            start = at(own.starts, self.b) + (t - split) * at(own.strides, self.b)
            _copy(self.block, self.corner + (t - split) * stride, 1, out, target, split)
            _copy(own.memory, start, 1, out, target + split, n_second)


@inlined
def _copy(source: Array, start: int, step: int, out: Array, target: int, count: int) -> None:
    for k in range(count):
        put(out, target + k, at(source, start + k * step))


@inlined
def _empty_cache(memory: Array, slots: Array, vacancy: Array) -> KernelCache:
    vacancy[0] = 0
    for t in range(slots.shape[1]):
        slots[0, t] = slots[1, t] = ABSENT
    return KernelCache(memory, slots, vacancy, 0)


Values = MatrixValues | LazyValues | BlockValues


class OpenPair(NamedTuple):
    """The kernel values of one pair, as far as they are known."""

    members: Array
    split: int  # The first variable of the second class.
    cache: KernelCache
    block: RowSource
    rounding: Array  # For each variable, as in `KernelRows`, of its values with the support vectors.
    magnitudes: Array

    @inlined
    def mass(self, table: Array) -> float:
        total = 0.0
        for t in range(len(self.members)):
            total += abs(table[BETA, t]) * self.magnitudes[t]
        return total


class NoCorrection(NamedTuple):
    """The values are in double precision already, or nothing is to be proved."""

    @inlined
    def apply(self, table: Array, kkt: KKT, pair: OpenPair, length: int) -> bool:
        return False


class ExactCorrection(NamedTuple):
    """Replaces the rough values between two classes by exact ones, among the variables that the proof depends on."""

    exact: ExactValues
    # Scratch memory.
    rows: Array
    totals: Array
    errors: Array
    is_exact: Array
    lists: Array

    @classmethod
    def of(cls, exact: ExactValues, length: int) -> "ExactCorrection":
        """For pairs of up to so many variables."""
        flags = np.empty(length, np.int8)
        return cls(exact, *ExactValues.scratch(length), np.empty(length), flags, np.empty(2 * length, np.intp))

    @inlined
    def apply(self, table: Array, kkt: KKT, pair: OpenPair, length: int) -> bool:
        """False if they all had exact values already. `length` is that of a row of the cache."""
        n = len(pair.members)
        mass = pair.mass(table)
        errors = self.errors[:n]
        is_exact = self.is_exact[:n]
        for t in range(n):
            errors[t] = pair.rounding[t] * mass
            is_exact[t] = pair.rounding[t] == self.exact.rounding[pair.members[t]]
        listed = self.lists[: 2 * n].reshape(2, n)
        if not list_doubtful(table, errors, kkt.limits(), is_exact, listed)[0]:
            return False
        variables = listed[0]
        members = listed[1]
        count = split = 0
        for t in range(n):
            if is_exact[t]:
                fetch_row(pair.cache, pair.block, t, length)
                pair.rounding[t] = self.exact.rounding[pair.members[t]]
                variables[count] = t
                members[count] = pair.members[t]
                count += 1
                split += t < pair.split
        stride = self.exact.write_totals(members[:count], split, self.rows, self.totals)
        slots = pair.cache.slots
        for i in range(split):
            for j in range(split, count):
                value = self.exact.value(at(self.totals, i * stride + j - split), at(members, i), at(members, j))
                put(pair.cache.memory, at(slots, at(variables, i)) + at(variables, j), value)
                put(pair.cache.memory, at(slots, at(variables, j)) + at(variables, i), value)
        return True
