"""The memory for kernel values, shared among the problems that are solved side by side."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import Item, Result, thread_count
from separatrix._solvers.dual.caching import FEWEST_ROWS, CachedStore, ClassCache
from separatrix._solvers.dual.decomposition import RecomputedStore
from separatrix._solvers.dual.plan import DualPlan, DualRoute
from separatrix._solvers.dual.smo import KernelCache
from separatrix._solvers.dual.store import FullMatrix, FullStore, KernelStore, Workspace, locate_rows

_MOST_SHARES = 8  # A problem's share of memory decides its steps, so it must not depend on the number of threads.
_SQUARES_PER_SHARE = 4  # Of a problem's whole kernel matrix. That leaves room for Newton's method, in double precision.
# Rough costs, which only decide whether threads are worth waking.
_SMO_NANOSECONDS = 0.5  # For each entry of a problem's kernel matrix.
_NEEDED_SHARE = 0.25  # Of those entries.
_PACKING_NANOSECONDS = 100  # Of a row.


def open_workspace(
    rows: KernelRows, classes: Sequence[Array], plan: DualPlan, cache_bytes: float, largest_cost: float, n_tasks: int
) -> Workspace:
    if plan.store is DualRoute.FULL:
        return _FullWorkspace(rows, classes, plan, cache_bytes, n_tasks)
    n_variables = sum(sorted(map(len, classes))[-2:]) if plan.store is DualRoute.CACHED else math.inf
    rows = working_rows(rows, plan, largest_cost, n_variables)
    if plan.store is DualRoute.GPU:
        from separatrix._solvers.dual.cuda.workspace import CudaWorkspace

        return CudaWorkspace(rows, classes, plan, cache_bytes)
    kind = _RecomputedWorkspace if plan.store is DualRoute.RECOMPUTED else _CachedWorkspace
    return kind(rows, classes, plan, cache_bytes, n_tasks)


def working_rows(rows: KernelRows, plan: DualPlan, largest_cost: float, n_variables: float = math.inf) -> KernelRows:
    """The precision to descend in. Given the size of a problem, that may be fixed point."""
    if not plan.may_use_single:
        return rows
    mass = math.inf
    if plan.may_use_fixed_point:
        mass = plan.likely_mass(largest_cost, n_variables) * float(rows.magnitudes.mean())
    return rows.working(plan.largest_noise / max(1.0, largest_cost), mass)


def batch_rows(
    rows: KernelRows, plan: DualPlan, largest_cost: float, n_variables: int, *, is_certified: bool
) -> tuple[KernelRows, KernelRows]:
    """Those for a batch's SMO, and for its blocks. A proof needs double precision, or blocks that can be corrected."""
    in_blocks = plan.batch_route is DualRoute.BATCH_BLOCKS
    if is_certified and not (in_blocks and plan.rough_blocks):
        return rows, rows
    rough = working_rows(rows, plan, largest_cost, n_variables if in_blocks else math.inf)
    return rows if is_certified else rough, rough


def padded_classes(rows: KernelRows, classes: Sequence[Array]) -> list[Array]:
    """Each class made up to whole Vectors with copies of its last member."""
    return [members.take(np.arange(rows.padded(len(members))), mode="clip") for members in classes]


