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


def blocked_gradient(
    X: Dense, n_scores: int, loss_and_slopes: Callable[[slice, Array], tuple[float, Array]]
) -> tuple[float, Array]:
    """The sum of the losses that `loss_and_slopes(rows, block of X)` gives, and that of the rows times its slopes."""

    def sweep_chunk(first: int, last: int) -> tuple[float, Array]:
        total = 0.0
        gradient = np.zeros((n_scores, X.width + 1))
        for start in range(first, last, _BLOCK):
            rows = slice(start, min(start + _BLOCK, last))
            block = X.block(rows).astype(np.float64, copy=False)
            loss, slopes = loss_and_slopes(rows, block)
            total += loss
            gradient[:, -1] += slopes.sum(axis=1)
            gradient[:, :-1] += slopes @ block
        return total, gradient

    cost = _NANOSECONDS_PER_PRODUCT * len(X.starts) * n_scores * X.width
    with blas_threads(), np.errstate(all="ignore"):
        totals, gradients = zip(
            *parallel_ranges(sweep_chunk, len(X.starts), cost, most=_MOST_CHUNKS, multiple=8), strict=True
        )
        return sum(totals), sum(gradients[1:], gradients[0])
