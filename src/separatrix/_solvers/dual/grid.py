"""The machines of many folds and values of C under one kernel, and what they say of the rows held out."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import KernelRows, pieces
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._rows.kernel.tiles import Terms
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.dual.desks import open_desks
from separatrix._solvers.dual.one_vs_one import TrainingSet
from separatrix._solvers.dual.path import PairPaths, follow_paths
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.stored_path import MOST_VARIABLES, follow_stored_paths
from separatrix._solvers.dual.workshop import Pair
from separatrix._solvers.tally import Tally

_BATCH_VALUES = 2**21  # Decision values that are held at a time.
_FULL_DESK = 2**27  # Bytes for the largest working set.
_MOST_SQUARES = 32  # In memory at once.


def folds_at_once(training: TrainingSet, n_Cs: int, settings: Settings) -> int:
    """As many as keep a `Grid` to a quarter of the cache."""
    entries = (n_Cs * (len(training.classes) - 1) + 1) * sum(map(len, training.classes))
    return max(1, int(settings.cache_bytes / 4 / (16 * entries)))


class Grid:
    """Its arrays start with the axes fold and C, and end in LIBSVM's layout: a line for each rival class.

    `weights` has a line for each fold, with an entry for each row. `Cs` ascend.
    """

    def __init__(self, rows: KernelRows, training: TrainingSet, weights: Sequence[Array], Cs: Array) -> None:
        self.rows, self.training, self.Cs, self.n_classes = rows, training, Cs, len(training.classes)
        self.variables = np.concatenate(training.classes)
        self.bounds = np.cumsum([0, *map(len, training.classes)]).tolist()
        self.variable_of = np.zeros(len(training.labels), np.intp)
        self.variable_of[self.variables] = np.arange(len(self.variables))
        self.variable_of[training.weighted] = self.variable_of[training.stand_ins]
        self.weights = np.array([np.bincount(self.variable_of, line, len(self.variables)) for line in weights])
        self.pairs = list(itertools.combinations(range(self.n_classes), 2))
        self.beta, self.values = np.zeros((2, len(weights), len(Cs), self.n_classes - 1, len(self.variables)))
        self.intercepts = np.zeros((len(weights), len(Cs), len(self.pairs)))
        self.converged = np.zeros(self.intercepts.shape, bool)

    def solve(self, settings: Settings, tally: Tally) -> None:
        def tick(solves: int) -> None:
            tally.add(solves / len(self.pairs))

        settings = settings._replace(C=self.Cs[-1], certify=False)
        if self.rows.device == "cpu":
            self._solve_stored(settings, tick)
        if not self.converged.all():
            self._solve_in_workshops(settings, tick)

    def _solve_stored(self, settings: Settings, tick: Callable[[int], None]) -> None:
        rows, classes = settings.working_rows(self.rows, self.weights), self.training.classes
        most = min(MOST_VARIABLES, (settings.cache_bytes / 2 / rows.dtype.itemsize) ** 0.5)
        lengths = {number: rows.padded(len(classes[a]) + len(classes[b])) for number, (a, b) in enumerate(self.pairs)}
        numbers = [number for number, length in lengths.items() if length <= most]
        size = max((lengths[number] for number in numbers), default=1) ** 2
        n_squares = min(len(numbers), _MOST_SQUARES, int(settings.cache_bytes / 2 / rows.dtype.itemsize / size))

        def solve_share(first: int) -> None:
            memory = aligned_empty(size, rows.dtype)
            for number in numbers[first::n_squares]:
                positive, negative = (classes[k] for k in self.pairs[number])
                members, split = np.concatenate([positive, negative]), len(positive)
                paths = self._blank_paths(slice(None), number, split, len(members))
                follow_stored_paths(rows, members, split, memory, paths, self.Cs, settings, tick)
                self._keep(slice(None), number, split, paths)

        rows.map(solve_share, range(n_squares), self.converged.size * size / 4)

    def _solve_in_workshops(self, settings: Settings, tick: Callable[[int], None]) -> None:
        """Where no kernel value is worth keeping and there is only one pair, the folds work side by side."""
        is_apart = self.rows.is_cheap and self.rows.device == "cpu" and self.n_classes == 2
        count = int(np.clip(settings.cache_bytes // _FULL_DESK, 1, len(self.weights))) if is_apart else 1
        share = settings._replace(cache_bytes=settings.cache_bytes / count)
        parallel_map(lambda first: self._solve_in_workshop(slice(first, None, count), share, tick), range(count))

    def _solve_in_workshop(self, folds: slice, settings: Settings, tick: Callable[[int], None]) -> None:
        unsolved = ~self.converged[folds]
        waiting = {self.pairs[number]: number for number in np.flatnonzero(unsolved.any(axis=(0, 1))).tolist()}
        solves = int(unsolved.sum()) // len(self.pairs) + 1
        workshop = open_desks(self.rows, self.training.classes, self.training.totals, settings, solves)

        def solve_pair(pair: Pair) -> None:
            number = waiting[pair]
            with workshop.pair(*pair) as problem:
                paths = self._blank_paths(folds, number, problem.split, len(problem.members))
                paths.converged[:] = ~unsolved[:, :, number]
                follow_paths(workshop, problem, paths, self.Cs, settings, tick)
            self._keep(folds, number, problem.split, paths, unsolved[:, :, number])

        workshop.map(solve_pair, list(waiting), solves)

    def _sides(self, number: int, split: int) -> Iterator[tuple[int, slice, slice]]:
        """For each class of a pair: its rival's line, and its variables here and in the pair, which may be padded."""
        (a, b), bounds = self.pairs[number], self.bounds
        yield b - 1, slice(bounds[a], bounds[a + 1]), slice(bounds[a + 1] - bounds[a])
        yield a, slice(bounds[b], bounds[b + 1]), slice(split, split + bounds[b + 1] - bounds[b])

    def _blank_paths(self, folds: slice, number: int, split: int, count: int) -> PairPaths:
        weights = np.zeros((len(self.weights[folds]), count))
        for _, here, there in self._sides(number, split):
            weights[:, there] = self.weights[folds, here]
        return PairPaths.blank(weights, len(self.Cs))

    def _keep(self, folds: slice, number: int, split: int, paths: PairPaths, solves: Any = ...) -> None:
        for line, here, there in self._sides(number, split):
            self.beta[folds][solves, line, here] = paths.beta[solves, there]
            self.values[folds][solves, line, here] = paths.values[solves, there]
        self.intercepts[folds][solves, number] = paths.intercepts[solves]
        self.converged[folds, :, number] = paths.converged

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
        intercepts, sums_at = self.intercepts[fold], self._expansion(fold)
        for first, last in pieces(0, len(held_out), max(64, _BATCH_VALUES // intercepts.size // 64 * 64)):
            sums = sums_at(held_out[first:last])
            sums += intercepts.reshape(-1, 1)
            yield slice(first, last), sums.reshape(*intercepts.shape, -1)

    def _expansion(self, fold: int) -> Callable[[Array], Array]:
        """All of a fold's machines as one, so that they share each kernel value."""
        rows, beta = self.rows, self.beta[fold].reshape(-1, len(self.variables))
        is_used = beta.any(axis=0)
        is_used[self.bounds[:-1]] = True
        support, pairs = np.flatnonzero(is_used), pairwise.pairs_of_class(self.n_classes)[0]
        outputs = np.hstack([pairs + k * len(self.pairs) for k in range(len(self.Cs))])
        terms = Terms(beta.take(support, axis=1), support.searchsorted(self.bounds), outputs)
        if not isinstance(rows, MeasuredRows):
            columns = rows.columns(self.variables[support])
            return lambda members: rows.sums_of_stored_rows(columns, terms, members)
        expansion = open_rows(rows.X[self.variables[support]], rows.device).expansion(rows.kernel, terms)
        return lambda members: expansion.rough_sums(rows.X[members])[0]
