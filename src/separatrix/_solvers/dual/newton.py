"""Working sets solved by Newton's method, for problems on which SMO crawls.

Each proximal step maximises the dual less ‖δ‖² / 2σ over the change δ. The dual of that is a
smoothed hinge in the primal weights, piecewise quadratic, whose Newton system has one row for each
free variable. So a huge C or a singular kernel costs only a few more steps, while σ grows.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import brentq

from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.dual.decomposition import WORKING_SET, PreciseDecomposition, product_rounding
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.smo import Run
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Balance, Dual, balance

_PROXIMAL_STEPS = 16  # In one visit to a working set.
_NEWTON_STEPS = 40  # For one proximal step, before it is tried again with a smaller σ.


def smo_nanoseconds(variables: int, steps: int) -> float:
    return steps * (60 + min(variables, WORKING_SET) / 3)


def newton_nanoseconds(variables: int, free: int) -> float:
    """About what this method would take to finish a problem."""
    size = min(variables, _wanted_size(free))
    return 60 * (2e5 + free**3 / 100 + size * size / 4) * (variables / size) ** 1.5


def _wanted_size(free: int) -> int:
    return max(1536, 3 * free)


class NewtonDecomposition(PreciseDecomposition):
    def __init__(self, previous: Descent, free: int) -> None:
        super().__init__(previous, _wanted_size(free))
        self.sigma, self.ceiling = 0.0, math.inf

    def solve_block(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        K, table, steps, travel = self.square(members), dual.table, 0, 0.0
        largest = table[DIAGONAL].max() + 1e-300
        if not self.sigma:
            self.sigma = max(np.abs(table[BETA]).max(), 1 / largest) / state.violation
        elif members is not self.members:  # A new working set starts further from its optimum.
            self.sigma /= 30
        # A floor under 1 / σ keeps the Newton system positive definite, and σ times rounding error small.
        floor = 1e-14 * np.sqrt(largest) * np.sqrt(np.maximum(table[DIAGONAL], 1e-6 * largest))
        for _ in range(_PROXIMAL_STEPS):
            noise = 4e-16 * largest * np.linalg.norm(table[BETA])
            step = _ProximalStep(K, dual, state, 1 / (1 / self.sigma + floor))
            beta, taken = step.solve()
            change = (table[BETA] if beta is None else beta) - table[BETA]
            push, size, steps = _times(K, change), np.abs(change).sum(), steps + taken
            if beta is None or change @ (step.excess - push / 2) < -noise * size:
                self.sigma = self.ceiling = self.sigma / 10
            else:
                table[BETA], table[GRADIENT] = beta, table[GRADIENT] - push
                travel, state = travel + size, balance(dual)
                self.ceiling = min(1.5 * self.ceiling, 1 / floor.min())
                self.sigma = min(self.sigma * (30 if taken < 5 else 8 if taken < 15 else 2), self.ceiling)
            if state.violation < goal or steps >= most_steps or (state.violation < noise and taken == 1):
                break
        return Run(steps, product_rounding(self.rows, dual, travel))


def _times(K: Array, vector: Array) -> Array:
    used = np.flatnonzero(vector)
    return np.asarray(vector[used] @ K[used] if 4 * len(used) < len(vector) else K @ vector)


class _ProximalStep:
    """Minimises wKw / 2 + Σ h(excess), where excess = f - Kw - pivot and h' = clip(σ excess) is the change."""

    def __init__(self, K: Array, dual: Dual, state: Balance, sigma: Array) -> None:
        self.K, self.table, self.sigma = K, dual.table, sigma
        self.low, self.high = dual.table[LOWER] - dual.table[BETA], dual.table[UPPER] - dual.table[BETA]
        positive = np.arange(len(K)) < dual.split
        groups = np.array([positive, ~positive] if dual.by_class else [positive | True], float)
        self.groups = groups[(groups * (self.high > self.low)).any(axis=1)]  # Each keeps its sum.
        self.excess = dual.table[GRADIENT] - np.where(positive, *state.pivots)

    def solve(self) -> tuple[Array | None, int]:
        """The new β, or None if it was not found in time, and the number of steps taken."""
        excess, weights, pull = (
            self.excess,
            np.zeros(len(self.K)),
            np.zeros(len(self.K)),
        )  # pull is K @ weights.
        with suppress(LinAlgError):
            for taken in range(1, _NEWTON_STEPS + 1):
                check_cancelled()
                target, free, pivots = self._newton_point(excess, pull)
                target_pull = _times(self.K, target)
                shift = pull - target_pull - pivots
                if self._is_solution(target, free, excess + shift):
                    return self._landed(target, free), taken
                length = self._line_search(excess, shift, target - weights, pull, target_pull - pull)
                excess = excess + length * shift
                weights, pull = weights + length * (target - weights), pull + length * (target_pull - pull)
        return None, _NEWTON_STEPS

    def _change(self, excess: Array) -> Array:
        return np.asarray(np.clip(self.sigma * excess, self.low, self.high))

    def _newton_point(self, excess: Array, pull: Array) -> tuple[Array, Array, Array]:
        """The minimum of the quadratic piece in hand, its free variables, and the move of each pivot."""
        change = self._change(excess)
        outside = np.where(self.high > self.low, np.abs(excess - change / self.sigma), np.inf)
        is_free = (change > self.low) & (change < self.high)
        for group in self.groups:  # Only a free variable can keep its group's sum.
            if not is_free[group > 0].any():
                is_free[np.where(group > 0, outside, np.inf).argmin()] = True
        free = np.flatnonzero(is_free)
        target = np.where(is_free, 0.0, change)
        system = self.K[free].take(free, axis=1)
        system.flat[:: len(free) + 1] += 1 / self.sigma[free]
        wanted = change[free] / self.sigma[free] + pull[free] - _times(self.K, target)[free]
        factor, groups = cho_factor(system.T, overwrite_a=True, check_finite=False), self.groups[:, free]
        solved = cho_solve(factor, np.column_stack([wanted, groups.T]), check_finite=False)
        target[free], responses, pivots = solved[:, 0], solved[:, 1:], np.zeros(len(groups))
        for _ in range(2):  # The second round removes what rounding left of the sums.
            move = np.linalg.solve(groups @ responses, self.groups @ target)
            target[free] -= responses @ move
            pivots += move
        return target, free, pivots @ self.groups

    def _is_solution(self, target: Array, free: Array, excess: Array) -> bool:
        slack = 1e-13 * (np.abs(target).max() + np.abs(self.table[BETA]).max())
        if ((target < self.low - slack) | (target > self.high + slack)).any():
            return False
        # The free variables solve their equations, so what they seem to miss by is rounding error.
        noise = np.abs(excess[free] - target[free] / self.sigma[free]).max()
        beyond = excess - target / self.sigma
        missed = np.maximum(beyond * (target < self.high), -beyond * (target > self.low))
        return bool(missed.max() <= 2 * noise + 1e-15)

    def _landed(self, target: Array, free: Array) -> Array:
        """β after the change, exactly on a bound wherever it is within rounding error of one."""
        beta, slack = self.table[BETA] + target, 1e-13 * (np.abs(target) + np.abs(self.table[BETA]))
        beta = np.where(target <= self.low + slack, self.table[LOWER], beta)
        return np.where(target >= self.high - slack, self.table[UPPER], beta)

    def _line_search(self, excess: Array, shift: Array, direction: Array, pull: Array, push: Array) -> float:
        start, bend = direction @ pull, direction @ push

        def slope(length: float) -> float:
            return float(start + length * bend + shift @ self._change(excess + length * shift))

        if not slope(0) < 0:  # Only rounding error is left to follow.
            return 1.0
        longest = 1.0
        while slope(longest) < 0 and longest < 1e6:
            longest *= 4
        return longest if slope(longest) <= 0 else float(brentq(slope, 0, longest, xtol=1e-300, rtol=1e-6, disp=False))
