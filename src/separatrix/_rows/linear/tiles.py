"""Register tiles for products with dense rows. A row is known by its start in a flat array."""

from typing import Any

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import Lanes, at, fma, lane_sums, lanes, load, load_first, narrow, store, store_first

Four = tuple[Lanes, Lanes, Lanes, Lanes]
Eight = tuple[Lanes, ...]


@inlined
def four_starts(starts: Array, row: int, last: int) -> Four:
    """Where four rows begin. The last row stands in for any beyond it."""
    end = last - 1
    return (
        at(starts, row),
        at(starts, min(row + 1, end)),
        at(starts, min(row + 2, end)),
        at(starts, min(row + 3, end)),
    )


@inlined
def load_four(like: Any, values: Array, starts: Four, column: int) -> Four:
    a, b, c, d = starts
    return (
        load(like, values, a + column),
        load(like, values, b + column),
        load(like, values, c + column),
        load(like, values, d + column),
    )


@inlined
def load_four_ends(like: Any, values: Array, starts: Four, column: int, count: int) -> Four:
    a, b, c, d = starts
    return (
        load_first(like, values, a + column, count),
        load_first(like, values, b + column, count),
        load_first(like, values, c + column, count),
        load_first(like, values, d + column, count),
    )


@inlined
def fma_four(x: Four, factor: Any, sums: Four) -> Four:
    return (
        fma(x[0], factor, sums[0]),
        fma(x[1], factor, sums[1]),
        fma(x[2], factor, sums[2]),
        fma(x[3], factor, sums[3]),
    )


@inlined
def put_sums(out: Array, index: int, count: int, sums: Four, constant: float) -> None:
    """Write the first `count` of four totals."""
    totals = lane_sums(sums) + constant
    if count >= 4:
        store(out, index, totals)
    else:
        store_first(out, index, totals, count)


@inlined
def four_factors(factors: Array, lines: Four, row: int) -> Four:
    a, b, c, d = lines
    return at(factors, a + row), at(factors, b + row), at(factors, c + row), at(factors, d + row)


@inlined
def four_lines(line: int, end: int, step: int) -> Four:
    return (
        min(line, end) * step,
        min(line + 1, end) * step,
        min(line + 2, end) * step,
        min(line + 3, end) * step,
    )


@inlined
def add_first(out: Array, index: int, vector: Any, count: int) -> None:
    store_first(out, index, load_first(vector, out, index, count) + vector, count)


@inlined
def add_tile(
    factors: Array,
    steps: tuple[int, int],
    values: Array,
    starts: Array,
    rows: tuple[int, int],
    corner: tuple[int, int],
    width: int,
    out: Array,
) -> None:
    """Add Σᵢ factor[k, i] value[i, j] to out[k, j], for eight k and one Vector of j from `corner` on.

    `steps` are the strides of `factors` along k and along i, and a row has `width` values.
    """
    line, column = corner
    zero = narrow(out)
    end = len(out) - 1
    count = min(lanes(zero), width - column)
    low = four_lines(line, end, steps[0])
    high = four_lines(line + 4, end, steps[0])
    lower = upper = (zero, zero, zero, zero)
    for row in range(rows[0], rows[1]):
        x = load_first(zero, values, at(starts, row) + column, count)
        lower = fma_four(four_factors(factors, low, row * steps[1]), x, lower)
        upper = fma_four(four_factors(factors, high, row * steps[1]), x, upper)
    sums = lower + upper
    for k in range(min(8, end + 1 - line)):
        add_first(out, (line + k) * out.shape[1] + column, sums[k], count)
