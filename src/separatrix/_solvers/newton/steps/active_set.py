"""Minimise |R step + b|² / 2 + Σ l1ⱼ |wⱼ + stepⱼ| exactly, however ill-conditioned the triangle R is.

This is the active-set method of Osborne, Presnell and Turlach (2000). It updates a QR factorisation of the active
columns of R, and never forms RᵀR.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.square_root import solve_upper

_VIOLATION = 1e-10  # Of the L1 strength. A zero whose gradient exceeds it by less stays.
_CHANGES_PER_COEFFICIENT = 3  # Every change lowers the objective, so stopping early still gives a step downhill.


def solve_lasso_exactly(R: Array, b: Array, w: Array, l1: Array) -> tuple[Array, Array]:
    """The step, and the gradient of the squares there."""
    gradient = b @ R
    step = np.zeros(len(w))
    signs = np.sign(w) * (l1 > 0)
    active = np.flatnonzero((w != 0) | (l1 == 0))
    is_barred = np.zeros(len(w), bool)
    with blas_threads(2.0 * len(w) ** 3):
        Q, U = qr(R[:, active], check_finite=False)
    for _ in range(_CHANGES_PER_COEFFICIENT * len(w) + 1):
        check_cancelled()
        count = len(active)
        triangle = np.asfortranarray(U[:count])
        residual = (R @ step + b) @ Q
        balanced = -solve_upper(triangle, (l1 * signs)[active], transposed=True)
        move = solve_upper(triangle, balanced - residual[:count])
        here = (w + step)[active]
        crossing = np.flatnonzero(signs[active] * (here + move) < 0)
        if len(crossing):
            lengths = -here[crossing] / move[crossing]
            place = int(crossing[lengths.argmin()])
            j = active[place]
            step[active] += lengths.min() * move
            step[j] = -w[j]
            is_barred[j] = here[place] == 0 and place == count - 1  # Rounding error alone had let it in.
            active = np.delete(active, place)
            Q, U = qr_delete(Q, U, place, which="col", overwrite_qr=True, check_finite=False)
            continue
        step[active] += move
        residual[:count] = balanced
        gradient = Q @ residual @ R
        excess = np.abs(gradient) - l1 * (1 + _VIOLATION)
        excess[active] = excess[is_barred] = 0
        j = excess.argmax()
        if not excess[j] > 0:
            break
        signs[j] = -np.sign(gradient[j])
        active = np.append(active, j)
        Q, U = qr_insert(Q, U, R[:, j].copy(), count, which="col", overwrite_qru=True, check_finite=False)
    gradient[active] = -(l1 * signs)[active]
    return step, gradient
