"""Solves a `Task`. Each pair of classes takes the routes of the plan in turn, until one converges.

First comes the compiled batch for small problems, then the general solver, and last the Newton engine.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.batch import Batch
from separatrix._solvers.dual.gap import HARD_MARGIN, NU_MARGIN, SOFT_MARGIN, StoppingRule, largest_alpha_sum
from separatrix._solvers.dual.local import DualSolution, NoMarginError, rule_routes, solve_qp
from separatrix._solvers.dual.plan import DualPlan, DualRoute, DualSettings, Routes
from separatrix._solvers.dual.qp import QP
from separatrix._solvers.dual.store import KernelStore, precision_routes
from separatrix._solvers.dual.task import CONVERGED, N_ITER, Answers, Task
from separatrix._solvers.dual.workspace import batch_rows, open_workspace, padded_classes


class _Pair(NamedTuple):
    """The classes a < b, with the variables of a first. A store may have padded either class."""

    number: int
    a: int
    b: int
    split: int  # Where the variables of b begin.
    n_variables: int

    def signs(self) -> Array:
        return np.where(np.arange(self.n_variables) < self.split, 1.0, -1.0)


class _Problem(NamedTuple):
    """One of a pair's problems."""

    weights: Array  # Of each variable.
    C: float
    needs_proof: bool
    near: DualSolution | None  # The solution of a similar problem, to start from.


