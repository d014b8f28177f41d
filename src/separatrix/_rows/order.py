"""The order in which rows are stored and visited."""

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunk, Chunking, run_chunks
from separatrix._runtime.simd import at, put

_BLOCK = 128  # Rows whose cache lines stay at hand until they are full.
_TILE = 8  # Columns that are read side by side.
_LEAST_SHARED = 50_000  # Entries. NumPy copies fewer in less time than threads take to start.
_MOST_CHUNKS = 16


def by_rows(X: Array) -> Array:
    """`np.ascontiguousarray`, on all threads, for a matrix that is stored by columns as data frames are."""
    if not X.flags.f_contiguous or X.flags.c_contiguous or X.size < _LEAST_SHARED:
        return np.ascontiguousarray(X)
    copy = np.empty(X.shape, X.dtype)
    Chunking.of(len(X), X.size / 2, most=_MOST_CHUNKS, multiple=_TILE).run(_transpose, X.T, copy)
    return copy


@compiled_without_allocation
def _transpose(chunk: Chunk, columns: Array, out: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    width, n_rows = columns.shape
    for first in range(chunk.first, chunk.last, _BLOCK):
        for column in range(0, width, _TILE):
            for row in range(first, min(first + _BLOCK, chunk.last)):
                for j in range(_TILE):
                    if column + j < width:
                        put(out, row * width + column + j, at(columns, (column + j) * n_rows + row))
    return 0.0


@compiled_without_allocation
def shuffle(order: Array, seed: int) -> int:
    """Fisher and Yates's shuffle, on Knuth's 64-bit congruential generator. Returns the next seed."""
    for last in range(len(order) - 1, 0, -1):
        seed = seed * 6364136223846793005 + 1442695040888963407
        chosen = int(((seed >> 12) & (2**52 - 1)) * 2.0**-52 * (last + 1))
        row = at(order, chosen)
        put(order, chosen, at(order, last))
        put(order, last, row)
    return seed
