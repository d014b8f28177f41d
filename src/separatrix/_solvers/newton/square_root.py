"""A triangular square root of a Hessian that keeps every direction that double precision can resolve.

Forming the Hessian squares the condition number, so its entries know nothing of columns that differ only after
their eighth digit. Cholesky's method with pivoting stops before those directions. The Hessian is then multiplied by
each of them in a pass over the rows, which loses no digits, and what is left is factored in that better basis.
This is the second pass of CholeskyQR2 (Fukaya and others, 2014), for the few directions that need it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import pivoted_cholesky

_TRUSTED_PIVOT = 1e-12  # Of its diagonal entry. Rounding leaves about three digits of it.
_MOST_ROUNDS = 4  # Each resolves up to twelve more digits of the Hessian, which has 32.
_DOUBTED_CORRECTION = 0.1  # The share of a basis's correction that may be wrong, since the Hessian may be sampled.


class SquareRoot(NamedTuple):
    """R, with RᵀR = H[order][:, order]. H is zero, within rounding error, along the columns of `null_space`."""

    upper: Array  # R. Its lines from `rank` on are zero.
    order: Array
    rank: int
    null_space: Array  # Also in that order. Its last lines are the identity.


def square_root(hessian: Array, multiply: Callable[[Array], Array], noise: Array) -> SquareRoot:
    """`multiply` is the accurate product with the Hessian, and `noise` the curvature that rounding alone gives
    each coefficient. The Hessian is overwritten.
    """
    size = len(hessian)
    upper = np.zeros((size, size), order="F")
    order = np.arange(size)
    rank = 0
    schur = hessian
    floor = noise
    doubt = np.zeros(size)
    for number in range(_MOST_ROUNDS + 1):
        diagonal = np.abs(schur.diagonal())
        least_pivots = _TRUSTED_PIVOT * diagonal + np.sqrt(floor) * np.sqrt(diagonal) + floor + doubt
        lines, pivots = pivoted_cholesky(schur, least_pivots)
        order[rank:] = order[rank:][pivots]
        upper[:rank, rank:] = upper[:rank, rank:][:, pivots]
        upper[rank : rank + len(lines), rank:] = lines
        rank += len(lines)
        known = upper[:rank, :rank]
        basis = np.vstack([-solve_upper(known, upper[:rank, rank:]), np.eye(size - rank)])
        if rank == size or number == _MOST_ROUNDS or (number and not len(lines) and (doubt <= floor).all()):
            break
        places = order.argsort()
        products = np.column_stack([multiply(direction[places])[order] for direction in basis.T])
        correction = solve_upper(known, products[:rank], transposed=True)
        upper[:rank, rank:] += correction
        schur = basis.T @ products - correction.T @ correction
        schur = (schur + schur.T) / 2
        floor = noise[order] @ basis**2
        doubt = _DOUBTED_CORRECTION * (correction**2).sum(axis=0)
    return SquareRoot(upper, order, rank, basis)


def solve_upper(upper: Array, right: Array, *, transposed: bool = False) -> Array:
    if not right.size:
        return right
    return solve_triangular(upper, right, trans=int(transposed), check_finite=False)
