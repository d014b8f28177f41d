"""Passes of the online loop over the rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.online.storage import StepStorage
from separatrix._rows.order import shuffle
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import Chunk, Chunking, pieces
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.online import loop
from separatrix._solvers.online.criteria import AllAtOnce, Criterion
from separatrix._solvers.online.loop import Labels, OnlineState, StepRule

_STEP_WORK = 5e7  # Multiplications between two checks for Ctrl-C.
_ROW_NANOSECONDS = 15.0  # To judge a row on one score. Several share most of the work.
_MOST_CHUNKS = 16


class Weights(NamedTuple):
    """A line of coefficients and an intercept for each score: the latest, and their averages over time."""

    coef: Array
    intercepts: Array
    mean_coef: Array
    mean_intercepts: Array


@dataclass(frozen=True)
class OnlinePlan:
    criterion: Criterion
    rule: StepRule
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
        self, X: Matrix, storage: StepStorage, y: Labels, plan: OnlinePlan, result: Weights, time: float, first: int
    ) -> None:
        """`result` holds the weights to start from, and receives those that `keep` is given."""
        self.X = X
        self.storage = storage
        self.y = y
        self.plan = plan
        self.result = result
        self.rule = plan.rule
        self.seed = plan.seed
        self.order = plan.rows.copy()
        self.count = count = len(result.coef)
        table = storage.blank(count)
        # A table that the rule never touches needs no memory of its own.
        sums = storage.blank(count) if plan.rule.average_from < math.inf else table
        paid = storage.blank(count) if plan.rule.l1 else table
        n_averaged = max(0.0, time - plan.rule.average_from)
        norms = np.sqrt(np.einsum("kj,kj->k", result.coef, result.coef))
        if norms.any():
            storage.as_lines(table, count)[:] = result.coef
        if n_averaged:
            storage.as_lines(sums, count)[:] = result.mean_coef * n_averaged
        intercepts = result.intercepts.copy(), result.mean_intercepts * n_averaged
        self.state = OnlineState(first, count, table, sums, paid, *intercepts, norms, np.array([time, 1.0, 0.0, 0.0]))

    def learn(self) -> Array:
        """Make one pass, and return its tally."""
        if self.seed is not None:
            self.seed = shuffle(self.order, self.seed)
        tallies = loop.blank_tallies(1, self.count)
        size = max(1, int(_STEP_WORK * self.X.shape[0] / (max(self.X.size, 1) * self.count)))
        arguments = self.storage, self.y, self.order, self.plan.criterion, self.rule, self.state, tallies
        squares = 0.0
        for start, stop in pieces(0, len(self.order), size):
            squares += loop.run_rows(Chunk(0, start, stop), *arguments)
        tally = tallies[0, :, : self.count]
        if self.rule.l1:
            loop.pay_all(self.state)
        if not math.isfinite(squares + sum(tally[loop.LOSS].tolist()) + sum(self.state.norm_bounds.tolist())):
            raise NotFiniteError
        return tally

    def error_rate(self, rows: Array) -> Array:
        """The share of the rows, by weight, that each score now gets wrong."""
        # The chunks depend on the rows alone, so that dense and sparse input round alike.
        chunking = Chunking.of(len(rows), _ROW_NANOSECONDS * len(rows) * self.count**0.5, most=_MOST_CHUNKS)
        tallies = loop.blank_tallies(chunking.n_chunks, self.count)
        rule = self.rule._replace(rate=0.0)
        chunking.run(loop.run_rows, self.storage, self.y, rows, self.plan.criterion, rule, self.state, tallies)
        weights = self.y.weights
        total = weights[0] * len(rows) if len(weights) == 1 else weights[rows].sum()
        return np.add.reduce(tallies[:, loop.MISSED_WEIGHT, : self.count]) / total

    def penalty(self) -> Array | float:
        if not (self.rule.l1 or self.rule.l2):
            return 0.0
        lines = self.storage.as_lines(self.state.table, self.count)
        scale = self.state.clock[loop.SCALE]
        penalty = 0.5 * self.rule.l2 * scale**2 * np.einsum("kj,kj->k", lines, lines)
        if self.rule.l1:
            penalty += self.rule.l1 * scale * np.abs(lines).sum(axis=1)
        return penalty.sum() if isinstance(self.plan.criterion, AllAtOnce) else penalty

    def keep(self, chosen: Array) -> None:
        """Make the present weights of the chosen scores their result."""
        if not chosen.any():
            return
        state = self.state
        result = self.result
        scores: Any = slice(None) if chosen.all() else chosen
        lines = self.storage.as_lines(state.table, self.count)[scores]
        result.coef[scores] = lines
        result.intercepts[scores] = state.intercepts[scores]
        if state.clock[loop.SCALE] != 1:
            result.coef[scores] *= state.clock[loop.SCALE]
        if (n_averaged := state.clock[loop.TIME] - self.rule.average_from) > 0:
            sums = self.storage.as_lines(state.sums, self.count)[scores] + state.clock[loop.SCALE_SUM] * lines
            result.mean_coef[scores] = sums / n_averaged
            result.mean_intercepts[scores] = state.intercept_sums[scores] / n_averaged
        elif self.rule.average_from < math.inf:
            result.mean_coef[scores] = result.coef[scores]
            result.mean_intercepts[scores] = result.intercepts[scores]