class _MemoryWorkspace(Workspace):
    """Its arena holds values that all stores share, and then a share for each. Pages are taken only as they fill."""

    def _allocate(self, cache_bytes: float, n_tasks: int, n_shared: int, least_share: int) -> None:
        rows = self.rows
        budget = int(cache_bytes / rows.dtype.itemsize) - n_shared
        wanted = _SQUARES_PER_SHARE * rows.padded(self._longest()) ** 2
        self.share = rows.padded(min(wanted, max(least_share, budget // min(n_tasks, _MOST_SHARES))))
        self.n_shares = max(1, min(n_tasks, thread_count(), budget // self.share))
        self.arena = aligned_empty(n_shared + self.n_shares * self.share, rows.dtype)
        self._vacant: SimpleQueue[slice] = SimpleQueue()
        for start in range(n_shared, len(self.arena), self.share):
            self._vacant.put(slice(start, start + self.share))

    def _longest(self) -> int:
        """The most variables of a problem. One class may stand for twins."""
        sizes = sorted(map(len, self.classes))
        return sizes[-1] + sizes[-2 if len(sizes) > 1 else -1]

    @abstractmethod
    def _store(self, numbers: tuple[int, ...], own: slice) -> KernelStore: ...

    @contextmanager
    def open(self, numbers: tuple[int, ...]) -> Iterator[KernelStore]:
        own = self._vacant.get()
        try:
            yield self._store(numbers, own)
        finally:
            self._vacant.put(own)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], n_solves: int) -> list[Result]:
        """Over very small problems, threads would only fight for the GIL."""
        typical = 2 * sum(map(len, self.classes)) / len(self.classes)
        is_stored = self.plan.store is DualRoute.FULL
        per_value = _SMO_NANOSECONDS if is_stored else _NEEDED_SHARE * (self.rows.nanoseconds + _SMO_NANOSECONDS)
        return self.rows.map(task, items, n_solves * typical**2 * per_value, self.n_shares)


class _RecomputedWorkspace(_MemoryWorkspace):
    def __init__(
        self, rows: KernelRows, classes: Sequence[Array], plan: DualPlan, cache_bytes: float, n_tasks: int
    ) -> None:
        super().__init__(rows, classes, plan)
        self._allocate(cache_bytes, n_tasks, 0, FEWEST_ROWS**2)

    def _store(self, numbers: tuple[int, ...], own: slice) -> KernelStore:
        return RecomputedStore(self.rows, self.members(numbers), self.arena[own], self.plan)


class _CachedWorkspace(_MemoryWorkspace):
    """With many classes, half of the memory is for each class's rows against itself."""

    def __init__(
        self, rows: KernelRows, classes: Sequence[Array], plan: DualPlan, cache_bytes: float, n_tasks: int
    ) -> None:
        super().__init__(rows, padded_classes(rows, classes), plan)
        squares = [len(members) ** 2 for members in self.classes]
        n_shared = 0 if len(classes) <= 2 else min(int(cache_bytes / rows.dtype.itemsize) // 2, sum(squares))
        bounds = np.cumsum([0] + [rows.padded(n_shared * square // sum(squares)) for square in squares]).tolist()
        self._allocate(cache_bytes, n_tasks, bounds[-1], FEWEST_ROWS * self._longest())
        self._caches = rows.map(
            lambda k: ClassCache(rows, self.classes[k], bounds[k], bounds[k + 1]),
            range(len(classes)),
            nanoseconds=_PACKING_NANOSECONDS * math.fsum(map(len, classes)),
        )

    def _store(self, numbers: tuple[int, ...], own: slice) -> KernelStore:
        return CachedStore(self.rows, [self._caches[k] for k in numbers], self.arena, own, self.plan)


class _FullWorkspace(_MemoryWorkspace):
    """The whole kernel matrix, computed once in double precision."""

    def __init__(
        self, rows: KernelRows, classes: Sequence[Array], plan: DualPlan, cache_bytes: float, n_tasks: int
    ) -> None:
        super().__init__(rows, padded_classes(rows, classes), plan)
        self._allocate(cache_bytes, n_tasks, sum(map(len, self.classes)) ** 2, FEWEST_ROWS**2)
        self.matrix = FullMatrix.of(rows, self.classes, self.arena)

    def _store(self, numbers: tuple[int, ...], own: slice) -> KernelStore:
        members = self.members(numbers)
        cache = KernelCache.empty(self.matrix.memory, len(members))
        cache = cache._replace(split=locate_rows(self.matrix, numbers[0], numbers[-1], cache.slots))
        return FullStore(self.rows, members, self.arena[own], self.plan, cache)
