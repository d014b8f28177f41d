"""Dense linear algebra: the Cholesky factorisations, and the rule for BLAS's threads."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import blas, lapack

from separatrix._runtime.arrays import Array
from separatrix._runtime.cores import idle_cores, limited_blas, thread_count
from separatrix._runtime.pool import is_sharing_cores

# About 20 ms on one core. After each threaded call BLAS's threads spin for longer than a smaller one could save.
_MIN_THREADED_FLOPS = 1e9
_SMALL_SIZE = 64  # Below it, BLAS uses no threads, and a factorisation is too brief to hand over the GIL.
_SINGLE_EPS = float(np.finfo(np.float32).eps)
_DOUBLE_EPS = float(np.finfo(np.float64).eps)
_JITTER = 8.0  # The first inflation of a diagonal, in units of rounding error.
_INFLATION_GROWTH = 30.0
_MAX_INFLATION = 1e6  # Far more than a finite positive semidefinite matrix needs.


def blas_threads(flops: float = 0.0) -> AbstractContextManager[None]:
    """Let BLAS and LAPACK use threads in this block only if its largest call, of about `flops`, gains by them.

    Their idle threads spin, which takes cores from our own threads, from each other (NumPy and SciPy each have
    a pool) and from other processes. They also wait for each other, so they get only the cores that are idle.
    Blocks may nest, and the innermost decides.
    """
    if flops < _MIN_THREADED_FLOPS or is_sharing_cores():
        return limited_blas(1)
    return limited_blas(min(thread_count(), idle_cores()))


class Cholesky(NamedTuple):
    """The factor L of a matrix L Lᵀ."""

    lower: Array  # In Fortran order. What lies above the diagonal is left over from the matrix.

    def solve(self, right: Array) -> Array:
        """The solution for a vector, or for each column of a matrix, in the factor's precision."""
        lower = self.lower
        is_single = lower.dtype == np.float32
        if not right.size:
            return np.zeros(right.shape, lower.dtype)
        if right.ndim == 1:
            trsv = blas.strsv if is_single else blas.dtrsv
            halfway = trsv(lower, right, 1, 0, 1)  # Lower. Keywords would be slow.
            return trsv(lower, halfway, 1, 0, 1, 1, 0, 1)  # Lower and transposed, in place.
        with blas_threads(2.0 * len(lower) * right.size):
            return (lapack.spotrs if is_single else lapack.dpotrs)(lower, right, lower=True)[0]

    def inverse_factor(self) -> Array:
        """The lower triangular L⁻¹. The matrix's inverse is L⁻ᵀ L⁻¹."""
        if not self.lower.size:
            return self.lower
        trtri = lapack.strtri if self.lower.dtype == np.float32 else lapack.dtrtri
        with blas_threads(len(self.lower) ** 3 / 3):
            return np.tril(trtri(self.lower, lower=True)[0])


def try_cholesky(matrix: Array) -> Cholesky | None:
    """Factor a symmetric matrix, in place if it is contiguous, or leave it as it was if it is not positive definite."""
    lower = matrix.T if matrix.flags.c_contiguous else matrix
    lower = np.require(lower, np.float32 if matrix.dtype == np.float32 else np.float64, ["F", "W", "A"])
    if not lower.size:
        return Cholesky(lower)
    diagonal = lower.diagonal().copy()
    size = ctypes.byref(ctypes.c_int(len(lower)))
    failed = ctypes.c_int()
    with blas_threads(len(lower) ** 3 / 3):
        _potrf(lower.dtype == np.float32)(b"L", size, lower.ctypes.data, size, ctypes.byref(failed))
    if not failed.value and math.isfinite(lower.trace()):  # OpenBLAS lets NaN pass.
        return Cholesky(lower)
    for row in range(1, len(lower)):
        lower[row, :row] = lower[:row, row]
    np.fill_diagonal(lower, diagonal)
    return None


def cholesky(matrix: Array, *, zero_diagonal: float = 1.0, jitter: float = _JITTER) -> Cholesky:
    """Factor a positive semidefinite matrix in place, inflating its diagonal until rounding no longer defeats that.

    `jitter` is the first inflation, in units of rounding error, and a zero on the diagonal becomes `zero_diagonal`.
    Raises `LinAlgError` if the matrix is not finite.
    """
    if 0 < len(matrix) < _SMALL_SIZE and (factor := _small_cholesky(matrix, jitter)) is not None:
        return factor
    for diagonal in inflated_diagonals(matrix.diagonal(), zero_diagonal, jitter):
        np.fill_diagonal(matrix, diagonal)
        if (factor := try_cholesky(matrix)) is not None:
            return factor
    raise np.linalg.LinAlgError("The matrix is not finite, or is far from positive definite.")


def _small_cholesky(matrix: Array, jitter: float) -> Cholesky | None:
    """The first attempt, on a copy. The general way would take several times as long as the arithmetic."""
    is_single = matrix.dtype == np.float32
    copy: Array = matrix.astype(np.float32 if is_single else np.float64, order="C")
    copy.ravel()[:: len(copy) + 1] *= 1 + jitter * (_SINGLE_EPS if is_single else _DOUBLE_EPS)
    lower, failed = (lapack.spotrf if is_single else lapack.dpotrf)(copy.T, 1, 0, 1)  # Keywords would be slow.
    return None if failed or not math.isfinite(sum(lower.diagonal().tolist())) else Cholesky(lower)


def pivoted_cholesky(matrix: Array, least_pivots: Array) -> tuple[Array, Array]:
    """The rows of the upper factor whose pivots exceed their least, and the columns' order. It spoils the matrix."""
    units = np.sqrt(np.where(least_pivots > 0, least_pivots, 1.0))
    matrix /= units
    matrix /= units[:, None]
    if not matrix.diagonal().max() > 1:  # LAPACK would accept any first pivot.
        return matrix[:0], np.arange(len(matrix))
    with blas_threads(len(matrix) ** 3 / 3):
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=1.0, overwrite_a=True)
    lines = np.triu(factor[:rank])
    lines *= units[pivots - 1]
    return lines, pivots - 1


def inflated_diagonals(diagonal: Array, zero_diagonal: float, jitter: float) -> Iterator[Array]:
    """The ever larger diagonals that `cholesky` tries, for a caller that factors elsewhere, such as on a GPU."""
    diagonal = np.where(diagonal <= 0, diagonal.dtype.type(zero_diagonal), diagonal)
    if not np.isfinite(diagonal).all():
        return
    rounding = float(np.finfo(diagonal.dtype).eps)
    inflation = jitter * rounding
    while inflation < _MAX_INFLATION:
        yield diagonal * (1 + inflation)
        inflation = max(inflation, rounding) * _INFLATION_GROWTH


@cache
def _potrf(is_single: bool) -> Callable[..., None]:
    """LAPACK's routine through ctypes, which releases the GIL. SciPy's Python wrapper would hold it."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", "spotrf" if is_single else "dpotrf")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)
