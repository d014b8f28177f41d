"""The machines of many folds and values of C under one kernel, and what they say of the rows held out."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows, pieces
from separatrix._rows.kernel.tiles import Terms
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.desks import open_desks
from separatrix._solvers.dual.one_vs_one import TrainingSet
from separatrix._solvers.dual.path import PairPaths, follow_paths
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.workshop import Pair
from separatrix._solvers.tally import Tally

_BATCH_VALUES = 2**21  # Decision values that are held at a time.


def folds_at_once(training: TrainingSet, n_Cs: int, settings: Settings) -> int:
    """As many as keep a `Grid` to a quarter of the cache."""
    entries = n_Cs * (len(training.classes) - 1) * sum(map(len, training.classes))
    return max(1, int(settings.cache_bytes / 4 / (16 * entries)))


class Grid:
    """Its arrays start with the axes fold and C, and end in LIBSVM's layout: a line for each rival class.

    `weights` has a line for each fold, with an entry for each row. `Cs` ascend.
    """

    def __init__(self, rows: KernelRows, training: TrainingSet, weights: Sequence[Array], Cs: Array) -> None:
        self.rows, self.training, self.Cs, self.n_classes = rows, training, Cs, len(training.classes)
        self.variables = np.concatenate(training.classes)
        self.bounds = np.cumsum([0, *map(len, training.classes)])
        self.variable_of = np.zeros(len(training.labels), np.intp)
        self.variable_of[self.variables] = np.arange(len(self.variables))
        self.variable_of[training.weighted] = self.variable_of[training.stand_ins]
        self.weights = np.array([np.bincount(self.variable_of, line, len(self.variables)) for line in weights])
        self.beta, self.values = np.zeros((2, len(weights), len(Cs), self.n_classes - 1, len(self.variables)))
        self.intercepts = np.zeros((len(weights), len(Cs), self.n_classes * (self.n_classes - 1) // 2))
        self.converged = np.ones((len(weights), len(Cs)), bool)

    def solve(self, settings: Settings, tally: Tally) -> None:
        pairs, solves = list(itertools.combinations(range(self.n_classes), 2)), self.converged.size
        settings = settings._replace(C=self.Cs[-1], certify=False)
        workshop = open_desks(self.rows, self.training.classes, self.training.totals, settings, solves)

        def solve_pair(pair: Pair) -> None:
            with workshop.pair(*pair) as problem:
                own = [slice(*self.bounds[k : k + 2]) for k in pair]
                places = [
                    slice(start, start + part.stop - part.start)
                    for start, part in zip((0, problem.split), own, strict=True)
                ]
                weights = np.zeros((len(self.weights), len(problem.members)))
                for place, part in zip(places, own, strict=True):
                    weights[:, place] = self.weights[:, part]
                paths = follow_paths(workshop, problem, weights, self.Cs, settings, lambda n: tally.add(n / len(pairs)))
            self._keep(pair, paths, own, places)

        workshop.map(solve_pair, pairs, solves)

    def _keep(self, pair: Pair, paths: PairPaths, own: list[slice], places: list[slice]) -> None:
        for line, part, place in zip((pair[1] - 1, pair[0]), own, places, strict=True):
            self.beta[:, :, line, part], self.values[:, :, line, part] = (
                paths.beta[..., place],
                paths.values[..., place],
            )
        self.intercepts[:, :, pairwise.pairs_of_class(self.n_classes)[0][pair[1], pair[0]]] = paths.intercepts
        self.converged[~paths.converged] = False

    def winners(self, fold: int, held_out: Array) -> Array:
        """The class with the most votes, for each C and row. One that wins all its own pairs needs no count."""
        labels, variables = self.training.labels[held_out], self.variable_of[held_out]
        wins = self.values[fold].take(variables, axis=2) > 0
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
            yield slice(None), self.values[fold].take(self.variable_of[held_out], axis=2)
            return
        beta, intercepts = self.beta[fold].reshape(-1, len(self.variables)), self.intercepts[fold]
        is_used = beta.any(axis=0)
        is_used[self.bounds[:-1]] = True
        support = np.flatnonzero(is_used)
        outputs = np.hstack(
            [pairwise.pairs_of_class(self.n_classes)[0] + k * len(one) for k, one in enumerate(intercepts)]
        )
        terms = Terms(beta.take(support, axis=1), support.searchsorted(self.bounds), outputs)
        columns = self.rows.columns(self.variables[support])
        for first, last in pieces(0, len(held_out), max(64, _BATCH_VALUES // intercepts.size)):
            sums = self.rows.sums_of_stored_rows(columns, terms, held_out[first:last])
            sums += intercepts.reshape(-1, 1)
            yield slice(first, last), sums.reshape(*intercepts.shape, -1)
