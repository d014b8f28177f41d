"""The machines that have no classes: support vector regression, and the one-class SVM."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.gap import AS_IT_IS, StoppingRule
from separatrix._solvers.dual.local import DualSolution, solve_qp
from separatrix._solvers.dual.one_vs_one import Machines, gather
from separatrix._solvers.dual.plan import DualPlan, DualSettings, DualShape
from separatrix._solvers.dual.qp import LOWER, QP, UPPER, make_feasible
from separatrix._solvers.dual.task import Variables
from separatrix._solvers.dual.twins import TwinStore
from separatrix._solvers.dual.workspace import open_workspace

# As in LIBSVM, `tol` bounds the violation in the units of the decision values. Beyond this size of theirs that
# would ask for more digits than there are, so it is measured in larger units.
_LARGEST_VALUE = 1e6
# The one-class objective is zero where the rows surround the origin of feature space. Its gap is then relative
# to this share of Σβ times the largest kernel value.
_LEAST_OBJECTIVE = 1e-6
# Rows that lie exactly on the boundary are inliers. Moving it by this share keeps rounding error from deciding that.
_INLIER_SLACK = 1e-12


class _Problem(NamedTuple):
    """A QP in `unit`s: its β and its decision values are the model's divided by that."""

    targets: Array  # A line for each twin, and a column for each variable of the training set.
    bounds: Array  # Likewise.
    unit: float
    least_objective: float = 0.0


def fit_regression(rows: KernelRows, y: Array, weights: Array, epsilon: float, settings: DualSettings) -> Machines:
    """Minimise ‖w‖² / 2 + C Σ weight × max(0, |y - f| - ε). With a ν, ε is found too, and costs C ν Σ weight.

    Each row has a positive variable with the target y - ε, and a negative one with y + ε.
    """
    training = _merging_equal_rows(rows, y, weights)
    targets = y[training.examples]
    centre = float(np.median(targets))
    if not np.ptp(targets):  # The tube then has no width, and a ν-machine could not close a gap relative to zero.
        settings = settings._replace(nu=None)
    merged = training.merged(weights)
    shape = DualShape(np.diff(training.bounds), rows.traits, settings.C * merged.max() * float(rows.diagonal.max()))
    plan = planning.plan_dual(shape, settings)
    if plan.primal_only:
        from separatrix._solvers.dual.primal import solve_primal_regression  # The Newton engine is slow to import.

        storage = rows.linear_storage().take(training.examples)
        solution = solve_primal_regression(storage, targets - centre, merged, epsilon, settings)
    else:
        spread = float(np.abs(targets - centre).max()) or 1.0
        unit = _power_of_two(spread if spread < 1 else max(1.0, spread / _LARGEST_VALUE))
        sides = np.array([[1.0], [-1.0]])
        problem = _Problem((targets - centre - sides * epsilon) / unit, sides * settings.C * merged / unit, unit)
        solution = _solve(rows, training, problem, settings, plan)
    return _machine(rows, training, weights, solution._replace(intercept=solution.intercept + centre), settings.C)


def fit_one_class(rows: KernelRows, weights: Array, settings: DualSettings) -> Machines:
    """Minimise ‖w‖² / 2 + ν b Σ weight + Σ weight × max(0, -f), as Schölkopf et al. (2001) do, scaled as in LIBSVM.

    Each row has a positive variable with the target 0, and they sum to ν times the total weight.
    """
    assert settings.nu is not None
    training = Variables.of(rows, np.zeros(len(weights), np.intp), weights)
    mass = settings.nu * weights.sum()
    largest_value = np.abs(rows.diagonal[training.examples]).max()
    largest_sum = mass * largest_value or 1.0
    unit = _power_of_two(largest_sum if largest_sum < 1 else max(1.0, largest_sum / _LARGEST_VALUE))
    bounds = training.merged(weights)[None] / unit
    problem = _Problem(np.zeros_like(bounds), bounds, unit, _LEAST_OBJECTIVE * mass * largest_value / unit**2)
    plan = planning.plan_dual(DualShape(np.diff(training.bounds), rows.traits), settings)
    solution = _solve(rows, training, problem, settings, plan)
    intercept = solution.intercept + _INLIER_SLACK * mass * largest_value
    return _machine(rows, training, weights, solution._replace(intercept=intercept), settings.C)


