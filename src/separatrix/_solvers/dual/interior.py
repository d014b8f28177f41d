"""A point near the optimum under a kernel of low rank, by Mehrotra's interior-point method.

Few columns and a large C make nearly every variable matter at once, and working sets then crawl. This method
takes a few dozen steps whatever C is. Its answer is only a start, so its errors cannot reach the certificate.
"""

from collections.abc import Callable

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.dual.state import BETA, LOWER, UPPER, Dual

_MOST_STEPS = 80
_SIDES = np.array([[1.0], [-1.0]])  # How β changes its distance from the lower bound, and from the upper.


def affordable_rank(variables: int, nanoseconds: float) -> int:
    return int((6 * nanoseconds / variables) ** 0.5)


def interior_point(dual: Dual, factor: Array, remainder: Array) -> Array | None:
    """A feasible β, for the kernel `factor.T @ factor + diag(remainder)`."""
    used = np.flatnonzero(dual.table[UPPER] > dual.table[LOWER])
    lower, upper, is_positive = dual.table[LOWER, used], dual.table[UPPER, used], used < dual.split
    groups = np.array([is_positive, ~is_positive] if dual.by_class else [is_positive | True], float)
    sums = groups @ dual.table[BETA, used]
    linear = np.where(is_positive, 1.0, -1.0) * (not dual.by_class)
    factor = factor if len(used) == factor.shape[1] else factor[:, used]
    with np.errstate(all="ignore"):
        slacks = _follow_path(factor, remainder[used], linear, lower, upper - lower, groups, sums)
    beta = np.where(slacks[0] < slacks[1], lower + slacks[0], upper - slacks[1])
    beta = np.where(
        slacks[0] < 1e-7 * (upper - lower), lower, np.where(slacks[1] < 1e-7 * (upper - lower), upper, beta)
    )
    for group, wanted in zip(groups, sums, strict=True):
        room, excess = group * np.minimum(beta - lower, upper - beta), group @ beta - wanted
        if not abs(excess) < room.sum():
            return None
        beta -= room * (excess / room.sum())
    result = np.zeros(dual.table.shape[1])
    result[used] = beta
    return result


def _follow_path(
    F: Array, ridge: Array, linear: Array, lower: Array, costs: Array, groups: Array, sums: Array
) -> Array:
    """Each variable's distances from its two bounds."""
    slacks, pivots = np.array([costs, costs]) / 2, np.zeros(len(groups))
    ridge = ridge + 1e-14 * np.einsum("ki,ki->i", F, F)
    prices = np.empty(0)
    for _ in range(_MOST_STEPS):
        check_cancelled()
        beta = lower + slacks[0]
        w = F @ beta
        slope = w @ F + ridge * beta - linear - pivots @ groups
        if not prices.size:
            prices = np.maximum(_SIDES * slope, 0) + np.abs(slope).mean() + 1e-3
        gap = float((slacks * prices).sum())
        if not gap > 1e-11 * (w @ w + abs(linear @ beta) + ridge @ beta**2):
            break
        solve = _newton_system(F, ridge + (prices / slacks).sum(axis=0), groups)
        wanted = np.zeros_like(slacks)  # The products of slack and price to aim for.
        for is_corrected in False, True:
            step, moves = solve((_SIDES * wanted / slacks).sum(axis=0) - slope, sums - groups @ beta)
            slack_steps = _SIDES * step
            price_steps = (wanted - prices * slack_steps) / slacks - prices
            length = 1 / max(1.0, (-slack_steps / slacks).max(), (-price_steps / prices).max())
            if not is_corrected:
                reached = ((slacks + length * slack_steps) * (prices + length * price_steps)).sum()
                wanted = (reached / gap) ** 3 * gap / slacks.size - length * slack_steps * price_steps
        if not (length > 1e-4 and np.isfinite(step).all()):
            break
        length *= 0.995
        slacks, prices, pivots = slacks + length * slack_steps, prices + length * price_steps, pivots + length * moves
    return slacks


def _newton_system(F: Array, diagonal: Array, groups: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Solves (FᵀF + diagonal) step - groupsᵀ moves = push, with groups @ step = lack, by Woodbury's identity."""
    inverse, core = 1 / diagonal, np.zeros((len(F), len(F)))
    for first in range(0, len(inverse), 4096):
        scaled = F[:, first : first + 4096] * np.sqrt(inverse[first : first + 4096])
        core += scaled @ scaled.T
    np.fill_diagonal(core, core.diagonal() + 1)
    solve_core = cholesky(core).solve

    def divided(vector: Array) -> Array:
        return inverse * (vector - solve_core(F @ (inverse * vector)) @ F)

    responses = np.array([divided(group) for group in groups])

    def solve(push: Array, lack: Array) -> tuple[Array, Array]:
        step = divided(push)
        moves = np.linalg.lstsq(groups @ responses.T, lack - groups @ step)[0]
        return step + moves @ responses, moves

    return solve
