"""Minimise g·(x - w) + (x - w)ᵀH(x - w)/2 + Σ l1ⱼ |xⱼ| over x.

Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds which entries are not zero, and a Newton step
on those undoes the correlation between columns that makes coordinate descent alone crawl.
"""

import numpy as np

from separatrix._runtime.arrays import Array, aligned_zeros
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.linalg import cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._runtime.simd import add_to, lanes, load_first, narrow

FINEST_ACCURACY = 1e-4

_MOST_ROUNDS = 8
_STALLED = 1e-3  # A round that adds less to the gain is the last.
_LARGE_SUPPORT = 1000  # With a factor so large, many columns of the inverse cost little more than one.
_SOLVED_AHEAD = 100  # How many such columns are found together.
# Coordinate passes get about the time of a Newton step: so many entries of the Hessian, within these limits.
_ENTRIES_PER_ROUND = 60_000
_LEAST_PASSES = 6
_MOST_PASSES = 30
_PASS_ACCURACY = 1e-6  # The share of the possible gain at which they stop early.
# One Newton step holds at zero so many entries, and this share of the support more. On wide correlated tables the
# coordinate passes leave hundreds more entries than there are rows, and a step gains little until those are held.
_LEAST_HELD = 500
_HELD_SHARE = 0.125
_ROOM = 8  # The lanes of the widest Vector of doubles.


def solve_lasso(hessian: Array, gradient: Array, start: Array, l1: Array, accuracy: float = FINEST_ACCURACY) -> Array:
    """`accuracy` is the share of the possible gain that may be left."""
    x = start.copy()
    gradient = _with_room(gradient)
    n_passes = max(_LEAST_PASSES, min(_MOST_PASSES, _ENTRIES_PER_ROUND // len(x) ** 2))
    total, left = _coordinate_passes(hessian, gradient, x, l1, n_passes, 0.0)
    for _ in range(_MOST_ROUNDS):
        check_cancelled()
        if left <= accuracy * total:
            break
        total += _newton_on_support(hessian, gradient, x, l1)
        gain, left = _coordinate_passes(hessian, gradient, x, l1, n_passes, total)
        total += gain
        if gain <= max(_STALLED, accuracy) * total:
            break
    return x


def _with_room(vector: Array) -> Array:
    """A copy that is followed by enough zeros to be read and written in whole Vectors."""
    copy = aligned_zeros(len(vector) + _ROOM)
    copy[:-_ROOM] = vector
    return copy


@compiled_without_allocation
def _coordinate_passes(
    hessian: Array, gradient: Array, x: Array, l1: Array, n_passes: int, earlier: float
) -> tuple[float, float]:
    """Update x and the gradient. Returns what the passes gained, and what more would at their rate of decay."""
    total = 0.0
    gain = 0.0
    left = 0.0
    zero = narrow(gradient)
    for _ in range(n_passes):
        before = gain
        gain = 0.0
        for j in range(len(x)):
            target = hessian[j, j] * x[j] - gradient[j]
            best = (target - min(max(target, -l1[j]), l1[j])) / hessian[j, j]
            change = best - x[j]
            x[j] = best
            if change != 0:
                gain += 0.5 * hessian[j, j] * change * change
                for i in range(0, len(x), lanes(zero)):
                    add_to(gradient, i, change * load_first(zero, hessian, j * len(x) + i, len(x) - i))
        total += gain
        left = 0.0 if gain == 0 else gain * before / (before - gain) if gain < before else np.inf
        if left <= _PASS_ACCURACY * (earlier + total):
            break
    return total, left


def _newton_on_support(hessian: Array, gradient: Array, x: Array, l1: Array) -> float:
    """Move towards the minimum for the present signs, holding each entry that reaches zero on the way."""
    support = ((x != 0) | (l1 == 0)).nonzero()[0]
    if not len(support):
        return 0.0
    is_small = len(x) < _LARGE_SUPPORT
    factor = cholesky(hessian.take(support, 0).take(support, 1) if is_small else hessian[np.ix_(support, support)])
    start = x[support]
    signs = np.sign(x[support]) * (l1[support] > 0)
    slope = gradient[support] + l1[support] * signs
    here = start.copy()
    rest = -factor.solve(slope).astype(float)
    held = np.empty((min(len(support), _LEAST_HELD + int(_HELD_SHARE * len(support))), len(support)))
    inverse: dict[int, Array] = {}
    for count in range(len(held) + 1):
        crossing = (signs * (here + rest) < 0).nonzero()[0]
        if not len(crossing):
            here += rest
            break
        lengths = -here[crossing] / rest[crossing]
        crossing = crossing[lengths.argsort()]
        length = lengths.min()
        j = int(crossing[0])
        here = here + length * rest
        rest = (1 - length) * rest
        here[j] = signs[j] = 0
        if count == len(held):
            break
        # Column j of the inverse, given the entries that are already held, restores the minimum.
        if j not in inverse:
            ahead = crossing[: 1 if is_small else _SOLVED_AHEAD].tolist()
            soonest = [other for other in ahead if other not in inverse]
            units = (np.arange(len(support)) == np.array(soonest)[:, None]).astype(hessian.dtype)
            inverse.update(zip(soonest, [factor.solve(units[0])] if is_small else factor.solve(units.T).T, strict=True))
        column = inverse[j] - held[:count, j] @ held[:count]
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
    gradient[: len(x)] += change
    return gain