def _power_of_two(number: float) -> float:
    """Scaling by one rounds nothing."""
    return float(2.0 ** math.floor(math.log2(number)))


def _merging_equal_rows(rows: KernelRows, y: Array, weights: Array) -> Variables:
    """Only rows with the same target can be one variable."""
    weighted = np.flatnonzero(weights)
    _, groups = rows.distinct(weighted, np.zeros(len(y), np.intp))
    order = np.lexsort((y[weighted], groups)) if groups.max() + 1 < len(groups) else np.argsort(groups)
    sorted_y = y[weighted[order]]
    is_new = np.append(True, (np.diff(groups[order]) != 0) | (sorted_y[1:] != sorted_y[:-1]))
    variable_of = np.empty(len(order), np.intp)
    variable_of[order] = is_new.cumsum() - 1
    examples = weighted[order[is_new]]
    return Variables(np.zeros(len(y), np.intp), weighted, variable_of, examples, np.array([0, len(examples)]))


def _one_twin_of_each_row(qp: QP, nu: float) -> QP:
    """A start for the ν-machine. Were both twins of a row in use, only one at a time could move."""
    table = qp.table.copy()
    n = table.shape[1] // 2
    table[UPPER, 1:n:2] = table[LOWER, n::2] = 0
    make_feasible(table, nu)
    return QP(table, qp.by_sign)


def _solve(
    rows: KernelRows, training: Variables, problem: _Problem, settings: DualSettings, plan: DualPlan
) -> DualSolution:
    """The solution has one β for each row, in the model's own units."""
    n_twins, n = problem.targets.shape
    largest_cost = np.abs(problem.bounds).max() ** 0.5 * (settings.C / problem.unit) ** 0.5  # Few have the largest.
    workspace = open_workspace(rows, [training.examples], plan, settings.cache_bytes, largest_cost, n_tasks=1)
    rule = StoppingRule(AS_IT_IS, settings.tol, plan.aim, settings.max_iter, True, rows.convex, problem.least_objective)
    with workspace.open((0,)) as store:
        targets, bounds = np.zeros((2, n_twins, len(store.members)))  # The store may have padded its members.
        targets[:, :n] = problem.targets
        bounds[:, :n] = problem.bounds
        store = TwinStore(store) if n_twins == 2 else store
        by_sign = n_twins == 2 and settings.nu is not None
        qp = QP.at_zero(targets.ravel(), bounds.ravel(), store.rows.diagonal.take(store.members), by_sign)
        if by_sign and settings.nu:  # Each row's bounds count twice.
            solution = solve_qp(store, qp, rule, settings.nu / 2, near=_one_twin_of_each_row(qp, settings.nu))
        else:
            solution = solve_qp(store, qp, rule, settings.nu)

    unit = problem.unit
    proof = solution.certificate
    beta = solution.beta.reshape(n_twins, -1)[:, :n].sum(axis=0) * unit
    certificate = replace(proof, primal=proof.primal * unit * unit, dual=proof.dual * unit * unit)
    return solution._replace(
        beta=beta, intercept=solution.intercept * unit, norm=solution.norm * unit, certificate=certificate
    )


def _machine(rows: KernelRows, training: Variables, weights: Array, solution: DualSolution, C: float) -> Machines:
    machines = gather(
        training, weights, solution.beta[None], np.array([solution.figures()]), C, Counter([solution.routes])
    )
    if not (isinstance(rows, MeasuredRows) and rows.kernel.is_linear):
        return machines
    known = {} if solution.w is None else {0: solution.w}
    coef, offsets = rows.linear_functions(machines.support, sp.csr_array(machines.dual_coef * (not known)), known)
    return machines._replace(coef=coef, intercepts=machines.intercepts + offsets)
