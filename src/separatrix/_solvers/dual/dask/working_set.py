"""The driver solves each working set as a problem of its own, whose variables are the changes of β."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.part import stacked
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.dask.shares import Change, Proposal
from separatrix._solvers.dual.gap import AS_IT_IS, StoppingRule
from separatrix._solvers.dual.local import solve_qp
from separatrix._solvers.dual.plan import DualSettings, DualShape
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, LOWER, N_FIELDS, QP, TARGET, UPPER
from separatrix._solvers.dual.workspace import open_workspace


def solve_working_set(
    proposals: Sequence[Proposal], kernel: Kernel, settings: DualSettings, may_round: bool
) -> tuple[Change, int]:
    """Reach a violation of `settings.tol`, in single precision only if it `may_round`. Also returns the steps taken."""
    X = stacked([one.X for one in proposals])
    before = np.hstack([one.table for one in proposals])
    rows = BuiltInRows(X, kernel)
    n = X.shape[0]
    plan = planning.plan_dual(DualShape(np.array([n]), rows.traits), settings)
    plan = replace(plan, may_use_single=plan.may_use_single and may_round)
    largest_cost = (before[UPPER] - before[LOWER]).max()
    workspace = open_workspace(rows, [np.arange(n)], plan, settings.cache_bytes, largest_cost, n_tasks=1)
    with workspace.open((0,)) as store:
        table = np.zeros((N_FIELDS, len(store.members)))
        table[[GRADIENT, TARGET], :n] = before[GRADIENT]
        table[[LOWER, UPPER], :n] = before[[LOWER, UPPER]] - before[BETA]
        table[DIAGONAL] = rows.diagonal.take(store.members)
        rule = StoppingRule(AS_IT_IS, settings.tol, settings.tol, settings.max_iter, False, rows.convex)
        solution = solve_qp(store, QP(table, by_sign=False), rule)

    change = solution.beta[:n]
    beta = np.where(
        change == table[LOWER, :n], before[LOWER], (before[BETA] + change).clip(before[LOWER], before[UPPER])
    )
    beta = np.where(change == table[UPPER, :n], before[UPPER], beta)
    moved = np.flatnonzero(beta != before[BETA])
    numbers = np.concatenate([one.numbers for one in proposals])
    return Change(numbers[moved], beta[moved], X[moved], (beta - before[BETA])[moved]), solution.n_iter
