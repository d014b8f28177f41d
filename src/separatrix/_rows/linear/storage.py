"""Which storage holds a training matrix."""

import numpy as np

from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.order import by_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import parallel_ranges
from separatrix._runtime.simd import at, lanes, load_first, lowest_bit, narrow, put, to_bits

Storage = Dense | Sparse

_WORTH_COMPRESSING = 0.2  # The share of non-zeros below which sparse passes are the faster.
_CACHED = 2**22  # Entries. Fewer are read so fast that the share is half as large.
_SMALL = 200_000  # Entries that are not worth a look.
_SAMPLED_ROWS = 64
_ROOM = 1.6  # For the non-zeros of a piece, over the most that are expected.
_ENTRY_NANOSECONDS = 1 / 3


def training_storage(X: Matrix) -> Storage:
    """X as it is, unless it is in Fortran order, or is large and would be read much faster in the other form."""
    if not isinstance(X, np.ndarray):
        return Dense.of(X.toarray()) if _is_nearly_full(X) else Sparse.of(X)
    dense = Dense.of(by_rows(X))
    if X.size > _SMALL:
        sample = X[:: 1 + len(X) // _SAMPLED_ROWS]
        if np.count_nonzero(sample) < _WORTH_COMPRESSING * sample.size / (1 + (X.size < _CACHED)):
            return _compressed(dense) or dense
    return dense


def _is_nearly_full(X: Matrix) -> bool:
    """Whether a dense copy is smaller than the sparse matrix itself, as with dense data from an svmlight file."""
    n_entries = X.shape[0] * X.shape[1]
    return bool(n_entries > _SMALL and n_entries * X.dtype.itemsize < X.data.nbytes + X.indices.nbytes)


def _compressed(X: Dense) -> Sparse | None:
    """Each piece gets room for more than the expected entries. Pages that stay untouched cost nothing."""
    n_rows = len(X.starts)
    room = int(_ROOM * _WORTH_COMPRESSING * X.width) + 1
    values = np.empty(n_rows * room, X.values.dtype)
    columns = np.empty(n_rows * room, np.int32)
    starts = np.empty(n_rows, np.int64)
    stops = np.empty(n_rows, np.int64)
    fits = parallel_ranges(
        lambda first, last: _compress(X, first, last, room, values, columns, starts, stops),
        n_rows,
        _ENTRY_NANOSECONDS * X.values.size,
        most=4,
    )
    return Sparse(values, columns, starts, stops, X.width) if all(fits) else None


@compiled_without_allocation
def _compress(
    X: Dense, first: int, last: int, room: int, values: Array, columns: Array, starts: Array, stops: Array
) -> bool:
    zero = narrow(values)
    p = first * room
    for row in range(first, last):
        start = at(X.starts, row)
        starts[row] = p
        for block in range(0, X.width, 64):
            bits = 0
            for j in range(block, min(block + 64, X.width), lanes(zero)):
                bits |= to_bits(load_first(zero, X.values, start + j, X.width - j) != 0.0) << (j - block)
            while bits:
                if p == last * room:
                    return False
                column = block + lowest_bit(bits)
                put(columns, p, column)
                put(values, p, at(X.values, start + column))
                bits = bits & (bits - 1)
                p = p + 1
        stops[row] = p
    return True
