"""Solving with a large Hessian on a GPU, and what that costs."""

import numpy as np

from separatrix._rows.linear.protocol import Costs, Solve
from separatrix._runtime.devices import DeviceArray, array_module, to_device, to_host
from separatrix._runtime.gpu_sizes import MIN_CHOLESKY_SIZE
from separatrix._runtime.linalg import inflated_diagonals

_JITTER = 8.0  # In units of rounding error.
# Nanoseconds.
_GRAM_COST = 8e4
_CALL_COST = 2e6
_CHOLESKY_COST = 1 / 1.5e4  # Times the cube of the size.


class DeviceCosts(Costs):
    def hessian_solver(self, n_rows: int, n_columns: int, n_grams: int, size: int) -> float:
        if size < MIN_CHOLESKY_SIZE:
            return super().hessian_solver(n_rows, n_columns, n_grams, size)
        return _GRAM_COST * n_grams + _CALL_COST + _CHOLESKY_COST * size**3


def solver_on_device(matrix: DeviceArray, *, zero_diagonal: float) -> Solve:
    """Like `cholesky(matrix).solve`. Triangular solves are slow here, so the factor is inverted."""
    view = matrix.reshape(-1)[:: len(matrix) + 1]
    for diagonal in inflated_diagonals(to_host(view).copy(), zero_diagonal, _JITTER):
        view[:] = to_device(diagonal)
        if (inverse := _inverse_factor(matrix)) is not None:
            return lambda vector: to_host(to_device(vector, inverse.dtype) @ inverse.T @ inverse)
    raise np.linalg.LinAlgError("The Hessian is not finite.")


def _inverse_factor(matrix: DeviceArray) -> DeviceArray | None:
    import cupyx.scipy.linalg

    xp = array_module()
    try:
        with cupyx.errstate(linalg="raise"):
            lower = xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    identity = xp.eye(len(lower), dtype=lower.dtype)
    inverse = cupyx.scipy.linalg.solve_triangular(lower.T, identity.T, trans=1, overwrite_b=True, check_finite=False)
    return inverse if xp.isfinite(inverse[-1]).all() else None
