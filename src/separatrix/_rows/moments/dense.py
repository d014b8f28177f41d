"""The moments passes over a NumPy array."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments.memory import (
    BLOCK_ENTRIES,
    RowsInMemory,
    blocks,
    is_loop_ready,
    loop_ready,
    merged_over_blocks,
    padded_zeros,
)
from separatrix._rows.moments.tile import read, six_products
from separatrix._runtime.arrays import Array
from separatrix._runtime.compiler import compiled_without_allocation, inlined
from separatrix._runtime.simd import (
    add_to,
    at,
    fma,
    lane_max,
    lane_sum,
    lanes,
    load,
    lowest_bit,
    maximum,
    narrow,
    prefetch,
    put,
    store,
    to_bits,
    where,
    wide,
)
from separatrix._runtime.threads import check_cancelled, parallel_ranges

_PANEL_ROWS = 128


class DenseRows(RowsInMemory):
    def with_values(self, X: Array) -> "DenseRows":
        return DenseRows(X, self.labels, self.weights, self.n_classes)

    def sums(self, threshold: float | None = None) -> Sums:
        cut = math.nan if threshold is None else float(threshold)

        def run(first: int, last: int) -> Sums:
            counts, totals = np.zeros((self.n_classes, 1)), padded_zeros(self.n_classes, self.shape[1])
            least = sum(
                _add_sums(block, self.labels[part], self.weights[part], cut, counts, totals)
                for part, block in blocks(self.X, first, last)
            )
            return Sums(counts, totals[:, : self.shape[1]].copy(), least)

        return reduce(Sums.merge, self._in_pieces(run))

    def moments(self, form: Form) -> Moments:
        d = self.shape[1]
        if form != "diagonal":
            return self._full_moments(form, 10 + d * (d + 64) / 100)
        counts, origins = self._origins()

        def run(first: int, last: int) -> Array:
            powers = padded_zeros(2 * self.n_classes, d)
            for part, block in blocks(self.X, first, last):
                _add_powers(block, self.labels[part], self.weights[part], origins, powers)
            return powers

        with np.errstate(invalid="ignore", over="ignore"):
            powers = reduce(np.add, self._in_pieces(run))
        return Moments.about(form, counts, origins, powers[::2, :d], powers[1::2, :d].copy())

    def reduce(self, summarise: Callable[["DenseRows"], Any]) -> Any:
        return reduce_blocks(self, summarise)

    def _in_pieces(self, run: Callable[[int, int], Any]) -> list[Any]:
        n, d = self.shape
        return parallel_ranges(run, n, n * (2 + d / 8), most=max(2, min(32, n // (64 * self.n_classes))))

    def _add_products(self, rows: Array, origins: Array, sums: Array, products: Array) -> None:
        d = self.shape[1]
        is_ready = is_loop_ready(self.X)
        entries = min(2**23, 2**32 // d) if is_ready else BLOCK_ENTRIES
        size = _PANEL_ROWS * max(1, entries // (d * _PANEL_ROWS))
        panel = padded_zeros(min(_PANEL_ROWS, len(rows)), d)
        columns = np.empty(d + 8, np.int32)
        for start in range(0, len(rows), size):
            check_cancelled()
            part = rows[start : start + size]
            if is_ready:
                source = loop_ready(self.X), part, self.labels, self.weights
            else:
                source = loop_ready(self.X[part]), np.arange(len(part)), self.labels[part], self.weights[part]
            done = 0
            while done < len(part):
                done, depth = _fill_panel(*source, done, origins, sums, products, panel, columns)
                _add_panel(panel, depth, d, products)


def reduce_blocks(rows: RowsInMemory, summarise: Callable[[DenseRows], Any]) -> Any:
    def run(part: slice, block: Array) -> Any:
        return summarise(DenseRows(block, rows.labels[part], rows.weights[part], rows.n_classes))

    return merged_over_blocks(rows.X, run)


@compiled_without_allocation
def _add_sums(X: Array, labels: Array, weights: Array, cut: float, counts: Array, totals: Array) -> float:
    """Returns `Sums.least`."""
    n, d = X.shape
    zero = deepest = poison = narrow(totals)
    for i in range(n):
        weight, row = weights[i], labels[i] * totals.shape[1]
        put(counts, labels[i], at(counts, labels[i]) + weight)
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + 512)
            x = read(zero, X, i * d + j, d - j)
            deepest, poison = maximum(-x, deepest), poison + x * 0.0
            add_to(totals, row + j, x * weight if math.isnan(cut) else where(x > cut, weight, zero))
    return lane_sum(poison) - lane_max(deepest)


@compiled_without_allocation
def _add_powers(X: Array, labels: Array, weights: Array, origins: Array, powers: Array) -> None:
    """Rows 2k and 2k + 1 of `powers` are the sums of class k's deviations and of their squares."""
    n, d = X.shape
    zero, stride = narrow(powers), powers.shape[1]
    for i in range(n):
        k, weight = labels[i], weights[i]
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + 512)
            deviation = read(zero, X, i * d + j, d - j) - read(zero, origins, k * d + j, d - j)
            weighted = deviation * weight
            add_to(powers, 2 * k * stride + j, weighted)
            add_to(powers, (2 * k + 1) * stride + j, weighted * deviation)


