"""Regression has two variables for each row, one for each edge of the tube. They share that row's kernel values.

Of such twins, only the one on the row's side of the tube has reason to move. So each round hands another store
a problem with one variable for each row. The other twin's gradient differs only by its target.
"""

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.qp import BETA, GRADIENT, KKT, QP, TARGET, kkt_of
from separatrix._solvers.dual.selection import kkt_violations
from separatrix._solvers.dual.smo import SmoProgress, inner_goal
from separatrix._solvers.dual.store import KernelStore


class TwinStore(KernelStore):
    """Variables t and t + n stand for member t of the `inner` store, which has n."""

    def __init__(self, inner: KernelStore) -> None:
        super().__init__(inner.rows, np.tile(inner.members, 2), inner.memory, inner.plan)
        self.inner = inner
        self.route = inner.route

    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        n = len(self.inner.members)
        total = SmoProgress(0, 0.0)
        is_stuck = False
        while kkt.violation >= goal and total.n_iter < max_iter:
            first, second = kkt_violations(qp, kkt).reshape(2, n)
            is_second = (second > first) | ((second == first) & (qp.table[BETA, n:] != 0))
            if is_stuck:  # With two groups, a variable and its partner may both have lost to their twins.
                is_second[:] = kkt.tops[1] - kkt.bottoms[1] > kkt.tops[0] - kkt.bottoms[0]
            chosen = np.arange(n) + n * is_second
            part = qp.take(chosen)
            loose_goal = inner_goal(goal, self.plan.twin_inner_tol, kkt)
            progress = self.inner.improve(part, kkt_of(part), loose_goal, max_iter - total.n_iter)
            total = total.plus(progress)
            if not progress.n_iter and (is_stuck or not qp.by_sign):
                break
            is_stuck = not progress.n_iter
            qp.table[BETA][chosen] = part.table[BETA]
            qp.table[GRADIENT] = qp.table[TARGET] - np.tile(part.table[TARGET] - part.table[GRADIENT], 2)
            kkt = kkt_of(qp)
        return total

    def release_memory(self) -> Array:
        return self.inner.release_memory()

    def product(self, variables: Array, weights: Array) -> Array:
        n = len(self.inner.members)
        net = np.bincount(variables % n, weights, n)
        used = np.flatnonzero(net)
        return np.tile(self.inner.product(used, net[used]), 2) if len(used) else np.zeros(2 * n)
