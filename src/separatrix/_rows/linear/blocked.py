"""Sweeps of dense rows with many scores, whose products BLAS does faster than our own loops.

A block of rows is still in the cache when its gradient is taken. Blocks are shared among our threads, so the result
does not depend on their number.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from separatrix._rows.linear.dense import Dense
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import parallel_ranges

_BLOCK = 512  # Rows.
_PER_LINE = 16  # Numbers in single precision.
_MOST_CHUNKS = 8  # Each has a gradient of its own.
_NANOSECONDS_PER_PRODUCT = 0.04
_NO_SUBNORMALS = 1e-20  # Of the mean weight. Added to single-precision slopes, it keeps them clear of slow numbers.


class BlockedProducts:
    def __init__(self, X: Dense, centre: Array, mean_weight: float, has_intercept: bool) -> None:
        self._has_intercept = has_intercept
        self._X = X
        self._centre = centre
        self._mean_weight = mean_weight

    @cached_property
    def singles(self) -> Array:
        """The centred rows in single precision, then the intercept's column, then zeros up to a whole cache line."""
        width = self._X.width
        singles = aligned_empty((len(self._X.starts), width // _PER_LINE * _PER_LINE + _PER_LINE), np.float32)

        def convert(first: int, last: int) -> None:
            for start in range(first, last, _BLOCK):
                block = slice(start, min(start + _BLOCK, last))
                np.subtract(self._X.block(block), self._centre, out=singles[block, :width], casting="same_kind")
                singles[block, width:] = 0
                singles[block, width] = self._has_intercept

        parallel_ranges(convert, len(singles), singles.size)
        return singles

    def sweep(
        self,
        coef: Array | None,
        scores: Array,
        apply_loss: Callable[[int, int], float],
        slopes: Array | None,
        *,
        is_single: bool = False,
    ) -> tuple[float, Array]:
        """Fill `scores` if there is a `coef`, apply the loss to them, and sum the rows times any `slopes`.

        Returns the sum of what `apply_loss(first, last)` gave, and the gradient.
        """
        singles = self.singles[:, : self._X.width] if is_single else None
        dtype: type = np.float32 if is_single else np.float64
        if coef is not None:
            w: Array = np.ascontiguousarray(coef[:, :-1], dtype)
            intercepts = coef[:, -1:] + (coef[:, :-1] @ self._centre)[:, None] * is_single

        def sweep_chunk(first: int, last: int) -> tuple[float, Array]:
            total = 0.0
            gradient = np.zeros((len(scores), self._X.width + 1))
            for start in range(first, last, _BLOCK):
                block = slice(start, min(start + _BLOCK, last))
                X = self._X.block(block).astype(dtype, copy=False) if singles is None else singles[block]
                if coef is not None:
                    np.add(w @ X.T, intercepts, out=scores[:, block])
                total += apply_loss(block.start, block.stop)
                if slopes is not None:
                    factors = slopes[:, block]
                    gradient[:, -1] += factors.sum(axis=1)
                    if is_single:
                        factors = np.add(factors, _NO_SUBNORMALS * self._mean_weight, dtype=dtype, casting="same_kind")
                    gradient[:, :-1] += factors @ X
            return total, gradient

        cost = _NANOSECONDS_PER_PRODUCT * scores.size * self._X.width
        with blas_threads(), np.errstate(all="ignore"):
            totals, gradients = zip(
                *parallel_ranges(sweep_chunk, scores.shape[1], cost, most=_MOST_CHUNKS, multiple=8), strict=True
            )
            gradient = sum(gradients[1:], gradients[0])
            if is_single:
                gradient[:, :-1] += gradient[:, -1:] * self._centre
        return sum(totals), gradient
