"""The GPU kernels that compute kernel values."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime.cuda import device_function
from separatrix._runtime.devices import SIMULATED

# A block's threads share LANES × EACH columns, so that those stay in its L1 cache, and take PIECES runs of rows.
LANES, EACH, PIECES = (1, 16, 1) if SIMULATED else (32, 4, 16)


@cache
def weigh_pieces(kind: Any, by_difference: bool, dtype: Any) -> Any:
    """The kernel for one kind of kernel function, in one precision."""
    number = dtype.type
    add_term, value = device_function(kind.add_term), device_function(kind.value)
    if by_difference:
        distance = device_function(kind.distance)
        add_term = cuda.jit(device=True)(lambda kernel, total, a, b: total - distance(kernel, a - b))

    @cuda.jit
    def weigh(
        kernel: Any, rows: Any, which: Any, weights: Any, bounds: Any, table: Any, offsets: Any, totals: Any,
        square: bool, out: Any,
    ) -> None:  # fmt: skip
        """`out[piece]` is the weighted sum of the kernel rows of `which[bounds[piece] : bounds[piece + 1]]`.

        Terms come from sparse `rows` and the transposed `table`, or ready summed in `totals`. If
        `square`, each run of as many pieces as `out` is wide has the next run of columns to itself.
        """
        starts, columns, values, row_offsets = rows
        piece, first = cuda.blockIdx.y * PIECES + cuda.threadIdx.y, cuda.blockIdx.x * LANES * EACH + cuda.threadIdx.x
        if piece >= out.shape[0]:
            return
        own = first + (piece // out.shape[1] * out.shape[1] if square else 0)
        sums, total, start = (
            cuda.local.array(EACH, np.float64),
            cuda.local.array(EACH, number),
            cuda.local.array(EACH, number),
        )
        for e in range(EACH):
            sums[e], start[e] = 0.0, offsets[own + e * LANES]
        for r in range(bounds[piece], bounds[piece + 1]):
            row = which[r]
            for e in range(EACH):
                total[e] = start[e] + row_offsets[row]
            if totals.shape[0]:
                line = totals[r, first:]
                for e in range(EACH):
                    total[e] += line[e * LANES]
            else:
                for k in range(starts[row], starts[row + 1]):
                    line, a = table[columns[k], own:], values[k]
                    for e in range(EACH):
                        total[e] = add_term(kernel, total[e], a, line[e * LANES])
            for e in range(EACH):
                sums[e] += weights[r] * value(kernel, total[e])
        for e in range(EACH):
            out[piece, first + e * LANES] = sums[e]

    return weigh


@cuda.jit
def scatter(rows: Any, members: Any, table: Any) -> None:
    """Write sparse rows into the columns of a table of zeros."""
    starts, columns, values, _ = rows
    for t in range(cuda.grid(1), members.size, cuda.gridsize(1)):
        for k in range(starts[members[t]], starts[members[t] + 1]):
            table[columns[k], t] = values[k]