@compiled_without_allocation
def _fill_panel(
    X: Array,
    rows: Array,
    labels: Array,
    weights: Array,
    done: int,
    origins: Array,
    sums: Array,
    products: Array,
    panel: Array,
    columns: Array,
) -> tuple[int, int]:
    """Put the next rows' deviations, times the roots of their weights, in the panel until it is full.

    A row with few deviations is multiplied out at once instead. Returns the rows done and the rows put.
    """
    d, stride, zero, depth = X.shape[1], panel.shape[1], narrow(panel), 0
    while done < len(rows) and depth < len(panel):
        i, upcoming = rows[done], rows[min(done + 4, len(rows) - 1)]
        k, root, changed = labels[i], math.sqrt(weights[i]), zero
        for j in range(0, d, lanes(zero)):
            prefetch(X, upcoming * d + j)
            deviation = (read(zero, X, i * d + j, d - j) - read(zero, origins, k * d + j, d - j)) * root
            store(panel, depth * stride + j, deviation)
            add_to(sums, k * stride + j, deviation * root)
            changed += where(deviation != 0.0, 1.0, zero)
        count = int(lane_sum(changed))
        if 32 * count * (count + 8) < d * (d + 40) - 1000:
            _add_few_products(panel, depth * stride, d, columns, products)
        else:
            depth += 1
        done += 1
    return done, depth


@inlined
def _add_few_products(panel: Array, start: int, d: int, columns: Array, products: Array) -> None:
    zero, count = narrow(panel), 0
    for word in range(0, d, 64):
        bits = 0
        for j in range(word, min(word + 64, d), lanes(zero)):
            bits |= to_bits(load(zero, panel, start + j) != 0.0) << (j - word)
        while bits:
            put(columns, count, word + lowest_bit(bits))
            bits &= bits - 1
            count += 1
    for p in range(count):
        row, x = at(columns, p) * products.shape[1], at(panel, start + at(columns, p))
        for q in range(p, count):
            j = at(columns, q)
            put(products, row + j, fma(x, at(panel, start + j), at(products, row + j)))


@compiled_without_allocation
def _add_panel(panel: Array, depth: int, d: int, products: Array) -> None:
    """Add the upper triangle of `panel.T @ panel`."""
    stride, width = panel.shape[1], lanes(wide(panel))
    for j in range(0, d if depth else 0, width):
        for i in range(0, min(j + width, d), 6):
            tile = six_products(panel, i, 1, stride, panel, j, stride, depth)
            for r in range(6):
                add_to(products, (i + r) * stride + j, tile[r])
