"""When the online models stop. Each rule takes the learners that share out a model's scores."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import parallel_map
from separatrix._runtime.progress import report
from separatrix._solvers.errors import InseparableError
from separatrix._solvers.online import loop
from separatrix._solvers.online.learner import Learner
from separatrix._solvers.online.overlap import search_for_overlap

_RATE_DIVISOR = 5  # The "adaptive" schedule's, as in scikit-learn.
_LEAST_RATE = 1e-6
# The search for an overlap may make so many multiplications for each that the passes made, and some to begin with.
_SEARCH_SHARE = 2.0
_FREE_SEARCH = 5e6
_ROW_OVERHEAD = 100  # What a step costs beside its products, in multiplications.
_SAMPLE_ROWS = 64


class Passes(NamedTuple):
    """How the passes over the rows ended."""

    n_passes: int
    n_mistakes: int
    converged: bool
    is_inseparable: bool = False

    @classmethod
    def of_all(cls, parts: Sequence["Passes"]) -> "Passes":
        passes, mistakes, converged, inseparable = zip(*parts, strict=True)
        return cls(max(passes), sum(mistakes), all(converged), any(inseparable))


StoppingRule = Callable[[Sequence[Learner]], Passes]


def one_pass(learners: Sequence[Learner]) -> Passes:
    def run(learner: Learner) -> Passes:
        mistakes = int(learner.learn()[loop.MISTAKES].sum())
        learner.keep(np.ones(learner.count, bool))
        return Passes(1, mistakes, mistakes == 0)

    return Passes.of_all(parallel_map(run, learners))


def until_stalled(learners: Sequence[Learner]) -> Passes:
    """Stop each score once `patience` passes in a row have not bettered its best by `tol`."""
    return Passes.of_all(parallel_map(_until_stalled, learners))


def _until_stalled(learner: Learner) -> Passes:
    plan = learner.plan
    mistakes = 0
    active = np.ones(learner.count, bool)
    best = np.full(learner.count, np.inf)
    stalls = np.zeros(learner.count)
    for n_passes in range(1, plan.max_passes + 1):
        report("passes", done=n_passes - 1, total=plan.max_passes)
        tally = learner.learn()
        mistakes += int(tally[loop.MISTAKES] @ active)
        if plan.tol is None:
            continue
        if plan.held_out is None:
            objective = tally[loop.LOSS] / len(plan.rows) + learner.penalty()
        else:
            objective = learner.error_rate(plan.held_out)
        stalls = (stalls + 1) * (objective > best - plan.tol)
        best = np.minimum(best, objective)
        stalled = active & (stalls >= plan.patience)
        if plan.adaptive and stalled.any() and learner.rule.rate > _LEAST_RATE:
            learner.rule = learner.rule._replace(rate=learner.rule.rate / _RATE_DIVISOR)
            stalls[:] = 0
            continue
        learner.keep(stalled)
        active &= ~stalled
        if not active.any():
            break
    learner.keep(active)
    return Passes(n_passes, mistakes, not active.any())


class _Pocket:
    """Gallant's pocket algorithm: of each score's weights, keep those that ended a pass with the fewest errors."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.n_passes = 0
        self.n_mistakes = 0
        self.active = np.ones(learner.count, bool)
        self.least_errors = np.full(learner.count, np.inf)
        self.stalls = np.zeros(learner.count)

    def run(self, last_pass: int, *, stop_stalled: bool) -> None:
        plan = self.learner.plan
        while self.n_passes < last_pass:
            if stop_stalled:
                self.active &= self.stalls < plan.patience
            if not self.active.any():
                return
            report("passes", done=self.n_passes, total=plan.max_passes)
            mistakes = self.learner.learn()[loop.MISTAKES] * self.active
            errors = np.where(self.active, self.learner.error_rate(plan.rows), self.least_errors)
            self.learner.keep(self.active & (errors <= self.least_errors))
            self.stalls = (self.stalls + 1) * (errors > self.least_errors - (plan.tol or 0))
            self.least_errors = np.minimum(self.least_errors, errors)
            self.active &= mistakes + errors > 0
            self.n_mistakes += int(mistakes.sum())
            self.n_passes += 1


def until_separated(learners: Sequence[Learner]) -> Passes:
    """Stop after a pass with no mistake or, once some class is proved inseparable, when the errors stall."""
    plan = learners[0].plan
    pockets = [_Pocket(learner) for learner in learners]
    search = _OverlapSearch(learners)
    n_passes = 0
    while n_passes < plan.max_passes and any(pocket.active.any() for pocket in pockets):
        n_passes = min(max(2 * n_passes, plan.patience), plan.max_passes)
        parallel_map(partial(_Pocket.run, last_pass=n_passes, stop_stalled=search.found), pockets)
        if plan.tol is not None and not search.found and n_passes < plan.max_passes:
            search.advance(np.concatenate([pocket.least_errors for pocket in pockets]), n_passes)
    return Passes.of_all(
        [Passes(one.n_passes, one.n_mistakes, not one.least_errors.any(), search.found) for one in pockets]
    )


class _OverlapSearch:
    """Looks for one inseparable class, among those with most errors first, for about as long as the passes take."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        self.found = False
        self._learner = learners[0]
        self._kept = [(one.result, k) for one in learners for k in range(one.count)]  # Where each score's weights are.
        self._spent = 0.0
        self._searches: dict[int, Iterator[float]] = {}
        self._next_work: dict[int, float] = {}

    @cached_property
    def _density(self) -> float:
        """Stored zeros are not counted, so that dense and sparse rows stop at the same pass."""
        rows = self._learner.plan.rows
        sample = self._learner.X[rows[:: 1 + len(rows) // _SAMPLE_ROWS]]
        return int((sample != 0).sum()) / math.prod(sample.shape)

    def advance(self, errors: Array, n_passes: int) -> None:
        if not errors.any():
            return
        row_work = _ROW_OVERHEAD + self._density * self._learner.X.shape[1] * len(errors)
        budget = _FREE_SEARCH + _SEARCH_SHARE * n_passes * len(self._learner.plan.rows) * row_work
        try:
            for score in np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)].tolist():
                if not self._finish(score, score + (len(errors) == 1), budget):
                    return
        except InseparableError:
            self.found = True

    def _finish(self, score: int, label: int, budget: float) -> bool:
        """Whether the search for one score has ended within the budget."""
        if score not in self._searches:
            X = self._learner.X
            rows = self._learner.plan.rows
            rule = self._learner.rule
            signs = np.where(self._learner.y.labels[rows] == label, 1, -1).astype(np.int8)
            result, k = self._kept[score]
            guess = np.append(result.coef[k], result.intercepts[k])
            self._searches[score] = search_for_overlap(
                X, rows, signs, guess, self._density, has_intercept=rule.fit_intercept
            )
            self._next_work[score] = 0.0
        while self._spent + self._next_work[score] <= budget:
            self._spent += self._next_work[score]
            if (work := next(self._searches[score], None)) is None:
                self._next_work[score] = 0.0
                return True
            self._next_work[score] = work
        return False
