"""The machines of many folds and values of C under one kernel, and what they say of the rows held out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import MOST_LANES, KernelRows
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._rows.kernel.tiles import Terms
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import pieces
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.pairs import PairSolver
from separatrix._solvers.dual.plan import DualSettings, DualShape
from separatrix._solvers.dual.task import CONVERGED, INTERCEPT, Answers, Task, Variables
from separatrix._solvers.fit_counter import FitCounter

_BATCH_VALUES = 2**21  # Decision values that are held at a time.


def folds_at_once(training: Variables, n_Cs: int, settings: DualSettings) -> int:
    """As many as keep a `Grid` to a quarter of the cache."""
    entries = (n_Cs * (len(training.bounds) - 2) + 1) * len(training.examples)
    return max(1, int(settings.cache_bytes / 4 / (16 * entries)))


class Grid:
    """`weights` has a line for each fold, with an entry for each row. `Cs` ascend."""

    def __init__(self, rows: KernelRows, training: Variables, weights: Sequence[Array], Cs: Array) -> None:
        self.rows = rows
        self.training = training
        self.Cs = Cs
        self.n_classes = len(training.bounds) - 1
        self.variable_of = np.zeros(len(training.labels), np.intp)
        self.variable_of[training.weighted] = training.variable_of
        merged = np.array([training.merged(line) for line in weights])
        self.task = Task(training.examples, training.bounds, merged, Cs, np.ones(merged.shape, bool), 0.0, 0)
        self.answers = Answers.blank(self.task, len(weights), len(weights))

    def solve(self, settings: DualSettings, counter: FitCounter) -> int:
        """Returns the number of fits that stopped short."""
        n_folds, n_Cs, n_pairs, _ = self.answers.figures.shape
        settings = settings._replace(C=self.Cs[-1])
        shape = DualShape(np.diff(self.training.bounds), self.rows.traits, n_searched=n_folds * n_Cs)
        plan = planning.plan_dual(shape, settings)
        PairSolver(self.rows, self.task, settings, plan, self.answers, lambda n: counter.add(n / n_pairs)).solve()
        is_unsolved = self.answers.figures[..., CONVERGED] == 0
        counter.add(is_unsolved.sum() / n_pairs)
        return int(is_unsolved.any(axis=2).sum())

    def winners(self, fold: int, held_out: Array) -> Array:
        """The class with the most votes, for each C and row. One that wins all its own pairs needs no count."""
        labels = self.training.labels[held_out]
        variables = self.variable_of[held_out]
        wins = self.answers.values[fold].take(variables, axis=2) > 0
        if self.n_classes == 2:
            return (~wins[:, 0]).astype(np.intp)
        is_first = pairwise.pairs_of_class(self.n_classes)[1][labels].T
        doubtful = np.flatnonzero((wins != is_first).any(axis=(0, 1)))
        winners = np.tile(labels, (len(self.Cs), 1))
        for part, values in self.pair_values(fold, held_out[doubtful]):
            winners[:, doubtful[part]] = [pairwise.votes(one, self.n_classes).argmax(axis=0) for one in values]
        return winners

    def pair_values(self, fold: int, held_out: Array) -> Iterator[tuple[slice, Array]]:
        """Pieces of `held_out`, each with its decision values by C, pair and row."""
        if self.n_classes == 2:
            yield slice(None), self.answers.values[fold].take(self.variable_of[held_out], axis=2)
            return
        intercepts = self.answers.figures[fold, ..., INTERCEPT]
        sums_at = self._expansion(fold)
        step = MOST_LANES * max(1, _BATCH_VALUES // intercepts.size // MOST_LANES)
        for first, last in pieces(0, len(held_out), step):
            sums = sums_at(held_out[first:last])
            sums += intercepts.reshape(-1, 1)
            yield slice(first, last), sums.reshape(*intercepts.shape, -1)

    def _expansion(self, fold: int) -> Callable[[Array], Array]:
        """All of a fold's machines as one, so that they share each kernel value."""
        examples = self.training.examples
        bounds = self.training.bounds
        beta = self.answers.beta[fold].reshape(-1, len(examples))
        is_used = beta.any(axis=0)
        is_used[bounds[:-1]] = True
        support = np.flatnonzero(is_used)
        pairs = pairwise.pairs_of_class(self.n_classes)[0]
        outputs = np.hstack([pairs + k * (pairs.size // 2) for k in range(len(self.Cs))])
        terms = Terms(beta.take(support, axis=1), support.searchsorted(bounds), outputs)
        rows = self.rows
        if not isinstance(rows, MeasuredRows):
            return partial(rows.sums_of_stored_rows, rows.columns(examples[support]), terms)
        expansion = open_rows(rows.X[examples[support]], rows.device).expansion(rows.kernel, terms)
        return lambda members: expansion.rough_sums(rows.X[members])[0]
