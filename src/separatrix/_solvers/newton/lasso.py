"""Minimise g·(x - w) + (x - w)ᵀH(x - w)/2 + Σ l1ⱼ |xⱼ| over x.

Coordinate descent finds which entries are not zero, and a Newton step on those undoes the correlation
between columns that makes coordinate descent alone crawl.
"""

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compiler import compiled_without_allocation
from separatrix._runtime.threads import check_cancelled
from separatrix._solvers.newton.cholesky import cholesky

_MOST_ROUNDS = 8


def solve_lasso(hessian: Array, gradient: Array, start: Array, l1: Array) -> Array:
    x, gradient = start.copy(), gradient.copy()
    n_passes = min(30, 4 + len(x) // 40)
    total, last = _coordinate_passes(hessian, gradient, x, l1, n_passes)
    for _ in range(_MOST_ROUNDS):
        check_cancelled()
        if last <= 1e-9 * total:
            break
        total += _newton_on_support(hessian, gradient, x, l1)
        gain, last = _coordinate_passes(hessian, gradient, x, l1, n_passes)
        total += gain
        if gain <= 1e-3 * total:
            break
    return x


@compiled_without_allocation
def _coordinate_passes(hessian: Array, gradient: Array, x: Array, l1: Array, n_passes: int) -> tuple[float, float]:
    """Update x and the gradient. Returns what all the passes gained, and the last alone."""
    total = gain = 0.0
    for _ in range(n_passes):
        gain = 0.0
        for j in range(len(x)):
            pull = hessian[j, j] * x[j] - gradient[j]
            best = (pull - min(max(pull, -l1[j]), l1[j])) / hessian[j, j]
            change, x[j] = best - x[j], best
            if change != 0:
                gain += 0.5 * hessian[j, j] * change * change
                for i in range(len(x)):
                    gradient[i] += change * hessian[j, i]
        total += gain
        if gain <= 1e-9 * total:
            break
    return total, gain


def _newton_on_support(hessian: Array, gradient: Array, x: Array, l1: Array) -> float:
    """Move towards the minimum for the present signs, holding each entry that reaches zero on the way."""
    support = np.flatnonzero((x != 0) | (l1 == 0))
    if not len(support):
        return 0.0
    solve = cholesky(hessian[np.ix_(support, support)])
    start, signs = x[support], np.sign(x[support]) * (l1[support] > 0)
    slope = gradient[support] + l1[support] * signs
    here, rest = start.copy(), -solve(slope).astype(float)
    held = np.empty((min(len(support), 30 + len(support) // 20), len(support)))
    for count in range(len(held) + 1):
        crossing = np.flatnonzero(signs * (here + rest) < 0)
        if not len(crossing):
            here += rest
            break
        j = crossing[(here[crossing] / rest[crossing]).argmax()]
        length = -here[j] / rest[j]
        here, rest = here + length * rest, (1 - length) * rest
        here[j] = signs[j] = 0
        if count == len(held):
            break
        # Column j of the inverse, given the entries that are already held, restores the minimum.
        column = solve(np.eye(1, len(support), j)[0]) - held[:count, j] @ held[:count]
        if not column[j] > 0:
            break
        rest -= column * (rest[j] / column[j])
        held[count] = column / np.sqrt(column[j])
    here[(signs == 0) & (l1[support] > 0)] = 0
    step = np.zeros(len(x), hessian.dtype)
    step[support] = here - start
    change = hessian @ step
    gain = -float((slope + 0.5 * change[support]) @ (here - start))
    if not gain > 0:
        return 0.0
    x[support] = here
    gradient += change
    return gain
