"""Passes of the online loop, and when to stop them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.online import loop
from separatrix._rows.online.criteria import AllAtOnce, Criterion
from separatrix._rows.online.loop import Labels, Rule, State
from separatrix._rows.online.storage import step_storage
from separatrix._rows.order import shuffle
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import MAX_CHUNK_NANOSECONDS, Chunk, Chunking, check_cancelled, parallel_map
from separatrix._runtime.progress import report


class NotFiniteError(ValueError):
    """Either X is not finite, or the steps overflowed."""


class Weights(NamedTuple):
    """A line of coefficients and an intercept for each score: the latest, and their averages over time."""

    coef: Array
    intercepts: Array
    mean_coef: Array
    mean_intercepts: Array


class Outcome(NamedTuple):
    weights: Weights
    n_passes: int
    n_mistakes: int
    converged: bool


@dataclass(frozen=True)
class Plan:
    criterion: Criterion
    rule: Rule
    rows: Array  # Those to learn from, in their first order.
    held_out: Array | None  # Those whose errors decide when to stop. Otherwise the objective does.
    seed: int | None  # None keeps the order.
    max_passes: int
    tol: float | None
    patience: int
    adaptive: bool  # Whether a stall divides the rate by 5, until that is negligible.


class Learner:
    """Some of the scores on their way through the rows. Where they are independent, each may finish alone."""

    def __init__(
        self, X: Matrix, storage: Any, y: Labels, plan: Plan, result: Weights, time: float, first: int
    ) -> None:
        """`result` holds the weights to start from, and receives those that `keep` is given."""
        self.storage, self.y, self.plan, self.result = storage, y, plan, result
        self.rule, self.seed, self.order = plan.rule, plan.seed, plan.rows.copy()
        self.count = count = len(result.coef)
        self.row_cost = 10 + X.size / X.shape[0] * (1 + count / 8) * (3 if plan.rule.l1 else 1) / 4
        table, averages = storage.blank(count), plan.rule.average_from < math.inf
        sums, paid = (storage.blank(count) if used else table for used in (averages, plan.rule.l1))
        n_averaged = max(0.0, time - plan.rule.average_from)
        reach = np.sqrt(np.einsum("kj,kj->k", result.coef, result.coef))
        if reach.any():
            storage.as_lines(table, count)[:] = result.coef
        if n_averaged:
            storage.as_lines(sums, count)[:] = result.mean_coef * n_averaged
        intercepts = result.intercepts.copy(), result.mean_intercepts * n_averaged
        self.state = State(first, count, table, sums, paid, *intercepts, reach, np.array([time, 1.0, 0.0, 0.0]))

    def learn(self) -> Array:
        """Make one pass, and return its tally."""
        if self.seed is not None:
            self.seed = shuffle(self.order, self.seed)
        tallies, size = loop.blank_tallies(1, self.count), max(1, int(MAX_CHUNK_NANOSECONDS / 4 / self.row_cost))
        arguments = self.storage, self.y, self.order, self.plan.criterion, self.rule, self.state, tallies
        squares = 0.0
        for start in range(0, len(self.order), size):
            check_cancelled()
            squares += loop.run_rows(Chunk(0, start, min(start + size, len(self.order))), *arguments)
        tally = tallies[0, :, : self.count]
        if self.rule.l1:
            loop.pay_all(self.state)
        if not math.isfinite(squares + sum(tally[loop.LOSS].tolist()) + sum(self.state.reach.tolist())):
            raise NotFiniteError(
                "The steps overflowed. Scale the columns, for example with StandardScaler, or lower the learning rate."
            )
        return tally

    def missed_weight(self, rows: Array) -> Array:
        """The weight of the rows that each score now gets wrong."""
        # The chunks depend on the rows alone, so that dense and sparse input round alike.
        chunking, rule = (
            Chunking.of(len(rows), 15.0 * len(rows) * self.count**0.5, most=16),
            self.rule._replace(rate=0.0),
        )
        tallies = loop.blank_tallies(chunking.n_chunks, self.count)
        chunking.run(loop.run_rows, self.storage, self.y, rows, self.plan.criterion, rule, self.state, tallies)
        return np.add.reduce(tallies[:, loop.MISSED_WEIGHT, : self.count])

    def penalty(self) -> Any:
        if not (self.rule.l1 or self.rule.l2):
            return 0.0
        lines, scale = self.storage.as_lines(self.state.table, self.count), self.state.clock[loop.SCALE]
        penalty = 0.5 * self.rule.l2 * scale**2 * np.einsum("kj,kj->k", lines, lines)
        if self.rule.l1:
            penalty += self.rule.l1 * scale * np.abs(lines).sum(axis=1)
        return penalty.sum() if isinstance(self.plan.criterion, AllAtOnce) else penalty

    def keep(self, chosen: Array) -> None:
        """Make the present weights of the chosen scores their result."""
        if not chosen.any():
            return
        state, result = self.state, self.result
        scores: Any = slice(None) if chosen.all() else chosen
        lines = self.storage.as_lines(state.table, self.count)[scores]
        result.coef[scores], result.intercepts[scores] = lines, state.intercepts[scores]
        if state.clock[loop.SCALE] != 1:
            result.coef[scores] *= state.clock[loop.SCALE]
        if (n_averaged := state.clock[loop.TIME] - self.rule.average_from) > 0:
            sums = self.storage.as_lines(state.sums, self.count)[scores] + state.clock[loop.SCALE_SUM] * lines
            result.mean_coef[scores] = sums / n_averaged
            result.mean_intercepts[scores] = state.intercept_sums[scores] / n_averaged
        elif self.rule.average_from < math.inf:
            result.mean_coef[scores], result.mean_intercepts[scores] = result.coef[scores], result.intercepts[scores]


Driver = Callable[[Learner], tuple[int, int, bool]]  # Returns the passes, the mistakes and whether it converged.


def fit_online(X: Matrix, y: Labels, plan: Plan, start: Weights, time: float, drive: Driver) -> Outcome:
    """Learn from the weights `start`, which it overwrites, and from step number `time`."""
    storage, n_scores = step_storage(X), len(start.coef)
    if isinstance(plan.criterion, AllAtOnce):
        n_groups = 1
    else:
        n_groups = n_scores if plan.adaptive else storage.n_groups(n_scores) if X.size > 20_000 else 1

    def run(group: int) -> tuple[int, int, bool]:
        part = slice(n_scores * group // n_groups, n_scores * (group + 1) // n_groups)
        first = 1 if n_scores == 1 else part.start
        return drive(Learner(X, storage, y, plan, Weights(*(array[part] for array in start)), time, first))

    passes, mistakes, converged = zip(*parallel_map(run, range(n_groups)), strict=True)
    return Outcome(start, max(passes), sum(mistakes), all(converged))


def one_pass(learner: Learner) -> tuple[int, int, bool]:
    mistakes = int(learner.learn()[loop.MISTAKES].sum())
    learner.keep(np.ones(learner.count, bool))
    return 1, mistakes, mistakes == 0


def until_separated(learner: Learner) -> tuple[int, int, bool]:
    """Stop after a pass with no mistake. Failing that, keep the weights that ended a pass with the fewest."""
    plan, mistakes = learner.plan, 0
    active, least = np.ones(learner.count, bool), np.full(learner.count, np.inf)
    for n_passes in range(1, plan.max_passes + 1):
        report("passes", done=n_passes - 1, total=plan.max_passes)
        made = learner.learn()[loop.MISTAKES] * active
        missed = learner.missed_weight(plan.rows)
        mistakes += int(made.sum())
        learner.keep(active & (missed <= least))
        np.minimum(least, missed, out=least)
        active &= made + missed > 0
        if not active.any():
            break
    return n_passes, mistakes, not least.any()


def until_stalled(learner: Learner) -> tuple[int, int, bool]:
    """Stop each score once `patience` passes in a row have not bettered its best by `tol`."""
    plan, mistakes = learner.plan, 0
    active, best, stalls = np.ones(learner.count, bool), np.full(learner.count, np.inf), np.zeros(learner.count)
    for n_passes in range(1, plan.max_passes + 1):
        report("passes", done=n_passes - 1, total=plan.max_passes)
        tally = learner.learn()
        mistakes += int(tally[loop.MISTAKES] @ active)
        if plan.tol is None:
            continue
        if plan.held_out is None:
            badness = tally[loop.LOSS] / len(plan.rows) + learner.penalty()
        else:
            badness = learner.missed_weight(plan.held_out) / learner.y.weights.take(plan.held_out, mode="clip").sum()
        stalls, best = (stalls + 1) * (badness > best - plan.tol), np.minimum(best, badness)
        stalled = active & (stalls >= plan.patience)
        if plan.adaptive and stalled.any() and learner.rule.rate > 1e-6:
            learner.rule, stalls = learner.rule._replace(rate=learner.rule.rate / 5), 0 * stalls
            continue
        learner.keep(stalled)
        active &= ~stalled
        if not active.any():
            break
    learner.keep(active)
    return n_passes, mistakes, not active.any()
