"""SMO over cached kernel rows, for values that are expensive to compute.

SMO moves only the variables whose row is cached, and the worst violators join them in batches.
A row has one part for each class. The part against the example's own class is the same in all pairs
of classes, so they share it.
"""

import threading
from collections.abc import Sequence

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.plan import DualPlan, DualRoute
from separatrix._solvers.dual.qp import BETA, GRADIENT, KKT, QP, kkt_of
from separatrix._solvers.dual.selection import kkt_violations, worst_violators
from separatrix._solvers.dual.smo import ABSENT, KernelCache, SmoProgress, Stored, inner_goal, run_smo
from separatrix._solvers.dual.store import KernelStore

FEWEST_ROWS = 256  # That a cache must hold.
_SMALLEST_BATCH = 48  # Of rows that enter together, so that a panel is worth loading.
_LARGEST_BATCH = 512  # More would be no faster to compute, and fewer of them would be used.
_BATCHES_PER_CACHE = 8  # At least, so that a batch evicts only a small part.
_MILD_SHARE = 0.25  # Of the violation. Milder violators are often cured by the others' steps, and need no row.


class ClassCache:
    """One class as kernel columns, and its members' rows against it, kept in `arena[start:stop]`."""

    def __init__(self, rows: KernelRows, members: Array, start: int, stop: int) -> None:
        self.columns = rows.columns(members)
        self.members = members
        self.places = np.full(self.columns.length, -1)
        self._vacant = range(start, stop - self.columns.length + 1, self.columns.length)
        self._lock = threading.Lock()

    def reserve(self, count: int) -> range:
        """Places for up to `count` rows. None is ever given back, so readers need no lock."""
        with self._lock:
            granted = self._vacant[:count]
            self._vacant = self._vacant[count:]
        return granted


class CachedStore(KernelStore):
    """For one class or two. `arena[own]` is this store's memory, and the classes' caches lie elsewhere in it."""

    route = DualRoute.CACHED
    cache: KernelCache

    def __init__(
        self, rows: KernelRows, classes: Sequence[ClassCache], arena: Array, own: slice, plan: DualPlan
    ) -> None:
        super().__init__(rows, np.concatenate([shared.members for shared in classes]), arena[own], plan)
        n = len(self.members)
        split = len(classes[0].members)
        self.classes = classes
        self.cache = KernelCache.empty(arena, n, split=split)
        self.capacity = min(n, len(self.memory) // n)
        # The cache's lines are numbered. Each part has its own region, so that unused lines are never touched.
        self.regions = own.start, own.start + self.capacity * split
        self.vacant = np.arange(self.capacity)
        self.lines = np.empty(n, np.intp)
        self.is_cached = np.zeros(n, np.int8)

    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        total = SmoProgress(0, 0.0)
        is_stuck = False
        while kkt.violation >= goal and total.n_iter < max_iter:
            least_violation = -1e-300 if is_stuck else _MILD_SHARE * kkt.violation
            fresh = worst_violators(qp, kkt, self.is_cached, self._batch_size(qp) // 2, least_violation)
            if len(fresh) > len(self.vacant):
                self._evict(qp, kkt, len(fresh) - len(self.vacant))
            self._fetch(np.sort(fresh))
            loose_goal = inner_goal(goal, self.plan.loose_inner_tol, kkt)
            progress = run_smo(qp, kkt, self.cache, Stored(), loose_goal, max_iter - total.n_iter)
            total = total.plus(progress)
            kkt = kkt_of(qp)
            if is_stuck and not progress.n_iter:
                break
            is_stuck = not progress.n_iter
        return total

    def release_memory(self) -> Array:
        self.cache.slots[:] = ABSENT
        self.is_cached[:] = 0
        self.vacant = np.arange(self.capacity)
        return self.memory

    def _batch_size(self, qp: QP) -> int:
        """While most cached rows are those of support vectors, larger batches waste little."""
        n_cached = self.capacity - len(self.vacant)
        wanted = 2 * int(np.count_nonzero(qp.table[BETA])) - n_cached
        return max(_SMALLEST_BATCH, min(wanted, self.capacity // _BATCHES_PER_CACHE, _LARGEST_BATCH))

    def _evict(self, qp: QP, kkt: KKT, count: int) -> None:
        """Drop the rows least likely to move again: those pressed hardest against a bound."""
        cached = np.flatnonzero(self.cache.slots[0] != ABSENT)
        violations = kkt_violations(qp, kkt)[cached]
        is_extreme = np.isin(qp.table[GRADIENT, cached], kkt.tops + kkt.bottoms) & (violations >= 0)
        violations[is_extreme] = np.inf  # Progress needs these.
        dropped = cached[np.argpartition(violations, count)[:count]]
        self.vacant = np.concatenate([self.vacant, self.lines[dropped]])
        self.cache.slots[:, dropped] = ABSENT
        self.is_cached[dropped] = 0

    def _fetch(self, fresh: Array) -> None:
        lines = self.vacant[: len(fresh)]
        self.vacant = self.vacant[len(fresh) :]
        self.lines[fresh] = lines
        split = self.cache.split
        n_first = int(fresh.searchsorted(split))
        for part, shared in enumerate(self.classes):
            own = slice(n_first, None) if part else slice(n_first)  # Those of `fresh` that are of this class.
            offset = split if part else 0
            places = self.regions[part] + lines * shared.columns.length
            numbers = fresh[own] - offset
            own_places = places[own]
            # Use the rows that another pair has computed, and put new ones where others will find them.
            known = shared.places[numbers]
            np.copyto(own_places, known, where=known >= 0)
            is_missing = np.ones(len(fresh), bool)
            is_missing[own] = known < 0
            kept = np.flatnonzero(known < 0)
            granted = shared.reserve(len(kept))
            kept = kept[: len(granted)]
            own_places[kept] = np.arange(granted.start, granted.stop, granted.step)[: len(kept)]
            self.rows.store(self.members[fresh[is_missing]], shared.columns, self.cache.memory, places[is_missing])
            shared.places[numbers[kept]] = own_places[kept]  # Only now are the values there for others to read.
            self.cache.slots[part, fresh] = places - offset
