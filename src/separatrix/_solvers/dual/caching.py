"""Descent over cached kernel rows, for values that are dear to compute.

SMO moves only the variables whose row is cached, and the worst violators join them in batches.
A row has one part for each class of the pair. The part against the example's own class is the same
in all pairs, so they share it.
"""

import threading

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.selection import urges, worst_violators
from separatrix._solvers.dual.smo import ABSENT, NO_VACANCY, KernelCache, Run, Stored, run_smo
from separatrix._solvers.dual.state import BETA, Balance, Dual, balance

FEWEST_ROWS = 256  # That a cache must hold.
_BATCH = 48  # The fewest rows that enter together, so that a panel is worth loading.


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
            granted, self._vacant = self._vacant[:count], self._vacant[count:]
        return granted


class Caching(Descent):
    """`arena[start:stop]` is this pair's own memory."""

    def __init__(
        self, rows: KernelRows, classes: tuple[ClassCache, ClassCache], arena: Array, start: int, stop: int
    ) -> None:
        members = np.concatenate([shared.members for shared in classes])
        super().__init__(rows, members, len(classes[0].members), arena[start:stop])
        self.classes, length = classes, len(members)
        self.cache: KernelCache = KernelCache(arena, np.full((2, length), ABSENT), NO_VACANCY)
        self.room = min(length, (stop - start) // length)
        # The cache's lines are numbered. Each part has its own region, so that unused ones are never touched.
        self.regions = start, start + self.room * self.split
        self.vacant, self.lines = np.arange(self.room), np.empty(length, np.intp)
        self.held = np.zeros(length, np.int8)

    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        steps, drift, is_stuck = 0, 0.0, False
        while state.violation >= goal and steps < most_steps:
            # While nearly all that was fetched is in use, larger batches waste little.
            cached = self.room - len(self.vacant)
            batch = max(_BATCH, min(2 * int(np.count_nonzero(dual.table[BETA])) - cached, self.room // 8, 512))
            # Mild violators are often cured by the others' steps, and their rows would be wasted.
            least_urge = -1e-300 if is_stuck else state.violation / 4
            fresh = worst_violators(dual, state.pivots, self.held, batch // 2, least_urge)
            if len(fresh) > len(self.vacant):
                self._evict(dual, state, len(fresh) - len(self.vacant))
            self._fetch(np.sort(fresh))
            inner_goal = max(0.9 * goal, 0.3 * state.violation)
            run = run_smo(dual, state.pivots, self.cache, Stored(), inner_goal, most_steps - steps)
            steps, drift, state = steps + run.steps, drift + run.drift, balance(dual)
            if is_stuck and not run.steps:
                break
            is_stuck = not run.steps
        return Run(steps, drift)

    def surrender_memory(self) -> Array:
        self.cache.slots[:], self.held[:], self.vacant = ABSENT, 0, np.arange(self.room)
        return self.memory

    def _evict(self, dual: Dual, state: Balance, count: int) -> None:
        """Drop the rows least likely to move again: those pressed hardest against a bound."""
        cached = np.flatnonzero(self.cache.slots[0] != ABSENT)
        urge = urges(dual, state.pivots)[cached]
        urge[np.isin(dual.table[0, cached], state.tops + state.bottoms) & (urge >= 0)] = np.inf  # Progress needs these.
        dropped = cached[np.argpartition(urge, count)[:count]]
        self.vacant = np.concatenate([self.vacant, self.lines[dropped]])
        self.cache.slots[:, dropped], self.held[dropped] = ABSENT, 0

    def _fetch(self, fresh: Array) -> None:
        lines, self.vacant = self.vacant[: len(fresh)], self.vacant[len(fresh) :]
        self.lines[fresh] = lines
        cut = int(fresh.searchsorted(self.split))
        for part, shared in enumerate(self.classes):
            own, offset = (slice(cut, None), self.split) if part else (slice(cut), 0)
            places = self.regions[part] + lines * shared.columns.length
            numbers, own_places, missing = fresh[own] - offset, places[own], np.ones(len(fresh), bool)
            known = shared.places[numbers]
            missing[own] = known < 0
            np.copyto(own_places, known, where=known >= 0)
            kept = np.flatnonzero(known < 0)
            granted = shared.reserve(len(kept))
            kept = kept[: len(granted)]
            own_places[kept] = np.arange(granted.start, granted.stop, granted.step)[: len(kept)]
            self.rows.store(self.members[fresh[missing]], shared.columns, self.cache.memory, places[missing])
            shared.places[numbers[kept]] = own_places[kept]  # Only now are the values there for others to read.
            self.cache.slots[part, fresh] = places - offset


class Complete(Descent):
    """For a pair whose kernel rows are all stored from the start."""

    def __init__(self, rows: KernelRows, members: Array, split: int, memory: Array, gram: Array, slots: Array) -> None:
        super().__init__(rows, members, split, memory)
        self.cache: KernelCache = KernelCache(gram, slots, NO_VACANCY)

    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        return run_smo(dual, state.pivots, self.cache, Stored(), goal, most_steps)
