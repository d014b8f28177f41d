"""Descent by working sets: only a working set's square of the kernel matrix is ever stored."""

import math
from abc import abstractmethod

import numpy as np

from separatrix._rows.kernel.base import Columns, KernelRows
from separatrix._rows.kernel.tiles import SUM_ROUNDING
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import available_threads
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.selection import urges, worst_violators
from separatrix._solvers.dual.smo import ABSENT, NO_VACANCY, KernelCache, Run, Stored, run_smo
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Balance, Dual, balance

WORKING_SET = 4096
_MANY_THREADS = 8
_DEAR = 0.35  # Nanoseconds. A cheaper kernel value is computed sooner than it is fetched from another core.


class Decomposition(Descent):
    size: int  # Of a working set.
    held: Array | None = None  # The last one. A problem that is one block keeps its kernel values.

    @abstractmethod
    def solve_block(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        """Improve a problem of at most `size` variables."""

    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        return self._improve(dual, self.members, state, goal, most_steps)

    def _improve(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        if len(members) <= self.size:
            return self.solve_block(dual, members, state, goal, most_steps)
        steps, drift, rounding = 0, 0.0, product_rounding(self.rows, dual, 1.0)
        while state.violation >= goal and steps < most_steps:
            chosen, ambition = self._choose(dual, state, seed=steps)
            part = dual.take(chosen)
            # Stop early, since the other variables will move the target; at the end, a little below the goal.
            inner_goal = max(0.9 * goal, ambition * state.violation)
            solve = self._improve if len(chosen) < len(members) else self.solve_block
            run = solve(part, members[chosen], balance(part), inner_goal, most_steps - steps)
            change = part.table[BETA] - dual.table[BETA, chosen]
            steps, moved = steps + run.steps, np.flatnonzero(change)
            if not len(moved):
                break
            is_left = np.ones(len(members), bool)
            is_left[chosen] = False
            if len(others := np.flatnonzero(is_left)):
                dual.table[GRADIENT][others] -= self.rows.product(
                    members[chosen[moved]], change[moved], members[others]
                )
            dual.table[GRADIENT][chosen], dual.table[BETA][chosen] = part.table[GRADIENT], part.table[BETA]
            drift += max(run.drift, rounding * np.abs(change).sum())
            state = balance(dual)
        return Run(steps, drift)

    def _choose(self, dual: Dual, state: Balance, seed: int) -> tuple[Array, float]:
        """The variables to work on, and the fraction of the violation to aim for."""
        urge = urges(dual, state.pivots)
        is_near = is_unsettled(urge, state)
        if np.count_nonzero(is_near) <= max(self.size, 0.6 * len(urge)):
            return np.flatnonzero(is_near), 0.01
        return self._sample(dual, state, urge, seed), 0.3

    def _sample(self, dual: Dual, state: Balance, urge: Array, seed: int) -> Array:
        return sample_working_set(dual, state, urge, self.size, seed)


def product_rounding(rows: KernelRows, dual: Dual, weight: float) -> float:
    """A bound on the error of summing kernel values with this total absolute weight."""
    largest = np.abs(dual.table[DIAGONAL]).max() if rows.convex else math.inf
    return float(SUM_ROUNDING * float(np.finfo(rows.dtype).epsneg) * largest * weight) if weight else 0.0


def is_unsettled(urge: Array, state: Balance) -> Array:
    """Shrinking: all variables but those that are pressed hard against a bound."""
    return np.asarray(urge > -state.violation / 4)


def sample_working_set(dual: Dual, state: Balance, urge: Array, size: int, seed: int) -> Array:
    held, random, room = np.zeros(len(urge), np.int8), np.random.default_rng(seed), size
    # Free variables stay in the working set: without them the rounds undo each other. And the worst
    # violators are all alike, so that few of them would move; a random sample of violators is not.
    is_free = (dual.table[BETA] > dual.table[LOWER]) & (dual.table[BETA] < dual.table[UPPER])
    for candidates, share in (is_free, 0.7), ((urge > 0) & ~is_free, 0.95):
        numbers = np.flatnonzero(candidates)
        count = min(len(numbers), int(share * (room - 32)))
        held[random.choice(numbers, count, replace=False, shuffle=False)] = 1
        room -= count
    worst_violators(dual, state.pivots, held, room // 32 * 8, -state.violation / 2)
    return np.flatnonzero(held.view(bool))


class Recomputing(Decomposition):
    """For kernel values that are computed sooner than they are fetched from memory."""

    def __init__(self, rows: KernelRows, members: Array, split: int, memory: Array) -> None:
        super().__init__(rows, members, split, memory)
        self.size = min(WORKING_SET, math.isqrt(len(memory)) // 64 * 64)

    def solve_block(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        if members is not self.held:
            self.held, self.block = members, self.rows.lazy_block(members)
            self.block_cache = KernelCache(self.memory, np.full((2, len(members)), ABSENT), np.zeros(1, np.intp))
            self.cache = self.block_cache if members is self.members else None
            if members is not self.members and self.rows.nanoseconds > _DEAR and available_threads() >= _MANY_THREADS:
                self._fetch_all(members)
        return run_smo(dual, state.pivots, self.block_cache, self.block, goal, most_steps)

    def _fetch_all(self, members: Array) -> None:
        """SMO would compute the same values, but on one thread."""
        length = len(self.block.panels.offsets)
        self.block_cache.slots[:] = places = np.arange(len(members)) * length
        self.rows.store(members, Columns(length, (self.block.panels, None)), self.memory, places)

    def surrender_memory(self) -> Array:
        self.held = self.cache = None
        return self.memory


class PreciseDecomposition(Decomposition):
    """Takes over from another descent and its memory, with whole working sets in double precision."""

    def __init__(self, previous: Descent, size: int) -> None:
        rows, members, memory = previous.rows.precise, previous.members, previous.surrender_memory()
        # The square takes half of the memory, which leaves room for a factorisation.
        self.size = rows.padded(min(len(members), size, max(128, math.isqrt(memory.nbytes // 16))))
        memory = memory.view(np.float64) if memory.nbytes >= 8 * self.size**2 else np.empty(self.size**2)
        super().__init__(rows, members, previous.split, memory)

    def square(self, members: Array) -> Array:
        if members is not self.held:
            self.held, self._square = members, self.rows.square(members, self.memory)
        return self._square

    def solve_block(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        places = np.arange(len(members)) * (self.square(members).strides[0] // 8)
        cache = KernelCache(self.memory, np.array([places, places]), NO_VACANCY)
        return run_smo(dual, state.pivots, cache, Stored(), goal, most_steps)
