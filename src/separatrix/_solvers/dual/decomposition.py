"""Decomposition (Osuna, Freund and Girosi, 1997): only a working set's square of the kernel matrix is stored."""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from separatrix._rows.kernel.base import MOST_LANES, KernelColumns, KernelRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import available_threads
from separatrix._solvers.dual.plan import DualPlan, DualRoute
from separatrix._solvers.dual.qp import BETA, GRADIENT, KKT, QP, kkt_of
from separatrix._solvers.dual.selection import kkt_violations, sample_working_set, unshrunk
from separatrix._solvers.dual.smo import KernelCache, SmoProgress, Stored, inner_goal, run_smo
from separatrix._solvers.dual.store import KernelStore, summing_drift

_SMALLEST_SET = 128  # However small the cache. Smaller sets would hardly make progress.

Solver = Callable[[QP, Array, KKT, float, int], SmoProgress]


class Decomposition(KernelStore):
    size: int  # Of a working set.
    held: Array | None = None  # The last working set. A problem that is a single one keeps its kernel values.

    @abstractmethod
    def solve_block(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        """Improve a problem of at most `size` variables."""

    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        return self._improve(qp, self.members, kkt, goal, max_iter)

    def _improve(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        if len(members) <= self.size:
            return self.solve_block(qp, members, kkt, goal, max_iter)
        total = SmoProgress(0, 0.0)
        while kkt.violation >= goal and total.n_iter < max_iter:
            violations = kkt_violations(qp, kkt)
            active = unshrunk(violations, kkt)
            left = max_iter - total.n_iter
            if len(active) <= max(self.size, self.plan.shrink_below * len(members)):
                tight_goal = inner_goal(goal, self.plan.tight_inner_tol, kkt)
                progress = self._improve_part(self._improve, qp, members, active, tight_goal, left)
            else:
                loose_goal = inner_goal(goal, self.plan.loose_inner_tol, kkt)
                progress = self.improve_sample(qp, members, kkt, violations, loose_goal, left, seed=total.n_iter)
            total = total.plus(progress)
            if not progress.drift:  # Nothing moved.
                break
            kkt = kkt_of(qp)
        return total

    def improve_sample(
        self, qp: QP, members: Array, kkt: KKT, violations: Array, goal: float, max_iter: int, seed: int
    ) -> SmoProgress:
        """One round on a problem in which too many variables are still likely to move."""
        chosen = sample_working_set(qp, kkt, violations, self.size, seed)
        return self._improve_part(self.solve_block, qp, members, chosen, goal, max_iter)

    def _improve_part(
        self, solve: Solver, qp: QP, members: Array, chosen: Array, goal: float, max_iter: int
    ) -> SmoProgress:
        """Solve for the chosen variables, and then bring the gradient of the others up to date."""
        part = qp.take(chosen)
        progress = solve(part, members[chosen], kkt_of(part), goal, max_iter)
        change = part.table[BETA] - qp.table[BETA, chosen]
        moved = np.flatnonzero(change)
        if not len(moved):
            return SmoProgress(progress.n_iter, 0.0)
        is_other = np.ones(len(members), bool)
        is_other[chosen] = False
        others = np.flatnonzero(is_other)
        qp.table[GRADIENT][others] -= self.rows.product(members[chosen[moved]], change[moved], members[others])
        qp.table[GRADIENT][chosen] = part.table[GRADIENT]
        qp.table[BETA][chosen] = part.table[BETA]
        drift = summing_drift(self.rows, qp, len(moved), np.abs(change).sum())
        return SmoProgress(progress.n_iter, max(progress.drift, drift))


class RecomputedStore(Decomposition):
    """For kernel values that are computed sooner than they are fetched from memory."""

    route = DualRoute.RECOMPUTED

    def __init__(self, rows: KernelRows, members: Array, memory: Array, plan: DualPlan) -> None:
        super().__init__(rows, members, memory, plan)
        self.size = min(plan.working_set_size, math.isqrt(len(memory)) // MOST_LANES * MOST_LANES)

    def solve_block(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        if members is not self.held:
            is_whole = members is self.members
            self.held = members
            self.block = self.rows.lazy_block(members)
            self.block_cache = KernelCache.empty(self.memory, len(members), vacancy=0)
            self.cache = self.block_cache if is_whole else None
            if not is_whole and self.plan.shares_out_working_set(self.rows.nanoseconds, available_threads()):
                self._compute_block(members)
        return run_smo(qp, kkt, self.block_cache, self.block, goal, max_iter)

    def _compute_block(self, members: Array) -> None:
        """SMO would compute the same values, but on one thread."""
        length = len(self.block.panels.offsets)
        self.block_cache.slots[:] = places = np.arange(len(members)) * length
        self.rows.store(members, KernelColumns(length, (self.block.panels, None)), self.memory, places)

    def release_memory(self) -> Array:
        self.held = self.cache = None
        return self.memory


class DoubleStore(Decomposition):
    """Takes over from another store and its memory, with whole working sets in double precision."""

    route = DualRoute.DOUBLE

    def __init__(self, previous: KernelStore, size: int) -> None:
        rows = previous.rows.precise
        memory = previous.release_memory()
        # The square takes half of the memory, which leaves room for a factorisation.
        self.size = rows.padded(min(len(previous.members), size, max(_SMALLEST_SET, math.isqrt(memory.nbytes // 16))))
        memory = memory.view(np.float64) if memory.nbytes >= 8 * self.size**2 else np.empty(self.size**2)
        super().__init__(rows, previous.members, memory, previous.plan)

    def square(self, members: Array) -> Array:
        if members is not self.held:
            self.held = members
            self._square = self.rows.square(members, self.memory)
        return self._square

    def solve_block(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        cache = KernelCache.empty(self.memory, len(members))
        cache.slots[:] = np.arange(len(members)) * (self.square(members).strides[0] // 8)
        return run_smo(qp, kkt, cache, Stored(), goal, max_iter)
