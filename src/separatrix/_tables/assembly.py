"""Putting the encoded parts of a table together in one matrix."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.columns import Entries, Part

Block = tuple[int, Sequence[Part]]  # A number of outputs, and the parts that fill them.

_CACHED_CELLS = 1 << 15
_FEWEST_ROWS = 2_000


def assemble(blocks: Iterable[Block], n_rows: int, *, sparse: bool) -> Matrix:
    entries: list[Entries] = []
    matrices: list[tuple[int, sp.csr_array]] = []
    width = 0
    for n_outputs, parts in blocks:
        entries += [Entries(part.places + width, part.values) for part in parts if isinstance(part, Entries)]
        matrices += [(width, part) for part in parts if not isinstance(part, Entries)]
        width += n_outputs
    shape = (n_rows, width)
    matrix = _sparse(entries, shape) if sparse else _dense(entries, shape)
    for first, part in matrices:
        if sparse:
            matrix += sp.csr_array((part.data, part.indices + first, part.indptr), shape)
        else:
            matrix[:, first : first + part.shape[1]] = part.toarray()
    return matrix


def _dense(entries: list[Entries], shape: tuple[int, int]) -> Array:
    """Some rows at a time, since writing a whole column would bring the whole matrix through the cache."""
    matrix = np.zeros(shape)
    n_rows, width = shape
    step = max(_CACHED_CELLS // width, _FEWEST_ROWS)
    starts = np.arange(min(step, n_rows)) * width
    for first in range(0, n_rows, step):
        rows = slice(first, first + step)
        some = matrix[rows]
        for places, values in entries:
            if isinstance(places, int):
                some[:, places] = values[rows]
            else:
                some.reshape(-1)[starts[: len(some)] + places[rows]] += values[rows]  # A zero may have any place.
    return matrix


def _sparse(entries: list[Entries], shape: tuple[int, int]) -> Matrix:
    size = shape[0] * len(entries)
    index_type = np.int32 if size < 2**31 else np.int64
    data = np.empty((shape[0], len(entries)))
    indices = np.empty(data.shape, index_type)
    for slot, (places, values) in enumerate(entries):
        indices[:, slot] = places
        data[:, slot] = values
    starts = np.arange(shape[0] + 1, dtype=index_type) * len(entries)
    matrix = sp.csr_array((data.ravel(), indices.ravel(), starts), shape)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix
