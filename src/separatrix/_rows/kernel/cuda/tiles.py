"""The GPU kernels that compute kernel values. A thread has a run of columns, and a warp takes one row at a time.

The row side of a block is a `source`. Dense, it is the rows' offsets and their products with the columns, ready
made. Sparse, it is the rows' numbers, all the stored rows, and the columns as a table with a line for each feature.
"""

from typing import Any

import numpy as np
from numba import cuda

from separatrix._math.kernels import LOG2_E
from separatrix._rows.kernel import tiles as host_tiles
from separatrix._runtime import gpu_sizes
from separatrix._runtime.cuda import device_function, kernel_family
from separatrix._runtime.cuda_memory import RUN, at, load_run, store_run

LANES = gpu_sizes.WARP_THREADS
WARPS = gpu_sizes.TILE_WARPS
MOST_WARPS = gpu_sizes.MAX_BLOCK_WARPS
COLUMNS = LANES * RUN  # Of a block of threads.

_SUM_ROWS = host_tiles.SUM_ROUNDING - 1  # Terms summed in the working precision.


def _value_function(kind: Any, storage: str, number: Any) -> Any:
    """It writes row r's values from `column` of the table on. Products count their columns from `origin`."""
    add_term = device_function(kind.add_term)
    value = device_function(kind.value)
    if storage == "differences":
        distance = device_function(kind.distance)
        add_term = cuda.jit(device=True)(
            lambda kernel, total, a, b: total - LOG2_E * kernel.gamma * distance(kernel, a, b)
        )

    @cuda.jit(device=True)
    def from_products(kernel: Any, source: Any, r: int, column: int, origin: int, start: Any, out: Any) -> None:
        offsets, products = source
        load_run(products, r * products.shape[1] + column - origin, out)
        for e in range(RUN):
            out[e] = value(kernel, start[e] + at(offsets, r) + out[e])

    @cuda.jit(device=True)
    def from_entries(kernel: Any, source: Any, r: int, column: int, origin: int, start: Any, out: Any) -> None:
        which, (starts, features, entries, offsets), table = source
        row = at(which, r)
        line = cuda.local.array(RUN, number)
        for e in range(RUN):
            out[e] = start[e] + at(offsets, row)
        k = at(starts, row)
        end = at(starts, row + 1)
        while k < end:
            load_run(table, at(features, k) * table.shape[1] + column, line)
            for e in range(RUN):
                out[e] = add_term(kernel, out[e], at(entries, k), line[e])
            k += 1
        for e in range(RUN):
            out[e] = value(kernel, out[e])

    return from_products if storage == "dense" else from_entries


def _bounded(kernel: Any) -> Any:
    return cuda.jit(launch_bounds=LANES * MOST_WARPS)(kernel)


@kernel_family
def add_sums(kind: Any, storage: str, number: Any) -> Any:
    values_of = _value_function(kind, storage, number)

    def add(
        kernel: Any, source: Any, offsets: Any, count: int, weights: Any, first: int, bounds: Any, targets: Any,
        out: Any,
    ) -> None:  # fmt: skip
        """Add segment s's weighted sums at `count` columns to `out`, from `targets[s]` on.

        The source and `weights` hold the rows from `first` on, and others are left out.
        """
        s = cuda.blockIdx.x
        warp = cuda.threadIdx.y
        warps = cuda.blockDim.y
        own = cuda.threadIdx.x * RUN
        column = cuda.blockIdx.y * COLUMNS + own
        begin = max(at(bounds, s) - first, 0)
        end = min(at(bounds, s + 1) - first, weights.size)
        start = cuda.local.array(RUN, number)
        values = cuda.local.array(RUN, number)
        rough = cuda.local.array(RUN, number)
        sums = cuda.local.array(RUN, np.float64)
        load_run(offsets, column, start)
        sums[:] = 0
        r = begin + warp
        while r < end:
            rough[:] = 0
            stop = min(r + _SUM_ROWS * warps, end)
            while r < stop:
                values_of(kernel, source, r, column, 0, start, values)
                for e in range(RUN):
                    rough[e] += at(weights, r) * values[e]
                r += warps
            for e in range(RUN):
                sums[e] += rough[e]
        total = cuda.shared.array(COLUMNS, np.float64)
        for turn in range(warps):  # In a set order, so that the sum is the same in every run.
            if turn == warp:
                for e in range(RUN):
                    total[e * LANES + cuda.threadIdx.x] = sums[e] + (total[e * LANES + cuda.threadIdx.x] if turn else 0)
            cuda.syncthreads()
        for e in range(RUN):
            if warp == 0 and column + e < count:
                out[at(targets, s) + column + e] += total[e * LANES + cuda.threadIdx.x]

    return _bounded(add)


@kernel_family
def fill_squares(kind: Any, storage: str, number: Any) -> Any:
    values_of = _value_function(kind, storage, number)

    def fill(kernel: Any, source: Any, offsets: Any, out: Any) -> None:
        """Each run of as many rows as `out` is wide meets the same run of columns."""
        size = out.shape[1]
        first = cuda.blockIdx.x * COLUMNS
        origin = cuda.blockIdx.z * size
        column = cuda.blockIdx.y * COLUMNS + cuda.threadIdx.x * RUN
        start = cuda.local.array(RUN, number)
        values = cuda.local.array(RUN, number)
        load_run(offsets, origin + column, start)
        for r in range(origin + first + cuda.threadIdx.y, origin + first + COLUMNS, cuda.blockDim.y):
            values_of(kernel, source, r, origin + column, origin, start, values)
            store_run(out, r * size + column, values)

    return _bounded(fill)


@cuda.jit
def gather(X: Any, origin: Any, scale: float, offsets: Any, members: Any, points: Any, own_offsets: Any) -> None:
    """Copy dense rows, shifted and scaled. Further rows repeat the last, and further columns are zero."""
    t = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    if t < len(points):
        row = np.uint64(members[min(t, members.size - 1)])
        own_offsets[t] = offsets[row]
        for c in range(cuda.threadIdx.x, points.shape[1], LANES):
            points[t, c] = (X[row, c] - origin[c]) * scale if c < origin.size else 0


@cuda.jit
def scatter(rows: Any, members: Any, table: Any, own_offsets: Any) -> None:
    """Write sparse rows into the columns of a table of zeros. Further columns repeat the last."""
    starts, features, entries, offsets = rows
    for t in range(cuda.grid(1), own_offsets.size, cuda.gridsize(1)):
        row = members[min(t, members.size - 1)]
        own_offsets[t] = offsets[row]
        for k in range(starts[row], starts[row + 1]):
            table[features[k], t] = entries[k]
