"""Solves a `Task`. Each pair of classes takes the routes of the plan in turn, until one converges.

First comes the compiled batch for small problems, then the general solver, and last the Newton engine.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.batch import Batch
from separatrix._solvers.dual.gap import HARD_MARGIN, NU_MARGIN, SOFT_MARGIN, StoppingRule, largest_alpha_sum
from separatrix._solvers.dual.local import DualSolution, NoMarginError, solve_qp
from separatrix._solvers.dual.plan import BatchSource, DualPlan, DualRoute, DualSettings
from separatrix._solvers.dual.qp import QP
from separatrix._solvers.dual.store import Workspace
from separatrix._solvers.dual.task import CONVERGED, N_ITER, Answers, Task
from separatrix._solvers.dual.workspace import open_workspace, padded_classes, working_rows

# It takes each variable's weight, C, a rule, and perhaps the solution of a similar problem.
Solver = Callable[[Array, float, StoppingRule, DualSolution | None], DualSolution]


def margin_rule(settings: DualSettings, aim: float, is_convex: bool, largest_diagonal: float) -> StoppingRule:
    """For a certified classifier."""
    if math.isinf(settings.C):
        largest_dual = largest_alpha_sum(largest_diagonal) / 2
        return StoppingRule(HARD_MARGIN, settings.tol, aim, settings.max_iter, True, is_convex, 0.0, largest_dual)
    return StoppingRule(
        NU_MARGIN if settings.nu else SOFT_MARGIN, settings.tol, aim, settings.max_iter, True, is_convex
    )


def pose_pair(signs: Array, weights: Array, diagonal: Array, C: float, by_sign: bool) -> QP:
    """With β = sign × α, the problem is 0 ≤ α ≤ C × weight, and the target is the sign."""
    # No α of a hard margin that can be resolved reaches the bound that stands in for infinity.
    costs = (weights > 0) * largest_alpha_sum(np.abs(diagonal).max()) if math.isinf(C) else C * weights
    return QP.at_zero(signs, signs * costs, diagonal, by_sign)


class PairSolver:
    """`tick` hears how many more problems are solved."""

    def __init__(
        self,
        rows: KernelRows,
        task: Task,
        settings: DualSettings,
        plan: DualPlan,
        out: Answers,
        tick: Callable[[int], None],
    ) -> None:
        self.rows = rows
        self.task = task
        self.settings = settings
        self.plan = plan
        self.out = out
        self.tick = tick
        bounds = task.bounds.tolist()
        self.classes = [task.examples[first:last] for first, last in itertools.pairwise(bounds)]
        first, second = pairwise.classes_of_pairs(len(self.classes))
        self.pairs = np.column_stack([np.arange(len(first)), first, second])
        self.largest_cost = settings.C * task.weights.max() ** 0.5  # Few rows have the largest weight.
        # Of the first problem of each pair that was not solved in a batch:
        self.routes: dict[int, tuple[DualRoute, ...]] = {}
        self.coefs: dict[int, Array] = {}  # Its w, if the solver found that directly.

    def solve(self) -> Counter[tuple[DualRoute, ...]]:
        """Fill in `out`, and count the pairs that took each sequence of routes."""
        plan = self.plan
        if len(batched := self._unsolved(plan.batched)):
            self._solve_in_batch(batched)
        if len(left := self._unsolved(np.logical_not(plan.primal_first))):
            self._solve_in_stores(left)
        if plan.primal_fallback and len(left := self._unsolved(plan.primal_soon | self._has_steps_left())):
            self._solve_in_primal(left)
        n_batched = len(self.pairs) - len(self.routes)
        return Counter(self.routes.values()) + Counter({(DualRoute.BATCH,): n_batched})

    def _unsolved(self, is_eligible: Array | bool) -> Array:
        return np.asarray(self.pairs[is_eligible & ~self.out.figures[..., CONVERGED].all(axis=(0, 1))])

    def _has_steps_left(self) -> Array:
        return np.asarray(self.out.figures[0, 0, :, N_ITER] < self.settings.max_iter)

    def _rule(self, C: float, largest_diagonal: float = 0.0) -> StoppingRule:
        return margin_rule(self.settings._replace(C=C), self.plan.aim, self.rows.convex, largest_diagonal)

    @cached_property
    def _workspace(self) -> Workspace:
        n_tasks = len(self.pairs) * len(self._weighting_groups)
        return open_workspace(self.rows, self.classes, self.plan, self.settings.cache_bytes, self.largest_cost, n_tasks)

    @cached_property
    def _weighting_groups(self) -> list[Sequence[int]]:
        """Those that share a store. The folds of a single pair need not, if no kernel value is worth keeping."""
        weightings = range(len(self.task.weights))
        are_apart = len(self.pairs) == 1 and self.plan.store is DualRoute.RECOMPUTED and not self.task.n_certified
        return [[weighting] for weighting in weightings] if are_apart else [weightings]

    def _solve_in_batch(self, pairs: Array) -> None:
        """A certificate needs double precision, except in blocks whose values can be corrected."""
        plan = self.plan
        rows = rough = self.rows
        in_blocks = plan.batch_source is BatchSource.BLOCKS
        largest = np.diff(self.task.bounds)[pairs[:, 1:]].sum(axis=1).max() if in_blocks else math.inf
        if not self.task.n_certified:
            rows = rough = working_rows(rows, plan, self.largest_cost, largest)
        elif in_blocks and plan.rough_blocks:
            rough = working_rows(rows, plan, self.largest_cost, largest)
        batch = Batch(rows, rough, self.task, self._rule(C=1.0), plan, self.out, self.tick)
        if in_blocks:
            batch.solve_in_blocks(pairs, self.classes, self.settings.cache_bytes)
        elif plan.batch_source is BatchSource.LAZY:
            batch.solve_lazily(pairs)
        else:
            batch.solve_in_matrix(pairs, padded_classes(rows, self.classes))

    def _solve_in_stores(self, pairs: Array) -> None:
        workspace = self._workspace
        nu = self.settings.nu
        primal_soon = np.broadcast_to(self.plan.primal_soon, len(self.pairs))

        def solve_job(job: tuple[list[int], Sequence[int]]) -> None:
            (number, a, b), weightings = job
            with workspace.open((a, b)) as store:
                split = len(workspace.classes[a])
                diagonal = store.rows.diagonal.take(store.members)
                signs = np.where(np.arange(len(diagonal)) < split, 1.0, -1.0)

                def solve(weights: Array, C: float, rule: StoppingRule, near: DualSolution | None) -> DualSolution:
                    if math.isinf(C):
                        rule = self._rule(C, np.abs(diagonal).max())._replace(aim=rule.aim, certify=rule.certify)
                    if primal_soon[number]:
                        rule = rule._replace(max_iter=min(rule.max_iter, self.plan.steps_before_primal))
                    qp = pose_pair(signs, weights, diagonal, C, by_sign=nu is not None)
                    return solve_qp(store, qp, rule, nu, near and near.qp)

                self._follow_paths(solve, (number, a, b), weightings, split, len(signs))

        jobs = list(itertools.product(pairs.tolist(), self._weighting_groups))
        workspace.map(solve_job, jobs, len(self._weighting_groups[0]) * len(self.task.Cs))

    def _solve_in_primal(self, pairs: Array) -> None:
        from separatrix._solvers.dual.primal import solve_primal  # The Newton engine is slow to import.

        all_rows = self.rows.linear_storage()

        def solve_pair(pair: list[int]) -> None:
            number, a, b = pair
            split = len(self.classes[a])
            storage = all_rows.take(np.concatenate([self.classes[a], self.classes[b]]))
            signs = np.repeat([1.0, -1.0], [split, len(self.classes[b])])

            def solve(weights: Array, C: float, rule: StoppingRule, near: DualSolution | None) -> DualSolution:
                return solve_primal(storage, signs, weights, C, rule, near)

            self._follow_paths(solve, (number, a, b), range(len(self.task.weights)), split, len(signs))

        self.rows.map(solve_pair, pairs.tolist(), math.inf)

    def _follow_paths(
        self, solve: Solver, pair: tuple[int, int, int], weightings: Sequence[int], split: int, n_variables: int
    ) -> None:
        """Solve what is left of a pair's problems. Each starts from that of the last C, or from the certified one."""
        task = self.task
        (number, a, b) = pair
        # For each class: its line in `Answers`, its variables in the task, and their places in the padded pair.
        sides = [
            (b - 1, slice(task.bounds[a], task.bounds[a + 1]), slice(0, len(self.classes[a]))),
            (a, slice(task.bounds[b], task.bounds[b + 1]), slice(split, split + len(self.classes[b]))),
        ]
        certified = None
        for weighting in weightings:
            weights = np.zeros(n_variables)
            for _, variables, places in sides:
                weights[places] = task.weights[weighting, variables]
            rule = self._rule(C=1.0)
            if weighting >= task.n_certified:
                rule = rule._replace(certify=False)
            solution = certified
            for k in np.flatnonzero(self.out.figures[weighting, :, number, CONVERGED] == 0).tolist():
                solution = self._attempt(solve, weights, split, task.Cs[k], rule, solution)
                self._write(solution, weighting, k, number, sides)
            certified = solution if rule.certify else certified

    def _attempt(
        self, solve: Solver, weights: Array, split: int, C: float, rule: StoppingRule, near: DualSolution | None
    ) -> DualSolution:
        """A fold that lacks a class, or leaves no margin, gives the same value to every row."""
        has_first = weights[:split].any()
        has_second = weights[split:].any()
        try:
            if has_first and has_second:
                return solve(weights, C, rule, near)
        except NoMarginError:
            if rule.certify:
                nu = self.settings.nu
                raise ValueError(f"With nu={nu} the classes overlap too much to leave any margin. Raise nu.") from None
        return DualSolution.constant(float(has_first) - float(has_second), len(weights))

    def _write(
        self, solution: DualSolution, weighting: int, k: int, number: int, sides: list[tuple[int, slice, slice]]
    ) -> None:
        out = self.out
        for line, variables, places in sides:
            if weighting < len(out.beta):
                out.beta[weighting, k, line, variables] = solution.beta[places]
            if len(out.values):
                values = out.values[min(weighting, len(out.values) - 1), k, line, variables]
                np.copyto(values, solution.values[places], where=self.task.wants_value[weighting, variables])
        out.figures[weighting, k, number] = solution.figures()
        if weighting == k == 0:
            self.routes[number] = self.routes.get(number, ()) + solution.routes
            if solution.w is not None:
                self.coefs[number] = solution.w
        self.tick(int(solution.certificate.converged))
