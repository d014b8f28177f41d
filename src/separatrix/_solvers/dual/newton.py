"""Working sets solved by Newton's method, for problems on which SMO crawls.

This is the proximal point method, with semismooth Newton steps (Li, Sun and Toh, 2020). Each proximal step
maximises the objective less ‖δ‖² / 2σ over the change δ. The dual of that is piecewise quadratic, and its Newton
system has one row for each free variable. So a huge C or a singular kernel costs only a few more steps, while σ grows.
"""

import math

import numpy as np
from scipy.optimize import brentq

from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, try_cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.dual.decomposition import DoubleStore
from separatrix._solvers.dual.plan import DualRoute
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, KKT, LOWER, QP, UPPER, kkt_of
from separatrix._solvers.dual.smo import SmoProgress
from separatrix._solvers.dual.store import KernelStore, summing_drift

_PROXIMAL_STEPS = 16  # In one visit to a working set.
_NEWTON_STEPS = 40  # For one proximal step, before it is tried again with a smaller σ.
_SIGMA_SETBACK = 10  # σ is divided by this after a step that failed...
_SIGMA_RESTART = 30  # ...and by this for a new working set, which starts further from its optimum.
_CEILING_GROWTH = 1.5  # After a failure, σ may pass the value that failed only slowly.
_RIDGE = 1e-14  # Of the kernel's size. A floor under 1 / σ keeps the system definite, and σ times rounding error small.
_SIGMA_GROWTHS = (5, 30), (15, 8), (math.inf, 2)  # After fewer than so many steps, σ grows by this factor.
_LEAST_DIAGONAL = 1e-6  # Of the largest. A row that is shorter gets the ridge of one this long.
_TYPICAL_ROUNDING = 4e-16  # Of a kernel value and its product with β.
# Between looks at the status. Many sets need time to visit a few of them.
_STEPS_IN_ONE_SET = 8
_STEPS_IN_MANY_SETS = 100
_LONGEST_STEP = 1e6  # Of a line search, in Newton steps.
_LENGTH_TOL = 1e-6  # The next step corrects what that leaves.
_BOUND_SLACK = 1e-13  # Relative to β. A change this near a bound is on it.


