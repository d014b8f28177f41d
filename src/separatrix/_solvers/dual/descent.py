"""What the ways of improving a dual point have in common."""

from abc import ABC, abstractmethod

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.smo import Run
from separatrix._solvers.dual.state import Balance, Dual


class Descent(ABC):
    """Improves any dual problem whose variables are `members`, with only `memory` for kernel values."""

    def __init__(self, rows: KernelRows, members: Array, split: int, memory: Array) -> None:
        self.rows, self.members, self.split, self.memory = rows, members, split, memory

    @abstractmethod
    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        """Work towards a violation below `goal`, and keep the gradient of every variable up to date."""