Solver = Callable[[_Pair, _Problem], DualSolution]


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
        self.classes = [task.examples[first:last] for first, last in itertools.pairwise(task.bounds.tolist())]
        first, second = pairwise.classes_of_pairs(len(self.classes))
        self.pairs = np.column_stack([np.arange(len(first)), first, second])
        # A large bound on β. The largest weight would overstate it, since few rows have that, so its root stands in.
        self.largest_cost = settings.C * task.weights.max() ** 0.5
        # Of the first problem of each pair that a batch did not solve:
        self.later_routes: dict[int, Routes] = {}
        self.coefs: dict[int, Array] = {}  # Its w, if the solver found that directly.

    def solve(self) -> Counter[Routes]:
        """Fill in `out`, and count the pairs that took each sequence of routes."""
        plan = self.plan
        batch_routes: Routes = ()
        if len(left := self._unsolved(plan.batched)):
            batch_routes = self._solve_in_batch(left)
        if len(left := self._unsolved(np.logical_not(plan.primal_only))):
            self._solve_in_stores(left)
        if plan.primal_fallback and len(left := self._unsolved(plan.primal_after_short_smo | self._has_steps_left())):
            self._solve_in_primal(left)
        return self._count_routes(batch_routes)

    def _count_routes(self, batch_routes: Routes) -> Counter[Routes]:
        counts = Counter(
            batch_routes * _of_pair(self.plan.batched, number) + routes for number, routes in self.later_routes.items()
        )
        if n_batched := len(self.pairs) - len(self.later_routes):
            counts[batch_routes + rule_routes(self._soft_rule)] = n_batched
        return counts

    def _unsolved(self, is_eligible: Array | bool) -> Array:
        return np.asarray(self.pairs[is_eligible & ~self.out.figures[..., CONVERGED].all(axis=(0, 1))])

    def _has_steps_left(self) -> Array:
        return np.asarray(self.out.figures[0, 0, :, N_ITER] < self.settings.max_iter)

    @property
    def _soft_rule(self) -> StoppingRule:
        """It is the same for every finite C."""
        return margin_rule(self.settings._replace(C=1.0), self.plan.aim, self.rows.convex, 0.0)

    # ---- The three ways to solve pairs.

    def _solve_in_batch(self, pairs: Array) -> Routes:
        plan = self.plan
        largest = np.diff(self.task.bounds)[pairs[:, 1:]].sum(axis=1).max()
        rows, rough = batch_rows(self.rows, plan, self.largest_cost, largest, is_certified=self.task.n_certified > 0)
        batch = Batch(rows, rough, self.task, self._soft_rule, plan, self.out, self.tick)
        if plan.batch_route is DualRoute.BATCH_BLOCKS:
            batch.solve_in_blocks(pairs, self.classes, self.settings.cache_bytes)
        elif plan.batch_route is DualRoute.BATCH_LAZY:
            batch.solve_lazily(pairs)
        else:
            batch.solve_in_matrix(pairs, padded_classes(rows, self.classes))
        return plan.batch_route, *precision_routes(rough)

    def _solve_in_stores(self, pairs: Array) -> None:
        groups = self._weighting_groups()
        n_tasks = len(self.pairs) * len(groups)
        cache_bytes = self.settings.cache_bytes
        workspace = open_workspace(self.rows, self.classes, self.plan, cache_bytes, self.largest_cost, n_tasks)

        def solve_in_own_store(job: tuple[list[int], Sequence[int]]) -> None:
            (number, a, b), weightings = job
            with workspace.open((a, b)) as store:
                pair = _Pair(number, a, b, len(workspace.classes[a]), len(store.members))
                self._solve_each_problem(pair, weightings, partial(self._by_smo, store))

        jobs = list(itertools.product(pairs.tolist(), groups))
        workspace.map(solve_in_own_store, jobs, len(groups[0]) * len(self.task.Cs))

    def _weighting_groups(self) -> list[Sequence[int]]:
        """Those that share a store. The folds of a single pair need not, if no kernel value is worth keeping."""
        weightings = range(len(self.task.weights))
        are_apart = len(self.pairs) == 1 and self.plan.store is DualRoute.RECOMPUTED and not self.task.n_certified
        return [[weighting] for weighting in weightings] if are_apart else [weightings]

    def _by_smo(self, store: KernelStore, pair: _Pair, problem: _Problem) -> DualSolution:
        plan = self.plan
        settings = self.settings._replace(C=problem.C)
        if _of_pair(plan.primal_after_short_smo, pair.number):
            settings = settings._replace(max_iter=min(settings.max_iter, plan.steps_before_primal))
        diagonal = store.rows.diagonal.take(store.members)
        rule = margin_rule(settings, plan.aim, self.rows.convex, np.abs(diagonal).max())
        qp = pose_pair(pair.signs(), problem.weights, diagonal, problem.C, by_sign=settings.nu is not None)
        near = problem.near and problem.near.qp
        return solve_qp(store, qp, rule._replace(certify=problem.needs_proof), settings.nu, near)

    def _solve_in_primal(self, pairs: Array) -> None:
        all_rows = self.rows.linear_storage()

        def solve_in_own_rows(job: list[int]) -> None:
            number, a, b = job
            members = np.concatenate([self.classes[a], self.classes[b]])
            pair = _Pair(number, a, b, len(self.classes[a]), len(members))
            weightings = range(len(self.task.weights))
            self._solve_each_problem(pair, weightings, partial(self._by_newton_engine, all_rows.take(members)))

        self.rows.map(solve_in_own_rows, pairs.tolist(), math.inf)

    def _by_newton_engine(self, storage: Storage, pair: _Pair, problem: _Problem) -> DualSolution:
        from separatrix._solvers.dual.primal import solve_primal  # The Newton engine is slow to import.

        rule = self._soft_rule._replace(certify=problem.needs_proof)
        return solve_primal(storage, pair.signs(), problem.weights, problem.C, rule, problem.near)

    # ---- A pair's problems, whichever way they are solved.

    def _solve_each_problem(self, pair: _Pair, weightings: Sequence[int], solve: Solver) -> None:
        """A plain fit has one. Otherwise each starts from that of the last C, or from the certified one."""
        task = self.task
        certified = None
        for weighting in weightings:
            weights = np.zeros(pair.n_variables)
            for _, variables, places in self._sides(pair):
                weights[places] = task.weights[weighting, variables]
            needs_proof = weighting < task.n_certified
            solution = certified
            for k in np.flatnonzero(self.out.figures[weighting, :, pair.number, CONVERGED] == 0).tolist():
                solution = self._solve_or_constant(solve, pair, _Problem(weights, task.Cs[k], needs_proof, solution))
                self._write(pair, solution, weighting, k)
            certified = solution if needs_proof else certified

    def _sides(self, pair: _Pair) -> list[tuple[int, slice, slice]]:
        """For each class: its line in `Answers`, its variables in the task, and their places in the pair."""
        _, a, b, split, _ = pair
        bounds = self.task.bounds
        return [
            (b - 1, slice(bounds[a], bounds[a + 1]), slice(0, len(self.classes[a]))),
            (a, slice(bounds[b], bounds[b + 1]), slice(split, split + len(self.classes[b]))),
        ]

    def _solve_or_constant(self, solve: Solver, pair: _Pair, problem: _Problem) -> DualSolution:
        """A fold that lacks a class, or leaves no margin, gives the same value to every row."""
        has_first = problem.weights[: pair.split].any()
        has_second = problem.weights[pair.split :].any()
        try:
            if has_first and has_second:
                return solve(pair, problem)
        except NoMarginError:
            if problem.needs_proof:
                nu = self.settings.nu
                raise ValueError(f"With nu={nu} the classes overlap too much to leave any margin. Raise nu.") from None
        return DualSolution.constant(float(has_first) - float(has_second), pair.n_variables)

    def _write(self, pair: _Pair, solution: DualSolution, weighting: int, k: int) -> None:
        out = self.out
        for line, variables, places in self._sides(pair):
            if weighting < len(out.beta):
                out.beta[weighting, k, line, variables] = solution.beta[places]
            if len(out.values):
                values = out.values[min(weighting, len(out.values) - 1), k, line, variables]
                np.copyto(values, solution.values[places], where=self.task.wants_value[weighting, variables])
        out.figures[weighting, k, pair.number] = solution.figures()
        if weighting == k == 0:
            self.later_routes[pair.number] = self.later_routes.get(pair.number, ()) + solution.routes
            if solution.w is not None:
                self.coefs[pair.number] = solution.w
        self.tick(int(solution.certificate.converged))


def _of_pair(choice: Array | bool, number: int) -> bool:
    """A plan gives one answer, or one for each pair."""
    return bool(choice[number] if isinstance(choice, np.ndarray) else choice)
