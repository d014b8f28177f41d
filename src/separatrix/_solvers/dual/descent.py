"""What the ways of improving a dual point have in common."""

from abc import ABC, abstractmethod

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.smo import ABSENT, KernelCache, Run, stored_product
from separatrix._solvers.dual.state import BETA, GRADIENT, Balance, Dual


class Descent(ABC):
    """Improves any dual problem whose variables are `members`, with only `memory` for kernel values."""

    cache: KernelCache | None = None  # If it has a slot for every member.

    def __init__(self, rows: KernelRows, members: Array, split: int, memory: Array) -> None:
        self.rows, self.members, self.split, self.memory = rows, members, split, memory

    @abstractmethod
    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        """Work towards a violation below `goal`, and keep the gradient of every variable up to date."""

    def surrender_memory(self) -> Array:
        """Forget the kernel values in `memory`, so that another descent may use it for a while."""
        return self.memory

    def move(self, dual: Dual, beta: Array) -> None:
        """Jump to another feasible point."""
        change = beta - dual.table[BETA]
        if len(moved := np.flatnonzero(change)):
            dual.table[GRADIENT] -= self._product(moved, change[moved])
        dual.table[BETA] = beta

    def _product(self, variables: Array, weights: Array) -> Array:
        if self.cache is None:
            return self.rows.product(self.members[variables], weights, self.members)
        stored = self.cache.slots[0, variables] != ABSENT
        total = stored_product(self.cache, self.split, variables[stored], weights[stored])
        if not stored.all():
            total += self.rows.product(self.members[variables[~stored]], weights[~stored], self.members)
        return total
