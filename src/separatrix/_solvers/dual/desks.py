"""Workshops in main memory: how kernel values are kept, and how pairs side by side share the cache."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import thread_count
from separatrix._solvers.dual.caching import FEWEST_ROWS, Caching, ClassCache, Complete
from separatrix._solvers.dual.decomposition import Recomputing
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.problem import Settings, Solution
from separatrix._solvers.dual.solve import solve
from separatrix._solvers.dual.workshop import Workshop

_SHARES = 8  # A pair's share of memory decides its path, so it must not depend on the number of threads.


def open_desks(
    rows: KernelRows, classes: Sequence[Array], weights: Array, settings: Settings, solves: int = 1
) -> Workshop:
    """The fastest way to keep kernel values, for so many `solves` of each pair up to the C of `settings`."""
    if rows.device == "cuda":
        from separatrix._solvers.dual.cuda.workshop import CudaWorkshop

        return CudaWorkshop(rows, classes, weights, settings)  # type: ignore[arg-type]
    count, pairs = sum(rows.padded(len(members)) for members in classes), len(classes) * (len(classes) - 1) // 2
    # Rough nanoseconds. Computing rows on demand needs only a share of them, but much more book-keeping.
    share, overhead = (0.15, 2e5) if rows.is_cheap else (0.7 if rows.has_many_supports else 0.25, 2e6)
    on_demand = count**2 * share * rows.nanoseconds + pairs * overhead * solves
    complete = count**2 * (rows.nanoseconds / 2 + 0.8)
    if 8 * count**2 <= settings.cache_bytes and (settings.polish or complete < on_demand):
        return _CompleteWorkshop(rows, classes, weights, settings.cache_bytes)
    rows = settings.working_rows(rows, weights)
    return (_RecomputingWorkshop if rows.is_cheap else _CachingWorkshop)(rows, classes, weights, settings.cache_bytes)


class _Desks(Workshop):
    """Its arena holds `shared` values, then a desk for each pair in hand. Pages are taken only as they fill."""

    def __init__(
        self, rows: KernelRows, classes: Sequence[Array], weights: Array, cache_bytes: float, shared: int, least: int
    ) -> None:
        super().__init__(rows, classes, weights)
        pairs, budget = len(classes) * (len(classes) - 1) // 2, int(cache_bytes / rows.dtype.itemsize) - shared
        longest = rows.padded(sum(sorted(map(len, classes))[-2:]))
        # Four squares leave room for Newton's method, in double precision.
        self.desk = rows.padded(min(4 * longest**2, max(least, budget // min(pairs, _SHARES))))
        self.pairs_at_once = desks = max(1, min(pairs, thread_count(), budget // self.desk))
        self.arena = aligned_empty(shared + desks * self.desk, rows.dtype)
        self._vacant: SimpleQueue[int] = SimpleQueue()
        for desk in range(desks):
            self._vacant.put(shared + desk * self.desk)

    @abstractmethod
    def _descent(self, positive: int, negative: int, start: int) -> Descent: ...

    @contextmanager
    def pair(self, positive: int, negative: int) -> Iterator[Descent]:
        start = self._vacant.get()
        try:
            yield self._descent(positive, negative, start)
        finally:
            self._vacant.put(start)

    def solve(self, problem: Descent, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
        return solve(problem, weights, settings, start)

    def _leave_out_padding(self, classes: Sequence[Array]) -> None:
        for weights, members in zip(self._weights, classes, strict=True):
            weights[len(members) :] = 0


class _RecomputingWorkshop(_Desks):
    def __init__(self, rows: KernelRows, classes: Sequence[Array], weights: Array, cache_bytes: float) -> None:
        super().__init__(rows, classes, weights, cache_bytes, 0, FEWEST_ROWS**2)

    def _descent(self, positive: int, negative: int, start: int) -> Descent:
        return Recomputing(self.rows, *self._examples(positive, negative), self.arena[start : start + self.desk])


class _CachingWorkshop(_Desks):
    def __init__(self, rows: KernelRows, classes: Sequence[Array], weights: Array, cache_bytes: float) -> None:
        padded = _padded(rows, classes)
        squares, longest = [len(members) ** 2 for members in padded], sum(sorted(map(len, padded))[-2:])
        shared = 0 if len(classes) == 2 else min(int(cache_bytes / rows.dtype.itemsize) // 2, sum(squares))
        bounds = np.cumsum([0] + [rows.padded(shared * square // sum(squares)) for square in squares]).tolist()
        super().__init__(rows, padded, weights, cache_bytes, bounds[-1], FEWEST_ROWS * longest)
        self._leave_out_padding(classes)
        self._caches = rows.map(
            lambda k: ClassCache(rows, padded[k], bounds[k], bounds[k + 1]), range(len(classes)), len(weights) * 100
        )

    def _descent(self, positive: int, negative: int, start: int) -> Descent:
        caches = self._caches[positive], self._caches[negative]
        return Caching(self.rows, caches, self.arena, start, start + self.desk)


class _CompleteWorkshop(_Desks):
    """The whole kernel matrix, computed once in double precision."""

    def __init__(self, rows: KernelRows, classes: Sequence[Array], weights: Array, cache_bytes: float) -> None:
        padded = _padded(rows, classes)
        everyone = np.concatenate(padded)
        super().__init__(rows, padded, weights, cache_bytes, len(everyone) ** 2, FEWEST_ROWS**2)
        self._leave_out_padding(classes)
        rows.square(everyone, self.arena)
        self._starts = np.cumsum([0, *map(len, padded)]).tolist()
        self._row_places = np.split(np.arange(len(everyone)) * len(everyone), self._starts[1:-1])

    def _nanoseconds(self, variables: float) -> float:
        return variables**2 / 2

    def _descent(self, positive: int, negative: int, start: int) -> Descent:
        members, split = self._examples(positive, negative)
        places = np.concatenate([self._row_places[positive], self._row_places[negative]])
        slots = np.array([places + self._starts[positive], places + (self._starts[negative] - split)])
        return Complete(self.rows, members, split, self.arena[start : start + self.desk], self.arena, slots)


def _padded(rows: KernelRows, classes: Sequence[Array]) -> list[Array]:
    """Each class made up to whole Vectors with copies of its last member."""
    return [members.take(np.arange(rows.padded(len(members))), mode="clip") for members in classes]
