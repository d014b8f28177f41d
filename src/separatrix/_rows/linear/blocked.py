"""Sweeps of dense rows with many scores, whose products BLAS does faster than our own loops.

A block of rows is still in the cache when its gradient is taken. Blocks are shared among our threads, so the result
does not depend on their number.
"""

from collections.abc import Callable

import numpy as np

from separatrix._rows.linear.dense import Dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import parallel_ranges

_BLOCK = 512  # Rows.
_MOST_CHUNKS = 8  # Each has a gradient of its own.
_NANOSECONDS_PER_PRODUCT = 0.04


def blocked_sweep(
    X: Dense, coef: Array | None, scores: Array, apply_loss: Callable[[int, int], float], slopes: Array | None
) -> tuple[float, Array]:
    """Fill `scores` if there is a `coef`, apply the loss to them, and sum the rows times any `slopes`.

    Returns the sum of what `apply_loss(first, last)` gave, and the gradient.
    """

    def sweep_chunk(first: int, last: int) -> tuple[float, Array]:
        total = 0.0
        gradient = np.zeros((len(scores), X.width + 1))
        for start in range(first, last, _BLOCK):
            block = slice(start, min(start + _BLOCK, last))
            rows = X.block(block).astype(np.float64, copy=False)
            if coef is not None:
                np.add(coef[:, :-1] @ rows.T, coef[:, -1:], out=scores[:, block])
            total += apply_loss(block.start, block.stop)
            if slopes is not None:
                gradient[:, -1] += slopes[:, block].sum(axis=1)
                gradient[:, :-1] += slopes[:, block] @ rows
        return total, gradient

    cost = _NANOSECONDS_PER_PRODUCT * scores.size * X.width
    with blas_threads(), np.errstate(all="ignore"):
        chunks = parallel_ranges(sweep_chunk, scores.shape[1], cost, most=_MOST_CHUNKS, multiple=8)
        return sum(total for total, _ in chunks), np.add.reduce([gradient for _, gradient in chunks])
