"""The moments passes over a NumPy array."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments.memory import (
    BLOCK_ENTRIES,
    RowsInMemory,
    is_loop_ready,
    loop_ready,
    merged_over_blocks,
    padded_zeros,
    run_over_rows,
)
from separatrix._rows.moments.tile import read, six_products
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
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

_PANEL_ROWS = 128


class DenseRows(RowsInMemory):
    @classmethod
    def of(cls, X: Array, labels: Array, weights: Array, n_classes: int) -> "DenseRows":
        """A small matrix is converted once, since some models make several passes."""
        return cls(loop_ready(X) if X.size <= 8 * BLOCK_ENTRIES else X, labels, weights, n_classes)

    def with_values(self, X: Array) -> "DenseRows":
        return DenseRows(X, self.labels, self.weights, self.n_classes)

    def sums(self, threshold: float | None = None) -> Sums:
        chunking, d = self._chunking(), self.shape[1]
        parts = padded_zeros(chunking.n_chunks, self.n_classes, d)
        level = math.nan if threshold is None else float(threshold)
        least = run_over_rows(self.X, chunking, _add_sums, self.labels, self.weights, level, parts)
        with np.errstate(invalid="ignore", over="ignore"):
            totals = np.add.reduce(parts)
        return Sums(totals[:, -1:].copy(), totals[:, :d].copy(), least)

    def moments(self, form: Form) -> Moments:
        d = self.shape[1]
        if form != "diagonal":
            return self._full_moments(form, 0 if is_loop_ready(self.X) else self._product_nanoseconds)
        (counts, origins), chunking = self._origins(), self._chunking()
        parts = padded_zeros(chunking.n_chunks, 2 * self.n_classes, d)
        run_over_rows(self.X, chunking, _add_powers, self.labels, self.weights, origins, parts)
        with np.errstate(invalid="ignore", over="ignore"):
            powers = np.add.reduce(parts)
        return Moments.about(form, counts, origins, powers[::2, :d], powers[1::2, :d].copy())

    def reduce(self, summarise: Callable[["DenseRows"], Any]) -> Any:
        return reduce_blocks(self, summarise)

    def _chunking(self) -> Chunking:
        n, d = self.shape
        return Chunking.of(n, n * (2 + d / 6), most=max(2, min(32, n // (64 * self.n_classes))))

    @property
    def _product_nanoseconds(self) -> float:
        return 10 + self.shape[1] * (self.shape[1] + 64) / 100

    def _products(self, rows: Array, origins: Array, most: int) -> tuple[Array, Array]:
        d, is_ready = self.shape[1], is_loop_ready(self.X)
        entries = most * min(2**23, 2**32 // d) if is_ready else BLOCK_ENTRIES
        size = _PANEL_ROWS * max(most, entries // (d * _PANEL_ROWS))
        longest = min(size, len(rows))
        count = Chunking.of(longest, longest * self._product_nanoseconds, most=most).n_chunks if longest > 64 else 1
        sums, products = padded_zeros(count, self.n_classes, d), padded_zeros(count, d + 5, d)
        scratch = padded_zeros(count, min(_PANEL_ROWS, longest), d), np.empty((count, d + 32), np.int32)
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            if is_ready:
                source = loop_ready(self.X), part, self.labels, self.weights
            else:
                source = loop_ready(self.X[part]), np.arange(len(part)), self.labels[part], self.weights[part]
            chunking = Chunking.into(count, len(part), len(part) * self._product_nanoseconds)
            chunking.run(_add_products, *source, origins, sums, products, *scratch)
        return sums, products


def reduce_blocks(rows: RowsInMemory, summarise: Callable[[DenseRows], Any]) -> Any:
    def run(part: slice, block: Array) -> Any:
        return summarise(DenseRows(block, rows.labels[part], rows.weights[part], rows.n_classes))

    return merged_over_blocks(rows.X, run)


@compiled_without_allocation
def _add_sums(
    chunk: Chunk, X: Array, offset: int, labels: Array, weights: Array, threshold: float, parts: Array
) -> float:
    """Returns `Sums.least`. The last cell of each class's line counts its weight."""
    if chunk.queue:
        return run_chunks(chunk)
    d, totals, stride = X.shape[1], parts[chunk.number], parts.shape[2]
    zero = deepest = poison = narrow(totals)
    for i in range(chunk.first, chunk.last):
        weight, row = at(weights, offset + i), at(labels, offset + i) * stride
        put(totals, row + stride - 1, at(totals, row + stride - 1) + weight)
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + 512)
            x = read(zero, X, i * d + j, d - j)
            deepest, poison = maximum(-x, deepest), poison + x * 0.0
            add_to(totals, row + j, x * weight if math.isnan(threshold) else where(x > threshold, weight, zero))
    return lane_sum(poison) - lane_max(deepest)


@compiled_without_allocation
def _add_powers(
    chunk: Chunk, X: Array, offset: int, labels: Array, weights: Array, origins: Array, parts: Array
) -> float:
    """Lines 2k and 2k + 1 of a part are the sums of class k's deviations and of their squares."""
    if chunk.queue:
        return run_chunks(chunk)
    d, powers, stride, zero = X.shape[1], parts[chunk.number], parts.shape[2], narrow(parts)
    for i in range(chunk.first, chunk.last):
        k, weight = at(labels, offset + i), at(weights, offset + i)
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + 512)
            deviation = read(zero, X, i * d + j, d - j) - read(zero, origins, k * d + j, d - j)
            weighted = deviation * weight
            add_to(powers, 2 * k * stride + j, weighted)
            add_to(powers, (2 * k + 1) * stride + j, weighted * deviation)
    return 0.0


@compiled_without_allocation
def _add_products(
    chunk: Chunk, X: Array, rows: Array, labels: Array, weights: Array, origins: Array, sums: Array, products: Array,
    panels: Array, columns: Array,
) -> float:  # fmt: skip
    if chunk.queue:
        return run_chunks(chunk)
    own, done, panel = chunk.number, chunk.first, panels[chunk.number]
    while done < chunk.last:
        outputs = sums[own], products[own], panel, columns[own]
        done, depth = _fill_panel(X, rows[: chunk.last], labels, weights, done, origins, *outputs)
        _add_panel(panel, depth, X.shape[1], products[own])
    return 0.0


@inlined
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


@inlined
def _add_panel(panel: Array, depth: int, d: int, products: Array) -> None:
    """Add the upper triangle of `panel.T @ panel`."""
    stride, width = panel.shape[1], lanes(wide(panel))
    for j in range(0, d if depth else 0, width):
        for i in range(0, min(j + width, d), 6):
            tile = six_products(panel, i, 1, stride, panel, j, stride, depth)
            for r in range(6):
                add_to(products, (i + r) * stride + j, tile[r])
