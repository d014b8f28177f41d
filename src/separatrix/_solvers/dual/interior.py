"""A point near the optimum under a kernel of low rank, by Mehrotra's interior-point method (Fine and Scheinberg, 2001).

Few columns and a large C make nearly every variable matter at once, and working sets then crawl. This method
takes a few dozen steps whatever C is. Its answer is only a start, so its errors cannot reach the certificate.
"""

from collections.abc import Callable

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.dual.qp import BETA, LOWER, QP, TARGET, UPPER

_MAX_STEPS = 80
_RELATIVE_GAP = 1e-11  # At which it stops. The variables at a bound then stand out clearly...
_AT_BOUND = 1e-7  # ...as those within this share of their range from one.
_SHORTEST_STEP = 1e-4  # Only rounding error makes a step shorter.
_STEP_SHARE = 0.995  # Of the way to the nearest bound.
_RIDGE = 1e-14  # Of the diagonal. It keeps the Newton system definite.
_BLOCK = 4096  # Variables whose part of the factor is scaled at a time.
_SIDES = np.array([[1.0], [-1.0]])  # How β changes its distance from the lower bound, and from the upper.


def interior_point(qp: QP, factor: Array, remainder: Array) -> Array | None:
    """A feasible β, for the kernel `factor.T @ factor + diag(remainder)`."""
    used = np.flatnonzero(qp.table[UPPER] > qp.table[LOWER])
    part = qp.take(used)
    lower = part.table[LOWER]
    upper = part.table[UPPER]
    groups = part.groups()
    sums = groups @ part.table[BETA]
    factor = factor if len(used) == factor.shape[1] else factor[:, used]
    with np.errstate(all="ignore"):
        above_lower, below_upper = _follow_central_path(part, factor, remainder[used])
    beta = np.where(above_lower < below_upper, lower + above_lower, upper - below_upper)
    beta = np.where(above_lower < _AT_BOUND * (upper - lower), lower, beta)
    beta = np.where(below_upper < _AT_BOUND * (upper - lower), upper, beta)
    for group, wanted in zip(groups, sums, strict=True):  # The free variables make up for those moves.
        room = group * np.minimum(beta - lower, upper - beta)
        excess = group @ beta - wanted
        if not abs(excess) < room.sum():
            return None
        beta -= room * (excess / room.sum())
    result = np.zeros(qp.table.shape[1])
    result[used] = beta
    return result


def _follow_central_path(qp: QP, F: Array, remainder: Array) -> Array:
    """Each variable's distances from its two bounds."""
    lower = qp.table[LOWER]
    groups = qp.groups()
    sums = groups @ qp.table[BETA]
    # A constant within a group changes nothing, but it would swamp the measure of progress.
    target = qp.table[TARGET] - (groups @ qp.table[TARGET] / groups.sum(axis=1)) @ groups
    ridge = remainder + _RIDGE * np.einsum("ki,ki->i", F, F)
    slacks = np.tile((qp.table[UPPER] - lower) / 2, (2, 1))
    multipliers = np.empty(0)  # Of the bounds.
    intercepts = np.zeros(len(groups))
    for _ in range(_MAX_STEPS):
        check_cancelled()
        beta = lower + slacks[0]
        w = F @ beta
        slope = w @ F + ridge * beta - target - intercepts @ groups
        if not multipliers.size:
            multipliers = np.maximum(_SIDES * slope, 0) + np.abs(slope).mean() + 1e-3
        gap = float((slacks * multipliers).sum())
        if not gap > _RELATIVE_GAP * (w @ w + abs(target @ beta) + ridge @ beta**2):
            break
        solve = _newton_system(F, ridge + (multipliers / slacks).sum(axis=0), groups)
        wanted = np.zeros_like(slacks)  # The products of slack and multiplier to aim for.
        for is_predictor in True, False:
            step, moves = solve((_SIDES * wanted / slacks).sum(axis=0) - slope, sums - groups @ beta)
            slack_steps = _SIDES * step
            multiplier_steps = (wanted - multipliers * slack_steps) / slacks - multipliers
            length = 1 / max(1.0, (-slack_steps / slacks).max(), (-multiplier_steps / multipliers).max())
            if is_predictor:
                reached = ((slacks + length * slack_steps) * (multipliers + length * multiplier_steps)).sum()
                wanted = (reached / gap) ** 3 * gap / slacks.size - length * slack_steps * multiplier_steps
        if not (length > _SHORTEST_STEP and np.isfinite(step).all()):
            break
        length *= _STEP_SHARE
        slacks += length * slack_steps
        multipliers += length * multiplier_steps
        intercepts += length * moves
    return slacks


def _newton_system(F: Array, diagonal: Array, groups: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Solves (FᵀF + diagonal) step - groupsᵀ moves = right, with groups @ step = lack, by Woodbury's identity."""
    inverse = 1 / diagonal
    core = np.eye(len(F))
    with blas_threads(len(F) ** 2 * min(_BLOCK, len(inverse))):
        for first in range(0, len(inverse), _BLOCK):
            scaled = F[:, first : first + _BLOCK] * np.sqrt(inverse[first : first + _BLOCK])
            core += scaled @ scaled.T
    factor = cholesky(core)

    def divided(vector: Array) -> Array:
        return np.asarray(inverse * (vector - factor.solve(F @ (inverse * vector)) @ F))

    responses = np.array([divided(group) for group in groups])

    def solve(right: Array, lack: Array) -> tuple[Array, Array]:
        step = divided(right)
        moves = np.linalg.lstsq(groups @ responses.T, lack - groups @ step)[0]
        return step + moves @ responses, moves

    return solve
