"""The moments passes over a NumPy array, or over any matrix that is made dense a block at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments import costs
from separatrix._rows.moments.memory import (
    BLOCK_ENTRIES,
    WIDE_COLUMNS,
    WIDEST_VECTOR,
    RowsInMemory,
    is_loop_ready,
    loop_ready,
    merged_over_blocks,
    padded_zeros,
    run_over_rows,
)
from separatrix._rows.moments.tile import TILE_ROWS, read, six_products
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

_PREFETCH_AHEAD = 512  # Entries.
_WORD_BITS = 64
_MOST_CONVERTED = 2**20  # Entries. A larger matrix is converted a block at a time.
# In one chunk between two checks for Ctrl-C.
_MOST_STEP_ENTRIES = 2**23
_MOST_STEP_PRODUCTS = 2**32
_PANEL_ROWS = 128


class DenseRows(RowsInMemory):
    suits_gram = True

    @classmethod
    def of(cls, X: Array, labels: Array, weights: Array, n_classes: int) -> "DenseRows":
        """A small matrix is converted once, since some models make several passes."""
        return cls(loop_ready(X) if X.size <= _MOST_CONVERTED else X, labels, weights, n_classes)

    @property
    def is_wide(self) -> bool:
        return self.shape[1] > max(self.shape[0], WIDE_COLUMNS)

    def sums(self, threshold: float | None = None) -> Sums:
        chunking = self._chunking()
        d = self.shape[1]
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
        (counts, origins) = self._origins()
        chunking = self._chunking()
        parts = padded_zeros(chunking.n_chunks, 2 * self.n_classes, d)
        run_over_rows(self.X, chunking, _add_powers, self.labels, self.weights, origins, parts)
        with np.errstate(invalid="ignore", over="ignore"):
            powers = np.add.reduce(parts)
        return Moments.about(form, counts, origins, powers[::2, :d], powers[1::2, :d].copy())

    def reduce(self, summarise: Callable[["DenseRows"], Any]) -> Any:
        return reduce_blocks(self, summarise)

    def _chunking(self) -> Chunking:
        n, d = self.shape
        return Chunking.of(n, n * costs.dense_sum_row(d), most=costs.n_partial_sums(n, 4 * self.n_classes))

    @property
    def _product_nanoseconds(self) -> float:
        return costs.dense_product_row(self.shape[1])

    def _products(self, rows: Array, origins: Array, most: int) -> tuple[Array, Array]:
        d = self.shape[1]
        is_ready = is_loop_ready(self.X)
        entries = most * min(_MOST_STEP_ENTRIES, _MOST_STEP_PRODUCTS // d) if is_ready else BLOCK_ENTRIES
        size = _PANEL_ROWS * max(most, entries // (d * _PANEL_ROWS))
        longest = min(size, len(rows))
        count = (
            Chunking.of(longest, longest * self._product_nanoseconds, most=most).n_chunks
            if 2 * longest > _PANEL_ROWS
            else 1
        )
        sums = padded_zeros(count, self.n_classes, d)
        products = padded_zeros(count, d + TILE_ROWS - 1, d)
        scratch = padded_zeros(count, min(_PANEL_ROWS, longest), d), np.empty((count, d + WIDEST_VECTOR), np.int32)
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
    d = X.shape[1]
    totals = parts[chunk.number]
    stride = parts.shape[2]
    zero = most_negative = nan_if_bad = narrow(totals)
    for i in range(chunk.first, chunk.last):
        weight = at(weights, offset + i)
        row = at(labels, offset + i) * stride
        put(totals, row + stride - 1, at(totals, row + stride - 1) + weight)
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + _PREFETCH_AHEAD)
            x = read(zero, X, i * d + j, d - j)
            most_negative = maximum(-x, most_negative)
            nan_if_bad = nan_if_bad + x * 0.0
            add_to(totals, row + j, x * weight if math.isnan(threshold) else where(x > threshold, weight, zero))
    return lane_sum(nan_if_bad) - lane_max(most_negative)


@compiled_without_allocation
def _add_powers(
    chunk: Chunk, X: Array, offset: int, labels: Array, weights: Array, origins: Array, parts: Array
) -> float:
    """Lines 2k and 2k + 1 of a part are the sums of class k's deviations and of their squares."""
    if chunk.queue:
        return run_chunks(chunk)
    d = X.shape[1]
    powers = parts[chunk.number]
    stride = parts.shape[2]
    zero = narrow(parts)
    for i in range(chunk.first, chunk.last):
        k = at(labels, offset + i)
        weight = at(weights, offset + i)
        for j in range(0, d, lanes(zero)):
            prefetch(X, i * d + j + _PREFETCH_AHEAD)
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
    own = chunk.number
    done = chunk.first
    panel = panels[chunk.number]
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
    d = X.shape[1]
    stride = panel.shape[1]
    zero = narrow(panel)
    depth = 0
    while done < len(rows) and depth < len(panel):
        i = rows[done]
        upcoming = rows[min(done + 4, len(rows) - 1)]
        k = labels[i]
        root = math.sqrt(weights[i])
        changed = zero
        for j in range(0, d, lanes(zero)):
            prefetch(X, upcoming * d + j)
            deviation = (read(zero, X, i * d + j, d - j) - read(zero, origins, k * d + j, d - j)) * root
            store(panel, depth * stride + j, deviation)
            add_to(sums, k * stride + j, deviation * root)
            changed += where(deviation != 0.0, 1.0, zero)
        count = int(lane_sum(changed))
        if _has_few_entries(count, d):
            _add_few_products(panel, depth * stride, d, columns, products)
        else:
            depth += 1
        done += 1
    return done, depth


@inlined
def _has_few_entries(count: int, width: int) -> bool:
    """Whether `_add_few_products` is faster than the panel, by a fit to timings of both."""
    return 32 * count * (count + 8) < width * (width + 40) - 1000


@inlined
def _add_few_products(panel: Array, start: int, d: int, columns: Array, products: Array) -> None:
    zero = narrow(panel)
    count = 0
    for word in range(0, d, _WORD_BITS):
        bits = 0
        for j in range(word, min(word + _WORD_BITS, d), lanes(zero)):
            bits |= to_bits(load(zero, panel, start + j) != 0.0) << (j - word)
        while bits:
            put(columns, count, word + lowest_bit(bits))
            bits &= bits - 1
            count += 1
    for p in range(count):
        row = at(columns, p) * products.shape[1]
        x = at(panel, start + at(columns, p))
        for q in range(p, count):
            j = at(columns, q)
            put(products, row + j, fma(x, at(panel, start + j), at(products, row + j)))


@inlined
def _add_panel(panel: Array, depth: int, d: int, products: Array) -> None:
    """Add the upper triangle of `panel.T @ panel`."""
    stride = panel.shape[1]
    width = lanes(wide(panel))
    for j in range(0, d if depth else 0, width):
        for i in range(0, min(j + width, d), TILE_ROWS):
            tile = six_products(panel, i, 1, stride, panel, j, stride, depth)
            for r in range(TILE_ROWS):
                add_to(products, (i + r) * stride + j, tile[r])
