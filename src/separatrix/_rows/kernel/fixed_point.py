"""Dense rows rounded to 16-bit whole numbers, for kernel values at nearly twice the speed of single precision.

The products of whole numbers are exact, so the only new error is that each row has moved by a small share of its
length. That share is measured, and docs/certificates.md derives what it can do to a kernel value.
"""

import math

import numpy as np

from separatrix._rows.kernel.tiles import STRIP, FixedPointExamples, RawExamples
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation as compiled
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import (
    REGISTER_BYTES,
    floor,
    fma,
    lane_max,
    lane_sum,
    lanes,
    maximum,
    narrow,
    put,
    store,
)

IS_FASTER = REGISTER_BYTES > 16  # AVX2 and AVX-512 multiply and add a pair of them in one instruction.
USUAL_MOVE = 1e-4  # Of a row, as a share of its length.

_LARGEST_MOVE = 1e-3  # The bound holds below this. Only rows too short for a single move further.
_LARGEST_ENTRY = 32_700  # Within an int16.
_LONGEST_STRIP = 46_000  # The product of two strips of this length is within an int32.
_LEAST_UNIT = 2.0**-60  # The product of two is a normal single.


def to_fixed_point(raw: RawExamples, is_radial: bool) -> tuple[FixedPointExamples, float]:
    """The rounded rows, and the largest share of its length by which any has moved, or infinity."""
    count, width = raw.X.shape
    step = REGISTER_BYTES // raw.shift.itemsize
    values = np.empty((count, -(-width // step) * step // 2 + 1), np.float32)
    measures = np.empty((2, count))
    Chunking.of(count, raw.X.size).run(_round_rows, raw, values, values.view(np.int16), measures)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = (-measures[0] / 2 * is_radial).astype(np.float32)
    move = math.sqrt(measures[1].max())
    return FixedPointExamples(values, offsets), move if move < _LARGEST_MOVE else math.inf


@compiled
def _round_rows(chunk: Chunk, raw: RawExamples, values: Array, shorts: Array, measures: Array) -> float:
    """`shorts` is a view of `values`. `measures` gets each rounded row's size, and its squared relative move."""
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(raw.shift)
    width = raw.X.shape[1]
    for row in range(chunk.first, chunk.last):
        largest = zero
        size = longest = 0.0
        for begin in range(0, width, 2 * STRIP):
            squares = zero
            for c in range(begin, min(begin + 2 * STRIP, width), lanes(zero)):
                entries = raw.entries(row, c)
                largest = maximum(abs(entries), largest)
                squares = fma(entries, entries, squares)
            size += lane_sum(squares)
            longest = max(longest, lane_sum(squares))
        least = max(lane_max(largest) / _LARGEST_ENTRY, math.sqrt(longest) / _LONGEST_STRIP)
        unit = np.float64(np.float32(max(least, _LEAST_UNIT)))
        squares = moves = zero
        for c in range(0, width, lanes(zero)):
            entries = raw.entries(row, c) * (1 / unit)
            whole = floor(entries + 0.5)
            store(shorts, row * shorts.shape[1] + c, whole)
            squares = fma(whole, whole, squares)
            moves = fma(whole - entries, whole - entries, moves)
        put(values, (row + 1) * values.shape[1] - 1, unit)
        put(measures, row, lane_sum(squares) * unit**2)
        put(measures, measures.shape[1] + row, lane_sum(moves) * unit**2 / size if size else 0.0)
    return 0.0
