"""Whether a hyperplane parts one class from the rest.

By Gordan's theorem none does if a convex combination of the signed rows is zero. Non-negative least squares on a
subset of the rows finds one, or else a hyperplane for the subset. The rows that it gets most wrong then join the
subset, which so doubles in each round. Overlapping classes are found out by a few times as many rows as columns.
"""

from collections.abc import Iterator

import numpy as np
import scipy.optimize
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.errors import InseparableError

_FIRST_ROWS = 64
_ZERO = 1e-9  # A margin, in standard deviations. The perceptron would need 1e18 mistakes to find so narrow a gap.
_MOST_WORK = 4e9  # Multiplications in one round: about a second, during which Ctrl-C must wait.
_NNLS_STEPS = 10  # For each row.


def search_for_overlap(X: Matrix, rows: Array, signs: Array, *, has_intercept: bool) -> Iterator[float]:
    """Yield the multiplications that the next round will take. Raise `InseparableError` if the class overlaps.

    It ends if the class is separable, or if the rounds grow too long to tell.
    """
    # Evenly spaced rows of each side, since one may be rare.
    sides = (np.flatnonzero(signs == sign) for sign in (-1, 1))
    chosen = np.concatenate([side[:: 1 + 2 * len(side) // _FIRST_ROWS] for side in sides])
    while True:
        subset = sp.csr_array(X[rows[chosen]])
        subset.eliminate_zeros()
        columns = np.unique(subset.indices)
        if (work := float(len(chosen)) * len(columns) * min(len(chosen), len(columns))) > _MOST_WORK:
            return
        yield work
        coef = np.zeros(X.shape[1])
        try:
            coef[columns], intercept = _hyperplane(subset[:, columns].toarray(), signs[chosen], has_intercept)
        except RuntimeError:  # The least-squares solver ran out of steps.
            return
        margins = signs * ((X @ coef.astype(X.dtype))[rows] + intercept)
        margins[chosen] = np.inf
        if not len(wrong := np.flatnonzero(margins <= 0)):
            return
        chosen = np.append(chosen, wrong[np.argsort(margins[wrong], kind="stable")[: len(chosen)]])


def _hyperplane(X: Array, signs: Array, has_intercept: bool) -> tuple[Array, float]:
    """The point of the signed rows' convex hull that is nearest to zero, which parts them unless it is zero."""
    centre = X.mean(axis=0, dtype=np.float64) * has_intercept
    scale = np.sqrt(np.square(X - centre).mean(axis=0))
    scale[scale == 0] = 1
    signed = np.column_stack([(X - centre) / scale, np.full(len(X), float(has_intercept))]) * signs[:, None]
    system = np.vstack([signed.T, np.ones(len(X))])
    goal = np.append(np.zeros(signed.shape[1]), 1)
    nearest = scipy.optimize.nnls(system, goal, maxiter=_NNLS_STEPS * len(X))[0] @ signed
    if np.linalg.norm(nearest) < _ZERO:
        raise InseparableError
    coef = nearest[:-1] / scale
    return coef, nearest[-1] - coef @ centre
