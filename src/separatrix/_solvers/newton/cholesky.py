"""Solving with a symmetric matrix that may be all but singular."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, lapack, solve_triangular

from separatrix._rows.linear.tiles import add_tile
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.devices import SIMULATED, DeviceArray, array_module, placed_like, to_device, to_host
from separatrix._runtime.simd import lanes, narrow
from separatrix._solvers.newton.problem import NotFiniteError

Solve = Callable[[Array], Array]

# At these sizes LAPACK's threads gain nothing, and then spin against ours while it holds the GIL.
_OWN_SIZES = range(96, 1000)


def diagonal_of(matrix: Array) -> Array:
    """A writable view."""
    return matrix.reshape(-1)[:: len(matrix) + 1]


class Factor(NamedTuple):
    """Calling it solves with the matrix."""

    lower: Array
    trsv: Any

    def __call__(self, vector: Array) -> Array:
        lower, trsv = self
        return trsv(lower, trsv(lower, vector, 1, 0, 1), 1, 0, 1, 1, 0, 1)  # Keywords would be slow.

    def inverse_lines(self, numbers: Array) -> Array:
        units = np.zeros((len(numbers), len(self.lower)), self.lower.dtype)
        units[np.arange(len(numbers)), numbers] = 1
        if len(self.lower) < _OWN_SIZES.stop:
            return np.array([self(unit) for unit in units])
        return cho_solve((self.lower, True), units.T, overwrite_b=True, check_finite=False).T


def cholesky(matrix: Array, *, fallback: float = 1.0, jitter: float = 8.0) -> Factor:
    """Factor a symmetric matrix in place, inflating its diagonal until rounding no longer defeats that.

    A zero on the diagonal becomes `fallback`. `jitter` is the first inflation, in units of rounding error.
    """
    for _ in _inflations(matrix, fallback, jitter):
        if (lower := _lower_factor(matrix)) is not None:
            return Factor(lower, blas.strsv if matrix.dtype == np.float32 else blas.dtrsv)
    raise NotFiniteError


def solver_on_device(matrix: DeviceArray, *, fallback: float, jitter: float) -> Solve:
    """`cholesky` on a GPU. There a triangular solve is slow and a product is not, so the factor is inverted."""
    for _ in _inflations(matrix, fallback, jitter):
        if (inverse := _inverse_factor(matrix)) is not None:
            return lambda vector: to_host(to_device(vector, inverse.dtype) @ inverse.T @ inverse)
    raise NotFiniteError


def _inverse_factor(matrix: DeviceArray) -> DeviceArray | None:
    xp, solve, reporting_failure = array_module(), solve_triangular, nullcontext()
    if not SIMULATED:
        import cupyx.scipy.linalg

        solve, reporting_failure = cupyx.scipy.linalg.solve_triangular, cupyx.errstate(linalg="raise")
    try:
        with reporting_failure:
            lower = xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    inverse = solve(lower.T, xp.eye(len(lower), dtype=lower.dtype).T, trans=1, overwrite_b=True, check_finite=False)
    return inverse if xp.isfinite(inverse[-1]).all() else None


def _inflations(matrix: Any, fallback: float, jitter: float) -> Iterator[None]:
    diagonal = diagonal_of(matrix)
    original = to_host(diagonal).copy()
    if original.item(original.argmin()) <= 0:
        original[original <= 0] = fallback
    inflation = jitter * (1.2e-7 if matrix.dtype == np.float32 else 2.2e-16)
    while math.isfinite(original.item(original.argmax())) and inflation < 1e6:
        diagonal[:] = placed_like(original * (1 + inflation), matrix)
        yield
        inflation *= 30


def _lower_factor(matrix: Array) -> Array | None:
    """In Fortran order. If there is none, the matrix is left as it was, but for its diagonal."""
    if len(matrix) in _OWN_SIZES:
        factor = -matrix
        return factor.T if _factor_negated(factor, np.arange(0, matrix.size, len(matrix))) else None
    potrf = lapack.spotrf if matrix.dtype == np.float32 else lapack.dpotrf
    lower, failed = potrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        for line in range(1, len(matrix)):
            matrix[:line, line] = matrix[line, :line]
    return None if failed else lower


@compiled_without_allocation
def _factor_negated(matrix: Array, starts: Array) -> bool:
    """Overwrite the upper triangle of -UᵀU with U, eight lines at a time."""
    size = len(matrix)
    for first in range(0, size, 8):
        for column in range(first, size, lanes(narrow(matrix))):
            add_tile(matrix, (1, size), matrix, starts, (0, first), (first, column), size, matrix)
        for line in range(first, min(first + 8, size)):
            if not matrix[line, line] < 0:
                return False
            scale = -1 / np.sqrt(-matrix[line, line])
            for j in range(np.uint64(line), np.uint64(size)):
                matrix[line, j] *= scale
            for below in range(line + 1, min(first + 8, size)):
                factor = matrix[line, below]
                for j in range(np.uint64(below), np.uint64(size)):
                    matrix[below, j] += factor * matrix[line, j]
    return True