class NewtonStore(DoubleStore):
    route = DualRoute.NEWTON

    def __init__(self, previous: KernelStore, n_free: int) -> None:
        super().__init__(previous, previous.plan.newton_set_size(n_free))
        self.steps_between_checks = _STEPS_IN_ONE_SET if len(self.members) <= self.size else _STEPS_IN_MANY_SETS
        self.sigma = 0.0
        self.ceiling = math.inf

    def solve_block(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        K = self.square(members)
        table = qp.table
        largest = table[DIAGONAL].max() + 1e-300
        if not self.sigma:
            self.sigma = max(np.abs(table[BETA]).max(), 1 / largest) / max(kkt.violation, goal, 1e-300)
        elif members is not self.members:
            self.sigma /= _SIGMA_RESTART
        ridge = _RIDGE * np.sqrt(largest) * np.sqrt(np.maximum(table[DIAGONAL], _LEAST_DIAGONAL * largest))
        n_iter = 0
        travel = 0.0
        for _ in range(_PROXIMAL_STEPS):
            noise = _TYPICAL_ROUNDING * largest * np.linalg.norm(table[BETA])  # The typical error of the gradient.
            with blas_threads():
                step = _ProximalStep(K, qp, kkt, 1 / (1 / self.sigma + ridge))
                beta, n_steps = step.solve()
                change = (table[BETA] if beta is None else beta) - table[BETA]
                product = _times(K, change)
            size = np.abs(change).sum()
            n_iter += n_steps
            if beta is None or change @ (step.residuals - product / 2) < -noise * size:
                self.sigma = self.ceiling = self.sigma / _SIGMA_SETBACK
            else:
                table[BETA] = beta
                table[GRADIENT] -= product
                travel += size
                kkt = kkt_of(qp)
                self.ceiling = min(_CEILING_GROWTH * self.ceiling, 1 / ridge.min())
                self.sigma = min(self.sigma * _sigma_growth(n_steps), self.ceiling)
            if kkt.violation < goal or n_iter >= max_iter or (kkt.violation < noise and n_steps == 1):
                break
        return SmoProgress(n_iter, summing_drift(self.rows, qp, 4 * len(K), travel))  # BLAS may sum in one lane.


def _sigma_growth(n_steps: int) -> float:
    """The easier a proximal step was, the bolder the next."""
    return next(growth for limit, growth in _SIGMA_GROWTHS if n_steps < limit)


def _times(K: Array, vector: Array) -> Array:
    used = np.flatnonzero(vector)
    return np.asarray(vector[used] @ K[used] if 4 * len(used) < len(vector) else K @ vector)


class _ProximalStep:
    """Minimises vᵀKv / 2 + Σ h(r) over v, where the residual r is g - Kv - b, and h' = clip(σ r) is the change."""

    def __init__(self, K: Array, qp: QP, kkt: KKT, sigma: Array) -> None:
        self.K = K
        self.table = qp.table
        self.sigma = sigma
        self.low = qp.table[LOWER] - qp.table[BETA]
        self.high = qp.table[UPPER] - qp.table[BETA]
        groups = qp.groups()
        self.groups = groups[(groups * (self.high > self.low)).any(axis=1)]
        self.residuals = qp.table[GRADIENT] - np.where(qp.table[UPPER] > 0, *kkt.intercepts)

    def solve(self) -> tuple[Array | None, int]:
        """The new β, or None if it was not found in time, and the number of steps taken."""
        residuals = self.residuals
        v = Kv = np.zeros(len(self.K))
        for n_steps in range(1, _NEWTON_STEPS + 1):
            check_cancelled()
            if (point := self._newton_point(residuals, Kv)) is None:
                break
            target, free, intercept_moves = point
            K_step = _times(self.K, target) - Kv
            residual_step = -K_step - intercept_moves
            if self._is_solution(target, free, residuals + residual_step):
                return self._landed(target), n_steps
            step = target - v
            length = self._line_search(residuals, residual_step, float(step @ Kv), float(step @ K_step))
            residuals = residuals + length * residual_step
            v = v + length * step
            Kv = Kv + length * K_step
        return None, _NEWTON_STEPS

    def _change(self, residuals: Array) -> Array:
        return np.asarray(np.clip(self.sigma * residuals, self.low, self.high))

    def _newton_point(self, residuals: Array, Kv: Array) -> tuple[Array, Array, Array] | None:
        """The minimum of the quadratic piece in hand, its free variables, and the move of each one's intercept."""
        change = self._change(residuals)
        outside = np.where(self.high > self.low, np.abs(residuals - change / self.sigma), np.inf)
        is_free = (change > self.low) & (change < self.high)
        for group in self.groups:  # Only a free variable can keep its group's sum.
            if not is_free[group > 0].any():
                is_free[np.where(group > 0, outside, np.inf).argmin()] = True
        free = np.flatnonzero(is_free)
        target = np.where(is_free, 0.0, change)
        system = self.K[free].take(free, axis=1)
        system.flat[:: len(free) + 1] += 1 / self.sigma[free]
        if (factor := try_cholesky(system)) is None:
            return None
        right = change[free] / self.sigma[free] + Kv[free] - _times(self.K, target)[free]
        groups = self.groups[:, free]
        solved = factor.solve(np.column_stack([right, groups.T]))
        target[free] = solved[:, 0]
        responses = solved[:, 1:]
        moves = np.zeros(len(groups))
        for _ in range(2):  # The second round removes what rounding left of the sums.
            move = np.linalg.solve(groups @ responses, self.groups @ target)
            target[free] -= responses @ move
            moves += move
        return target, free, moves @ self.groups

    def _is_solution(self, target: Array, free: Array, residuals: Array) -> bool:
        slack = _BOUND_SLACK * (np.abs(target).max() + np.abs(self.table[BETA]).max())
        if ((target < self.low - slack) | (target > self.high + slack)).any():
            return False
        # The free variables solve their equations, so what they seem to miss by is rounding error.
        beyond = residuals - target / self.sigma
        noise = np.abs(beyond[free]).max()
        missed = np.maximum(beyond * (target < self.high), -beyond * (target > self.low))
        return bool(missed.max() <= 2 * noise + 1e-15)

    def _landed(self, target: Array) -> Array:
        """β after the change, exactly on a bound wherever it is within rounding error of one."""
        slack = _BOUND_SLACK * (np.abs(target) + np.abs(self.table[BETA]))
        beta = np.where(target <= self.low + slack, self.table[LOWER], self.table[BETA] + target)
        return np.where(target >= self.high - slack, self.table[UPPER], beta)

    def _line_search(self, residuals: Array, residual_step: Array, first_slope: float, curvature: float) -> float:
        """The exact minimum along a step. The last two arguments describe the quadratic term along it."""

        def slope(length: float) -> float:
            change = self._change(residuals + length * residual_step)
            return float(first_slope + length * curvature + residual_step @ change)

        if not slope(0) < 0:  # Only rounding error is left to follow.
            return 1.0
        longest = 1.0
        while slope(longest) < 0 and longest < _LONGEST_STEP:
            longest *= 4
        return (
            longest
            if slope(longest) <= 0
            else float(brentq(slope, 0, longest, xtol=1e-300, rtol=_LENGTH_TOL, disp=False))
        )
